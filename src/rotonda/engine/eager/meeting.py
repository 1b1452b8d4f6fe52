"""Where branches have met, their tasks become checkpoints: one for each depth, all in one commit."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from types import SimpleNamespace
from typing import Any

from rotonda._base.diagnostics import add_note
from rotonda._records import TaskRecord, send_slot
from rotonda.constants import START
from rotonda.engine.drivers import Job
from rotonda.engine.eager.flow import Flow
from rotonda.engine.eager.lineage import Unit, Views, levels
from rotonda.engine.ending import Met, calls_of, commit, given_in
from rotonda.engine.run import Run
from rotonda.engine.state import Values, Writes
from rotonda.engine.task import Task
from rotonda.engine.transition import Position, advance, leading_to
from rotonda.types import Send

_ONLY_AHEAD = ("ahead", "led", "rerouted", "taken_by")


def task_of(run: Run, unit: Unit) -> Task:
    """A node that has finished may have left the graph since."""
    nodes = run.plan.nodes
    node = nodes.get(unit.node) or replace(nodes[START], name=unit.node, edges=(), routers=(), feeds=())
    task = Task(run, node, unit.slot, unit.send, unit.sent)
    task.number += unit.depth - 1
    if record := run.records.get(unit.slot):
        task.restore(record)
    return task


def meet(run: Run, flow: Flow, tasks: Mapping[Unit, Task], unstored: Sequence[Task]) -> Job[None]:
    """Commits the checkpoints. `unstored` are the tasks that ended last."""
    unseen = [unit.node for unit in flow.tips]
    last, at, kept = _lead_up(run, flow, tasks, unstored)
    yield from commit(run, [*dict.fromkeys([*last, *unstored])], Met(at, kept, unseen))


def close_up(run: Run) -> None:
    """For an edit that ends what is under way: all that has finished gets its checkpoints now."""
    flow = run.flow()
    _, at, kept = _lead_up(run, flow, {unit: task_of(run, unit) for unit in flow.finished}, ())
    run.move_to("loop", replace(at, deferred=sorted(flow.waiting)) if flow.open else at, kept)


def reject_writers(flow: Flow, tasks: Mapping[Unit, Task]) -> None:
    """A task whose writes the state could not take runs again, unless others have built on it."""
    built_on = {parent for unit in tasks for parent in unit.parents}
    for unit in flow.finished:
        if unit.refusal is not None and unit not in built_on:
            tasks[unit].reject(unit.refusal)
        elif unit.refusal is not None:
            add_note(
                unit.refusal, f"Others have built on {unit.node!r}. Set the key with update_state() to go on."
            )


def _lead_up(
    run: Run, flow: Flow, tasks: Mapping[Unit, Task], unstored: Sequence[Task]
) -> tuple[list[Task], Position, list[TaskRecord]]:
    """Makes all checkpoints but the last. Returns the tasks that lead to that one, and what it holds."""
    depths, views = [*levels(flow.finished)], Views(run.plan, run.at, flow.root)
    try:
        values = views.applied(views.start, flow.finished)
        if run.plan.validate and run.recorder:
            run.plan.validate(values, flow.finished)
    except Exception:
        reject_writers(flow, tasks)
        raise
    kept = [_as_step(run, level, tasks) if run.recorder else [] for level in depths]
    kept[0] += given_in(run)
    if run.shows([tasks[unit] for unit in flow.finished]):
        run.shown = values
    if len(depths) > 1:  # what cannot be stored is refused before the first checkpoint is made
        run.note([task.record() for task in unstored])
    exact = _edited_keys(run, views, depths)
    after = _position_after(run, flow, values, depths[-1][0].depth)
    try:
        for level, following, records in zip(depths, depths[1:], kept, strict=False):
            ran = [tasks[unit] for unit in level]
            ids = {slot: tasks[unit].id for slot, unit in _slots(following)} if run.recorder else {}
            run.move_to(
                "loop", _position_between(run, ran, following, exact.pop(0)), records, {"task_ids": ids}
            )
            for observer in run.observers:
                observer.passed(run, ran)
    except BaseException:
        if run.recorder:  # with only some of the checkpoints, the deeper tasks would be lost
            run.recorder.touched = False
        raise
    return [tasks[unit] for unit in depths[-1]], after, kept[-1]


def _slots(level: Sequence[Unit]) -> Iterator[tuple[str, Unit]]:
    """Those that the tasks of one depth have in the checkpoint before them."""
    sends = count()
    for unit in level:
        yield (
            (unit.node if unit.sent is None else unit.slot if unit.depth == 1 else send_slot(next(sends))),
            unit,
        )


def _as_step(run: Run, level: Sequence[Unit], tasks: Mapping[Unit, Task]) -> list[TaskRecord]:
    records, calls = [], []
    for slot, unit in _slots(level):
        task = tasks[unit]
        notes: Any = {name: note for name, note in (task.notes or {}).items() if name not in _ONLY_AHEAD}
        if unit.depth > 1:
            notes["follows"] = [tasks[parent].id for parent in unit.parents if parent.depth]
        records.append(replace(task.record(), slot=slot, notes=notes or None))
        calls += [replace(r, call=r.call._replace(root=slot)) for r in calls_of(run, [task]) if r.call]
    return [*records, *calls]


def _edited_keys(run: Run, views: Views, depths: Sequence[Sequence[Unit]]) -> list[Values]:
    """By depth, the keys that an edit took in, once no deeper task's writes are among those."""
    exact: list[Values] = [{} for _ in depths]
    if edited := run.at.edited:
        deepest = {
            key: number
            for number, level in enumerate(depths)
            for unit in level
            for key in ((unit.record and unit.record.notes) or {}).get("overruled", ())
        }
        values = views.start
        for number, level in enumerate(depths):
            stored = run.plan.keys.stored(values := views.applied(values, level))
            exact[number] = {k: stored[k] for k in edited if k in stored and deepest.get(k, 0) <= number}
    return exact


def _position_between(run: Run, ran: Sequence[Task], following: Sequence[Unit], exact: Values) -> Position:
    """A node that has been reached and runs at a later depth is kept like a deferred one."""
    plan, values = run.plan, run.at.values
    with suppress(Exception):  # an edit may have removed what these writes build on
        values = plan.keys.apply(values, [_before_edits(task) for task in ran], trial=True)
    stand_ins: list[Any] = [
        SimpleNamespace(node=task.node, name=task.name, slot="" if task.send else task.name, goto=task.goto)
        for task in ran
        if task.name in plan.nodes
    ]
    at = advance(plan, run.at, stand_ins, plan.keys.replaced(values, exact))
    names = [unit.node for unit in following if unit.sent is None]
    sends = [unit.send or Send(unit.node, None) for unit in following if unit.sent is not None]
    reached = {to for to in [*at.next, *at.deferred] if isinstance(to, str)}
    return replace(at, next=[*sends, *names], deferred=sorted(reached.difference(names)))


def _before_edits(task: Task) -> Writes:
    """What an edit took in of a task's writes shows from that task's depth on, and what it replaced never does."""
    overruled, keys = (task.notes or {}).get("overruled", ()), task.run.plan.keys
    return Writes(
        task.name, [w for w in task.writes or () if w[0] not in overruled or keys.accumulates(w[0])]
    )


def _position_after(run: Run, flow: Flow, values: Values, depth: int) -> Position:
    """A node that a shallower task led to stays reached, if an edit makes the deepest ones choose again."""
    at = leading_to(run.plan, Position(values, (), flow.joins, flow.waiting, flow.visits), flow.upcoming)
    at.deferred = sorted({*at.deferred, *flow.reached_before(depth)})
    return at
