import asyncio
import operator
import subprocess
import sys
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langchain_core.runnables import RunnableLambda
from support.graphs import THREAD, chain

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import NodeCancelledError, RotondaWarning
from rotonda.graph import END, MessagesState
from rotonda.prebuilt import ToolNode, create_react_agent
from rotonda.testing import scripted_model
from rotonda.types import Command, Send, interrupt


def quick() -> str:
    """Succeed."""
    return "done"


def broken() -> str:
    """Fail."""
    raise ConnectionError("password=1234")


def careful() -> str:
    """Ask."""
    return interrupt("?")


def asking(*names):
    return AIMessage("", id="asks", tool_calls=[{"name": name, "args": {}, "id": name} for name in names])


def agent(*tools, **options):
    replies = [asking(*(tool.__name__ for tool in tools)), AIMessage("hello")]
    model = RunnableLambda(lambda _: replies.pop(0))
    return create_react_agent(lambda *_: model, tools, checkpointer=InMemorySaver(), **options)


def replies_after(graph, *messages):
    said = graph.invoke({"messages": [*messages]}, THREAD)["messages"]
    assert said[-1].content == "hello"
    found = [message for message in said if message.type == "tool"]
    assert said[2 : 2 + len(found)] == found
    assert len({message.tool_call_id for message in found}) == len(found)
    return {message.tool_call_id: message.content for message in found}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_each_call_gets_a_reply_that_says_what_became_of_it(version):
    graph = agent(quick, careful, broken, version=version)
    with pytest.raises(ConnectionError):
        graph.invoke({"messages": ["work"]}, {**THREAD, "max_concurrency": 1})
    replies = replies_after(graph, "never mind")
    assert replies["quick"] == "done"
    assert "waiting for an answer" in replies["careful"]
    assert "ConnectionError" in replies["broken"] and "1234" not in replies["broken"]


def test_a_call_behind_a_breakpoint_was_not_run():
    graph = agent(quick, interrupt_before=["tools"])
    graph.invoke({"messages": ["work"]}, THREAD)
    assert "was not run" in replies_after(graph, "never mind")["quick"]


def test_a_cancelled_call_may_have_taken_effect():
    async def slow() -> str:
        """Wait for ever."""
        run.cancel()
        return await asyncio.Future()

    async def cancel():
        nonlocal run
        run = asyncio.ensure_future(graph.ainvoke({"messages": ["work"]}, THREAD))
        await asyncio.wait([run])

    graph, run = agent(slow), None
    asyncio.run(cancel())
    with pytest.warns(RotondaWarning, match="cut off"):
        assert "may have taken effect" in replies_after(graph, "never mind")["slow"]


@pytest.mark.parametrize(
    ("message", "replies"),
    [
        (ToolMessage("mine", tool_call_id="careful"), {"careful": "mine"}),
        ({"role": "tool", "content": "mine", "tool_call_id": "careful"}, {"careful": "mine"}),
        (RemoveMessage("asks"), {}),
    ],
)
def test_input_that_answers_or_removes_a_call_needs_no_other_reply(message, replies):
    graph = agent(careful)
    graph.invoke({"messages": ["work"]}, THREAD)
    assert replies_after(graph, message) == replies


def test_a_run_that_ended_on_a_call_abandoned_nothing():
    graph = chain(MessagesState, model=lambda _: {"messages": [asking("quick")]}).compile(InMemorySaver())
    graph.invoke({"messages": ["work"]}, THREAD)
    assert "tool" not in [
        message.type for message in graph.invoke({"messages": ["more"]}, THREAD)["messages"]
    ]


def test_a_conversation_with_another_reducer_gets_replies_too():
    class Chat(TypedDict):
        messages: Annotated[list, operator.add]

    graph = chain(Chat, model=lambda _: {"messages": [asking("careful")]}, tools=ToolNode([careful])).compile(
        InMemorySaver()
    )
    for _ in range(2):
        said = graph.invoke({"messages": [HumanMessage("work")]}, THREAD)["messages"]
    assert [message.type for message in said] == ["human", "ai", "tool", "human", "ai"]


