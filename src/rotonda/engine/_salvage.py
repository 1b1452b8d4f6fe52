"""What a run stores when it fails, is drained or is cancelled."""

from __future__ import annotations

from typing import TYPE_CHECKING

from rotonda._base.diagnostics import add_note
from rotonda._records import Status
from rotonda.engine.answers import waiting
from rotonda.engine.drivers import Abandoned, Job
from rotonda.engine.questions import is_refused_answer
from rotonda.errors import GraphDrained, LeaseLostError, SerializationError, StorageError

if TYPE_CHECKING:
    from rotonda.engine._recorder import Recorder
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task


def salvage(run: Run, error: BaseException) -> Job[None]:
    if not isinstance(error, Exception):
        run.abandon()
    if run.recorder:
        try:
            yield from _keep_what_finished(run, run.recorder, error)
        finally:
            yield from run.recorder.release()
    run.announce([task for task in run.tasks if task.done or task.paused or task.has_failed])


def _keep_what_finished(run: Run, recorder: Recorder, error: BaseException) -> Job[None]:
    """Leave the thread so that it goes on from here, without repeating a finished task."""
    is_a_tasks = any(task.failure is error for task in run.tasks)
    if not recorder.touched or (isinstance(error, (StorageError, LeaseLostError)) and not is_a_tasks):
        return
    status: Status = "failed"
    if isinstance(error, GraphDrained) or not isinstance(error, Exception):
        status = _status_when_cut_off(run)
    elif any(is_refused_answer(task, error) for task in run.tasks):
        status = "interrupted"
        _take_back_command(run)
    is_left = isinstance(error, Abandoned) and run.settings.idempotency_key is None
    try:
        recorder.stage_held_back()
        for task in run.tasks:
            if task.attempts and not (task.done and task.announced):
                _note_or_reject(run, task)
        yield from recorder.close(status, [*waiting([*run.records.values()]).values()], is_left)
    except (StorageError, LeaseLostError, SerializationError) as second:
        add_note(error, f"The thread's status could not be saved either: {second}")


def _status_when_cut_off(run: Run) -> Status:
    """During its last commit, a run has nothing left that `recover()` should continue."""
    if not run.at.next:
        return "done"
    at_breakpoint = run.step and run.step.marks.get("breakpoint") and not run.continuing
    return "interrupted" if at_breakpoint else "running"


def _note_or_reject(run: Run, task: Task) -> None:
    try:
        run.note([task.record()])
    except SerializationError as error:
        task.reject(error)
        task.pauses = ()
        run.note([task.record()])


def _take_back_command(run: Run) -> None:
    """An answer that did not fit consumes nothing, so the update that came with it goes too, unless another did."""
    root = run.outermost
    if not any(name in (task.answers or ()) for task in root.tasks for name in root.resumption.answered):
        run.note([*{record.slot: record for record in run.resumption.replaced}.values()])
