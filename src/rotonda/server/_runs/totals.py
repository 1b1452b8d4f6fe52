"""The figures of `/metrics` that come from the database, and so are the same on every server of a fleet."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from rotonda import _sql
from rotonda.errors import CorruptCheckpointError, DecryptionError, StorageError
from rotonda.server._data.schema import Spent, spent
from rotonda.server._data.table import Where
from rotonda.server._runs.services import Services
from rotonda.usage import track_usage

_WAITING = """SELECT thread_id, graph, changed_at, updated_at FROM @threads
    WHERE status IN ('interrupted', 'running', 'failed') AND interrupts IS NOT NULL"""


@asynccontextmanager
async def counting(services: Services, graph_id: str) -> AsyncIterator[None]:
    """Adds what the runs inside spend to the graph's totals, which outlive threads and processes."""
    with track_usage() as tracker:
        try:
            yield
        finally:
            if (used := tracker.total).calls:
                more = Spent(graph_id, used.input_tokens, used.output_tokens, float(used.cost or 0))
                with suppress(StorageError):  # the run reports that
                    await services.write(lambda sql: _add(sql, more), synced=False)


def _add(sql: _sql.Run, more: Spent) -> None:
    if not spent.insert(sql, more):
        sums = "input_tokens = input_tokens + ?, output_tokens = output_tokens + ?, cost = cost + ?"
        values = more.input_tokens, more.output_tokens, more.cost, _sql.to_text(more.graph_id)
        sql(f"UPDATE @reports_spent SET {sums} WHERE graph_id = ?", values)


class Totals:
    """A Prometheus collector. It blocks."""

    def __init__(self, services: Services) -> None:
        self._services = services
        self._counts: dict[tuple[Any, ...], int] = {}  # so that a scrape decodes only what has changed

    def collect(self) -> Iterator[Metric]:
        yield from self._questions()
        tokens = CounterMetricFamily("rotonda_tokens", "Tokens that runs used.", labels=["graph", "kind"])
        cost = CounterMetricFamily(
            "rotonda_cost", "What runs cost, where prices are known.", labels=["graph"]
        )
        for each in () if self._services.read_only else spent.select(self._services.query, Where()):
            tokens.add_metric([each.graph_id, "input"], each.input_tokens)
            tokens.add_metric([each.graph_id, "output"], each.output_tokens)
            cost.add_metric([each.graph_id], each.cost)
        yield from (tokens, cost)

    def _questions(self) -> Iterator[Metric]:
        services, known, now = self._services, self._counts, time.time()
        rows = map(tuple, services.query(_WAITING, ()))
        self._counts = counts = {row: known[row] if row in known else self._count(row[0]) for row in rows}
        numbers, ages = (
            Counter(dict.fromkeys(services.graphs.ids, 0)),
            dict.fromkeys(services.graphs.ids, 0.0),
        )
        for (_, graph, since, _), count in counts.items():
            if count:
                graph_id = services.graphs.id_of(_sql.from_text(graph or ""))
                numbers[graph_id] += count
                ages[graph_id] = max(ages.get(graph_id, 0), now - since)
        yield _gauge("rotonda_waiting_questions", "Questions that wait for an answer.", numbers)
        yield _gauge("rotonda_oldest_question_seconds", "How long the oldest of them has waited.", ages)

    def _count(self, thread_id: str) -> int:
        with suppress(CorruptCheckpointError, DecryptionError):
            if thread := self._services.ledger.thread(_sql.from_text(thread_id)):
                return sum(not pause.is_timer for pause in thread.interrupts)
        return 0


def _gauge(name: str, about: str, by_graph: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(name, about, labels=["graph"])
    for graph_id, value in by_graph.items():
        family.add_metric([graph_id], value)
    return family
