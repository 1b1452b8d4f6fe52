"""Which nodes a node waits for, worked out once from a graph's declared routes."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from rotonda.engine.plan import NodePlan, Plan
from rotonda.engine.topology import in_finishing_order, successors

Edges = Mapping[str, Sequence[str]]


class Order:
    """Sets of nodes are bit masks.

    A loop with one way in goes round only when all of it has finished, so inside it nobody waits for the next lap.
    A loop with several is a tangle: its nodes all wait for each other.
    """

    def __init__(self, plan: Plan) -> None:
        self.names = [*plan.nodes]
        self.bit = {name: 1 << place for place, name in enumerate(self.names)}
        self.before: dict[str, int] = {}  # those that can reach a node
        self.heads: dict[str, int] = dict.fromkeys(self.names, 0)  # where the loops around a node begin
        self.tangle: dict[str, int] = {}
        self.loop: dict[str, int] = {}  # by its head, unless that is all of it
        # Nothing waits for what lies behind a deferred node, until its turn has come.
        edges = {
            name: [to for to in _following(plan, node) if not plan.nodes[to].defer]
            for name, node in plan.nodes.items()
        }
        regions = [(edges, 0)]
        while regions:
            regions += self._divide(*regions.pop())

    def _divide(
        self, edges: dict[str, list[str]], outside: int
    ) -> Iterator[tuple[dict[str, list[str]], int]]:
        """Settles the nodes that are on no loop of this region, and yields the inside of each loop."""
        above = dict.fromkeys(edges, outside)
        entered: set[str] = set()
        for part in _strong_parts(edges):
            own, before = self._mask(part), outside
            for name in part:
                before |= above[name]
            ways_in = [name for name in part if name in entered]
            if len(part) == 1:
                [name] = part
                self.before.setdefault(name, before | own if name in edges[name] else before)
            elif len(ways_in) == 1:
                [head] = ways_in
                self.before[head], self.loop[head] = before | own, own
                for name in part:
                    self.heads[name] |= self.bit[head]
                yield {name: [to for to in edges[name] if to in part and to != head] for name in part}, before
            else:
                self.before.update(dict.fromkeys(part, before | own))
                self.tangle.update(dict.fromkeys(part, own))
            for following in {to for name in part for to in edges[name]} - part:
                above[following] |= before | own
                entered.add(following)

    def _mask(self, names: Iterable[str]) -> int:
        return sum(self.bit[name] for name in names)

    def one_of(self, mask: int) -> str:
        return self.names[mask.bit_length() - 1]


def order_of(plan: Plan) -> Order:
    plan.order = plan.order or Order(plan)
    return plan.order


def _following(plan: Plan, node: NodePlan) -> Collection[str]:
    """A router without labels is met only when a thread outlives the schedule that it was started under."""
    if any(router.labels is None for router in node.routers):
        return [name for name in plan.nodes if name != plan.entry]
    return [name for name in successors(node) if name in plan.nodes]


def _strong_parts(edges: Edges) -> Iterator[set[str]]:
    """The sets of nodes that can all reach each other, each before those that it leads to."""
    sources: dict[str, list[str]] = {name: [] for name in edges}
    for name, targets in edges.items():
        for target in targets:
            sources[target].append(name)
    placed: set[str] = set()
    for name in reversed(in_finishing_order(edges)):
        if name not in placed:
            placed.add(name)
            part = [name]
            for member in part:
                part += (found := [*{*sources[member]} - placed])
                placed.update(found)
            yield {*part}
