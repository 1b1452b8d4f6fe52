"""Starts and stops what runs behind the routes: the dispatcher, the upkeep and the webhooks' courier."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from functools import partial
from typing import Any

from starlette.types import ASGIApp

from rotonda.server._http import loopback
from rotonda.server._runs import upkeep
from rotonda.server._runs.announcing import announce_changes
from rotonda.server._runs.assistant_lookup import add_default_assistants
from rotonda.server._runs.services import Services
from rotonda.server._runs.stranded import warn_of_stranded_threads
from rotonda.server._runs.webhooks import Courier


class Life:
    """Starting and stopping may each be asked for more than once."""

    app: ASGIApp  # set by whoever makes it

    def __init__(self, services: Services) -> None:
        self._started = False
        self._services = services
        self._lock = asyncio.Lock()
        self._chores: list[asyncio.Task[None]] = []
        self._courier: Courier | None = None
        self._around = AsyncExitStack()
        self.shared: dict[str, Any] = {}  # what the application's lifespan gave, for `request.state`

    @asynccontextmanager
    async def span(self, app: object) -> AsyncIterator[None]:
        self._services.stopping = False
        await self.start()
        try:
            yield
        finally:
            await self.stop()
            await self.end_application()
            self._started = False
            self._services.close()

    async def start(self) -> None:
        if self._started:
            return
        async with self._lock:
            if self._started:
                return
            async with AsyncExitStack() as around:
                await around.enter_async_context(self._application())
                if not self._services.read_only:
                    await self._begin(self._services)
                self._around, self._started = around.pop_all(), True

    async def end_application(self) -> None:
        """Once runs and requests have ended, in the task that started it."""
        await self._around.aclose()

    @asynccontextmanager
    async def for_nodes_alone(self) -> AsyncIterator[None]:
        self._started = True  # the worker has chores of its own
        async with self._application():
            yield

    @asynccontextmanager
    async def _application(self) -> AsyncIterator[None]:
        """Its lifespan comes before any run, and may call the server."""
        own = self._services.settings.app
        with loopback.serving(self.app):
            async with own.router.lifespan_context(own) if own else nullcontext() as shared:
                self.shared = dict(shared or {})
                yield

    async def _begin(self, services: Services) -> None:
        await add_default_assistants(services)
        await services.dispatcher.start(services)
        often = services.settings.poll_seconds
        chores = [
            upkeep.repeat(partial(upkeep.expire_threads, services), often * 2),
            upkeep.repeat(partial(upkeep.expire_results_and_items, services), 60),
            warn_of_stranded_threads(services),
        ]
        if services.settings.question_webhook:
            chores.append(upkeep.repeat(partial(announce_changes, services), often))
        if services.settings.webhook_hosts or services.settings.question_webhook:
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
