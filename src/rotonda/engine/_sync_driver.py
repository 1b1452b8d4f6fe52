"""Carries out jobs for callers that block."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from queue import Empty, SimpleQueue
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda.engine._jobs import Abandoned, Action, Job, Request
from rotonda.engine._pool import Lanes

if TYPE_CHECKING:
    from rotonda.engine._streams import Outbox

T = TypeVar("T")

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


class ThreadCrew:
    """Runs jobs side by side in threads, and reports each one that ends."""

    def __init__(self, width: int | None) -> None:
        self._lanes = Lanes(width)
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self.post: Callable[[Any], None] = self._inbox.put
        self._events = 0
        self._ended: SimpleQueue[None] = SimpleQueue()  # cuts a batch short

    def start(self, job: Job[None], report: Any, *, cancellable: bool) -> None:
        def work() -> None:
            try:
                if not self._lanes.closed:
                    drive(job)
            finally:
                self.post(report)
                if self._events > _PROMPT_EVENTS:
                    self._ended.put(None)

        self._lanes.submit(work)

    def stop(self, *, abandon: bool = False) -> None:
        """Begin no more jobs. A thread that is under way cannot be stopped."""
        self._lanes.closed = True

    def wait(self, timeout: float | None) -> Request:
        """Ask for all that was posted: at least one item, unless the time runs out."""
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
