"""Whether the database can take a run. A full disk and a standby still answer a read, so this writes."""

from __future__ import annotations

import asyncio
import os
import time

from rotonda import _sql
from rotonda.server._runs.services import Services

_FRESH_SECONDS = 1.0  # anyone may ask, so not every question costs a write
_ROOM_BYTES = 32 * 2**10


class Readiness:
    def __init__(self, services: Services) -> None:
        self._services = services
        self._probe: asyncio.Future[None] | None = None
        self._stale_at = 0.0

    async def check(self) -> None:
        """Raises `StorageError` if it cannot."""
        services = self._services
        await services.call(services.query, "SELECT 1", ())
        if services.read_only:
            return
        if self._probe is None or (self._probe.done() and time.monotonic() >= self._stale_at):
            self._stale_at = time.monotonic() + _FRESH_SECONDS
            self._probe = asyncio.ensure_future(services.write(_take_room, synced=False))
        await asyncio.shield(self._probe)


def _take_room(sql: _sql.Run) -> None:
    """The new row comes before the old ones go, or it would only take their place."""
    now = time.time()
    sql("INSERT INTO @queue_probes VALUES (?, ?)", (now, os.urandom(_ROOM_BYTES)))
    sql("DELETE FROM @queue_probes WHERE made_at <> ?", (now,))
