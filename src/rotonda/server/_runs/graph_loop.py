"""An event loop for graphs alone, so that an `async def` node that blocks holds up no request."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


def _new_loop() -> asyncio.AbstractEventLoop:
    """uvloop is woken from another thread, as after every commit, at a fraction of the cost."""
    try:
        import uvloop
    except ImportError:  # there is none for Windows
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


class GraphLoop:
    def __init__(self) -> None:
        self._loop = _new_loop()
        # LangChain runs sync tools and models here. They wait on the network, so cores are no measure.
        self._loop.set_default_executor(ThreadPoolExecutor(128, "rotonda-graph"))
        threading.Thread(target=self._serve, name="rotonda-graphs", daemon=True).start()

    def launch(self, work: Coroutine[Any, Any, T]) -> tuple[asyncio.Future[T | None], Callable[[], object]]:
        """A future of the result, and a way to cancel. Cancelled work gives None, once it has cleaned up."""
        caller = asyncio.get_running_loop()
        ended: asyncio.Future[T | None] = caller.create_future()
        tasks: list[asyncio.Task[T]] = []

        def report(task: asyncio.Task[T]) -> None:
            with suppress(RuntimeError):  # the server has stopped in the meantime
                caller.call_soon_threadsafe(deliver, task)

        def deliver(task: asyncio.Task[T]) -> None:
            if ended.done():
                return
            if not task.cancelled() and (error := task.exception()):
                ended.set_exception(error)
            else:
                ended.set_result(None if task.cancelled() else task.result())

        def start() -> None:
            tasks.append(self._loop.create_task(work))
            tasks[0].add_done_callback(report)

        self._loop.call_soon_threadsafe(start, context=Context())  # nothing of the request leaks into the run
        return ended, lambda: self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        while True:
            # asyncio lets these out of any task that a node starts. The task has them too, and fails its run.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()
                break
        self._loop.close()
