"""Asking an `Auth` who is calling."""

from __future__ import annotations

import inspect
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import fields, is_dataclass
from typing import Any

from starlette.requests import Request

from rotonda._base.diagnostics import listed
from rotonda._base.hints import signature
from rotonda._secrets import names_credential
from rotonda.server._auth.access import Caller, Role
from rotonda.server._auth.policy import as_refusal
from rotonda.server._auth.users import User
from rotonda.server._problems import Refusal

_ARGUMENTS = ("request", "body", "path", "method", "path_params", "query_params", "headers", "authorization")
_ROLES: tuple[Role, ...] = ("admin", "approver", "viewer")
_WHO = "The authenticate handler"


class SignIn:
    def __init__(self, auth: Any, in_thread: Callable[..., Awaitable[Any]]) -> None:
        self._handler = getattr(auth, "_authenticate_handler", None)
        self._in_thread = in_thread
        if self._handler is None or not hasattr(auth, "_handlers"):
            raise TypeError("auth must be a langgraph_sdk.Auth that has an @auth.authenticate handler.")
        parameters = signature(self._handler).parameters.values()
        self.wanted = [each.name for each in parameters if each.name in _ARGUMENTS]
        for each in parameters:
            if each.kind is each.VAR_KEYWORD:
                self.wanted = [*_ARGUMENTS]
            elif each.name not in _ARGUMENTS and each.default is each.empty:
                raise TypeError(f"{_WHO} cannot take {each.name!r}. It may take {listed(_ARGUMENTS)}.")

    async def caller(self, request: Request) -> Caller:
        assert self._handler
        key = request.headers.get("x-api-key")  # which is how the studio and the inbox send a token
        given = {
            "request": request,
            "body": request.scope.get("rotonda.body"),
            "path": request.scope["path"].removeprefix(request.scope.get("root_path", "")),
            "method": request.method,
            "path_params": request.path_params,
            "query_params": dict(request.query_params),
            "headers": dict(request.headers.raw),
            "authorization": request.headers.get("authorization", key and f"Bearer {key}"),
        }
        arguments = {name: given[name] for name in self.wanted}
        with as_refusal(401, _WHO):
            if inspect.iscoroutinefunction(handler := self._handler):
                said = handler(**arguments)
            else:
                said = await self._in_thread(lambda: handler(**arguments))
            return _as_caller(await said if inspect.isawaitable(said) else said, request)


def _as_caller(said: Any, request: Request) -> Caller:
    found = _fields_of(said)
    if not found.get("identity") or not found.get("is_authenticated", True):
        raise Refusal(401, f"{_WHO} did not sign this request in.")
    identity, permissions = str(found["identity"]), found.get("permissions") or ()
    permissions = permissions.split() if isinstance(permissions, str) else [*permissions]
    role: Role = next((role for role in _ROLES if f"rotonda:{role}" in permissions), "runner")
    user = User(
        {**found, "identity": identity, "permissions": permissions},
        source=None if isinstance(said, str | Mapping) else said,
        sent=[part for part in _credentials_in(request) if part != identity],
    )
    return Caller(identity, role, permissions=permissions, user=user)


def _fields_of(said: Any) -> dict[str, Any]:
    if isinstance(said, str):
        return {"identity": said}
    if isinstance(said, Mapping):
        return dict(said)
    names = [each.name for each in fields(said)] if is_dataclass(said) else getattr(said, "__dict__", ())
    names = [*names, "identity", "display_name", "is_authenticated", "permissions"]
    return {name: getattr(said, name) for name in names if not name.startswith("_") and hasattr(said, name)}


def _credentials_in(request: Request) -> list[str]:
    values = [value for name, value in request.headers.items() if names_credential(name) or "session" in name]
    return re.findall(r"[^\s;=]{7,}", " ".join(values))
