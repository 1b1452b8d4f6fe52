"""Going on from a stored checkpoint: as it is, as a fork, with a Command, or with an answer."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._records import Saved, TaskRecord
from rotonda.constants import START
from rotonda.engine import _answers, _deadlines
from rotonda.engine._guards import check_given
from rotonda.engine._jobs import Job
from rotonda.engine._run import Run
from rotonda.engine._schedule import slots, with_more
from rotonda.engine._standing import commands_in
from rotonda.engine._versions import carried_marks
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread
    from rotonda.engine._recorder import Recorder


def go_on(run: Run, recorder: Recorder, answers: Mapping[str, Any] | None = None) -> None:
    run.check_nodes_exist()
    _store_upgrade(run, recorder)
    # Deadlines close where answers are kept: on the outermost run, unless a node itself resumes a subgraph.
    records = run.records.values() if answers or not run.parent else ()
    if run.step and (settled := _deadlines.settle(records, answers or {}, run.answered_by, run.answered_at)):
        recorder.note(run.step, settled)
        run.answered = answers or ()
    run.continuing, run.shown = True, run.values
    run.unasked = _answers.unclaimed(run.records)
    recorder.touched |= bool(run.schedule.next)
    for observer in run.observers:
        observer.resumed(run)


def _store_upgrade(run: Run, recorder: Recorder) -> None:
    """A migrated step goes on from a checkpoint of its own, so that the old one stays as it was written."""
    if run.step and run.step is run.upgraded and run.schedule.next:
        records = {slot: record for slot, record in run.records.items() if not slot.startswith(":command")}
        run.move_to("update", run.values, run.schedule, marks=carried_marks(run.step))
        run.records = records
        recorder.note(run.step, [*records.values()])


def fork(run: Run, saved: Saved, is_latest: bool = True) -> None:
    """Run a named checkpoint's tasks anew, unless the checkpoint was made just now for that."""
    is_fresh = is_latest and not any(record.done for record in saved.tasks.values())
    if is_fresh and saved.step.source in ("update", "fork"):
        return
    # A task keeps its id if the caller named a checkpoint inside its subgraph, since the id is in that namespace.
    ids = {slot: saved.step.task_id(slot) for slot, _, _ in slots(run.plan, run.schedule.next)}
    kept = {slot: task for slot, task in ids.items() if any(task in namespace for namespace in run.replay)}
    run.move_to("fork", run.values, run.schedule, marks={"task_ids": kept} if kept else None)


def where_the_pause_is(run: Run, recorder: Recorder, named: Saved) -> Job[Saved | None]:
    """A resume may come with the config that a replay started from. It is then meant for that replay's pause."""
    head = yield from recorder.load()
    if head and head.step.marks.get("origin") == named.step.id:
        run.replay = {}
        return head
    return (yield from recorder.load(named.step.id))


def resume(
    run: Run, recorder: Recorder, saved: Saved | None, command: Command[Any], thread: Thread | None
) -> None:
    if saved is None:
        raise _answers.not_pending(run.thread_id, "is unknown to this checkpointer; check the thread_id")
    run.check_nodes_exist()
    run.replay = {}
    by_id = _answers.is_by_id(command.resume)
    status = thread.status if thread and thread.head == saved.step.id else "interrupted"
    waiting = _answers.waiting(run.records.values())
    questions = {pause.id: pause for pause in waiting.values() if not pause.is_timer}
    if not by_id:
        _check_bare_answer(run, recorder, saved, status, [*waiting])
    if waiting and not questions:
        until = clock.iso(_deadlines.wake_time(waiting.values()) or 0, "seconds")
        raise _answers.not_pending(run.thread_id, f"asks nothing: it sleeps until {until}")
    if status == "failed" and not questions:  # the answer may be why it failed, so a new one replaces it
        questions = {p.id: p for record in run.records.values() if not record.done for p in record.pauses}
    answers = _answers.match(command.resume, [*questions], run.thread_id)
    _deadlines.refuse_late(run.thread_id, (questions[pause_id] for pause_id in answers), run.answered_at)
    if command.update is not None or command.goto or run.durability == "exit":
        from rotonda._codec import encode_as

        encode_as(command.resume, "The answer")  # else it is refused only after other things have changed
    unasked = {_answers.UNASKED: command.resume} if not answers and status == "interrupted" else None
    if unasked or command.update is not None or command.goto:
        add_command(run, recorder, command, unasked)
    go_on(run, recorder, answers)


def _check_bare_answer(run: Run, recorder: Recorder, saved: Saved, status: str, open_ids: list[str]) -> None:
    """An answer without an id is for the pause that was pending when it arrived, and for no other."""
    found, problem = recorder.hold.found, None
    if recorder.hold.waited and not (
        found
        and {pause.id for pause in found.interrupts} == set(open_ids)
        and (open_ids or (found.head == saved.step.id and found.status != "running"))
    ):
        problem = "was being run by someone else when this answer arrived, who may have answered first"
    elif saved.closed:
        problem = (
            f"has already gone on from checkpoint {saved.step.id}. To decide again, replay it with None first"
        )
    elif not run.schedule.next and not saved.step.marks.get("breakpoint"):
        problem = "has finished, so its pause, if it had one, was already answered"
    elif status == "running" and not open_ids:
        problem = "was cut off while it was running, not paused. Continue it with None as the input"
    if problem:
        raise _answers.not_pending(run.thread_id, problem, open_ids)


def add_command(
    run: Run,
    recorder: Recorder,
    command: Command[Any],
    answers: Mapping[str, Any] | None = None,
) -> None:
    """A caller's update and goto belong to the current step, and are stored with it as a task of their own."""
    writes, goto = run.plan.parse_input(command)
    check_given(run, writes, "The Command's update")
    _store_upgrade(run, recorder)
    assert run.step is not None
    record = TaskRecord(
        f":command{len(commands_in(run.records))}",
        START,
        writes,
        goto,
        True,
        answers=answers,
        started=time.time(),
    )
    run.values = run.plan.keys.apply(run.values, [record], is_step=False)
    run.schedule = run.schedule.running(with_more(run.schedule.next, goto))
    recorder.note(run.step, [record])
    run.records, run.command = {**run.records, record.slot: record}, record
