"""A store that lasts as long as the process."""

from __future__ import annotations

import math
import threading
import time
from array import array
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass
from datetime import datetime, timezone
from itertools import islice
from typing import Any

from rotonda.store._core import Change, Store
from rotonda.store._matching import value_test
from rotonda.store._ops import Namespace
from rotonda.store._semantic import Vector, scorer
from rotonda.store.base import GetOp, IndexConfig, Item, SearchItem, SearchOp, TTLConfig

__all__ = ["InMemoryStore"]


@dataclass(slots=True)
class _Entry:
    item: Item
    vectors: list[Vector]
    lifetime: float | None
    expires_at: float = math.inf

    def refresh(self) -> None:
        if self.lifetime is not None:
            self.expires_at = time.time() + self.lifetime


class InMemoryStore(Store):
    """Holds copies of values, with no encoding. A search without a query gives the oldest first.

    Only an object that cannot be copied, such as an open client, is shared.
    """

    _blocks = False

    def __init__(self, *, index: IndexConfig | None = None, ttl: TTLConfig | None = None) -> None:
        super().__init__(index, ttl)
        self._entries: dict[Namespace, dict[str, _Entry]] = {}
        # For each prefix, the namespaces under it, so that one user's search does not visit the others'.
        self._under: dict[Namespace, dict[Namespace, None]] = {}
        self._lock = threading.Lock()

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_lock": None, "_sweeper": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.Lock())

    def _is_shown(self, entry: _Entry) -> bool:
        return entry.lifetime is None or not self._omits_expired or entry.expires_at > time.time()

    def _get(self, op: GetOp) -> Item | None:
        with self._lock:
            entry = self._entries.get(op.namespace, {}).get(op.key)
            if entry is None or not self._is_shown(entry):
                return None
            if op.refresh_ttl:
                entry.refresh()
        return Item(**_fields(entry.item))

    def _shown_in(self, namespace: Namespace) -> Iterator[_Entry]:
        return filter(self._is_shown, self._entries[namespace].values())

    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]:
        passes = value_test(op.filter or {})
        end = op.offset + op.limit
        with self._lock:
            entries = (
                entry for each in self._under.get(op.namespace_prefix, ()) for entry in self._shown_in(each)
            )
            found = list(islice((e for e in entries if passes(e.item.value)), None if query else end))
        ranked = _ranked(found, query) if query else [(entry, None) for entry in found]
        page = ranked[op.offset : end]
        if op.refresh_ttl:
            for entry, _ in page:
                entry.refresh()
        return [SearchItem(**_fields(entry.item), score=score) for entry, score in page]

    def _namespaces(self, prefix: Namespace) -> list[Namespace]:
        with self._lock:
            return [each for each in self._under.get(prefix, ()) if any(self._shown_in(each))]

    def _write(self, changes: list[Change]) -> None:
        changes = [change._replace(value=_copied(change.value)) for change in changes]
        now = datetime.now(timezone.utc)
        with self._lock:
            for namespace, key, value, lifetime, vectors in changes:
                if value is None:
                    self._remove(namespace, key)
                    continue
                if namespace not in self._entries:
                    self._entries[namespace] = {}
                    for prefix in _prefixes(namespace):
                        self._under.setdefault(prefix, {})[namespace] = None
                old = self._entries[namespace].get(key)
                item = Item(
                    namespace, key, value, old.item.created_at if old and self._is_shown(old) else now, now
                )
                entry = self._entries[namespace][key] = _Entry(
                    item, [array("d", v) for v in vectors], lifetime
                )
                entry.refresh()

    def _remove(self, namespace: Namespace, key: str) -> None:
        entries = self._entries.get(namespace, {})
        if entries.pop(key, None) and not entries:
            del self._entries[namespace]
            for prefix in _prefixes(namespace):
                del self._under[prefix][namespace]
                if not self._under[prefix]:
                    del self._under[prefix]

    def _sweep(self) -> int:
        now = time.time()
        with self._lock:
            expired = [
                e.item for each in self._entries.values() for e in each.values() if e.expires_at <= now
            ]
            for item in expired:
                self._remove(item.namespace, item.key)
        return len(expired)


def _fields(item: Item) -> dict[str, Any]:
    return {**vars(item), "value": _copied(item.value)}


def _copied(value: Any) -> Any:
    """What cannot be copied, such as an open client, is shared; the dicts and lists around it are not."""
    try:
        return deepcopy(value)
    except RecursionError:
        raise
    except Exception:  # each class refuses in its own way
        if type(value) is dict:
            return {key: _copied(part) for key, part in value.items()}
        return type(value)(map(_copied, value)) if type(value) in (list, tuple) else value


def _prefixes(namespace: Namespace) -> list[Namespace]:
    return [namespace[:depth] for depth in range(len(namespace) + 1)]


def _ranked(entries: list[_Entry], query: Vector) -> list[tuple[_Entry, float | None]]:
    """Each entry with the score of its best text. Those that have no vector come last."""
    score = scorer(query)
    scored = [(e, max((score(v) for v in e.vectors if len(v) == len(query)), default=None)) for e in entries]
    return sorted(scored, key=lambda pair: math.inf if pair[1] is None else -pair[1])
