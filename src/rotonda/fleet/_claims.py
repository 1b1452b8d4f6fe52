"""Which worker has a run or a carrier.

Temporal offers work again when it misses its heartbeats, as it also does when a node keeps the GIL or Temporal
itself is down. So an offer only makes a worker ask here, and a claim stands as long as its worker has a pulse.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from secrets import token_hex
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from rotonda import _sql
from rotonda.errors import StorageError
from rotonda.server._runs import ACTIVE, Services, Table, Where, suspects

T = TypeVar("T")

ASK_AGAIN_SECONDS = 1.0

_HAS_NO_PULSE = "NOT EXISTS (SELECT 1 FROM @fleet_workers w WHERE w.worker = @fleet_claims.worker)"
DROP_ENDED = f"""
    DELETE FROM @fleet_claims c WHERE NOT EXISTS (SELECT 1 FROM @server_runs WHERE run_id = c.run_id AND {ACTIVE})"""

Position = Callable[[_sql.Run], str | None]  # where some work stands, such as its thread's head


class Claim(Struct):
    name: str
    run_id: str
    worker: str | None
    was_lost: bool = False  # with a worker that died, and its readers have not been told
    is_alone: bool = False  # its worker does nothing else
    trial_ends: float = 0.0
    # As for a single server's runs:
    total: int = 0
    head: str | None = None
    in_a_row: int = 0
    alone: int = 0


_claims = Table("@fleet_claims", Claim)


class Claims:
    def __init__(self, services: Services) -> None:
        self.worker = token_hex(8)
        self._services = services
        self._held: set[str] = set()

    async def holding(
        self, name: str, run_id: str, position: Position, work: Callable[[Claim], Awaitable[float | None]]
    ) -> float | None:
        """What `work` gives, or the seconds until it should be offered again if a live worker is at it."""
        if name in self._held:
            return ASK_AGAIN_SECONDS
        self._held.add(name)
        try:
            fresh = Claim(name, run_id, self.worker)
            claim = await self._write(lambda sql: _take(sql, fresh, position))
            return await self._use(claim, work) if claim else ASK_AGAIN_SECONDS
        finally:
            self._held.remove(name)

    async def save(self, claim: Claim) -> None:
        """Unless another worker has it by now."""
        still_ours = Where(name=claim.name, worker=self.worker)
        await self._write(lambda sql: _claims.change(sql, still_ours, **asdict(claim)))

    async def _use(self, claim: Claim, work: Callable[[Claim], Awaitable[float | None]]) -> float | None:
        is_spent = False
        try:
            delay = await work(claim)
            is_spent = delay is None and claim.name == claim.run_id  # the sweep drops an ended run's
            return delay
        except StorageError:
            claim.total += 1
            raise
        finally:
            if not is_spent:
                claim.worker, claim.is_alone = None, False
                await self.save(claim)

    async def _write(self, work: Callable[[_sql.Run], T]) -> T:
        """Whatever the database does, since nobody could take a claim that was left in this worker's name."""
        return await self._services.persist(lambda: self._services.write(work))


def _take(sql: _sql.Run, fresh: Claim, position: Position) -> Claim | None:
    if _claims.insert(sql, fresh):
        return fresh
    free = Where(name=fresh.name).add(f"(worker = ? OR {_HAS_NO_PULSE})", fresh.worker)
    for claim in _claims.update(sql, free, "name = name"):  # which locks it
        if claim.worker not in (None, fresh.worker):
            suspects.count(claim, position(sql), was_alone=bool(claim.is_alone))
            claim.was_lost, claim.trial_ends = True, time.time() + suspects.trial_seconds(claim.in_a_row)
        claim.worker, claim.is_alone = fresh.worker, False
        _claims.change(sql, Where(name=claim.name), **asdict(claim))
        return claim
    return None
