"""What every request passes first: its host and origin, its caller, and the size and depth of its body."""

from __future__ import annotations

import asyncio
from collections.abc import Awaitable, Callable

from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rotonda.errors import StorageError
from rotonda.server._auth.users import CALLER
from rotonda.server._http import paths, reading
from rotonda.server._http.callers import Callers
from rotonda.server._problems import Refusal, reply_to, stopping
from rotonda.server._runs.services import Services


class Gate:
    """Leaves the caller, or None, in `scope["rotonda.caller"]`. Each route says what it needs of them."""

    def __init__(
        self, app: ASGIApp, services: Services, callers: Callers, start: Callable[[], Awaitable[None]]
    ) -> None:
        self._app = app
        self._services = services
        self._settings = services.settings
        self._callers = callers
        self._start = start

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        has_begun = False

        async def counted(message: Message) -> None:
            nonlocal has_begun
            if message["type"] == "http.response.start":
                has_begun = True
                route = getattr(scope.get("route"), "path", "")
                self._services.metrics.requests.labels(route, message["status"]).inc()
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._let_in(scope, receive, counted)
        except asyncio.CancelledError:
            if has_begun or not self._services.stopping:
                raise
            # Uvicorn would send a 500, which nobody retries.
            await reply_to(stopping())(scope, receive, counted)

    async def _let_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            if "rotonda.inside" not in scope:  # such a call may be part of the start
                await self._start()  # an app that is mounted in another is told of no start-up
            receive = await self._callers.identify(scope, receive)
            request, caller = Request(scope), scope["rotonda.caller"]
            if request.method not in ("GET", "HEAD", "OPTIONS"):
                if caller is None:  # before its body is read
                    raise scope["rotonda.refusal"]
                receive = await reading.read(request, receive, self._settings)
        except (Refusal, StorageError) as error:
            await reply_to(error)(scope, receive, send)
        else:
            paths.hide_slashes(scope)
            token = CALLER.set(caller)
            try:
                await self._app(scope, receive, send)
            finally:
                CALLER.reset(token)
