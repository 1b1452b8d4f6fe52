"""What a run that the inbox, a timer or a retry starts has of the run before it."""

from typing import TypedDict

import pytest
from support.in_process import run, serving, state
from support.serving import until

from rotonda.graph import StateGraph
from rotonda.types import interrupt, sleep


class State(TypedDict, total=False):
    stop: str
    paid_with: str


@pytest.fixture
def http():
    errors = [ConnectionError("down")]

    def hold(state):
        if state["stop"] == "question":
            interrupt("Pay?")
        elif state["stop"] == "sleep":
            sleep(0.05)
        elif state["stop"] == "failure" and errors:
            raise errors.pop()

    def pay(state, config):
        return {"paid_with": config["configurable"].get("api_key")}

    with serving(StateGraph(State).add_sequence([hold, pay]).set_entry_point("hold")) as http:
        yield http


def key(name):
    return {"configurable": {"api_key": name}}


def go_on(http):
    for question in http.get("/approvals").json():
        http.post(f"/approvals/a/{question['id']}", json={"answer": "yes"})
    http.post("/retries", json={})
    until(lambda: "hold" not in state(http)["next"] and http.get("/threads/a").json()["status"] != "busy")
    return state(http)


@pytest.mark.parametrize("stop", ["question", "sleep", "failure"])
def test_it_stops_at_that_runs_breakpoint(http, stop):
    run(http, input={"stop": stop}, interrupt_before=["pay"])
    assert go_on(http)["next"] == ["pay"]


@pytest.mark.parametrize("stop", ["question", "failure"])
@pytest.mark.parametrize("other", ["cancelled", "refused"])
def test_it_has_that_runs_credentials_and_no_others(http, stop, other):
    run(http, input={"stop": stop}, config=key("first"))
    if other == "refused":
        assert "__error__" in run(http, input=3, config=key("other")).json()
    else:
        later = run(http, "", input={}, config=key("other"), after_seconds=600).json()
        http.post(f"/threads/a/runs/{later['run_id']}/cancel", params={"wait": True})
    assert go_on(http)["values"]["paid_with"] == "first"


def test_it_follows_a_delayed_run_that_had_its_turn_after_a_newer_one(http):
    delayed = run(http, "", input={"stop": "question"}, config=key("delayed"), after_seconds=0.3).json()
    run(http, input={"stop": "question"}, config=key("newer"), context={"other": 1})
    http.get(f"/threads/a/runs/{delayed['run_id']}/join")
    last = max(http.get("/threads/a/runs").json(), key=lambda each: each["updated_at"])
    assert go_on(http)["values"]["paid_with"] == (
        "delayed" if last["run_id"] == delayed["run_id"] else "newer"
    )


def test_new_input_does_not_inherit_a_priority(http):
    run(http, input={"stop": "no"}, metadata={"queue_priority": "high", "team": "red"})
    again = http.post("/input", json={"thread_id": "a", "input": {"stop": "no"}}, headers={"who": "runner"})
    assert again.json()["metadata"] == {"team": "red"}


@pytest.fixture
def outage():
    """A server whose graph's factory fails while the list has an item."""
    down = []

    def pay(state, config):
        if state["stop"] == "question":
            interrupt("Pay?", approvers=["E-1042"])
        return {"paid_with": config["configurable"].get("api_key")}

    def factory(config):
        if down and "run_id" in config["configurable"]:
            raise ConnectionError("down")
        return StateGraph(State).add_node(pay).set_entry_point("pay")

    with serving(factory) as http:
        yield http, down


def retried(http):
    threads = http.post("/retries", json={"graph_id": "graph", "error": "ConnectionError"}).json()["threads"]
    return [http.get(f"/threads/{each['thread_id']}/runs/{each['run_id']}/join").json() for each in threads]


@pytest.mark.parametrize("is_new", [True, False])
def test_a_retry_repeats_a_run_that_failed_before_it_got_to_its_thread(outage, is_new):
    http, down = outage
    if not is_new:
        run(http, input={"stop": "earlier"})
    down.append(True)
    run(http, input={"stop": "no"}, config=key("own"))
    assert "__error__" in retried(http)[0]
    down.clear()
    assert retried(http) == [{"stop": "no", "paid_with": "own"}]
    assert retried(http) == []


def test_whoever_asked_for_a_repeated_run_still_cannot_approve_it(outage):
    http, down = outage
    down.append(True)
    run(http, input={"stop": "question"})
    down.clear()
    [question] = retried(http)[0]["__interrupt__"]
    assert http.post(f"/approvals/a/{question['id']}", json={"answer": "yes"}).status_code == 403


def test_a_run_is_not_repeated_once_its_thread_has_gone_on(outage):
    http, down = outage
    down.append(True)
    run(http, input={"stop": "old"})
    down.clear()
    run(http, input={"stop": "new"})
    assert retried(http) == []
