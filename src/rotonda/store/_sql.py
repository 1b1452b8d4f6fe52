"""The store on SQLite and on PostgreSQL."""

from __future__ import annotations

import os
import struct
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any

import msgspec
from typing_extensions import Self

from rotonda._base.waiting import off_loop
from rotonda._sql import Database, Row, Run, from_text, to_text
from rotonda.store._core import Change, Store
from rotonda.store._marks import marks_of, narrowed
from rotonda.store._matching import value_test
from rotonda.store._ops import Address, Namespace
from rotonda.store._semantic import Vector, scorer
from rotonda.store._tables import (
    Hit,
    Where,
    as_datetime,
    microseconds,
    namespace_from,
    namespace_text,
    now,
    store_tables,
    under,
)
from rotonda.store._values import Values
from rotonda.store.base import GetOp, IndexConfig, Item, SearchItem, SearchOp, TTLConfig

if TYPE_CHECKING:
    import asyncio

_COLUMNS = "namespace, key, created_at, updated_at, value, lifetime"
_ONE = "namespace = ? AND key = ?"
_NEWEST_FIRST = "ORDER BY updated_at DESC, namespace, key"
_PUT = """INSERT INTO @store AS item (namespace, key, created_at, updated_at, lifetime, expires_at, marks, value)
    VALUES (?, ?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (namespace, key) DO UPDATE SET
    created_at = CASE WHEN item.expires_at <= ? THEN excluded.created_at ELSE item.created_at END,
    updated_at = excluded.updated_at, lifetime = excluded.lifetime, expires_at = excluded.expires_at,
    marks = excluded.marks, value = excluded.value"""
_DROP_VECTORS = f"DELETE FROM @store_vectors WHERE {_ONE}"
_PAGE = 400  # items read at a time


