"""The database under a saver, in which the server also keeps its own tables and the store."""

from __future__ import annotations

import os
from typing import Any

from rotonda import _sql
from rotonda.checkpoint import open_saver
from rotonda.checkpoint._face import SqlBackend, ledger_of
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.server._data.schema import QUEUE_TABLES, REPORT_TABLES, TABLES


def open_at(db: str | os.PathLike[str], schema: str | None, **options: Any) -> BaseCheckpointSaver[Any]:
    if schema and not os.fspath(db).startswith("postgres"):
        raise ValueError("--schema is for a postgresql:// database.")
    return open_saver(db, **options, **({"schema": schema} if schema else {}))


def database_of(saver: BaseCheckpointSaver[Any]) -> _sql.Database:
    """With the server's tables made, unless it is read-only."""
    backend = ledger_of(saver).backend
    if not isinstance(backend, SqlBackend):
        raise TypeError(
            f"The server keeps its tables beside the checkpoints, which a {type(saver).__name__} cannot do. "
            "Use SQLite (':memory:' will do for a test) or PostgreSQL."
        )
    saver.setup()
    for tables in (TABLES, QUEUE_TABLES, REPORT_TABLES):
        backend.database.ensure(tables)
    return backend.database


def store_beside(saver: Any, database: Any, **options: Any) -> Any:
    if database.dialect == "postgres":
        from rotonda.store.postgres import PostgresStore

        return PostgresStore(saver.conn, schema=database.schema, **options)
    from rotonda.store.sqlite import SqliteStore

    return SqliteStore(database.path or ":memory:", **options)
