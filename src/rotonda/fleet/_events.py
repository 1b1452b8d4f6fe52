"""A run's events on their way from a worker to any server, in batches through a table.

An event's id is `<attempt>-<number>`, and its position is that pair as one integer.
"""

from __future__ import annotations

import asyncio
import re
import time
from collections import deque
from collections.abc import AsyncIterator

from rotonda.errors import StorageError
from rotonda.fleet._watch import Watch
from rotonda.server._runs import ACTIVE, FROM_THE_START, Event, EventLog, Run, Services, gap, log

_REPLAY_SECONDS = 120.0
_GATHER_SECONDS = 0.02
_PER_ATTEMPT = 2**40
_PAGE = 16

# A source is the id of a run, or of a placed node's call.
_ADD = "INSERT INTO @fleet_events SELECT ?, ?, ?, ? FROM {} = ? AND attempt = ? ON CONFLICT DO NOTHING"
_TRIM = "DELETE FROM @fleet_events WHERE source = ? AND last <= ?"
_AFTER = f"SELECT last, batch FROM @fleet_events WHERE source = ? AND last > ? ORDER BY last LIMIT {_PAGE}"
_LAST = "SELECT coalesce(max(last), 0) FROM @fleet_events WHERE source = ?"
_EXPIRE = f"""
    DELETE FROM @fleet_events WHERE stored_at < ? AND NOT EXISTS (
        SELECT 1 FROM @server_runs WHERE run_id = source AND ({ACTIVE} OR updated_at > ?))"""


def _position(event_id: str) -> int | None:
    found = re.fullmatch(r"([0-9]{1,6})-([0-9]{1,12})", event_id)
    return int(found[1]) * _PER_ATTEMPT + int(found[2]) if found else None


class Relay:
    """Stores the events of one attempt. The run never waits for it, and a superseded attempt adds nothing."""

    def __init__(self, services: Services, source: str, attempt: int, row: str) -> None:
        """`row` says where the source's latest attempt is stored, as in `@server_runs WHERE run_id`."""
        self._services = services
        self._source = source
        self._attempt = attempt
        self._add = _ADD.format(row)
        self._log = EventLog(str(attempt), services.settings.stream_buffer_bytes)
        self._stored: deque[tuple[int, int]] = deque()  # the last position and size of each batch
        self._size = 0
        self._closing = asyncio.get_running_loop().create_future()
        self._task = asyncio.create_task(self._carry())
        self.publish = self._log.append

    async def close(self) -> None:
        self._log.close()
        self._closing.set_result(None)
        await self._task

    async def _carry(self) -> None:
        await self._gather()  # so that a quick run's events take one commit
        async for batch in self._log.read(FROM_THE_START, 3600):
            # Readers find a gap by the numbers.
            if events := [event for event in batch if event.id]:
                try:
                    await self._services.call(self._store, events)
                except StorageError as error:
                    log.warning("Events of %s were dropped: %s", self._source, error)
            if sum(len(event.data) for event in batch) < 2**15:
                await self._gather()

    async def _gather(self) -> None:
        await asyncio.wait([self._closing], timeout=_GATHER_SECONDS)

    def _store(self, events: list[Event]) -> None:
        services, source, last = self._services, self._source, _position(events[-1].id or "") or 0
        batch = services.vault.close("", {"events": [(name, data.decode()) for name, data, _ in events]})
        self._stored.append((last, len(batch)))
        self._size += len(batch)
        trimmed = []
        while self._size > services.settings.stream_buffer_bytes and len(self._stored) > _PAGE:
            position, size = self._stored.popleft()
            self._size -= size
            trimmed = [(source, position)]
        added = [(source, last, time.time(), batch, source, self._attempt)]
        services.db.write([(self._add, added), (_TRIM, trimmed)], synced=False)


async def follow(
    services: Services, watch: Watch, run: Run, after: str | None, idle: float
) -> AsyncIterator[list[Event]]:
    seen = 0 if after in (FROM_THE_START, "-") else _position(after or "")
    if after is None or seen != 0:
        [(last,)] = await services.call(services.query, _LAST, [run.run_id])
        if after is None:
            seen = last
        elif seen is None or seen > last:
            yield [gap("unknown_id" if last else "expired")]
            seen = 0
    elif run.attempt and not run.is_active and not await services.call(_read, services, run.run_id, 0):
        yield [gap("expired")]
    async for batch in tail(services, watch, run.run_id, seen or 0, idle):
        yield batch


async def tail(
    services: Services, watch: Watch, source: str, seen: int, idle: float | None
) -> AsyncIterator[list[Event]]:
    """The events after a position until their source ends, and an empty list after `idle` seconds of none."""
    is_active = True
    while is_active:
        is_active = is_silent = await watch.until(source, lambda now: now.last_event > seen, idle)  # noqa: B023
        while pages := await services.call(_read, services, source, seen):
            for _, batch in pages:
                yield batch
            seen, is_silent = pages[-1][0], False
            if len(pages) < _PAGE:
                break
        if is_silent:
            yield []


def _read(services: Services, source: str, seen: int) -> list[tuple[int, list[Event]]]:
    pages = []
    for last, text in services.query(_AFTER, [source, seen]):
        stored = services.vault.open("", text)["events"]
        first = last - len(stored) + 1
        batch = [] if first <= seen + 1 or first % _PER_ATTEMPT == 1 else [gap("expired")]
        for position, (name, data) in enumerate(stored, first):
            if position > seen:
                batch.append(Event(name, data.encode(), "{}-{}".format(*divmod(position, _PER_ATTEMPT))))
        pages.append((seen := last, batch))
    return pages


def expire(services: Services) -> None:
    before = time.time() - _REPLAY_SECONDS
    services.db.write([(_EXPIRE, [(before, before)])], synced=False)
