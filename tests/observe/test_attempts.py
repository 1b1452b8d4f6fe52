"""What the trail says of each execution of a task, and of the ways that it took."""

from enum import Enum
from typing import TypedDict

import pytest

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, StateGraph
from rotonda.observe import Route, trail
from rotonda.types import Command, interrupt

CONFIG = {"configurable": {"thread_id": "t"}}


class State(TypedDict, total=False):
    n: int


class Risk(str, Enum):
    HIGH = "high"
    MEDIUM = "medium"


def visits(graph):
    return {visit.node: visit for step in trail(graph, "t").steps for visit in step.visits}


def test_a_label_is_spelt_as_in_the_drawing_and_an_edit_has_the_new_routes_of_every_node():
    builder = StateGraph(State)
    for name in ("a", "b", "review"):
        builder.add_node(name, lambda state: None)
    builder.add_edge(START, "a").add_edge(START, "b")
    builder.add_conditional_edges(
        "a", lambda s: Risk.MEDIUM if s["n"] else Risk.HIGH, {"high": "review", "medium": "review"}
    )
    builder.add_conditional_edges("b", lambda s: s["n"] > 0, {True: END, False: "review"})
    graph = builder.compile(InMemorySaver(), interrupt_before=["review"])
    graph.invoke({"n": 1}, CONFIG)
    found = visits(graph)
    assert (*found["a"].routes, *found["b"].routes) == (
        Route("a", "medium", "review", 1),
        Route("b", "True", END, 1),
    )
    graph.update_state(CONFIG, {"n": 0})
    assert visits(graph)["a"].routes == (Route("a", "high", "review", 1), Route("b", "False", "review", 1))


def test_the_executions_of_earlier_runs_are_kept():
    def pay(state):
        interrupt("Pay?")
        if state["n"]:
            raise ValueError("refused \udc80") from KeyError("account")

    graph = StateGraph(State).add_node(pay).add_edge(START, "pay").compile(InMemorySaver())
    [pause] = graph.invoke({"n": 1}, CONFIG)["__interrupt__"]
    with pytest.raises(ValueError, match="refused"):
        graph.invoke(Command(resume={pause.id: True}), CONFIG)
    graph.invoke(Command(update={"n": 0}), CONFIG)
    paused, failed, *_, done = visits(graph)["pay"].tries
    assert (paused.status, failed.status, done.status) == ("paused", "failed", "done")
    assert failed.causes == ("KeyError('account')",)


def test_eager_branches_that_have_not_met_say_what_led_to_each_task():
    builder = StateGraph(State).add_node("ask", lambda state: {"n": interrupt("?")})
    builder.add_sequence([(name, lambda state: None) for name in ("a", "b", "c")])
    graph = builder.add_edge(START, "ask").add_edge(START, "a").compile(InMemorySaver(), schedule="eager")
    graph.invoke({"n": 0}, CONFIG)
    found = visits(graph)
    assert [found[name].follows for name in ("ask", "a", "b", "c")] == [
        None,
        None,
        (found["a"].id,),
        (found["b"].id,),
    ]
