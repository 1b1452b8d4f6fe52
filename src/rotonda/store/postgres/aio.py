"""The async name of the store, where programs import it from."""

from rotonda.store.postgres import AsyncPostgresStore

__all__ = ["AsyncPostgresStore"]
