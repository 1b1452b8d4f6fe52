"""A recorded step under today's routers, reducers and edges. Only chosen nodes run, and nothing is written."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from rotonda._base.copies import detached
from rotonda._records import CALLS, Saved, Step, Target, TaskRecord
from rotonda.constants import START
from rotonda.engine.drivers import Job
from rotonda.engine.perform import perform
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.script import NoResult, Script
from rotonda.engine.standing import stand_at
from rotonda.engine.state import Values
from rotonda.engine.task import Task
from rotonda.engine.transition import Due, Position, advance, due, in_write_order, names_of, written
from rotonda.types import Send

NOT_RECORDED = object()  # what a Command's Send carried


class NewQuestion(Exception):
    """A replayed task asks what nobody answered."""

    def __init__(self, task: Task, asked: Sequence[Any]) -> None:
        self.node, self.new, self.old = task.name, task.pauses[0].value, asked


def stand_before(run: Run, before: Saved, after: Step, chosen: Collection[str]) -> None:
    """Put a run with no recorder where a step began, with the results that led to `after`."""
    keys = {key for task in after.ran if task.kind not in CALLS for key, _ in task.writes or ()}
    keys.update(run.plan.keys.channels)
    nodes = {task.node for task in after.ran if task.kind == "node"}
    # What a node changed in place is part of its result, though no write says so.
    in_place = {key: value for key, value in after.values.items() if key not in keys}
    if not nodes.isdisjoint(chosen):
        in_place = {} if nodes.issubset(chosen) else detached(in_place)
    step = replace(before.step, values={**before.step.values, **in_place})
    stand_at(run, before._replace(step=step, tasks={task.slot: task for task in after.ran}, closed=False))
    run.last_step = run.number + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)


class Redo:
    """`around` are the records of the tasks that the step's graph was called by, which hold its answers."""

    def __init__(
        self,
        run: Run,
        script: Script,
        chosen: Collection[str],
        around: Sequence[TaskRecord],
        former_routes: Collection[tuple[str, str]],  # the conditional edges that the graph has lost since
        eager: Sequence[tuple[Due, Values]] | None,  # under that schedule: the tasks, with the state of each
    ) -> None:
        self._run, self._script, self._chosen = run, script, chosen
        self._around, self._former_routes = around, former_routes
        self._eager = eager
        self._seen = {each.slot: values for each, values in eager or ()}
        self.tasks: list[Task] = []
        self.ran: list[Task] = []  # those whose node ran
        self.skipped = 0  # chosen tasks whose recorded result had to stand
        run.settings.script, run.is_visit = script, True
        run.watch(script)

    def job(self, is_unfinished: bool) -> Job[Position]:
        """Where the step leads now. Of one that `is_unfinished`, only the chosen tasks that failed are run."""
        run, plan = self._run, self._run.plan
        scheduled = (
            in_write_order(due(plan, run.at.next)) if self._eager is None else [t for t, _ in self._eager]
        )
        if gone := [each.node for each in scheduled if each.node not in plan.nodes]:
            raise LookupError(f"The graph no longer has the node {gone[0]!r}.")
        if is_unfinished:
            failed = {slot for slot, record in run.records.items() if record.error and not record.done}
            scheduled = [each for each in scheduled if each.slot in failed and each.node in self._chosen]
        run.tasks = self.tasks = [self._task(each, self._is_to_run(each)) for each in scheduled]
        for place, task in enumerate(self.tasks):
            runs = task.writes is None
            yield from perform(task)  # one that has its writes runs only its routers
            if runs and isinstance(self._script.cuts.get(task.slot, task.failure), NoResult):
                self._script.cuts.pop(task.slot, None)
                self.skipped, runs = self.skipped + 1, False
                self.tasks[place] = task = self._task(scheduled[place], False)
                yield from perform(task)
            if task.slot in self._script.cuts:
                raise self._script.cuts[task.slot]
            if task.failure is not None:
                raise task.failure
            if not (task.done or is_unfinished):
                raise NewQuestion(task, [pause.value for pause in run.records[task.slot].pauses])
            self.ran += [task] * runs
        run.tasks = ()  # so that the state is freed without the garbage collector
        if is_unfinished:
            return run.at
        return advance(plan, run.at, self.tasks, written(plan, run.at, self.tasks, trial=True))

    def _is_to_run(self, each: Due) -> bool:
        """Not a task that its error handler or the cache took over, or one that had finished before an edit."""
        if each.node not in self._chosen:
            return False
        record, step = self._run.records[each.slot], self._run.step
        is_before_edit = step and step.source == "update" and record.started < step.created
        notes = record.notes or {}
        if record.node != each.node or is_before_edit or notes.get("overruled") or notes.get("cached"):
            self.skipped += 1
            return False
        return True

    def _task(self, each: Due, runs: bool) -> Task:
        plan, record = self._run.plan, self._run.records[each.slot]
        task = Task(self._run, plan.nodes[each.node], each.slot, each.send, each.index)
        task.values = self._seen.get(each.slot, task.values)
        if not runs:
            task.restore(record)
            task.writes = [write for write in record.writes or () if write[0] in plan.keys.writable]
            task.goto = _commanded(task, record, self._former_routes)
        task.node = replace(task.node, retry=(), cache=None, handler=None)
        for holder in (record, *self._around):
            if holder.answers:
                _give_answers(task, holder)
        return task


def _give_answers(task: Task, holder: TaskRecord) -> None:
    """The task sees its state as it last did, so the edits before then are none to it."""
    own, notes = task.notes or {}, holder.notes or {}
    task.answers = {**(task.answers or {}), **(holder.answers or {})}
    task.earlier = {**task.earlier, **{pause.id: pause for pause in holder.pauses}}
    asked = {name: each | {"edits": 0, "changes": 0} for name, each in notes.get("asked", {}).items()}
    signed = {**own.get("answers", {}), **notes.get("answers", {})}
    task.note({"asked": {**own.get("asked", {}), **asked}, "answers": signed, "replaced": 0})


def _commanded(task: Task, record: TaskRecord, former_routes: Collection[tuple[str, str]]) -> list[Target]:
    """A record lists the targets of the node's own Commands, and then those of its routers."""
    count = (record.notes or {}).get("commanded")
    if count is not None or task.node.routers:
        targets = record.goto[: count or 0]
    elif task.node.edges or task.node.ends or task.name == START:  # these may have taken a router's place
        targets = [to for to in record.goto if (task.name, *names_of([to])) not in former_routes]
    else:
        targets = record.goto
    return [to if isinstance(to, str) else Send(to.node, NOT_RECORDED) for to in targets]
