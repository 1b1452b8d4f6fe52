"""A worker's part in a run: take its turn, drive the engine, and settle it or leave it to another."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any, TypeVar

from temporalio import activity

from rotonda import _sql
from rotonda.engine._observer import FOR_EVERY_RUN
from rotonda.engine._versions import rank
from rotonda.errors import GraphDrained, LeaseLostError
from rotonda.fleet import _callers
from rotonda.fleet._events import Relay
from rotonda.fleet._placing import Placement
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._watch import Watch
from rotonda.fleet._workflows import RUN, TIMER
from rotonda.runtime import RunControl
from rotonda.server import _execute
from rotonda.server._data.schema import ACTIVE, Run, runs
from rotonda.server._data.table import Where
from rotonda.server._event_log import gap
from rotonda.server._graph_loop import GraphLoop
from rotonda.server._services import Services, log

T = TypeVar("T")

AT_ONCE = 0.0
UNLESS_NUDGED = 30.0  # seconds; whatever is being waited for sends a nudge when it ends

_CANCEL_POLL_SECONDS = 0.1


def next_in_line(sql: _sql.Run, thread_id: str) -> Run | None:
    due = Where(thread_id=thread_id).add(ACTIVE).add("(status = 'running' OR start_at <= ?)", time.time())
    return next(iter(runs.select(sql, due, "status DESC, start_at", 1)), None)


async def unless(
    overruled: Awaitable[object], ended: asyncio.Future[T], interrupt: Callable[[], object]
) -> T:
    """The result of launched work, which is interrupted if it is overruled first, or if this is cancelled."""
    watching: asyncio.Future[Any] = asyncio.ensure_future(overruled)
    try:
        await asyncio.wait([ended, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        watching.cancel()
        if not ended.done():
            interrupt()
            await asyncio.wait([ended])
    return ended.result()


class Runner:
    def __init__(self, services: Services, temporal: Temporal) -> None:
        self._services = services
        self._temporal = temporal
        self._watch = Watch(services, _CANCEL_POLL_SECONDS)
        self._graph_loop = GraphLoop()
        self._controls: set[RunControl] = set()
        self._draining = False
        self._placement = Placement(services, temporal)
        FOR_EVERY_RUN[__name__] = lambda input: self._placement

    def drain(self) -> None:
        self._draining = True
        for control in self._controls:
            control.request_drain()

    def close(self) -> None:
        del FOR_EVERY_RUN[__name__]
        self._placement.watch.close()
        self._watch.close()
        self._graph_loop.close()

    async def advance(self, run_id: str) -> float | None:
        """In how many seconds the run needs a worker again, or None if it has ended."""
        services = self._services
        if (run := await services.read(runs.get, run_id)) is None:
            return None
        thread = await services.call(services.ledger.backend.thread, run.thread_id)
        if run.is_active and run.cancel:
            await services.call(self._shut_out_earlier_attempts, run)
            await self._settle(run, None)
        elif run.is_active:
            if (early := run.start_at - time.time()) > 0:
                return early
            version = thread.version if thread else None
            if reason := await self._why_not_here(run, version):
                log.warning("Run %s is left to another worker: %s.", run_id, reason)
                return min(0.2 - early / 10, 10.0)  # ever more slowly, in case there is none
            if self._draining:
                return AT_ONCE
            begun = await services.write(lambda sql: _begin(sql, run, version), synced=False)
            if not isinstance(begun, Run):
                return begun
            if not await self._carry_out(begun):
                return AT_ONCE
        await self._make_way(run, had_timer=bool(thread and thread.wake_at))
        return None

    async def _why_not_here(self, run: Run, stored_version: str | None) -> str | None:
        graphs = self._services.graphs
        if run.graph_id not in graphs:
            return f"this one has no graph {run.graph_id!r}"
        if stored_version is not None:
            asking, _ = self._graph_loop.launch(self._version_for(run))
            with suppress(Exception):  # a factory that fails will fail the run, where its caller sees it
                if rank(stored_version) > rank(await asking):
                    return f"its thread needs version {stored_version} of {run.graph_id!r}"
        return None

    async def _version_for(self, run: Run) -> str | None:
        config = _execute.config_of(run, self._services.vault.open(run.run_id, run.request))
        async with self._services.graphs.open(run.graph_id, config) as graph:
            return graph.plan.versions.current if graph.plan.versions else None

    async def _carry_out(self, run: Run) -> bool:
        """Whether it was settled."""
        relay = Relay(self._services, run.run_id, run.attempt, "@server_runs WHERE run_id")
        if run.attempt > 1 and activity.info().attempt > 1:  # so the one before did not hand over
            relay.publish(*gap("worker_lost")[:2])
        try:
            outcome = await self._attempt(run, relay)
        except GraphDrained:
            log.info("Run %s is handed over.", run.run_id)
            return False
        finally:
            await relay.close()
        # An older attempt that woke up late may have taken the lease. The next one takes it back.
        if outcome and outcome.error and outcome.error["error"] == LeaseLostError.__name__:
            return False
        return await self._settle(run, outcome)

    async def _attempt(self, run: Run, relay: Relay) -> _execute.Outcome | None:
        """None if the run was cancelled, or a newer attempt has begun."""
        control = RunControl()
        self._controls.add(control)
        if self._draining:
            control.request_drain()
        work = _execute.attempt(self._services, run, relay.publish, control, lease_owner=run.run_id)
        overruled = self._watch.until(run.run_id, lambda now: now.cancel or now.attempt != run.attempt)
        try:
            return await unless(overruled, *self._graph_loop.launch(work))
        finally:
            self._controls.discard(control)

    async def _settle(self, run: Run, outcome: _execute.Outcome | None) -> bool:
        services = self._services
        await _execute.settle(services, run, outcome, lambda name, data: None, attempt=run.attempt)
        latest = await services.read(runs.get, run.run_id)
        return not (latest and latest.is_active)

    def _shut_out_earlier_attempts(self, run: Run) -> None:
        if run.attempt and (lease := self._services.ledger.try_lease(run.thread_id, owner=run.run_id)):
            lease.release()

    async def _make_way(self, run: Run, had_timer: bool) -> None:
        services = self._services
        await _execute.tidy(services, run)
        if waiting := await services.read(next_in_line, run.thread_id):
            await self._temporal.nudge(RUN, waiting.run_id)
        thread = await services.call(services.ledger.backend.thread, run.thread_id)
        if had_timer or (thread and thread.wake_at):
            await self._temporal.nudge(TIMER, run.thread_id)
        await _callers.answer(services, self._temporal, run.thread_id)


def _begin(sql: _sql.Run, run: Run, version: str | None) -> Run | float:
    """The run, now running, or the seconds until it should be looked at again."""
    thread_id = _sql.to_text(run.thread_id)
    sql("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [f"rotonda {thread_id}"])
    first = next_in_line(sql, run.thread_id)
    if first and first.run_id != run.run_id:
        return UNLESS_NUDGED
    if sql("SELECT 1 FROM @threads WHERE thread_id = ? AND version <> ?", [thread_id, version or ""]):
        return AT_ONCE  # the run before it has just moved the thread to another version
    return _execute.mark_running(sql, run.run_id) or AT_ONCE
