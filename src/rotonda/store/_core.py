"""What Rotonda's own stores share: checking a batch, embedding its texts, and expiry."""

from __future__ import annotations

import math
import threading
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base.waiting import off_loop
from rotonda.store._matching import fixed_prefix, listed
from rotonda.store._ops import Address, Namespace, checked_labels
from rotonda.store._semantic import Vector, as_embeddings, as_vector, texts_at
from rotonda.store.base import (
    BaseStore,
    GetOp,
    IndexConfig,
    Item,
    ListNamespacesOp,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
)

if TYPE_CHECKING:
    from concurrent.futures import Future


class Change(NamedTuple):
    """An item to write, or with no value, to delete."""

    namespace: Namespace
    key: str
    value: dict[str, Any] | None
    lifetime: float | None  # seconds
    vectors: list[Vector]


class _Batch(NamedTuple):
    ops: list[Op]
    puts: dict[Address, tuple[PutOp, list[str]]]  # the last for each item, with its texts
    documents: list[str]
    queries: list[str]


class Store(BaseStore):
    """In a batch, reads see the store as it was before the batch, and the writes then apply together."""

    supports_ttl = True
    _blocks = True  # async callers must keep its work off their loop

    def __init__(self, index: IndexConfig | None, ttl: TTLConfig | None) -> None:
        self.index_config = index.copy() if index else None
        self.embeddings = as_embeddings(index.get("embed")) if index else None
        self.ttl_config = ttl
        if unknown := set(ttl or ()) - TTLConfig.__optional_keys__:
            raise ValueError(
                f"ttl has no setting {sorted(unknown)}. It takes {sorted(TTLConfig.__optional_keys__)}."
            )
        self._omits_expired = (ttl or {}).get("omit_expired", True)
        self._sweeper: tuple[threading.Thread, threading.Event, Future[None]] | None = None

    @abstractmethod
    def _get(self, op: GetOp) -> Item | None: ...

    @abstractmethod
    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]: ...

    @abstractmethod
    def _namespaces(self, prefix: Namespace) -> Iterable[Namespace]: ...

    @abstractmethod
    def _write(self, changes: list[Change]) -> None: ...

    @abstractmethod
    def _sweep(self) -> int: ...

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        batch = self._prepare(ops)
        model: Any = self.embeddings
        documents = model.embed_documents(batch.documents) if batch.documents else []
        return self._execute(batch, documents, [model.embed_query(text) for text in batch.queries])

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        import asyncio

        batch = self._prepare(ops)
        model: Any = self.embeddings
        documents = await model.aembed_documents(batch.documents) if batch.documents else []
        queries = await asyncio.gather(*map(model.aembed_query, batch.queries)) if batch.queries else []
        if self._blocks or queries:
            return await off_loop(self._execute, batch, documents, queries)
        return self._execute(batch, documents, queries)

    def _prepare(self, ops: Iterable[Op]) -> _Batch:
        checked = list(map(_checked, ops))
        puts = {(op.namespace, op.key): (op, self._texts(op)) for op in checked if isinstance(op, PutOp)}
        documents = dict.fromkeys(text for _, texts in puts.values() for text in texts)
        queries = dict.fromkeys(op.query for op in checked if isinstance(op, SearchOp) and op.query)
        return _Batch(checked, puts, list(documents), list(queries) if self.index_config else [])

    def _texts(self, op: PutOp) -> list[str]:
        if not self.index_config or op.value is None or op.index is False:
            return []
        paths = (self.index_config.get("fields") or ["$"]) if op.index is None else op.index
        return [
            text
            for path in ([paths] if isinstance(paths, str) else paths)
            for text in texts_at(op.value, path)
        ]

    def _execute(self, batch: _Batch, documents: Sequence[Any], queries: Sequence[Any]) -> list[Result]:
        if len(documents) != len(batch.documents):
            raise ValueError(
                f"The store's 'embed' returned {len(documents)} vectors for {len(batch.documents)} texts. "
                "It must return one for each. Nothing was stored."
            )
        vectors = dict(zip(batch.documents, map(as_vector, documents), strict=True))
        asked = dict(zip(batch.queries, map(as_vector, queries), strict=True))
        results = [self._read(op, asked) for op in batch.ops]
        changes = []
        for address, (op, texts) in batch.puts.items():
            value = None if op.value is None else dict(op.value)
            lifetime = None if op.ttl is None or op.ttl == math.inf else op.ttl * 60
            changes.append(Change(*address, value, lifetime, [vectors[text] for text in texts]))
        if changes:
            self._write(changes)
        return results

    def _read(self, op: Op, asked: Mapping[str, Vector]) -> Result:
        if isinstance(op, GetOp):
            return self._get(op)
        if isinstance(op, SearchOp):
            return self._search(op, asked.get(op.query or ""))
        if isinstance(op, ListNamespacesOp):
            return listed(self._namespaces(fixed_prefix(op)), op)
        return None

    def sweep_ttl(self) -> int:
        """Delete the items that have expired, and say how many there were."""
        return self._sweep()

    def start_ttl_sweeper(self, sweep_interval_minutes: float | None = None) -> Future[None]:
        """Sweep in the background, by default every five minutes. Cancelling the future stops that."""
        from concurrent.futures import Future

        if self._sweeper is None or self._sweeper[1].is_set():
            minutes = sweep_interval_minutes or (self.ttl_config or {}).get("sweep_interval_minutes") or 5
            stop, finished = threading.Event(), Future[None]()
            finished.add_done_callback(lambda _: stop.set())
            arguments = (minutes * 60, stop, finished)
            thread = threading.Thread(
                target=self._keep_sweeping, args=arguments, name="rotonda-ttl", daemon=True
            )
            self._sweeper = (thread, stop, finished)
            thread.start()
        return self._sweeper[2]

    def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:
        """False if a sweep was still running after `timeout` seconds."""
        if self._sweeper is None:
            return True
        thread, stop, _ = self._sweeper
        stop.set()
        thread.join(timeout)
        return not thread.is_alive()

    def _keep_sweeping(self, seconds: float, stop: threading.Event, finished: Future[None]) -> None:
        import logging

        while not stop.wait(seconds):
            try:
                self._sweep()
            except Exception:
                logging.getLogger("rotonda").exception(
                    "Expired items were not swept; the next sweep will retry."
                )
        if finished.set_running_or_notify_cancel():
            finished.set_result(None)


