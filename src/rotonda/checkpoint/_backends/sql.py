"""Rows in SQLite or PostgreSQL, through the same statements."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from rotonda._sql import Database, Guard, Row, Statement, Tables, from_text, to_text
from rotonda.checkpoint.backend import (
    FORMAT,
    Backend,
    CheckpointRow,
    Claim,
    Commit,
    PieceRow,
    Position,
    Span,
    TaskRow,
    ThreadQuery,
    ThreadRow,
)

if TYPE_CHECKING:
    from rotonda._sql.sqlite import SqliteDatabase

# Tables that hold blobs keep their rowid: without one, SQLite reads whole rows to compare their keys.
TABLES = Tables(
    "checkpoints",
    FORMAT,
    [
        """CREATE TABLE @threads (
            thread_id TEXT NOT NULL PRIMARY KEY,
            created_at DOUBLE PRECISION NOT NULL, updated_at DOUBLE PRECISION NOT NULL,
            status TEXT, changed_at DOUBLE PRECISION, head TEXT, graph TEXT, version TEXT,
            input_digest TEXT, wake_at DOUBLE PRECISION, expires_at DOUBLE PRECISION, ttl DOUBLE PRECISION,
            token BIGINT NOT NULL, holder TEXT, owner TEXT, held_until DOUBLE PRECISION NOT NULL,
            spend TEXT, metadata TEXT, interrupts BYTEA)""",
        "CREATE INDEX rotonda_threads_by_status ON @threads (status, changed_at, thread_id)"
        " WHERE status IS NOT NULL",
        "CREATE INDEX rotonda_threads_by_wake ON @threads (status, wake_at) WHERE wake_at IS NOT NULL",
        "CREATE INDEX rotonda_threads_by_expiry ON @threads (status, expires_at) WHERE expires_at IS NOT NULL",
        """CREATE TABLE @checkpoints (
            thread_id TEXT NOT NULL, namespace TEXT NOT NULL, id TEXT NOT NULL,
            parent_id TEXT, source TEXT NOT NULL, spans BYTEA NOT NULL, body BYTEA NOT NULL,
            PRIMARY KEY (thread_id, namespace, id))""",
        """CREATE TABLE @values (
            thread_id TEXT NOT NULL, chain BIGINT NOT NULL, id BIGINT NOT NULL,
            previous BIGINT NOT NULL, body BYTEA NOT NULL,
            PRIMARY KEY (thread_id, chain, id))""",
        """CREATE TABLE @tasks (
            thread_id TEXT NOT NULL, namespace TEXT NOT NULL, checkpoint_id TEXT NOT NULL, slot TEXT NOT NULL,
            body BYTEA NOT NULL,
            PRIMARY KEY (thread_id, namespace, checkpoint_id, slot))""",
        """CREATE TABLE @runs (
            thread_id TEXT NOT NULL, idempotency_key TEXT NOT NULL, head TEXT NOT NULL,
            PRIMARY KEY (thread_id, idempotency_key)) WITHOUT ROWID""",
        "CREATE TABLE @shapes (digest TEXT NOT NULL PRIMARY KEY, body BYTEA NOT NULL)",
    ],
    upgrades=[[]],  # format 2 has other bodies in the same tables, and older bodies are upgraded when read
)

# A lease runs out by the database's clock, on which all hosts agree.
_NOW = {
    "sqlite": "((julianday('now') - 2440587.5) * 86400)",
    "postgres": "date_part('epoch', clock_timestamp())",
}
_ACQUIRE = """
    INSERT INTO @threads AS old (thread_id, created_at, updated_at, token, holder, owner, held_until)
    VALUES (?, ?, ?, ?, ?, ?, {now} + ?)
    ON CONFLICT (thread_id) DO UPDATE
    SET token = excluded.token, holder = excluded.holder, owner = excluded.owner, held_until = excluded.held_until
    WHERE old.holder IS NULL OR old.held_until <= {now} OR old.token = ? OR old.owner = excluded.owner"""
_ADD_CHECKPOINT = """
    INSERT INTO @checkpoints (thread_id, namespace, id, parent_id, source, spans, body)
    VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
_ADD_PIECE = """
    INSERT INTO @values (thread_id, chain, id, previous, body) VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"""
