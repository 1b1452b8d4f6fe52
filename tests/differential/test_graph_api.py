"""State, nodes, edges and their policies."""

import asyncio
import operator
from dataclasses import dataclass, field
from typing import Annotated, Literal

from differential.guides import THREAD, Log, chain, fan, history, outcome, same, saved, says
from pydantic import BaseModel
from typing_extensions import TypedDict


@same
def test_input_output_and_private_schemas(lib):
    Question = TypedDict("Question", {"question": str})  # noqa: UP013
    Answer = TypedDict("Answer", {"answer": str})  # noqa: UP013
    Draft = TypedDict("Draft", {"draft": str})  # noqa: UP013

    class Whole(Question, Answer):
        seen: list

    def polish(state: Draft):
        return {"answer": state["draft"].upper(), "seen": list(state)}

    builder = lib.StateGraph(Whole, input_schema=Question, output_schema=Answer)
    builder.add_node("write", lambda state: {"draft": state["question"], "unknown": 1}).add_node(polish)
    graph = saved(lib, builder.add_edge(lib.START, "write").add_edge("write", "polish"))
    yield graph.invoke({"question": "why", "answer": "dropped"}, THREAD)
    yield history(graph)
    for mode in ("values", "updates"):
        yield list(graph.stream({"question": "how"}, THREAD, stream_mode=mode))
    yield graph.invoke({"question": "who"}, THREAD, stream_mode="updates")
    yield graph.invoke({"question": "who"}, THREAD, output_keys="draft")
    yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


@same
def test_model_and_dataclass_states(lib):
    class Model(BaseModel):
        count: int
        label: str = "none"
        note: str | None = None

    @dataclass
    class Record:
        count: int
        label: str = "none"
        log: Annotated[list, operator.add] = field(default_factory=list)

    for schema in (Model, Record):
        graph = chain(lib, schema, step=lambda state: {"count": state.count + 1}).compile()
        yield graph.invoke({"count": 1}), graph.invoke(schema(count=5))
        yield graph.invoke({"count": 1}, version="v2")
        yield outcome(graph.invoke, {"count": "many"})
        yield chain(lib, schema, step=lambda state: type(state)(count=9)).compile().invoke({"count": 1})


@same
def test_bare_states(lib):
    for schema in (list, Annotated[list, operator.add]):
        graph = saved(lib, chain(lib, schema, one=lambda items: [len(items)], two=lambda items: None))
        yield graph.invoke(["a"], THREAD)
        yield list(graph.stream(["b"], THREAD, stream_mode=["values", "updates"]))
        yield history(graph)


@same
def test_starting_values_of_keys(lib):
    class State(TypedDict):
        plain: str
        total: Annotated[int, lambda old, new: old + 2 * new]
        maybe: Annotated[int | None, lambda old, new: old + 2 * new]

    graph = chain(lib, State, plain=lambda state: {"plain": repr(state), "total": 1, "maybe": 1}).compile()
    yield graph.invoke({}), graph.invoke({"total": 1, "maybe": 1})
    yield chain(lib, TypedDict("Plain", {"a": str}), idle=lambda state: None).compile().invoke({})


@same
def test_overwriting_a_reducer(lib):
    for replace in (lib.Overwrite(["new"]), {"__overwrite__": ["new"]}):
        builder = fan(lib, a=says("a"), b=lambda state, replace=replace: {"log": replace}, c=says("c"))
        yield builder.compile().invoke({"log": ["old"]})
    twice = dict.fromkeys("ab", lambda state: {"log": lib.Overwrite([])})
    yield outcome(fan(lib, **twice).compile().invoke, {"log": []})


