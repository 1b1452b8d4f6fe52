"""Runs that are killed, cancelled, drained or timed out."""

import asyncio
import signal
import subprocess
import sys
import threading

import pytest
from support.graphs import THREAD, chain, fails, logs, one_node, side_by_side

from rotonda.errors import GraphDrained, StorageError
from rotonda.func import task
from rotonda.runtime import RunControl

KILLED = """
import operator, os, signal, sys, time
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
        time.sleep(0.005)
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


def test_a_step_timeout_names_the_node(call):
    go_on = threading.Event()
    graph = one_node(lambda _: {"value": go_on.wait(20)}).compile()
    graph.step_timeout = 0.01
    with pytest.raises((TimeoutError, asyncio.TimeoutError), match="'work'"):
        call.invoke(graph, {})
    go_on.set()


@pytest.mark.parametrize(("stop", "expected"), [(None, "done"), (["b"], "interrupted")])
def test_ctrl_c_during_the_last_commit_leaves_nothing_to_recover(saver, monkeypatch, stop, expected):
    backend, commit = saver._ledger.backend, saver._ledger.backend.commit

    def interrupted_once(change):
        if change.fields.get("status") == expected:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return commit(change)

    monkeypatch.setattr(backend, "commit", interrupted_once)
    graph = chain(a=logs("a"), b=logs("b")).compile(saver, interrupt_before=stop)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)
    assert saver.thread("t-1").status == expected
    assert graph.recover() == {}


def test_a_drained_subgraph_lets_the_nodes_beside_it_finish(saver):
    control, began = RunControl(), asyncio.Event()

    async def drain(state):
        await began.wait()
        control.request_drain()

    async def pay(state):
        began.set()
        await asyncio.sleep(0.2)
        return {"log": ["paid"]}

    graph = side_by_side(inner=chain(drain=drain, then=logs("then")).compile(), pay=pay).compile(saver)
    with pytest.raises(GraphDrained):
        asyncio.run(graph.ainvoke({}, THREAD, control=control))
    assert graph.get_state(THREAD).values == {"log": ["paid"]}


def test_a_stream_left_open_does_not_keep_the_process_from_ending(tmp_path):
    (tmp_path / "nodes.py").write_text("import time\ndef talk(state, writer): writer('hi'); time.sleep(1)")
    program = (
        "from nodes import talk; from rotonda.graph import StateGraph\n"
        "graph = StateGraph(dict).add_node(talk).set_entry_point('talk').compile()\n"
        "events = graph.stream({}, stream_mode='custom'); print(next(events))"
    )
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=30)
    assert (ended.stdout.strip(), ended.stderr) == (b"hi", b"")


def test_a_drained_run_is_recovered(saver):
    control = RunControl()
    graph = chain(a=lambda _: control.request_drain(), b=logs("b")).compile(saver)
    with pytest.raises(GraphDrained):
        graph.invoke({}, THREAD, control=control)
    assert graph.recover() == {"t-1": {"log": ["b"]}}


def test_a_run_that_is_cut_off_just_past_a_breakpoint_is_recovered(saver):
    graph = one_node(fails(KeyboardInterrupt())).compile(saver, interrupt_before=["work"])
    graph.invoke({}, THREAD)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(None, THREAD)
    assert graph.recover() == {"t-1": {"log": ["ok"]}}


def test_a_run_that_was_cut_off_with_nothing_left_to_do_is_recovered_once(saver, monkeypatch):
    backend, commit = saver._ledger.backend, saver._ledger.backend.commit

    def down_at_the_end(change):
        if change.fields.get("status") == "done":
            raise StorageError("the disk is full")
        return commit(change)

    graph = one_node(logs("a")).compile(saver)
    graph.invoke({}, THREAD)
    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(backend, "commit", down_at_the_end)
        graph.invoke(None, graph.get_state(THREAD).config)
    assert [graph.recover(), graph.recover()] == [{"t-1": {"log": ["a"]}}, {}]


@pytest.mark.parametrize("inner", ["subgraph", "task"])
def test_a_thread_that_outlives_its_cancelled_run_goes_no_further(inner):
    inside, go_on, ended, calls = threading.Event(), threading.Event(), threading.Event(), []

    def slow(state):
        inside.set()
        go_on.wait(20)

    def work(state):
        try:
            if inner == "subgraph":
                chain(slow=slow, pay=logs("paid", calls)).compile().invoke({})
            else:
                task(slow)({}).result()
                calls.append("paid")
        finally:
            ended.set()

    async def main():
        running = asyncio.create_task(one_node(work).compile().ainvoke({}))
        await asyncio.to_thread(inside.wait, 20)
        running.cancel()
        asyncio.get_running_loop().call_later(0.05, running.cancel)
        await asyncio.wait([running])

    asyncio.run(main())
    go_on.set()
    assert (ended.wait(20), calls) == (True, [])
