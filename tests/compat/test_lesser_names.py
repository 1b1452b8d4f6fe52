"""The names that few programs use do on Rotonda what they do on LangGraph."""

import asyncio
import warnings
from importlib import import_module
from typing import Annotated

import pytest
from langchain_core.embeddings import Embeddings
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from pydantic import BaseModel
from support.graphs import THREAD
from typing_extensions import TypedDict

from rotonda.compat import _names

PROGRAMS = []


def program(function):
    PROGRAMS.append(function)
    return function


def ours(dotted):
    return _names.look_up(*dotted.rsplit(".", 1))


def theirs(dotted):
    module, name = dotted.rsplit(".", 1)
    return getattr(import_module(f"langgraph.{module}"), name)


def outcome(function, *arguments, **options):
    try:
        return function(*arguments, **options)
    except Exception as error:
        return type(error).__name__


def graph_of(lib, state, *nodes, **options):
    builder = lib("graph.StateGraph")(state).add_sequence([(f"n{at}", node) for at, node in enumerate(nodes)])
    return builder.set_entry_point("n0").compile(lib("checkpoint.memory.InMemorySaver")(), **options)


@program
def channels(lib):
    def drive(channel, *steps):
        for step in steps:
            result = outcome(channel.update, step) if type(step) is list else getattr(channel, step)()
            channel = channel.from_checkpoint(channel.checkpoint())
            yield step, result, channel.is_available(), outcome(channel.get)

    steps = (
        "finish",
        ["a"],
        ["a"],
        "consume",
        "finish",
        ["z"],
        ["b"],
        [],
        "finish",
        "finish",
        "consume",
        ["b"],
    )
    yield from drive(lib("channels.LastValueAfterFinish")(str), *steps)
    for name in ("NamedBarrierValue", "NamedBarrierValueAfterFinish"):
        yield from drive(lib(f"channels.{name}")(str, {"a", "b"}), *steps)


@program
def channels_in_a_state(lib):
    class State(TypedDict):
        gate: Annotated[str, lib("channels.NamedBarrierValue")(str, {"a", "b"})]
        last: Annotated[int, lib("channels.LastValueAfterFinish")]

    seen = []
    nodes = [lambda state, n=name: seen.append(state) or {"gate": n, "last": len(seen)} for name in "abb"]
    yield graph_of(lib, State, *nodes).invoke({}, THREAD), seen


@program
def a_transcript(lib):
    class State(TypedDict):
        messages: Annotated[list, lib("channels.transcript.TranscriptChannel")]

    graph = graph_of(lib, State, lambda state: {"messages": [AIMessage(str(len(state["messages"])), id="1")]})
    for given in ("hi", "again", RemoveMessage("1")):
        yield [message.content for message in graph.invoke({"messages": given}, THREAD)["messages"]]


@program
def generative_ui(lib):
    push, delete, reducer = (
        lib(f"graph.ui.{n}") for n in ("push_ui_message", "delete_ui_message", "ui_message_reducer")
    )

    class State(TypedDict):
        ui: Annotated[list, reducer]

    def draw(state):
        push("card", {"a": 1}, id="1", message=AIMessage("", id="m"), metadata={"k": 1})
        push("chart", {"b": 2}, id="1", merge=True)
        push("toast", {}, id="2", state_key=None)
        push("spinner", {}, id="3")
        delete("3")

    graph = graph_of(lib, State, draw)
    yield [*graph.stream({}, {**THREAD, "tags": ["t"]}, stream_mode="custom")], graph.get_state(THREAD).values
    one, two = ({"type": "ui", "id": id, "name": "n", "props": {}} for id in "12")
    removal = {"type": "remove-ui", "id": "1"}
    yield reducer([one, two], [removal, one]), reducer(one, removal), outcome(reducer, two, removal)


@program
def a_message_graph(lib):
    builder = lib("graph.MessageGraph")().add_node("bot", lambda messages: [("ai", str(len(messages)))])
    yield [(m.type, m.content) for m in builder.set_entry_point("bot").compile().invoke([("user", "hi")])]


