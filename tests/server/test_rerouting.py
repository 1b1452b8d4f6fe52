"""A runner keeps to a graph's edges, its input schema and what was approved."""

import threading
from typing import Annotated, TypedDict

import pytest
from support.in_process import edit, run, serving, state
from support.serving import until

from rotonda.graph import END, START, StateGraph
from rotonda.graph.message import add_messages
from rotonda.types import interrupt, sleep


class Request(TypedDict, total=False):
    amount: int
    messages: Annotated[list, add_messages]


class State(Request, total=False):
    decision: str


def ask(state):
    return {"decision": interrupt(state["amount"])}


def expenses(paid, asker=ask, **pay_options):
    def pay(state):
        paid.append(state["amount"])

    builder = StateGraph(State, input_schema=Request).add_node("ask", asker).add_node(pay, **pay_options)
    builder.add_conditional_edges(
        "ask", lambda state: "pay" if state["decision"] == "yes" else END, ["pay", END]
    )
    return builder.add_edge(START, "ask")


@pytest.fixture
def paid():
    return []


@pytest.fixture(params=["node", "subgraph"])
def http(paid, request):
    inner = StateGraph(State).add_node(ask).add_edge(START, "ask").compile()
    with serving(expenses(paid, ask if request.param == "node" else inner)) as http:
        http.headers["who"] = "runner"
        run(http, input={"amount": 10})
        yield http


def before(http, node, thread="a"):
    history = http.post(f"/threads/{thread}/history", json={"limit": 100}).json()
    return next(past["checkpoint"] for past in history if past["next"] == [node])


def test_a_runner_cannot_leave_the_edges_or_the_input_schema(http, paid):
    skip = {"updates": [{"values": {"amount": 1}, "as_node": "ask"}]}
    replies = [
        run(http, command={"goto": "pay"}),
        run(http, thread="new", command={"goto": [END, {"node": "pay", "input": {"amount": 1}}]}),
        run(http, command={"update": {"decision": "yes"}}),
        run(http, command={"resume": "no", "update": [["decision", "yes"]]}),
        run(http, checkpoint={"checkpoint_map": {"ask:1": "1"}}),
        edit(http, {}, as_node="ask"),
        edit(http, {"decision": "yes"}),
        edit(http, None, command={"goto": "pay"}),
        edit(http, {"amount": 1}, checkpoint={"checkpoint_ns": "ask:1"}),
        http.post("/threads", json={"metadata": {"graph_id": "graph"}, "supersteps": [skip]}),
        http.post("/threads/a/continue", json={"values": {"amount": 1}, "as_node": "ask"}),
    ]
    assert [reply.status_code for reply in replies] == [403] * len(replies)
    assert (paid, state(http)["next"], len(http.get("/approvals").json())) == ([], ["ask"], 1)


def test_a_runner_cannot_change_or_repeat_what_was_approved(http, paid):
    run(http, command={"resume": "yes"})
    approved = before(http, "pay")
    replies = [
        edit(http, {"amount": 9000}, checkpoint=approved),
        edit(http, {"amount": 9000}),
        run(http, checkpoint=approved),
        run(http, checkpoint={"checkpoint_map": {"": approved["checkpoint_id"]}}),
        run(http, checkpoint=approved, input={"amount": 9000}),
        run(http, checkpoint=approved, command={"update": {"amount": 9000}}),
        http.post("/threads/a/continue", json={"checkpoint_id": approved["checkpoint_id"]}),
    ]
    assert ([reply.status_code for reply in replies], paid) == ([403] * len(replies), [10])


def test_between_an_approval_and_its_node_a_runner_can_only_go_on(http, paid):
    run(http, command={"resume": "yes"}, interrupt_before=["pay"])
    assert edit(http, {"amount": 9000}).status_code == 403
    assert run(http, command={"update": {"amount": 9000}}).status_code == 403
    assert http.post("/threads/a/copy").status_code == 403
    http.post("/threads/prune", json={"thread_ids": ["a"], "strategy": "keep_latest"}).raise_for_status()
    assert edit(http, {"amount": 9000}).status_code == 403
    run(http, checkpoint=state(http)["checkpoint"])
    assert paid == [10]


def test_an_approved_node_that_failed_cannot_be_given_other_values(paid):
    def ask_and_fail(state):
        interrupt("Pay?")
        raise ValueError("ledger is closed")

    with serving(expenses(paid, ask_and_fail)) as http:
        http.headers["who"] = "runner"
        run(http, input={"amount": 10})
        assert "__error__" in run(http, command={"resume": "yes"}).json()
        assert edit(http, {"amount": 9000}).status_code == 403


