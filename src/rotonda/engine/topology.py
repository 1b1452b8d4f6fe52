"""Questions about where a plan's edges lead. Each takes time in proportion to the graph."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from rotonda.constants import END
from rotonda.engine.plan import NodePlan, Plan


def choices(node: NodePlan) -> list[str]:
    """The declared targets that may follow `node`, besides its plain edges."""
    found = [target for router in node.routers for target in (router.labels or {}).values()]
    found += node.destinations or ()
    if node.handler:
        found.append(node.handler.name)
    if node.on_max_visits:
        found.append(node.on_max_visits)
    return found


def reached_from(plan: Plan, starts: Iterable[str]) -> set[str]:
    """A join's target counts as reached from any of its sources."""
    reached, todo = {END}, [*starts]
    for name in todo:
        if name not in reached:
            reached.add(name)
            node = plan.nodes[name]
            todo += node.edges
            if node.routers or node.feeds or node.destinations or node.handler or node.on_max_visits:
                todo += successors(node)
    return reached - {END}


def successors(node: NodePlan) -> list[str]:
    return [*node.edges, *choices(node), *(join.target for join in node.feeds)]


def order_deferred(plan: Plan) -> None:
    """Of two deferred nodes on one loop, the one with the shorter way to the other goes first."""
    deferred = [node for node in plan.nodes.values() if node.defer]
    steps = {node.name: _steps_from(plan, node.name) for node in deferred} if len(deferred) > 1 else {}
    for node in deferred if steps else ():
        own, far = steps[node.name], len(plan.nodes)
        node.behind = frozenset(
            name for name in steps if steps[name].get(node.name, far) < own.get(name, far)
        )


def _steps_from(plan: Plan, start: str) -> dict[str, int]:
    steps, queue = {start: 0}, [start]
    for name in queue:
        for following in successors(plan.nodes[name]):
            if following in plan.nodes and following not in steps:
                steps[following] = steps[name] + 1
                queue.append(following)
    return steps


def in_finishing_order(edges: Mapping[str, Sequence[str]]) -> list[str]:
    """The nodes as a depth-first search leaves them: each after those that it leads to, except round a loop."""
    finished, seen = [], set[str]()
    path = [("", iter(edges))]
    while path:
        following = next((name for name in path[-1][1] if name not in seen), None)
        if following is None:
            finished.append(path.pop()[0])
        else:
            seen.add(following)
            path.append((following, iter(edges[following])))
    return finished[:-1]
