"""The step loop: run the scheduled tasks, apply their writes, route, commit, and go round again."""

from __future__ import annotations

from collections.abc import Sequence

from rotonda._base.diagnostics import add_note
from rotonda._records import Write
from rotonda.constants import START
from rotonda.engine import _in_place, _loops
from rotonda.engine._failures import with_short_traceback
from rotonda.engine._jobs import FLUSH, Job
from rotonda.engine._perform import perform
from rotonda.engine._run import DEFAULT_RECURSION_LIMIT, GOTO, Run
from rotonda.engine._salvage import salvage
from rotonda.engine._schedule import Schedule, advance, slot_of, slots
from rotonda.engine._state import Values
from rotonda.engine._task import Task
from rotonda.engine._together import run_together
from rotonda.errors import GraphDrained, GraphInterrupt


def execute(run: Run, opening: Job[None]) -> Job[None]:
    """Take the input, as `opening` does, and run the steps."""
    try:
        yield from opening
        recent: list[Schedule] = []
        watched_from = run.last_step - _loops.WATCHED_STEPS
        while run.pauses is None:
            if run.outbox and run.outbox.events and run.input is None:
                yield FLUSH
            if run.number >= watched_from:
                _near_the_limit(run, recent)
            if not run.schedule.next:
                break

            tasks = _make_tasks(run)
            if run.observers:
                yield from _announce_start(run, tasks)
            todo = [task for task in tasks if not task.done] if run.records else tasks
            alone = len(tasks) == 1
            if len(todo) == 1 and (not (run.live or run.graph.step_timeout) or todo[0].name == START):
                yield from perform(todo[0], alone)
                if todo[0].failure is not None:  # an exception may be falsy
                    raise todo[0].failure
            elif todo:
                yield from run_together(run, todo, alone)

            if not alone:  # writes apply by node name, then in the order sent
                tasks = sorted(tasks, key=lambda task: task.slot[0] == ":")
            if tasks[0].paused or (not alone and any(task.paused for task in tasks)):
                yield from _pause(run, tasks)
            else:
                yield from _commit(run, tasks)
        if run.recorder:
            yield from run.recorder.close("done") if run.recorder.touched else run.recorder.release()
    except GeneratorExit:
        raise
    except BaseException as error:
        yield from salvage(run, error)
        if isinstance(error, Exception) and any(task.failure is error for task in run.tasks):
            raise with_short_traceback(error)  # noqa: B904
        raise
    finally:
        run.ended = True
    if run.pauses is not None and run.parent:
        signal = (run.parent.trunk or run.parent).signal = GraphInterrupt(tuple(run.pauses))
        raise signal


def _make_tasks(run: Run) -> list[Task]:
    """The tasks of the next step. Raises if the run may not take one."""
    scheduled, nodes = run.schedule.next, run.plan.nodes
    if run.visits:
        _loops.check_visits(run.plan, run.visits, run.schedule)
    if len(scheduled) > 1:
        tasks = [Task(run, nodes[node], slot, send) for slot, node, send in slots(run.plan, scheduled)]
    elif isinstance(only := scheduled[0], str):
        tasks = [Task(run, nodes[only], only, None)]
    else:
        tasks = [Task(run, nodes[only.node], slot_of(run.plan, 0, only), only)]
    if run.continuing:
        for task in tasks:
            task.retrying = True
            if record := run.records.get(task.slot):
                task.restore(record)
    run.tasks, first = tasks, tasks[0]
    if first.name == START:
        if first.send and first.writes is None:
            _hand_over_input(first, first.send.arg)
    elif run.control.drain_reason is not None:
        raise GraphDrained(run.control.drain_reason)
    if run.parent:
        run.check_wanted()
    return tasks


def _hand_over_input(task: Task, writes: Sequence[Write]) -> None:
    task.result, task.writes = task.run.input, writes
    if writes and writes[-1][0] == GOTO:
        task.writes, task.goto = writes[:-1], writes[-1][1]


def _announce_start(run: Run, tasks: Sequence[Task]) -> Job[None]:
    for task in tasks:
        for observer in run.observers:
            observer.task_scheduled(task)
    run.announce([task for task in tasks if task.done])
    if run.outbox and run.outbox.events and tasks[0].name != START:
        yield FLUSH


def _commit(run: Run, tasks: Sequence[Task]) -> Job[None]:
    plan, values = run.plan, tasks[0].reduced
    if values is None:
        values = _apply(run, tasks)
    schedule = advance(plan, run.schedule, tasks)
    if plan.has_caps:
        run.visits = _loops.counted(plan, run.visits, tasks)
        schedule = _loops.diverted(plan, run.visits, schedule)
    if not schedule.next and plan.keys.channels:
        plan.keys.finish(values)
    at_breakpoint = (run.break_before or run.break_after) and run.is_breakpoint(tasks, schedule)
    if recorder := run.recorder:
        ran = [task.record() for task in tasks]
        if run.records:
            taken = {task.slot for task in tasks}
            ran += [record for slot, record in run.records.items() if slot not in taken]
        run.move_to("loop", values, schedule, ran, {"breakpoint": True} if at_breakpoint else None)
        if not schedule.next:
            yield from recorder.close("done")
        elif at_breakpoint:
            yield from recorder.close("interrupted")
        else:
            yield from recorder.save()
        if recorder.changed:
            _in_place.check_step(tasks, ran, recorder.changed)
    else:
        run.move_to("loop", values, schedule)
    if run.shows(tasks):
        run.shown = values
    if run.observers:
        run.announce(tasks)
        for observer in run.observers:
            observer.stepped(run, tasks)
    if at_breakpoint:
        run.stop_at_breakpoint()


def _apply(run: Run, tasks: Sequence[Task]) -> Values:
    try:
        return run.plan.keys.apply(run.values, tasks)
    except Exception as error:
        if run.recorder:
            add_note(error, f"Thread {run.thread_id!r} is unchanged since step {run.number}.")
        raise


def _pause(run: Run, tasks: Sequence[Task]) -> Job[None]:
    finished = [task for task in tasks if task.done]
    pauses = [*{pause.id: pause for task in run.tasks if task.paused for pause in task.pauses}.values()]
    if run.shows(finished):
        run.shown = run.plan.keys.apply(run.values, finished, trial=True)
    elif run.shown is None and pauses and not run.output.bare:
        run.shown = run.values
    if run.recorder:
        run.note([task for task in tasks if task.paused or not task.announced])
        yield from run.recorder.close("interrupted", pauses)
    run.announce(finished)
    run.pauses = pauses
    for observer in run.observers:
        observer.paused(run, [task for task in run.tasks if task.paused])


def _near_the_limit(run: Run, recent: list[Schedule]) -> None:
    recent.append(run.schedule)
    if run.number >= run.last_step:
        raise _loops.out_of_steps(run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT), recent)