@same
def test_channel_classes(lib):
    class State(TypedDict):
        brief: Annotated[str, lib.EphemeralValue]
        news: Annotated[list, lib.Topic(str)]
        archive: Annotated[list, lib.Topic(str, accumulate=True)]
        scratch: Annotated[str, lib.UntrackedValue]
        either: Annotated[str, lib.AnyValue]
        seen: Annotated[list, operator.add]

    def look(state):
        return {"seen": [sorted(state.keys() - {"seen"})]}

    write = dict.fromkeys(("brief", "news", "archive", "scratch", "either"), "x")
    graph = saved(lib, chain(lib, State, write=lambda state: write, first=look, second=look))
    yield list(graph.stream({"archive": "in"}, THREAD, stream_mode="values"))
    yield [shot.values for shot in history(graph)]


@same
def test_a_list_of_commands(lib):
    def many(state):
        return [lib.Command(update={"log": ["one"]}), lib.Command(update={"log": ["two"]}, goto="last")]

    graph = chain(lib, many=many).add_node("last", says("last")).add_node("unreached", says("no")).compile()
    yield list(graph.stream({}, stream_mode=["values", "updates"]))


@same
def test_routers_with_labels(lib):
    def by_hint(state) -> Literal["long", "__end__"]:
        return "long" if len(state["text"]) > 3 else lib.END

    builder = lib.StateGraph(Log).add_node("short", says("short")).add_node("long", says("long"))
    builder.set_conditional_entry_point(lambda state: bool(state["text"]), {True: "short", False: lib.END})
    graph = builder.add_conditional_edges("short", by_hint).compile()
    yield [graph.invoke({"text": text}) for text in ("", "ab", "abcde")]
    yield sorted((edge.source, edge.target, edge.conditional) for edge in graph.get_graph().edges)


@same
def test_winding_down_before_the_recursion_limit(lib):
    State = TypedDict(  # noqa: UP013
        "State", {"log": Annotated[list, operator.add], "left": lib.RemainingSteps, "last": lib.IsLastStep}
    )
    builder = chain(lib, State, loop=lambda state: {"log": [(state["left"], state["last"])]})
    builder.add_conditional_edges("loop", lambda state: "loop" if state["left"] > 2 else lib.END)
    yield builder.compile().invoke({}, {"recursion_limit": 6})
    three = chain(lib, a=says("a"), b=says("b"), c=says("c")).compile()
    yield [outcome(three.invoke, {}, {"recursion_limit": limit}) for limit in (0, 3, 4)]


@same
def test_what_a_node_is_handed(lib):
    @dataclass
    class Context:
        tenant: str

    def node(state, config, runtime):
        info = runtime.execution_info
        shown = [runtime.context, lib.get_runtime().context, info.node_attempt, info.thread_id]
        return {"log": [*shown, config["metadata"], config["configurable"]["plan"], config["tags"]]}

    builder = lib.StateGraph(Log, Context).add_node(node, metadata={"team": "a"}).set_entry_point("node")
    config = {"configurable": {"thread_id": 1, "plan": "gold"}, "tags": ["x"], "metadata": {"source_ip": "n"}}
    graph = saved(lib, builder)
    log = graph.invoke({}, config, context={"tenant": "E-1042"})["log"]
    yield (
        log[:4],
        log[5:],
        {key: value for key, value in log[4].items() if key.startswith(("langgraph", "te"))},
    )
    yield graph.get_state({"configurable": {"thread_id": "1"}}).metadata
    yield graph.get_context_jsonschema()


@same
def test_a_node_cache(lib):
    calls = []
    builder = lib.StateGraph(Log).set_entry_point("costly")
    policy = lib.CachePolicy(key_func=lambda state: state["text"][0])
    builder.add_node("costly", lambda state: calls.append(1) or {"log": [state["text"]]}, cache_policy=policy)
    graph = builder.compile(cache=lib.InMemoryCache())
    yield [list(graph.stream({"text": text})) for text in ("ab", "ac", "bc")], len(calls)
    graph.clear_cache()
    yield graph.invoke({"text": "ad"}), len(calls)


