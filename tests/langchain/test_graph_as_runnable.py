"""A compiled graph goes wherever a Runnable does."""

import asyncio
import copy
import subprocess
import sys

import pytest
from langchain_core.chat_history import InMemoryChatMessageHistory
from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable, RunnableLambda, RunnableParallel
from langchain_core.runnables.history import RunnableWithMessageHistory
from support.langchain_scenarios import EMPTY, LIBRARIES, chain, chat, collect, fail, note, on_both, reply

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::PendingDeprecationWarning")

rotonda = LIBRARIES["rotonda"]


def size(state):
    return len(state["log"])


def events(runnable, **options):
    return [(e["event"], e["name"], e["data"]) for e in collect(runnable.astream_events(EMPTY, **options))]


USES = {
    "pipe into": lambda graph: (graph | size).invoke(EMPTY),
    "pipe from a function": lambda graph: (note | graph).invoke(EMPTY),
    "pipe from a dict": lambda graph: ({"log": lambda n: [n]} | graph).invoke(1),
    "pipe from a runnable": lambda graph: asyncio.run((RunnableLambda(note) | graph | graph).ainvoke(EMPTY)),
    "stream a pipe": lambda graph: list((RunnableLambda(note) | graph).stream(EMPTY)),
    "events of a pipe": lambda graph: events(RunnableLambda(note) | graph),
    "schema of a pipe": lambda graph: (graph | size).get_input_schema().model_json_schema(),
    "parallel": lambda graph: RunnableParallel(left=graph, right=graph).invoke(EMPTY),
    "batch": lambda graph: graph.batch([EMPTY, {"log": ["y"]}]),
    "abatch": lambda graph: asyncio.run(graph.abatch([EMPTY, {"log": ["y"]}])),
    "batch as completed": lambda graph: list(graph.batch_as_completed([EMPTY])),
    "map": lambda graph: graph.map().invoke([EMPTY]),
    "bind": lambda graph: graph.bind(stream_mode="updates").invoke(EMPTY),
    "pick": lambda graph: graph.pick("log").invoke(EMPTY),
    "assign": lambda graph: graph.assign(size=size).invoke(EMPTY),
    "transform": lambda graph: list(graph.transform(iter([EMPTY]))),
    "with_types": lambda graph: graph.with_types(input_type=dict).invoke(EMPTY),
    "with_config": lambda graph: events(graph.with_config(run_name="renamed")),
    "as a fallback": lambda graph: RunnableLambda(fail).with_fallbacks([graph]).invoke(EMPTY),
    "as_tool": lambda graph: [(tool := graph.as_tool(name="jot")).args, tool.invoke(EMPTY)],
    "filtered events": lambda graph: events(graph, include_names=["a"]),
    "events with a mode": lambda graph: events(graph, stream_mode="values"),
    "events of version 1": lambda graph: events(graph, version="v1"),
}


@pytest.mark.parametrize("use", USES)
def test_a_graph_has_the_methods_of_a_runnable(use):
    assert on_both(lambda lib: USES[use](chain(lib, note)))


def test_a_graph_is_retried_and_falls_back():
    def program(lib):
        outcomes = iter([fail, note])
        flaky = chain(lib, lambda state: next(outcomes)(state)).with_retry(wait_exponential_jitter=False)
        return flaky.invoke(EMPTY), chain(lib, fail).with_fallbacks([RunnableLambda(size)]).invoke(EMPTY)

    assert on_both(program) == [{"log": ["x"]}, 0]


def test_an_entrypoint_is_a_runnable_too():
    assert on_both(lambda lib: (lib.entrypoint()(lambda n: n + 1) | str).batch([1, 2])) == ["2", "3"]


def test_a_graph_takes_a_message_history():
    def program(lib):
        history = InMemoryChatMessageHistory()
        last = chat(lib, reply) | (lambda state: state["messages"][-1])
        bot = RunnableWithMessageHistory(last, lambda session_id: history, input_messages_key="messages")
        whole = RunnableWithMessageHistory(
            chat(lib, reply), lambda session_id: history, input_messages_key="messages"
        )
        config = {"configurable": {"session_id": "1"}}
        bot.invoke({"messages": [HumanMessage("hi")]}, config)
        return [
            message.content
            for message in whole.invoke({"messages": [HumanMessage("more")]}, config)["messages"]
        ]

    assert on_both(program) == ["hi", "hello there", "more", "hello there"]


def test_a_chain_with_a_graph_in_it_can_be_drawn():
    drawing = (RunnableLambda(note) | chain(rotonda, note, note) | size).get_graph()
    assert {"note", "a", "b", "size"} <= {node.name for node in drawing.nodes.values()}
    assert "-->" in drawing.draw_mermaid()


def test_a_graph_keeps_its_own_class():
    graph = chain(rotonda, note)
    assert isinstance(graph, Runnable)
    assert graph.__class__ is type(graph) is type(copy.copy(graph))


def test_event_streams_of_version_3_name_what_to_use():
    graph = chain(rotonda, note)
    for call in (
        lambda: graph.astream_events(EMPTY, version="v3"),
        lambda: graph.astream_events(EMPTY, transformers=[object]),
        lambda: graph.stream_events(EMPTY, version="v3"),
    ):
        with pytest.raises(NotImplementedError, match="stream_mode"):
            call()


SMALL_GRAPH = """
import sys
from rotonda.graph import StateGraph
def build(node):
    return StateGraph(dict).add_node("a", node).set_entry_point("a").compile()
graph = build(lambda state, config: {"n": 1})
"""


def run(program):
    subprocess.run([sys.executable, "-c", SMALL_GRAPH + program], check=True)


def test_a_program_without_langchain_imports_none_of_it():
    run("""
import inspect
assert graph.invoke({}, {"tags": ["t"]}) == {"n": 1} and list(graph.with_config(tags=["u"]).stream({}))
assert not hasattr(graph, "other") and hasattr(graph, "batch") and not isinstance(graph, dict)
assert not {"langchain_core", "langsmith", "pydantic", "asyncio"} & sys.modules.keys()
assert graph.get_input_jsonschema()["type"] == "object"
assert "langchain_core" not in sys.modules
""")


def test_a_graph_is_a_runnable_although_langchain_is_imported_later():
    run("""
from langchain_core.runnables import Runnable
assert not issubclass(int, Runnable) and isinstance(graph, Runnable)
""")


def test_tokens_stream_although_the_node_is_the_first_to_import_langchain():
    run("""
def node(state):
    from langchain_core.language_models import FakeListChatModel
    FakeListChatModel(responses=["ab"]).invoke("hi")
assert [chunk.content for chunk, _ in build(node).stream({}, stream_mode="messages")] == ["a", "b"]
""")
