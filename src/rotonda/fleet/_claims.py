"""Which worker has a run or a carrier.

Temporal offers work again when it misses its heartbeats, as it also does when a node keeps the GIL or Temporal
itself is down. So an offer only makes a worker ask here, and a claim stands as long as its worker has a pulse.
"""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable
from secrets import token_hex
from typing import NamedTuple, TypeVar

from rotonda import _sql
from rotonda.errors import StorageError
from rotonda.server._runs import ACTIVE, Services, log

T = TypeVar("T")

_ASK_AGAIN_SECONDS = 1.0

_IS_ACTIVE = f"EXISTS (SELECT 1 FROM @server_runs r WHERE r.run_id = c.run_id AND {ACTIVE})"
_WAS_LOST = "coalesce(c.worker <> excluded.worker, false)"
_TAKE = f"""
    INSERT INTO @fleet_claims AS c VALUES (?, ?, ?, 0, false) ON CONFLICT (name) DO UPDATE
    SET worker = excluded.worker, was_lost = {_WAS_LOST}, crashes = c.crashes + {_WAS_LOST}::int
    WHERE c.worker = excluded.worker OR NOT EXISTS (SELECT 1 FROM @fleet_workers WHERE worker = c.worker)
    RETURNING crashes, was_lost"""
_GIVE_UP = f"UPDATE @fleet_claims c SET worker = NULL WHERE name = ? AND worker = ? AND {_IS_ACTIVE}"
DROP_ENDED = f"DELETE FROM @fleet_claims c WHERE NOT {_IS_ACTIVE}"


class Claim(NamedTuple):
    crashes: int  # how many workers died with it
    was_lost: bool  # the last one did


async def persist(services: Services, work: Callable[[], Awaitable[T]]) -> T:
    """For what only this worker knows, such as a result: wait for a database that is away."""
    pause = 0.1
    while True:
        try:
            return await work()
        except StorageError as error:
            if services.stopping:
                raise
            log.warning("%s Trying again in %g s.", error, pause)
            await asyncio.sleep(pause)
            pause = min(pause * 2, 5)


class Claims:
    def __init__(self, services: Services) -> None:
        self.worker = token_hex(8)
        self._services = services
        self._held: set[str] = set()

    async def holding(
        self, name: str, run_id: str, work: Callable[[Claim], Awaitable[float | None]]
    ) -> float | None:
        """What `work` gives, or the seconds until it should be offered again if a live worker is at it."""
        if name in self._held:
            return _ASK_AGAIN_SECONDS
        services, may_be_ours = self._services, True
        self._held.add(name)

        def take(sql: _sql.Run) -> list[_sql.Row]:
            return sql(_TAKE, (name, run_id, self.worker))

        def give_up() -> None:
            services.db.write([(_GIVE_UP, [(name, self.worker)])])

        try:
            for row in await services.write(take, synced=False):
                return await work(Claim(*row))
            may_be_ours = False
            return _ASK_AGAIN_SECONDS
        finally:
            try:
                if may_be_ours:
                    await persist(services, lambda: services.call(give_up))
            finally:
                self._held.remove(name)
