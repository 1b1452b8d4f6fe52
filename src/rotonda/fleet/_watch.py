"""Noticing what other machines do to runs, with one query for all that this process waits for.

LISTEN would not pass a transaction-mode pooler, and NOTIFY makes commits queue for one lock.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from typing import NamedTuple

from rotonda.server._data.schema import ACTIVE
from rotonda.server._services import Services, log

_PROGRESS = f"""
    SELECT run_id, attempt, cancel, coalesce((SELECT max(last) FROM @fleet_events e WHERE e.run_id = r.run_id), 0)
    FROM @server_runs r WHERE run_id = ANY(?) AND {ACTIVE}"""


class Progress(NamedTuple):
    attempt: int
    cancel: str | None
    last_event: int


Test = Callable[[Progress], object]


class Watch:
    def __init__(self, services: Services, seconds: float) -> None:
        self._services = services
        self._seconds = seconds
        self._waiting: dict[asyncio.Future[bool], tuple[str, Test]] = {}
        self._poller: asyncio.Task[None] | None = None
        self._closed = False

    async def until(self, run_id: str, test: Test, seconds: float | None = None) -> bool:
        """Wait for the run to pass the test, or for the time. False once it is settled, or this is closed."""
        if self._closed:
            return False
        news: asyncio.Future[bool] = asyncio.get_running_loop().create_future()
        self._waiting[news] = run_id, test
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
            began = time.monotonic()
            try:
                await self._look()
            except Exception as error:
                log.warning("Runs cannot be followed just now: %s", error)
                await asyncio.sleep(1)
            await asyncio.sleep(max(self._seconds, min(time.monotonic() - began, 0.5)))

    async def _look(self) -> None:
        asked = dict(self._waiting)
        run_ids = [*{run_id for run_id, _ in asked.values()}]
        rows = await self._services.call(self._services.query, _PROGRESS, [run_ids])
        active = {run_id: Progress(*rest) for run_id, *rest in rows}
        for news, (run_id, test) in asked.items():
            if (run_id not in active or test(active[run_id])) and self._waiting.pop(news, None):
                news.set_result(run_id in active)
