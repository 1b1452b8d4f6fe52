"""Routes that sum up a graph's recent threads."""

from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

from fastapi import Response
from typing_extensions import TypedDict

from rotonda import observe
from rotonda.constants import END
from rotonda.errors import CorruptCheckpointError, DecryptionError, NotInHistoryError
from rotonda.observe._face import stored_shape
from rotonda.server._http import replies
from rotonda.server._http.routes.common import Call, Searcher, new_router
from rotonda.server._runs.bodies import Json, Limit

router = new_router("history")

STEPS_PER_THREAD = 200


@dataclass
class Traffic:
    """One node, over many visits."""

    visits: int = 0
    left: int = 0  # the visits that went on along its plain edges
    goto: Counter[str] = field(default_factory=Counter)
    failures: int = 0  # the visits that had an error, even if a retry got past it
    retries: int = 0
    seconds: float = 0.0
    tokens: float = 0
    cost: float = 0.0  # of the calls that have a price
    unpriced_calls: float = 0

    def add(self, visit: observe.Visit) -> None:
        self.visits += 1
        self.left += visit.status == "done" and not visit.escalated
        self.goto.update(visit.goto or [END] * (visit.status == "done"))  # a route to the end is not stored
        self.failures += visit.error is not None
        self.retries += max(visit.attempts - 1, 0)
        self.seconds += visit.seconds
        self.tokens += visit.usage.get("input_tokens", 0) + visit.usage.get("output_tokens", 0)
        self.cost += visit.usage.get("cost", 0)
        self.unpriced_calls += visit.usage.get("unpriced_calls", 0)


class Overview(TypedDict):
    graph_id: str | None
    shape: replies.Shape | None
    threads: dict[str, int]
    shortened: int
    nodes: list[tuple[str, Traffic]]


def _count(trail: observe.Trail, nodes: defaultdict[str, Traffic], prefix: str = "") -> None:
    for visit in (visit for step in trail.steps for visit in step.visits):
        if visit.kind != "update" and visit.status != "scheduled":
            nodes[prefix + visit.node].add(visit)
            for inner in visit.subgraphs:
                _count(inner, nodes, f"{prefix}{visit.node}:")


def _overview(call: Call, graph_id: str | None, limit: int) -> Json:
    services, shape = call.services, None
    if graph_id is None:
        any_graph = call.reach.where().add("graph IS NOT NULL")
        for newest in services.threads.select(services.query, any_graph, "updated_at DESC", 1):
            graph_id = newest.graph and services.graphs.id_of(newest.graph)
    where = call.reach.where()
    if graph_id is not None:
        where.among("graph", services.graphs.names_of(graph_id))
    nodes: defaultdict[str, Traffic] = defaultdict(Traffic)
    statuses: Counter[str] = Counter()
    shortened = 0
    for thread in services.threads.select(services.query, where, "updated_at DESC", limit):
        # One thread that is gone or unreadable does not take the others with it.
        with suppress(NotInHistoryError, CorruptCheckpointError, DecryptionError):
            trail = observe.trail(services.saver, thread.thread_id, limit=STEPS_PER_THREAD)
            shape = shape or stored_shape(services.saver, thread.thread_id)
            _count(trail, nodes)
            statuses[thread.status] += 1
            shortened += trail.earlier is not None
    return {
        "graph_id": graph_id,
        "shape": shape,
        "threads": statuses,
        "shortened": shortened,
        "nodes": list(nodes.items()),
    }


@router.get("/overview", response_model=Overview)
async def get_overview(call: Searcher, graph_id: str | None = None, limit: Limit = 100) -> Response:
    """Visits, routes, time, failures and cost per node, over the latest branch of the newest threads.

    The graph is by default the one that ran last.
    `shortened` threads had more than 200 steps, of which the last 200 count.
    """
    return call.reply(await call.services.call(_overview, call, graph_id, limit))


@router.get("/graphs", response_model=list[str])
async def list_graphs(call: Searcher) -> Response:
    """The names of the graphs that are served, or that the caller's threads have run."""
    services = call.services
    stored = await services.read(services.threads.distinct, "graph", call.reach.where())
    return call.reply(sorted({*services.graphs.ids, *map(services.graphs.id_of, stored)}))
