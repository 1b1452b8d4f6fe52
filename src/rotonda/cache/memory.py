"""A node cache that lasts as long as the process."""

from __future__ import annotations

import threading
import time
from typing import Any

from rotonda.cache._core import Cache, Entry
from rotonda.cache.base import FullKey, Namespace, ValueT

__all__ = ["InMemoryCache"]


class InMemoryCache(Cache[ValueT]):
    """Values are encoded, so that changing a result in place does not change the cache."""

    _blocks = False

    def __init__(self, *, serde: Any = None) -> None:
        super().__init__(serde=serde)
        self._entries: dict[FullKey, tuple[bytes, float]] = {}
        self._sweep_at_size = 0
        self._lock = threading.Lock()

    def _read(self, keys: list[FullKey]) -> list[bytes | None]:
        now = time.time()
        return [entry[0] if entry and entry[1] > now else None for entry in map(self._entries.get, keys)]

    def _write(self, entries: list[Entry]) -> None:
        now = time.time()
        with self._lock:
            self._entries.update({(e.namespace, e.key): (e.blob, now + e.seconds) for e in entries})
            if len(self._entries) > self._sweep_at_size:  # on doubling, so a write costs the same on average
                self._entries = {key: entry for key, entry in self._entries.items() if entry[1] > now}
                self._sweep_at_size = 2 * len(self._entries)

    def _clear(self, namespaces: list[Namespace] | None) -> None:
        with self._lock:
            if namespaces is None:
                self._entries = {}
            else:
                gone = frozenset(namespaces)
                self._entries = {key: entry for key, entry in self._entries.items() if key[0] not in gone}
