"""Carries out jobs on an asyncio loop, and keeps all that blocks off it."""

from __future__ import annotations

import asyncio
import types
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Generator
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from inspect import GEN_CLOSED, getgeneratorstate
from threading import get_ident
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakKeyDictionary

from rotonda._base.waiting import WAITING_LOOP
from rotonda.engine.drivers import Abandoned, Action, Crew, Job, Request, SelfCancelled
from rotonda.engine.drivers.pool import Lanes, in_thread

if TYPE_CHECKING:
    from rotonda.engine.streams import Outbox

T = TypeVar("T")

IS_ASYNC = True

_FLUSHING: Any = object()
_CALL = Action(lambda call: call())
_TURN_SECONDS = 0.002  # how long nodes that never wait may keep the loop to themselves

# However many runs a loop has, only so many threads wait for their databases.
_storage_lanes: WeakKeyDictionary[asyncio.AbstractEventLoop, Lanes] = WeakKeyDictionary()


async def drive(job: Job[T], interruption: BaseException | None = None, lanes: Lanes | None = None) -> T:
    """Run `job` to its end, or to its next flush. Only the job of a stream flushes."""
    turn_ends = monotonic() + _TURN_SECONDS
    try:
        request = job.send(None) if interruption is None else job.throw(interruption)
        while request is not None:
            action, argument, context = request
            try:
                if action.async_ is None:
                    result = await _off_loop(action, argument, context, lanes)
                elif context is None:
                    result = await action.async_(argument)
                else:
                    if monotonic() > turn_ends:
                        await asyncio.sleep(0)
                        turn_ends = monotonic() + _TURN_SECONDS
                    result = await _within(context, action.async_, argument)
            except BaseException as error:
                request = job.throw(error)
            else:
                request = job.send(result)
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]
    return _FLUSHING  # type: ignore[no-any-return]


async def stream(start: Callable[[], tuple[Job[Any], Outbox]]) -> AsyncIterator[Any]:
    job, outbox = start()
    turn_ends = monotonic() + _TURN_SECONDS
    try:
        while await drive(job) is _FLUSHING:
            for event in outbox.hand_over(asyncio.current_task()):
                yield event
            if monotonic() > turn_ends:  # each drive starts a turn of its own, and may never use one up
                await asyncio.sleep(0)
                turn_ends = monotonic() + _TURN_SECONDS
    except Exception:
        for event in outbox.hand_over(asyncio.current_task()):
            yield event
        raise
    finally:
        if getgeneratorstate(job) != GEN_CLOSED:  # else the error would only tie its frames in a cycle
            with suppress(Abandoned):
                await drive(job, Abandoned())
    for event in outbox.hand_over(asyncio.current_task()):
        yield event


@types.coroutine
def _within(context: Context, function: Callable[[Any], Any], argument: Any) -> Generator[Any, Any, Any]:
    """Await a call inline, with its own context variables, as a task would but without a task's cost."""
    coroutine = context.run(function, argument)
    if type(coroutine) is not types.CoroutineType:
        coroutine = coroutine.__await__()
    resume, value = coroutine.send, None
    cancelled_from_outside = False
    while True:
        try:
            waiting_for = context.run(resume, value)
        except StopIteration as end:
            return end.value
        except asyncio.CancelledError as error:
            # Before Python 3.11 a task cannot tell whether it is being cancelled.
            if getattr(asyncio.current_task(), "cancelling", lambda: 1)() and cancelled_from_outside:
                raise
            raise SelfCancelled from error
        try:
            resume, value = coroutine.send, (yield waiting_for)
        except BaseException as error:
            resume, value = coroutine.throw, error
            cancelled_from_outside |= isinstance(error, asyncio.CancelledError)


