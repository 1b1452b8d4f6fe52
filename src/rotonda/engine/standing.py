"""A stored checkpoint with the records of its step: where it stands, what it shows, and how an edit applies."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

from rotonda._records import Saved, TaskRecord, Write
from rotonda.constants import START
from rotonda.engine.eager.lineage import started
from rotonda.engine.opening import parts_of, stand_at_nothing
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run, edits_in
from rotonda.engine.state import Values, Writer, Writes
from rotonda.engine.transition import (
    NONE,
    Position,
    due,
    rejoined,
    standing_writes,
    with_more,
    written,
)
from rotonda.engine.versions import upgrade
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan

EDITED = ":edited"  # the slot of the step's one record of that kind

_CARRIED_MARKS = (
    "origin",
    "rewind",
    "run_began",
    "run_limits",
    "thread_limits",
    "span",
    "escalated",
    "requesters",
)


def stand_at(run: Run, saved: Saved | None) -> None:
    """Make `saved` the run's checkpoint, or an empty state. The recursion limit counts from there."""
    if saved is None:
        stand_at_nothing(run)
        run.set_schedule(run.graph.is_eager)
        return
    placed = _placed(run.plan, saved) if saved.step.marks.get("by_position") and not saved.closed else saved
    saved = upgrade(run.plan, placed)
    step = run.step = saved.step
    if saved is not placed:
        run.resumption.upgraded = step
    run.number, run.at = step.number, position_of(run.plan, saved)
    run.last_step = step.number + 2 + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
    run.records, run.calls = {}, {}
    run.set_schedule(bool(step.marks.get("eager")) if step.next else run.graph.is_eager)
    if not saved.closed:
        run.remember([*saved.tasks.values()])
        if step.next and isinstance(first := step.next[0], Send) and first.node == START:
            record = run.records.get(START) or TaskRecord(START, START)
            if record.writes is None:  # an input comes before any edit, as a finished task's writes do
                writes, goto = parts_of(first.arg)
                run.remember([replace(record, writes=writes, goto=goto)])
    kept: Any = step.marks
    names = ("seen", "replied", *(() if run.parent else _CARRIED_MARKS))
    if run.recorder and (carried := {name: kept[name] for name in names if name in kept}):
        run.mark(carried)  # type: ignore[arg-type]


def mark_replies(run: Run, writes: Iterable[Write]) -> None:
    """A Command or a Send may still lead to a tool call that an edit has answered in the tool's place."""
    items = (item for _, value in writes for item in (value if isinstance(value, list) else [value]))
    if replied := {each for each in map(answered_call, items) if isinstance(each, str)}:
        run.mark({"replied": sorted(replied.union(run.marks.get("replied", ())))})


def answered_call(item: Any) -> Any:
    """The id of the tool call that a message or its dict replies to, or None."""
    return item.get("tool_call_id") if isinstance(item, dict) else getattr(item, "tool_call_id", None)


def _placed(plan: Plan, saved: Saved) -> Saved:
    """Each task notes the position that the ids of its calls were derived from, and takes it along from now on."""
    tasks = dict(saved.tasks)
    for slot, node, _, _ in due(plan, saved.step.next):
        record = tasks.get(slot) or TaskRecord(slot, node)
        tasks[slot] = replace(record, notes={"place": [saved.step.id, slot], **(record.notes or {})})
    return saved._replace(tasks=tasks)


def position_of(plan: Plan, saved: Saved) -> Position:
    """With the Commands that callers gave at the checkpoint."""
    step = saved.step
    joins = step.joins and rejoined(plan, step.joins)
    at = Position(
        plan.keys.restore(step.values), step.next, joins, step.deferred, step.marks.get("visits", NONE)
    )
    if saved.tasks:
        edited = None if saved.closed else saved.tasks.get(EDITED)
        at.edited = dict(edited.writes or ()) if edited else None
        for command in commands_in(saved.tasks):
            at.values, at.next = _seen_after(plan, at, [command], at.edited), with_more(at.next, command.goto)
    return at


