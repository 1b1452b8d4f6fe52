"""What every request passes first: its host and origin, its caller, and the size and depth of its body."""

from __future__ import annotations

import asyncio
import inspect
import ipaddress
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rotonda.errors import StorageError
from rotonda.server._auth.access import Caller
from rotonda.server._auth.keys import Keyring, stored_keys
from rotonda.server._http import paths, reading
from rotonda.server._problems import Refusal, reply_to, stopping, unauthenticated
from rotonda.server._runs.services import Services

_PUBLIC = ("/ok", "/ready", "/openapi.json")


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=64)
def _host_in(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


class Gate:
    """Leaves the caller, or None, in `scope["rotonda.caller"]`. Each route says what it needs of them."""

    def __init__(self, app: ASGIApp, services: Services, start: Callable[[], Awaitable[None]]) -> None:
        self._app = app
        self._services = services
        self._settings = services.settings
        self._keyring = Keyring(lambda: services.read(stored_keys), services.settings.admin_key)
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
            await reply_to(stopping())(
                scope, receive, counted
            )  # uvicorn would send a 500, which nobody retries

    async def _let_in(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await self._start()  # an app that is mounted in another is told of no start-up
            request = Request(scope)
            self._check_origin(request.headers)
            caller = scope["rotonda.caller"] = await self._identify(request)
            if request.method not in ("GET", "HEAD", "OPTIONS"):
                if caller is None:  # before its body is read
                    raise unauthenticated()
                receive = await reading.read(request, receive, self._settings)
        except (Refusal, StorageError) as error:
            await reply_to(error)(scope, receive, send)
        else:
            paths.hide_slashes(scope)
            await self._app(scope, receive, send)

    def _check_origin(self, headers: Headers) -> None:
        origin, allowed = headers.get("origin"), self._settings.allowed_origins
        if origin is None or origin in allowed or origin.partition("://")[2] == headers.get("host"):
            return
        if "*" not in allowed or not (self._settings.authenticate or self._keyring.in_use):
            raise Refusal(403, f"Pages from {origin!r} may not call this server. See --allow-origin.")

    async def _identify(self, request: Request) -> Caller | None:
        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        if not (path == "/ok" and self._keyring.is_loaded):  # being alive does not depend on the database
            await self._keyring.refresh()
        headers, hook = request.headers, self._settings.authenticate
        is_open = not (hook or self._keyring.in_use)
        self._check_host(headers.get("host", ""), is_open)
        if is_open:
            is_forwarded = "x-forwarded-for" in headers or "forwarded" in headers
            is_near = request.client is not None and is_loopback(request.client.host) and not is_forwarded
            return Caller("local", "admin") if is_near else None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = headers.get("x-api-key") or (token if scheme.lower() == "bearer" else "")
        caller = self._keyring.caller(key)
        return await self._ask(hook, request) if caller is None and hook and path not in _PUBLIC else caller

    async def _ask(self, hook: Callable[[Request], Any], request: Request) -> Caller | None:
        try:
            is_async = inspect.iscoroutinefunction(hook)
            caller = hook(request) if is_async else await self._services.call(hook, request)
            caller = await caller if inspect.isawaitable(caller) else caller
        except HTTPException as error:
            raise Refusal(error.status_code, error.detail) from None
        if not isinstance(caller, Caller | None):
            raise TypeError(f"authenticate must return a Caller or None, not a {type(caller).__name__}.")
        return caller

    def _check_host(self, header: str, is_open: bool) -> None:
        """Stops DNS rebinding. A page cannot have a key, so with keys the list is optional."""
        allowed, host = self._settings.allowed_hosts, _host_in(header)
        if (is_open or allowed) and not (is_loopback(host) or host in allowed):
            raise Refusal(403, f"This server does not answer to the host {host!r}. See --allow-host.")
