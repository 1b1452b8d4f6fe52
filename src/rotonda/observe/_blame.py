"""Who last set a key."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rotonda._records import TaskRecord
from rotonda._secrets import mask
from rotonda.checkpoint._face import Stored
from rotonda.observe._history import At, History
from rotonda.observe._rows import Rows, changed_keys
from rotonda.observe._trail import kind_of


@dataclass(frozen=True, slots=True)
class Blame:
    """The step that set a key."""

    key: str
    namespace: str
    checkpoint_id: str
    step: int
    created_at: float  # Unix time
    node: str  # the last writer; one in a subgraph is named `outer|inner`
    nodes: tuple[str, ...]  # those that wrote it or, if it changed in place, all that ran
    how: str  # "node", "input", "update" (by a caller), "in place", or "pruned" (before what is kept)
    writes: tuple[Any, ...]  # what the nodes returned for it, before any reducer
    previous: Any
    value: Any
    inner: Blame | None  # the step of a subgraph that it came from


def blame(
    source: Any,
    thread_id: str,
    key: str,
    at: At = None,
    *,
    namespace: str = "",
    before: str | None = None,
    reveal: bool = False,
) -> Blame | None:
    """The last step up to `at` that wrote or changed `key`, or None if none did.

    With `before=found.checkpoint_id` it gives the time before that. A key that only a subgraph has is
    found there, and the values are then in `inner`.
    """
    if at is not None and before is not None:
        raise ValueError("Give at= or before=, and not both.")
    history = History(source, thread_id, reveal)
    rows, first = history.find(before or at, namespace)
    return _search(history, rows, islice(rows.lineage(first), 1 if before else 0, None), key, not before)


def _search(history: History, rows: Rows, walk: Iterator[Stored], key: str, at_tip: bool) -> Blame | None:
    for stored in walk:
        if at_tip and key not in stored.inline:  # a subgraph may be under way
            for task in rows.started_from(stored):
                if inner := _inside(history, rows, stored, None, task, key):
                    return _found(history, rows, stored, key, [task], "node", inner)
        at_tip = False
        if found := _in_step(history, rows, stored, key):
            return found
    return None


def _in_step(history: History, rows: Rows, stored: Stored, key: str) -> Blame | None:
    ran, parent = rows.ran(stored), rows.get(stored.row.parent_id)
    changed = key in changed_keys(stored, parent)
    writers: list[TaskRecord] = []
    inner = None
    # A caller's Command applies before the step's own tasks.
    for task in sorted(ran, key=lambda task: task.kind != "command"):
        wrote = any(name == key for name, _ in task.writes or ())
        if not wrote and key in stored.inline:
            continue
        within = _inside(history, rows, parent or stored, stored, task, key)
        # A subgraph returns its whole state, so it also writes the keys that it only passed along.
        passed_along = not changed and any(history.calls(rows.namespace, parent or stored, stored, task))
        if within or (wrote and not passed_along):
            writers.append(task)
            inner = within
    if writers:
        return _found(history, rows, stored, key, writers, kind_of(writers[-1]), inner)
    if not changed or (parent is None and stored.number < 0):  # a reducer's starting value
        return None
    if parent is None or stored.number > parent.number + 1:
        return _found(history, rows, stored, key, [], "pruned", None)
    return _found(history, rows, stored, key, ran, "in place", None)


def _inside(
    history: History, rows: Rows, start: Stored, end: Stored | None, task: TaskRecord, key: str
) -> Blame | None:
    for call in reversed([*history.calls(rows.namespace, start, end, task)]):
        found = _search(history, call.rows, call.lineage(), key, at_tip=end is None)
        if found and found.how != "input":
            return found
    return None


def _found(
    history: History,
    rows: Rows,
    stored: Stored,
    key: str,
    writers: list[TaskRecord],
    how: str,
    inner: Blame | None,
) -> Blame:
    parent, saved = rows.get(stored.row.parent_id), rows.load(stored)
    records = {task.slot: task for task in saved.step.ran} if saved else {}
    written = [records[task.slot].writes or () for task in writers if task.slot in records]
    secret, last = history.secret(stored), writers[-1].node if writers else ""
    return Blame(
        key,
        rows.namespace,
        stored.row.id,
        stored.number,
        stored.created,
        f"{last}|{inner.node}" if inner else last,
        tuple(task.node for task in writers),
        how,
        tuple(mask({key: value}, secret)[key] for writes in written for name, value in writes if name == key),
        history.state(rows, parent).values.get(key) if parent else None,
        mask(saved.step.values, secret).get(key) if saved else None,
        inner,
    )
