"""Lesser behaviours that public applications and their tests count on."""

import operator
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated

from differential.guides import THREAD, Log, chain, history, outcome, same, saved, says
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from typing_extensions import TypedDict


def calling(name):
    return {"messages": [AIMessage("", tool_calls=[{"name": name, "args": {}, "id": "call-1"}])]}


def tool_graph(lib, function, **options):
    return saved(lib, chain(lib, lib.MessagesState, tools=lib.ToolNode([function], **options)))


@same
def test_messages_in_a_delta_channel_get_lasting_ids(lib):
    def gather(value, writes):
        return [*value, *(item for write in writes for item in (write if type(write) is list else [write]))]

    def id_of(item):
        return item.get("id") if isinstance(item, dict) else getattr(item, "id", None)

    State = TypedDict("State", {"items": Annotated[list, lib.DeltaChannel(gather)]})  # noqa: UP013
    graph = saved(lib, chain(lib, State, reply=lambda _: {"items": {"role": "ai", "content": "alone"}}))
    given = [
        {"role": "user", "content": "hi"},
        {"type": "human", "content": "mine", "id": "kept"},
        {"type": "text", "content": "no message"},
        {"role": "admin"},
        "word",
    ]
    items = graph.invoke({"items": given}, THREAD)["items"]
    yield [(type(item).__name__, bool(id_of(item))) for item in items], id_of(items[1]), given
    yield [*map(id_of, graph.get_state(THREAD).values["items"])] == [*map(id_of, items)]


@same
def test_an_agent_inside_a_tool_can_be_read_and_not_edited(lib):
    inner = chain(lib, lib.MessagesState, look=lambda _: {"messages": [("ai", "found")]}).compile()

    def research() -> str:
        """Look into it."""
        return inner.invoke({"messages": ["look"]})["messages"][-1].content

    graph = tool_graph(lib, research)
    graph.invoke(calling("research"), THREAD)
    inside = next(each for each in graph.checkpointer.list(THREAD) if each.metadata["parents"])
    state = graph.get_state(inside.config)
    yield [message.content for message in state.values["messages"]], state.metadata["lc_tool_call_id"]
    namespace = {"thread_id": "t", "checkpoint_ns": inside.config["configurable"]["checkpoint_ns"]}
    yield [
        (step.metadata["step"], step.metadata["source"])
        for step in history(graph, {"configurable": namespace})
    ]
    yield graph.get_state({"configurable": {**namespace, "checkpoint_ns": "nowhere:1"}}).values
    yield type(outcome(graph.update_state, inside.config, {"messages": ["edit"]})).__name__


