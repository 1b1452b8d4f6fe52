"""Running one task: its node and its routers, under its cache, retry and error policies."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rotonda._base.copies import Snapshot
from rotonda._base.diagnostics import add_note
from rotonda.engine import policies
from rotonda.engine.accounts import labels_in, note_attempt
from rotonda.engine.calls import Escalation
from rotonda.engine.drivers import Action, Job, SelfCancelled
from rotonda.engine.eager.routes import check_targets
from rotonda.engine.questions import is_refused_answer
from rotonda.engine.subgraphs import handed_back, to_parent
from rotonda.engine.transition import checked, routed, written
from rotonda.errors import (
    GraphBubbleUp,
    GraphInterrupt,
    InvalidUpdateError,
    NodeCancelledError,
    ParentCommand,
    RotondaWarning,
    StateTypeError,
    StrictError,
    UnsteadyQuestionError,
)
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda._records import Target
    from rotonda.engine.plan import Router
    from rotonda.engine.task import Task

# Faults in the code, which neither another attempt nor an error handler mends.
_MISTAKES = (StrictError, StateTypeError, RotondaWarning, UnsteadyQuestionError)


def perform(task: Task, alone: bool = False) -> Job[None]:
    """Leaves the outcome on the task, and never raises. A task that is `alone` has no siblings."""
    task.started = time.time()
    run = task.run
    while True:
        node, undo = task.node, None
        try:
            task.attempts += 1
            task.context = task.enter()
            task.input = task.read_input()
            if node.retry or node.handler:
                task.mark_attempt()
                (undo := Snapshot()).add(task.input)
            job = _attempt(task, alone and undo is None)
            cache_key = (yield from policies.look_up(task)) if node.cache else None
            if run.meter:
                run.meter.count_attempt(task)
            for observer in run.observers:
                job = observer.around_attempt(task, job)
            yield from job
            if cache_key:
                yield from policies.remember(task, cache_key)
            task.outcome = "done"
        except Escalation as escalation:
            if task.parent:  # the node that started it escalates
                task.stop(escalation)
            else:
                task.leave_edges()
                run.mark({"escalated": True})
                task.goto = checked(run.plan, escalation.args, task.name)
                task.writes, task.outcome = [], "done"
        except GraphInterrupt as pause:
            note_attempt(task, pause)
            task.start_over()
            task.pause_on(tuple(pause.args[0]))
            if not task.parent and task.slot in run.calls:
                task.note({"paused_at": max(time.time(), run.calls[task.slot].latest)})
        except GeneratorExit:
            raise
        except BaseException as error:
            if (yield from _recover(task, error, undo)):
                task.note({"began": time.time()})
                continue
        task.seconds = time.time() - task.started
        task.leave()
        return


def action_of(task: Task) -> Action:
    """What runs the task's node: here, under its timeout if it has one, or on the node's queue."""
    if task.node.queue and (place := task.run.settings.placement):
        return place(task)
    return policies.timed(task) if task.timeout else task.node.action


def called(task: Task, action: Action, argument: Any) -> Job[Any]:
    """The result of the user's code, once the calls that it started have ended. A pause in it stands."""
    try:
        result = yield action, argument, task.context
    except GeneratorExit:
        raise
    except BaseException as error:
        if task.inside:
            yield from task.inside.settle(error, is_refused_answer(task, error))
        raise
    if task.inside:
        yield from task.inside.settle(None)
    return result


