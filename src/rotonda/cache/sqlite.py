"""A node cache in a SQLite file.

A namespace is a JSON array, and `expires_at` is seconds since 1970, or infinity.
"""

from __future__ import annotations

import os
import time
from typing import Any

from rotonda._sql import Database, Statement, Tables, to_text
from rotonda._sql.sqlite import open_sqlite
from rotonda.cache._core import Cache, Entry, namespace_text
from rotonda.cache.base import FullKey, Namespace, ValueT

__all__ = ["SqliteCache"]

_TABLES = Tables(
    "cache",
    1,
    [
        """CREATE TABLE @cache (
            namespace TEXT NOT NULL, key TEXT NOT NULL, expires_at DOUBLE PRECISION NOT NULL,
            value BYTEA NOT NULL, PRIMARY KEY (namespace, key))""",
        "CREATE INDEX rotonda_cache_expiry ON @cache (expires_at)",
    ],
)


class SqliteCache(Cache[ValueT]):
    """Several processes can share the file, and so can a saver and a store."""

    def __init__(self, *, path: str | os.PathLike[str], serde: Any = None) -> None:
        super().__init__(serde=serde)
        self._database = open_sqlite(path)

    def _ready(self) -> Database:
        self._database.ensure(_TABLES)
        return self._database

    def _read(self, keys: list[FullKey]) -> list[bytes | None]:
        database, now = self._ready(), time.time()
        sql = "SELECT value FROM @cache WHERE namespace = ? AND key = ? AND expires_at > ?"
        answers = (
            database.query(sql, (namespace_text(namespace), to_text(key), now)) for namespace, key in keys
        )
        return [rows[0][0] if rows else None for rows in answers]

    def _write(self, entries: list[Entry]) -> None:
        now = time.time()
        rows = [(namespace_text(e.namespace), to_text(e.key), now + e.seconds, e.blob) for e in entries]
        statements: list[Statement] = [
            ("INSERT OR REPLACE INTO @cache (namespace, key, expires_at, value) VALUES (?, ?, ?, ?)", rows),
            ("DELETE FROM @cache WHERE expires_at <= ?", [(now,)]),
        ]
        self._ready().write(statements, synced=False)  # what a power cut loses is computed again

    def _clear(self, namespaces: list[Namespace] | None) -> None:
        if namespaces is None:
            self._ready().write([("DELETE FROM @cache", [()])])
        else:
            rows = [(namespace_text(namespace),) for namespace in namespaces]
            self._ready().write([("DELETE FROM @cache WHERE namespace = ?", rows)])
