import asyncio
import signal
import subprocess
import sys
import threading

import pytest
from langchain_core.messages import HumanMessage
from support.graphs import THREAD, chain, fails, logs, one_node, side_by_side

from rotonda.errors import GraphDrained, NodeCancelledError, RotondaWarning
from rotonda.graph import MessagesState
from rotonda.runtime import RunControl

KILLED = """
import operator, os, signal, sys
from typing import Annotated, TypedDict
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import START, StateGraph

class State(TypedDict):
    log: Annotated[list, operator.add]

def node(name):
    def run(state):
        print(name, flush=True)
        return {"log": [name]}
    return run

def slow(state, runtime):
    print("slow", runtime.execution_info.idempotency_key, flush=True)
    while sys.argv[2] == "kill":
        if "quick" in graph.get_state(config).values["log"]:
            os.kill(os.getpid(), signal.SIGKILL)
    return {"log": ["slow"]}

builder = StateGraph(State).add_node("first", node("first")).add_node("quick", node("quick")).add_node(slow)
builder.add_edge(START, "first").add_edge("first", "quick").add_edge("first", "slow")
graph, config = builder.compile(SqliteSaver(sys.argv[1])), {"configurable": {"thread_id": "1"}}
print(graph.invoke({"log": ["input"]}, config, busy_timeout=0)["log"])
"""


def test_after_sigkill_another_process_runs_only_the_node_that_was_in_flight(tmp_path):
    def run(mode):
        return subprocess.run(
            [sys.executable, "-c", KILLED, tmp_path / "runs.db", mode], capture_output=True, text=True
        )

    killed, continued = run("kill"), run("finish")
    assert killed.returncode == -signal.SIGKILL
    again, result = continued.stdout.splitlines()
    assert again.split()[1] in killed.stdout  # the same idempotency key
    assert result == "['input', 'first', 'quick', 'slow']"


def test_cancelling_stops_the_tasks_and_keeps_those_that_finished(saver):
    calls, stopped = [], []

    async def main():
        hang = [asyncio.Event()]

        async def slow(state):
            try:
                await (hang.pop().wait() if hang else asyncio.sleep(0))
            finally:
                stopped.append(True)
            return {"log": ["slow"]}

        graph = side_by_side(quick=logs("quick", calls), slow=slow).compile(saver)
        running = asyncio.create_task(graph.ainvoke({"log": ["in"]}, THREAD))
        while "quick" not in (await graph.aget_state(THREAD)).values.get("log", ()):
            await asyncio.sleep(0.001)
        running.cancel()
        with pytest.raises(asyncio.CancelledError):
            await running
        assert (stopped, asyncio.all_tasks()) == ([True], {asyncio.current_task()})
        return await graph.ainvoke({"log": ["in"]}, THREAD, busy_timeout=0)

    assert asyncio.run(main()) == {"log": ["in", "quick", "slow"]}
    assert calls == ["quick"]


def test_cancelling_does_not_wait_for_a_sync_node_and_drops_its_writes(saver):
    inside, go_on = threading.Event(), threading.Event()
    graph = one_node(lambda _: inside.set() or {"value": go_on.wait(20)}).compile(saver)

    async def main():
        running = asyncio.create_task(graph.ainvoke({}, THREAD))
        await asyncio.to_thread(inside.wait, 20)
        running.cancel()
        await asyncio.wait([running])
        go_on.set()

    asyncio.run(main())
    assert graph.get_state(THREAD).next == ("work",)


def test_closing_a_stream_waits_for_its_threads_and_keeps_their_work(saver):
    calls, go_on = [], threading.Event()

    def work(state, writer):
        writer("begun")
        go_on.wait(20)
        return logs("work", calls)(state)

    graph = chain(work=work, later=logs("later", calls)).compile(saver)
    events = graph.stream({}, THREAD, stream_mode="custom")
    next(events)
    go_on.set()
    events.close()
    assert calls == ["work"]
    assert graph.recover() == {"t-1": {"log": ["work", "later"]}}
    assert (calls, graph.recover()) == (["work", "later"], {})


def test_after_ctrl_c_the_same_input_continues_and_other_input_warns(saver):
    graph = chain(a=logs("a"), b=fails(KeyboardInterrupt(), KeyboardInterrupt())).compile(saver)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            graph.invoke({"log": ["in"]}, THREAD)
    with pytest.warns(RotondaWarning, match="cut off before 'b'"):
        assert graph.invoke({"log": ["other"]}, THREAD) == {"log": ["in", "a", "other", "a", "ok"]}


def test_the_same_input_is_recognised_after_its_message_was_given_an_id(saver):
    graph = chain(MessagesState, a=fails(KeyboardInterrupt(), then=lambda _: None)).compile(saver)
    given = {"messages": [HumanMessage("hello")]}
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(given, THREAD)
    assert len(graph.invoke(given, THREAD)["messages"]) == 1


def test_a_drain_stops_between_steps_also_in_a_subgraph(saver, call):
    control, calls = RunControl(), []
    inner = chain(
        a=lambda s: control.request_drain("deploy") or logs("a", calls)(s), b=logs("b", calls)
    ).compile()
    graph = chain(inner=inner).compile(saver)
    with pytest.raises(GraphDrained, match="deploy"):
        call.invoke(graph, {}, THREAD, control=control)
    assert call.invoke(graph, None, THREAD) == {"log": ["a", "b"]}
    assert calls == ["a", "b"]


def test_a_node_that_cancels_itself_is_a_failure():
    async def work(state):
        raise asyncio.CancelledError

    with pytest.raises(NodeCancelledError, match="'work'"):
        asyncio.run(one_node(work).compile().ainvoke({}))


def test_a_step_timeout_names_the_node(call):
    go_on = threading.Event()
    graph = one_node(lambda _: {"value": go_on.wait(20)}).compile()
    graph.step_timeout = 0.01
    with pytest.raises((TimeoutError, asyncio.TimeoutError), match="'work'"):
        call.invoke(graph, {})
    go_on.set()