def _attempt(task: Task, last_word: bool) -> Job[None]:
    """With the `last_word`, the state that the routers see is the step's result, and is reduced only once."""
    node, run = task.node, task.run
    plan = run.plan
    guard = plan.guard
    if task.writes is None:  # else only its routers failed last time
        action = action_of(task) if node.timeout or node.queue or task.send else node.action
        before = guard.remember(task, task.input) if (run.recorder or plan.strict) and guard else None
        try:  # `called`, written out: a generator more costs a tenth of a plain step
            result = yield action, task.input, task.context
        except BaseException as error:
            result = yield from _raised(task, error)
        else:
            if task.inside:
                yield from task.inside.settle(None)
        task.result = result
        writes, task.goto = node.parse(result, node)
        if task.goto and any(command.graph != Command.PARENT for command in task.sends_up):
            writes, task.goto = node.parse(_addressed(task, result), node)
        if (inside := task.inside) and inside.returned and not task.parent:
            writes = handed_back(task, writes, inside.returned)
        if guard and (type(result) is not dict or not plan.harmless.issuperset(result)):
            guard.inspect_result(task, writes)
        if before and guard:
            guard.check_node(task, before, writes)
        task.writes = [*inside.pushed, *writes] if inside and inside.pushed else writes
    if task.goto and (commands := task.sends_up):
        task.sent_up = task.sent_up or ParentCommand(*commands)
        if not run.parent:
            task.writes, task.goto = None, ()
            raise ParentCommand(*(to_parent(run, command) for command in commands))
    elif node.routers or (plan.validate and "ahead" in (task.notes or ())):
        if task.goto and node.routers:  # an edit or a replay keeps these, and asks the routers again
            task.note({"commanded": len(task.goto)})
        if run.at.edited is None or "ahead" in (task.notes or ()):
            values = plan.keys.apply(task.values, (task,), trial=not last_word)
        else:
            values = written(plan, run.at, (task,), not last_word)
        if plan.validate and run.recorder:
            plan.validate(values, (task,))
        targets: Sequence[Target] = ()
        result = task.result
        chose: Sequence[tuple[str, str]] = ()
        for router in node.routers:
            state = router.view.read(values, run.last_step - task.number)
            if (
                router.sees_result
                and type(state) is dict is type(result)
                and not result.keys() <= state.keys()
            ):
                state = result | state
            before = guard.remember(task, state) if plan.strict and guard else None
            try:
                if run.observers:
                    choice = yield from _observed(task, router, state)
                else:
                    choice = yield router.action, state, task.context
            except BaseException as error:
                choice = yield from _raised(task, error, router, state)
            if task.inside:
                yield from task.inside.settle(None)
            if before and guard:
                guard.check_router(task, router, state, before)
            chosen = routed(plan, node, router, choice)
            targets = [*targets, *chosen] if targets else chosen
            if run.recorder and router.labels:
                chose = [*chose, *labels_in(choice, router.labels)]
        if chose or (task.notes and "chose" in task.notes):
            task.note({"chose": chose})
        task.goto = [*task.goto, *targets] if task.goto else targets
        if last_word:
            task.reduced = values
    if run.is_eager and task.goto and not task.parent:
        _check_declared(task)


def _check_declared(task: Task) -> None:
    try:
        check_targets(task.run.plan.nodes[task.name], task.goto)
    except InvalidUpdateError:
        task.writes, task.goto = None, ()  # the mended node has to choose again
        raise


def _observed(task: Task, router: Router, state: Any) -> Job[Any]:
    job = called(task, router.action, state)
    for observer in task.run.observers:
        job = observer.around_router(task, router, state, job)
    return job


def _raised(task: Task, error: BaseException, router: Router | None = None, state: Any = None) -> Job[Any]:
    """Raises again what a node or router raised, unless a pause stands or it is a Command for this task."""
    if task.inside and not isinstance(error, GeneratorExit):
        yield from task.inside.settle(error, is_refused_answer(task, error))
    if isinstance(error, ParentCommand) and not router:
        return _claimed(task, error)
    if isinstance(error, KeyError) and (guard := task.run.plan.guard):
        guard.explain_missing_key(task, error, state if router else task.input, router)
    try:
        raise error
    finally:
        del error  # its traceback has this frame


def _claimed(task: Task, signal: ParentCommand) -> Any:
    """The commands that a subgraph or the node raised, as the task's result."""
    if task.parent or task.run.plan.has_child_tasks:  # a plain function's result is no update
        raise _passed_on(task, signal)
    task.sent_up = signal
    return _addressed(task, [*signal.commands] if len(signal.commands) > 1 else signal.commands[0])


def _passed_on(task: Task, signal: ParentCommand) -> ParentCommand:
    if not task.parent:
        signal.args = tuple(to_parent(task.run, command) for command in signal.commands)
    return signal


def _addressed(task: Task, result: Any) -> Any:
    """Commands that are for this task's graph lose their address."""
    if isinstance(result, (list, tuple)):
        return [_addressed(task, part) if isinstance(part, Command) else part for part in result]
    return replace(result, graph=None) if result.graph in (task.namespace, task.name) else result


def _recover(task: Task, error: BaseException, undo: Snapshot | None) -> Job[bool]:
    """Note a failure, and say whether the task should run again, as itself or as its handler."""
    if isinstance(error, SelfCancelled):
        cause, error = error.__cause__, NodeCancelledError(task.name)
        error.__cause__ = cause
    task.stop(error)
    note_attempt(task, error)
    if task.node.routers:
        task.goto = task.commanded  # its routers will be asked again, and a `Send` would count twice
    if not isinstance(error, Exception) or isinstance(error, GraphBubbleUp) or is_refused_answer(task, error):
        return False
    try:
        calls = task.inside
        if calls or task.slot in task.run.calls:
            task.calls.forget_replies()
        is_mistake = isinstance(error, _MISTAKES)
        is_retried = not is_mistake and (yield from policies.wait_for_retry(task, error))
        if not is_retried:
            task.fail(error)
            add_note(error, f"During task with name {task.node.name!r} and id {task.id!r}")
            if task.node.handler is None or is_mistake:
                return False
        for snapshot in filter(None, (undo, calls.undo if calls else None)):
            snapshot.restore()
        if is_retried or task.node.handler is None:
            task.start_over()
            return True
        task.run.announce([task])
        task.hand_to(task.node.handler, error)
        task.announced = False
        yield from task.run.record([task.record()])
    except GeneratorExit:
        raise
    except BaseException as interruption:
        task.stop(interruption)
        return False
    return True
