"""Jobs: logic that does no I/O itself, and yields what it wants done to a driver.

A job yields `(action, argument, context)` and is sent the result, or thrown the exception.
`_sync_driver` and `_async_driver` are the only code that knows which kind of caller is waiting.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from typing import Any, Final, TypeAlias, TypeVar

T = TypeVar("T")


class Action:
    """One thing to do, for a sync caller and for an async one.

    With no `async_`, the asyncio driver runs `sync` in a thread. If it is `protected`, a cancellation
    waits for that thread, so that a write is never still under way when its run lets go of the thread.
    """

    __slots__ = ("async_", "protected", "sync")

    def __init__(
        self,
        sync: Callable[[Any], Any],
        async_: Callable[[Any], Awaitable[Any]] | None = None,
        *,
        protected: bool = False,
    ) -> None:
        self.sync = sync
        self.async_ = async_
        self.protected = protected


# A context marks user code, which runs inside it. None is the request to hand events to the caller.
Request: TypeAlias = tuple[Action, Any, Context | None] | None
Job: TypeAlias = Generator[Request, Any, T]

FLUSH: Final = None


class Abandoned(BaseException):
    """Nobody waits for the job any more: its stream was closed, or the run around it was cancelled."""


class SelfCancelled(Exception):
    """User code raised `CancelledError`, although nobody cancelled the task that it ran in."""


def _async_sleep(seconds: float) -> Awaitable[None]:
    import asyncio

    return asyncio.sleep(seconds)


_SLEEP = Action(time.sleep, _async_sleep)
_BLOCKING = Action(lambda work: work(), protected=True)


def sleep(seconds: float) -> Request:
    return _SLEEP, seconds, None


def blocking(work: Callable[[], Any]) -> Request:
    """A call that touches a disk or a socket."""
    return _BLOCKING, work, None
