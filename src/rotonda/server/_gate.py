"""What every request passes first: its host and origin, its caller, and the size and depth of its body."""

from __future__ import annotations

import inspect
import ipaddress
from collections.abc import Awaitable, Callable
from functools import lru_cache
from itertools import accumulate
from typing import Any
from urllib.parse import urlsplit

import msgspec
from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rotonda.errors import StorageError
from rotonda.server._access import Caller
from rotonda.server._keys import Keyring
from rotonda.server._problems import Refusal
from rotonda.server._services import Services, log

_PUBLIC = ("/ok", "/ready", "/openapi.json")
_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.removeprefix("::ffff:")).is_loopback
    except ValueError:
        return host == "localhost"


def refusal_response(refusal: Refusal) -> JSONResponse:
    retry = {"Retry-After": "1"}
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: retry, 503: retry}.get(refusal.status)
    return JSONResponse(refusal.body, refusal.status, headers)


def database_is_away(error: StorageError) -> Refusal:
    log.error("A request failed.", exc_info=error)
    return Refusal(
        503, f"The database could not be used ({type(error).__name__}). The server's log says why."
    )


class Gate:
    """Leaves the caller, or None, in `scope["rotonda.caller"]`, and the body's value in `"rotonda.body"`."""

    def __init__(self, app: ASGIApp, services: Services, start: Callable[[], Awaitable[None]]) -> None:
        self._app = app
        self._services = services
        self._settings = services.settings
        self._keyring = Keyring(services)
        self._start = start

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "")
                self._services.metrics.requests.labels(route, message["status"]).inc()
                message["headers"] = [*message["headers"], (b"x-content-type-options", b"nosniff")]
            await send(message)

        try:
            await self._start()  # an app that is mounted in another is told of no start-up
            request = Request(scope)
            self._check_origin(request.headers)
            caller = scope["rotonda.caller"] = await self._identify(request)
            if request.method not in ("GET", "HEAD", "OPTIONS"):
                if caller is None:  # before its body is read
                    raise unauthenticated()
                receive = await self._checked_body(request, receive)
        except (Refusal, StorageError) as error:
            refusal = error if isinstance(error, Refusal) else database_is_away(error)
            await refusal_response(refusal)(scope, receive, counted)
        else:
            await self._app(scope, receive, counted)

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
        allowed = self._settings.allowed_hosts
        try:
            host = urlsplit(f"//{header}").hostname or ""
        except ValueError:
            host = ""
        if (is_open or allowed) and not (is_loopback(host) or host in allowed):
            raise Refusal(403, f"This server does not answer to the host {host!r}. See --allow-host.")

    async def _checked_body(self, request: Request, receive: Receive) -> Receive:
        headers = request.headers
        limit, declared = self._settings.max_body_bytes, headers.get("content-length", "")
        if declared.isdecimal() and (len(declared) > 18 or int(declared) > limit):
            raise _too_large(limit)
        body, more = bytearray(), True
        while more:
            message = await receive()
            if message["type"] != "http.request":
                raise Refusal(400, "The request was cut off.")
            body += message.get("body", b"")
            more = message.get("more_body", False)
            if len(body) > limit:
                raise _too_large(limit)
        unread = [bytes(body)]
        if body:
            request.scope["rotonda.body"] = _decoded(unread[0], headers, self._settings.max_json_depth)

        async def replay() -> Message:
            return {"type": "http.request", "body": unread.pop()} if unread else await receive()

        return replay


def unauthenticated() -> Refusal:
    return Refusal(
        401,
        "Send a valid key, as X-Api-Key or as a bearer token. "
        "The server's operator makes one with `rotonda keys create`.",
    )


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The request's body is over the limit of {limit} bytes.")


def _decoded(body: bytes, headers: Headers, most: int) -> Any:
    if "json" not in headers.get("content-type", "").partition(";")[0].lower():
        raise Refusal(415, "Send the body as JSON, with Content-Type: application/json.")
    if body.count(b"[") + body.count(b"{") > most:
        outside_text = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
        steps = (1 if bracket in b"[{" else -1 for bracket in outside_text.translate(None, _NOT_BRACKETS))
        if any(depth > most for depth in accumulate(steps)):
            raise Refusal(422, f"The request's JSON is nested more than {most} levels deep.")
    try:
        return msgspec.json.decode(body)  # stricter than the framework: no NaN, no half of a surrogate pair
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal(422, f"The request's body is not valid JSON: {error}") from None
