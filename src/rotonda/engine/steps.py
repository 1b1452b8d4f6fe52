"""The step loop: run the scheduled tasks, apply their writes, route, commit, and go round again."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from rotonda._base.diagnostics import add_note, listed
from rotonda._base.tracebacks import with_short_traceback
from rotonda._records import Target, TaskRecord
from rotonda.constants import START
from rotonda.engine import _limits
from rotonda.engine._salvage import salvage
from rotonda.engine.drivers import FLUSH, Job
from rotonda.engine.opening import begin, parts_of
from rotonda.engine.perform import perform
from rotonda.engine.questions import is_refused_answer, still_waits
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.subgraphs import Returned, sent_up
from rotonda.engine.task import Task
from rotonda.engine.transition import advance, due, in_write_order, written
from rotonda.errors import GraphDrained, GraphInterrupt
from rotonda.types import Send

_GLANCE = 0.05  # seconds between two looks at the tasks that a stopped step waits for


def job_of(run: Run, input: Any) -> Job[None]:
    """The whole run, for a driver to carry out."""
    opening = begin(run, input)
    for observer in run.observers:
        opening = observer.around_opening(run, opening)
    job = _execute(run, opening)
    for observer in run.observers:
        job = observer.around_run(run, job)
    return job


def _execute(run: Run, opening: Job[None]) -> Job[None]:
    try:
        yield from opening
        recent: list[Sequence[Target]] = []
        watched_from = run.last_step - _limits.WATCHED_STEPS
        outbox = run.outbox
        is_inline = not ((outbox and outbox.is_live) or run.graph.step_timeout)
        while run.pauses is None:
            if outbox and outbox.events and run.input is None:
                yield FLUSH
            if run.number >= watched_from:
                recent.append(run.at.next)
                if run.number >= run.last_step:
                    raise _limits.out_of_steps(
                        run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT), recent
                    )
            if not run.at.next:
                break

            tasks = todo = _make_tasks(run)
            if run.observers:
                yield from _announce_start(run, tasks)
            if run.continuing:
                todo = [task for task in tasks if task.outcome == "pending"]
            alone = len(tasks) == 1
            if len(todo) == 1 and (is_inline or todo[0].name == START):
                yield from perform(todo[0], alone)
            elif todo:
                yield from _run_together(run, todo, alone)

            if not alone or tasks[0].outcome != "done" or tasks[0].sent_up or run.continuing:
                tasks = in_write_order(tasks)
                yield from _stop_unless_done(run, tasks)
            if run.pauses is None:
                yield from _commit(run, tasks)
        if run.recorder:
            yield from run.recorder.close("done") if run.recorder.touched else run.recorder.release()
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from salvage(run, error)
        if isinstance(error, GraphDrained) and run.parent:
            run.parent.calls.stand(error)
        if isinstance(error, Exception) and any(task.failure is error for task in run.tasks):
            raise with_short_traceback(error)  # noqa: B904
        raise
    finally:
        run.ended = True
    if run.parent and run.nesting:
        if run.pauses is not None:
            run.parent.calls.stand(signal := GraphInterrupt(tuple(run.pauses)))
            raise signal
        if run.nesting.shared and run.shown:
            returned = Returned(run.plan.keys, run.nesting.shared, run.shown, run.nesting.is_node)
            run.parent.calls.returned.append(returned)


def _make_tasks(run: Run) -> list[Task]:
    """The tasks of the next step. Raises if the run may not take one."""
    scheduled, nodes = run.at.next, run.plan.nodes
    if run.at.visits:
        _limits.check_visits(run.plan, run.at)
    if len(scheduled) == 1 and isinstance(only := scheduled[0], str):
        tasks = [Task(run, nodes[only], only, None)]
    elif len(scheduled) == 1 and isinstance(only, Send) and only.node == START:
        tasks = [Task(run, nodes[START], START, only)]
    else:
        tasks = [
            Task(run, nodes[node], slot, send, index) for slot, node, send, index in due(run.plan, scheduled)
        ]
    if run.continuing:
        for task in tasks:
            take_up(task, run.records.get(task.slot))
    run.tasks, first = tasks, tasks[0]
    if first.name == START:
        if first.send and first.writes is None:
            first.result, (first.writes, first.goto) = run.input, parts_of(first.send.arg)
    elif (reason := run.settings.control.drain_reason) is not None and (
        not run.nesting or run.nesting.drains
    ):
        raise GraphDrained(reason)
    if run.parent:
        run.check_wanted()
    return tasks


def take_up(task: Task, record: TaskRecord | None) -> None:
    if record:
        task.restore(record)
        if not task.done and still_waits(task):
            task.outcome = "paused"


def _announce_start(run: Run, tasks: Sequence[Task]) -> Job[None]:
    for task in tasks:
        for observer in run.observers:
            observer.task_scheduled(task)
    run.announce([task for task in tasks if task.done])
    if run.outbox and run.outbox.events and tasks[0].name != START:
        yield FLUSH


def _run_together(run: Run, tasks: Sequence[Task], alone: bool) -> Job[None]:
    """Returns when no task is running any more. The first failure is raised, and stops what can be stopped.

    A task that finishes while others still run is recorded at once. The last ones go with the step's commit.
    """
    limit = run.config.get("max_concurrency")
    crew = run.driver.crew(limit)
    queued = deque(tasks)
    running: set[Task] = set()
    deadline = run.graph.step_timeout and time.monotonic() + run.graph.step_timeout
    failure = None
    if run.outbox:
        run.outbox.wake = crew.post
    try:
        while queued or running:
            while queued and (not limit or len(running) < limit):
                running.add(task := queued.popleft())
                crew.start(perform(task, alone), task, cancellable=task.node.action.async_ is not None)
            if run.outbox and run.outbox.events:
                yield FLUSH
            posted = yield crew.wait(max(deadline - time.monotonic(), 0) if deadline else None)
            ended = [task for task in posted if task is not None]
            running.difference_update(ended)
            if running and deadline and time.monotonic() >= deadline:
                raise _timed_out(run, [task.name for task in tasks if task in running])
            if failure is None and (failure := _first_failure(ended)) is not None:
                queued.clear()
                crew.stop()
            if finished := (queued or running) and [task for task in ended if task.done]:
                yield from run.record([task.record() for task in finished])
                run.announce(finished)
    except GeneratorExit:
        raise
    except BaseException as error:
        run.abandoned = True
        crew.stop(abandon=True)
        # A thread that overran the step's timeout is left behind, and its writes are dropped.
        while crew.is_busy and (run.driver.IS_ASYNC or not isinstance(error, TimeoutError)):
            yield crew.wait(_GLANCE)
        raise
    finally:
        if run.outbox:
            run.outbox.wake = None
    if failure is not None:
        raise failure


def _first_failure(tasks: Sequence[Task]) -> BaseException | None:
    """A drain lets the step finish, and an answer that does not fit is no reason to cut off another task."""
    for task in tasks:
        failure = task.failure  # an exception may be falsy
        if (
            failure is not None
            and not isinstance(failure, GraphDrained)
            and not is_refused_answer(task, failure)
        ):
            return failure
    return None


def _timed_out(run: Run, nodes: list[str]) -> Exception:
    return run.driver.timed_out(
        f"Timed out: step {run.number + 1} took over {run.graph.step_timeout} s, and {listed(nodes)} had not "
        "finished. Raise the graph's step_timeout, and continue the thread with None as input."
    )


def _stop_unless_done(run: Run, tasks: Sequence[Task]) -> Job[None]:
    """A failure comes first, then a pause, then a drain, and then a Command for another graph."""
    failures = [task.failure for task in tasks if task.failure is not None]
    for failure in failures:
        if not isinstance(failure, GraphDrained):
            raise failure
    if any(task.outcome == "paused" for task in tasks):
        yield from _pause(run, tasks)
    elif failures:
        raise failures[0]
    elif run.parent and any(task.goto and task.sends_up for task in tasks):
        raise sent_up(run, tasks)


def _commit(run: Run, tasks: Sequence[Task]) -> Job[None]:
    plan, recorder, settings = run.plan, run.recorder, run.settings
    try:
        at = advance(plan, run.at, tasks, tasks[0].reduced)
        if plan.validate and recorder and tasks[0].reduced is None and tasks[0].name != START:
            plan.validate(at.values, tasks)
    except Exception as error:
        if recorder:
            add_note(error, f"Thread {run.thread_id!r} is unchanged since step {run.number}.")
        raise
    at_breakpoint = (settings.break_before or settings.break_after) and run.is_breakpoint(tasks, at)
    if recorder:
        ran = [task.record() for task in tasks]
        if run.records:
            ran += [record for record in run.records.values() if record.kind in ("command", "edited")]
        kept = [*ran, *_calls_of(run, tasks)] if run.calls else ran
        run.move_to("loop", at, kept, {"breakpoint": True} if at_breakpoint else None)
        if not at.next:
            yield from recorder.close("done")
        elif at_breakpoint:
            yield from recorder.close("interrupted")
        else:
            yield from recorder.save()
        if recorder.changed and plan.guard:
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


def _calls_of(run: Run, tasks: Sequence[Task]) -> list[TaskRecord]:
    books = ((run.calls[task.slot], task.writes or ()) for task in tasks if task.slot in run.calls)
    return [record for book, writes in books for record in book.committed(writes)]


def _pause(run: Run, tasks: Sequence[Task]) -> Job[None]:
    finished, paused = [task for task in tasks if task.done], [task for task in run.tasks if task.paused]
    pauses = [*{pause.id: pause for task in paused for pause in task.pauses}.values()]
    if run.shows(finished):
        run.shown = written(run.plan, run.at, finished, trial=True)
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
