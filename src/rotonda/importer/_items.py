"""The items of a LangGraph store, with their times, lifetimes and vectors."""

from __future__ import annotations

import json
import struct
from collections.abc import Iterator
from typing import Any

from rotonda._blobs import CannotCarry
from rotonda._sql import Row, Run, to_text
from rotonda.importer._report import ImportReport, contained
from rotonda.importer._source import PAGE, Source, as_time
from rotonda.store._face import SqlStore, marks_of, microseconds, namespace_text

_COLUMNS = "prefix, key, value, created_at, updated_at, expires_at, ttl_minutes"
_ADD = "INSERT INTO @store VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING RETURNING 1"


def import_items(
    source: Source, store: SqlStore | None, report: ImportReport, dry_run: bool
) -> Iterator[None]:
    """Yields after each page, which is one transaction."""
    has_vectors = source.database.has_table("store_vectors")
    for page in _pages(source):
        items = []
        for row in page:
            try:
                if store is None:
                    raise CannotCarry("The target has no store. Give a SQLite or PostgreSQL one as store=.")
                with contained():
                    vectors = _vectors(source, row) if has_vectors else []
                    items.append((_item(store, row), [store._packed(vector) for vector in vectors]))
            except CannotCarry as reason:
                report.items_left[tuple(str(row[0]).split(".")), str(row[1])] = str(reason)
        if store and items:
            added = _count_new(store, items) if dry_run else _add(store, items)
            report.items_imported += added
            report.items_present += len(items) - added
        yield


def _pages(source: Source) -> Iterator[list[Row]]:
    after: Row = ()
    while True:
        where = "WHERE (prefix, key) > (?, ?)" if after else ""
        if not (
            rows := source.query(_COLUMNS, "store", f"{where} ORDER BY prefix, key LIMIT {PAGE}", *after)
        ):
            return
        yield rows
        after = rows[-1][:2]


def _item(store: SqlStore, row: Row) -> Row:
    prefix, key, value, created, updated, expires, minutes = row
    namespace = tuple(prefix.split("."))
    value = value if isinstance(value, dict) else json.loads(value)
    if not isinstance(value, dict):
        raise ValueError("its value is not an object")
    return (
        namespace_text(namespace),
        to_text(key),
        _moment(created),
        _moment(updated),
        None if minutes is None else microseconds(float(minutes) * 60),
        None if expires is None else _moment(expires),
        None if store._values.are_sealed else marks_of(value),
        store._values.dump(value, (namespace, key)),
    )


def _moment(stored: Any) -> int:
    return round(as_time(stored).timestamp() * 1e6)


def _vectors(source: Source, row: Row) -> list[Any]:
    column = "embedding" if source.is_sqlite else "embedding::text"
    where = "WHERE prefix = ? AND key = ? AND embedding IS NOT NULL ORDER BY field_name"
    return [
        struct.unpack(f"<{len(stored) // 4}f", stored) if source.is_sqlite else json.loads(stored)
        for (stored,) in source.query(column, "store_vectors", where, *row[:2])
    ]


def _add(store: SqlStore, items: list[tuple[Row, list[Any]]]) -> int:
    def work(run: Run) -> int:
        new = [(item, vectors) for item, vectors in items if run(_ADD, item)]
        for item, vectors in new:
            for place, vector in enumerate(vectors):
                run("INSERT INTO @store_vectors VALUES (?, ?, ?, ?)", (*item[:2], place, vector))
        return len(new)

    return store._ready().transact(work)


def _count_new(store: SqlStore, items: list[tuple[Row, list[Any]]]) -> int:
    if not store._database.has_table("rotonda_store"):
        return len(items)
    sql = "SELECT 1 FROM @store WHERE namespace = ? AND key = ?"
    return sum(not store._database.query(sql, item[:2]) for item, _ in items)
