"""Noticing what other machines do to runs or placed nodes, with one query for all that are waited for.

LISTEN would not pass a transaction-mode pooler, and NOTIFY makes commits queue for one lock.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import NamedTuple

from rotonda.server._runs import ACTIVE, Services, log

# The more are waited for, the rarer a look, so that looking costs the same each second.
_SECONDS_EACH = 0.0001

_LAST_EVENT = "coalesce((SELECT max(last) FROM @fleet_events WHERE source = {}), 0)"
RUNS = f"""
    SELECT run_id, attempt, cancel, {_LAST_EVENT.format("r.run_id")}
    FROM @server_runs r WHERE run_id = ANY(?) AND {ACTIVE}"""
CALLS = f"""
    SELECT id, n.attempt, cancel, {_LAST_EVENT.format("n.id")}
    FROM @fleet_nodes n JOIN @server_runs USING (run_id) WHERE id = ANY(?) AND reply IS NULL AND {ACTIVE}"""


class Progress(NamedTuple):
    attempt: int
    cancel: str | None
    last_event: int


Test = Callable[[Progress], object]


class Watch:
    def __init__(self, services: Services, seconds: float, query: str = RUNS) -> None:
        self._services = services
        self._query = query
        self._seconds = seconds
        self._waiting: dict[asyncio.Future[bool], tuple[str, Test]] = {}
        self._poller: asyncio.Task[None] | None = None
        self._closed = False

    async def until(self, subject: str, test: Test, seconds: float | None = None) -> bool:
        """Wait for it to pass the test, or for the time. False once it is settled, or this is closed."""
        if self._closed:
            return False
        news: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[news] = subject, test
        if self._poller is None or self._poller.done():
            self._poller = asyncio.create_task(self._poll())
        try:
            await asyncio.wait([news], timeout=seconds)
            return not news.done() or news.result()
        finally:
            self._waiting.pop(news, None)

    def close(self) -> None:
        self._closed = True
        while self._waiting:
            self._waiting.popitem()[0].set_result(False)
        if self._poller:
            self._poller.cancel()

    async def _poll(self) -> None:
        while self._waiting:
            try:
                await self._look()
            except Exception as error:
                log.warning("Runs cannot be followed just now: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(max(self._seconds, len(self._waiting) * _SECONDS_EACH))

    async def _look(self) -> None:
        asked = dict(self._waiting)
        subjects = [*{subject for subject, _ in asked.values()}]
        rows = await self._services.call(self._services.query, self._query, [subjects])
        active = {subject: Progress(*rest) for subject, *rest in rows}
        for news, (subject, test) in asked.items():
            if (subject not in active or test(active[subject])) and self._waiting.pop(news, None):
                news.set_result(subject in active)
