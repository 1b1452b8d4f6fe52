"""Stream shapes, chat models, conversations and the prebuilt agent."""

import pytest
from differential.guides import THREAD, asks, chain, same, saved, says
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel, GenericFakeChatModel
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool


class ToolCaller(FakeMessagesListChatModel):
    def bind_tools(self, tools, **options):
        return self


def spoken(messages):
    return [(message.type, message.content) for message in messages]


@same
def test_the_shapes_of_events(lib):
    def work(state, writer):
        writer({"done": 0.5})
        return {"log": ["work"]}

    inner = chain(lib, work=work).compile()
    for version in ("v1", "v2"):
        for subgraphs in (False, True):
            for modes in ("values", "custom", ["updates"], ["values", "updates", "custom"]):
                graph = saved(lib, chain(lib, inner=inner, ask=asks(lib, "?")))
                yield list(graph.stream({}, THREAD, stream_mode=modes, subgraphs=subgraphs, version=version))


@same
def test_invoke_with_another_stream_mode(lib):
    graph = chain(lib, a=says("a"), ask=asks(lib, "?")).compile()
    for version in ("v1", "v2"):
        yield graph.invoke({}, stream_mode="updates", version=version)
        yield graph.invoke({}, stream_mode=["values"], version=version)
    yield list(graph.stream({"text": "t"}, stream_mode="values", output_keys=["log"]))


@same
async def test_tokens(lib):
    def model(text, tag):
        return GenericFakeChatModel(messages=iter([text])).with_config(tags=[tag])

    async def talk(state):
        await model("not shown", lib.TAG_NOSTREAM).ainvoke("hello")
        return {"messages": [await model("two words", "reply").ainvoke("hello")]}

    graph = chain(
        lib, lib.MessagesState, talk=talk, sign=lambda state: {"messages": [AIMessage("bye")]}
    ).compile()
    async for token, about in graph.astream({"messages": ["hi"]}, stream_mode="messages"):
        yield token.type, token.content, about["langgraph_node"], about["langgraph_step"], about.get("tags")


@same
async def test_events_of_the_run_tree(lib):
    graph = chain(lib, a=says("a"), b=RunnableLambda(says("b"), name="inner")).compile(name="flow")
    async for event in graph.astream_events({"log": []}, version="v2"):
        yield event["event"], event["name"], event["data"], len(event["parent_ids"])


@same
def test_a_graph_is_a_runnable(lib):
    graph = chain(lib, a=says("a")).compile()
    piped = RunnableLambda(lambda word: {"log": [word]}) | graph | (lambda state: state["log"])
    yield piped.invoke("x"), graph.batch([{"log": [1]}, {"log": [2]}])


@same
def test_trimming_a_conversation(lib):
    def forget(state):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-2]]}

    builder = chain(
        lib, lib.MessagesState, reply=lambda state: {"messages": [("ai", "noted")]}, forget=forget
    )
    graph = saved(lib, builder)
    yield [spoken(graph.invoke({"messages": [text]}, THREAD)["messages"]) for text in "ab"]
    graph.update_state(THREAD, {"messages": [RemoveMessage(id=lib.REMOVE_ALL_MESSAGES), ("ai", "summary")]})
    yield spoken(graph.get_state(THREAD).values["messages"])


@pytest.mark.filterwarnings("ignore:create_react_agent has been moved")
@same
def test_an_agent_whose_tool_asks_for_approval(lib):
    @tool
    def refund(amount: int) -> str:
        """Pay an amount back."""
        return f"{amount} {lib.interrupt({'amount': amount})}"

    call = AIMessage("", tool_calls=[{"name": "refund", "args": {"amount": 5}, "id": "1"}])
    model = ToolCaller(responses=[call, AIMessage("done")])
    agent = lib.create_react_agent(model, [refund], prompt="Be brief.", checkpointer=lib.InMemorySaver())
    yield agent.invoke({"messages": ["refund me"]}, THREAD)["__interrupt__"], agent.get_state(THREAD).next
    yield spoken(agent.invoke(lib.Command(resume="approved"), THREAD)["messages"])
