"""The saver and the store that an import writes to."""

from __future__ import annotations

import os
from contextlib import ExitStack
from typing import Any

from rotonda.checkpoint import open_saver
from rotonda.checkpoint._face import Ledger, ledger_of
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.importer._source import Location, postgres_url, sqlite_path
from rotonda.store._face import SqlStore
from rotonda.store.sqlite import SqliteStore


def open_target(
    target: Any,
    store: Any,
    schema: str | None,
    key: bytes | None,
    serde: Any,
    dry_run: bool,
    opened: ExitStack,
) -> tuple[Ledger, SqlStore | None]:
    if store is not None and not isinstance(store, SqlStore):
        raise TypeError(
            f"store must be Rotonda's SqliteStore or PostgresStore, not a {type(store).__name__}."
        )
    is_location = isinstance(target, str | os.PathLike)
    if schema is not None and not (is_location and postgres_url(target)):
        raise ValueError("Only a target that is a postgresql:// URL takes a schema.")
    if is_location:
        target, own_store = _open(target, schema, key, serde, dry_run, opened)
        store = store or own_store
    elif serde is not None:
        raise ValueError("serde= is for a target that is a path or URL. A saver has its own.")
    ledger = ledger_of(target)
    if key and not ledger.storage.seal:
        raise ValueError(
            "With this saver, encrypted threads would be stored in the clear. "
            "Give it serde=EncryptedSerializer.from_keys(key)."
        )
    return ledger, store


def _open(
    location: Location, schema: str | None, key: bytes | None, serde: Any, dry_run: bool, opened: ExitStack
) -> tuple[Any, SqlStore | None]:
    """LangGraph does not encrypt items, so a program that has only `key` expects them in the clear."""
    options: dict[str, Any] = {"serde": serde or (EncryptedSerializer.from_keys(key) if key else None)}
    store: SqlStore | None = None
    if url := postgres_url(location):
        from rotonda.store.postgres import PostgresStore

        options.update(schema=schema, read_only=dry_run)
        store = PostgresStore(url, schema=schema, serde=serde)
    elif path := sqlite_path(location):
        if dry_run and not path.startswith("file:") and not os.path.exists(os.path.expanduser(path)):
            location = path = ":memory:"
        options.update(read_only=dry_run and path != ":memory:")
        store = SqliteStore(path, serde=serde)
    if store:
        store._database.read_only = dry_run
        opened.enter_context(store)
    return opened.enter_context(open_saver(location, **options)), store
