"""A table whose rows are structs."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec

from rotonda._sql import Row, Run, from_text, to_text
from rotonda.server._data.jsonify import contains

Record = TypeVar("Record", bound=msgspec.Struct)
Item = TypeVar("Item")

EVERY_ROW = 2**31
_MOST_LETTERS = 16  # SQLite's parser takes only so many nested calls


def _stored(value: Any) -> Any:
    if isinstance(value, str):
        return to_text(value)
    if value is None or type(value) is float:
        return value
    if isinstance(value, dict):
        return json.dumps(value) if value else "{}"
    return int(value) if isinstance(value, bool) else value


class Where:
    """Conditions that must all hold. A keyword whose value is None is left out."""

    def __init__(self, **equal: Any) -> None:
        self._clauses: list[str] = []
        self.values: list[Any] = []
        for column, value in equal.items():
            if value is not None:
                self.add(f"{column} = ?", value)

    def add(self, clause: str, *values: Any) -> Where:
        self._clauses.append(clause)
        self.values += map(_stored, values)
        return self

    def among(self, column: str, values: Sequence[Any]) -> Where:
        return self.add(f"{column} IN ({', '.join('?' * len(values))})" if values else "1 = 0", *values)

    def has_text(self, column: str, text: str) -> Where:
        """In either case. SQLite's `lower` knows only ASCII, so the text's other letters are named."""
        letters = sorted(
            each
            for each in {*text.lower()}
            if not each.isascii() and each.upper().lower() == each != each.upper()
        )[:_MOST_LETTERS]
        lowered = "lower(" + "replace(" * len(letters) + column + ", ?, ?)" * len(letters) + ")"
        pairs = [form for each in letters for form in (each.upper(), each)]
        return self.add(f"replace({lowered}, ?, '') <> {lowered}", *pairs, text.lower(), *pairs)

    def may_have(self, metadata: Mapping[str, Any] | None) -> Where:
        """Lets the database rule out most rows. `contains` has the last word."""
        for key, value in islice((metadata or {}).items(), 8):
            self.add(
                "replace(metadata, ?, '') <> metadata", json.dumps(value if isinstance(value, str) else key)
            )
        return self

    def copy(self) -> Where:
        twin = Where()
        twin._clauses, twin.values = [*self._clauses], [*self.values]
        return twin

    def __str__(self) -> str:
        return " AND ".join(self._clauses) or "1 = 1"


class Table(Generic[Record]):
    """The first `key_size` fields of the struct are the primary key. `metadata` is stored as JSON."""

    def __init__(self, source: str, kind: type[Record], key_size: int = 1) -> None:
        self._source = source
        self._kind = kind
        self._fields = kind.__struct_fields__
        self._key = self._fields[:key_size]
        self._columns = ", ".join(self._fields)
        by_key, marks = " AND ".join(f"{name} = ?" for name in self._key), ", ".join("?" * len(self._fields))
        self._get = f"SELECT {self._columns} FROM {source} WHERE {by_key}"
        self._insert = (
            f"INSERT INTO {source} ({self._columns}) VALUES ({marks}) ON CONFLICT DO NOTHING RETURNING 1"
        )

    def get(self, sql: Run, *key: Any) -> Record | None:
        rows = sql(self._get, [*map(_stored, key)])
        return self._record(rows[0]) if rows else None

    def select(
        self, sql: Run, where: Where, order: str = "", limit: int = EVERY_ROW, offset: int = 0
    ) -> list[Record]:
        order = ", ".join(filter(None, [order, *self._key]))
        text = f"SELECT {self._columns} FROM {self._source} WHERE {where} ORDER BY {order} LIMIT ? OFFSET ?"
        return [self._record(row) for row in sql(text, [*where.values, limit, offset])]

    def scan(
        self, sql: Run, where: Where, metadata: Mapping[str, Any] | None, order: str = ""
    ) -> Iterator[Record]:
        """The rows whose metadata has these values, read in growing pages."""
        where, offset, size = where.may_have(metadata), 0, 200
        while True:
            page = self.select(sql, where, order, size, offset)
            yield from (row for row in page if not metadata or contains(getattr(row, "metadata"), metadata))  # noqa: B009
            if len(page) < size:
                return
            offset, size = offset + size, min(size * 4, 50_000)

    def search(
        self, sql: Run, where: Where, metadata: Mapping[str, Any] | None, order: str, limit: int, offset: int
    ) -> list[Record]:
        if not metadata:
            return self.select(sql, where, order, limit, offset)
        return page_of(self.scan(sql, where, metadata, order), limit, offset)

    def count(self, sql: Run, where: Where, metadata: Mapping[str, Any] | None = None) -> int:
        if metadata:
            return sum(1 for _ in self.scan(sql, where, metadata))
        return int(sql(f"SELECT count(*) FROM {self._source} WHERE {where}", where.values)[0][0])

    def distinct(self, sql: Run, column: str, where: Where) -> list[str]:
        rows = sql(f"SELECT DISTINCT {column} FROM {self._source} WHERE {where}", where.values)
        return [from_text(value) for (value,) in rows if value is not None]

    def insert(self, sql: Run, record: Record) -> bool:
        """False if a row with one of its unique keys exists."""
        return bool(sql(self._insert, [*map(_stored, msgspec.structs.astuple(record))]))

    def update(self, sql: Run, where: Where, *assignments: str, **changes: Any) -> list[Record]:
        """The rows that were changed, as they are now. `assignments` are in SQL."""
        return [self._record(row) for row in self._update(sql, where, assignments, changes, self._columns)]

    def change(self, sql: Run, where: Where, *assignments: str, **changes: Any) -> bool:
        """An `update` that reads nothing back, which a run's input makes costly. False if no row matched."""
        return bool(self._update(sql, where, assignments, changes, "1"))

    def delete(self, sql: Run, where: Where) -> None:
        sql(f"DELETE FROM {self._source} WHERE {where}", where.values)

    def _update(
        self, sql: Run, where: Where, assignments: Sequence[str], changes: Mapping[str, Any], returning: str
    ) -> list[Row]:
        sets = ", ".join([*assignments, *[f"{name} = ?" for name in changes]])
        text = f"UPDATE {self._source} SET {sets} WHERE {where} RETURNING {returning}"
        return sql(text, [*map(_stored, changes.values()), *where.values])

    def _record(self, row: Row) -> Record:
        values = [from_text(value) if type(value) is str and "\x01" in value else value for value in row]
        if "metadata" in self._fields:
            at = self._fields.index("metadata")
            values[at] = {} if values[at] in (None, "", "{}") else json.loads(values[at])
        return self._kind(*values)


def page_of(items: Iterable[Item], limit: int, offset: int) -> list[Item]:
    return list(islice(items, offset, offset + limit))
