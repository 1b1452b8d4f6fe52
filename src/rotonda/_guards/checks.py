"""Mistakes that show in a graph before it runs.

Only what a graph declares can fail it. A node's code is read to decide what is worth a warning.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from types import FunctionType
from typing import Any, Literal

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.places import Place, file_and_line, warn_at
from rotonda._base.reach import find_reached
from rotonda._guards import paths
from rotonda._guards.bytecode import keys_always_returned, returns_of
from rotonda.constants import START
from rotonda.engine.plan import Join, NodePlan, Plan, Router
from rotonda.engine.topology import reached_from, successors
from rotonda.errors import GraphCheckError
from rotonda.types import Send, interrupt, sleep

Severity = Literal["error", "warning", "note"]


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that `check()` found.

    `compile()` raises for an `"error"`, warns of a `"warning"` and lets a `"note"` pass. `declared` is the severity
    that follows from the graph's declarations alone, and None if only a reading of its code suggests the finding.
    """

    code: str
    severity: Severity
    message: str
    node: str | None = None
    file: str | None = None
    line: int | None = None
    declared: Severity | None = None

    def fails(self, strict: bool = False) -> bool:
        """Whether it fails `rotonda check`, or with `strict` also `compile(strict=True)`."""
        return self.declared is not None and (strict or self.declared != "note")

    def __str__(self) -> str:
        where = f"{self.file}:{self.line}: " if self.file else ""
        return f"{where}{self.severity}: {self.message} [{self.code}]"


def finding(code: str, severity: Severity, node: str | None, place: Place | None, message: str) -> Finding:
    file, line = file_and_line(place)
    return Finding(code, severity, message, node, file, line, declared=severity)


def _suspicion(code: str, node: str, place: Place | None, message: str) -> Finding:
    return Finding(code, "warning", message, node, *file_and_line(place))


def enforce(plan: Plan, breakpoints: Collection[str]) -> None:
    """What `compile()` does about the findings."""
    found = check(plan, breakpoints, notes=plan.strict)
    if plan.strict and any(each.fails(strict=True) for each in found):
        lines = "".join(f"\n  {each}" for each in found)
        raise GraphCheckError(f"The graph does not pass compile(strict=True):{lines}", found)
    for each in found:
        if each.severity == "warning":
            warn_at(each.file, each.line, each.message)


def check(plan: Plan, breakpoints: Collection[str], notes: bool = True) -> list[Finding]:
    if plan.entry != START or plan.subscribers:  # an entrypoint has no edges, and neither has a Pregel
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
        self._reached = reached_from(plan, [START])

    @cached_property
    def _running(self) -> list[NodePlan]:
        return [node for name, node in self._plan.nodes.items() if name in self._reached]

    @cached_property
    def _has_open_router(self) -> bool:
        return any(router.labels is None for node in self._running for router in node.routers)

    @cached_property
    def _keeps_to_its_edges(self) -> bool:
        """Whether the code shows that no `Send` or `Command` goes where no edge says."""
        undeclared = [node for node in self._running[1:] if not node.destinations]
        return not (
            any(_uses(router.source, Send) for node in self._running for router in node.routers)
            or any(
                None in returns_of(node.source) or _uses(node.source, "escalate_to") for node in undeclared
            )
        )

    def _unreached(self, code: str, node: str, place: Place | None, message: str) -> Finding:
        note = finding(code, "note", node, place, message)
        return replace(note, severity="warning") if self._keeps_to_its_edges else note

    def unreachable_nodes(self) -> Iterator[Finding]:
        if len(self._reached) == len(self._plan.nodes):
            return
        for name, node in self._plan.nodes.items():
            if name not in self._reached and not node.is_handler and not self._has_open_router:
                message = (
                    f"Node {name!r} can never run: no path leads to it from START. Add an edge to it or, if a "
                    f"Command goes there, give the node that returns it destinations=[{name!r}]."
                )
                yield self._unreached("unreachable-node", name, node.place, message)

    def dead_ends(self) -> Iterator[Finding]:
        for name, node in self._plan.nodes.items():
            has_way_out = node.edges or node.ends or node.routers or node.feeds or node.destinations
            if not (has_way_out or node.is_handler):
                message = (
                    f"Node {name!r} has no way out, so its branch stops there. "
                    f"If that is meant, say so: add_edge({name!r}, END). "
                    "If it returns a Command, give it destinations=."
                )
                yield finding("dead-end", "note", name, node.place, message)

    def endless_cycles(self) -> Iterator[Finding]:
        trapped = paths.trapped(self._plan)
        if not trapped or self._breakpoints == "*":
            return
        exits = {name for name in trapped if name in self._breakpoints or _may_stop(self._plan.nodes[name])}
        trapped = paths.trapped(self._plan, exits)
        for cycle in paths.cycles(trapped, [node.name for node in self._running]):
            message = (
                f"The cycle {' -> '.join(map(repr, [*cycle, cycle[0]]))} has no exit, so it runs until the "
                "recursion limit. Replace one of its edges with a router that can return END, or cap it: "
                f"add_node({cycle[0]!r}, ..., max_visits=3, on_max_visits=END)."
            )
            yield _suspicion("endless-cycle", cycle[0], self._plan.nodes[cycle[0]].place, message)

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
        for join in () if self._has_open_router else self._plan.joins.values():
            missing = sorted(join.sources - self._reached)
            stuck = f"The join of {listed(sorted(join.sources))} into {join.target!r} can never fire: "
            if missing and len(missing) < len(join.sources):
                reason = f"no path leads to {listed(missing)}. Add an edge there, or take it out of the list."
                yield self._unreached("stuck-join", join.target, join.place, stuck + reason)
            elif (reason := self._exclusion(join)) and self._keeps_to_its_edges:
                yield _suspicion("stuck-join", join.target, join.place, stuck + reason)

    @cached_property
    def _forks(self) -> paths.Forks:
        return paths.Forks(self._plan)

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
        return node.name in reached_from(self._plan, successors(node))

    def conflicts(self) -> Iterator[Finding]:
        keys, reported = self._plan.keys, set()
        for step in paths.side_by_side(self._plan):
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
                    yield _suspicion("parallel-writes", names[1], place, message)


def _chooses_one(router: Router) -> bool:
    results = returns_of(router.source)
    return bool(router.promised) or all(each and not isinstance(each.constant, tuple) for each in results)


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

    return find_reached(source, is_wanted) is not None


def _is_one_of(kind: type, names: Iterable[str]) -> bool:
    return any(base.__name__ in names for base in kind.__mro__)
