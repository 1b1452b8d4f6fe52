"""Who gets a single server's next slot.

The first rank goes first. Within it, the graph with the fewest runs under way does, and then its caller with the
fewest. Equals take turns, and one caller's runs of one graph keep their order.
"""

from __future__ import annotations

import asyncio
import time
from collections import Counter, OrderedDict, deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from rotonda.server._limits import Limit, Limits

Line = OrderedDict[asyncio.Future[None], None]
Callers = OrderedDict[str | None, Line]


class FairQueue:
    def __init__(self, slots: int, limits: Limits) -> None:
        self._free = slots
        self._limits = limits
        self._waiting: dict[int, OrderedDict[str, Callers]] = {}  # by rank and graph
        self._running: Counter[tuple[str, str | None]] = Counter()
        # Until when each counts against a rate.
        self._starts: OrderedDict[Limit, deque[float]] = OrderedDict()
        self._timer: asyncio.TimerHandle | None = None
        self._wake_at = 0.0

    @asynccontextmanager
    async def slot(self, graph: str, caller: str | None, rank: Callable[[], int]) -> AsyncIterator[None]:
        """`rank` is asked only of a run that has to wait."""
        if (
            self._free
            and not self._waiting
            and self._admits("graph", graph)
            and self._admits("caller", caller)
        ):
            self._take(graph, caller)
        else:
            await self._wait(rank(), graph, caller)
        try:
            yield
        finally:
            self._give_back(graph, caller)

    async def _wait(self, rank: int, graph: str, caller: str | None) -> None:
        turn: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        callers = self._waiting.setdefault(rank, OrderedDict()).setdefault(graph, OrderedDict())
        callers.setdefault(caller, OrderedDict())[turn] = None
        self._fill()
        try:
            await asyncio.shield(turn)
        except asyncio.CancelledError:
            if turn.done():
                self._give_back(graph, caller)
            else:
                self._leave(rank, graph, caller, turn)
            raise

    def _fill(self) -> None:
        while self._free and (found := self._next()):
            rank, graph, caller = found
            turn = next(iter(self._waiting[rank][graph][caller]))
            self._leave(rank, graph, caller, turn)
            self._take(graph, caller)
            turn.set_result(None)

    def _next(self) -> tuple[int, str, str | None] | None:
        for rank, graphs in sorted(self._waiting.items()):
            for graph in sorted(graphs, key=lambda name: self._running["graph", name]):
                if self._admits("graph", graph) and (found := self._least_busy(graphs[graph])):
                    return rank, graph, found[0]
        return None

    def _least_busy(self, callers: Callers) -> list[str | None]:
        """One caller or none."""
        busy = []
        for caller in callers:
            if self._admits("caller", caller):
                if not self._running["caller", caller]:
                    return [caller]
                busy.append(caller)
        return sorted(busy, key=lambda name: self._running["caller", name])[:1]

    def _admits(self, kind: str, name: str | None) -> bool:
        for limit in self._limits.of(kind, name):
            if not limit.seconds:
                if self._running[kind, name] >= limit.most:
                    return False
            elif (
                len(starts := self._starts.get(limit, deque())) == limit.most and starts[0] > time.monotonic()
            ):
                self._fill_at(starts[0])
                return False
        return True

    def _fill_at(self, moment: float) -> None:
        if self._timer:
            if self._wake_at <= moment:
                return
            self._timer.cancel()
        self._wake_at = moment
        self._timer = asyncio.get_running_loop().call_later(moment - time.monotonic(), self._wake)

    def _wake(self) -> None:
        self._timer = None
        self._fill()

    def _take(self, graph: str, caller: str | None) -> None:
        self._count(graph, caller, 1)
        now = time.monotonic()
        while self._starts and next(iter(self._starts.values()))[-1] <= now:
            self._starts.popitem(last=False)
        for limit in (*self._limits.of("graph", graph), *self._limits.of("caller", caller)):
            if limit.seconds:
                self._starts.setdefault(limit, deque(maxlen=limit.most)).append(now + limit.seconds)
                self._starts.move_to_end(limit)

    def _give_back(self, graph: str, caller: str | None) -> None:
        self._count(graph, caller, -1)
        self._fill()

    def _count(self, graph: str, caller: str | None, change: int) -> None:
        """Whoever has or had a slot goes behind those who wait."""
        self._free -= change
        for key in (("graph", graph), ("caller", caller)):
            self._running[key] += change
            if not self._running[key]:
                del self._running[key]
        for graphs in self._waiting.values():
            if graph in graphs:
                graphs.move_to_end(graph)
                if caller in graphs[graph]:
                    graphs[graph].move_to_end(caller)

    def _leave(self, rank: int, graph: str, caller: str | None, turn: asyncio.Future[None]) -> None:
        graphs = self._waiting[rank]
        del graphs[graph][caller][turn]
        if not graphs[graph][caller]:
            del graphs[graph][caller]
        if not graphs[graph]:
            del graphs[graph]
        if not graphs:
            del self._waiting[rank]
