"""`ToolNode` and `tools_condition`, each scenario on both libraries unless it is a deliberate difference."""

import asyncio
import inspect
import operator
from typing import Annotated, Any
from unittest.mock import Mock

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import Runnable, RunnableLambda
from langchain_core.tools import InjectedToolArg, InjectedToolCallId, ToolException, tool
from pydantic import BaseModel
from support.agents import PEERS, alike, run_alone
from support.scripted import asks, call
from typing_extensions import TypedDict

from rotonda.prebuilt import InjectedState, ToolNode, ToolRuntime
from rotonda.prebuilt.tool_node import ToolInvocationError
from rotonda.types import Command, Send


@tool
def add(a: int, b: int) -> int:
    """Add."""
    return a + b


@tool
def fail(kind: str) -> str:
    """Fail."""
    raise {"value": ValueError, "tool": ToolException, "key": KeyError}[kind]("bad")


def returning(result):
    return tool("give", description="Give.")(lambda: result)


def reply(id="give"):
    return ToolMessage("done", tool_call_id=id)


class Chat(BaseModel):
    messages: Annotated[list, operator.add]
    user: str = "E-1042"


SUM = call("add", a=1, b=2)


@pytest.mark.parametrize(
    "name",
    "ToolNode tools_condition InjectedState ToolRuntime ToolCallRequest ToolInvocationError create_react_agent".split(),  # noqa: SIM905
)
def test_signatures_are_the_same(name):
    def shape(lib):
        parameters = inspect.signature(getattr(lib, name)).parameters.values()
        return [
            (p.name, p.kind, "function" if inspect.isfunction(p.default) else repr(p.default))
            for p in parameters
        ]

    ours, theirs = map(shape, PEERS)
    assert ours == theirs


@pytest.mark.parametrize(
    "given",
    [
        [SUM, call("add", "second", a=2, b=2)],
        [asks(SUM)],
        {"messages": [asks(SUM), HumanMessage("later")]},
        Chat(messages=[asks(SUM)]),
        {"__type": "tool_call_with_context", "tool_call": SUM, "state": {}},
        {"messages": [AIMessage("no calls")]},
        {"messages": [HumanMessage("no model")]},
        {"messages": []},
        [{**SUM, "id": None}],
    ],
)
def test_each_shape_of_input(given):
    alike(lambda lib: run_alone(lib, lib.ToolNode([add]), given))


def test_another_key_and_plain_functions():
    def double(n: int) -> int:
        """Double."""
        return 2 * n

    given = {"chat": [asks(call("double", n=4))]}
    result = alike(lambda lib: run_alone(lib, lib.ToolNode([double], messages_key="chat"), given))
    assert result["chat"][0]["content"] == "8"


def on_value(error: ValueError):
    return "value"


def on_either(error: KeyError | ToolException):
    return "either"


@pytest.mark.parametrize("kind", ["value", "tool", "key"])
@pytest.mark.parametrize(
    "option",
    [
        None,
        True,
        False,
        "sorry",
        "",
        ValueError,
        (ValueError, KeyError),
        (),
        on_value,
        on_either,
        lambda e: repr(e),
    ],
)
def test_each_form_of_error_handling(option, kind):
    options = {} if option is None else {"handle_tool_errors": option}
    alike(lambda lib: run_alone(lib, lib.ToolNode([fail], **options), [call("fail", kind=kind)]))


def test_a_handler_may_name_its_errors_in_a_string():
    def handler(error: "KeyError | ToolException"):
        return "handled"

    node = ToolNode([fail], handle_tool_errors=handler)
    assert node.invoke([asks(call("fail", kind="key"))])[0].content == "handled"
    with pytest.raises(ValueError, match="bad"):
        node.invoke([asks(call("fail", kind="value"))])


@pytest.mark.parametrize("option", [3, (int,), b"text"])
def test_error_handling_that_makes_no_sense_is_refused_at_once(option):
    with pytest.raises(ValueError, match="handle_tool_errors"):
        ToolNode([add], handle_tool_errors=option)


@pytest.mark.parametrize("lib", PEERS)
def test_the_model_hears_of_its_own_mistakes_and_of_nothing_injected(lib):
    @tool
    def look(page: int, state: Annotated[dict, lib.InjectedState]) -> str:
        """Look."""

    given = {"messages": [asks(call("look", page="x"), call("nothing"))], "secret": "s3cret"}
    unfit, unknown = run_alone(lib, lib.ToolNode([look]), given)["messages"]
    assert (unfit.status, unknown.status) == ("error", "error")
    assert "Error invoking tool 'look' with kwargs {'page': 'x'}" in unfit.content
    assert "page: Input should be a valid integer" in unfit.content and "s3cret" not in unfit.content
    assert "nothing is not a valid tool" in unknown.content and "look" in unknown.content