_PUT_TASK = """
    INSERT INTO @tasks (thread_id, namespace, checkpoint_id, slot, body) VALUES (?, ?, ?, ?, ?)
    ON CONFLICT (thread_id, namespace, checkpoint_id, slot) DO UPDATE SET body = excluded.body"""
_CLEAR_TASKS = "DELETE FROM @tasks WHERE thread_id = ? AND namespace = ? AND checkpoint_id = ?"
_PUT_RUN = """
    INSERT INTO @runs (thread_id, idempotency_key, head) VALUES (?, ?, ?)
    ON CONFLICT (thread_id, idempotency_key) DO UPDATE SET head = excluded.head"""
_CHECKPOINTS = (
    "SELECT id, parent_id, source, spans, body FROM @checkpoints WHERE thread_id = ? AND namespace = ?"
)
_SPAN = "SELECT chain, id, previous, body FROM @values WHERE thread_id = ? AND chain = ? AND id <= ?"
_SPANS_PER_QUERY = 300  # SQLite allows 500 parts in a compound query, and old ones 999 parameters
_LEASES_PER_QUERY = 400
_TEXT_FIELDS = ("thread_id", "graph", "version", "input_digest", "owner")


@lru_cache(maxsize=256)
def _update(*fields: str) -> str:
    changes = ", ".join(f"{name} = ?" for name in fields)
    return f"UPDATE @threads SET {changes} WHERE thread_id = ? AND token = ?"


def _emptying(thread: str) -> list[Statement]:
    tables = ("checkpoints", "values", "tasks", "runs")
    return [(f"DELETE FROM @{table} WHERE thread_id = ?", [(thread,)]) for table in tables]


def _statements(commit: Commit) -> tuple[list[Statement], Guard]:
    thread = to_text(commit.thread_id)
    statements = _emptying(thread) if commit.afresh else []
    if commit.pieces:
        statements.append((_ADD_PIECE, [(thread, *piece) for piece in commit.pieces]))
    if commit.checkpoints:
        rows = [
            (thread, to_text(row.namespace), row.id, row.parent_id, row.source, row.spans, row.body)
            for row in commit.checkpoints
        ]
        statements.append((_ADD_CHECKPOINT, rows))
    if commit.tasks:
        tasks = [
            (thread, to_text(row.namespace), row.checkpoint_id, to_text(row.slot), row.body)
            for row in commit.tasks
        ]
        statements.append((_PUT_TASK, tasks))
    if commit.cleared:
        statements.append((_CLEAR_TASKS, [(thread, to_text(space), at) for space, at in commit.cleared]))
    if commit.runs:
        statements.append((_PUT_RUN, [(thread, to_text(key), head) for key, head in commit.runs]))
    values = [to_text(value) if isinstance(value, str) else value for value in commit.fields.values()]
    return statements, (_update(*commit.fields), (*values, thread, commit.token))


def _after_all_with(prefix: str) -> str | None:
    """The first text that sorts after everything with this prefix."""
    if not (prefix := prefix.rstrip("\U0010ffff")):
        return None
    return prefix[:-1] + ("\ue000" if prefix[-1] == "\ud7ff" else chr(ord(prefix[-1]) + 1))


def _thread_row(columns: Row) -> ThreadRow:
    row = ThreadRow(*columns)
    row.held = bool(row.held)
    for name in _TEXT_FIELDS:
        if text := getattr(row, name):
            setattr(row, name, from_text(text))
    return row


