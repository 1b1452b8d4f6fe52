"""How handlers are switched on, and what they may rely on."""

import asyncio
import importlib
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar
from unittest.mock import MagicMock

import langsmith
import pytest
from langchain_core.callbacks import (
    AsyncCallbackHandler,
    BaseCallbackHandler,
    dispatch_custom_event,
    get_usage_metadata_callback,
)
from langchain_core.globals import set_debug
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers import LangChainTracer, context
from support.clocks import clock_of_timeouts
from support.langchain_scenarios import (
    EMPTY,
    LIBRARIES,
    SCENARIOS,
    THREAD,
    Parrot,
    chain,
    chat,
    hello,
    note,
    on_both,
    reply,
)

from rotonda._base.context import CURRENT_TASK

rotonda = LIBRARIES["rotonda"]


class Names(BaseCallbackHandler):
    def __init__(self):
        self.heard = []

    def on_chain_start(self, serialized, inputs, *, name=None, **_):
        self.heard.append(name)

    def on_chain_end(self, outputs, **_):
        self.heard.append("end")

    def on_chain_error(self, error, **_):
        self.heard.append("error")

    def on_chat_model_start(self, serialized, messages, *, tags, metadata, **_):
        self.heard.append([sorted(tags), metadata])


def tree(run):
    return [run.name, *map(tree, run.child_runs)]


def test_a_context_manager_collects_the_runs_under_the_given_name_and_id():
    run_id = uuid.uuid4()

    def program(lib):
        with context.collect_runs() as collector:
            chat(lib, reply).invoke(hello(), {"run_name": "named", "run_id": run_id})
        return [(run.id == run_id, tree(run)) for run in collector.traced_runs]

    assert on_both(program)[-1][0]


def test_usage_is_counted_across_subgraphs():
    def program(lib):
        with get_usage_metadata_callback() as usage:
            chat(lib, reply, chat(lib, reply)).invoke(hello())
        return usage.usage_metadata["parrot"]["total_tokens"]

    assert on_both(program) == 6


def test_a_handler_that_the_environment_switches_on_is_heard(monkeypatch):
    heard = []

    class Switched(Names):
        def __init__(self):
            self.heard = heard

    monkeypatch.setattr(context, "_configure_hooks", [])
    context.register_configure_hook(
        ContextVar("handler", default=None), True, Switched, "TRACE_FOR_THIS_TEST"
    )
    chain(rotonda, note).invoke(EMPTY)
    monkeypatch.setenv("TRACE_FOR_THIS_TEST", "1")
    chain(rotonda, note).invoke(EMPTY)
    assert heard == ["LangGraph", "a", "end", "end"]


def test_set_debug_prints_the_run(capsys):
    set_debug(True)
    try:
        chain(rotonda, note).invoke(EMPTY)
    finally:
        set_debug(False)
    assert "chain:LangGraph > chain:a" in capsys.readouterr().out


@pytest.mark.parametrize("by_context", [False, True])
def test_langsmith_gets_traceable_functions_under_their_node(by_context):
    def program(lib):
        client = MagicMock()  # so nothing is sent
        graph = chain(lib, lambda state: langsmith.traceable(note, client=client)(state))
        if by_context:
            with langsmith.tracing_context(enabled=True, client=client):
                graph.invoke(EMPTY)
        else:
            graph.invoke(EMPTY, {"callbacks": [LangChainTracer(client=client)]})
        runs = {call.kwargs["id"]: call.kwargs for call in client.create_run.call_args_list}
        return [(run["name"], runs.get(run.get("parent_run_id"), {}).get("name")) for run in runs.values()]

    assert on_both(program) == [["LangGraph", None], ["a", "LangGraph"], ["note", "a"]]


def test_a_trace_policy_rewrites_only_what_tracers_record_of_the_node():
    def program(lib):
        graph, input = SCENARIOS["trace_policy"](lib)
        collector = context.RunCollectorCallbackHandler()
        graph.invoke(input, {"callbacks": [collector]})
        [node] = collector.traced_runs[0].child_runs
        return node.inputs, node.outputs, list(node.child_runs[0].inputs)

    assert on_both(program) == [{}, {"output": "shortened"}, ["messages"]]


def test_with_no_handler_nothing_observes_and_models_still_get_tags_and_metadata():
    def program(lib):
        own = Names()

        def node(state):
            assert lib is not rotonda or not CURRENT_TASK.get().run.observers
            dispatch_custom_event("unheard", 1)
            Parrot(callbacks=[own]).invoke("hi")

        chain(lib, node).invoke(EMPTY, {"tags": ["mine"], "metadata": {"team": "blue"}})
        return own.heard

    [[tags, metadata]] = on_both(program)
    assert "mine" in tags and (metadata["team"], metadata["langgraph_node"]) == ("blue", "a")


def test_handlers_of_the_graph_the_call_and_the_code_around_add_up():
    def program(lib):
        around, own, given = Names(), Names(), Names()
        graph = chain(lib, note).with_config(callbacks=[own])
        outer = RunnableLambda(lambda state: graph.invoke(state, {"callbacks": [given]}), name="outer")
        outer.invoke(EMPTY, {"callbacks": [around]})
        return around.heard[:3], own.heard[:2], given.heard[:2]

    assert on_both(program) == [["outer", "LangGraph", "a"], ["LangGraph", "a"], ["LangGraph", "a"]]


