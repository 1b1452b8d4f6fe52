"""Running a step's tasks side by side."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Sequence
from typing import TYPE_CHECKING

from rotonda._base.diagnostics import listed
from rotonda.engine._jobs import FLUSH, Job
from rotonda.engine._perform import perform
from rotonda.engine._sync_driver import ThreadCrew
from rotonda.errors import GraphDrained

if TYPE_CHECKING:
    from rotonda.engine._async_driver import TaskCrew
    from rotonda.engine._run import Run
    from rotonda.engine._task import Task


def run_together(run: Run, tasks: Sequence[Task], alone: bool) -> Job[None]:
    """Returns when no task is running any more. The first failure is raised, and stops what can be stopped.

    A task that finishes while others still run is recorded at once. The last ones go with the step's commit.
    A subgraph that was drained stops nothing, since a drain lets the step finish.
    """
    limit = run.config.get("max_concurrency")
    crew = _crew(run, limit)
    queued = deque(tasks)
    running: set[Task] = set()
    deadline = run.graph.step_timeout and time.monotonic() + run.graph.step_timeout
    failure = None
    if run.outbox:
        run.outbox.wake = crew.post
    try:
        while queued or running:
            while queued and (not limit or len(running) < limit):
                task = queued.popleft()
                crew.start(perform(task, alone), task, cancellable=task.node.action.async_ is not None)
                running.add(task)  # only now, lest Ctrl-C leave the run waiting for one that never began
            if run.outbox and run.outbox.events:
                yield FLUSH
            posted = yield crew.wait(max(deadline - time.monotonic(), 0) if deadline else None)
            ended = [task for task in posted if task is not None]
            running.difference_update(ended)
            if running and deadline and time.monotonic() >= deadline:
                raise _timed_out(run, [task.name for task in tasks if task in running])
            if failure is None and (failure := _first_failure(ended, but=GraphDrained)) is not None:
                queued.clear()
                crew.stop()
            if finished := (queued or running) and [task for task in ended if task.done]:
                yield from run.record(finished)
                run.announce(finished)
    except GeneratorExit:
        raise
    except BaseException as error:
        run.abandoned = True
        crew.stop(abandon=True)
        # A thread that overran the step's timeout is left behind, and its writes are dropped.
        while running and (run.is_async or not isinstance(error, TimeoutError)):
            running.difference_update((yield crew.wait(None)))
        raise
    finally:
        if run.outbox:
            run.outbox.wake = None
    if failure is not None or (failure := _first_failure(tasks)) is not None:
        raise failure


def _first_failure(tasks: Sequence[Task], but: type | tuple[()] = ()) -> BaseException | None:
    for task in tasks:
        if task.failure is not None and not isinstance(task.failure, but):
            return task.failure
    return None


def _crew(run: Run, width: int | None) -> ThreadCrew | TaskCrew:
    if not run.is_async:
        return ThreadCrew(width)
    from rotonda.engine._async_driver import TaskCrew

    return TaskCrew(width)


def _timed_out(run: Run, nodes: list[str]) -> Exception:
    kind: type[Exception] = TimeoutError
    if run.is_async:
        from asyncio import TimeoutError as kind  # a class of its own before Python 3.11
    return kind(
        f"Timed out: step {run.number + 1} took over {run.graph.step_timeout} s, and {listed(nodes)} had not "
        "finished. Raise the graph's step_timeout, and continue the thread with None as input."
    )
