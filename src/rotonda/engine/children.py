"""Running the calls inside a task: `@task`s and tool calls. One that has finished does not run again."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from rotonda._base.context import CURRENT_TASK
from rotonda.engine.call_book import RETURN
from rotonda.engine.calls import Calls
from rotonda.engine.drivers import Abandoned, Job
from rotonda.engine.drivers.futures import DRIVE, Futures, side_by_side
from rotonda.engine.perform import called, perform
from rotonda.engine.questions import is_refused_answer, still_waits
from rotonda.engine.subgraphs import keep_through_retries
from rotonda.engine.task import Task
from rotonda.errors import GraphBubbleUp, GraphInterrupt, ParentCommand, SerializationError

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan


def start_task(caller: Task, node: NodePlan, argument: Any) -> Any:
    """Call a `@task`, and return its future. The caller does not end before it."""
    calls, run = caller.calls, caller.run
    record = calls.begin("task", node.name, argument)
    child = caller.child(node, record, argument, copy_context())
    caller.progress()
    for observer in run.observers:
        observer.task_scheduled(child)
    futures = calls.futures = calls.futures or Futures(run.driver, run.config.get("max_concurrency"))
    if child.done:
        future, hand_back = futures.promise(calls.take(record))
        calls.in_turn(record, hand_back)
    else:
        future = futures.start(
            _result_of(child, calls), calls.delivered, cancellable=bool(node.action.async_)
        )
        calls.hand_back()
    return future


def _result_of(child: Task, calls: Calls) -> Job[Any]:
    child.run.check_wanted()
    if still_waits(child):
        child.outcome = "paused"
    else:
        yield from perform(child)
    record = calls.ended(child)
    if child.run.ended:
        raise Abandoned
    if child.done:
        yield from calls.keep(record)
    else:
        calls.keep_later(record)
    if not child.paused:
        child.run.announce([child])
    if child.done:
        return calls.take(record)
    raise GraphInterrupt(child.pauses) if child.failure is None else child.failure


def run_tools(
    task: Task, requests: Sequence[Mapping[str, Any]], start: Callable[[int, Task], Job[Any]], is_node: bool
) -> Job[list[Any]]:
    """The results of tool calls that run side by side. All of them end before a failure or a pause is raised.

    `start` is given a call's index and task. With `is_node`, the results are what `task` returns.
    """
    calls, units = task.calls, []
    keep_through_retries(task.run)
    for request in requests:
        scope = f"{task.scope}/{calls.count('branches')}" if len(requests) > 1 else task.scope
        record = calls.begin("tool", request["name"], request, scope=scope.removeprefix(task.scope))
        units.append(task.branch(record, scope))
        for key, value in (record.writes or ())[:-1] if record.done else ():
            task.push(key, value)

    def run(index: int, unit: Task) -> Job[None]:
        context = unit.context = outer.copy()
        context.run(CURRENT_TASK.set, unit)
        unit.started, unit.attempts = time.time(), 1
        if still_waits(unit):
            unit.outcome = "paused"
        else:
            yield from _perform_tool(unit, called(unit, DRIVE, context.run(start, index, unit)))
        record = calls.ended(unit)
        record.node = requests[index]["name"]
        if not unit.done:
            calls.keep_later(record)
        elif is_node and all(other.done for other in units):
            calls.keep_with_step(record)
        else:
            with suppress(SerializationError):  # the node may yet make something storable of it
                yield from calls.keep(record)

    outer = copy_context()
    jobs = [run(index, unit) for index, unit in enumerate(units) if not unit.done]
    if len(jobs) == 1:
        yield from jobs[0]
    elif jobs:
        yield side_by_side(jobs, task.run.config.get("max_concurrency"))
    _raise_unless_done(task, units)
    return [calls.take(unit.record()) for unit in units]


def _perform_tool(unit: Task, job: Job[Any]) -> Job[None]:
    try:
        try:
            result = yield from job
        except ParentCommand as signal:  # a graph that the tool called hands over, as the tool itself might
            result = list(signal.commands)
        unit.writes, unit.outcome = [*(unit.inside.pushed if unit.inside else ()), (RETURN, result)], "done"
    except GraphInterrupt as pause:
        unit.outcome, unit.pauses = "paused", tuple(pause.args[0])
    except Exception as error:
        unit.stop(error)
        if unit.inside and not isinstance(error, GraphBubbleUp) and not is_refused_answer(unit, error):
            unit.inside.forget_replies()
    finally:
        unit.seconds = time.time() - unit.started
        unit.leave()


def _raise_unless_done(task: Task, units: Sequence[Task]) -> None:
    failures = [unit.failure for unit in units if unit.failure is not None]
    if errors := [error for error in failures if not isinstance(error, GraphBubbleUp)]:
        raise next((error for error in errors if is_refused_answer(task, error)), errors[0])
    pauses = [GraphInterrupt(unit.pauses) for unit in units if unit.paused]
    for signal in (*pauses, *failures):
        task.calls.delivered(signal)
    if pauses or failures:
        raise task.calls.signal or failures[0]
