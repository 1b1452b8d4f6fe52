"""Rows in this process's memory."""

from __future__ import annotations

import heapq
import threading
import time
from bisect import bisect_left
from collections.abc import Sequence
from operator import attrgetter, gt, lt

from msgspec.structs import replace

from rotonda.checkpoint.backend import (
    Backend,
    CheckpointRow,
    Claim,
    Commit,
    PieceRow,
    Position,
    Span,
    TaskRow,
    ThreadQuery,
    ThreadRow,
)

_id = attrgetter("id")


class _Thread:
    __slots__ = ("chains", "checkpoints", "held_until", "row", "runs", "tasks")

    def __init__(self, thread_id: str) -> None:
        now = time.time()
        self.row = ThreadRow(thread_id, now, now)
        self.held_until = 0.0
        self.empty()

    def empty(self) -> None:
        self.checkpoints: dict[str, list[CheckpointRow]] = {}  # by namespace, oldest first
        self.chains: dict[int, dict[int, PieceRow]] = {}
        self.tasks: dict[str, dict[str, dict[str, TaskRow]]] = {}  # by namespace, checkpoint and slot
        self.runs: dict[str, str] = {}

    def held(self) -> bool:
        return self.row.holder is not None and self.held_until > time.monotonic()

    def snapshot(self) -> ThreadRow:
        return replace(self.row, held=self.held())


_NOTHING = _Thread("")  # what reads of an unknown thread see


class MemoryBackend(Backend):
    name = "The in-memory saver"
    blocking = False

    def __init__(self) -> None:
        self.identity = object()
        self._threads: dict[str, _Thread] = {}
        self._shapes: dict[str, bytes] = {}
        self._lock = threading.RLock()  # re-entrant, as a finalizer may release a lease at any point

    def acquire(self, thread_id: str, claim: Claim) -> ThreadRow:
        with self._lock:
            if (thread := self._threads.get(thread_id)) is None:
                thread = self._threads[thread_id] = _Thread(thread_id)
            row = thread.row
            same_owner = claim.owner is not None and claim.owner == row.owner
            if not thread.held() or row.token == claim.replaces or same_owner:
                row.token, row.holder, row.owner = claim.token, claim.holder, claim.owner
                thread.held_until = time.monotonic() + claim.seconds
            return thread.snapshot()

    def renew(self, thread_id: str, token: int, seconds: float) -> bool:
        with self._lock:
            thread = self._threads.get(thread_id, _NOTHING)
            if thread.row.token != token or thread.row.holder is None:
                return False
            thread.held_until = time.monotonic() + seconds
            return True

    def commit(self, commit: Commit) -> bool:
        with self._lock:
            thread = self._threads.get(commit.thread_id, _NOTHING)
            if thread.row.token != commit.token:
                return False
            if commit.afresh:
                thread.empty()
            for piece in commit.pieces:
                thread.chains.setdefault(piece[0], {})[piece[1]] = piece
            for checkpoint in commit.checkpoints:
                rows = thread.checkpoints.setdefault(checkpoint.namespace, [])
                if not rows or rows[-1].id < checkpoint.id:
                    rows.append(checkpoint)
                elif rows[place := bisect_left(rows, checkpoint.id, key=_id)].id != checkpoint.id:
                    rows.insert(place, checkpoint)
            for task in commit.tasks:
                slots = thread.tasks.setdefault(task.namespace, {}).setdefault(task.checkpoint_id, {})
                slots[task.slot] = task
            for namespace, checkpoint_id in commit.cleared:
                thread.tasks.get(namespace, {}).pop(checkpoint_id, None)
            for key, head in commit.runs:
                thread.runs[key] = head
            for name, value in commit.fields.items():
                setattr(thread.row, name, value)
            return True

    def delete(self, thread_id: str, token: int | None = None) -> None:
        with self._lock:
            if token in (None, self._threads.get(thread_id, _NOTHING).row.token):
                self._threads.pop(thread_id, None)

    def thread(self, thread_id: str) -> ThreadRow | None:
        with self._lock:
            thread = self._threads.get(thread_id)
            return thread.snapshot() if thread else None

    def threads(self, query: ThreadQuery, after: Position | None, limit: int) -> list[ThreadRow]:
        first, beyond = (heapq.nlargest, lt) if query.newest_first else (heapq.nsmallest, gt)
        with self._lock:
            rows = [thread.row for thread in list(self._threads.values()) if query.admits(thread.row)]
            rows = [row for row in rows if after is None or beyond(row.position(), after)]
            return [self._threads[row.thread_id].snapshot() for row in first(limit, rows, ThreadRow.position)]

    def count_threads(self, query: ThreadQuery) -> int:
        return sum(query.admits(thread.row) for thread in list(self._threads.values()))

    def namespaces(self, thread_id: str) -> list[str]:
        with self._lock:
            return sorted(self._threads.get(thread_id, _NOTHING).checkpoints)

    def older(self, thread_id: str, namespace: str, before: str | None, limit: int) -> list[CheckpointRow]:
        with self._lock:
            rows = self._threads.get(thread_id, _NOTHING).checkpoints.get(namespace, [])
            end = len(rows) if before is None else bisect_left(rows, before, key=_id)
            return rows[max(end - limit, 0) : end][::-1]

    def newer(self, thread_id: str, namespace: str, start: str, limit: int) -> list[CheckpointRow]:
        with self._lock:
            rows = self._threads.get(thread_id, _NOTHING).checkpoints.get(namespace, [])
            place = bisect_left(rows, start, key=_id)
            return rows[place : place + limit]

    def tasks(self, thread_id: str, namespace: str, first: str, last: str) -> list[TaskRow]:
        with self._lock:
            pending = self._threads.get(thread_id, _NOTHING).tasks.get(namespace, {})
            return [row for at, slots in pending.items() if first <= at <= last for row in slots.values()]

    def pieces(self, thread_id: str, spans: Sequence[Span]) -> list[PieceRow]:
        with self._lock:
            chains = self._threads.get(thread_id, _NOTHING).chains
            return [piece for chain, _ in spans for piece in chains.get(chain, {}).values()]

    def head_of_run(self, thread_id: str, key: str) -> str | None:
        return self._threads.get(thread_id, _NOTHING).runs.get(key)

    def runs(self, thread_id: str) -> dict[str, str]:
        return self._threads.get(thread_id, _NOTHING).runs.copy()

    def add_shape(self, digest: str, shape: bytes) -> None:
        self._shapes.setdefault(digest, shape)

    def shape(self, digest: str) -> bytes | None:
        return self._shapes.get(digest)