async def _off_loop(action: Action, argument: Any, context: Context | None, lanes: Lanes | None) -> Any:
    loop = asyncio.get_running_loop()
    ended: asyncio.Future[Any] = Uncancellable(loop=loop) if action.protected else loop.create_future()
    call = partial(action.sync, argument) if context is None else partial(context.run, action.sync, argument)
    if action.protected:
        lanes = _lanes_of(loop)

    def work() -> None:
        outcome: tuple[Any, BaseException | None]
        try:
            outcome = (None, Abandoned()) if lanes and lanes.closed else (call(), None)
        except BaseException as error:
            outcome = None, error
        with suppress(RuntimeError):  # the loop was closed in the meantime
            loop.call_soon_threadsafe(_settle, ended, outcome)

    (lanes.submit if lanes else in_thread)(work)
    result, error = await ended
    if error is not None:
        raise error
    return result


def _settle(future: asyncio.Future[Any], outcome: Any = None) -> None:
    if not future.done():
        future.set_result(outcome)


class Uncancellable(asyncio.Future[Any]):
    """A task that is cancelled while it awaits this gets its `CancelledError` once this is done."""

    def cancel(self, msg: Any = None) -> bool:
        return False


async def in_lanes(lanes: Lanes, call: Callable[[], T]) -> T:
    """Await something that blocks."""
    return await _off_loop(_CALL, call, None, lanes)  # type: ignore[no-any-return]


async def read(call: Callable[[], T]) -> T:
    """Await a call that reads a saver. It stays out of the loop's executor, which an async saver may need."""
    loop, context = asyncio.get_running_loop(), copy_context()
    context.run(WAITING_LOOP.set, loop)
    return await in_lanes(_lanes_of(loop), partial(context.run, call))


def _lanes_of(loop: asyncio.AbstractEventLoop) -> Lanes:
    return _storage_lanes.get(loop) or _storage_lanes.setdefault(loop, Lanes())


async def watch(call: Awaitable[T], seconds_left: Callable[[], float], grace: Callable[[], float]) -> T:
    """Await `call` for as long as `seconds_left` returns. It is then cancelled, and has `grace` seconds to end."""
    running = asyncio.ensure_future(call)
    try:
        while not running.done():
            await asyncio.wait([running], timeout=seconds_left())
    finally:
        if running.cancel():
            running.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
            await asyncio.wait([running], timeout=grace())
    return running.result()


def crew(width: int | None) -> Crew:
    return _TaskCrew(width)


def timed_out(message: str) -> Exception:
    return asyncio.TimeoutError(message)  # a class of its own before Python 3.11


def loop_thread() -> int | None:
    return get_ident()


def readers() -> list[Any]:
    return [get_ident(), asyncio.current_task()]


class _TaskCrew:
    def __init__(self, width: int | None) -> None:
        self._loop = asyncio.get_running_loop()
        self._loop_thread = get_ident()
        self._lanes = Lanes(width)
        self._running: dict[asyncio.Task[None], tuple[Any, bool]] = {}
        self._inbox: deque[Any] = deque()
        self._waiter: asyncio.Future[None] | None = None

    @property
    def is_busy(self) -> bool:
        return bool(self._running)

    def start(self, job: Job[None], report: Any, *, cancellable: bool) -> None:
        task = self._loop.create_task(drive(job, lanes=self._lanes))
        self._running[task] = report, cancellable
        task.add_done_callback(lambda ended: self.post(self._running.pop(ended)[0]))

    def stop(self, *, abandon: bool = False) -> None:
        """Cancel the jobs. One that is in a thread cannot be stopped, and is left only if `abandon`."""
        self._lanes.closed = True
        for task, (_, cancellable) in self._running.items():
            if cancellable or abandon:
                # One turn later, so that each job has begun and can finish if it waits for nothing.
                self._loop.call_soon(task.cancel)

    def post(self, item: Any) -> None:
        self._inbox.append(item)
        waiter, self._waiter = self._waiter, None
        if waiter is None:
            return
        if get_ident() == self._loop_thread:
            _settle(waiter)
        else:
            with suppress(RuntimeError):
                self._loop.call_soon_threadsafe(_settle, waiter)

    def wait(self, timeout: float | None) -> Request:
        return Action(list, self._collect), timeout, None

    async def _collect(self, timeout: float | None) -> list[Any]:
        waiter = self._waiter = self._loop.create_future()
        if not self._inbox:
            await (waiter if timeout is None else asyncio.wait([waiter], timeout=timeout))
        return [self._inbox.popleft() for _ in range(len(self._inbox))]
