"""API keys. Only a digest is stored; a key has 256 random bits, so a fast hash is enough."""

from __future__ import annotations

import asyncio
import hashlib
import hmac
import secrets
import time
from collections.abc import Awaitable, Callable
from typing import cast

from rotonda._sql import Database, Run
from rotonda.server._auth.access import Caller, Role
from rotonda.server._data.schema import Key, keys
from rotonda.server._data.table import Where

FRESH_SECONDS = 1.0


def _digest(key: str) -> str:
    return hashlib.sha256(key.encode(errors="replace")).hexdigest()


def create_key(db: Database, caller: Caller) -> str:
    key_id = secrets.token_hex(6)
    key = f"rtk_{key_id}_{secrets.token_hex(32)}"
    db.transact(
        lambda sql: keys.insert(sql, Key(key_id, caller.identity, caller.role, _digest(key), time.time()))
    )
    return key


def revoke_key(db: Database, key_id: str) -> bool:
    """The row stays, so that revoking the last key does not open the server."""
    return db.transact(lambda sql: keys.change(sql, Where(key_id=key_id), revoked_at=time.time()))


def stored_keys(sql: Run) -> list[Key]:
    return keys.select(sql, Where(), "created_at")


class Keyring:
    """The stored keys, as of at most a second ago."""

    def __init__(self, load: Callable[[], Awaitable[list[Key]]], admin_key: str | None) -> None:
        self._load = load
        self._admin_key = admin_key
        self._keys: dict[str, Key] = {}
        self._stale_at = 0.0
        self._loading: asyncio.Future[None] | None = None

    async def refresh(self) -> None:
        """Every open stream asks, so those who ask at once share one read."""
        if time.monotonic() >= self._stale_at:
            if self._loading is None or self._loading.done():
                self._loading = asyncio.ensure_future(self._reload())
            await asyncio.shield(self._loading)

    async def _reload(self) -> None:
        self._keys = {key.key_id: key for key in await self._load()}
        self._stale_at = time.monotonic() + FRESH_SECONDS

    @property
    def is_loaded(self) -> bool:
        return self._stale_at > 0

    @property
    def in_use(self) -> bool:
        return bool(self._keys or self._admin_key)

    def caller(self, key: str) -> Caller | None:
        digest, admin_key = _digest(key), self._admin_key
        if admin_key and hmac.compare_digest(digest, _digest(admin_key)):
            return Caller("admin", "admin")
        known = self._keys.get(key.removeprefix("rtk_").partition("_")[0])
        if known and hmac.compare_digest(digest, known.digest) and not known.revoked_at:
            return Caller(known.identity, cast(Role, known.role))
        return None
