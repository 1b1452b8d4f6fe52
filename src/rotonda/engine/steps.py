"""The step loop: run the scheduled tasks, apply their writes, route, commit, and go round again."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from typing import Any

from rotonda._base.tracebacks import with_short_traceback
from rotonda._records import Target, TaskRecord
from rotonda.constants import START
from rotonda.engine import _limits
from rotonda.engine._salvage import salvage
from rotonda.engine.drivers import FLUSH, Job
from rotonda.engine.ending import commit, give_up, stop_unless_done, timed_out
from rotonda.engine.opening import begin, parts_of
from rotonda.engine.perform import perform
from rotonda.engine.questions import is_refused_answer, still_waits
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.subgraphs import Returned
from rotonda.engine.task import Task
from rotonda.engine.transition import due, in_write_order
from rotonda.errors import GraphDrained, GraphInterrupt
from rotonda.types import Send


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
            if run.is_eager and run.has_branches:
                from rotonda.engine.eager.running import run_branches

                yield from run_branches(run)
                continue

            tasks = _make_tasks(run)
            if run.observers:
                yield from _announce_start(run, tasks)
            if len(tasks) > 1 or run.continuing:
                yield from _run_step(run, tasks, is_inline)
                continue
            [task] = tasks
            if not task.attempts:
                is_here = is_inline or task.name == START
                yield from perform(task, True) if is_here else _run_together(run, tasks, True)
                if task.outcome != "done" or task.sent_up:
                    yield from stop_unless_done(run, tasks)
                    if run.pauses is not None:
                        break
            yield from commit(run, tasks)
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
            nesting = run.nesting
            returned = Returned(run.plan.keys, nesting.shared, run.shown, nesting.is_node, nesting.migrated)
            run.parent.calls.returned.append(returned)


def _make_tasks(run: Run) -> list[Task]:
    """The tasks of the next step. Raises if the run may not take one."""
    at, nodes = run.at, run.plan.nodes
    if at.visits:
        _limits.check_visits(run.plan, at)
    only = at.next[0] if len(at.next) == 1 else None
    if type(only) is str:
        tasks = [first := Task(run, nodes[only], only, None)]
    elif isinstance(only, Send) and only.node == START:
        tasks = [first := Task(run, nodes[START], START, only)]
    else:
        tasks = [
            Task(run, nodes[node], slot, send, index) for slot, node, send, index in due(run.plan, at.next)
        ]
        first = tasks[0]
    if run.continuing:
        for task in tasks:
            take_up(task, run.records.get(task.slot))
    run.tasks = tasks
    if first.name == START:
        if first.send and first.writes is None:
            _hand_input(first, first.send)
    elif (reason := run.settings.control.drain_reason) is not None and (
        not run.nesting or run.nesting.drains
    ):
        raise GraphDrained(reason)
    if run.parent:
        run.check_wanted()
    return tasks


def _hand_input(task: Task, send: Send) -> None:
    """The input is the entry's result, so only routers and observers leave it anything to do."""
    task.result, (task.writes, task.goto) = task.run.input, parts_of(send.arg)
    if not (task.node.routers or task.goto or task.run.observers):
        task.outcome, task.attempts, task.started = "done", 1, time.time()


def _run_step(run: Run, tasks: Sequence[Task], is_inline: bool) -> Job[None]:
    """One of several tasks, or one that an earlier run began."""
    todo, alone = [task for task in tasks if task.outcome == "pending"], len(tasks) == 1
    if len(todo) == 1 and (is_inline or todo[0].name == START):
        yield from perform(todo[0], alone)
    elif todo:
        yield from _run_together(run, todo, alone)
    tasks = in_write_order(tasks)
    yield from stop_unless_done(run, tasks)
    if run.pauses is None:
        yield from commit(run, tasks)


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
                raise timed_out(run, [task.name for task in tasks if task in running])
            if failure is None and (failure := _first_failure(ended)) is not None:
                queued.clear()
                crew.stop()
            if finished := (queued or running) and [task for task in ended if task.done]:
                yield from run.record([task.record() for task in finished])
                run.announce(finished)
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from give_up(run, crew, error)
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
