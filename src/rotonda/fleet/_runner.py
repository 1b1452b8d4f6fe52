"""A worker's part in a run: take its turn, drive the engine, and settle it or leave it to another."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any, TypeVar

from rotonda import _sql
from rotonda.engine.observer import FOR_EVERY_RUN
from rotonda.errors import GraphDrained, LeaseLostError
from rotonda.fleet import _callers
from rotonda.fleet._admission import UNLESS_NUDGED, admit, held_back_by, priority_of
from rotonda.fleet._claims import Claim
from rotonda.fleet._events import Relay
from rotonda.fleet._placing import Placement
from rotonda.fleet._shift import Shift
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._versions import TooOld, VersionGuard, ever_more_slowly
from rotonda.fleet._watch import Watch
from rotonda.fleet._workflows import AT_ONCE, RUN, TIMER
from rotonda.runtime import RunControl
from rotonda.server._runs import (
    ACTIVE,
    GraphLoop,
    Limits,
    Run,
    Services,
    Where,
    executing,
    gap,
    log,
    runs,
    suspects,
)

T = TypeVar("T")

_CANCEL_POLL_SECONDS = 0.1

_WHO_WAITS = f"""
    SELECT EXISTS (SELECT 1 FROM @server_runs WHERE thread_id = ? AND {ACTIVE}),
        EXISTS (SELECT 1 FROM @threads WHERE thread_id = ? AND wake_at IS NOT NULL),
        EXISTS (SELECT 1 FROM @fleet_callers WHERE thread_id = ?)"""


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
    def __init__(self, services: Services, temporal: Temporal, shift: Shift) -> None:
        self._services = services
        self._shift = shift
        self._temporal = temporal
        self._watch = Watch(services, _CANCEL_POLL_SECONDS)
        self._graph_loop = GraphLoop()
        self._placement = Placement(services, temporal)
        FOR_EVERY_RUN[VersionGuard.__module__] = lambda input: VersionGuard()

    def close(self) -> None:
        del FOR_EVERY_RUN[VersionGuard.__module__]
        self._placement.watch.close()
        self._watch.close()
        self._graph_loop.close()

    async def advance(self, run_id: str) -> float | None:
        """In how many seconds the run needs a worker again, or None if it has ended."""
        services = self._services
        if (run := await services.read(runs.get, run_id)) is None:
            return None
        thread = await services.call(services.ledger.backend.thread, run.thread_id)
        if run.is_active and (delay := await self._see_to(run)) is not None:
            return delay
        await self._make_way(run, had_timer=bool(thread and thread.wake_at))
        return None

    async def _see_to(self, run: Run) -> float | None:
        """None if the run is now settled."""
        name, position = run.run_id, partial(suspects.head_of, thread_id=run.thread_id)
        if run.cancel:
            return await self._shift.claims.holding(name, name, position, lambda _: self._end_cancelled(run))
        if (early := run.start_at - time.time()) > 0:
            return early
        try:
            if run.graph_id not in self._services.graphs:
                raise TooOld(f"This one has no graph {run.graph_id!r}.")
            return await self._shift.take_on(name, name, position, partial(self._take_turn, run))
        except TooOld as refusal:
            log.warning("Run %s is left to another worker: %s", run.run_id, refusal.reason)
            return ever_more_slowly(time.time() - run.start_at)
        except GraphDrained:
            log.info("Run %s is handed over.", run.run_id)
            return AT_ONCE

    async def _end_cancelled(self, run: Run) -> float | None:
        await self._services.call(self._shut_out_earlier_attempts, run)
        return None if await self._settle(run, None) else AT_ONCE

    async def _take_turn(self, run: Run, claim: Claim, control: RunControl) -> float | None:
        # Synced, or a crash of the database could undo it under a node that has begun.
        begun = await self._services.write(lambda sql: _begin(sql, self._services.limits, run))
        if not isinstance(begun, Run):
            return begun
        return None if await self._carry_out(begun, claim, control) else AT_ONCE

    async def _carry_out(self, run: Run, claim: Claim, control: RunControl) -> bool:
        """Whether it was settled."""
        relay = Relay(self._services, run.run_id, run.attempt, "@server_runs WHERE run_id")
        if claim.was_lost and run.attempt > 1:
            relay.publish(*gap("worker_lost")[:2])
        claim.was_lost = False
        try:
            outcome = await self._attempt(run, relay, claim, control)
        finally:
            await relay.close()
        # A worker that was given up for dead may have woken and taken the lease. The next attempt takes it back.
        if claim.total and outcome and outcome.error and outcome.error["error"] == LeaseLostError.__name__:
            claim.total += 1
            return False
        return await self._settle(run, outcome)

    async def _attempt(
        self, run: Run, relay: Relay, claim: Claim, control: RunControl
    ) -> executing.Outcome | None:
        """None if the run was cancelled, or a newer attempt has begun."""
        if guilt := suspects.verdict(claim):
            return executing.failure(self._services, run, guilt)
        work = executing.attempt(
            self._services, run, relay.publish, control, claim.total, _placement=self._placement.action_for
        )
        overruled = self._watch.until(run.run_id, lambda now: now.cancel or now.attempt != run.attempt)
        return await unless(overruled, *self._graph_loop.launch(work))

    async def _settle(self, run: Run, outcome: executing.Outcome | None) -> bool:
        services = self._services
        settle = partial(
            executing.settle, services, run, outcome, lambda name, data: None, attempt=run.attempt
        )
        await services.persist(settle)
        latest = await services.read(runs.get, run.run_id)
        return not (latest and latest.is_active)

    def _shut_out_earlier_attempts(self, run: Run) -> None:
        if run.attempt and (lease := self._services.ledger.try_lease(run.thread_id, owner=run.run_id)):
            lease.release()

    async def _nudge(self, run: Run) -> None:
        await self._temporal.nudge(RUN, run.run_id, priority=priority_of(self._services, run))

    async def _make_way(self, run: Run, had_timer: bool) -> None:
        services = self._services
        await executing.tidy(services, run)
        [(a_run, a_timer, a_caller)] = await services.call(
            services.query, _WHO_WAITS, [_sql.to_text(run.thread_id)] * 3
        )
        if a_run and (waiting := await services.read(next_in_line, run.thread_id)):
            await self._nudge(waiting)
        if services.limits:
            await asyncio.gather(*map(self._nudge, await services.read(held_back_by, services.limits, run)))
        if a_timer or had_timer:
            await self._temporal.nudge(TIMER, run.thread_id)
        if a_caller:
            await _callers.nudge(services, self._temporal, run.thread_id)


def _begin(sql: _sql.Run, limits: Limits, run: Run) -> Run | float:
    """The run, now running, or the seconds until it should be looked at again."""
    sql("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [f"rotonda {_sql.to_text(run.thread_id)}"])
    first = next_in_line(sql, run.thread_id)
    if first and first.run_id != run.run_id:
        return UNLESS_NUDGED
    if first and first.status == "pending" and (delay := admit(sql, limits, first)):
        return delay
    return executing.mark_running(sql, run.run_id) or AT_ONCE
