"""A graph inside a node keeps its own progress."""

import time

import pytest
from support.graphs import AT_ONCE, THREAD, State, asks, chain, fails, logs, one_node

from rotonda.graph import StateGraph
from rotonda.types import Command, Send


def test_sends_that_share_a_subgraphs_lasting_state_take_turns(saver):
    def work(state):
        time.sleep(0.01)
        return {"log": [len(state["log"])]}

    inner = one_node(work).compile(checkpointer=True)
    builder = StateGraph(State).add_node("work", lambda given: {"log": inner.invoke({})["log"][-1:]})
    graph = builder.set_conditional_entry_point(lambda state: [Send("work", {})] * 4).compile(saver)
    assert sorted(graph.invoke({}, THREAD)["log"]) == [0, 1, 2, 3]


def test_each_node_of_a_subgraph_gets_its_own_answer(saver, call):
    graph = chain(inner=chain(first=asks("a"), second=asks("b")).compile()).compile(saver)
    for given in ({}, Command(resume=1)):
        call.invoke(graph, given, THREAD)
    assert call.invoke(graph, Command(resume=2), THREAD) == {"log": ["a=1", "b=2"]}


def test_a_retry_runs_a_subgraph_with_lasting_state_again(saver):
    calls, flaky = [], fails(ConnectionError())
    inner = one_node(logs("inner", calls)).compile(checkpointer=True)
    graph = one_node(lambda _: flaky(inner.invoke({})), retry_policy=AT_ONCE).compile(saver)
    graph.invoke({}, THREAD)
    assert calls == ["inner", "inner"]


def test_an_answer_reaches_the_subgraph_of_the_latest_attempt(saver):
    calls = []
    inner = chain(a=logs("a", calls), ask=fails(ConnectionError(), then=asks("ok"))).compile()
    graph = one_node(inner, retry_policy=AT_ONCE).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": ["a", "ok=yes"]}
    assert calls == ["a", "a"]


def test_a_subgraph_keeps_its_progress_inside_one_that_has_no_checkpoints(saver):
    calls = []
    inner = chain(a=logs("a", calls), ask=asks("ok")).compile()
    graph = one_node(one_node(inner).compile(checkpointer=False)).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": ["a", "ok=yes"]}
    assert calls == ["a"]


def test_nesting_without_end_says_what_ran_out():
    graph = one_node(lambda state: graph.invoke(state)).compile()
    with pytest.raises(RecursionError, match="Graphs that call graphs"):
        graph.invoke({"value": 1})
