"""Running one task: its node and its routers, under its cache, retry and error policies."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import add_note
from rotonda.engine import _guards, _in_place, _policies
from rotonda.engine._answers import is_refused_answer
from rotonda.engine._complaints import MISTAKES
from rotonda.engine._deadlines import Escalation
from rotonda.engine._failures import explain_missing_key
from rotonda.engine._jobs import Job, SelfCancelled
from rotonda.engine._schedule import checked, routed
from rotonda.errors import GraphBubbleUp, GraphInterrupt, NodeCancelledError, ParentCommand
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda._records import Target
    from rotonda.engine._plan import Router
    from rotonda.engine._task import Task


_TOO_DEEP = (
    "Graphs that call graphs use Python's stack, which has room for about 150 levels of them. "
    "Go round a loop instead of nesting, or raise sys.setrecursionlimit()."
)


def perform(task: Task, alone: bool = False) -> Job[None]:
    """Leaves the outcome on the task, and never raises. A task that is `alone` has no siblings."""
    task.started = time.time()
    while True:
        node = task.node
        try:
            task.attempts += 1
            task.context = task.enter()
            task.input = task.read_input()
            job = _attempt(task, alone and not node.retry and not node.handler)
            if node.cache:
                yield from _policies.look_up(task)
            if observers := task.run.attempt_observers:
                for observer in observers:
                    job = observer.around_attempt(task, job)
            yield from job
            if node.cache:
                yield from _policies.remember(task)
            task.done = True
        except Escalation as escalation:
            if task.parent:  # the node that started it escalates
                task.failure = escalation
            else:
                task.leave_edges()
                task.goto = checked(task.run.plan, escalation.args, task.name)
                task.writes, task.done = [], True
        except GraphInterrupt as pause:
            task.writes, task.goto, task.signal = None, (), None
            task.paused, task.pauses = True, tuple(pause.args[0])
        except GeneratorExit:
            raise
        except BaseException as error:
            if (yield from _recover(task, error)):
                continue
        task.seconds = time.time() - task.started
        task.leave()
        return


def _attempt(task: Task, last_word: bool) -> Job[None]:
    """With the `last_word`, the state that the routers see is the step's result, and is reduced only once."""
    node, run = task.node, task.run
    if task.writes is None:  # else only its routers failed last time
        action = _policies.timed(task) if node.timeout or (task.send and task.send.timeout) else node.action
        before = _in_place.remember(task, task.input) if run.recorder or run.plan.strict else None
        try:
            result = yield action, task.input, task.context
        except BaseException as error:
            if task.children and not isinstance(error, GeneratorExit):
                yield from task.children.settle(error)
            if type(error) is KeyError:
                explain_missing_key(task, error, task.input)
            if not isinstance(error, ParentCommand):
                raise
            result = _claimed(task, error)
        else:
            if task.children:
                yield from task.children.settle(None)
        task.result = result
        writes, task.goto = node.parse(result, node)
        if type(result) is not dict or not run.plan.harmless.issuperset(result) or task.signal:
            _guards.inspect_result(task, writes)
        if before:
            _in_place.check_node(task, before, writes)
        task.writes = [*task.pushed, *writes] if task.pushed else writes
    if not node.routers:
        return
    values = run.plan.keys.apply(task.values, (task,), trial=not last_word)
    goto = task.goto
    for router in node.routers:
        state = router.view.read(values, run.last_step - task.number)
        if router.sees_result and type(state) is dict and type(task.result) is dict:
            state = state if task.result.keys() <= state.keys() else task.result | state
        before = _in_place.remember(task, state) if run.plan.strict else None
        try:
            if run.observers:
                choice = yield from _observed_route(task, router, state)
            else:
                choice = yield router.action, state, task.context
        except KeyError as error:
            explain_missing_key(task, error, state, router)
            raise
        if before:
            _in_place.check_router(task, router, state, before)
        targets = routed(run.plan, node, router, choice)
        goto = _with_routed(task, goto, targets) if goto else targets
    task.commanded, task.goto = task.goto, goto
    if last_word:
        task.reduced = values


def _with_routed(task: Task, goto: Sequence[Target], targets: Sequence[Target]) -> list[Target]:
    if task.goto:  # a replay keeps the targets of the node's Commands, and asks the routers again
        task.notes = {**(task.notes or {}), "commanded": len(task.goto)}
    return [*goto, *targets]


def _observed_route(task: Task, router: Router, state: Any) -> Job[Any]:
    def route() -> Job[Any]:
        return (yield router.action, state, task.context)

    job = route()
    for observer in task.run.observers:
        job = observer.around_router(task, router, state, job)
    return job


def _claimed(task: Task, signal: ParentCommand) -> Command[Any]:
    """The command that a subgraph sent up, as this task's own result."""
    command: Command[Any] = signal.args[0]
    if task.parent is None and command.graph in (task.namespace, task.name):
        task.sent_up = signal
        return replace(command, graph=None)
    raise signal


def _recover(task: Task, error: BaseException) -> Job[bool]:
    """Note a failure, and say whether the task should run again, as itself or as its handler."""
    if isinstance(error, SelfCancelled):
        cause, error = error.__cause__, NodeCancelledError(task.name)
        error.__cause__ = cause
    task.failure = error
    if task.commanded is not None:  # its routers will be asked again, and a `Send` would count twice
        task.goto = task.commanded
    if isinstance(error, ParentCommand):
        _address(task, error)
    if not isinstance(error, Exception) or isinstance(error, GraphBubbleUp) or is_refused_answer(task, error):
        return False
    try:
        is_mistake = isinstance(error, MISTAKES)
        if not is_mistake and (yield from _policies.wait_for_retry(task, error)):
            task.start_over()
            task.failure = None
            return True
        task.fail(error)
        add_note(error, f"During task with name {task.node.name!r} and id {task.id!r}")
        if isinstance(error, RecursionError) and task.calls_graphs and not task.caller:
            add_note(error, _TOO_DEEP)
        if task.node.handler is None or is_mistake:
            return False
        task.run.announce([task])
        task.hand_to(task.node.handler, error)
        task.announced = False
        yield from task.run.record([task])
    except GeneratorExit:
        raise
    except BaseException as interruption:
        task.failure = interruption
        return False
    return True


def _address(task: Task, signal: ParentCommand) -> None:
    """Turn `Command.PARENT` into the namespace of the task that the command is for."""
    command, outer = signal.args[0], task.run.parent
    if command.graph == Command.PARENT and task.parent is None:
        while outer and outer.parent:
            outer = outer.parent
        signal.args = (replace(command, graph=outer.namespace if outer else ""),)
