import operator
from typing import Annotated, TypedDict

import pytest
from support.mistakes import THREAD, chain

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import GraphRecursionError, MaxVisitsError
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, Send, interrupt


class State(TypedDict):
    path: Annotated[list, operator.add]


def visit(name):
    return lambda state: {"path": [name]}


def loop(review=None, **cap):
    builder = StateGraph(State).add_node("write", visit("w"), **cap).add_node("review", review or visit("r"))
    builder.add_node("give_up", visit("g")).add_edge("give_up", END)
    builder.add_edge(START, "write").add_edge("write", "review")
    return builder.add_conditional_edges("review", lambda state: "write", ["write", "give_up"])


def path(result):
    return "".join(result["path"])


@pytest.mark.parametrize(("instead", "expected"), [("give_up", "wrwrg"), (END, "wrwr")])
def test_after_its_visits_the_run_goes_elsewhere(instead, expected):
    assert path(loop(max_visits=2, on_max_visits=instead).compile().invoke({})) == expected


def test_new_input_starts_the_count_again():
    graph = loop(max_visits=1, on_max_visits="give_up").compile(InMemorySaver())
    graph.invoke({}, THREAD)
    assert path(graph.invoke({}, THREAD)) == "wrg" * 2


def test_the_count_survives_pauses_edits_and_restarts(tmp_path):
    def call(method, *args):
        with SqliteSaver.from_conn_string(str(tmp_path / "threads.db")) as saver:
            builder = loop(lambda state: {"path": [interrupt("?")]}, max_visits=3, on_max_visits="give_up")
            return getattr(builder.compile(saver), method)(*args)

    call("invoke", {}, THREAD)
    call("invoke", Command(resume="1"), THREAD)
    call("invoke", Command(resume="2"), THREAD)
    call("update_state", THREAD, {"path": ["3"]}, "review")
    assert path(call("invoke", None, THREAD)) == "w1w2w3g"


def test_a_replay_counts_from_its_checkpoint():
    graph = loop(max_visits=2, on_max_visits="give_up").compile(InMemorySaver())
    graph.invoke({}, THREAD)
    middle = next(state for state in graph.get_state_history(THREAD) if path(state.values) == "wr")
    assert path(graph.invoke(None, middle.config)) == "wrwrg"


def test_with_nowhere_to_go_it_raises_and_a_higher_cap_goes_on(snapshot):
    saver = InMemorySaver()
    with pytest.raises(MaxVisitsError) as raised:
        loop(max_visits=2).compile(saver).invoke({}, THREAD)
    assert raised.value.node == "write"
    assert path(loop(max_visits=3, on_max_visits=END).compile(saver).invoke(None, THREAD)) == "wrwrwr"
    snapshot(raised.value)


def test_caps_lead_from_one_to_the_next_and_not_round_for_ever():
    builder = StateGraph(State).add_edge(START, "a").add_edge("a", "a").add_edge("b", "a")
    builder.add_node("a", visit("a"), max_visits=1, on_max_visits="b")
    graph = builder.add_node("b", visit("b"), max_visits=2, on_max_visits="a").compile(InMemorySaver())
    with pytest.raises(MaxVisitsError, match="no visits left either"):
        graph.invoke({}, THREAD)
    assert path(graph.get_state(THREAD).values) == "abb"


def test_a_step_of_sends_is_one_visit():
    builder = StateGraph(State).add_node("plan", visit("p")).add_node("done", visit("d"))
    builder.add_node("work", visit("w"), max_visits=2, on_max_visits="done").add_edge("work", "plan")
    builder.add_edge(START, "plan").add_conditional_edges("plan", lambda state: [Send("work", {})] * 3)
    assert path(builder.compile().invoke({})) == "pwwwpwwwpd"


def test_a_join_into_a_capped_node_fires_its_stand_in_once():
    builder = StateGraph(State).add_node("join", visit("j"), max_visits=1, on_max_visits="done")
    for name in ("a", "b"):
        builder.add_node(name, visit(name)).add_edge(START, name).add_edge("join", name)
    builder.add_node("done", visit("d"), defer=True).add_edge(["a", "b"], "join")
    assert path(builder.compile().invoke({})) == "abjabd"


def test_the_cap_is_drawn_as_an_edge():
    edges = loop(max_visits=2, on_max_visits="give_up").compile().get_graph().edges
    assert ("write", "give_up", "max_visits=2", True) in [tuple(edge) for edge in edges]


@pytest.mark.parametrize(
    "cap",
    [
        {"max_visits": 0},
        {"max_visits": True},
        {"on_max_visits": END},
        {"max_visits": 1, "on_max_visits": "write"},
        {"max_visits": 1, "on_max_visits": "nowhere"},
    ],
)
def test_a_cap_that_makes_no_sense_is_refused(cap):
    with pytest.raises(ValueError, match="'write'"):
        loop(**cap).compile()


@pytest.mark.parametrize("limit", [4, 1000])
def test_a_recursion_error_names_the_cycle(limit):
    with pytest.raises(GraphRecursionError, match="in the cycle 'write' -> 'review' -> 'write'"):
        loop().compile().invoke({}, {"recursion_limit": limit})


def test_the_message_of_a_loop_that_ran_away(snapshot):
    with pytest.raises(GraphRecursionError) as raised:
        loop().compile().invoke({}, {"recursion_limit": 10})
    snapshot(raised.value)


def test_a_limit_that_is_too_low_blames_no_cycle(snapshot):
    with pytest.raises(GraphRecursionError) as raised:
        chain(State, a=visit("a"), b=visit("b")).compile().invoke({}, {"recursion_limit": 1})
    snapshot(raised.value)
