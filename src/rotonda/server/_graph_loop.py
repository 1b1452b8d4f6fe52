"""An event loop for graphs alone, so that an `async def` node that blocks holds up no request."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import Context
from typing import Any, TypeVar

T = TypeVar("T")


class GraphLoop:
    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        # LangChain runs sync tools and models here. They wait on the network, so cores are no measure.
        self._loop.set_default_executor(ThreadPoolExecutor(128, "rotonda-graph"))
        threading.Thread(target=self._serve, name="rotonda-graphs", daemon=True).start()

    def launch(self, work: Coroutine[Any, Any, T]) -> tuple[asyncio.Future[T | None], Callable[[], object]]:
        """A future of the result, and a way to cancel. Cancelled work gives None, once it has cleaned up."""
        ended: Future[T | None] = Future()
        ended.set_running_or_notify_cancel()
        tasks: list[asyncio.Task[T]] = []

        def report(task: asyncio.Task[T]) -> None:
            if not task.cancelled() and (error := task.exception()):
                ended.set_exception(error)
            else:
                ended.set_result(None if task.cancelled() else task.result())

        def start() -> None:
            tasks.append(self._loop.create_task(work))
            tasks[0].add_done_callback(report)

        self._loop.call_soon_threadsafe(start, context=Context())  # nothing of the request leaks into the run
        return asyncio.wrap_future(ended), lambda: self._loop.call_soon_threadsafe(lambda: tasks[0].cancel())

    def close(self) -> None:
        self._loop.call_soon_threadsafe(self._loop.stop)

    def _serve(self) -> None:
        try:
            self._loop.run_forever()
        finally:
            self._loop.close()
