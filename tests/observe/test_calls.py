"""The model and tool calls that a trail shows."""

from typing import Annotated

import pytest
from langchain_core.tools import tool
from support.histories import on
from support.in_process import run, serving

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.func import task
from rotonda.graph import START, MessagesState, StateGraph
from rotonda.observe import to_json, trail
from rotonda.prebuilt import create_react_agent
from rotonda.testing import scripted_model
from rotonda.types import Secret, interrupt


class State(MessagesState):
    iban: Annotated[str, Secret]


def graph_of(node, saver=None, **options):
    return (
        StateGraph(State)
        .add_node("n", node)
        .add_edge(START, "n")
        .compile(saver or InMemorySaver(), **options)
    )


def calls_of(graph, **options):
    return [
        call for step in trail(graph, "t", **options).steps for visit in step.visits for call in visit.calls
    ]


def test_each_call_has_its_reply_tokens_and_times():
    inner = scripted_model("sunny all day")

    @tool
    def weather() -> str:
        """The weather."""
        return inner.invoke("Weather?").content

    graph = create_react_agent(
        scripted_model({"name": "weather"}, "Go out"), [weather], checkpointer=InMemorySaver()
    )
    graph.invoke({"messages": "Plans?"}, on("t"))
    first, used, nested, last = calls_of(graph, replies=True)
    assert [each.kind for each in (first, used, nested, last)] == ["model", "tool", "model", "model"]
    assert (used.name, used.reply.content, last.reply.content) == ("weather", "sunny all day", "Go out")
    assert (nested.caller_id, nested.usage["output_tokens"], nested.request) == (used.id, 3, None)
    visit = trail(graph, "t").steps[3].visits[0]
    times = [
        visit.started_at,
        used.started_at,
        nested.started_at,
        nested.ended_at,
        used.ended_at,
        visit.ended_at,
    ]
    assert (visit.calls[0].reply, times) == (None, sorted(times))


def test_a_paused_step_shows_its_calls_with_the_task_that_made_them():
    model = scripted_model("draft")
    write = task(lambda: model.invoke("Write").content, name="write")
    graph = graph_of(lambda state: interrupt(write().result()))
    graph.invoke({}, on("t"))
    node, called = trail(graph, "t", replies=True).steps[-1].visits
    assert (node.calls, called.node, called.calls[0].reply.content) == ((), "write", "draft")


@pytest.mark.parametrize("loop", ["in the state", "in the node"])
def test_kept_requests_store_each_message_once(tmp_path, loop):
    model = scripted_model(otherwise="ok")

    def turn(state):
        return {"messages": [model.invoke([("system", "Be brief."), *state["messages"]])]}

    def chat(state):
        for count in range(1, 7):
            model.invoke([("system", "Be brief."), "remarkable " * 20, *["more"] * count])

    with open_saver(tmp_path / "db") as saver:
        graph = graph_of(turn if loop == "in the state" else chat, saver, keep_requests=True)
        for text in ["remarkable " * 30, *["more"] * 5] if loop == "in the state" else ["go"]:
            graph.invoke({"messages": text}, on("t"))
        calls = calls_of(graph, replies=True)
        saver.conn.execute("VACUUM")
    assert [len(call.request) - 1 for call in calls] == [len(each) for each in model.requests]
    assert (calls[-1].request[1], calls[-1].request[-1]) == ("system\nBe brief.", "human\nmore")
    assert (tmp_path / "db").read_bytes().count(
        b"remarkable " * 20
    ) <= 3  # the input, its write, and the state


def test_secrets_are_hidden_in_requests_and_replies():
    model = scripted_model(otherwise=lambda messages: f"Paid to {messages[0].content[-6:]}")
    graph = graph_of(lambda state: model.invoke(f"Pay {state['iban']}") and None, keep_requests=True)
    graph.invoke({"iban": "ES9121"}, on("t"))
    [call] = calls_of(graph, replies=True)
    assert (call.request[-1], call.reply["content"]) == ("human\nPay ********", "Paid to ********")
    assert "ES9121" in calls_of(graph, replies=True, reveal=True)[0].reply.content

    graph = graph_of(lambda state: {"iban": model.invoke("es zq42").content.upper()})
    graph.invoke({}, on("t"))
    assert "zq42" not in str(to_json(calls_of(graph, replies=True))).lower()


@pytest.mark.parametrize("how", ["encrypt", "erase", "prune"])
def test_requests_and_replies_go_with_their_thread(tmp_path, how):
    model = scripted_model("a reply to keep", "other")
    prompts = ["a private prompt", "other"]
    serde = EncryptedSerializer.from_keys("k" * 32) if how == "encrypt" else None
    with open_saver(tmp_path / "db", serde=serde) as saver:
        graph = graph_of(lambda state: model.invoke(prompts.pop(0)) and None, saver, keep_requests=True)
        graph.invoke({}, on("t"))
        assert "a private prompt" in calls_of(graph, replies=True)[0].request[-1]
        graph.invoke({}, on("t"))
        if how != "encrypt":
            saver.delete_thread("t") if how == "erase" else saver.prune(["t"])
        saver.conn.execute("VACUUM")
    stored = b"".join(file.read_bytes() for file in tmp_path.iterdir())
    assert b"a private prompt" not in stored and b"a reply to keep" not in stored


def test_the_server_shows_calls_and_replays_for_admins():
    model, words = scripted_model("draft"), ["old"]
    graph = graph_of(
        lambda state: {"messages": [model.invoke("Write").content + words[0]], "iban": words[0] * 2}
    )
    with serving(graph) as http:
        run(http, input={})
        for who, reply in (("admin", "********"), ("runner", None)):
            [call] = http.get("/threads/a/trail", headers={"who": who}).json()["steps"][-1]["visits"][0][
                "calls"
            ]
            assert (call["reply"], call["ended_at"] >= call["started_at"]) == (reply, True)

        def replay(who="admin", **body):
            return http.post(
                "/replays", json={"graph_id": "graph", "run": ["n"], **body}, headers={"who": who}
            )

        assert replay().json()["same"] == 1
        words[0] = "new"
        reply = replay(thread_ids=["a"])
        found = reply.json()["differences"][0]["examples"][0]["divergence"]
        assert [found[side]["values"]["messages"][0]["content"] for side in ("old", "new")] == [
            "draftold",
            "draftnew",
        ]
        assert "oldold" not in reply.text and "newnew" not in reply.text
        refused = (
            replay("viewer"),
            replay("runner"),
            replay(run=["m"]),
            replay(thread_ids=["b"]),
            replay(graph_id="g"),
        )
        assert [each.status_code for each in refused] == [403, 403, 422, 404, 404]