def test_unfit_arguments_can_be_raised():
    with pytest.raises(ToolInvocationError) as caught:
        ToolNode([add], handle_tool_errors=False).invoke([call("add", a=1)])
    assert (caught.value.tool_name, caught.value.tool_kwargs) == ("add", {"a": 1})
    assert [error["loc"] for error in caught.value.filtered_errors] == [("b",)]


RESULTS = [
    lambda lib: lib.Command(update={"messages": [reply()], "n": 1}, goto="next"),
    lambda lib: lib.Command(update={"messages": [{"role": "tool", "content": "x", "tool_call_id": "give"}]}),
    lambda lib: lib.Command(update={"n": 1}),
    lambda lib: lib.Command(update={"messages": [reply("another")]}),
    lambda lib: lib.Command(update=[reply()]),
    lambda lib: lib.Command(update={"messages": [RemoveMessage(id="__remove_all__")]}),
    lambda lib: lib.Command(goto="next"),
    lambda lib: lib.Command(graph=lib.Command.PARENT, update={"n": 1}),
    lambda lib: lib.Command(graph=lib.Command.PARENT, goto=[lib.Send("clerk", 1)]),
    lambda lib: [lib.Command(update={"n": 1}), reply()],
    lambda lib: [lib.Command(update={"n": 1})],
    lambda lib: [reply(), reply()],
    lambda lib: [{"type": "text", "text": "é"}],
    lambda lib: ["é", "b"],
    lambda lib: None,
]


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("result", RESULTS)
def test_each_kind_of_result(result, as_list):
    messages = [asks(call("give"), SUM)]
    given = messages if as_list else {"messages": messages}
    alike(lambda lib: run_alone(lib, lib.ToolNode([returning(result(lib)), add]), given))


def test_hand_offs_to_several_agents_travel_as_one_and_keep_their_updates():
    hand_off = Command(graph=Command.PARENT, goto=[Send("clerk", 1)], update={"log": ["x"]})
    [merged] = ToolNode([returning(hand_off)]).invoke([call("give", "1"), call("give", "2")])
    assert merged == Command(graph=Command.PARENT, goto=[Send("clerk", 1)] * 2, update=[("log", ["x"])] * 2)


@pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")  # LangGraph's ToolRuntime causes them
@pytest.mark.parametrize("by_send", [False, True])
@pytest.mark.parametrize("schema", ["dict", "model"])
def test_injection_inside_a_graph(schema, by_send):
    def program(lib):
        class State(lib.MessagesState):
            user: str

        @tool
        def see(
            state: Annotated[Any, lib.InjectedState],
            user: Annotated[str, lib.InjectedState("user")],
            store: Annotated[Any, lib.InjectedStore()],
            id: Annotated[str, InjectedToolCallId],
            rt: lib.ToolRuntime,
            absent: Annotated[str | None, lib.InjectedState("absent")] = "default",
            secret: Annotated[str, InjectedToolArg] = "kept",
        ) -> list:
            """See."""
            rt.stream_writer("custom")
            rt.emit_output_delta("delta")
            from_runtime = rt.context, rt.tool_call_id, rt.store is store, rt.state == state, len(rt.tools)
            return [
                type(state).__name__,
                user,
                id,
                absent,
                secret,
                *from_runtime,
                rt.execution_info.node_attempt,
            ]

        forged = call("see", user="forged", secret="forged", absent="forged")
        builder = lib.StateGraph(State if schema == "dict" else Chat).add_node(lib.ToolNode([see]))
        builder.add_conditional_edges(
            lib.START, lambda _: lib.Send("tools", [forged]) if by_send else "tools"
        )
        graph, given = builder.compile(store=lib.InMemoryStore()), {"messages": [asks(forged)], "user": "E-7"}
        return list(see.args), list(
            graph.stream(given, context="ctx", stream_mode=["updates", "custom", "tools"])
        )

    shown, events = alike(program)
    assert shown == []
    assert '"E-7", "see", "default", "kept", "ctx"' in events[-1][1]["tools"]["messages"][0]["content"]


