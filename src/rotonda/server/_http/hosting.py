"""An application's own app around the server: its middleware sees every request, and its routes come first."""

from __future__ import annotations

from collections.abc import Sequence

from starlette.applications import Starlette
from starlette.authentication import AuthCredentials
from starlette.middleware import Middleware
from starlette.routing import BaseRoute, Match, Mount
from starlette.types import ASGIApp, Receive, Scope, Send

from rotonda.errors import StorageError
from rotonda.server._auth.users import CALLER, user_of
from rotonda.server._http import paths
from rotonda.server._http.callers import Callers
from rotonda.server._problems import Refusal, reply_to
from rotonda.server._runs.services import Services


class Hosting:
    """Passes a request through the application's app, at whose bottom `_Junction` hands it back."""

    def __init__(
        self, app: ASGIApp, services: Services, callers: Callers, routes: Sequence[BaseRoute]
    ) -> None:
        self._server, self._settings = app, services.settings
        self._callers, self._routes = callers, routes
        self._own: Starlette = self._settings.app
        if not any(each.cls is _Junction for each in self._own.user_middleware):
            self._own.user_middleware.append(Middleware(_Junction))
            self._own.middleware_stack = None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or ("rotonda.inside" in scope and self._is_the_servers(scope)):
            await self._server(scope, receive, send)
            return
        scope["rotonda.hosting"], scope["rotonda.app"] = self, scope["app"]
        scope["state"] = {**scope.get("state", {}), **scope["app"].state.life.shared}
        if self._settings.auth_first and (self._settings.guard_app_routes or self._is_the_servers(scope)):
            await self._sign_in(self._own, scope, receive, send, is_needed=not self._is_the_servers(scope))
        else:
            await self._own(scope, receive, send)

    async def route(self, own_router: ASGIApp, scope: Scope, receive: Receive, send: Send) -> None:
        if self._is_the_servers(scope):
            scope["app"] = scope["rotonda.app"]
            await self._server(scope, receive, send)
        elif self._settings.guard_app_routes:
            await self._sign_in(own_router, scope, receive, send, is_needed=True)
        else:
            await own_router(scope, receive, send)

    async def _sign_in(
        self, then: ASGIApp, scope: Scope, receive: Receive, send: Send, is_needed: bool
    ) -> None:
        try:
            receive = await self._callers.identify(scope, receive)
            if (caller := scope["rotonda.caller"]) is None and (is_needed or scope["method"] != "GET"):
                raise scope["rotonda.refusal"]
        except (Refusal, StorageError) as error:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close", "code": 1008})
            else:
                await reply_to(error)(scope, receive, send)
            return
        if caller:
            scope["user"], scope["auth"] = user_of(caller), AuthCredentials(caller.permissions)
        token = CALLER.set(caller)
        try:
            await then(scope, receive, send)
        finally:
            CALLER.reset(token)

    def _is_the_servers(self, scope: Scope) -> bool:
        """A route of the application that takes every path, as for a front end's files, comes last."""
        if scope["type"] != "http" or paths.match(self._routes, scope) is None:
            return False
        specific = (route for route in self._own.routes if not _takes_everything(route))
        is_document = scope["path"].removeprefix(scope.get("root_path", "")) == "/openapi.json"
        return is_document or not any(route.matches({**scope})[0] is Match.FULL for route in specific)


def _takes_everything(route: BaseRoute) -> bool:
    path = getattr(route, "path", "/")
    return not path if isinstance(route, Mount) else path.startswith("/{") and path.endswith(":path}")


class _Junction:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if hosting := scope.get("rotonda.hosting"):
            await hosting.route(self._app, scope, receive, send)
        else:
            await self._app(scope, receive, send)


class Prefix:
    """Serves under a path too, whether or not a proxy has taken that off."""

    def __init__(self, app: ASGIApp, prefix: str) -> None:
        self._app, self._prefix = app, "/" + prefix.strip("/")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path", "").startswith(root := scope.get("root_path", "") + self._prefix + "/"):
            scope["root_path"] = root[:-1]
        await self._app(scope, receive, send)
