"""Puts the ASGI app together."""

from __future__ import annotations

from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from rotonda import __version__
from rotonda.errors import StorageError, ThreadBusyError
from rotonda.server._http import routes
from rotonda.server._http.callers import Callers
from rotonda.server._http.gate import Gate
from rotonda.server._http.hosting import Hosting, Prefix
from rotonda.server._http.life import Life
from rotonda.server._http.switches import groups_of
from rotonda.server._problems import Refusal, reply_to
from rotonda.server._runs.dispatch import Dispatcher
from rotonda.server._runs.local import LocalDispatcher
from rotonda.server._runs.readiness import Readiness
from rotonda.server._runs.services import Location, Services
from rotonda.server._runs.totals import Totals
from rotonda.server._settings import Settings
from rotonda.studio._face import front_door, pages


def create_app(
    graphs: Mapping[str, Any] | None = None,
    *,
    db: Location = "rotonda.db",
    store: Any = None,
    settings: Settings | None = None,
) -> FastAPI:
    """An ASGI app that serves `graphs`, by id.

    After a kill, a new server on the same machine starts at once, and one elsewhere within five seconds.
    One that stalls for that long and finds itself replaced takes no more work, and `/ready` gives 503.
    Given an encrypting saver and no key, it encrypts its requests with the saver's.

    Args:
        graphs: each a compiled graph, a `StateGraph`, or a function of the run's config that returns one.
        db: a SQLite path, a PostgreSQL URL, or a saver for either. A read-only saver makes a read-only server.
        store: replaces the store that is otherwise kept in `db`.
    """
    return app_for(Services(graphs or {}, db, settings or Settings(), store))


def app_for(services: Services, dispatcher: Dispatcher | None = None) -> FastAPI:
    """Without a dispatcher, this process carries the runs out."""
    services.dispatcher = dispatcher or LocalDispatcher()
    life, settings = Life(services), services.settings
    app = FastAPI(
        title="Rotonda",
        version=__version__,
        lifespan=life.span,
        docs_url=None,  # these pages would load scripts from another host
        redoc_url=None,
        openapi_url=None if "meta" in settings.disabled else "/openapi.json",
        redirect_slashes=False,
    )
    app.state.services, app.state.life, app.state.readiness = services, life, Readiness(services)
    has_own_root = settings.app is not None or "studio" in settings.disabled
    for router in (*routes.ROUTERS, pages, *(() if has_own_root else [front_door])):
        # `include_router` would have every request matched twice
        app.router.routes += [each for each in router.routes if groups_of(each).isdisjoint(settings.disabled)]
    for kind in (Refusal, RequestValidationError, StorageError, ThreadBusyError, Exception):
        app.add_exception_handler(kind, _explain)
    callers = Callers(services, app.router.routes)
    app.add_middleware(Gate, services=services, callers=callers, start=life.start)
    if settings.app is not None:
        app.add_middleware(Hosting, services=services, callers=callers, routes=app.router.routes)
    if settings.mount_prefix:
        app.add_middleware(Prefix, prefix=settings.mount_prefix)
    life.app, app.state.totals = app, Totals(services)
    if origins := settings.allowed_origins:
        exposed = ["Content-Location", "Location", "X-Pagination-Next"]
        app.add_middleware(
            CORSMiddleware,
            allow_origins=origins,
            allow_methods=["*"],
            allow_headers=["*"],
            expose_headers=exposed,
        )
    return app


@asynccontextmanager
async def beside_a_worker(services: Services, dispatcher: Dispatcher) -> AsyncIterator[None]:
    """What a fleet's nodes count on as a server's do: the application's lifespan, and `get_client()`."""
    async with app_for(services, dispatcher).state.life.for_nodes_alone():
        yield


async def _explain(request: Request, error: Exception) -> Response:
    return reply_to(error)
