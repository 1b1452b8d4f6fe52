"""How a step ends: with a checkpoint, a pause or an error."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import NamedTuple

from rotonda._base.diagnostics import add_note, listed
from rotonda._records import TaskRecord
from rotonda.constants import START
from rotonda.engine.drivers import Crew, Job
from rotonda.engine.run import Run
from rotonda.engine.state import Values
from rotonda.engine.subgraphs import sent_up, validate_outside
from rotonda.engine.task import Task
from rotonda.engine.transition import Position, advance, written
from rotonda.errors import GraphDrained

_GLANCE = 0.05  # seconds between two looks at the tasks that a stopped step waits for


class Met(NamedTuple):
    """The checkpoint at which eager branches have met."""

    at: Position
    kept: Sequence[TaskRecord]
    ran: Sequence[str]  # the nodes that nothing has followed yet


def give_up(run: Run, crew: Crew, error: BaseException) -> Job[None]:
    """A thread that overran the step's timeout is left behind, and its writes are dropped."""
    run.abandon()
    crew.stop(abandon=True)
    while crew.is_busy and (run.driver.IS_ASYNC or not isinstance(error, TimeoutError)):
        yield crew.wait(_GLANCE)


def timed_out(run: Run, nodes: list[str]) -> Exception:
    return run.driver.timed_out(
        f"Timed out: step {run.number + 1} took over {run.graph.step_timeout} s, and {listed(nodes)} had not "
        "finished. Raise the graph's step_timeout, and continue the thread with None as input."
    )


def stop_unless_done(run: Run, tasks: Sequence[Task]) -> Job[None]:
    """A failure comes first, then a pause, then a drain, and then a Command for another graph."""
    failures = [task.failure for task in tasks if task.failure is not None]
    for failure in failures:
        if not isinstance(failure, GraphDrained):
            raise failure
    if any(task.outcome == "paused" for task in tasks):
        yield from pause(run, tasks)
    elif failures:
        raise failures[0]
    elif run.parent and any(task.goto and task.sends_up for task in tasks):
        raise sent_up(run, tasks)


def commit(run: Run, tasks: Sequence[Task], met: Met | None = None) -> Job[None]:
    plan, recorder, settings = run.plan, run.recorder, run.settings
    try:
        at = met.at if met else advance(plan, run.at, tasks, tasks[0].reduced)
        if recorder and plan.validate and tasks[0].reduced is None and tasks[0].name != START and not met:
            plan.validate(at.values, tasks)
        if run.parent and recorder and not (at.next or met):
            validate_outside(run, at.values, tasks)
    except Exception as error:
        if recorder:
            add_note(error, f"Thread {run.thread_id!r} is unchanged since step {run.number}.")
        raise
    at_breakpoint = False
    if settings.break_before or settings.break_after:
        at_breakpoint = run.is_breakpoint(met.ran if met else [task.name for task in tasks], at)
    if recorder:
        ran = [] if met else [task.record() for task in tasks]
        if run.records:
            ran += given_in(run)
        kept = met.kept if met else [*ran, *calls_of(run, tasks)] if run.calls else ran
        run.move_to("loop", at, kept, {"breakpoint": True} if at_breakpoint else None)
        if not at.next:
            yield from recorder.close("done")
        elif at_breakpoint:
            yield from recorder.close("interrupted")
        else:
            yield from recorder.save()
        if recorder.changed and plan.guard and not met:
            plan.guard.check_step(tasks, ran, recorder.changed)
    else:
        run.move_to("loop", at)
    if run.shows(tasks):
        run.shown = at.values
    if run.observers:
        run.announce(tasks)
        for observer in run.observers:
            observer.stepped(run, tasks)
    if at_breakpoint:
        run.stop_at_breakpoint()
    elif at.joins and not at.next and plan.guard:
        plan.guard.inspect_end(run)


def given_in(run: Run) -> list[TaskRecord]:
    """What callers gave at the current checkpoint."""
    return [record for record in run.records.values() if record.kind in ("command", "edited")]


def calls_of(run: Run, tasks: Sequence[Task]) -> list[TaskRecord]:
    books = ((run.calls[task.slot], task.writes or ()) for task in tasks if task.slot in run.calls)
    return [record for book, writes in books for record in book.committed(writes)]


def pause(run: Run, tasks: Sequence[Task], state: Values | None = None) -> Job[None]:
    finished, paused = [task for task in tasks if task.done], [task for task in run.tasks if task.paused]
    pauses = [*{pause.id: pause for task in paused for pause in task.pauses}.values()]
    if run.shows(finished):
        run.shown = written(run.plan, run.at, finished, trial=True) if state is None else state
    elif run.shown is None and pauses and not run.settings.output.bare:
        run.shown = run.at.values
    if run.recorder:
        for task in paused if not run.parent else ():
            task.note({"shown_at": time.time()})
        run.note([task.record() for task in tasks if task.attempts and not task.announced])
        yield from run.recorder.close("interrupted", pauses)
    run.announce(finished)
    run.pauses = pauses
    for observer in run.observers:
        observer.paused(run, paused)
