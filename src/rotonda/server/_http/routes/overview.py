"""Routes that sum up a graph's recent threads."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from fastapi import Response
from typing_extensions import TypedDict

from rotonda import observe
from rotonda.constants import END
from rotonda.engine.subgraphs import without_ids
from rotonda.errors import CorruptCheckpointError, DecryptionError, NotInHistoryError
from rotonda.observe._face import in_full, stored_shape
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
    routes: list[observe.Route] = field(default_factory=list)  # `goto`, told apart by label
    failures: int = 0  # the attempts that failed, even if a retry or a handler got past that
    retries: int = 0
    seconds: float = 0.0
    tokens: float = 0
    cost: float = 0.0  # of the calls that have a price
    unpriced_calls: float = 0

    def add(self, tries: Sequence[observe.Attempt]) -> None:
        """Those of one visit."""
        self.visits += 1
        self.failures += sum(each.status == "failed" for each in tries)
        self.retries += sum(each.status == "failed" for each in tries[:-1])
        for each in tries:
            self.seconds += each.seconds
            self.tokens += each.usage.get("input_tokens", 0) + each.usage.get("output_tokens", 0)
            self.cost += each.usage.get("cost", 0)
            self.unpriced_calls += each.usage.get("unpriced_calls", 0)

    def leave(self, visit: observe.Visit) -> None:
        self.left += not visit.escalated
        for route in visit.routes or [observe.Route(visit.node, None, END, 1)]:  # that one is not stored
            self.take(route)

    def take(self, route: observe.Route) -> None:
        self.goto[route.target] += route.count
        for at, known in enumerate(self.routes):
            if (known.label, known.target) == (route.label, route.target):
                self.routes[at] = replace(known, count=known.count + route.count)
                return
        self.routes.append(route)


class Overview(TypedDict):
    graph_id: str | None
    shape: replies.Shape | None
    threads: dict[str, int]
    shortened: int
    encrypted: int
    nodes: list[tuple[str, Traffic]]


def _count(trail: observe.Trail, nodes: defaultdict[str, Traffic], prefix: str = "") -> None:
    for visit in (visit for step in trail.steps for visit in step.visits):
        if visit.kind != "update" and visit.status != "scheduled":
            names = [*dict.fromkeys([*(each.node for each in visit.tries), visit.node])]
            for name in names:
                nodes[prefix + name].add([each for each in visit.tries if each.node == name])
            if len(names) > 1:  # its error handler took over
                nodes[prefix + names[0]].take(observe.Route(names[0], None, visit.node, 1))
            if visit.status == "done":
                nodes[prefix + visit.node].leave(visit)
            for inner in visit.subgraphs:
                _count(inner, nodes, f"{prefix}{_caller(inner, names)}:")


def _caller(inner: observe.Trail, names: Sequence[str]) -> str:
    name = without_ids(inner.namespace).rpartition("|")[2]
    return name if name in names else names[0]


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
    shortened = encrypted = 0
    for thread in services.threads.select(services.query, where, "updated_at DESC", limit):
        try:
            trail = observe.trail(services.saver, thread.thread_id, limit=STEPS_PER_THREAD, subgraphs="whole")
            shape = shape or stored_shape(services.saver, thread.thread_id)
        except (NotInHistoryError, CorruptCheckpointError, DecryptionError) as error:
            encrypted += isinstance(error, DecryptionError)  # it does not take the others with it
        else:
            _count(trail, nodes)
            statuses[thread.status] += 1
            shortened += trail.earlier is not None
    return {
        "graph_id": graph_id,
        "shape": in_full(shape),
        "threads": statuses,
        "shortened": shortened,
        "encrypted": encrypted,
        "nodes": list(nodes.items()),
    }


@router.get("/overview", response_model=Overview)
async def get_overview(call: Searcher, graph_id: str | None = None, limit: Limit = 100) -> Response:
    """Visits, routes, time, failures and cost per node, over the latest branch of the newest threads.

    The graph is by default the one that ran last.
    `shortened` threads had more than 200 steps, of which the last 200 count. `encrypted` ones could not be read.
    """
    return call.reply(await call.services.call(_overview, call, graph_id, limit))


@router.get("/graphs", response_model=list[str])
async def list_graphs(call: Searcher) -> Response:
    """The names of the graphs that are served, or that the caller's threads have run."""
    services = call.services
    stored = await services.read(services.threads.distinct, "graph", call.reach.where())
    return call.reply(sorted({*services.graphs.ids, *map(services.graphs.id_of, stored)}))
