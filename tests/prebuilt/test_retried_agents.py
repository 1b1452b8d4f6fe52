"""An agent that is a node with a retry policy calls no tool twice."""

import asyncio
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import StructuredTool
from support.graphs import AT_ONCE, THREAD, fails, one_node

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import NodeTimeoutError
from rotonda.graph import MessagesState
from rotonda.prebuilt import create_react_agent
from rotonda.runtime import get_runtime
from rotonda.testing import scripted_model


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize("failing", ["a tool", "the node around it"])
def test_a_retry_goes_on_with_the_calls_that_the_model_made(version, failing):
    bank, flaky = [], fails(ConnectionError(), then=lambda result: result)

    def pay(amount: int) -> str:
        """Pay."""
        bank.append((amount, get_runtime().execution_info.idempotency_key))
        return flaky("paid") if (amount, failing) == (900, "a tool") else "paid"

    calls = [{"name": "pay", "args": {"amount": amount}, "id": f"pay {amount}"} for amount in (5, 900)]
    agent = create_react_agent(
        scripted_model(AIMessage("", tool_calls=calls), "done"), [pay], version=version
    )
    node = agent if failing == "a tool" else lambda state: flaky(agent.invoke(state))
    graph = one_node(node, MessagesState, retry_policy=AT_ONCE).compile(InMemorySaver())
    said = graph.invoke({"messages": ["go"]}, {**THREAD, "max_concurrency": 1})["messages"]
    assert [message.content for message in said] == ["go", "", "paid", "paid", "done"]
    assert sorted(amount for amount, _ in bank) == [5, 900, *[900] * (failing == "a tool")]
    assert len(set(bank)) == 2


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("retry", [AT_ONCE, None])
@pytest.mark.parametrize("is_called", [False, True])
def test_an_agent_that_timed_out_keeps_its_finished_tools(
    tmp_path, monkeypatch, durability, retry, is_called
):
    paid, hung, clock = [], [], SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr("rotonda.engine.policies.time", clock)

    async def pay() -> str:
        """Pay."""
        paid.append(900)
        return "paid"

    async def mail() -> str:
        """Mail."""
        if not hung:
            hung.append(True)
            clock.monotonic = lambda: 1
            await asyncio.Future()
        return "sent"

    asks = (AIMessage("", tool_calls=[{"name": name, "args": {}, "id": name}]) for name in ("pay", "mail"))
    agent = create_react_agent(scripted_model(*asks, "done"), [pay, mail])

    async def calling(state):
        return await agent.ainvoke(state)

    node = calling if is_called else agent
    with SqliteSaver(tmp_path / "runs.db") as saver:
        graph = one_node(node, MessagesState, retry_policy=retry, timeout=0.02).compile(saver)
        with suppress(NodeTimeoutError):
            asyncio.run(graph.ainvoke({"messages": ["go"]}, THREAD, durability=durability))
        said = asyncio.run(graph.ainvoke(None, THREAD, durability=durability))["messages"]
    assert ([message.content for message in said], paid) == (["go", "", "paid", "", "sent", "done"], [900])


@pytest.mark.parametrize(("second", "expected"), [("pay", ["pay"]), ("mail", ["pay", "mail"])])
def test_an_agent_built_for_the_retry_goes_on_only_if_it_has_the_same_tools(second, expected):
    ran, names, flaky = [], ["pay", second], fails(ConnectionError(), then=lambda result: result)

    def node(state):
        name = names.pop(0)
        tool = StructuredTool.from_function(lambda: ran.append(name), name=name, description="Act.")
        model = scripted_model(AIMessage("", tool_calls=[{"name": name, "args": {}, "id": name}]), "done")
        return flaky(create_react_agent(model, [tool]).invoke(state))

    graph = one_node(node, MessagesState, retry_policy=AT_ONCE).compile(InMemorySaver())
    graph.invoke({"messages": ["go"]}, THREAD)
    assert ran == expected


def test_a_subgraph_that_gave_the_agent_its_input_is_not_started_again():
    paid, drafts, flaky = [], count(), fails(ConnectionError(), then=lambda result: result)
    drafter = one_node(lambda _: {"messages": [f"draft {next(drafts)}"]}, MessagesState).compile()
    tool = StructuredTool.from_function(lambda: paid.append(5), name="pay", description="Pay.")
    asks = AIMessage("", tool_calls=[{"name": "pay", "args": {}, "id": "pay"}])
    agent = create_react_agent(scripted_model(asks, "done"), [tool])
    builder = one_node(lambda s: flaky(agent.invoke(drafter.invoke(s))), MessagesState, retry_policy=AT_ONCE)
    said = builder.compile(InMemorySaver()).invoke({"messages": ["go"]}, THREAD)["messages"]
    assert (said[1].content, paid) == ("draft 0", [5])
