"""The store that a replayed node gets."""

from __future__ import annotations

from collections.abc import Iterable
from datetime import datetime, timezone
from typing import Any

from rotonda._base.copies import detached
from rotonda.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp


class ScratchStore(BaseStore):
    """Reads a store as it is today, and leaves it alone. Only `get` sees what was put."""

    def __init__(self, store: Any) -> None:
        self._store = store
        self._put: dict[tuple[tuple[str, ...], str], Item | None] = {}
        self.supports_ttl = store.supports_ttl

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [
            self._own(op) if self._is_own(op) else detached(self._store.batch([_gentle(op)])[0]) for op in ops
        ]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return [
            self._own(op) if self._is_own(op) else detached((await self._store.abatch([_gentle(op)]))[0])
            for op in ops
        ]

    def _is_own(self, op: Op) -> bool:
        return isinstance(op, PutOp) or (isinstance(op, GetOp) and (op.namespace, op.key) in self._put)

    def _own(self, op: Any) -> Item | None:
        place, now = (op.namespace, op.key), datetime.now(timezone.utc)
        if isinstance(op, GetOp):
            return self._put[place]
        self._put[place] = None
        if op.value is not None:
            self._put[place] = Item(
                namespace=place[0], key=op.key, value={**op.value}, created_at=now, updated_at=now
            )
        return None


def scratch(store: Any) -> Any:
    return store if store is None or isinstance(store, ScratchStore) else ScratchStore(store)


def _gentle(op: Op) -> Op:
    """A read that renews an item's lifetime is a write."""
    return op._replace(refresh_ttl=False) if isinstance(op, (GetOp, SearchOp)) else op