class SqlBackend(Backend):
    def __init__(self, database: Database) -> None:
        self.database = database
        self.name = database.name
        self.identity = database.identity
        self._now = _NOW[database.dialect]
        self._acquire = _ACQUIRE.format(now=self._now)
        columns = ", ".join(ThreadRow.__struct_fields__[:-1])
        self._threads = f"SELECT {columns}, holder IS NOT NULL AND held_until > {self._now} FROM @threads"

    def acquire(self, thread_id: str, claim: Claim) -> ThreadRow | None:
        self.setup()
        now, owner = time.time(), claim.owner and to_text(claim.owner)
        values = (
            to_text(thread_id),
            now,
            now,
            claim.token,
            claim.holder,
            owner,
            claim.seconds,
            claim.replaces,
        )
        # A run outlives the crash of a server, so there its lease must too. It never outlives SQLite's.
        self.database.write((), guard=(self._acquire, values), synced=self.database.dialect != "sqlite")
        return self.thread(thread_id)

    def renew(self, thread_id: str, token: int, seconds: float) -> bool:
        sql = (
            f"UPDATE @threads SET held_until = {self._now} + ?"
            " WHERE thread_id = ? AND token = ? AND holder IS NOT NULL"
        )
        return self.database.write((), guard=(sql, (seconds, to_text(thread_id), token)), synced=False)

    def commit(self, commit: Commit) -> bool:
        statements, guard = _statements(commit)
        return self.database.write(
            statements, guard=guard, synced=commit.synced, applied=lambda: self.has_applied(commit)
        )

    def delete(self, thread_id: str, token: int | None = None) -> None:
        self.setup()
        thread = to_text(thread_id)
        # The row goes first: that waits for a commit under way, and stops any later one.
        sql = "DELETE FROM @threads WHERE thread_id = ? AND token = coalesce(?, token)"
        self.database.write(_emptying(thread), guard=(sql, (thread, token)), synced=token is None)

    def thread(self, thread_id: str) -> ThreadRow | None:
        rows = self._look_up(f"{self._threads} WHERE thread_id = ?", to_text(thread_id))
        return _thread_row(rows[0]) if rows else None

    def threads(self, query: ThreadQuery, after: Position | None, limit: int) -> list[ThreadRow]:
        changed_at, where, values = self._where(query)
        beyond, order = ("<", "DESC") if query.newest_first else (">", "ASC")
        if after:
            where += f" AND ({changed_at}, thread_id) {beyond} (?, ?)"
            values += after[0], to_text(after[1])
        sql = f"{self._threads} WHERE {where} ORDER BY {changed_at} {order}, thread_id {order} LIMIT ?"
        return [_thread_row(row) for row in self._query(sql, *values, limit)]

    def count_threads(self, query: ThreadQuery) -> int:
        _, where, values = self._where(query)
        return sum(count for (count,) in self._query(f"SELECT count(*) FROM @threads WHERE {where}", *values))

    def _where(self, query: ThreadQuery) -> tuple[str, str, list[Any]]:
        """How to name `changed_at`, a condition, and its values."""
        on_sqlite = self.database.dialect == "sqlite"
        timed = query.due_by is not None or query.expired_by is not None
        # A plus hides a column's index. Without statistics, SQLite would walk the one that gives the order.
        changed_at = "+changed_at" if timed or (on_sqlite and query.prefix) else "changed_at"
        status = "+status" if on_sqlite and query.prefix else "status"
        prefix = to_text(query.prefix) or None
        conditions = [
            (f"{status} = ?", query.status),
            ("graph = ?", query.graph and to_text(query.graph)),
            ("thread_id >= ?", prefix),
            ("thread_id < ?", prefix and _after_all_with(prefix)),
            (f"{changed_at} >= ?", query.since),
            (f"{changed_at} < ?", query.until),
            ("wake_at <= ?", query.due_by),
            ("expires_at <= ?", query.expired_by),
            *((f"{self.database.find}(metadata, ?) > 0", text) for text in query.mentions),
        ]
        given = [pair for pair in conditions if pair[1] is not None]
        return changed_at, " AND ".join(sql for sql, _ in given), [value for _, value in given]

    def namespaces(self, thread_id: str) -> list[str]:
        sql = "SELECT DISTINCT namespace FROM @checkpoints WHERE thread_id = ?"
        return sorted(from_text(name) for (name,) in self._query(sql, to_text(thread_id)))

    def older(self, thread_id: str, namespace: str, before: str | None, limit: int) -> list[CheckpointRow]:
        if before is None:
            return self._checkpoints(thread_id, namespace, "ORDER BY id DESC LIMIT ?", limit)
        return self._checkpoints(
            thread_id, namespace, "AND id < ? ORDER BY id DESC LIMIT ?", to_text(before), limit
        )

    def newer(self, thread_id: str, namespace: str, start: str, limit: int) -> list[CheckpointRow]:
        return self._checkpoints(
            thread_id, namespace, "AND id >= ? ORDER BY id LIMIT ?", to_text(start), limit
        )

    def _checkpoints(self, thread_id: str, namespace: str, clause: str, *values: Any) -> list[CheckpointRow]:
        rows = self._look_up(f"{_CHECKPOINTS} {clause}", to_text(thread_id), to_text(namespace), *values)
        return [CheckpointRow(namespace, *row) for row in rows]

    def tasks(self, thread_id: str, namespace: str, first: str, last: str) -> list[TaskRow]:
        sql = (
            "SELECT checkpoint_id, slot, body FROM @tasks"
            " WHERE thread_id = ? AND namespace = ? AND checkpoint_id BETWEEN ? AND ?"
        )
        rows = self._look_up(sql, to_text(thread_id), to_text(namespace), first, last)
        return [TaskRow(namespace, at, from_text(slot), body) for at, slot, body in rows]

    def pieces(self, thread_id: str, spans: Sequence[Span]) -> list[PieceRow]:
        thread = to_text(thread_id)
        rows: list[PieceRow] = []
        for start in range(0, len(spans), _SPANS_PER_QUERY):
            some = spans[start : start + _SPANS_PER_QUERY]
            values = [value for span in some for value in (thread, *span)]
            rows += self._query(" UNION ALL ".join([_SPAN] * len(some)), *values)
        return rows

    def head_of_run(self, thread_id: str, key: str) -> str | None:
        sql = "SELECT head FROM @runs WHERE thread_id = ? AND idempotency_key = ?"
        rows = self._look_up(sql, to_text(thread_id), to_text(key))
        return rows[0][0] if rows else None

    def runs(self, thread_id: str) -> dict[str, str]:
        rows = self._query("SELECT idempotency_key, head FROM @runs WHERE thread_id = ?", to_text(thread_id))
        return {from_text(key): head for key, head in rows}

    def add_shape(self, digest: str, shape: bytes) -> None:
        self.setup()
        sql = "INSERT INTO @shapes (digest, body) VALUES (?, ?) ON CONFLICT DO NOTHING"
        self.database.write([(sql, [(to_text(digest), shape)])], synced=False)  # the next step syncs it

    def shape(self, digest: str) -> bytes | None:
        rows = self._query("SELECT body FROM @shapes WHERE digest = ?", to_text(digest))
        return rows[0][0] if rows else None

    def scrub(self) -> None:
        self.database.scrub()

    def is_foreign(self, thread_id: str) -> bool:
        if not self._shared_with_langgraph:
            return False
        sql = f"SELECT 1 FROM {self.database.table('checkpoints')} WHERE thread_id = ? LIMIT 1"
        return bool(self.database.query(sql, (to_text(thread_id),)))

    @cached_property
    def _shared_with_langgraph(self) -> bool:
        writes = "writes" if self.database.dialect == "sqlite" else "checkpoint_writes"
        return self.database.has_table(writes) and self.database.has_table("checkpoints")

    def setup(self) -> None:
        self.database.ensure(TABLES)

    def close(self) -> None:
        self.database.close()

    def _query(self, sql: str, *values: Any) -> list[Row]:
        return self.database.query(sql, values) if self.database.ensure(TABLES, to_read=True) else []

    def _look_up(self, sql: str, *values: Any) -> list[Row]:
        return self.database.look_up(sql, values) if self.database.ensure(TABLES, to_read=True) else []


class SqliteBackend(SqlBackend):
    """SQLite has one writer at a time, so it does many runs' work at once."""

    database: SqliteDatabase

    def commit_all(self, commits: Sequence[Commit]) -> list[bool | Exception]:
        return self.database.write_all([(*_statements(commit), commit.synced) for commit in commits])

    def renew_all(self, leases: Sequence[tuple[str, int]], seconds: float) -> list[int]:
        lost = []
        for start in range(0, len(leases), _LEASES_PER_QUERY):
            some = leases[start : start + _LEASES_PER_QUERY]
            places = ", ".join("?" * len(some))
            # No two leases have the same token, so ids and tokens need not be paired.
            held = f"thread_id IN ({places}) AND token IN ({places}) AND holder IS NOT NULL"
            values = [*(to_text(thread_id) for thread_id, _ in some), *(token for _, token in some)]
            sql = f"UPDATE @threads SET held_until = {self._now} + ? WHERE {held}"
            self.database.write([(sql, [(seconds, *values)])], synced=False)
            kept = {token for (token,) in self._query(f"SELECT token FROM @threads WHERE {held}", *values)}
            lost += [token for _, token in some if token not in kept]
        return lost
