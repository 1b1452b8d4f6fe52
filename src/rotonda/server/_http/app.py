"""Puts the ASGI app together."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import Response

from rotonda import __version__
from rotonda.errors import StorageError, ThreadBusyError
from rotonda.server._http import routes
from rotonda.server._http.gate import Gate
from rotonda.server._http.life import Life
from rotonda.server._problems import Refusal, reply_to
from rotonda.server._runs.dispatch import Dispatcher
from rotonda.server._runs.local import LocalDispatcher
from rotonda.server._runs.readiness import Readiness
from rotonda.server._runs.services import Location, Services
from rotonda.server._settings import Settings
from rotonda.studio._face import pages


def create_app(
    graphs: Mapping[str, Any] | None = None,
    *,
    db: Location = "rotonda.db",
    store: Any = None,
    settings: Settings | None = None,
) -> FastAPI:
    """An ASGI app that serves `graphs`, by id.

    Args:
        graphs: each a compiled graph, a `StateGraph`, or a function of the run's config that returns one.
        db: a SQLite path, a PostgreSQL URL, or a saver for either. A read-only saver makes a read-only server.
        store: replaces the store that is otherwise kept in `db`.
    """
    return app_for(Services(graphs or {}, db, settings or Settings(), store))


def app_for(services: Services, dispatcher: Dispatcher | None = None) -> FastAPI:
    """Without a dispatcher, this process carries the runs out."""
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
    app.state.services, app.state.life, app.state.readiness = services, life, Readiness(services)
    for router in (*routes.ROUTERS, pages):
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
    return reply_to(error)
