"""Under the eager schedule a question is answered while other branches still run."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from support.graphs import THREAD, asks, logs, wired

from rotonda._base import clock
from rotonda.engine import _recorder
from rotonda.errors import BudgetExceededError, LateAnswerError, ThreadBusyError, UnknownInterruptError
from rotonda.types import Command
from rotonda.usage import Budget

PATIENCE = 30


class Live:
    """The slow branch ends only after the node behind the question has run."""

    def __init__(self, saver, **options):
        self.ran, self.asked, self.paid = [], threading.Event(), threading.Event()
        builder = wired(
            ">ask ask>pay >slow",
            ask=asks("ok?", **options),
            pay=lambda _: self.ran.append("pay") or self.paid.set() or {"log": ["pay"]},
            slow=lambda state: self.paid.wait(PATIENCE) and logs("slow", self.ran)(state),
        )
        self.graph = builder.compile(saver, schedule="eager")

    def read(self):
        for event in self.graph.stream({}, THREAD):
            if "__interrupt__" in event:
                [self.question] = event["__interrupt__"]
                self.asked.set()
        return self.graph.get_state(THREAD).values["log"]

    def start(self, pool):
        running = pool.submit(self.read)
        assert self.asked.wait(PATIENCE)
        return running

    def answer(self, value, **options):
        return self.graph.invoke(Command(resume={self.question.id: value}), THREAD, **options)


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as pool:
        yield pool


def test_the_question_is_listed_at_once_and_the_live_run_takes_its_answer(saver, pool):
    live = Live(saver)
    running = live.start(pool)
    [thread] = saver.threads()
    assert (thread.status, [*thread.interrupts]) == ("running", [live.question])
    whole = ["ok?=yes", "slow", "pay"]
    assert live.answer("yes", idempotency_key="click")["log"] == running.result() == whole
    assert live.answer("yes", idempotency_key="click")["log"] == whole
    assert live.ran == ["pay", "slow"]


def test_of_two_answers_one_counts_and_the_other_is_refused(saver, pool):
    live = Live(saver)
    running = live.start(pool)
    answers = {value: pool.submit(live.answer, value) for value in ("yes", "no")}
    [taken] = [value for value, answer in answers.items() if not answer.exception()]
    assert running.result()[0] == f"ok?={taken}"
    assert {type(answer.exception()) for answer in answers.values()} == {UnknownInterruptError, type(None)}


def test_an_unfit_answer_is_an_error_for_its_giver_and_not_for_the_run(saver, pool):
    live = Live(saver, response_schema=int)
    running = live.start(pool)
    with pytest.raises(ValueError, match="does not fit, so it still waits"):
        live.answer("many")
    assert live.answer(3)["log"] == running.result() == ["ok?=3", "slow", "pay"]


def test_the_reader_of_the_stream_can_answer_by_id_and_nothing_runs_twice(saver):
    live = Live(saver)
    for event in live.graph.stream({}, THREAD):
        if "__interrupt__" in event:
            with pytest.raises(ThreadBusyError, match="Answer by id"):
                live.graph.invoke(Command(resume="yes"), THREAD)
            [live.question] = event["__interrupt__"]
            assert "__interrupt__" not in live.answer("yes")
    assert live.graph.get_state(THREAD).values["log"] == ["ok?=yes", "slow", "pay"]
    assert live.ran == ["pay", "slow"]


def test_so_can_the_reader_of_an_async_stream(saver):
    graph = Live(saver).graph

    async def read():
        async for event in graph.astream({}, THREAD):
            for question in event.get("__interrupt__", ()):
                await graph.ainvoke(Command(resume={question.id: "yes"}), THREAD)

    asyncio.run(read())
    assert graph.get_state(THREAD).values["log"] == ["ok?=yes", "slow", "pay"]


def test_so_can_one_that_awaits_the_answer_in_another_task(saver, monkeypatch):
    monkeypatch.setattr(_recorder, "_FORGOTTEN_SECONDS", 0.01)
    live = Live(saver)

    async def read():
        async for event in live.graph.astream({}, THREAD):
            for question in event.get("__interrupt__", ()):
                await asyncio.gather(live.graph.ainvoke(Command(resume={question.id: "yes"}), THREAD))

    asyncio.run(read())
    assert live.ran == ["pay", "slow"]


def test_a_deadline_passes_while_other_branches_run(saver):
    assert Live(saver, deadline=0.01, default="late").read() == ["ok?=late", "slow", "pay"]


def beside_a_question(saver, **options):
    """The stream shows the question while `slow` runs, and `slow` ends once the reader has seen that."""
    seen = threading.Event()
    builder = wired(
        ">ask ask>pay >slow", ask=asks("ok?", **options), slow=lambda _: seen.wait(PATIENCE) and None
    )
    return builder.compile(saver, schedule="eager"), seen


def test_an_answer_from_the_reader_counts_even_if_it_reads_no_further(saver):
    graph, seen = beside_a_question(saver)
    events = graph.stream({}, THREAD)
    [question] = next(events)["__interrupt__"]
    graph.invoke(Command(resume={question.id: "yes"}), THREAD)
    seen.set()
    events.close()
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume={question.id: "no"}), THREAD)
    assert graph.invoke(None, THREAD)["log"] == ["ok?=yes", "pay"]


def test_the_reader_is_refused_an_unknown_a_second_and_a_late_answer(saver, monkeypatch):
    graph, seen = beside_a_question(saver, deadline=3600)
    events = graph.stream({}, THREAD)
    [question] = next(events)["__interrupt__"]
    seen.set()
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume={"0" * 32: "yes"}), THREAD)
    with monkeypatch.context() as later, pytest.raises(LateAnswerError):
        later.setattr(clock, "now", lambda: question.deadline + 1)
        graph.invoke(Command(resume={question.id: "late"}), THREAD)
    for _ in range(2):
        graph.invoke(Command(resume={question.id: "yes"}), THREAD, idempotency_key="click")
    with pytest.raises(UnknownInterruptError):
        graph.invoke(Command(resume={question.id: "no"}), THREAD)
    assert {"ask": {"log": ["ok?=yes"]}} in [*events]


@pytest.mark.parametrize("by_id", [True, False])
def test_an_answer_after_leaving_an_async_stream_runs_the_thread_on(saver, by_id):
    graph, seen = beside_a_question(saver)

    async def leave_and_answer():
        async for event in graph.astream({}, THREAD):
            [question] = event["__interrupt__"]
            break
        seen.set()
        return await graph.ainvoke(Command(resume={question.id: "yes"} if by_id else "yes"), THREAD)

    assert asyncio.run(leave_and_answer())["log"] == ["ok?=yes", "pay"]


def test_a_failure_after_a_live_answer_reaches_its_giver_and_is_not_tried_again(saver, pool):
    live = Live(saver)

    def pay(state):
        live.ran.append("pay")
        live.paid.set()
        raise OSError("declined")

    builder = wired(">ask ask>pay >slow", ask=asks("ok?"), pay=pay, slow=lambda _: live.paid.wait() and None)
    live.graph = builder.compile(saver, schedule="eager")
    running = live.start(pool)
    with pytest.raises(OSError, match="declined"):
        live.answer("yes")
    assert (type(running.exception()), live.ran) == (OSError, ["pay"])


@pytest.mark.parametrize("answer", [10, "stop"])
def test_a_live_run_takes_the_answer_to_its_budget(saver, answer):
    started, answered = threading.Event(), threading.Event()
    builder = wired(
        ">a a>a2 >slow",
        a=lambda _: started.wait(PATIENCE) and None,
        slow=lambda _: started.set() or (answered.wait(PATIENCE) and None),
    )
    graph = builder.compile(saver, schedule="eager", budget=Budget(steps=2, on_spent="pause"))
    with pytest.raises(BudgetExceededError) if answer == "stop" else nullcontext():
        for event in graph.stream({}, THREAD):
            for question in event.get("__interrupt__", ()):
                graph.invoke(Command(resume={question.id: answer}), THREAD)
                answered.set()
    assert graph.get_state(THREAD).values["log"] == ([] if answer == "stop" else ["a2"])
