import asyncio
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
from support.graphs import THREAD, asks, chain, logs, one_node, pending, side_by_side

from rotonda.checkpoint._ledger import ledger_of
from rotonda.errors import (
    DeadlinePassedError,
    LateAnswerError,
    UnknownInterruptError,
    UnknownNodeError,
)
from rotonda.func import entrypoint, task
from rotonda.graph import START
from rotonda.types import Command, interrupt, sleep

DAY = timedelta(days=1)


def test_a_question_gets_its_default_once_it_is_due(saver, wait_hours):
    graph = chain(ask=asks("pay", deadline=DAY, default="no")).compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(23)
    assert graph.wake_due() == {}
    wait_hours(2)
    assert graph.wake_due() == {"t-1": {"log": ["pay=no"]}}
    assert graph.wake_due() == {}


def test_an_answer_in_time_cancels_the_deadline(saver, wait_hours):
    graph = chain(ask=asks("pay", deadline=DAY, default="no")).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": ["pay=yes"]}
    wait_hours(25)
    assert graph.wake_due() == {}


def test_asking_again_does_not_move_the_deadline(saver, wait_hours):
    graph = chain(inner=chain(ask=asks("pay", deadline=DAY, default="no")).compile()).compile(saver)
    [first] = graph.invoke({}, THREAD)["__interrupt__"]
    wait_hours(20)
    [again] = graph.invoke(None, THREAD)["__interrupt__"]
    assert again.deadline == first.deadline == saver.thread("t-1").wake_at
    wait_hours(5)
    assert asyncio.run(graph.awake_due()) == {"t-1": {"log": ["pay=no"]}}


def test_an_escalation_does_not_follow_the_edges_of_its_node(saver, wait_hours):
    builder = side_by_side(other=asks("note")).add_edge("__start__", "ask")
    builder.add_node("ask", asks("pay", deadline=DAY, escalate_to="director"), destinations=["director"])
    builder.add_node("pay", logs("paid")).add_node("director", logs("director")).add_edge("ask", "pay")
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(25)
    graph.wake_due()  # the step still waits for the sibling, so the escalation has to be stored
    assert graph.invoke(Command(resume="ok"), THREAD) == {"log": ["note=ok", "director"]}


def test_a_node_can_catch_its_deadline(saver, wait_hours):
    def ask(state):
        try:
            return {"value": interrupt("manager?", deadline=DAY)}
        except DeadlinePassedError:
            return {"value": interrupt("director?")}

    graph = chain(ask=ask).compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(25)
    graph.wake_due()
    assert list(pending(graph)) == ["director?"]
    assert graph.invoke(Command(resume="yes"), THREAD)["value"] == "yes"


def test_a_late_answer_is_refused_before_and_after_the_wake(saver, wait_hours):
    graph = chain(ask=asks("pay", deadline=DAY, default="no"), then=asks("note")).compile(saver)
    graph.invoke({}, THREAD)
    late = Command(resume={pending(graph)["pay"]: "yes"})
    wait_hours(25)
    with pytest.raises(LateAnswerError, match="had to be answered by"):
        graph.invoke(late, THREAD)
    graph.wake_due()
    with pytest.raises(UnknownInterruptError, match="deadline passed"):
        graph.invoke(late, THREAD)
    assert graph.get_state(THREAD).values == {"log": ["pay=no"]}


def test_of_many_wakers_one_runs_the_thread(saver, wait_hours):
    calls = []
    graph = chain(ask=asks("pay", deadline=DAY, default="no"), tell=logs("told", calls)).compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(25)
    with ThreadPoolExecutor(8) as pool:
        woken = list(pool.map(lambda _: graph.wake_due(), range(8)))
    assert calls == ["told"]
    assert sum(map(len, woken)) == 1


def test_one_failing_thread_does_not_keep_the_others_asleep(saver, wait_hours):
    graph = chain(nap=lambda state: sleep(DAY) or {"value": 1 / state["value"]}).compile(saver)
    for value in (0, 2):
        graph.invoke({"value": value}, {"configurable": {"thread_id": value}})
    wait_hours(25)
    woken = graph.wake_due()
    assert isinstance(woken["0"], ZeroDivisionError)
    assert woken["2"]["value"] == 0.5


def test_a_sleeping_thread_takes_no_answer(saver, wait_hours):
    @task
    def remind():
        sleep(3 * DAY)
        return "reminded"

    workflow = entrypoint(saver)(lambda _: remind().result())
    [timer] = workflow.invoke({}, THREAD)["__interrupt__"]
    assert timer.is_timer
    with pytest.raises(UnknownInterruptError, match="sleeps until"):
        workflow.invoke(Command(resume="now"), THREAD)
    wait_hours(73)
    assert workflow.wake_due() == {"t-1": "reminded"}