def test_langchains_agent_goes_on_too():
    program = """
import rotonda.compat; rotonda.compat.install()
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import interrupt

class Model(GenericFakeChatModel):
    def bind_tools(self, *args, **options):
        return self

def careful() -> str:
    "Ask."
    return interrupt("?")

replies = [AIMessage("", tool_calls=[{"name": "careful", "args": {}, "id": "1"}]), AIMessage("hello")]
agent = create_agent(Model(messages=iter(replies)), [careful], checkpointer=InMemorySaver())
for text in ("work", "never mind"):
    said = agent.invoke({"messages": [text]}, {"configurable": {"thread_id": "1"}})["messages"]
print(*[message.type for message in said])
"""
    pytest.importorskip("langchain")
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "human ai tool human ai\n"


def test_a_tools_inner_cancellation_is_an_error_like_another():
    async def fetch() -> str:
        """Wait for a job that is called off."""
        (job := asyncio.Future()).cancel()
        return await job

    def run(**options):
        graph = chain(MessagesState, tools=ToolNode([fetch], **options)).compile()
        return asyncio.run(graph.ainvoke({"messages": [asking("fetch")]}))["messages"][-1]

    assert run(handle_tool_errors=True).status == "error"
    with pytest.raises(NodeCancelledError, match="Tool 'fetch'"):
        run()


def test_a_sync_run_goes_through_an_async_wrapper_which_may_pause():
    async def guard(request, execute):
        if interrupt("Run it?"):
            return await execute(request)
        return ToolMessage("denied", tool_call_id=request.tool_call["id"])

    graph = chain(MessagesState, tools=ToolNode([quick], awrap_tool_call=guard)).compile(InMemorySaver())
    for answer, reply in ((False, "denied"), (True, "done")):
        config = {"configurable": {"thread_id": reply}}
        graph.invoke({"messages": [asking("quick")]}, config)
        assert graph.invoke(Command(resume=answer), config)["messages"][-1].content == reply


def test_a_reply_goes_before_what_an_edit_added_while_its_call_waited():
    def careful() -> str:
        """Ask."""
        return interrupt("?")

    asking = AIMessage("", tool_calls=[{"name": "careful", "args": {}, "id": "1"}])
    agent = create_react_agent(scripted_model(asking, "hello"), [careful], checkpointer=InMemorySaver())
    agent.invoke({"messages": ["work"]}, thread := {"configurable": {"thread_id": "edited"}})
    agent.update_state(thread, {"messages": ["a note"]})
    said = agent.invoke({"messages": ["never mind"]}, thread)["messages"]
    assert [message.type for message in said] == ["human", "ai", "tool", "human", "human", "ai"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "edit",
    [
        ({"messages": ["hurry"]},),
        ({"messages": [AIMessage("Stopped.")]},),
        ({"messages": [AIMessage("Stopped.")]}, "agent"),
        (None, END),
    ],
)
def test_an_edit_that_ends_the_turn_keeps_what_became_of_each_call(version, edit):
    graph = agent(quick, careful, version=version)
    graph.invoke({"messages": ["work"]}, THREAD)
    graph.update_state(THREAD, *edit)
    replies = replies_after(graph, "well?")
    assert replies["quick"] == "done"
    assert "waiting for an answer" in replies["careful"]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("as_node", [None, "agent"])
