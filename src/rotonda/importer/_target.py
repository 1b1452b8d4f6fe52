"""The saver and the store that an import writes to."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._ledger import Ledger, ledger_of
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.importer._source import postgres_url, sqlite_path
from rotonda.store._sql import SqlStore
from rotonda.store.sqlite import SqliteStore


def open_target(
    target: Any, store: Any, schema: str | None, key: bytes | None, dry_run: bool, opened: ExitStack
) -> tuple[Ledger, SqlStore | None]:
    if store is not None and not isinstance(store, SqlStore):
        raise TypeError(
            f"store must be Rotonda's SqliteStore or PostgresStore, not a {type(store).__name__}."
        )
    is_location = isinstance(target, str | os.PathLike)
    if schema is not None and not (is_location and postgres_url(target)):
        raise ValueError("Only a target that is a postgresql:// URL takes a schema.")
    if not is_location:
        ledger = ledger_of(target)
        if key and not ledger.storage.seal:
            raise ValueError(
                "With this saver, encrypted threads would be stored in the clear. "
                "Give it serde=EncryptedSerializer.from_keys(key)."
            )
        return ledger, store

    options: dict[str, Any] = {"serde": EncryptedSerializer.from_keys(key)} if key else {}
    own_store: SqlStore | None = None
    if url := postgres_url(target):
        from rotonda.store.postgres import PostgresStore

        options.update(schema=schema, read_only=dry_run)
        own_store = PostgresStore(url, schema=schema)
    elif path := sqlite_path(target):
        if dry_run and not path.startswith("file:") and not os.path.exists(os.path.expanduser(path)):
            target = path = ":memory:"
        options.update(read_only=dry_run and path != ":memory:")
        own_store = SqliteStore(path)
    if own_store:
        own_store._database.read_only = dry_run
        opened.enter_context(own_store)
    return ledger_of(opened.enter_context(open_saver(target, **options))), store or own_store
