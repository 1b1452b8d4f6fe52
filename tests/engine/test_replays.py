"""Running from an earlier checkpoint."""

import pytest
from support.graphs import THREAD, asks, chain, logs, one_node

from rotonda.errors import EmptyInputError, UnknownInterruptError
from rotonda.types import Command


def test_a_fork_inside_a_subgraph_keeps_its_edit(saver):
    calls = []
    graph = chain(inner=chain(a=logs("a", calls), ask=asks("ok")).compile()).compile(saver)
    graph.invoke({}, THREAD)
    inside = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.invoke(Command(resume=1), THREAD)
    fork = graph.update_state(inside, {"log": ["edit"]})
    graph.invoke(None, fork)
    assert graph.invoke(Command(resume=2), fork) == {"log": ["a", "edit", "ok=2"]}
    assert calls == ["a"]


def test_an_answered_checkpoint_takes_another_answer_only_after_a_replay(saver):
    graph = chain(ask=asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke(Command(resume=1), paused)
    with pytest.raises(UnknownInterruptError, match="replay it with None"):
        graph.invoke(Command(resume=2), paused)
    graph.invoke(None, paused)
    assert graph.invoke(Command(resume=2), paused) == {"log": ["ok=2"]}


def test_history_is_not_altered_by_a_later_change_in_place(saver):
    def appends(state):
        state["value"].append("more")
        return {"value": state["value"]}

    graph = chain(a=appends, b=appends).compile(saver)
    graph.invoke({"value": []}, THREAD)
    sizes = [
        len(snapshot.values["value"])
        for snapshot in graph.get_state_history(THREAD)
        if "value" in snapshot.values
    ]
    assert sizes == [2, 1, 0]


def test_a_checkpoint_that_the_thread_does_not_have_is_refused(saver):
    graph = one_node(logs("a")).compile(saver)
    graph.invoke({}, THREAD)
    with pytest.raises(EmptyInputError, match="has no checkpoint 'nowhere'"):
        graph.invoke({}, {"configurable": {"thread_id": "t-1", "checkpoint_id": "nowhere"}})


def test_an_edit_is_run_as_it_is_the_first_time_and_forked_after_that(saver):
    graph = chain(a=logs("a"), b=logs("b")).compile(saver)
    edit = graph.update_state(THREAD, {"log": ["by hand"]}, as_node="a")
    for _ in range(2):
        assert graph.invoke(None, edit) == {"log": ["by hand", "b"]}
    sources = [state.metadata["source"] for state in graph.get_state_history(THREAD)]
    assert sources == ["loop", "fork", "loop", "update"]
