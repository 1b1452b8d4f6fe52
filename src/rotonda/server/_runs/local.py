"""The dispatcher of a single server: runs are tasks of this process, and one loop polls for what is due."""

from __future__ import annotations

import asyncio
import os
import time
from collections import OrderedDict
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from weakref import WeakValueDictionary

from rotonda.errors import GraphDrained, StorageError
from rotonda.runtime import RunControl
from rotonda.server._data.schema import ACTIVE, CutOffs, Run, runs
from rotonda.server._data.table import Where
from rotonda.server._runs import executing, priorities, schedules, suspects
from rotonda.server._runs.dispatch import Event
from rotonda.server._runs.event_log import EventLog, gap
from rotonda.server._runs.fair_queue import FairQueue
from rotonda.server._runs.graph_loop import GraphLoop
from rotonda.server._runs.services import Services, log
from rotonda.server._runs.tenancy import Tenancy
from rotonda.server._runs.upkeep import repeat

_REPLAY_SECONDS = 120.0  # how long the events of an ended run can be read again
_REPLAY_BYTES = 32 * 2**20
_REPLAY_RUNS = 2_000


class _Job:
    task: asyncio.Task[None]
    result: bytes | None = None
    begun = False
    cancelled = False
    interrupt: Callable[[], object] | None = None  # stops whatever the job is waiting for

    def __init__(self, run: Run, cut_offs: CutOffs, capacity: int) -> None:
        self.run = run  # as of its latest attempt
        self.cut_offs = cut_offs
        self.events = EventLog(os.urandom(4).hex(), capacity)
        self.control = RunControl()
        self.over = asyncio.Event()

    def stop(self) -> None:
        interrupt, self.interrupt = self.interrupt, None
        if interrupt:
            interrupt()


