"""One server to a database: a second would take the first one's runs for its own.

The tenant counts beats in a row. Whether it still lives is judged by that count, so no two clocks must agree.
"""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Awaitable, Callable
from contextlib import suppress

from rotonda import _sql
from rotonda.checkpoint._face import is_dead, this_process
from rotonda.errors import StorageError
from rotonda.server._data.schema import Tenant, tenants
from rotonda.server._data.table import Where
from rotonda.server._runs.services import Services, log

_BEAT_SECONDS = 1.0
_SILENT_SECONDS = 4.0  # after which a tenant whose process cannot be seen from here counts as gone


class Tenancy:
    def __init__(self, services: Services, on_loss: Callable[[], Awaitable[None]]) -> None:
        self._services = services
        self._on_loss = on_loss
        self._tenant = Tenant(1, uuid.uuid4().hex, this_process())
        self._own = Where(token=self._tenant.token)

    async def begin(self) -> None:
        """Raises `StorageError` if another server is alive on the database."""
        services = self._services
        while not await services.write(lambda sql: tenants.insert(sql, self._tenant)):
            await self._outlast_tenant()
        self._beating = asyncio.create_task(self._beat())

    async def end(self) -> None:
        self._beating.cancel()
        with suppress(StorageError):  # the next server will find that the beats have ended
            await self._services.write(lambda sql: tenants.delete(sql, self._own))

    async def _outlast_tenant(self) -> None:
        services, until = self._services, time.monotonic() + _SILENT_SECONDS
        if (other := await services.read(tenants.get, 1)) is None:
            return
        while not is_dead(other.process) and time.monotonic() < until:
            await asyncio.sleep(_BEAT_SECONDS / 10)
            if (latest := await services.read(tenants.get, 1)) is None:
                return
            if latest != other:
                raise StorageError(
                    f"{services.db.name} is in use by another server, and two would compete for its runs. "
                    "Stop that one, or give this one another --db. To run several, make them a fleet."
                )
        silent = Where(token=other.token, beats=other.beats)
        await services.write(lambda sql: tenants.delete(sql, silent))

    async def _beat(self) -> None:
        def count(sql: _sql.Run) -> bool:
            return tenants.change(sql, self._own, "beats = beats + 1")

        while True:
            await asyncio.sleep(_BEAT_SECONDS)
            with suppress(StorageError):  # runs and requests report that
                if not await self._services.write(count, synced=False):
                    break
        log.error(
            "Another server took the database over while this one was silent. This one now runs nothing."
        )
        await self._on_loss()
