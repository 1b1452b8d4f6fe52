"""The recent events of one run, in memory. The writer never waits for a reader."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator
from itertools import islice

from rotonda.server._runs.dispatch import FROM_THE_START, Event

_ALWAYS_KEPT = 16  # however large they are
_OVERHEAD = 200  # bytes that Python needs for an event
_BATCH_BYTES = 2**16


def gap(reason: str) -> Event:
    return Event("gap", b'{"reason":"%s"}' % reason.encode())


class EventLog:
    """Any thread may `append`. An id is `<epoch>-<number>`, so one from an earlier log is recognised."""

    def __init__(self, epoch: str, capacity: int) -> None:
        self.size = 0
        self._epoch = epoch
        self._capacity = capacity
        self._events: deque[Event] = deque()
        self._count = 0
        self._closed = False
        self._lock = threading.Lock()
        self._loop = asyncio.get_running_loop()
        self._sleepers: set[asyncio.Future[None]] = set()

    def append(self, name: str, data: bytes) -> None:
        with self._lock:
            self._count += 1
            self._events.append(Event(name, data, f"{self._epoch}-{self._count}"))
            self.size += len(data) + _OVERHEAD
            while self.size > self._capacity and len(self._events) > _ALWAYS_KEPT:
                self.size -= len(self._events.popleft().data) + _OVERHEAD
        self._wake()

    def close(self) -> None:
        self._closed = True
        self._wake()

    async def read(self, after: str | None, idle: float) -> AsyncIterator[list[Event]]:
        seen = self._count if after is None else 0
        if after not in (None, FROM_THE_START, "-"):
            epoch, _, number = str(after).partition("-")
            if epoch == self._epoch and number.isascii() and number.isdigit() and len(number) < 19:
                seen = min(int(number), self._count)
            else:
                yield [gap("unknown_id")]
        while not (self._closed and seen == self._count):
            await self._sleep(seen, idle)
            batch, seen = self._after(seen)
            if batch or not self._closed:
                yield batch

    def _after(self, seen: int) -> tuple[list[Event], int]:
        with self._lock:
            dropped = self._count - len(self._events)
            batch = [gap("expired")] if seen < dropped else []
            seen, size = max(seen, dropped), 0
            for event in reversed([*islice(reversed(self._events), self._count - seen)]):
                batch.append(event)
                seen, size = seen + 1, size + len(event.data)
                if size > _BATCH_BYTES:
                    break
        return batch, seen

    async def _sleep(self, seen: int, seconds: float) -> None:
        with self._lock:
            if self._closed or seen < self._count:
                return
            sleeper = self._loop.create_future()
            self._sleepers.add(sleeper)
        timer = self._loop.call_later(seconds, _rouse, [sleeper])
        try:
            await sleeper
        finally:
            timer.cancel()
            with self._lock:
                self._sleepers.discard(sleeper)

    def _wake(self) -> None:
        with self._lock:
            sleepers, self._sleepers = self._sleepers, set()
        if sleepers:
            self._loop.call_soon_threadsafe(_rouse, [*sleepers])


def _rouse(sleepers: list[asyncio.Future[None]]) -> None:
    for sleeper in sleepers:
        if not sleeper.done():
            sleeper.set_result(None)
