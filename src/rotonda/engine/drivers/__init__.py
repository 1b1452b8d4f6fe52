"""Jobs: logic that does no I/O itself, and yields what it wants done to a driver.

A job yields `(action, argument, context)` and is sent the result, or thrown the exception.
So one job serves both kinds of caller: `sync` and `aio` each carry out its requests in their own way.
"""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Generator
from contextvars import Context
from typing import Any, Final, Protocol, TypeAlias, TypeVar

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


class Crew(Protocol):
    """Runs jobs side by side, and reports each one that ends."""

    @property
    def is_busy(self) -> bool:
        """Whether a job that can be waited for has begun and not ended."""

    def start(self, job: Job[None], report: Any, *, cancellable: bool) -> None: ...

    def stop(self, *, abandon: bool = False) -> None: ...

    def post(self, item: Any, /) -> None: ...

    def wait(self, timeout: float | None) -> Request:
        """Ask for all that was posted: at least one item, unless the time runs out."""


class Driver(Protocol):
    """What differs between a run whose caller blocks and one on an event loop. `sync` and `aio` are the two."""

    IS_ASYNC: bool

    def crew(self, width: int | None) -> Crew: ...

    def timed_out(self, message: str) -> Exception: ...

    def loop_thread(self) -> int | None:
        """The thread that this run's event loop is in."""

    def readers(self) -> list[Any]:
        """Those who cannot go on reading a stream while this run waits."""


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
