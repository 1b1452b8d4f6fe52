"""A question that is answered while another branch of its run is still going."""

import asyncio
import operator
import threading
from typing import Annotated, TypedDict

import pytest
from support.in_process import run, serving, state
from support.serving import until

from rotonda.graph import START, StateGraph
from rotonda.types import interrupt

released = threading.Event()


class State(TypedDict):
    log: Annotated[list, operator.add]


async def slow(state):
    while not released.is_set():
        await asyncio.sleep(0.01)


builder = StateGraph(State).add_node(slow).add_node("ask", lambda state: {"log": [interrupt("Pay?")]})
graph = builder.add_edge(START, "slow").add_edge(START, "ask").compile(schedule="eager")


@pytest.fixture
def http():
    released.clear()
    with serving(graph) as http:
        yield http
        released.set()


def asked(http):
    started = run(http, "", input={"log": []}).json()
    [question] = until(lambda: http.get("/approvals").json())
    return f"/threads/a/runs/{started['run_id']}", question["id"]


def answer(http, question):
    answering = http.post("/threads/a/continue", json={"answers": {question: "yes"}}).json()
    until(lambda: state(http)["values"]["log"] == ["yes"])
    return f"/threads/a/runs/{answering['run_id']}"


def test_the_result_of_the_run_has_no_question_that_was_answered(http):
    path, question = asked(http)
    assert 'rotonda_waiting_questions{graph="graph"} 1.0' in http.get("/metrics").text
    answer(http, question)
    assert 'rotonda_waiting_questions{graph="graph"} 0.0' in http.get("/metrics").text
    released.set()
    assert http.get(f"{path}/join").json() == {"log": ["yes"]}


def test_a_runner_cannot_roll_back_what_was_approved(http):
    http.headers["who"] = "runner"
    path, question = asked(http)
    for each in (answer(http, question), path):
        http.post(f"{each}/cancel", params={"action": "rollback", "wait": True})
    assert state(http)["values"]["log"] == ["yes"]
    assert http.get(f"/approvals/a/{question}").json()["status"] == "answered"
