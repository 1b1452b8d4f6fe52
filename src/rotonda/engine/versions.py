"""Upgrading a checkpoint that an earlier version of the graph wrote."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from rotonda._base.copies import detached, equal
from rotonda._base.diagnostics import add_note, brief
from rotonda._records import Marks, Saved, Target, TaskRecord
from rotonda.constants import START
from rotonda.engine.eager.lineage import started
from rotonda.engine.transition import due, standing_writes, with_more
from rotonda.errors import GraphVersionError
from rotonda.types import Migration, Send

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan

Version = int | str
Migrations = Mapping[Any, Migration | Callable[[dict[str, Any]], Mapping[str, Any]]]


def rank(version: Version | None) -> tuple[int, ...]:
    """Versions are ordered, so that a worker can tell a thread that is too new for it. None is the oldest."""
    if version is None:
        return ()
    if not re.fullmatch(r"v?[0-9]+([.-][0-9]+)*", str(version)):
        raise ValueError(
            f"A graph's version must be numbers that grow, such as 3, '1.4' or '2026-03-01', not {version!r}."
        )
    return tuple(map(int, re.findall("[0-9]+", str(version))))


@dataclass(frozen=True, slots=True)
class Versions:
    current: str
    migrations: Sequence[tuple[tuple[int, ...], Migration]]  # oldest first

    @classmethod
    def of(cls, version: Version | None, migrations: Migrations | None) -> Versions | None:
        current = rank(version)
        ranked = [
            (rank(target), given if isinstance(given, Migration) else Migration(state=given))
            for target, given in (migrations or {}).items()
        ]
        if any(target > current for target, _ in ranked):
            raise ValueError(
                f"The graph's version is {version!r}, and it has a migration to a later one. Each key of "
                "migrations= is the version that it upgrades to; give the latest as version=."
            )
        return None if version is None else cls(str(version), sorted(ranked, key=lambda entry: entry[0]))

    def current_name(self, node: str) -> str:
        for _, migration in self.migrations:
            node = migration.nodes.get(node, node)
        return node

    def former_names(self, node: str) -> set[str]:
        renamed = (old for _, migration in self.migrations for old in migration.nodes)
        return {old for old in renamed if self.current_name(old) == node}


def upgrade(plan: Plan, saved: Saved) -> Saved:
    """`saved` as this version of the graph needs it, or itself if nothing changes. Nothing is written."""
    stored, versions = saved.step.marks.get("version"), plan.versions
    current = versions.current if versions else None
    if stored == current:
        return saved
    if rank(stored) > rank(current):
        error = GraphVersionError(
            f"Thread {saved.thread_id!r} was last run by version {stored} of the graph, and this is "
            f"{f'version {current}' if current else 'one with no version'}. Run it with the newer code, "
            "or compile this graph with a version= that is at least as high."
        )
        error._is_too_new = True
        raise error
    for target, migration in versions.migrations if versions else ():
        if target > rank(stored):
            saved = _renamed(plan, saved, migration.nodes) if migration.nodes else saved
            saved = _restated(plan, saved, migration.state, target) if migration.state else saved
    return saved


def _renamed(plan: Plan, saved: Saved, names: Mapping[str, str]) -> Saved:
    """A renamed task keeps its id and its subgraph's namespace, and so its pause and its progress."""

    def name(old: str) -> str:
        before, handler, node = old.rpartition("__error_handler__")
        return before + handler + names.get(node, node)

    def target(old: Target) -> Target:
        return name(old) if isinstance(old, str) else Send(name(old.node), old.arg, timeout=old.timeout)

    step = saved.step
    slots = {
        task.slot: task.slot if task.index is not None else name(task.slot) for task in due(plan, step.next)
    }

    def record(old: TaskRecord) -> TaskRecord:
        call = old.call and old.call._replace(root=slots.get(old.call.root, old.call.root))
        node = name(old.node) if old.kind in ("node", "update") else old.node
        notes = old.notes.copy() if old.notes else None
        if notes and (ahead := notes.get("ahead")):
            after = [slots.get(slot, slot) for slot in ahead["after"]]
            notes["ahead"] = ahead | {"node": name(ahead["node"]), "after": after}
        if notes and "led" in notes:
            notes["led"] = [*map(name, notes["led"])]
        goto = [*map(target, old.goto)]
        return replace(old, slot=slots.get(old.slot, old.slot), node=node, goto=goto, call=call, notes=notes)

    known_as = {slots[task.slot]: step.known_as(task.slot, task.node) for task in due(plan, step.next)}
    for slot, each in saved.tasks.items():
        if slot not in slots and each.notes and "ahead" in each.notes:
            known_as[slot] = step.known_as(slot, each.notes["ahead"]["node"])
    joins = {}
    for join, arrived in step.joins.items():
        sources, _, end = join.rpartition(":")
        joins[f"{sources}:{name(end)}"] = [*map(name, arrived)]
    marks: Marks = {
        **step.marks,
        "task_ids": {
            **step.marks.get("task_ids", {}),
            **{new: step.task_id(old) for old, new in slots.items()},
        },
        "known_as": known_as,
    }
    if visits := marks.get("visits"):
        marks["visits"] = {name(node): count for node, count in visits.items()}
    step = replace(
        step,
        next=with_more([], [*map(target, step.next)]),
        joins=joins,
        deferred=[*map(name, step.deferred)],
        ran=[*map(record, step.ran)],
        marks=marks,
    )
    return saved._replace(step=step, tasks={new.slot: new for new in map(record, saved.tasks.values())})


