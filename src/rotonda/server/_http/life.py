"""Starts and stops what runs behind the routes: the dispatcher, the upkeep and the webhooks' courier."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from rotonda.server._runs import upkeep
from rotonda.server._runs.assistant_lookup import add_default_assistants
from rotonda.server._runs.services import Services
from rotonda.server._runs.stranded import warn_of_stranded_threads
from rotonda.server._runs.webhooks import Courier


class Life:
    """Starting and stopping may each be asked for more than once."""

    def __init__(self, services: Services) -> None:
        self._started = False
        self._services = services
        self._lock = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []
        self._courier: Courier | None = None

    @asynccontextmanager
    async def span(self, app: object) -> AsyncIterator[None]:
        self._services.stopping = False
        await self.start()
        try:
            yield
        finally:
            await self.stop()
            self._started = False
            self._services.close()

    async def start(self) -> None:
        if self._started:
            return
        async with self._lock:
            if not (self._started or self._services.read_only):
                await self._begin(self._services)
            self._started = True

    async def _begin(self, services: Services) -> None:
        await add_default_assistants(services)
        await services.dispatcher.start(services)
        often = services.settings.poll_seconds
        chores = [
            upkeep.repeat(partial(upkeep.expire_threads, services), often * 2),
            upkeep.repeat(partial(upkeep.expire_results_and_items, services), 60),
            warn_of_stranded_threads(services),
        ]
        if services.settings.webhook_hosts:
            self._courier = Courier(services)
            chores.append(upkeep.repeat(self._courier.deliver_due, often / 4))
        self._chores = [asyncio.create_task(chore) for chore in chores]

    async def stop(self) -> None:
        async with self._lock:
            self._services.stopping = True
            if self._chores:
                await self._services.dispatcher.stop()
                while self._chores:
                    self._chores.pop().cancel()
                if self._courier:
                    await self._courier.close()
