"""Carries out jobs for callers that block."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda.engine.drivers import Abandoned, Action, Crew, Job, Request
from rotonda.engine.drivers.pool import Lanes

if TYPE_CHECKING:
    from rotonda.engine.streams import Outbox

T = TypeVar("T")

IS_ASYNC = False

_FLUSHING: Any = object()
_PROMPT_EVENTS = 50  # past this many in one step, events are collected in batches
_BATCH_SECONDS = 0.01


def drive(job: Job[T], interruption: BaseException | None = None) -> T:
    """Run `job` to its end, or to its next flush. Only the job of a stream flushes."""
    try:
        request = job.send(None) if interruption is None else job.throw(interruption)
        while request is not None:
            action, argument, context = request
            try:
                result = action.sync(argument) if context is None else context.run(action.sync, argument)
            except BaseException as error:
                request = job.throw(error)
            else:
                request = job.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    except KeyboardInterrupt:
        _abandon(job)  # in case it arrived between two requests, where the job could not see it
        raise
    return _FLUSHING  # type: ignore[no-any-return]


def stream(start: Callable[[], tuple[Job[Any], Outbox]]) -> Iterator[Any]:
    job, outbox = start()
    try:
        while drive(job) is _FLUSHING:
            yield from outbox.hand_over(get_ident())
    except Exception:
        yield from outbox.hand_over(get_ident())
        raise
    finally:
        _abandon(job)
    yield from outbox.hand_over(get_ident())


def _abandon(job: Job[Any]) -> None:
    """Let a job that has not ended clean up."""
    if sys.is_finalizing():  # threads no longer run, so waiting for one would never end
        return
    with suppress(Abandoned):
        drive(job, Abandoned())


def crew(width: int | None) -> Crew:
    return _ThreadCrew(width)


def timed_out(message: str) -> Exception:
    return TimeoutError(message)


def loop_thread() -> int | None:
    return None


def readers() -> list[Any]:
    return [get_ident()]


class _ThreadCrew:
    def __init__(self, width: int | None) -> None:
        self._lanes = Lanes(width)
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self.post: Callable[[Any], None] = self._inbox.put
        self._events = 0
        self._ended: SimpleQueue[None] = SimpleQueue()  # cuts a batch short
        # Kept by the workers, since Ctrl-C can reach the thread that waits between any two of its lines.
        self._active: set[Job[None]] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._active)

    def start(self, job: Job[None], report: Any, *, cancellable: bool) -> None:
        def work() -> None:
            self._active.add(job)
            try:
                if not self._lanes.closed:
                    drive(job)
            finally:
                self._active.discard(job)
                self.post(report)
                if self._events > _PROMPT_EVENTS:
                    self._ended.put(None)

        self._lanes.submit(work)

    def stop(self, *, abandon: bool = False) -> None:
        """Begin no more jobs. A thread that is under way cannot be stopped."""
        self._lanes.closed = True

    def wait(self, timeout: float | None) -> Request:
        return Action(self._collect), timeout, None

    def _collect(self, timeout: float | None) -> list[Any]:
        if self._events > _PROMPT_EVENTS:  # waking for each token would cost more than making it
            with suppress(Empty):
                self._ended.get(timeout=_BATCH_SECONDS)
        items = []
        with suppress(Empty):
            items.append(self._inbox.get(timeout=timeout))
            items += [self._inbox.get() for _ in range(self._inbox.qsize())]
        self._events += items.count(None)
        return items