class LocalDispatcher:
    async def start(self, services: Services) -> None:
        self._tenancy = Tenancy(services, on_loss=self._stop_runs)
        await self._tenancy.begin()
        try:
            active = await services.read(runs.select, Where().add(ACTIVE), "status DESC, created_at")
            cut_offs = await services.write(partial(suspects.count_crash, active=active))
        except BaseException:
            await self._tenancy.end()
            raise
        self._services = services
        self._jobs: dict[str, _Job] = {}
        self._ended: OrderedDict[str, tuple[float, EventLog]] = OrderedDict()
        self._ended_bytes = 0
        self._turns: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._slots = FairQueue(services.settings.max_concurrent_runs, services.limits)
        self._graph_loop = GraphLoop()
        self._trials = suspects.Trials(services, cut_offs.values())
        self._drained: list[Run] = []
        for run in active:
            self._enlist(run, cut_offs.get(run.run_id))
        begun = {run_id: (job.run, job.over) for run_id, job in self._jobs.items() if job.run.attempt}
        self._trying = asyncio.create_task(self._trials.hold(begun))
        self._poller = asyncio.create_task(repeat(self._poll, services.settings.poll_seconds))

    async def stop(self) -> None:
        await self._stop_runs()
        stopped = [*self._drained, *(job.run for job in self._jobs.values() if job.begun)]
        with suppress(StorageError):  # it then counts as a crash
            await self._services.write(partial(suspects.excuse, stopped=stopped))
        self._graph_loop.close()
        await self._tenancy.end()

    async def _stop_runs(self) -> None:
        self._services.stopping = True
        self._poller.cancel()
        self._trying.cancel()
        for job in self._jobs.values():
            job.control.request_drain()
            if not job.begun:
                job.stop()
        for seconds in (self._services.settings.drain_seconds, 2.0):
            if self._jobs:
                await asyncio.wait([job.task for job in self._jobs.values()], timeout=seconds)
            for job in self._jobs.values():
                job.stop()
        for job in self._jobs.values():
            job.task.cancel()

    async def submit(self, run: Run) -> None:
        if run.run_id not in self._ended:  # a retried request may have read it just before it ended
            self._enlist(run)

    def _enlist(self, run: Run, cut_offs: CutOffs | None = None) -> None:
        if run.run_id not in self._jobs and not self._services.stopping:
            job = self._jobs[run.run_id] = _Job(
                run, cut_offs or CutOffs(run.run_id), self._services.settings.stream_buffer_bytes
            )
            job.cancelled = bool(run.cancel)
            job.task = asyncio.create_task(self._see_through(job))

    async def cancel(self, run: Run) -> None:
        self._enlist(run)  # it may have been stored a moment ago
        if job := self._jobs.get(run.run_id):
            job.cancelled = True
            job.stop()
            if not job.begun:
                await job.over.wait()

    async def wait(self, run: Run) -> bytes | None:
        if job := self._jobs.get(run.run_id):
            await job.over.wait()
        return job.result if job else None

    async def events(self, run: Run, after: str | None, idle: float) -> AsyncIterator[list[Event]]:
        job = self._jobs.get(run.run_id)
        events = job.events if job else self._ended.get(run.run_id, (0.0, None))[1]
        if events:
            async for batch in events.read(after, idle):
                yield batch
        elif after is not None:
            yield [gap("expired")]

    async def thread_changed(self, thread_id: str) -> None:
        """The next poll finds it."""

    async def _poll(self) -> None:
        self._drop_old_events()
        await schedules.fire_all_due(self._services)

    async def _see_through(self, job: _Job) -> None:
        try:
            async with AsyncExitStack() as held:
                if not (job.cancelled or self._services.stopping):
                    job.interrupt = job.task.cancel
                    with suppress(asyncio.CancelledError):
                        await self._take_turn(job.run, held)
                    job.interrupt = None
                if job.cancelled or not self._services.stopping:
                    await self._carry_out(job)
        except GraphDrained:
            self._drained.append(job.run)
            log.info("Run %s will go on after the restart.", job.run.run_id)
        except Exception:
            log.exception(
                "Run %s could not be carried out. It is tried again at the next start.", job.run.run_id
            )
        finally:
            self._announce_end(job)
            del self._jobs[job.run.run_id]

    async def _take_turn(self, run: Run, held: AsyncExitStack) -> None:
        if (delay := run.start_at - time.time()) > 0:
            await asyncio.sleep(delay)
        await held.enter_async_context(self._turns.setdefault(run.thread_id, asyncio.Lock()))
        await self._trials.turn_of(run)
        rank = partial(priorities.rank_of, run, self._services.vault)
        await held.enter_async_context(self._slots.slot(run.graph_id, run.started_by, rank))

    async def _carry_out(self, job: _Job) -> None:
        services, job.begun = self._services, not job.cancelled
        outcome = await services.persist(partial(self._attempt, job))
        if outcome is None and self._services.stopping and not job.cancelled:
            raise GraphDrained
        job.result = await services.persist(
            partial(executing.settle, services, job.run, outcome, job.events.append)
        )
        self._announce_end(job)
        await executing.tidy(services, job.run)

    async def _attempt(self, job: _Job) -> executing.Outcome | None:
        begin = partial(executing.mark_running, run_id=job.run.run_id)
        synced = self._services.db_crashes_alone
        run = None if job.cancelled else await self._services.write(begin, synced=synced)
        if run is None or job.cancelled:
            return None
        job.run = run
        if guilt := suspects.verdict(job.cut_offs):
            return executing.failure(self._services, run, guilt)
        work = executing.attempt(self._services, run, job.events.append, job.control, job.cut_offs.total)
        ended, job.interrupt = self._graph_loop.launch(work)
        try:
            return await ended
        except StorageError:
            job.cut_offs.total += 1
            raise

    def _announce_end(self, job: _Job) -> None:
        if not job.over.is_set():
            job.events.close()
            job.over.set()
            if job.run.run_id not in self._ended:
                self._ended[job.run.run_id] = time.monotonic() + _REPLAY_SECONDS, job.events
                self._ended_bytes += job.events.size
                self._drop_old_events()

    def _drop_old_events(self) -> None:
        while self._ended:
            until, events = next(iter(self._ended.values()))
            has_room = self._ended_bytes <= _REPLAY_BYTES and len(self._ended) <= _REPLAY_RUNS
            if has_room and until > time.monotonic():
                return
            self._ended.popitem(last=False)
            self._ended_bytes -= events.size
