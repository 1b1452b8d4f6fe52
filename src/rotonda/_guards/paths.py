"""The shapes among a plan's edges that may be mistakes. Finding each takes time in proportion to the graph."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from rotonda.constants import END, START
from rotonda.engine.plan import NodePlan, Plan, Router
from rotonda.engine.topology import successors


def trapped(plan: Plan, exits: Collection[str] = ()) -> dict[str, str]:
    """The nodes after which a run can never end, each with a node that follows it and is trapped too.

    A node lets the run end if all of its plain edges do, and one choice of each router.
    """
    if _only_leads_on(plan):
        return {}
    open_ways: dict[str, int] = {}
    waiting: defaultdict[str, list[tuple[str, Router | None]]] = defaultdict(list)
    free = [END]
    for name, node in plan.nodes.items():
        ways = 0
        if name not in exits and not node.max_visits:
            ways = len(node.edges)
            for target in node.edges:
                waiting[target].append((name, None))
            for router in node.routers:
                ways += bool(router.labels)
                for target in (router.labels or {}).values():
                    waiting[target].append((name, router))
        if ways:
            open_ways[name] = ways
        else:
            free.append(name)
    settled: set[int] = set()
    for target in free:
        for name, way in waiting.pop(target, ()):
            if way:
                if id(way) in settled:
                    continue
                settled.add(id(way))
            open_ways[name] -= 1
            if not open_ways[name]:
                free.append(name)
    return {name: target for target, ways in waiting.items() for name, way in ways if id(way) not in settled}


def _only_leads_on(plan: Plan) -> bool:
    """Whether it has no routers, and no edge goes back to a node that was added earlier. Then it has no cycle."""
    earlier: set[str] = set()
    for name, node in plan.nodes.items():
        earlier.add(name)
        if node.routers or not earlier.isdisjoint(node.edges):
            return False
    return True


def cycles(following: dict[str, str], starts: Iterable[str]) -> Iterator[list[str]]:
    """The cycles that `following` leads into, each once."""
    seen: set[str] = set()
    for name in starts:
        path = []
        while name in following and name not in seen:
            seen.add(name)
            path.append(name)
            name = following[name]
        if name in path:
            yield path[path.index(name) :]


def side_by_side(plan: Plan) -> Iterator[Sequence[str]]:
    """Groups of nodes that plain edges put into one step."""
    seen: set[str] = set()
    for node in plan.nodes.values():
        step: Sequence[str] = node.edges
        while len(step) > 1:
            step = [name for name in step if not plan.nodes[name].defer]
            yield step
            following = {target for name in step for target in plan.nodes[name].edges} - seen
            seen |= following
            step = sorted(following)


class Forks:
    """For a node that only one path leads to: the router's choice where that path begins."""

    def __init__(self, plan: Plan) -> None:
        self._ways_in: defaultdict[str, list[tuple[NodePlan, Router | None]]] = defaultdict(list)
        self._found: dict[str, tuple[NodePlan, Router, str] | None] = {START: None}
        for node in plan.nodes.values():
            routers = {target: router for router in node.routers for target in (router.labels or {}).values()}
            for target in dict.fromkeys(successors(node)):
                self._ways_in[target].append((node, None if target in node.edges else routers.get(target)))

    def behind(self, name: str) -> tuple[NodePlan, Router, str] | None:
        path = []
        while name not in self._found:
            self._found[name] = None
            path.append(name)
            if len(self._ways_in[name]) == 1:
                node, router = self._ways_in[name][0]
                if router:
                    self._found[name] = node, router, name
                else:
                    name = node.name
        self._found.update(dict.fromkeys(path, self._found[name]))
        return self._found[name]