@program
def a_node_interrupt(lib):
    class State(TypedDict):
        amount: int

    def check(state):
        if state["amount"] > 5:
            raise lib("errors.NodeInterrupt")("too much")
        return {"amount": -state["amount"]}

    graph = graph_of(lib, State, check)
    for given in ({"amount": 9}, None):
        yield (
            [pause.value for pause in graph.invoke(given, THREAD)["__interrupt__"]],
            graph.get_state(THREAD).next,
        )
    graph.update_state(THREAD, {"amount": 2})
    yield graph.invoke(None, THREAD), isinstance(graph, lib("pregel.protocol.PregelProtocol"))


@program
def a_validation_node(lib):
    class Pick(BaseModel):
        number: int

    def plain(number: int):
        """A function."""

    @tool
    def made(number: int):
        """A tool."""

    def asks(*names):
        calls = [(name, value) for name in names for value in ("1", "one")]
        return AIMessage("", tool_calls=[{"name": n, "args": {"number": v}, "id": n + v} for n, v in calls])

    make = lib("prebuilt.ValidationNode")
    for node in (
        make([Pick, plain, made]),
        make([Pick, plain, made], format_error=lambda e, call, m: call["id"]),
    ):
        replies = node.invoke([asks("Pick", "plain", "made")])
        replies += asyncio.run(node.ainvoke({"messages": [asks("Pick")]}))["messages"]
        yield [reply.model_dump(exclude={"id"}) for reply in replies]
    yield outcome(node.invoke, [asks("other")]), outcome(node.invoke, {"messages": []}), outcome(make, [1])
    yield [
        lib("prebuilt.tool_node.msg_content_output")(x) for x in ("a", [1], [{"type": "text"}], {"é": 1}, {1})
    ]


@program
def configs(lib):
    ensure, store = lib("utils.config.ensure_config"), lib("store.memory.InMemoryStore")()
    made = ensure({"configurable": {"a": 1}, "x": 2, "tags": ["a"]}, None, {"configurable": {"b": 1}})
    yield sorted(made), made["configurable"], made["tags"], made["recursion_limit"]

    def node(state):
        config = lib("config.get_config")()["configurable"]
        return [ensure()["configurable"]["thread_id"], config["__pregel_runtime"].store is store]

    yield graph_of(lib, list, node, store=store).invoke([], THREAD)
    by_hand = {"configurable": {"__pregel_runtime": lib("runtime.Runtime")(store=store)}}
    yield RunnableLambda(lambda _: lib("utils.config.get_store")()).invoke(0, by_hand) is store


@program
def checkpoints_as_dicts(lib):
    def timeless(checkpoint):
        return {**checkpoint, "id": len(checkpoint["id"]), "ts": checkpoint["ts"][-6:]}

    first, channel = lib("checkpoint.base.empty_checkpoint")(), lib("channels.LastValue")(int)
    channel.update([1])
    copied = lib("checkpoint.base.copy_checkpoint")(first)
    copied["channel_versions"]["a"] = 1
    made = lib("checkpoint.base.create_checkpoint")(copied, {"a": channel, "b": channel}, 1)
    yield timeless(first), timeless(made), made["id"] > first["id"]
    config = {
        "metadata": {"m": 1, "list": [], "source": "x"},
        "configurable": {"thread_id": "t", "u": "a\0b"},
    }
    for name in ("get_checkpoint_metadata", "get_serializable_checkpoint_metadata"):
        yield lib(f"checkpoint.base.{name}")(config, {"source": "input", "writes": {}})
    ids = [lib("checkpoint.base.id.uuid6")(node=1, clock_seq=-2) for _ in range(3)]
    yield ids == sorted(set(ids)), ids[0].version, str(ids[0])[19:]


@program
def constants_and_warnings(lib):
    for module, names in _names.ALIAS_ONLY.items():
        yield {
            name: lib(f"{module}.{name}")
            for name in names
            if name.isupper() and name not in ("UUID", "MISSING")
        }
    yield lib("version.__version__"), [code.value for code in lib("errors.ErrorCode")]
    yield [
        str(lib(f"warnings.LangGraphDeprecatedSinceV{since}")("Old.")) for since in ("05", "10", "11", "13")
    ]
    yield [outcome(lib("types.ensure_valid_checkpointer"), given) for given in (None, True, "runs.db")]


