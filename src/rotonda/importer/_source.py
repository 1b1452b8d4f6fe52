"""LangGraph's tables, opened read-only and read a little at a time."""

from __future__ import annotations

import os
from collections.abc import Iterator
from datetime import datetime, timezone
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec

from rotonda._blobs import Blobs, CannotCarry
from rotonda._records import Source as Origin
from rotonda._sql import Database, Row
from rotonda._sql.sqlite import open_sqlite

Location = str | os.PathLike[str]

FORMAT = 4
PAGE = 200

_TimeOrderedId = Annotated[
    str, msgspec.Meta(pattern=r"^[0-9a-f]{8}-[0-9a-f]{4}-6[0-9a-f]{3}-[0-9a-f-]{17}\Z")
]


class Metadata(msgspec.Struct):
    step: int
    source: Origin | None = None  # None for a placeholder that only holds writes
    parents: dict[str, str] = {}
    counters_since_delta_snapshot: dict[str, Any] = {}


class Body(msgspec.Struct):
    id: _TimeOrderedId
    ts: str
    channel_values: dict[str, Any]
    channel_versions: dict[str, Any]
    versions_seen: dict[str, dict[str, Any]]


class WriteRow(NamedTuple):
    path: str  # empty from a saver that did not store it
    task_id: str
    position: int
    channel: str
    moment: int  # greater for a row that was written later, unless the database was restored from a dump
    value: Any


class Checkpoint(NamedTuple):
    id: str
    parent_id: str | None
    body: Body
    metadata: Metadata
    all_metadata: dict[str, Any]
    writes: list[WriteRow]  # of the tasks that were started from it, in the order that they apply

    @property
    def created(self) -> float:
        return as_time(self.body.ts).timestamp()


def as_time(stored: str | datetime) -> datetime:
    moment = stored if isinstance(stored, datetime) else datetime.fromisoformat(stored)
    return moment if moment.tzinfo else moment.replace(tzinfo=timezone.utc)


def postgres_url(location: Location) -> str | None:
    scheme, _, rest = os.fspath(location).partition("://")
    return f"postgresql://{rest}" if rest and scheme.lower().startswith("postgres") else None


def sqlite_path(location: Location) -> str | None:
    path = os.fspath(location).removeprefix("sqlite:///")
    return None if "://" in path and not path.startswith("file:") else path


class Source:
    def __init__(self, location: Location, schema: str | None) -> None:
        self.database = database = _open(location, schema)
        self.is_sqlite = database.dialect == "sqlite"
        self._writes = "writes" if self.is_sqlite else "checkpoint_writes"
        self.has_threads = database.has_table("checkpoints") and database.has_table(self._writes)
        self.has_store = database.has_table("store") and database.has_table("store_migrations")

    def query(self, columns: str, table: str, rest: str = "", *values: Any) -> list[Row]:
        return self.database.query(f"SELECT {columns} FROM {self.database.table(table)} {rest}", values)

    def thread_count(self) -> int:
        return int(self.query("count(DISTINCT thread_id)", "checkpoints")[0][0]) if self.has_threads else 0

    def thread_ids(self) -> Iterator[Any]:
        rest = f"ORDER BY thread_id LIMIT {PAGE}"
        after: Row = ()
        while self.has_threads:
            where = "WHERE thread_id > ?" if after else ""
            rows = self.query("DISTINCT thread_id", "checkpoints", f"{where} {rest}", *after)
            yield from (thread_id for (thread_id,) in rows)
            if len(rows) < PAGE:
                return
            after = rows[-1]

    def outline(self, thread_id: str) -> dict[str, list[str]]:
        """A thread's checkpoint ids by namespace, oldest first."""
        outline: dict[str, list[str]] = {}
        if not self.has_threads:
            return outline
        rows = self.query("checkpoint_ns, checkpoint_id", "checkpoints", "WHERE thread_id = ?", thread_id)
        for namespace, checkpoint_id in sorted(msgspec.convert(rows, list[tuple[str, str]])):
            outline.setdefault(namespace, []).append(checkpoint_id)
        return outline

    def extent(self, thread_id: str) -> list[list[Row]]:
        """Changes when LangGraph adds to the thread."""
        tables = ("checkpoints", self._writes)
        return [
            self.query("count(*)", table, "WHERE thread_id = ?", thread_id)
            for table in tables
            if self.has_threads
        ]

    def checkpoint(self, blobs: Blobs, thread_id: str, namespace: str, checkpoint_id: str) -> Checkpoint:
        where = "WHERE thread_id = ? AND checkpoint_ns = ? AND checkpoint_id = ?"
        at = thread_id, namespace, checkpoint_id
        columns = "parent_checkpoint_id, type, checkpoint, metadata"
        [(parent_id, kind, stored, metadata)] = self.query(columns, "checkpoints", where, *at)
        if self.is_sqlite:
            stored = blobs.read(kind, stored)
        if stored["v"] != FORMAT:
            raise CannotCarry(
                f"It has a checkpoint in LangGraph's format {stored['v']!r}, and only format {FORMAT} can be "
                "read. Finish it in LangGraph, or copy its state over with get_state and update_state."
            )
        if self.is_sqlite:
            metadata = msgspec.json.decode(metadata)
        body = msgspec.convert({"channel_values": {}, **stored}, Body)
        if body.id != checkpoint_id:
            raise ValueError(f"the row of checkpoint {checkpoint_id} holds another")
        if not self.is_sqlite:
            body.channel_values.update(self._large_values(blobs, thread_id, namespace, body))
        rest = "rowid, type, value" if self.is_sqlite else "xmin::text::bigint, type, blob"
        columns = f"{self._path_column}, task_id, idx, channel, {rest}"
        rows = sorted(self.query(columns, self._writes, where, *at), key=lambda row: row[:3])
        writes = [msgspec.convert((*row[:5], blobs.read(*row[5:])), WriteRow) for row in rows]
        return Checkpoint(body.id, parent_id, body, msgspec.convert(metadata, Metadata), metadata, writes)

    def _large_values(self, blobs: Blobs, thread_id: str, namespace: str, body: Body) -> dict[str, Any]:
        """PostgreSQL keeps all but scalars in a table of their own, under their version."""
        versions = body.channel_versions
        rows = self.query(
            "channel, type, blob",
            "checkpoint_blobs",
            "WHERE thread_id = ? AND checkpoint_ns = ? AND type <> 'empty' AND (channel, version) IN "
            "(SELECT * FROM unnest(?::text[], ?::text[])) ORDER BY channel",
            *(thread_id, namespace, list(versions), list(map(str, versions.values()))),
        )
        return {channel: blobs.read(kind, data) for channel, kind, data in rows}

    @cached_property
    def _path_column(self) -> str:
        if self.is_sqlite:
            sql, values = "SELECT 1 FROM pragma_table_info('writes') WHERE name = 'task_path'", []
        else:
            sql = "SELECT 1 FROM pg_attribute WHERE attrelid = to_regclass(?) AND attname = 'task_path'"
            values = [self.database.table(self._writes)]
        return "task_path" if self.database.query(sql, values) else "''"


def _open(location: Location, schema: str | None) -> Database:
    if url := postgres_url(location):
        from rotonda._sql.postgres import PostgresDatabase

        return PostgresDatabase(url, schema=schema, pool_size=1, read_only=True)
    if not (path := sqlite_path(location)):
        raise ValueError("The source must be the path of a SQLite file, or a postgresql:// URL.")
    if schema is not None:
        raise ValueError("Only a PostgreSQL source has schemas. Leave the source's schema out.")
    return open_sqlite(path, read_only=True)
