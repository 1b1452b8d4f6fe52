import asyncio
import operator
from typing import Annotated, TypedDict

import pytest

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import StateGraph
from rotonda.pregel.remote import RemoteException, RemoteGraph
from rotonda.types import Command


class Report(TypedDict):
    amount: int
    decision: str
    limit: int
    log: Annotated[list[str], operator.add]


def test_it_pauses_resumes_and_is_read_like_a_local_graph(served, thread):
    remote, config = RemoteGraph("expense", url=served.url), {"configurable": {"thread_id": thread}}
    [pause] = remote.invoke({"amount": 9}, config)["__interrupt__"]
    assert remote.get_state(config).interrupts == (pause,)
    assert [[*update] for update in remote.stream(Command(resume="yes"), config)] == [["ask"], ["pay"]]
    fork = remote.update_state([*remote.get_state_history(config)][1].config, {"decision": "no"}, "ask")
    assert asyncio.run(remote.ainvoke(None, fork))["decision"] == "no"
    assert "ask --> pay" in remote.get_graph().draw_mermaid()


def test_it_streams_tokens_and_raises_a_failure(served):
    async def tokens():
        pairs = RemoteGraph("chat", url=served.url).astream({}, stream_mode="messages")
        return "".join([chunk["content"] async for chunk, _ in pairs])

    assert asyncio.run(tokens()) == "buenos días"
    failing = RemoteGraph("job", url=served.url)
    for call in (failing.invoke, lambda input: list(failing.stream(input))):
        with pytest.raises(RemoteException, match="ledger is closed"):
            call({"do": "fail"})


def test_as_a_node_it_leaves_the_secrets_of_the_graph_around_it(served, thread):
    class Payment(Report):
        card: str
        seen: dict

    builder = (
        StateGraph(Payment).add_node("far", RemoteGraph("expense", url=served.url)).set_entry_point("far")
    )
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": thread}}
    given = {"amount": 9, "card": "4111", "seen": {"card": "4222"}}
    graph.invoke(given, config)
    assert graph.invoke(Command(resume="yes"), config).items() >= {**given, "decision": "yes"}.items()


def test_as_a_node_it_asks_anew_after_an_edit(served, thread):
    builder = (
        StateGraph(Report).add_node("far", RemoteGraph("expense", url=served.url)).set_entry_point("far")
    )
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": thread}}
    graph.invoke({"amount": 9}, config)
    graph.update_state(config, {"amount": 10})
    assert graph.invoke(None, config)["__interrupt__"][0].value == {"amount": 10}
    assert graph.invoke(Command(resume="yes"), config)["amount"] == 10


def test_as_a_node_it_relays_questions_and_repeats_no_remote_work(served, thread):
    builder = (
        StateGraph(Report).add_node("far", RemoteGraph("expense", url=served.url)).set_entry_point("far")
    )
    graph, config = builder.compile(InMemorySaver()), {"configurable": {"thread_id": thread}}
    assert graph.invoke({"amount": 9}, config)["__interrupt__"][0].value == {"amount": 9}
    assert graph.invoke(Command(resume="again"), config)["__interrupt__"][0].value == "Are you sure?"
    assert graph.invoke(Command(resume="yes"), config)["log"] == ["ask", "pay"]
    assert len(served.http.get(f"/threads/{thread}/runs").json()) == 3


def test_a_mistyped_option_is_refused_before_anything_runs(served, thread):
    remote, config = RemoteGraph("expense", url=served.url), {"configurable": {"thread_id": thread}}
    for call in (remote.invoke, lambda *given, **options: list(remote.stream(*given, **options))):
        with pytest.raises(TypeError, match=r"'interupt_before'.*interrupt_before"):
            call({"amount": 9}, config, interupt_before=["ask"])
    assert served.http.get(f"/threads/{thread}").status_code == 404
