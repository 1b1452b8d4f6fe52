"""An agent that is a node with a retry policy calls no tool twice."""

import pytest
from langchain_core.messages import AIMessage
from support.graphs import AT_ONCE, THREAD, fails, one_node

from rotonda.checkpoint.memory import InMemorySaver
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