@same
def test_mistakes_in_building(lib):
    def base():
        return chain(lib, a=says("a"))

    yield outcome(base().add_node, "a", says("again"))
    yield outcome(base().add_node, lib.END, says("end"))
    yield outcome(base().add_node, "a:b", says("colon"))
    yield outcome(base().add_edge, lib.END, "a")
    yield outcome(base().add_edge, ["a", "missing"], "a")
    yield outcome(base().add_edge("a", "missing").compile)
    yield outcome(base().compile, interrupt_before=["missing"])
    yield outcome(lib.StateGraph(Log).add_node("a", says("a")).compile)
    yield outcome(chain(lib, a=lambda state: "text").compile().invoke, {})
    yield outcome(base().compile().invoke, None)
    yield outcome(saved(lib, base()).invoke, {})
    yield outcome(base().compile().get_state, THREAD)


@same
def test_which_errors_are_retried(lib):
    def attempts_after(error, **policy):
        attempts = []

        def flaky(state):
            attempts.append(lib.get_runtime().execution_info.node_attempt)
            raise error

        retry = lib.RetryPolicy(initial_interval=0, jitter=False, **policy)
        graph = lib.StateGraph(Log).add_node(flaky, retry_policy=retry).set_entry_point("flaky").compile()
        return outcome(graph.invoke, {}), attempts

    yield [attempts_after(kind()) for kind in (ConnectionError, ValueError, OSError, Exception)]
    yield attempts_after(KeyError(), retry_on=[KeyError], max_attempts=2)
    yield attempts_after(KeyError("soft"), retry_on=lambda error: "soft" in str(error))


@same
def test_error_handlers_and_defaults(lib):
    def charge(state):
        raise ValueError("declined")

    def compensate(state, error: lib.NodeError):
        return lib.Command(update={"log": [f"{error.node}: {error.error}"]}, goto="close")

    builder = chain(lib, charge=charge, ship=says("ship")).add_node("close", says("close"))
    graph = saved(lib, builder.set_node_defaults(error_handler=compensate))
    yield list(graph.stream({}, THREAD, stream_mode=["updates", "values", "tasks"]))
    yield history(graph)
    failing = (
        lib.StateGraph(Log).add_node(charge, error_handler=lambda state: 1 / 0).set_entry_point("charge")
    )
    yield outcome(failing.compile().invoke, {})


@same
async def test_timeouts(lib):
    async def slow(state):
        await asyncio.sleep(5)

    async def report(state, error: lib.NodeError):
        return {"log": [type(error.error).__name__, error.error.kind, error.error.node]}

    for timeout in (0.01, lib.TimeoutPolicy(idle_timeout=0.01)):
        builder = lib.StateGraph(Log).add_node(slow, timeout=timeout, error_handler=report)
        yield await builder.set_entry_point("slow").compile().ainvoke({})
    yield outcome(lib.StateGraph(Log).add_node("sync", says("a"), timeout=1).set_entry_point("sync").compile)
    graph = chain(lib, slow=slow).compile()
    graph.step_timeout = 0.01
    yield await asyncio.gather(graph.ainvoke({}), return_exceptions=True)


@same
def test_draining(lib):
    def drain(state, runtime):
        runtime.control.request_drain("deploy")
        return {"log": [runtime.drain_requested, runtime.drain_reason]}

    graph = saved(lib, chain(lib, drain=drain, later=says("later")))
    error = outcome(graph.invoke, {}, THREAD, control=lib.RunControl())
    yield error, error.reason, graph.get_state(THREAD)
    yield graph.invoke(None, THREAD)
    yield chain(lib, drain=drain).compile().invoke({}, control=lib.RunControl())


@same
def test_testing_one_node_or_a_part(lib):
    builder = chain(lib, a=says("a"), b=says("b"), c=says("c"), d=says("d"))
    graph = saved(lib, builder)
    yield graph.nodes["b"].invoke({"log": []}), builder.nodes["c"].runnable.invoke({})
    graph.update_state(THREAD, {"log": ["given"]}, as_node="a")
    yield graph.invoke(None, THREAD, interrupt_after=["c"]), history(graph)
    yield list(graph.nodes), sorted(builder.edges), lib.StateGraph[Log](Log).compiled
