"""Jobs that a node's own code starts and waits for: in threads, or on the event loop that it runs in."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rotonda.engine.drivers import Abandoned, Action, Driver, Job, Request, sync
from rotonda.engine.drivers.pool import Lanes

if TYPE_CHECKING:
    import asyncio

Delivered = Callable[[BaseException | None], None]


class _Result(Future[Any]):
    delivered: Delivered | None = None

    def result(self, timeout: float | None = None) -> Any:
        """The base class takes an exception that is falsy, such as an empty list of problems, for none."""
        if (error := self.exception(timeout)) is not None:
            raise error
        return super().result()

    def exception(self, timeout: float | None = None) -> BaseException | None:
        error = super().exception(timeout)
        if self.delivered:
            self.delivered(error)
        return error


class Futures:
    """Each is of the kind that the code which asks for it can wait for."""

    def __init__(self, driver: Driver, width: int | None) -> None:
        self._is_async = driver.IS_ASYNC
        self._width = width
        self._lanes = Lanes(width)
        self._in_threads: list[Future[Any]] = []
        self._on_loop: list[tuple[asyncio.Task[Any], bool]] = []
        self._turns: asyncio.Semaphore | None = None

    def start(self, job: Job[Any], delivered: Delivered, *, cancellable: bool) -> Any:
        if loop := self._loop():
            running = loop.create_task(self._drive_on_loop(job, delivered))
            self._on_loop.append((running, cancellable))
            return running
        future = _Result()
        future.delivered = delivered
        self._in_threads.append(future)
        self._lanes.submit(partial(_drive_in_thread, job, future))
        return future

    def promise(self, result: Any) -> tuple[Any, Callable[[], None]]:
        """A future, and the function that gives it this result, from any thread."""
        loop = self._loop()
        future = loop.create_future() if loop else _Result()

        def settle() -> None:
            if not future.done():
                future.set_result(result)

        def settle_in_turn() -> None:
            """The caller that is running would otherwise overtake those whose results came before its own."""
            assert loop is not None
            with suppress(RuntimeError):  # the loop was closed in the meantime
                loop.call_soon_threadsafe(settle)

        return future, settle_in_turn if loop else settle

    def stop(self, *, abandon: bool) -> None:
        """A plain function that has begun runs on anyway, so its result is waited for unless `abandon`."""
        self._lanes.closed = True
        for future in self._in_threads:
            future.cancel()
        for running, cancellable in self._on_loop:
            if abandon or cancellable:
                running.cancel()

    @property
    def are_running(self) -> bool:
        return not (all(map(Future.done, self._in_threads)) and all(task.done() for task, _ in self._on_loop))

    def wait(self) -> Request:
        return Action(lambda _: wait(self._in_threads), self._wait_on_loop), None, None

    def _loop(self) -> asyncio.AbstractEventLoop | None:
        if self._is_async:
            with suppress(RuntimeError):
                return sys.modules["asyncio"].get_running_loop()  # type: ignore[no-any-return]
        return None

    async def _drive_on_loop(self, job: Job[Any], delivered: Delivered) -> Any:
        import asyncio

        from rotonda.engine.drivers.aio import drive

        self._turns = self._turns or asyncio.Semaphore(self._width or sys.maxsize)
        async with self._turns:
            try:
                result = await drive(job, lanes=self._lanes)
            except Exception as error:
                delivered(error)
                raise
        delivered(None)
        return result

    async def _wait_on_loop(self, _: None) -> None:
        import asyncio

        threads = [future for future in self._in_threads if not future.done()]
        for future in threads:
            future.delivered = None  # type: ignore[attr-defined]
        await asyncio.gather(
            *(task for task, _ in self._on_loop), *map(asyncio.wrap_future, threads), return_exceptions=True
        )


def _drive_in_thread(job: Job[Any], future: Future[Any]) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(sync.drive(job))
        except BaseException as error:
            future.set_exception(error)


async def drive_on_loop(job: Job[Any]) -> Any:
    from rotonda.engine.drivers.aio import drive

    return await drive(job)


# Gives a job's result, with all that it does in the request's context.
DRIVE = Action(sync.drive, drive_on_loop)


def side_by_side(jobs: Sequence[Job[None]], width: int | None) -> Request:
    """Ask for these jobs to be run to their ends."""
    return Action(partial(_in_threads, width), partial(_on_loop, width)), jobs, None


def _in_threads(width: int | None, jobs: Sequence[Job[None]]) -> None:
    def work(job: Job[None], ended: Future[None]) -> None:
        if lanes.closed:
            ended.set_exception(Abandoned())
        else:
            _drive_in_thread(job, ended)

    lanes = Lanes(width)
    futures: list[Future[None]] = [Future() for _ in jobs]
    try:
        for job, future in zip(jobs, futures, strict=True):
            lanes.submit(partial(work, job, future))
        for future in futures:
            future.result()
    finally:
        lanes.closed = True


async def _on_loop(width: int | None, jobs: Sequence[Job[None]]) -> None:
    import asyncio

    async def work(job: Job[None]) -> None:
        async with turns:
            await drive_on_loop(job)

    turns = asyncio.Semaphore(width or len(jobs))
    # With return_exceptions, a cancelled gather waits until each of the jobs has stopped.
    for outcome in await asyncio.gather(*map(work, jobs), return_exceptions=True):
        if outcome is not None:
            raise outcome
