"""`get_client()` with no URL: a request that a node makes of its own server, with no socket."""

from __future__ import annotations

import asyncio
import sys
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import TypeVar

from starlette.types import ASGIApp, Receive, Scope, Send

from rotonda._base.context import ambient_config
from rotonda.server._auth.access import Caller
from rotonda.server._auth.users import CALLER
from rotonda.server._runs.executing import HAS_HANDLERS

T = TypeVar("T")

_servers: list[tuple[ASGIApp, asyncio.AbstractEventLoop]] = []


def install() -> None:
    """The client looks for its server's app under this name."""
    package, module = ModuleType("langgraph_api"), ModuleType("langgraph_api.server")
    vars(module).update(app=_app)
    vars(package).update(__path__=[], server=module)
    sys.modules.update({package.__name__: package, module.__name__: module})
    if sdk := sys.modules.get("langgraph_sdk.client"):
        sdk.configure_loopback_transports(_app)  # for the clients that were made before


@contextmanager
def serving(app: ASGIApp) -> Iterator[None]:
    if "langgraph_sdk" in sys.modules:
        install()
    _servers.append(server := (app, asyncio.get_running_loop()))
    try:
        yield
    finally:
        _servers.remove(server)


async def _app(scope: Scope, receive: Receive, send: Send) -> None:
    if not _servers:
        raise RuntimeError(
            "get_client() with no URL needs a server that runs in this process. Give it a url."
        )
    (app, home), here = _servers[-1], asyncio.get_running_loop()
    scope = {**scope, "root_path": "", "rotonda.caller": _caller(), "rotonda.inside": True}
    await _on(home, app(scope, lambda: _on(here, receive()), lambda message: _on(here, send(message))))


def _caller() -> Caller:
    """Code in the server is trusted as an admin is. It acts for its user, so an `Auth`'s handlers still apply."""
    configurable = (ambient_config() or {}).get("configurable", {})
    if user := configurable.get("langgraph_auth_user"):
        checked = user if configurable.get(HAS_HANDLERS) else None
        return Caller(user.identity, "admin", permissions=user.permissions, user=checked)
    if caller := CALLER.get():
        return Caller(caller.identity, "admin", permissions=caller.permissions, user=caller.user)
    return Caller(configurable.get("langgraph_auth_user_id") or "server", "admin")


async def _awaited(work: Awaitable[T]) -> T:
    return await work


async def _on(loop: asyncio.AbstractEventLoop, work: Awaitable[T]) -> T:
    """Graphs have a loop of their own."""
    return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(_awaited(work), loop))
