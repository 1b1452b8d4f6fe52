"""The dispatcher of a fleet: it tells Temporal what changed, and reads the rest from the tables."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

from rotonda.fleet import _events
from rotonda.fleet._admission import priority_of
from rotonda.fleet._tables import prepare_database
from rotonda.fleet._temporal import Temporal, or_later
from rotonda.fleet._watch import Watch
from rotonda.fleet._workflows import RUN, TIMER
from rotonda.server._runs import Event, Run, Services, executing, jsonify, runs, views

Send = Callable[[str, str], Awaitable[None]]

_POLL_SECONDS = 0.02
_WAIT_SECONDS = 2.0


class TemporalDispatcher:
    """A `lazy` one starts, and takes runs, while Temporal is down."""

    def __init__(self, address: str, task_queue: str, *, lazy: bool = True) -> None:
        self._address = address
        self._task_queue = task_queue
        self._lazy = lazy
        self._telling: set[asyncio.Task[None]] = set()

    async def start(self, services: Services) -> None:
        """What the tables already hold is for the workers' sweep."""
        self._services = services
        self._watch = Watch(services, _POLL_SECONDS)
        self.temporal = await Temporal.connect(self._address, self._task_queue, lazy=self._lazy)
        await prepare_database(services)

    async def stop(self) -> None:
        self._watch.close()
        for telling in self._telling:
            telling.cancel()

    async def submit(self, run: Run) -> None:
        self._services.vault.forget(run.run_id)  # what is held in memory cannot reach a worker
        await self._tell(
            partial(self.temporal.start, priority=priority_of(self._services, run)), RUN, run.run_id
        )

    async def cancel(self, run: Run) -> None:
        if run.status == "pending":  # and no worker begins it now
            await executing.settle(self._services, run, None, lambda name, data: None)
            await executing.tidy(self._services, run)
            if run.cancel == "rollback":  # its row is gone, so its workflow cannot make way for the next
                await self.thread_changed(run.thread_id)
        await self._tell(self.temporal.nudge, RUN, run.run_id)

    async def wait(self, run: Run) -> bytes | None:
        await self._watch.until(run.run_id, lambda now: False)
        return None

    async def events(self, run: Run, after: str | None, idle: float) -> AsyncIterator[list[Event]]:
        services = self._services
        async for batch in _events.follow(services, self._watch, run, after, idle):
            yield batch
        if (ended := await services.read(runs.get, run.run_id)) and ended.status == "error":
            yield [Event("error", jsonify.encode(views.run(ended, services.vault)["error"]))]

    async def thread_changed(self, thread_id: str) -> None:
        await self._tell(self.temporal.nudge, TIMER, thread_id)

    async def _tell(self, send: Send, kind: str, subject: str) -> None:
        """A slow Temporal holds the caller up only briefly, and is still told."""
        telling = asyncio.create_task(or_later(send(kind, subject), subject))
        self._telling.add(telling)
        telling.add_done_callback(self._telling.discard)
        await asyncio.wait([telling], timeout=_WAIT_SECONDS)