def test_the_history_keeps_who_answered(saver):
    graph = chain(ask=asks("pay")).compile(saver)
    [pause] = graph.invoke({}, THREAD)["__interrupt__"]
    graph.invoke(Command(resume="yes"), THREAD, answered_by="finance-2")
    [record] = next(ledger_of(saver).read("t-1", "")).step.ran
    assert record.notes["answers"][pause.id]["by"] == "finance-2"


@pytest.mark.parametrize(
    ("options", "error", "phrase"),
    [
        ({"default": 1}, TypeError, "together with deadline"),
        ({"deadline": DAY, "default": 1, "escalate_to": "ask"}, TypeError, "either"),
        ({"deadline": datetime(2030, 1, 1)}, ValueError, "time zone"),
        ({"deadline": 1.9e9}, ValueError, "pass a datetime"),
        ({"deadline": DAY, "escalate_to": "asc"}, UnknownNodeError, "Did you mean 'ask'"),
    ],
)
def test_a_wrong_deadline_fails_when_it_is_set_and_not_days_later(saver, options, error, phrase):
    with pytest.raises(error, match=phrase):
        chain(ask=asks("pay", **options)).compile(saver).invoke({}, THREAD)


def test_an_edit_does_not_move_a_deadline(saver, wait_hours):
    graph = one_node(asks("ok", deadline=DAY, default="expired")).compile(saver)
    graph.invoke({}, THREAD)
    for value in (1, 2):
        graph.update_state(THREAD, {"value": value})
    wait_hours(25)
    with pytest.raises(LateAnswerError):
        graph.invoke(Command(resume="yes"), THREAD)
    assert graph.wake_due() == {"t-1": {"value": 2, "log": ["ok=expired"]}}


def test_an_edit_keeps_the_deadline_of_a_subgraphs_question(saver, wait_hours):
    graph = one_node(one_node(asks("ok", deadline=DAY, default="expired")).compile()).compile(saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"value": 1})
    wait_hours(25)
    assert graph.wake_due() == {"t-1": {"value": 1, "log": ["ok=expired"]}}


def test_the_deadline_of_a_skipped_question_does_not_carry_a_thread_past_a_breakpoint(saver, wait_hours):
    builder = chain(approve=asks("ok", deadline=DAY, default="no"), pay=logs("paid"))
    graph = builder.compile(saver, interrupt_before=["pay"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node="approve")
    wait_hours(25)
    assert graph.wake_due() == {}


def test_the_earliest_deadline_wakes_the_thread(saver, wait_hours):
    builder = side_by_side(
        a=asks("a", deadline=3 * DAY, default="no"), b=asks("b", deadline=DAY, default="no")
    )
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(25)
    assert graph.wake_due()["t-1"]["log"] == ["b=no"]
    assert list(pending(graph)) == ["a"]


def test_an_escalation_does_not_arrive_at_a_join(saver, wait_hours):
    builder = side_by_side(other=logs("other")).add_edge(START, "ask")
    builder.add_node("ask", asks("pay", deadline=DAY, escalate_to="director"), destinations=["director"])
    builder.add_node("pay", logs("paid")).add_node("director", logs("director"))
    graph = builder.add_edge(["ask", "other"], "pay").compile(saver)
    graph.invoke({}, THREAD)
    wait_hours(25)
    assert graph.wake_due() == {"t-1": {"log": ["other", "director"]}}


def test_an_answer_given_at_a_breakpoint_does_not_cut_a_sleep_short(saver):
    graph = one_node(lambda _: sleep(DAY)).compile(saver, interrupt_before=["work"])
    graph.invoke({}, THREAD)
    [timer] = graph.invoke(Command(resume="go"), THREAD)["__interrupt__"]
    assert timer.is_timer


def test_a_thread_that_moved_on_since_it_was_found_due_is_left_alone(saver, wait_hours, monkeypatch):
    builder = chain(ask=asks("pay", deadline=DAY, default="no"), pay=logs("paid"))
    graph = builder.compile(saver, interrupt_before=["pay"])
    graph.invoke({}, THREAD)
    wait_hours(25)
    found = list(saver.threads())
    graph.wake_due()
    monkeypatch.setattr(saver, "threads", lambda **query: found)
    assert graph.wake_due() == {}
    assert graph.get_state(THREAD).next == ("pay",)