@pytest.mark.parametrize("beside", [(), (quick,)])
def test_a_call_that_an_edit_corrected_gets_its_own_reply_alone(version, as_node, beside):
    def pay(amount: int = 900) -> str:
        """Pay."""
        return f"{interrupt(amount)} {amount}"

    graph = agent(pay, *beside, version=version)
    asks = graph.invoke({"messages": ["work"]}, THREAD)["messages"][1]
    asks.tool_calls[0]["args"] = {"amount": 9}
    graph.update_state(THREAD, {"messages": [asks]}, as_node)
    graph.invoke(None, THREAD)
    said = graph.invoke(Command(resume="paid"), THREAD)["messages"]
    assert sorted(each.content for each in said if each.type == "tool") == [*["done"] * len(beside), "paid 9"]


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_edits_may_answer_the_calls_one_by_one(version):
    graph = agent(quick, careful, version=version, interrupt_before=["tools"])
    graph.invoke({"messages": ["work"]}, THREAD)
    graph.invoke(None, THREAD)
    graph.update_state(THREAD, None, END)
    graph.update_state(THREAD, {"messages": [ToolMessage("no", tool_call_id="careful")]}, "tools")
    assert replies_after(graph, "well?") == {"quick": "done", "careful": "no"}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_undoing_an_edit_that_ended_the_turn_brings_the_call_back(version):
    graph = agent(careful, version=version)
    graph.invoke({"messages": ["work"]}, THREAD)
    graph.update_state(THREAD, {"messages": [AIMessage("Stopped.", id="stop")]})
    graph.update_state(THREAD, {"messages": [RemoveMessage("stop")]})
    graph.invoke(None, THREAD)
    said = graph.invoke(Command(resume="yes"), THREAD)["messages"]
    assert [message.content for message in said] == ["work", "", "yes", "hello"]


def test_a_corrected_call_goes_through_the_hook_before_the_model_goes_on():
    graph = agent(quick, careful, post_model_hook=lambda _: None)
    asks = graph.invoke({"messages": ["work"]}, THREAD)["messages"][1]
    graph.update_state(THREAD, {"messages": [asks]}, "agent")
    assert graph.get_state(THREAD).next == ("post_model_hook",)
    graph.invoke(None, THREAD)
    said = graph.invoke(Command(resume="yes"), THREAD)["messages"]
    assert [message.content for message in said] == ["work", "", "done", "yes", "hello"]


@pytest.mark.parametrize("is_sent", [False, True])
@pytest.mark.parametrize("when", ["at the tools", "a step before", "in a fork", "in a Command"])
def test_a_call_that_an_edit_answered_does_not_run_where_a_command_leads(is_sent, when):
    def review(state):
        calls = state["messages"][0].tool_calls
        return Command(goto=[Send("tools", [call]) for call in calls] if is_sent else "tools")

    tools = ToolNode([quick, broken], handle_tool_errors=True)
    builder = chain(MessagesState, review=review).add_node("tools", tools)
    gate = "review" if when == "a step before" else "tools"
    graph = builder.compile(InMemorySaver(), interrupt_before=[gate])
    graph.invoke({"messages": [asking("quick", "broken")]}, THREAD)
    at, rejection = graph.get_state(THREAD).config, {"messages": [ToolMessage("no", tool_call_id="broken")]}
    if when == "in a fork":
        graph.invoke(None, THREAD)
    if when == "in a Command":
        result = graph.invoke(Command(update=rejection), THREAD)
    else:
        result = graph.invoke(None, graph.update_state(at, rejection))
    assert [message.content for message in result["messages"]] == ["", "no", "done"]


def test_an_edit_that_answers_nothing_leaves_a_call_that_is_tried_again():
    builder = chain(MessagesState, tools=ToolNode([quick]))
    graph = builder.compile(InMemorySaver(), interrupt_before=["tools"])
    graph.invoke({"messages": [asking("quick"), ToolMessage("try again", tool_call_id="quick")]}, THREAD)
    graph.update_state(THREAD, {"messages": ["a note"]})
    assert graph.invoke(None, THREAD)["messages"][-1].content == "done"


def test_the_reply_in_a_finished_tools_command_is_kept():
    def commanding() -> Command:
        """Succeed."""
        return Command(update={"messages": [ToolMessage("done", tool_call_id="commanding")]})

    graph = agent(commanding, careful, version="v1")
    graph.invoke({"messages": ["work"]}, THREAD)
    assert replies_after(graph, "never mind")["commanding"] == "done"