def _restated(plan: Plan, saved: Saved, migrate: Callable[[Any], Any], target: tuple[int, ...]) -> Saved:
    """Writes that wait for their step have the old shape, so they join the state before it is migrated.

    A key that the migration leaves alone stays as it was, since unfinished tasks were not given those writes.
    """
    step, tasks = saved.step, dict(saved.tasks)
    keys, scheduled = plan.keys, list(step.next)
    commands = sorted((r for r in tasks.values() if r.kind == "command"), key=lambda r: (len(r.slot), r.slot))
    waiting = [] if saved.closed else [record for record in started(plan, step.next, tasks) if record.writes]
    if scheduled and isinstance(first := scheduled[0], Send) and first.node == START:
        written = [write for write in first.arg if not write[0].startswith(":")]
        waiting = [TaskRecord(START, START, written), *(record for record in waiting if record.slot != START)]
        scheduled[0] = Send(START, [write for write in first.arg if write[0].startswith(":")])
    values = keys.restore(step.values)
    joined = [*commands, *(r for r in tasks.values() if r.kind == "edited" and not saved.closed), *waiting]
    for record in joined:
        if record.kind == "edited":
            values = keys.replaced(values, dict(record.writes or ()))
        else:
            values = keys.apply(values, [standing_writes(record)], trial=True, is_step=False)
    pending = {key for record in joined if record.slot != START for key, _ in record.writes or ()}
    pending -= {key for record in joined if record.slot == START for key, _ in record.writes or ()}
    before = keys.stored(values)
    state = {key: detached(value) if key in pending else value for key, value in before.items()}
    where = f"the migration of thread {saved.thread_id!r} to version {'.'.join(map(str, target))}"
    try:
        migrated = migrate(state)
    except Exception as error:
        add_note(error, f"During {where}. The thread is unchanged.")
        raise
    if not isinstance(migrated, Mapping):
        raise GraphVersionError(
            f"Expected the whole state as a dict from {where}, and got {brief(migrated)}."
        )
    same = {key for key in pending & before.keys() & migrated.keys() if equal(migrated[key], before[key])}
    for record in (tasks[each.slot] for each in joined if each.slot in tasks):
        tasks[record.slot] = replace(record, writes=[w for w in record.writes or () if w[0] in same])
    values = {key: value for key, value in migrated.items() if key not in same}
    values.update((key, step.values[key]) for key in same if key in step.values)
    return saved._replace(step=replace(step, values=values, next=scheduled), tasks=tasks)