def test_async_handlers_are_awaited_on_the_callers_loop():
    loops = []

    class Handler(AsyncCallbackHandler, rotonda.GraphCallbackHandler):
        async def on_chain_start(self, *_, **__):
            loops.append(asyncio.get_running_loop())

        on_chain_end = on_chain_error = on_interrupt = on_chain_start

    async def main():
        graph = chain(rotonda, lambda state: rotonda.interrupt("?"), checkpointer=rotonda.InMemorySaver())
        await graph.ainvoke(EMPTY, {**THREAD, "callbacks": [Handler()]})
        return asyncio.get_running_loop()

    assert [asyncio.run(main())] * 5 == loops


def test_a_variable_that_a_handler_sets_reaches_the_node():
    current = ContextVar("span")

    class Handler(BaseCallbackHandler):
        def on_chain_start(self, serialized, inputs, *, name=None, **_):
            current.set(name)

    graph = chain(rotonda, lambda state: {"log": [current.get()]})
    assert graph.invoke(EMPTY, {"callbacks": [Handler()]}) == {"log": ["a"]}


def test_every_run_is_ended_when_the_caller_leaves():
    closed, cancelled = Names(), Names()
    stream = chain(rotonda, note, note).stream(EMPTY, {"callbacks": [closed]})
    next(stream)
    stream.close()

    async def main():
        async def forever(state):
            running.cancel()
            await asyncio.Event().wait()

        running = asyncio.create_task(chain(rotonda, forever).ainvoke(EMPTY, {"callbacks": [cancelled]}))
        await running

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(main())
    assert closed.heard == ["LangGraph", "a", "end", "error"]
    assert cancelled.heard == ["LangGraph", "a", "error", "error"]


@pytest.mark.parametrize("refresh_on", ["auto", "heartbeat"])
def test_callback_events_restart_an_idle_timeout_unless_only_heartbeats_count(refresh_on, monkeypatch):
    clock = clock_of_timeouts(monkeypatch)

    async def busy(state):
        for _ in range(15):
            clock.now += 0.01
            await asyncio.sleep(0.01)
            await RunnableLambda(note).ainvoke(state)
        return {"log": ["done"]}

    policy = rotonda.TimeoutPolicy(idle_timeout=0.04, refresh_on=refresh_on)
    call = chain(rotonda, busy, options={"timeout": policy}).ainvoke(EMPTY)
    if refresh_on == "auto":
        assert asyncio.run(call) == {"log": ["done"]}
    else:
        with pytest.raises(rotonda.NodeTimeoutError):
            asyncio.run(call)


def test_a_sync_stream_yields_tokens_while_the_node_is_running():
    seen = threading.Event()

    def node(state):
        Parrot().invoke("hi")
        return {"log": [seen.wait(10)]}

    for mode, data in chain(rotonda, node).stream(EMPTY, stream_mode=["messages", "updates"]):
        seen.set()
        last = mode, data
    assert last == ("updates", {"a": {"log": [True]}})


def test_tokens_come_from_a_thread_that_was_handed_the_config():
    def node(state, config):
        with ThreadPoolExecutor() as pool:
            pool.submit(Parrot().invoke, "hi", config).result()

    def program(lib):
        return [chunk.content for chunk, _ in chain(lib, node).stream(EMPTY, stream_mode="messages")]

    assert on_both(program) == ["hello ", "there", ""]


@pytest.mark.parametrize("subgraphs", [False, True])
def test_a_node_can_read_its_subgraphs_tokens_itself(subgraphs):
    def program(lib):
        def node(state):
            return {
                "log": [
                    chunk.content for chunk, _ in chat(lib, reply).stream(hello(), stream_mode="messages")
                ]
            }

        return list(chain(lib, node).stream(EMPTY, stream_mode=["messages", "updates"], subgraphs=subgraphs))

    assert on_both(program)[-1][-1] == {"a": {"log": ["hello ", "there", ""]}}


def test_a_long_answer_arrives_whole_and_in_order():
    text = " ".join(map(str, range(2000)))
    graph = chat(rotonda, lambda state: {"messages": [Parrot(text=text).invoke("count")]})
    assert "".join(chunk.content for chunk, _ in graph.stream(hello(), stream_mode="messages")) == text


def test_a_tool_streams_its_output_between_its_start_and_its_end():
    def program(lib):
        prebuilt = importlib.import_module(lib.__name__.partition(".")[0] + ".prebuilt")

        @tool
        def count(runtime: prebuilt.ToolRuntime) -> str:
            """Counts aloud."""
            runtime.emit_output_delta("one")
            return "done"

        asked = AIMessage("", tool_calls=[{"name": "count", "args": {}, "id": "call-1"}])
        return list(chat(lib, prebuilt.ToolNode([count])).stream({"messages": [asked]}, stream_mode="tools"))

    assert [event["event"] for event in on_both(program)] == [
        "tool-started",
        "tool-output-delta",
        "tool-finished",
    ]
