"""The thread protocol's events of a thread's latest run, and of all later ones, for one reader."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress
from typing import Any

from rotonda.server._auth.access import Reach
from rotonda.server._data import jsonify
from rotonda.server._data.schema import ACTIVE, Run, runs
from rotonda.server._data.threads import ThreadView
from rotonda.server._problems import stopping
from rotonda.server._runs import states, views
from rotonda.server._runs.dispatch import FROM_THE_START
from rotonda.server._runs.services import Services
from rotonda.server._runs.subscription import Subscription, heading_of
from rotonda.server._runs.thread_events import MODE, PAUSED, ROOM_FOR_THE_END, envelope, question, seq_at

Batches = AsyncGenerator[list[bytes], None]  # an empty one is a heartbeat


class ThreadFollower:
    """`find` gives the thread, unless the reader may no longer see it."""

    def __init__(
        self,
        services: Services,
        reach: Reach,
        thread_id: str,
        subscription: Subscription,
        find: Callable[[], Awaitable[ThreadView]],
    ) -> None:
        self._services = services
        self._thread_id = thread_id
        self._runs = reach.runs(thread_id=thread_id)
        self._since = subscription.since
        self._find = find
        self._seq = 0  # of the latest event

    async def batches(self) -> Batches:
        services, beat_at = self._services, 0.0
        ended_after = await self._starting_point()
        while not services.stopping:
            arrived = services.arrivals.setdefault(self._thread_id, asyncio.Event())
            if run := await self._next_run(ended_after):
                async for batch in self._follow(run):
                    yield batch
                ended = await services.read(runs.get, run.run_id)
                ended_after = max(ended_after, ended.updated_at if ended else 0.0)
                continue
            if time.monotonic() >= beat_at:
                beat_at = time.monotonic() + services.settings.heartbeat_seconds
                yield []
            with suppress(asyncio.TimeoutError):  # another server may take the next run
                await asyncio.wait_for(arrived.wait(), services.settings.poll_seconds)
        raise stopping()

    async def _starting_point(self) -> float:
        if self._since:
            return self._since / 1e6 - 1
        begun = self._runs.copy().add("attempt > 0")
        latest = await self._services.read(runs.select, begun, "updated_at DESC", 1)
        return latest[0].updated_at - 1e-4 if latest else 0.0

    async def _next_run(self, ended_after: float) -> Run | None:
        due = 0.0 if self._services.read_only else time.time()
        which = self._runs.copy().add(
            f"CASE WHEN {ACTIVE} THEN start_at <= ? ELSE updated_at > ? END", due, ended_after
        )
        order = f"{ACTIVE}, status = 'pending', CASE WHEN {ACTIVE} THEN start_at ELSE updated_at END"
        return next(iter(await self._services.read(runs.select, which, order, 1)), None)

    async def _follow(self, run: Run) -> Batches:
        services, thread, seen = self._services, await self._find(), set()
        # After an edit, the run's events would take a new reader back to values that no longer hold.
        is_outdated = not (run.is_active or self._since) and (thread.state_updated_at or 0) > run.updated_at
        if not (services.read_only or (is_outdated and await self._is_latest(run))):
            speaks_protocol = MODE in services.vault.show(run.request)["stream_mode"]
            async for batch in services.dispatcher.events(
                run, FROM_THE_START, services.settings.heartbeat_seconds
            ):
                names = {event.name for event in batch}
                seen |= names & {MODE, PAUSED, "gap"}
                if events := [event.data for event in batch if event.name == MODE]:
                    self._seq = max(self._seq, heading_of(events[-1]).seq)
                elif "metadata" in names and not speaks_protocol:
                    self._seq = max(self._seq + 1, seq_at(run.start_at))
                    events = [self._lifecycle(run, "running")]
                if events or not batch:
                    yield events
        ended = await services.read(runs.get, run.run_id)
        if ended and ended.is_active:
            if MODE in seen:
                raise stopping()
            await asyncio.sleep(services.settings.poll_seconds / 10)  # it is stored, and not yet dispatched
        elif (ended or run).attempt or not await services.read(runs.count, self._runs.copy().add(ACTIVE)):
            is_told = ended is not None and MODE in seen and "gap" not in seen
            yield await self._ending(run, ended, is_told, PAUSED in seen)

    async def _is_latest(self, run: Run) -> bool:
        later = self._runs.copy().add(
            "attempt > 0 AND updated_at > ? AND run_id <> ?", run.updated_at, run.run_id
        )
        return not await self._services.read(runs.count, later)

    async def _ending(self, run: Run, ended: Run | None, is_told: bool, has_paused: bool) -> list[bytes]:
        """Where the run's own events did not tell it all, the state does. `ended` is None after a rollback."""
        events, self._seq = [], max(self._seq, seq_at(ended.updated_at) if ended else 0)
        last = self._seq + ROOM_FOR_THE_END // 2
        if not is_told and await self._is_latest(ended or run):
            state = await states.state_of(self._services, await self._find())
            has_paused = bool(state.next or state.interrupts)
            asked = [
                (each.id, "input.requested", question(each)) for each in state.interrupts if not each.is_timer
            ]
            for name, method, data in [(state.created_at, "values", state.values), *asked]:
                self._seq += 1
                events.append(self._event(f"{run.run_id}:{name}", method, data))
        self._seq = max(self._seq + 1, last)
        if ended and ended.status == "error":
            error = views.run(ended, self._services.vault)["error"]
            return [*events, self._lifecycle(run, "failed", error=error["message"] or error["error"])]
        is_complete = ended and ended.status == "success" and not has_paused
        return [*events, self._lifecycle(run, "completed" if is_complete else "interrupted")]

    def _lifecycle(self, run: Run, status: str, **more: str) -> bytes:
        data = {"event": status, "graph_name": run.graph_id, **more}
        return self._event(f"{run.run_id}:{'start' if status == 'running' else 'end'}", "lifecycle", data)

    def _event(self, id: str, method: str, data: Any) -> bytes:
        return jsonify.encode(envelope(id, self._seq, method, (), data), self._services.graphs.secret_keys)