@same
def test_a_prompt_function_may_return_a_template(lib):
    class Sees(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            seen.extend(message.content for message in messages[0])

    seen, model = [], GenericFakeChatModel(messages=iter(["ok"]), callbacks=[Sees()])
    agent = lib.create_react_agent(
        model, [], prompt=lambda state: SystemMessage("Be brief.") + state["messages"]
    )
    yield agent.invoke({"messages": ["hi"]})["messages"][-1].content, seen


@same
def test_a_wrappers_state_reaches_the_tools_runtime(lib):
    def peek(runtime: lib.ToolRuntime) -> str:
        """Look at the state."""
        return runtime.state["note"]

    graph = tool_graph(
        lib, peek, wrap_tool_call=lambda request, run: run(request.override(state={"note": "new"}))
    )
    yield graph.invoke(calling("peek"), THREAD)["messages"][-1].content


@same
def test_only_a_failure_is_a_tool_error(lib):
    def throw(error):
        raise error

    for stop in (
        lambda: lib.interrupt("sure?"),
        partial(throw, lib.GraphDrained("now")),
        partial(throw, OSError()),
    ):

        def check() -> str:
            """Stop."""
            return stop()  # noqa: B023

        events, stream = [], tool_graph(lib, check).stream(calling("check"), THREAD, stream_mode="tools")
        outcome(events.extend, stream)
        yield [event["event"] for event in events]


@same
def test_several_commands_on_a_bare_state_stream_as_a_list(lib):
    commands = [lib.Command(update=["a"]), lib.Command(update=["b"])]
    yield list(chain(lib, Annotated[list, operator.add], both=lambda _: commands).compile().stream(["in"]))


@same
def test_a_partial_task_has_its_functions_name(lib):
    add_one = lib.task(partial(lambda a, b: a + b, 1))
    yield list(lib.entrypoint()(lambda number: add_one(number).result()).stream(1))


@same
def test_an_optional_dataclass_field_is_not_required(lib):
    @dataclass
    class Some:
        count: int
        note: str | None

    @dataclass
    class Any:
        note: str | None

    for schema in (Some, Any):
        graph = chain(lib, schema, idle=lambda _: None).compile()
        yield graph.get_input_jsonschema(), graph.get_output_jsonschema()


@same
def test_a_nodes_metadata_is_drawn(lib):
    builder = lib.StateGraph(Log).add_node("a", says("a"), metadata={"team": "billing"}).set_entry_point("a")
    drawing = builder.compile().get_graph()
    yield drawing.nodes["a"].metadata, "team = billing" in drawing.draw_mermaid()


@same
def test_a_trace_policy_hides_payloads_from_tracers_only(lib):
    class Sees(BaseCallbackHandler):
        def on_chain_end(self, output, **_):
            seen.append(output)

    seen, tracer = [], RunCollectorCallbackHandler()
    policy = lib.TracePolicy(process_inputs=lambda _: "in", process_outputs=lambda _: "out")
    graph = lib.StateGraph(Log).add_node("a", says("a"), trace_policy=policy).set_entry_point("a").compile()
    graph.invoke({"log": []}, {"callbacks": [Sees(), tracer]})
    yield seen, [(run.inputs, run.outputs) for run in tracer.traced_runs[0].child_runs]


@same
def test_server_info_comes_from_the_config(lib):
    def look(state, runtime):
        info = runtime.server_info
        return {"log": [info and [info.assistant_id, info.graph_id, info.user and info.user.identity]]}

    user = SimpleNamespace(identity="u-1", display_name="", is_authenticated=True, permissions=[])
    graph = chain(lib, look=look).compile()
    for given in ({}, {"graph_id": "g"}, {"assistant_id": 1, "langgraph_auth_user": user}):
        yield graph.invoke({"log": []}, {"configurable": given})
    yield graph.invoke({"log": []}, {"configurable": {"langgraph_auth_user": {"identity": "only data"}}})


@same
def test_an_error_stays_in_history_when_only_the_exit_is_stored(lib):
    for second in (None, {"log": ["again"]}):
        failures = [ValueError("once")]

        def flaky(state):
            if failures:  # noqa: B023
                raise failures.pop()  # noqa: B023

        builder = chain(lib, first=says("first"), flaky=flaky, last=says("last"))
        graph = saved(lib, builder.add_node("beside", says("beside")).add_edge("first", "beside"))
        for given in ({"log": []}, second):
            outcome(graph.invoke, given, THREAD, durability="exit")
        yield [[(task.name, task.error) for task in step.tasks] for step in history(graph)]


@same
def test_what_programs_read_of_a_graph(lib):
    State = TypedDict("State", {"log": list, "left": lib.RemainingSteps})  # noqa: UP013

    def plain(state): ...

    async def waits(state): ...

    inner, runnable = chain(lib, a=says("a")).compile(), RunnableLambda(plain)
    builder = chain(lib, State, plain=plain, waits=waits, inner=inner, runnable=runnable)
    graph = builder.compile()
    yield graph.stream_channels, graph.stream_channels_list, list(builder.managed)
    yield chain(lib, list, a=plain).compile().stream_channels
    yield graph.nodes["inner"].subgraphs == [inner], graph.nodes["plain"].subgraphs
    yield graph.nodes["plain"].copy({"metadata": {"a": 1}}).metadata, graph.nodes["plain"].metadata
    yield graph.nodes["plain"].copy({"bound": runnable}).bound is runnable
    specs = builder.nodes
    yield specs["plain"].runnable.func is graph.nodes["plain"].bound.func is plain
    yield specs["waits"].runnable.func, specs["waits"].runnable.afunc is waits
    yield specs["inner"].runnable is inner, specs["runnable"].runnable is runnable


@same
def test_a_builders_node_can_be_given_other_code(lib):
    builder = chain(lib, a=says("real"))
    builder.nodes["a"].runnable = RunnableLambda(says("stand-in"))
    yield builder.compile().invoke({"log": []})


@same
def test_what_programs_read_of_a_tool_node(lib):
    @tool
    def count(start: int, state: Annotated[dict, lib.InjectedState]) -> int:
        """Count."""

    node = lib.ToolNode([count])
    runtime = lib.ToolRuntime({"k": 1}, None, {}, None, "1", None)
    yield list(node._tools_by_name)
    for name in ("count", "unknown"):
        yield node._inject_tool_args({"name": name, "args": {"start": 1}, "id": "1"}, runtime)


@same
def test_a_runtime_in_the_config_brings_its_context_and_store(lib):
    store, control = lib.InMemoryStore(), lib.RunControl()

    def look(state, runtime):
        return {"log": [[runtime.context, runtime.store is store, runtime.server_info.graph_id]]}

    def steer(state, runtime):
        return {"log": [runtime.control is control]}

    given = lib.Runtime(context="given", store=store, server_info=lib.ServerInfo("a", "g"), control=control)
    graph = saved(lib, chain(lib, inner=chain(lib, look=look).compile(), look=look, steer=steer))
    for context in (None, "argument"):
        config = {"configurable": {"thread_id": str(context), "__pregel_runtime": given}}
        yield graph.invoke({"log": []}, config, context=context)


@same
def test_a_nodes_config_brings_its_context_and_store_to_another_thread(lib):
    store = lib.InMemoryStore()
    inner = chain(lib, look=lambda _, runtime: {"log": [runtime.context, runtime.store is store]}).compile()

    def delegate(state, config):
        copied = inner.invoke(state, {"configurable": {**config["configurable"], "thread_id": "other"}})
        return {"log": [copied, inner.invoke(state, {"configurable": {"thread_id": "other"}})]}

    yield chain(lib, delegate=delegate).compile(store=store).invoke({"log": []}, THREAD, context="outer")


@same
def test_a_saver_is_asked_for_no_more_history_than_is_wanted(lib):
    class Counting(lib.InMemorySaver):
        def list(self, config, **options):
            limits.append(options["limit"])
            return super().list(config, **options)

    limits, graph = [], chain(lib, a=says("a"), b=says("b")).compile(Counting())
    graph.invoke({"log": []}, THREAD)
    limits.clear()
    yield [step.next for step in graph.get_state_history(THREAD, limit=2)], limits
