"""How the calls of placed nodes reach workers, without a workflow for each.

Calls are stored in batches, and each batch opens one workflow, a *carrier*. Its activity has one slot on a worker
of the queue, in which it answers its run's waiting calls one after another. A carrier that begins while calls are
waiting opens two more, so they spread to as many slots as are free, and quick calls need few of them.
"""

from __future__ import annotations

import asyncio
import time
from collections import deque
from secrets import token_hex
from typing import NamedTuple

from rotonda import _sql
from rotonda.fleet._temporal import Temporal, or_later
from rotonda.fleet._workflows import NODES
from rotonda.server._runs import Services

BATCH_CALLS = 500
BATCH_BYTES = 4 * 2**20

_ADD = """
    INSERT INTO @fleet_nodes (id, run_id, queue, request, carrier, updated_at, attempt)
    VALUES (?, ?, ?, ?, ?, ?, 0) ON CONFLICT DO NOTHING"""
_WAITING = (
    "SELECT id FROM @fleet_nodes WHERE run_id = ? AND queue = ? AND attempt = 0 ORDER BY number LIMIT 1"
)
_CURRENT = "SELECT id FROM @fleet_nodes WHERE carrier = ? AND attempt > 0 AND reply IS NULL LIMIT 1"
# First any call that the carrier had when it was cut off.
_TAKE = f"""
    UPDATE @fleet_nodes SET carrier = ?, attempt = attempt + 1, updated_at = ? WHERE reply IS NULL AND id = coalesce(
        ({_CURRENT}), ({_WAITING} FOR UPDATE SKIP LOCKED))
    RETURNING id, attempt, request"""

_Stored = asyncio.Future[Exception | None]


class Call(NamedTuple):
    id: str
    run_id: str
    queue: str
    request: bytes


class Carrier(NamedTuple):
    run_id: str
    batch: str
    number: int
    calls: int  # in its batch, which has at most as many carriers

    @classmethod
    def named(cls, name: str) -> Carrier:
        run_id, batch, number, calls = name.split("/")
        return cls(run_id, batch, int(number), int(calls))

    @property
    def name(self) -> str:
        return "/".join(map(str, self))

    def followers(self) -> list[Carrier]:
        numbers = self.number * 2, self.number * 2 + 1
        return [self._replace(number=number) for number in numbers if number <= self.calls]

    def current_call(self, sql: _sql.Run) -> str | None:
        return next((call_id for (call_id,) in sql(_CURRENT, [self.name])), None)

    def take(self, services: Services, queue: str) -> tuple[str, int, bytes] | None:
        """The id, attempt and request of the next call, which is now this carrier's."""
        for call_id, attempt, request in services.query(
            _TAKE, [self.name, time.time(), self.name, self.run_id, queue]
        ):
            return call_id, attempt, request
        return None

    async def spread(self, services: Services, temporal: Temporal, queue: str) -> None:
        if not (followers := self.followers()):
            return
        if await services.call(services.query, _WAITING, [self.run_id, queue]):
            await asyncio.gather(*(each.open(temporal, queue) for each in followers))

    async def open(self, temporal: Temporal, queue: str) -> None:
        await or_later(temporal.start(NODES, self.name, queue), self.name)


class Outbox:
    """Calls that arrive while one batch is being sent make up the next."""

    def __init__(self, services: Services, temporal: Temporal) -> None:
        self._services = services
        self._temporal = temporal
        self._waiting: deque[tuple[Call, _Stored]] = deque()
        self._sender: asyncio.Task[None] | None = None

    async def send(self, call: Call) -> None:
        stored: _Stored = asyncio.get_running_loop().create_future()
        self._waiting.append((call, stored))
        if self._sender is None or self._sender.done():
            self._sender = asyncio.create_task(self._send_all())
        if failure := await stored:
            raise failure

    async def _send_all(self) -> None:
        while self._waiting:
            batches: dict[tuple[str, str], dict[_Stored, Call]] = {}
            count = size = 0
            while self._waiting and count < BATCH_CALLS and size < BATCH_BYTES:
                call, stored = self._waiting.popleft()
                if not stored.cancelled():
                    batches.setdefault((call.run_id, call.queue), {})[stored] = call
                    count, size = count + 1, size + len(call.request)
            await asyncio.gather(*(self._send_batch(*key, batch) for key, batch in batches.items()))

    async def _send_batch(self, run_id: str, queue: str, batch: dict[_Stored, Call]) -> None:
        first = Carrier(run_id, token_hex(6), 1, len(batch))
        rows, failure = [(*call, first.name, time.time()) for call in batch.values()], None
        try:
            await self._services.call(self._services.db.write, [(_ADD, rows)])
        except Exception as error:
            failure = error
        for stored in batch:
            if not stored.cancelled():
                stored.set_result(failure)
        if not failure:
            await first.open(self._temporal, queue)
