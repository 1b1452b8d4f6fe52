"""`create_react_agent`, each scenario on both libraries."""

import asyncio
import itertools
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain_core.messages import HumanMessage, RemoveMessage, SystemMessage, ToolMessage
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from support.agents import alike
from support.scripted import asks, call, says

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import add_messages
from rotonda.managed import RemainingSteps
from rotonda.prebuilt import create_react_agent

ASK = {"messages": [("user", "help")]}
THREAD = {"configurable": {"thread_id": "1"}}
SHAPE = {"title": "Shape"}


@tool
def look() -> str:
    """Look."""
    return "seen"


@tool(return_direct=True)
def finish() -> str:
    """Finish."""
    return "finished"


def texts(result):
    return [message.get("content") for message in result["messages"]]


def collect(events):
    async def gather():
        return [event async for event in events]

    return asyncio.run(gather())


@pytest.mark.parametrize(
    ("tools", "before", "after", "shape"),
    list(itertools.product([[], [look], [look, finish]], [False, True], [False, True], [None, SHAPE])),
)
def test_its_graph_and_events_with_each_set_of_options(tools, before, after, shape):
    def program(lib):
        def agent():
            return lib.create_react_agent(
                says(*([call("look")] if tools else []), "done"),
                tools,
                pre_model_hook=(lambda state: {"llm_input_messages": state["messages"][:1]})
                if before
                else None,
                post_model_hook=(lambda state: {}) if after else None,
                response_format=shape,
                name="clerk",
            )

        def events(stream):
            return [(mode, data[0] if mode == "messages" else data) for mode, data in stream]

        modes = ["updates", "values", "messages"]
        return (
            [(edge.source, edge.target, edge.conditional) for edge in agent().get_graph().edges],
            events(agent().stream(ASK, stream_mode=modes)),
            events(collect(agent().astream(ASK, stream_mode=modes))),
        )

    _, events, async_events = alike(program)
    assert (
        events == async_events and texts(events[-1][1] if not after or shape else events[-2][1])[-1] == "done"
    )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_tracers_see_the_same_runs(version):
    def program(lib):
        agent = lib.create_react_agent(
            says(call("look"), "done"), [look], version=version, response_format=SHAPE
        )
        events = collect(agent.astream_events(ASK, version="v2"))
        return [
            (e["event"], e["name"], len(e["parent_ids"])) for e in events if e["event"].endswith("_start")
        ]

    assert ["on_tool_start", "look", 2] in alike(program)


async def async_prompt(state):
    return ["async", *state["messages"]]


@pytest.mark.parametrize(
    "prompt",
    [
        "text",
        SystemMessage("message"),
        lambda state, config, *, store: [
            config["configurable"]["user"],
            type(store).__name__,
            *state["messages"],
        ],
        async_prompt,
        ChatPromptTemplate([("system", "{remaining_steps} left"), ("placeholder", "{messages}")]),
    ],
)
def test_each_kind_of_prompt(prompt):
    def program(lib):
        model = says("done")
        agent = lib.create_react_agent(model, [], prompt=prompt, store=lib.InMemoryStore())
        asyncio.run(agent.ainvoke(ASK, {"configurable": {"user": "E-1042"}}))
        return model.heard

    [heard] = alike(program)
    assert len(heard) > 1 and heard[-1] == "help"


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("calls", [["look"], ["finish"], ["finish", "look"], ["look", "finish"]])
@pytest.mark.parametrize("limit", [2, 3, 4])
def test_return_direct_and_the_last_steps(version, calls, limit):
    def program(lib):
        model = says(*[[call(name, f"{name}{n}") for name in calls] for n in range(4)])
        return lib.create_react_agent(model, [look, finish], version=version).invoke(
            ASK, {"recursion_limit": limit}
        )

    alike(program)


@pytest.mark.parametrize("is_async", [False, True])
def test_a_function_picks_the_model(is_async):
    @dataclass
    class Context:
        tier: str

    def program(lib):
        def pick(state, runtime):
            return says(runtime.context.tier).bind_tools([look])

        async def pick_async(state, runtime):
            return pick(state, runtime)

        options = {"context_schema": Context, "response_format": ("sum up", SHAPE)}
        agent = lib.create_react_agent(pick_async if is_async else pick, [look], **options)
        return asyncio.run(agent.ainvoke(ASK, context={"tier": "gold"}))

    assert alike(program)["structured_response"] == {"read": ["sum up", "help", "gold"]}


