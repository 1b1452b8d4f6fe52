"""Calling a saver's methods from a thread that may block, whichever of sync and async the saver has."""

from __future__ import annotations

import asyncio
import os
import threading
import weakref
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from functools import cache
from typing import Any, TypeVar

from rotonda._base.waiting import WAITING_LOOP
from rotonda._secrets import looks_secret, names_credential
from rotonda.checkpoint._foreign.shapes import Config, address

T = TypeVar("T")

_last_loops: dict[int, asyncio.AbstractEventLoop] = {}  # by a saver's id: where its async methods last ran


@cache
def _spare_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for all sync callers, since a client stays bound to the loop that it was first used on."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="rotonda-saver-loop", daemon=True).start()
    return loop


def depth_of(saver: Any, method: str) -> int:
    """How far up its classes the method is defined: -1 on the saver itself, and past them all if nowhere."""
    owners = [saver, *type(saver).__mro__]
    return next((at for at, each in enumerate(owners) if method in getattr(each, "__dict__", ())), 1000) - 1


class Calls:
    """On behalf of one caller."""

    def __init__(self, saver: Any, config: Config) -> None:
        self._saver = saver
        self._loop: Any = asyncio._get_running_loop() or WAITING_LOOP.get()
        # A saver may tell tenants apart by these. It may also store them, so credentials stay out.
        self._settings = {
            name: value
            for name, value in (config.get("configurable") or {}).items()
            if not str(name).startswith(("__", "checkpoint_"))
            and not (
                isinstance(value, str | int | float) and (names_credential(str(name)) or looks_secret(value))
            )
        }

    def config(self, thread_id: str, namespace: str, checkpoint_id: str | None) -> dict[str, Any]:
        return {"configurable": self._settings | address(thread_id, namespace, checkpoint_id)["configurable"]}

    def next_version(self, current: Any) -> Any:
        following = getattr(self._saver, "get_next_version", None)
        return following(current, None) if following else (current or 0) + 1

    def call(self, method: str, *args: Any) -> Any:
        return self._either(
            method, lambda sync: sync(*args), lambda async_: self._wait(lambda: async_(*args))
        )

    def list(self, config: Config, **options: Any) -> list[Any]:
        """Read to its end, since some savers hold a lock until then."""

        async def gather(found: AsyncIterator[Any]) -> list[Any]:
            return [each async for each in found]

        return self._either(
            "list",
            lambda sync: [*sync(config, **options)],
            lambda async_: self._wait(lambda: gather(async_(config, **options))),
        )

    def _either(self, method: str, plainly: Callable[[Any], T], awaiting: Callable[[Any], T]) -> T:
        if self._loop is asyncio._get_running_loop():  # the caller blocks it, so this is a sync call
            self._loop = None
        missing = None
        for name in self._in_order(method):
            try:
                return (plainly if name == method else awaiting)(getattr(self._saver, name))
            except NotImplementedError as error:
                missing = missing or error
        raise missing or NotImplementedError(f"{type(self._saver).__name__} has no {method} or a{method}.")

    def _in_order(self, method: str) -> Iterator[str]:
        """A subclass's own form comes first, and then the caller's kind."""
        names = ["a" + method, method] if self._loop else [method, "a" + method]
        names.sort(key=lambda name: depth_of(self._saver, name))
        return (name for name in names if hasattr(self._saver, name))

    def _wait(self, start: Callable[[], Awaitable[T]]) -> T:
        async def run() -> T:
            return await start()

        loop = self._loop or self._loop_for_sync_caller()
        if id(self._saver) not in _last_loops:
            weakref.finalize(self._saver, _last_loops.pop, id(self._saver), None)
        _last_loops[id(self._saver)] = loop
        return asyncio.run_coroutine_threadsafe(run(), loop).result()

    def _loop_for_sync_caller(self) -> asyncio.AbstractEventLoop:
        own = getattr(self._saver, "loop", None)
        loop = own if isinstance(own, asyncio.AbstractEventLoop) else _last_loops.get(id(self._saver))
        if loop and loop is asyncio._get_running_loop():
            raise RuntimeError(
                f"{type(self._saver).__name__} is async, and works on the event loop that this call blocks. "
                "Await ainvoke(), astream(), aget_state() or aupdate_state()."
            )
        return loop if loop and loop.is_running() else _spare_loop(os.getpid())