class SqlStore(Store):
    """Values are encoded and perhaps encrypted, so filters run here, on what the database cannot rule out."""

    _tables = store_tables("BYTEA")
    _distance_type = "cosine"

    def __init__(
        self,
        database: Database,
        index: IndexConfig | None,
        ttl: TTLConfig | None,
        serde: Any,
        deserializer: Callable[[bytes], dict[str, Any]] | None,
    ) -> None:
        super().__init__(index, ttl)
        self._database = database
        self._values = Values(serde)
        self._deserializer = deserializer

    def setup(self) -> None:
        """Create the tables now. Otherwise the first use does."""
        self._set_up()

    def _set_up(self) -> None:
        self._ready()

    def close(self) -> None:
        """Stop sweeping, and close the connections that the store opened. Later use opens them again."""
        Store.stop_ttl_sweeper(self)
        self._database.close()

    def reencrypt(self) -> int:
        """Write every item under the first key, and return how many. It can be stopped and run again."""
        if not self._values.are_sealed:
            raise ValueError(
                "This store has no key. Open it with serde=EncryptedSerializer.from_keys(new, old)."
            )
        select = f"SELECT {_COLUMNS} FROM @store WHERE (namespace, key) > (?, ?) ORDER BY namespace, key LIMIT {_PAGE}"
        # It leaves an item alone that was written since.
        update = f"UPDATE @store SET value = ?, marks = NULL WHERE {_ONE} AND value = ?"
        count, after = 0, ("", "")
        while page := self._ready().query(select, after):
            changes = [(self._values.resealed(row[4], _address(row)), row[0], row[1], row[4]) for row in page]
            self._database.write([(update, changes)])
            count, after = count + len(page), (page[-1][0], page[-1][1])
        self._database.scrub()
        return count

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await off_loop(self.close)

    def _ready(self) -> Database:
        self._database.ensure(self._tables)
        return self._database

    def _alive_at(self) -> int:
        return now() if self._omits_expired else 0

    def _value(self, row: Row) -> Any:
        value = self._values.load(row[4], _address(row))
        return self._deserializer(msgspec.json.encode(value)) if self._deserializer else value

    def _get(self, op: GetOp) -> Item | None:
        alive = under((), self._alive_at())
        rows = self._ready().query(
            f"SELECT {_COLUMNS} FROM @store WHERE {_ONE} AND {alive.sql}",
            (namespace_text(op.namespace), to_text(op.key), *alive.parameters),
        )
        if op.refresh_ttl:
            self._refresh(rows)
        return Item(*_address(rows[0]), self._value(rows[0]), *_times(rows[0])) if rows else None

    def _refresh(self, rows: Iterable[Row]) -> None:
        if mortal := sorted((now(), row[0], row[1]) for row in rows if row[5] is not None):
            sql = f"UPDATE @store SET expires_at = lifetime + ? WHERE {_ONE}"
            self._database.write([(sql, mortal)], synced=False)

    def _search(self, op: SearchOp, query: Vector | None) -> list[SearchItem]:
        where = under(op.namespace_prefix, self._alive_at())
        if op.filter and not self._deserializer:
            where = narrowed(where, op.filter, self._database.find)
        end = min(op.offset + op.limit, 2**62)
        rows: Iterable[tuple[Row, float | None]]
        if query:
            rows = self._rows_of(self._nearest(op, where, query, end), end)
        elif op.filter:
            rows = self._rows_of(self._newest(where, end), end)
        else:
            sql = f"SELECT {_COLUMNS} FROM @store WHERE {where.sql} {_NEWEST_FIRST} LIMIT ? OFFSET ?"
            page = self._ready().query(sql, (*where.parameters, end - op.offset, op.offset))
            rows, op = [(row, None) for row in page], op._replace(offset=0)
        passes = value_test(op.filter or {})
        loaded = ((row, self._value(row), score) for row, score in rows)
        found = list(islice((each for each in loaded if passes(each[1])), op.offset, end))
        if op.refresh_ttl:
            self._refresh(row for row, _, _ in found)
        return [SearchItem(*_address(row), value, *_times(row), score) for row, value, score in found]

    def _newest(self, where: Where, expected: int) -> Iterator[Hit]:
        """Asks for a few, and for all only if the filter turns too many of those down."""
        sql = f"SELECT namespace, key FROM @store WHERE {where.sql} {_NEWEST_FIRST}"
        few = min(2 * expected + 32, 2**62)
        first = dict.fromkeys(self._ready().query(f"{sql} LIMIT ?", (*where.parameters, few)))
        yield from (Hit(*name) for name in first)
        if len(first) == few:
            yield from (
                Hit(*name) for name in self._ready().query(sql, where.parameters) if name not in first
            )

    def _rows_of(self, hits: Iterator[Hit], expected: int) -> Iterator[tuple[Row, float | None]]:
        """Reads the `expected` number first, and more only when a filter has turned some of those down."""
        size, alive = min(expected, _PAGE), under((), self._alive_at())
        while page := list(islice(hits, size)):
            rows = self._database.query(
                f"SELECT {_COLUMNS} FROM (VALUES {', '.join(['(?, ?)'] * len(page))}) AS wanted "
                f"JOIN @store ON namespace = column1 AND key = column2 AND {alive.sql}",
                [*(name for hit in page for name in hit[:2]), *alive.parameters],
            )
            by_name = {row[:2]: row for row in rows}
            yield from ((by_name[hit[:2]], hit.score) for hit in page if hit[:2] in by_name)
            size = min(size * 4, _PAGE)

    def _nearest(self, op: SearchOp, where: Where, query: Vector, expected: int) -> Iterator[Hit]:
        """The items that have a vector, closest first, each with the score of its best text."""
        score = scorer(query, self._distance_type)
        best: dict[tuple[str, str], float] = {}
        after: Row = (namespace_text(op.namespace_prefix), "", -1)
        while rows := self._ready().query(
            "SELECT namespace, key, place, embedding FROM @store_vectors JOIN @store USING (namespace, key) "
            f"WHERE (namespace, key, place) > (?, ?, ?) AND {where.sql} "
            f"ORDER BY namespace, key, place LIMIT {_PAGE * 5}",
            (*after, *where.parameters),
        ):
            for namespace, key, _, stored in rows:
                if len(vector := self._unpacked(stored)) == len(query):
                    closeness = score(vector)
                    best[namespace, key] = max(closeness, best.get((namespace, key), closeness))
            after = rows[-1][:3]
        return (Hit(*name, best[name]) for name in sorted(best, key=lambda name: -best[name]))

    def _packed(self, vector: Vector) -> Any:
        return struct.pack(f"<{len(vector)}f", *vector)

    def _unpacked(self, stored: Any) -> Vector:
        return struct.unpack(f"<{len(stored) // 4}f", stored)

    def _namespaces(self, prefix: Namespace) -> list[Namespace]:
        where = under(prefix, self._alive_at())
        rows = self._ready().query(
            f"SELECT DISTINCT namespace FROM @store WHERE {where.sql}", where.parameters
        )
        return [namespace_from(text) for (text,) in rows]

    def _write(self, changes: list[Change]) -> None:
        time, alive_at = now(), self._alive_at()
        names, puts, deletes, vectors = [], [], [], []
        # One order for all writers, so that they cannot deadlock.
        for change in sorted(changes, key=lambda change: change[:2]):
            name = namespace_text(change.namespace), to_text(change.key)
            names.append(name)
            if change.value is None:
                deletes.append(name)
                continue
            lifetime = microseconds(change.lifetime)
            expires_at = None if lifetime is None else time + lifetime
            blob = self._values.dump(change.value, change[:2])
            marks = None if self._values.are_sealed else marks_of(change.value)  # they would confirm a guess
            puts.append((*name, time, time, lifetime, expires_at, marks, blob, alive_at))
            # Tells these vectors from any that a search has kept.
            first = int.from_bytes(os.urandom(6), "big")
            vectors += [
                (*name, place, self._packed(each)) for place, each in enumerate(change.vectors, first)
            ]
        self._ready().write(
            [
                (_PUT, puts),
                (f"DELETE FROM @store WHERE {_ONE}", deletes),
                (_DROP_VECTORS, names),
                (
                    "INSERT INTO @store_vectors (namespace, key, place, embedding) VALUES (?, ?, ?, ?)",
                    vectors,
                ),
            ]
        )

    def _sweep(self) -> int:
        time = now()

        def sweep_some(run: Run) -> Sequence[Row]:
            gone = run(
                "DELETE FROM @store WHERE expires_at <= ? AND (namespace, key) IN "
                f"(SELECT namespace, key FROM @store WHERE expires_at <= ? LIMIT {_PAGE}) "
                "RETURNING namespace, key",
                (time, time),
            )
            for name in gone:
                run(_DROP_VECTORS, name)
            return gone

        count = 0
        # Short transactions let other writers in.
        while gone := self._ready().transact(sweep_some, repeatable=True):
            count += len(gone)
        return count


class AwaitedUpkeep(SqlStore):
    """The `Async...` classes differ only in that their set-up and sweeping are awaited."""

    async def setup(self) -> None:  # type: ignore[override]
        await off_loop(super().setup)

    async def sweep_ttl(self) -> int:  # type: ignore[override]
        return await off_loop(super().sweep_ttl)

    async def start_ttl_sweeper(  # type: ignore[override]
        self, sweep_interval_minutes: float | None = None
    ) -> asyncio.Future[None]:
        import asyncio

        return asyncio.wrap_future(super().start_ttl_sweeper(sweep_interval_minutes))

    async def stop_ttl_sweeper(self, timeout: float | None = None) -> bool:  # type: ignore[override]
        return await off_loop(super().stop_ttl_sweeper, timeout)


def _address(row: Row) -> Address:
    return namespace_from(row[0]), from_text(row[1])


def _times(row: Row) -> tuple[datetime, datetime]:
    return as_datetime(row[2]), as_datetime(row[3])
