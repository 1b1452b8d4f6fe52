"""Who sent a request, and whether its host and origin may call at all."""

from __future__ import annotations

import inspect
import ipaddress
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import Receive, Scope

from rotonda.errors import StorageError
from rotonda.server._auth.access import ANYONE_NEAR, Caller
from rotonda.server._auth.keys import Keyring, stored_keys
from rotonda.server._auth.signing_in import SignIn
from rotonda.server._http import paths, reading
from rotonda.server._problems import Refusal, unauthenticated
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


async def is_shut_out(scope: Scope) -> bool:
    """For a reply that lasts: whether the keys, as they are now, would no longer let its request in."""
    check = scope.get("rotonda.shut_out")
    return bool(check and await check())


class Callers:
    def __init__(self, services: Services, routes: Sequence[BaseRoute]) -> None:
        self._services, self._routes = services, routes
        self._settings = settings = services.settings
        self._keyring = Keyring(lambda: services.read(stored_keys), settings.admin_key)
        self._sign_in = None if settings.auth is None else SignIn(settings.auth, services.call)

    @property
    def _is_open(self) -> bool:
        return not (self._settings.authenticate or self._sign_in or self._keyring.in_use)

    async def identify(self, scope: Scope, receive: Receive) -> Receive:
        """Leaves the caller in `scope["rotonda.caller"]`, or None there and the reason in `"rotonda.refusal"`.

        The `receive` that it returns still has the body.
        """
        if "rotonda.caller" in scope:
            return receive
        body = reading.Rereadable(receive, self._settings)
        seen = scope if scope["type"] == "http" else {**scope, "type": "http", "method": "GET"}
        request = Request(seen, body.peek)
        self._check_origin(request.headers)
        scope["rotonda.refusal"] = unauthenticated()
        scope["rotonda.caller"] = await self._identify(request)
        if scope["rotonda.caller"] is None and self._sign_in and _path_of(request) not in _PUBLIC:
            try:
                scope["rotonda.caller"] = await self._ask_auth(self._sign_in, request)
            except Refusal as refusal:  # not yet raised, since the studio's pages need no caller
                scope["rotonda.refusal"] = refusal
        return body.receive

    async def _ask_auth(self, sign_in: SignIn, request: Request) -> Caller:
        if {"request", "path_params"}.intersection(sign_in.wanted):
            request.scope["path_params"] = paths.match(self._routes, request.scope) or {}
        if "body" in sign_in.wanted and "json" in request.headers.get("content-type", ""):
            request = Request(request.scope, await reading.read(request, request.receive, self._settings))
        return await sign_in.caller(request)

    def _check_origin(self, headers: Headers) -> None:
        origin, allowed = headers.get("origin"), self._settings.allowed_origins
        if origin is None or origin in allowed or origin.partition("://")[2] == headers.get("host"):
            return
        if "*" not in allowed or self._is_open:
            raise Refusal(403, f"Pages from {origin!r} may not call this server. See --allow-origin.")

    async def _identify(self, request: Request) -> Caller | None:
        path = _path_of(request)
        if not (path == "/ok" and self._keyring.is_loaded):  # being alive does not depend on the database
            await self._keyring.refresh()
        headers, hook = request.headers, self._settings.authenticate
        is_open = self._is_open
        self._check_host(headers.get("host", ""), is_open)
        if is_open:
            request.scope["rotonda.shut_out"] = partial(self._is_shut_out, None)
            is_forwarded = "x-forwarded-for" in headers or "forwarded" in headers
            is_near = request.client is not None and is_loopback(request.client.host) and not is_forwarded
            return ANYONE_NEAR if is_near else None
        scheme, _, token = headers.get("authorization", "").partition(" ")
        key = headers.get("x-api-key") or (token if scheme.lower() == "bearer" else "")
        if caller := self._keyring.caller(key):
            request.scope["rotonda.shut_out"] = partial(self._is_shut_out, key)
            return caller
        return await self._ask(hook, request) if hook and path not in _PUBLIC else None

    async def _is_shut_out(self, key: str | None) -> bool:
        with suppress(StorageError):  # the keys as last read still hold
            await self._keyring.refresh()
        return not (self._is_open if key is None else self._keyring.caller(key))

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


def _path_of(request: Request) -> str:
    return str(request.scope["path"].removeprefix(request.scope.get("root_path", "")))