def _checked(op: Op) -> Op:
    if isinstance(op, SearchOp | ListNamespacesOp) and min(op.limit, op.offset) < 0:
        raise ValueError(f"limit and offset cannot be negative, got {op.limit} and {op.offset}.")
    if isinstance(op, SearchOp):
        return op._replace(namespace_prefix=checked_labels(op.namespace_prefix))
    if isinstance(op, ListNamespacesOp):
        for condition in op.match_conditions or ():
            checked_labels(condition.path)
            if condition.match_type not in ("prefix", "suffix"):
                raise ValueError(
                    f"Unsupported match type: {condition.match_type!r}. Use 'prefix' or 'suffix'."
                )
        return op
    if isinstance(op, PutOp) and not isinstance(op.value, Mapping | None):
        try:  # a pydantic model, for one, yields its fields
            op = op._replace(value=dict(op.value))
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"The value for key {op.key!r} in {op.namespace!r} must be a dict, not "
                f"{type(op.value).__name__}. Wrap it, as in {{'value': ...}}."
            ) from None
    if isinstance(op, GetOp | PutOp):
        return op._replace(namespace=checked_labels(op.namespace), key=str(op.key))
    raise ValueError(f"Unknown operation type: {type(op)}. Use GetOp, PutOp, SearchOp or ListNamespacesOp.")