def commands_in(records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    given = [record for record in records.values() if record.kind == "command"]
    return sorted(given, key=lambda record: (len(record.slot), record.slot))


def _depth(record: TaskRecord) -> int:
    return record.notes["ahead"]["depth"] if record.notes and "ahead" in record.notes else 1


def finished(plan: Plan, at: Position, records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    return [record for record in started(plan, at.next, records) if record.done]


def shown(plan: Plan, at: Position, done: Sequence[TaskRecord]) -> Values:
    """The state with what the finished tasks of an unfinished step wrote. Writes that clash are left out."""
    for _, level in groupby(done, _depth):
        with suppress(Exception):
            values = written(plan, at, [replace(record) for record in level], trial=True)
            at = replace(at, values=values, edited=None if at.edited is None else {})
    return at.values


def edited(
    plan: Plan, at: Position, records: Mapping[str, TaskRecord], edit: Sequence[Writer], is_step: bool = False
) -> tuple[Position, list[TaskRecord]]:
    """A step that is under way after an edit, and the records that change with it.

    The edit applies after the writes of the tasks that have finished, so it takes in or replaces theirs to the same
    keys. The other tasks go on seeing the state without those writes.
    """
    keys = plan.keys
    touched = {key for writer in edit for key, _ in writer.writes or ()}
    touched.update((touched and at.edited) or ())
    earlier = [
        (record, own)
        for record in started(plan, at.next, records)
        if (own := [write for write in standing_writes(record).writes or () if write[0] in touched])
    ]
    if not earlier and not at.edited:
        return replace(at, values=keys.apply(at.values, edit, is_step=is_step)), []
    before, taken = keys.replaced(at.values, at.edited or {}), {*(at.edited or ())}
    for _, level in groupby(earlier, lambda each: _depth(each[0])):
        added = [Writes(record.node, [w for w in own if keys.accumulates(w[0])]) for record, own in level]
        before = keys.apply(before, added, trial=True, is_step=False)
        taken.update(key for writer in added for key, _ in writer.writes or ())
    after = keys.stored(keys.apply(before, edit, trial=True, is_step=False))
    values = {key: after[key] for key in sorted(taken) if key in after}
    number = len(edits_in(records)) + 1
    changed = [_overruled(record, {key for key, _ in own}, number) for record, own in earlier]
    changed.append(TaskRecord(EDITED, START, [*values.items()], done=True, kind="edited"))
    return replace(at, values=_seen_after(plan, at, edit, values), edited=values), changed


def taken_in(run: Run, slot: str, edit: int) -> list[Write]:
    """What other eager branches had added to the keys of that edit. The task sees it from then on.

    Messages are left out: they are told apart by their ids, and must not come between a tool call and its reply.
    """
    keys = run.plan.keys
    records = started(run.plan, run.at.next, run.records) if run.has_branches else []
    seen = {slot}
    for record in reversed(records):
        if record.slot in seen and record.notes and "ahead" in record.notes:
            seen.update(record.notes["ahead"]["after"])
    return [
        (key, value)
        for record in records
        if record.slot not in seen and (taken := (record.notes or {}).get("taken_by"))
        for key, value in record.writes or ()
        if taken.get(key) == edit and keys.accumulates(key) and key not in keys.conversations
    ]


def _seen_after(plan: Plan, at: Position, edit: Sequence[Writer], taken: Mapping[str, Any] | None) -> Values:
    """An edit may remove what a finished task added. The others then see the key with that task's writes."""
    keys, values = plan.keys, at.values
    if not taken:
        return keys.apply(values, edit, is_step=False)
    try:
        return keys.apply(
            values, [Writes(each.name, each.writes) for each in edit], trial=True, is_step=False
        )
    except Exception:
        others = [Writes(each.name, [w for w in each.writes or () if w[0] not in taken]) for each in edit]
        return keys.replaced(keys.apply(values, others, is_step=False), taken)


def _overruled(record: TaskRecord, keys: Collection[str], edit: int) -> TaskRecord:
    notes = record.notes or {}
    if "ahead" in notes:
        notes = notes | {"taken_by": {**notes.get("taken_by", {}), **dict.fromkeys(keys, edit)}}
    return replace(record, notes=notes | {"overruled": sorted({*notes.get("overruled", ()), *keys})})