def test_injection_reaches_parameters_that_the_tools_own_schema_leaves_out():
    class Page(BaseModel):
        page: int

    @tool(args_schema=Page)
    def look(page: "Unresolvable", runtime: "ToolRuntime") -> str:  # noqa: F821
        """Look."""
        return f"{page} {runtime.tool_call_id}"

    assert ToolNode([look]).invoke([asks(call("look", page=1))])[0].content == "1 look"


def test_what_cannot_be_injected_is_an_error():
    def program(lib, mark):
        wants = tool("wants", description="Wants.")(_annotated(mark(lib)))
        return run_alone(
            lib, lib.ToolNode([wants], handle_tool_errors=True), {"messages": [asks(call("wants"))]}
        )

    assert alike(lambda lib: program(lib, lambda lib: lib.InjectedStore())) == "raised ValueError"
    assert alike(lambda lib: program(lib, lambda lib: lib.InjectedState("user"))) == "raised KeyError"


def _annotated(mark):
    def function(it: Annotated[Any, mark]): ...

    return function


def test_it_runs_by_itself_with_a_stand_in_runtime_or_none():
    @tool
    def who(runtime: ToolRuntime) -> str:
        """Who."""
        return str(runtime.context)

    node, stand_in = ToolNode([who]), {"configurable": {"__pregel_runtime": Mock(context="E-1042")}}
    assert isinstance(node, Runnable)
    assert node.invoke([asks(call("who"))], stand_in)[0].content == "E-1042"
    assert (node | (lambda replies: replies[0].content)).batch([[asks(call("who"))]]) == ["None"]


WRAPPERS = {
    "passes": lambda request, execute: execute(request),
    "edits": lambda request, execute: execute(
        request.override(tool_call={**request.tool_call, "args": {"a": 5, "b": 5}})
    ),
    "repeats": lambda request, execute: [execute(request), execute(request)][-1],
    "answers": lambda request, execute: ToolMessage(f"cached {request.tool}"[:11], tool_call_id="x"),
    "brings_a_tool": lambda request, execute: execute(request.override(tool=add)),
    "raises": lambda request, execute: 1 / 0,
}


@pytest.mark.parametrize("handled", [False, True])
@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_wrappers(wrapper, handled):
    calls = [SUM, call("unknown", a=1, b=1)][: 2 if wrapper in ("answers", "brings_a_tool") else 1]
    options = {"wrap_tool_call": WRAPPERS[wrapper], "handle_tool_errors": handled}
    alike(lambda lib: run_alone(lib, lib.ToolNode([add], **options), calls))


def test_an_async_wrapper_can_replace_the_state():
    def program(lib):
        @tool
        async def who(user: Annotated[str, lib.InjectedState("user")], runtime: lib.ToolRuntime) -> str:
            """Who."""
            return user + runtime.state["user"]

        async def wrap(request, execute):
            return await execute(request.override(state={"user": "b"}))

        config = {"configurable": {"__pregel_runtime": lib.Runtime()}}
        given = {"messages": [asks(call("who"))], "user": "a"}
        return asyncio.run(lib.ToolNode([who], awrap_tool_call=wrap).ainvoke(given, config))

    assert alike(program)["messages"][0]["content"] == "bb"


def test_a_wrapper_does_not_widen_the_errors_that_are_handled():
    node = ToolNode([fail], wrap_tool_call=WRAPPERS["passes"], handle_tool_errors=(KeyError,))
    with pytest.raises(ValueError, match="bad"):
        node.invoke([call("fail", kind="value")])


def test_tags_reach_the_tools():
    @tool
    def tagged(runtime: ToolRuntime, state: Annotated[dict, InjectedState]) -> str:
        """Tagged."""
        return " ".join(runtime.config["tags"])

    assert ToolNode([tagged], tags=["b"]).invoke([asks(call("tagged"))], {"tags": ["a"]})[0].content == "a b"


@pytest.mark.parametrize(
    "state",
    [[asks(SUM)], {"messages": [asks(SUM), HumanMessage("")]}, Chat(messages=[asks(SUM)]), {"messages": []}],
)
def test_tools_condition(state):
    alike(lambda lib: lib.tools_condition(state))


def test_a_runnable_node_gets_the_whole_state_whatever_its_function_declares():

    class Narrow(TypedDict):
        messages: list

    def node(state: Narrow):
        return {"messages": [state.user]}

    def program(lib):
        graph = lib.StateGraph(Chat).add_node(RunnableLambda(node)).set_entry_point("node").compile()
        return graph.invoke({"messages": []})

    assert alike(program) == {"messages": ["E-1042"]}
