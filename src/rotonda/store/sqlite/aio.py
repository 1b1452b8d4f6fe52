"""The async name of the store, where programs import it from."""

from rotonda.store.sqlite import AsyncSqliteStore

__all__ = ["AsyncSqliteStore"]