def test_an_answer_that_waits_for_its_turn_counts_already(http):
    run(http, "", command={"resume": "yes"}, after_seconds=999).raise_for_status()
    assert edit(http, {"amount": 9000}).status_code == 403


def test_an_update_that_was_queued_before_the_approval_is_refused_at_its_turn(http, paid):
    late = run(http, "", command={"update": {"amount": 9000}}, after_seconds=1).raise_for_status()
    run(http, command={"resume": "yes"}, interrupt_before=["pay"])
    ended = http.get(late.headers["content-location"] + "/join").json()
    assert ("Only an admin" in ended["__error__"]["message"], paid) == (True, [])


def test_a_runner_cannot_roll_back_what_was_approved(paid):
    go = threading.Event()
    graph = expenses(paid).add_node("mail", lambda state: go.wait(20) and None).add_edge("pay", "mail")
    with serving(graph) as http:
        http.headers["who"] = "runner"
        run(http, input={"amount": 10})
        path = run(http, "", command={"resume": "yes"}).headers["content-location"]
        until(lambda: state(http)["next"] == ["mail"])
        http.post(f"{path}/cancel?action=rollback&wait=true").raise_for_status()
        go.set()
        run(http)
    assert paid == [10]


def test_a_runner_cannot_reach_a_node_along_the_edges_of_another_graph(paid):
    drill = StateGraph(State).add_node("pay", lambda state: None).add_edge(START, "pay")
    with serving({"graph": expenses(paid), "drill": drill}) as http:
        http.headers["who"] = "runner"
        run(http, graph="drill", input={"amount": 9000}, interrupt_before=["pay"])
        unasked = state(http)["checkpoint"]
        assert run(http).status_code == 403
        run(http, input={"amount": 1}).raise_for_status()
        assert run(http, checkpoint=unasked).status_code == 403
        assert edit(http, {"amount": 2}, checkpoint=unasked).status_code == 403
    assert paid == []


def test_dropping_a_question_does_not_release_a_deferred_node(paid):
    graph = expenses(paid, defer=True).add_edge(START, "pay")
    with serving(graph) as http:
        http.headers["who"] = "runner"
        run(http, input={"amount": 10})
        assert edit(http, None, as_node=END).status_code == 403


def test_a_runner_may_edit_before_the_answer_ask_again_and_end_their_run(http, paid):
    edit(http, {"amount": 20}).raise_for_status()
    assert run(http).json()["__interrupt__"][0]["value"] == 20
    run(http, command={"resume": "yes"})
    assert run(http, checkpoint=before(http, "ask")).json()["__interrupt__"]
    run(http, input={"amount": 30})
    edit(http, {**state(http)["values"], "amount": 40}).raise_for_status()  # with `decision` as it was
    run(http, command={"goto": END}).raise_for_status()
    edit(http, None, as_node=END).raise_for_status()
    assert (state(http)["next"], paid) == ([], [20])


def test_a_runner_may_edit_and_regenerate_the_messages_of_their_chat():
    def agent(state):
        said = state["messages"][-1].content
        if said == "pay":
            interrupt("Pay?")
        if said == "nap":
            sleep(0.01)
        return {"messages": [("ai", f"re: {said}")]}

    def texts(reply):
        return [message["content"] for message in reply.raise_for_status().json()["messages"]]

    with serving(StateGraph(Request).add_node(agent).add_edge(START, "agent")) as http:
        http.headers["who"] = "runner"
        run(http, input={"messages": ["pay"]})
        run(http, command={"resume": "yes"}, checkpoint=state(http)["checkpoint"])
        first_turn = state(http)["checkpoint"]
        run(http, input={"messages": ["hi"]}, checkpoint=first_turn)
        assert texts(run(http, checkpoint=before(http, "agent")))[2:] == ["hi", "re: hi"]
        assert texts(run(http, input={"messages": ["ho"]}, checkpoint=first_turn))[2:] == ["ho", "re: ho"]
        run(http, input={"messages": ["nap"]})
        until(lambda: http.get("/threads/a").json()["status"] == "idle")
        assert edit(http, {"amount": 1}).status_code == 200


@pytest.mark.parametrize(("who", "settings"), [("admin", {}), ("runner", {"runners_may_reroute": True})])
def test_who_may_reroute(paid, who, settings):
    with serving(expenses(paid), **settings) as http:
        http.headers["who"] = who
        run(http, input={"amount": 10})
        edit(http, {"decision": "yes"}, as_node="ask").raise_for_status()
        run(http)
    assert paid == [10]
