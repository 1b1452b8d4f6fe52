"""Stored checkpoints, walked from child to parent without decoding their state."""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import Any

from rotonda._records import Saved, TaskRecord, send_slot
from rotonda.checkpoint._face import LINK, Ledger, Stored, decode_task, task_label, unpack
from rotonda.checkpoint.backend import CheckpointRow, TaskRow

_SHOWN = ("node", "command", "update", "task")
WITH_CALLS = (*_SHOWN, "tool", "model")
_FIRST_PAGE, _LARGEST_PAGE = 8, 512


class Rows:
    """One namespace of one thread. It holds one page of rows, so a walk costs what it passes."""

    def __init__(self, ledger: Ledger, thread_id: str, namespace: str) -> None:
        self.namespace = namespace
        self._ledger = ledger
        self._at = thread_id, namespace
        self._frames = ledger.frames(thread_id)
        self._page: dict[str, CheckpointRow] = {}
        self._tasks: dict[str, list[TaskRow]] | None = None  # of the page, once somebody asks
        self._size = _FIRST_PAGE

    def get(self, checkpoint_id: str | None) -> Stored | None:
        if checkpoint_id is None:
            return None
        if checkpoint_id not in self._page:
            self._turn_to(checkpoint_id + "!")  # sorts just after the id
        row = self._page.get(checkpoint_id)
        return Stored(row, self._frames) if row else None

    def newest_first(self, before: str | None = None) -> Iterator[Stored]:
        """Every checkpoint, on whatever branch."""
        while rows := self._turn_to(before):
            yield from (Stored(row, self._frames) for row in rows)
            before = rows[-1].id

    def lineage(self, stored: Stored | None) -> Iterator[Stored]:
        """A checkpoint and its ancestors, as far as they have been kept."""
        while stored:
            yield stored
            stored = self.get(stored.row.parent_id)

    def _turn_to(self, before: str | None) -> list[CheckpointRow]:
        rows = self._ledger.backend.older(*self._at, before, self._size)
        # Pages grow while a walk goes straight on, and start small again after a jump over a fork.
        is_straight = not (rows and self._page) or any(r.parent_id == rows[0].id for r in self._page.values())
        self._size = min(self._size * 4, _LARGEST_PAGE) if is_straight else _FIRST_PAGE
        self._page, self._tasks = {row.id: row for row in rows}, None
        return rows

    def ran(self, stored: Stored, kinds: Container[str] = _SHOWN) -> list[TaskRecord]:
        """The tasks that led to a checkpoint. Their writes have keys, and None for values."""
        return [record for record in map(self._outline, stored.ran) if record.kind in kinds]

    def started_from(self, stored: Stored, kinds: Container[str] = _SHOWN) -> list[TaskRecord]:
        """Like `ran`, for the step after a checkpoint, if that was never committed."""
        at = stored.row.id
        records = [
            self._outline(unpack(self._frames.open(row.body, task_label(row.namespace, at, row.slot))))
            for row in self._tasks_around(at).get(at, ())
        ]
        shown = [record for record in records if record.kind in kinds]
        ahead = {
            r.slot: r.started for r in shown if r.notes and r.notes.get("ahead", {"depth": 1})["depth"] > 1
        }

        def place(record: TaskRecord) -> tuple[float, str, float]:
            slot = record.call.root if record.call else record.slot
            return ahead.get(slot, 0), slot, record.started if record.call else 0

        return sorted(shown, key=place)

    def is_closed(self, stored: Stored) -> bool:
        """Whether the tasks that a checkpoint scheduled were committed as a step, on any branch."""
        at = stored.row.id
        after = self._ledger.backend.newer(*self._at, at + "!", 1)
        is_followed = any(row.parent_id == at and row.source == "loop" for row in after)
        return is_followed or at + LINK in self._tasks_around(at)

    def _tasks_around(self, checkpoint_id: str) -> dict[str, list[TaskRow]]:
        """The task rows of the page that has this checkpoint."""
        if checkpoint_id not in self._page:
            self.get(checkpoint_id)
        if self._tasks is None:
            self._tasks = {}
            if self._page:
                for row in self._ledger.backend.tasks(*self._at, min(self._page), max(self._page) + LINK):
                    self._tasks.setdefault(row.checkpoint_id, []).append(row)
        return self._tasks

    def load(self, stored: Stored, *, lenient: bool = True) -> Saved | None:
        """With its values. None if it was deleted meanwhile."""
        found = self._ledger.read(*self._at, checkpoint_id=stored.row.id, lenient=lenient, refresh=False)
        return next(found, None)

    def _outline(self, fields: list[Any]) -> TaskRecord:
        slot, node, writes, *rest = fields
        record = decode_task([slot, node, None, *rest], self._frames, True, lambda key, at: None)
        record.writes = writes and [(key, None) for key, _ in writes]
        return record


def changed_keys(stored: Stored, parent: Stored | None) -> tuple[str, ...]:
    """A value that did not change is stored as the same bytes, or as the same place."""
    if parent is None:
        return tuple(stored.inline)
    changed = [
        key for key in stored.inline if key not in parent.inline or stored.place(key) != parent.place(key)
    ]
    return (*changed, *(key for key in parent.inline if key not in stored.inline))


def scheduled(stored: Stored) -> list[tuple[str, str]]:
    """The slot and node of each task that a checkpoint runs next."""
    entry = stored.row.source == "input"
    return [
        (to, to)
        if type(to) is str
        else (to[0] if len(to) == 2 or (entry and not index) else send_slot(index), to[0])
        for index, to in enumerate(stored.schedule[0])
    ]
