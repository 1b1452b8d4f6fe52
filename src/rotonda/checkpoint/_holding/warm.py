"""The large values that recent runs ended with, so that a thread's next run need not fetch and decode them.

A span names the same bytes for ever, so an entry cannot go stale: if another process has moved the thread on,
its checkpoint simply names another span.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rotonda.checkpoint._delta import Tracker
from rotonda.checkpoint.backend import Span

_SMALLEST = 8 << 10  # bytes, as stored; less is read as quickly from the database
_CAPACITY = 16 << 20
_LARGEST = 64 << 20  # the latest thread alone may have this much, since it is the dearest to read


class WarmValues:
    """Each method is a few atomic dict operations. A race can only drop an entry, so there is no lock."""

    def __init__(self) -> None:
        self._threads: dict[str, tuple[int, dict[Span, Tracker]]] = {}  # the least recently used first

    def keep(self, thread_id: str, places: Mapping[str, Any], trackers: Mapping[str, Tracker]) -> None:
        large = {
            at: trackers[key].detached() for key, at in places.items() if trackers[key].size >= _SMALLEST
        }
        self.forget(thread_id)
        if large:
            self._threads[thread_id] = sum(tracker.size for tracker in large.values()), large
            entries = self._threads.copy()
            excess = sum(size for size, _ in entries.values()) - _CAPACITY
            for oldest, (size, _) in entries.items():
                if excess <= 0 or (oldest == thread_id and size <= _LARGEST):
                    break
                excess -= size
                self.forget(oldest)

    def of(self, thread_id: str) -> Mapping[Span, Tracker]:
        return self._threads.get(thread_id, (0, {}))[1]

    def forget(self, thread_id: str) -> None:
        self._threads.pop(thread_id, None)
