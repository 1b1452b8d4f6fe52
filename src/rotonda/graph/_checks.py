"""Mistakes that show in a graph before it runs.

The edges are searched first. A node's code is looked at only to confirm what they suggest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from types import FunctionType
from typing import TYPE_CHECKING, Any, Literal

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.places import Place, file_and_line, warn_at
from rotonda._guards.bytecode import keys_always_returned, returns_of
from rotonda.constants import END, START
from rotonda.engine.plan import Join, NodePlan, Plan, Router
from rotonda.errors import GraphCheckError
from rotonda.graph import _topology
from rotonda.graph._subgraphs import find_subgraph
from rotonda.types import Command, Send, interrupt, sleep

if TYPE_CHECKING:
    from rotonda.graph._builder import StateGraph

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that `check()` found.

    `compile()` raises for an `"error"`, warns of a `"warning"` and lets a `"note"` pass, unless it is strict.
    """

    code: str
    severity: Severity
    message: str
    node: str | None = None
    file: str | None = None
    line: int | None = None

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}: " if self.file else ""
        return f"{where}{self.severity}: {self.message} [{self.code}]"


def finding(code: str, severity: Severity, node: str | None, place: Place | None, message: str) -> Finding:
    return Finding(code, severity, message, node, *file_and_line(place))


def broken_references(builder: StateGraph[Any, Any, Any, Any]) -> Iterator[Finding]:
    """What keeps a graph from compiling at all."""
    nodes, places = builder.nodes, builder._places
    edges = [edge for edge in _edges(builder) if edge[0] not in nodes or edge[1] not in nodes]
    for start, end, place in edges:
        if start not in nodes and start != START:
            message = f"Found edge starting at unknown node '{start}'.{remedy(start, nodes)}"
            yield finding("unknown-node", "error", start, place or places.get((start, end)), message)
    if not any(start == START for start, _, _ in edges):
        first = next(iter(nodes), "first_node")
        message = f"Graph must have an entrypoint. Say where it starts, as in add_edge(START, {first!r})."
        yield finding("no-entry", "error", None, nodes[first].place if nodes else None, message)
    for start, end, place in edges:
        if end not in nodes and end != END:
            message = f"Found edge ending at unknown node `{end}`, from {start!r}.{remedy(end, nodes)}"
            yield finding("unknown-node", "error", end, place or places.get((start, end)), message)


def _edges(builder: StateGraph[Any, Any, Any, Any]) -> Iterator[tuple[str, str, Place | None]]:
    yield from ((start, end, None) for start, end in builder.edges)
    for source, branches in builder.branches.items():
        for branch in branches.values():
            yield from ((source, end, branch.place) for end in {*(branch.ends or {}).values()} or [END])
    for name, spec in builder.nodes.items():
        if spec.ends or spec.on_max_visits:
            yield from ((name, end, spec.place) for end in (*spec.ends, spec.on_max_visits or END))


def remedy(name: str, nodes: Iterable[str]) -> str:
    return f"{did_you_mean(name, nodes)} Add it with add_node(), or correct the name."


def enforce(plan: Plan, breakpoints: Collection[str]) -> None:
    """What `compile()` does about the findings."""
    found = check(plan, breakpoints, notes=plan.strict)
    if found and plan.strict:
        lines = "".join(f"\n  {each}" for each in found)
        raise GraphCheckError(f"The graph does not pass compile(strict=True):{lines}", found)
    for each in found:
        if each.severity == "warning":
            warn_at(each.file, each.line, each.message)


def check(plan: Plan, breakpoints: Collection[str], notes: bool = True) -> list[Finding]:
    if plan.entry != START:  # an entrypoint has no edges
        return []
    checker = _Checker(plan, breakpoints)
    return [
        *checker.unreachable_nodes(),
        *(checker.dead_ends() if notes else ()),
        *checker.endless_cycles(),
        *checker.unmapped_labels(),
        *checker.stuck_joins(),
        *checker.conflicts(),
    ]


