"""The store's tables, and how names and times are written in them.

Each label of a namespace is followed by a period. Times and `lifetime` are microseconds, since 1970 in
UTC, and NULL is for ever. `marks` is NULL for a value that is encrypted or has a key that is no string. A
vector's `place` is the number of its text, and its `embedding` is `real[]` on PostgreSQL and
little-endian 32-bit floats on SQLite.
"""

from __future__ import annotations

import time
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple

from rotonda._sql import Tables, from_text, to_text
from rotonda.store._ops import Namespace

_EPOCH = datetime(1970, 1, 1, tzinfo=timezone.utc)
_NEVER = 2**62


def store_tables(vector_column: str) -> Tables:
    items = """CREATE TABLE @store (
        namespace TEXT NOT NULL, key TEXT NOT NULL, created_at BIGINT NOT NULL, updated_at BIGINT NOT NULL,
        lifetime BIGINT, expires_at BIGINT, marks TEXT, value BYTEA NOT NULL, PRIMARY KEY (namespace, key))"""
    vectors = f"""CREATE TABLE @store_vectors (
        namespace TEXT NOT NULL, key TEXT NOT NULL, place BIGINT NOT NULL,
        embedding {vector_column} NOT NULL, PRIMARY KEY (namespace, key, place))"""
    expiry = "CREATE INDEX rotonda_store_expiry ON @store (expires_at) WHERE expires_at IS NOT NULL"
    return Tables("store", 1, [items, vectors, expiry])


class Hit(NamedTuple):
    """An item that a search may return, named as in the tables."""

    namespace: str
    key: str
    score: float | None = None


class Where(NamedTuple):
    sql: str
    parameters: tuple[Any, ...]


def namespace_text(namespace: Namespace) -> str:
    """Every label ends with a period, so that what lies under a prefix is one range of the primary key."""
    return to_text("".join(f"{label}." for label in namespace))


@lru_cache(maxsize=1024)
def namespace_from(text: str) -> Namespace:
    return tuple(from_text(text).split(".")[:-1])


def under(prefix: Namespace, alive_at: int) -> Where:
    alive = "(expires_at IS NULL OR expires_at > ?)"
    if not prefix:
        return Where(alive, (alive_at,))
    first = namespace_text(prefix)
    return Where(f"namespace >= ? AND namespace < ? AND {alive}", (first, first[:-1] + "/", alive_at))


def now() -> int:
    return time.time_ns() // 1000


def microseconds(seconds: float | None) -> int | None:
    return None if seconds is None else min(round(seconds * 1e6), _NEVER)


def as_datetime(microseconds: int) -> datetime:
    return _EPOCH + timedelta(microseconds=microseconds)