@program
def anything_as_a_runnable(lib):
    def plain(state, runtime):
        return [*state, runtime.context]

    async def waits(state, config):
        return [*state, config["metadata"]["langgraph_node"]]

    def gives(state):
        yield [*state, "given"]

    coerce, given = lib("_internal._runnable.coerce_to_runnable"), RunnableLambda(len)
    nodes = [coerce(each, name=None, trace=True).with_config(tags=["a"]) for each in (plain, waits, gives)]
    yield asyncio.run(graph_of(lib, list, *nodes).ainvoke([], THREAD, context="context"))
    yield coerce(given, name="n", trace=False) is given, coerce(plain, name="n", trace=False).name
    yield (
        coerce({"size": len}, name=None, trace=False).invoke("ab"),
        outcome(coerce, 3, name=None, trace=False),
    )


@program
def what_a_tool_wants_injected(lib):
    State, Store = lib("prebuilt.InjectedState"), lib("prebuilt.InjectedStore")

    def plain(count: int):
        """Wants nothing."""

    def needy(
        count: int,
        whole: Annotated[dict, State],
        part: Annotated[int, State("key")],
        kept: Annotated[object, Store()],
        run: lib("prebuilt.ToolRuntime"),
    ):
        """Wants it all."""

    for function in (plain, needy):
        wants = lib("prebuilt.tool_node._get_all_injected_args")(tool(function))
        yield wants.state, wants.store, wants.runtime, wants.all_injected_keys


@program
def store_helpers(lib):
    value = {"a": [{"b": 1}, {"b": "x"}], "c": {"d": "y"}}
    for path in ("a[*].b", "a[-1].b", "{c.d,c}", "c.*", "none"):
        steps = lib("store.base.tokenize_path")(path)
        yield steps, [lib("store.base.get_text_at_path")(value, given) for given in (path, steps)]
    model = lib("store.base.ensure_embeddings")(lambda texts: [[len(text)] for text in texts])
    yield isinstance(model, Embeddings), model.embed_query("abc"), asyncio.run(model.aembed_documents(["a"]))
    ops = lib("store.base.GetOp")(("a.b",), "k"), lib("store.base.SearchOp")(("a",))
    yield [outcome(lib("store.base.validate_op_namespace"), op) for op in ops]
    store = lib("store.memory.InMemoryStore")()
    store.put(("a",), "k", {}, ttl=lib("store.base.NOT_PROVIDED"))
    yield store.get(("a",), "k").value, bool(lib("store.base.NOT_PROVIDED"))


@program
def a_batched_store(lib):
    memory, sizes = lib("store.memory.InMemoryStore")(), []

    class Store(lib("store.base.batch.AsyncBatchedBaseStore")):
        async def abatch(self, ops):
            sizes.append(len(ops := list(ops)))
            if any(op.namespace == ("down",) for op in ops):
                raise ConnectionError
            return memory.batch(ops)

    async def main():
        store = Store()
        await asyncio.gather(*(store.aput(("n",), key, {"at": at}) for at, key in enumerate("aba")))
        failed = await asyncio.gather(*(store.aget(("down",), key) for key in "ab"), return_exceptions=True)
        found = [await store.aget(("n",), "a"), await asyncio.to_thread(store.get, ("n",), "b")]
        return sizes, [*map(type, failed)], [item.value for item in found], outcome(store.get, ("n",), "a")

    yield asyncio.run(main())


@pytest.mark.parametrize("program", PROGRAMS)
def test_it_does_the_same(program):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)
        expected = [*program(theirs)]
    assert [*program(ours)] == expected


def test_a_tool_in_a_subgraph_that_was_handed_the_config_has_its_own_runtime():
    @tool
    def where(runtime: ours("prebuilt.ToolRuntime")):
        """Say where."""
        return runtime.context

    messages = ours("graph.MessagesState")
    inner = ours("graph.StateGraph")(messages).add_node("tools", ours("prebuilt.ToolNode")([where]))
    inner = inner.set_entry_point("tools").compile()
    outer = graph_of(
        ours, messages, lambda state: inner.invoke(state, ours("config.get_config")(), context="inner")
    )
    asks = AIMessage("", tool_calls=[{"name": "where", "args": {}, "id": "1"}])
    assert outer.invoke({"messages": [asks]}, THREAD, context="outer")["messages"][-1].content == "inner"