@pytest.mark.filterwarnings("ignore:AgentStatePydantic has been deprecated")
@pytest.mark.parametrize("kind", ["AgentState", "AgentStatePydantic"])
def test_a_state_of_ones_own_with_hooks(kind):
    def program(lib):
        class State(getattr(lib, kind)):
            user: str

        @tool
        def who(user: Annotated[str, lib.InjectedState("user")]) -> str:
            """Who."""
            return user

        def veto(state):
            last = dict(state)["messages"][-1]
            return {"messages": [ToolMessage("vetoed", tool_call_id="look")]} if last.tool_calls else {}

        model = says([call("look"), call("who")], call("look"), "done")
        hooks = {
            "pre_model_hook": lambda _: {"llm_input_messages": [HumanMessage("short")]},
            "post_model_hook": veto,
        }
        agent = lib.create_react_agent(model, [look, who], state_schema=State, **hooks)
        return agent.invoke({**ASK, "user": "E-1042"}), model.heard

    result, heard = alike(program)
    assert texts(result)[2:4] == ["vetoed", "E-1042"] and heard[0] == ["short"]


def test_a_dataclass_state_with_a_hook_that_rewrites_the_conversation():
    @dataclass
    class State:
        messages: Annotated[list, add_messages]
        remaining_steps: RemainingSteps

    def rewrite(state):
        return {"messages": [RemoveMessage(id="__remove_all__"), HumanMessage("short")]}

    result = create_react_agent(says("done"), [], state_schema=State, pre_model_hook=rewrite).invoke(ASK)
    assert [message.content for message in result["messages"]] == ["short", "done"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_a_call_can_be_edited_at_a_breakpoint(version):
    def program(lib):
        options = {"checkpointer": lib.InMemorySaver(), "interrupt_before": ["tools"], "version": version}
        agent = lib.create_react_agent(says(call("look")), [look, finish], **options)
        asked = agent.invoke(ASK, THREAD)["messages"][-1]
        agent.update_state(THREAD, {"messages": [asked.model_copy(update={"tool_calls": [call("finish")]})]})
        return agent.invoke(None, THREAD), [snapshot.next for snapshot in agent.get_state_history(THREAD)]

    assert texts(alike(program)[0])[-1] == "finished"


def test_provider_tools_are_bound_and_not_run():
    def program(lib):
        bound = says("done").bind_tools([look, {"type": "web_search"}]) | RunnableLambda(lambda reply: reply)
        agent = lib.create_react_agent(bound, [{"type": "web_search"}, look])
        return list(agent.get_graph().nodes["tools"].data.tools_by_name), agent.invoke(ASK)

    assert alike(program)[0] == ["look"]


async def async_pick(state, runtime): ...


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda make: make(says(), [], version="v3"), ValueError),
        (lambda make: make(says(), [], prompt=1), ValueError),
        (lambda make: make(says(), [], promt="x"), TypeError),
        (lambda make: make(says(), [], state_schema=HumanMessage), ValueError),
        (lambda make: make(says().bind_tools([finish]), [look]), ValueError),
        (lambda make: make(says().bind_tools([look, finish]), [look]), ValueError),
        (lambda make: make(says(), []).invoke({"messages": [asks(call("look"))]}), ValueError),
        (lambda make: make(async_pick, []).invoke(ASK), RuntimeError),
        (lambda make: make(says(), [], prompt=async_prompt).invoke(ASK), TypeError),
    ],
)
def test_mistakes(mistake, error):
    assert alike(lambda lib: mistake(lib.create_react_agent)) == f"raised {error.__name__}"


def test_a_thread_grows_no_faster_than_its_conversation(tmp_path):
    def size(calls):
        path = tmp_path / f"{calls}.db"
        with SqliteSaver.from_conn_string(str(path)) as saver:
            model = says(*[call("look", f"{n}" * 200) for n in range(10, 10 + calls)], "done")
            create_react_agent(model, [look], checkpointer=saver).invoke(ASK, THREAD)
        return path.stat().st_size

    assert size(80) < 2.3 * size(40)
