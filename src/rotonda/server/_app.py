"""Puts the ASGI app together, and starts and stops what runs behind it."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from rotonda import __version__
from rotonda.errors import StorageError, ThreadBusyError
from rotonda.server import _assistants, _routes, _upkeep
from rotonda.server._dispatch import Dispatcher
from rotonda.server._gate import Gate, database_is_away, refusal_response
from rotonda.server._local import LocalDispatcher
from rotonda.server._problems import Refusal
from rotonda.server._services import Location, Services
from rotonda.server._settings import Settings
from rotonda.server._webhooks import Courier
from rotonda.studio import _routers as studio


def create_app(
    graphs: Mapping[str, Any] | None = None,
    *,
    db: Location = "rotonda.db",
    store: Any = None,
    settings: Settings | None = None,
    dispatcher: Dispatcher | None = None,
) -> FastAPI:
    """An ASGI app that serves `graphs`, by id.

    Args:
        graphs: each a compiled graph, a `StateGraph`, or a function of the run's config that returns one.
        db: a SQLite path, a PostgreSQL URL, or a saver for either. A read-only saver makes a read-only server.
        store: replaces the store that is otherwise kept in `db`.
        dispatcher: what carries runs out. By default, this process.
    """
    services = Services(graphs or {}, db, settings or Settings(), store)
    services.dispatcher = dispatcher or LocalDispatcher()
    life = Life(services)
    app = FastAPI(
        title="Rotonda",
        version=__version__,
        lifespan=life.span,
        docs_url=None,  # these pages would load scripts from another host
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.services, app.state.life = services, life
    for router in (*_routes.ROUTERS, *studio.ROUTERS):
        app.router.routes += router.routes  # `include_router` would have every request matched twice
    for kind in (Refusal, RequestValidationError, StorageError, ThreadBusyError, Exception):
        app.add_exception_handler(kind, _explain)
    app.add_middleware(Gate, services=services, start=life.start)
    if origins := services.settings.allowed_origins:
        exposed = ["Content-Location", "Location", "X-Pagination-Next"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=exposed,
        )
    return app


async def _explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):  # without the values, which may be secret
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]]
        error = Refusal(422, "; ".join(problems))
    elif isinstance(error, ThreadBusyError):
        error = Refusal(409, str(error))
    elif isinstance(error, StorageError):
        error = database_is_away(error)
    elif not isinstance(error, Refusal):
        error = Refusal(500, "The server failed. Its log has the traceback.")
    return refusal_response(error)


class Life:
    """Starting and stopping may each be asked for more than once."""

    def __init__(self, services: Services) -> None:
        self.started = False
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
            self.started = False
            self._services.close()

    async def start(self) -> None:
        if self.started:
            return
        async with self._lock:
            if not (self.started or self._services.read_only):
                await self._begin(self._services)
            self.started = True

    async def _begin(self, services: Services) -> None:
        defaults = [_assistants.default_assistant(graph_id) for graph_id in services.graphs.ids]
        await services.write(lambda sql: [_assistants.add(sql, assistant) for assistant in defaults])
        await services.dispatcher.start(services)
        often = services.settings.poll_seconds
        chores = [
            _upkeep.repeat(partial(_upkeep.expire_threads, services), often * 2),
            _upkeep.repeat(partial(_upkeep.expire_results_and_items, services), 60),
        ]
        if services.settings.webhook_hosts:
            self._courier = Courier(services)
            chores.append(_upkeep.repeat(self._courier.deliver_due, often / 4))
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
