"""Which edges the tests took."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rotonda.constants import END
from rotonda.engine.observer import FOR_EVERY_RUN, Observer
from rotonda.testing._running import compiled

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

Edge = tuple[str, str]


class EdgeCoverage:
    """Within `with EdgeCoverage(graph) as coverage:`, notes the edges that any run of the graph takes.

    A graph counts as the same if it has the same name and nodes, so each test may build its own. The
    nodes of a subgraph are named `outer|inner`.
    """

    def __init__(self, graph: Any) -> None:
        graph = compiled(graph)
        inner = [(f"{path}|", each) for path, each in graph.get_subgraphs(recurse=True)]
        self._graphs = [("", graph), *inner]
        self._watcher = _Watcher({_identity(each): set() for _, each in self._graphs})

    def __enter__(self) -> EdgeCoverage:
        FOR_EVERY_RUN[f"coverage {id(self)}"] = lambda input: self._watcher
        return self

    def __exit__(self, *failure: object) -> None:
        del FOR_EVERY_RUN[f"coverage {id(self)}"]

    @property
    def missing(self) -> list[Edge]:
        """The edges that the graph declares and no run has taken."""
        return [
            (prefix + node.name, target if target == END else prefix + target)
            for prefix, graph in self._graphs
            for node in graph.plan.nodes.values()
            for target in dict.fromkeys(_declared(node))
            if (node.name, target) not in self._watcher.taken[_identity(graph)]
        ]

    def assert_complete(self) -> None:
        __tracebackhide__ = True
        if missing := self.missing:
            raise AssertionError("No run took these edges:" + "".join(f"\n  {a} -> {b}" for a, b in missing))


def _identity(graph: Any) -> tuple[str, ...]:
    return graph.name, *graph.plan.nodes


def _plain(node: NodePlan) -> Iterator[str]:
    yield from node.edges
    yield from (join.target for join in node.feeds)
    if node.ends:
        yield END


def _declared(node: NodePlan) -> Iterator[str]:
    yield from _plain(node)
    yield from node.destinations or ()
    for router in node.routers:
        yield from (router.labels or {}).values()
    if node.on_max_visits:
        yield node.on_max_visits


class _Watcher(Observer):
    def __init__(self, taken: dict[tuple[str, ...], set[Edge]]) -> None:
        self.taken = taken

    def stepped(self, run: Run, ran: Sequence[Task]) -> None:
        if (taken := self.taken.get(_identity(run.graph))) is None:
            return
        upcoming = {*run.at.next_names, *run.at.deferred}
        for task in ran:
            chosen = [to if isinstance(to, str) else to.node for to in task.goto]
            plain = () if (task.notes or {}).get("escalated") else _plain(task.node)
            chooses = task.node.routers or END in (task.node.destinations or ())
            for target in (*plain, *(chosen or ([END] if chooses else []))):
                taken.add((task.node.name, target))
                capped = run.plan.nodes.get(target)
                is_used_up = (
                    capped and capped.max_visits and run.at.visits.get(target, 0) >= capped.max_visits
                )
                if is_used_up and capped and capped.on_max_visits and target not in upcoming:
                    taken.add((target, capped.on_max_visits))
