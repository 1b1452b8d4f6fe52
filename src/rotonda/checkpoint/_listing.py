"""Finds threads, a page of the index at a time."""

from __future__ import annotations

import heapq
import json
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from itertools import islice
from typing import TYPE_CHECKING, Any, TypeAlias, get_args

from msgspec.structs import replace
from typing_extensions import TypedDict

from rotonda._records import Status
from rotonda.checkpoint._rows.threads import Thread, read_thread
from rotonda.checkpoint.backend import Position, ThreadQuery, ThreadRow
from rotonda.errors import StorageError

if TYPE_CHECKING:
    from rotonda.checkpoint._ledger import Ledger

Age: TypeAlias = float | timedelta | datetime  # seconds or a span before now, or a moment

STATUSES: tuple[Status, ...] = get_args(Status)
_FIRST_PAGE, _LARGEST_PAGE = 64, 1024


class Filters(TypedDict, total=False):
    status: str | Iterable[str] | None
    graph: str | None
    metadata: Mapping[str, Any] | None
    older_than: Age | None
    newer_than: Age | None
    due_by: float | None
    held: bool | None
    prefix: str | None


class Listing:
    def __init__(self, ledger: Ledger, filters: Filters, *, expired_by: float | None = None) -> None:
        if unknown := filters.keys() - Filters.__annotations__.keys():
            raise TypeError(
                f"Threads cannot be chosen by {min(unknown)!r}. Use {', '.join(Filters.__annotations__)}."
            )
        self._ledger = ledger
        self._held = filters.get("held")
        self._metadata = _as_stored(filters.get("metadata") or {})
        query = ThreadQuery(
            "",
            graph=filters.get("graph"),
            prefix=filters.get("prefix") or "",
            since=moment(filters.get("newer_than"), "newer_than"),
            until=moment(filters.get("older_than"), "older_than"),
            due_by=filters.get("due_by"),
            expired_by=expired_by,
            mentions=[json.dumps({k: v})[1:-1] for k, v in self._metadata.items() if isinstance(v, str)],
        )
        self._queries = [replace(query, status=status) for status in _statuses(filters.get("status"))]

    def threads(self, newest_first: bool, after: Thread | str | None, limit: int | None) -> Iterator[Thread]:
        if limit is not None and limit < 0:
            raise ValueError(f"limit must be 0 or more, got {limit!r}.")
        rows = self.rows(newest_first, _position(after), min(limit or _FIRST_PAGE, _LARGEST_PAGE))
        return map(self._thread, islice(rows, limit))

    def rows(
        self, newest_first: bool = False, after: Position | None = None, size: int = _FIRST_PAGE
    ) -> Iterator[ThreadRow]:
        each = [
            self._pages(replace(query, newest_first=newest_first), after, size) for query in self._queries
        ]
        return filter(self._wanted, heapq.merge(*each, key=ThreadRow.position, reverse=newest_first))

    def count(self) -> int:
        if self._metadata or self._held is not None:
            return sum(1 for _ in self.rows(size=_LARGEST_PAGE))
        return sum(map(self._ledger.backend.count_threads, self._queries))

    def _pages(self, query: ThreadQuery, after: Position | None, size: int) -> Iterator[ThreadRow]:
        while True:
            rows = self._ledger.backend.threads(query, after, size)
            yield from rows
            if len(rows) < size:
                return
            after, size = rows[-1].position(), min(size * 4, _LARGEST_PAGE)

    def _wanted(self, row: ThreadRow) -> bool:
        row.held = self._ledger.is_held(row)
        if self._held is not None and row.held != self._held:
            return False
        try:
            return not self._metadata or _contains(json.loads(row.metadata or "{}"), self._metadata)
        except (TypeError, ValueError):
            return False

    def _thread(self, row: ThreadRow) -> Thread:
        frames = self._ledger.frames(row.thread_id)
        try:
            return read_thread(row, frames)
        except StorageError as error:
            problem = str(error)
        try:
            return read_thread(replace(row, interrupts=None), frames, problem)
        except StorageError:
            return read_thread(replace(row, interrupts=None, metadata=None, spend=None), frames, problem)


def seconds(span: float | timedelta, name: str) -> float:
    number = span.total_seconds() if isinstance(span, timedelta) else span
    if isinstance(number, bool) or not isinstance(number, int | float) or not number >= 0:
        raise ValueError(f"{name} must be a timedelta or a number of seconds, 0 or more, got {span!r}.")
    return float(number)


def moment(age: Age | None, name: str) -> float | None:
    if age is None:
        return None
    return max(age.timestamp() if isinstance(age, datetime) else time.time() - seconds(age, name), 0.0)


def _statuses(status: str | Iterable[str] | None) -> list[str]:
    wanted = STATUSES if status is None else [status] if isinstance(status, str) else [*status]
    for each in wanted:
        if each not in STATUSES:
            raise ValueError(f"{each!r} is not a thread's status. Use {', '.join(map(repr, STATUSES))}.")
    return [*dict.fromkeys(wanted)]


def _position(after: Thread | str | None) -> Position | None:
    if after is None:
        return None
    changed_at, colon, thread_id = (after.cursor if isinstance(after, Thread) else str(after)).partition(":")
    try:
        if colon and 0 <= float(changed_at) < math.inf:
            return float(changed_at), thread_id
    except ValueError:
        pass
    raise ValueError(f"after must be a Thread from an earlier page, or its cursor, got {after!r}.")


def _as_stored(metadata: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return dict(json.loads(json.dumps(dict(metadata))))
    except (TypeError, ValueError) as error:
        raise ValueError(f"metadata must be a dict of what JSON can hold: {error}.") from error


def _contains(stored: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict) and isinstance(stored, dict):
        return all(name in stored and _contains(stored[name], value) for name, value in wanted.items())
    return bool(stored == wanted) and isinstance(stored, bool) == isinstance(wanted, bool)
