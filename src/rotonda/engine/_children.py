"""Tasks that a running task starts, as `@task` does. A task does not end before its children."""

from __future__ import annotations

import sys
from concurrent.futures import Future, wait
from contextlib import suppress
from contextvars import copy_context
from typing import TYPE_CHECKING, Any

from rotonda._records import UNNAMED
from rotonda.engine import _sync_driver
from rotonda.engine._jobs import Action, Job
from rotonda.engine._perform import perform
from rotonda.engine._pool import Lanes
from rotonda.engine._task import Task
from rotonda.errors import GraphDrained, GraphInterrupt, NodeTimeoutError
from rotonda.types import Send

if TYPE_CHECKING:
    import asyncio

    from rotonda.engine._plan import NodePlan

RETURN = "__return__"  # the key of a child's one write


class _Result(Future[Any]):
    def result(self, timeout: float | None = None) -> Any:
        """The base class takes an exception that is falsy, such as an empty list of problems, for none."""
        if (error := self.exception(timeout)) is not None:
            raise error
        return super().result()


class Children:
    def __init__(self, parent: Task) -> None:
        self._limit = parent.run.config.get("max_concurrency")
        self._lanes = Lanes(self._limit)
        self._tasks: list[Task] = []
        self._in_threads: list[Future[Any]] = []
        self._on_loop: list[tuple[asyncio.Task[Any], Task]] = []
        self._turns: asyncio.Semaphore | None = None

    def start(self, child: Task) -> Future[Any] | asyncio.Future[Any]:
        """The future is of the kind that the code calling this can wait for."""
        self._tasks.append(child)
        child.outer_context = copy_context()
        if child.run.is_async and (loop := _running_loop()):
            running = loop.create_task(self._drive_on_loop(child))
            self._on_loop.append((running, child))
            return running
        future = _Result()
        self._in_threads.append(future)
        self._lanes.submit(lambda: self._drive_in_thread(child, future))
        return future

    async def _drive_on_loop(self, child: Task) -> Any:
        import asyncio

        from rotonda.engine._async_driver import drive

        self._turns = self._turns or asyncio.Semaphore(self._limit or sys.maxsize)
        async with self._turns:
            return await drive(_outcome(child), lanes=self._lanes)

    def _drive_in_thread(self, child: Task, future: Future[Any]) -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(_sync_driver.drive(_outcome(child)))
            except BaseException as error:
                future.set_exception(error)

    def settle(self, error: BaseException | None) -> Job[None]:
        """Wait for the children, after their parent returned or raised `error`. Their questions become its own."""
        if error is not None and not isinstance(error, (GraphInterrupt, GraphDrained)):
            self._stop(abandon=not isinstance(error, Exception) or isinstance(error, NodeTimeoutError))
        yield Action(lambda _: wait(self._in_threads), self._wait_on_loop), None, None
        pauses = {pause.id: pause for child in self._tasks if child.paused for pause in child.pauses}
        if isinstance(error, GraphInterrupt):
            pauses.update((pause.id, pause) for pause in error.args[0])
        if pauses and (error is None or isinstance(error, GraphInterrupt)):
            raise GraphInterrupt(tuple(pauses.values()))

    def _stop(self, *, abandon: bool) -> None:
        """A plain function that has begun runs on anyway, so its result is waited for unless `abandon`."""
        self._lanes.closed = True
        for future in self._in_threads:
            future.cancel()
        for running, child in self._on_loop:
            if abandon or child.node.action.async_:
                running.cancel()

    async def _wait_on_loop(self, _: None) -> None:
        import asyncio

        waited = [*(running for running, _ in self._on_loop), *map(asyncio.wrap_future, self._in_threads)]
        await asyncio.gather(*waited, return_exceptions=True)


def start_child(caller: Task, node: NodePlan, argument: Any) -> Future[Any] | asyncio.Future[Any]:
    parent, run = caller.trunk or caller, caller.run
    family = parent.slot + ("|error" if parent.handling else "") + caller.scope
    child = Task(run, node, f"{family}|{caller.count('children')}", Send(node.name, argument))
    child.parent, child.retrying = parent, parent.retrying
    child.step, child.number, child.values = parent.step, parent.number, parent.values
    record = run.records.get(child.slot)
    if record and record.node in (node.name, UNNAMED):
        child.restore(record)
    parent.progress()
    parent.children = parent.children or Children(parent)
    for observer in run.observers:
        observer.task_scheduled(child)
    return parent.children.start(child)


def _outcome(child: Task) -> Job[Any]:
    if not child.done:
        child.run.check_wanted()
        yield from perform(child)
        if child.done:
            yield from child.run.record([child])
        if not child.paused:
            child.run.announce([child])
    if child.failure is not None:
        raise child.failure
    if child.paused:
        raise GraphInterrupt(child.pauses)
    return dict(child.writes or ())[RETURN]


def _running_loop() -> asyncio.AbstractEventLoop | None:
    if asyncio := sys.modules.get("asyncio"):
        with suppress(RuntimeError):
            return asyncio.get_running_loop()  # type: ignore[no-any-return]
    return None