class _Checker:
    def __init__(self, plan: Plan, breakpoints: Collection[str]) -> None:
        self._plan = plan
        self._breakpoints = breakpoints
        self._reached = _topology.reached_from(plan, [START])

    @cached_property
    def _running(self) -> list[NodePlan]:
        return [node for name, node in self._plan.nodes.items() if name in self._reached]

    @cached_property
    def _has_unlisted_routes(self) -> bool:
        """Whether a router or a `Command` may go where no edge says."""
        routers = [router for node in self._running for router in node.routers]
        return any(router.labels is None or _uses(router.source, Send) for router in routers) or any(
            not node.destinations and _may_jump(node) for node in self._running
        )

    @cached_property
    def _if_unreached(self) -> Severity:
        """A result that cannot be seen in the code might be a `Command`, and then all is well."""
        unseen = (node for node in self._running[1:] if not node.destinations)
        return "note" if any(None in returns_of(node.source) for node in unseen) else "warning"

    def unreachable_nodes(self) -> Iterator[Finding]:
        if len(self._reached) == len(self._plan.nodes):
            return
        for name, node in self._plan.nodes.items():
            if name not in self._reached and not node.is_handler and not self._has_unlisted_routes:
                message = (
                    f"Node {name!r} can never run: no path leads to it from START. Add an edge to it or, if a "
                    f"Command goes there, give the node that returns it destinations=[{name!r}]."
                )
                yield finding("unreachable-node", self._if_unreached, name, node.place, message)

    def dead_ends(self) -> Iterator[Finding]:
        for name, node in self._plan.nodes.items():
            has_way_out = node.edges or node.ends or node.routers or node.feeds or node.destinations
            if not (has_way_out or node.is_handler or _may_jump(node)):
                message = (
                    f"Node {name!r} has no way out, so its branch stops there. "
                    f"If that is meant, say so: add_edge({name!r}, END)."
                )
                yield finding("dead-end", "note", name, node.place, message)

    def endless_cycles(self) -> Iterator[Finding]:
        trapped = _topology.trapped(self._plan)
        if not trapped or self._breakpoints == "*":
            return
        exits = {name for name in trapped if name in self._breakpoints or _may_stop(self._plan.nodes[name])}
        trapped = _topology.trapped(self._plan, exits)
        for cycle in _topology.cycles(trapped, [node.name for node in self._running]):
            message = (
                f"The cycle {' -> '.join(map(repr, [*cycle, cycle[0]]))} has no exit, so it runs until the "
                "recursion limit. Replace one of its edges with a router that can return END, or cap it: "
                f"add_node({cycle[0]!r}, ..., max_visits=3, on_max_visits=END)."
            )
            yield finding("endless-cycle", "warning", cycle[0], self._plan.nodes[cycle[0]].place, message)

    def unmapped_labels(self) -> Iterator[Finding]:
        for node in self._plan.nodes.values():
            for router in node.routers:
                for label in router.promised:
                    if router.labels is not None and label not in router.labels:
                        message = (
                            f"The router {router.name!r} after {node.name!r} says that it can return {label!r}, "
                            f"and its path map has only {listed(router.labels)}.{did_you_mean(label, router.labels)} "
                            "Add the label to the path map, or take it out of the Literal."
                        )
                        yield finding("unmapped-label", "warning", node.name, router.place, message)

    def stuck_joins(self) -> Iterator[Finding]:
        for join in self._plan.joins.values():
            missing = sorted(join.sources - self._reached)
            if missing and len(missing) < len(join.sources):
                reason = f"no path leads to {listed(missing)}. Add an edge there, or take it out of the list."
            else:
                reason = self._exclusion(join)
            if reason and not self._has_unlisted_routes:
                message = f"The join of {listed(sorted(join.sources))} into {join.target!r} can never fire: {reason}"
                yield finding("stuck-join", self._if_unreached, join.target, join.place, message)

    @cached_property
    def _forks(self) -> _topology.Forks:
        return _topology.Forks(self._plan)

    def _exclusion(self, join: Join) -> str:
        """Why at most one of two sources runs, if that is so."""
        chosen: dict[int, str] = {}
        for node, router, target in filter(None, map(self._forks.behind, sorted(join.sources))):
            other = chosen.setdefault(id(router), target)
            if other != target and _chooses_one(router) and not self._can_repeat(node):
                return (
                    f"the router {router.name!r} goes to either {other!r} or {target!r}, never both. "
                    f"To go on after whichever ran, give each source an edge of its own to {join.target!r}."
                )
        return ""

    def _can_repeat(self, node: NodePlan) -> bool:
        return node.name in _topology.reached_from(self._plan, _topology.successors(node))

    def conflicts(self) -> Iterator[Finding]:
        keys, reported = self._plan.keys, set()
        for step in _topology.side_by_side(self._plan):
            writers = defaultdict(list)
            for name in step:
                for key in keys_always_returned(self._plan.nodes[name].source):
                    if key in keys.writable and key not in keys.reducers and key not in keys.channels:
                        writers[key].append(name)
            for key, names in sorted(writers.items()):
                if len(names) > 1 and (key, *names) not in reported:
                    reported.add((key, *names))
                    message = (
                        f"Nodes {listed(names)} run in the same step and each write {key!r}, which keeps one "
                        f"value, so that step will fail. Give each its own key, or give it a reducer:  "
                        f"{key}: Annotated[list, operator.add]"
                    )
                    place = self._plan.nodes[names[1]].place
                    yield finding("parallel-writes", "warning", names[1], place, message)


def _chooses_one(router: Router) -> bool:
    results = returns_of(router.source)
    return bool(router.promised) or all(each and not isinstance(each.constant, tuple) for each in results)


def _may_jump(node: NodePlan) -> bool:
    if node.name == START:
        return False
    return (None in returns_of(node.source) and _uses(node.source, Command, Send)) or _uses(
        node.source, "escalate_to"
    )


def _may_stop(node: NodePlan) -> bool:
    """A loop that waits for a person or a timer, or can leave by another door, is not running away."""
    return bool(node.handler or _uses(node.source, interrupt, sleep, "PARENT")) or any(
        _uses(router.source, interrupt, Send) for router in node.routers
    )


def _uses(source: Any, *wanted: Any) -> bool:
    """Whether code names one of `wanted`, by itself or in what it calls. Tools and graphs may use any."""
    names = {getattr(each, "__name__", each) for each in wanted} - {"sleep"}  # time has one too

    def is_wanted(value: Any) -> bool:
        kind = type(value)
        if any(value is each or kind is each for each in wanted):
            return True
        if kind is FunctionType:
            keywords = (name for each in value.__code__.co_consts if type(each) is tuple for name in each)
            return not names.isdisjoint([*value.__code__.co_names, *keywords])
        return _is_one_of(kind, ("CompiledGraph", "ToolNode", "BaseTool"))

    return find_subgraph(source, is_wanted) is not None


def _is_one_of(kind: type, names: Iterable[str]) -> bool:
    return any(base.__name__ in names for base in kind.__mro__)
