"""From a compiled graph's plan to its nodes and edges."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Protocol

from rotonda.constants import END, START
from rotonda.graph._drawing._graph import Graph
from rotonda.graph._drawing._parts import Edge, Node

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan, Plan


class Drawable(Protocol):
    @property
    def plan(self) -> Plan: ...

    @property
    def interrupt_before_nodes(self) -> Collection[str]: ...

    @property
    def interrupt_after_nodes(self) -> Collection[str]: ...

    def get_subgraphs(self) -> Iterable[tuple[str, Any]]: ...


def describe(
    graph: Drawable, xray: int | bool = False, *, is_whole: bool = False, _outer: tuple[Drawable, ...] = ()
) -> Graph:
    """`xray` is how many levels of subgraphs to open up; True opens all. `is_whole` is for the debugger."""
    plan = graph.plan
    edges = _declared(plan) if is_whole and plan.entry == START and not plan.subscribers else _edges(plan)
    drawing = Graph({name: _node(graph, node) for name, node in plan.nodes.items()}, edges)
    for name in (START, END):
        drawing.nodes.setdefault(name, Node(name, name))
    if xray > 0:
        outer = (*_outer, graph)
        for name, subgraph in graph.get_subgraphs():
            if name in drawing.nodes and hasattr(subgraph, "plan") and subgraph not in outer:
                _expand(
                    drawing,
                    name,
                    describe(subgraph, xray is True or xray - 1, is_whole=is_whole, _outer=outer),
                )
    return drawing


def _node(graph: Drawable, node: NodePlan) -> Node:
    metadata = dict(node.metadata or {})
    if node.defer:
        metadata["defer"] = True
    breakpoints = {"before": graph.interrupt_before_nodes, "after": graph.interrupt_after_nodes}
    if sides := [side for side, names in breakpoints.items() if names != "*" and node.name in names]:
        metadata["__interrupt"] = ",".join(sides)
    return Node(node.name, node.name, node if node.source is None else node.source, metadata or None)


def _edges(plan: Plan) -> list[Edge]:
    """The edges that a run can reach, found a step at a time."""
    if plan.entry != START:  # an entrypoint
        return [Edge(START, plan.entry), Edge(plan.entry, END, conditional=True)]
    edges: dict[tuple[str, str], Edge] = {}
    reached: set[str] = set()
    deferred: set[str] = set()
    step = last_step = [START]
    while step:
        found: list[Edge] = []
        for name in step:
            reached.add(name)
            found += _leaving(plan.nodes[name], reached)
        targets = {edge.target for edge in found if edge.target in plan.nodes} - reached
        deferred |= {name for name in targets if plan.nodes[name].defer}
        last_step, step = step, sorted(targets - deferred)
        if not step:  # deferred nodes follow whichever branch ends last
            step, deferred = sorted(deferred), set()
            waiting = set(step) - targets
            found += [Edge(source, target, conditional=True) for source in last_step for target in waiting]
        for edge in found:
            edges.setdefault((edge.source, edge.target), edge)
    for name in reached:  # a join that cannot fire still shows, if its target runs anyway
        for join in plan.nodes[name].feeds:
            if join.target in reached:
                edges.setdefault((name, join.target), Edge(name, join.target))
    leaves = sorted(reached - {source for source, _ in edges})
    exits = [Edge(name, END) for name in leaves]
    if not exits and not any(target == END for _, target in edges):
        exits = [Edge(last_step[-1], END, conditional=True)]  # only a Command or a limit ends this loop
    return [edges[ends] for ends in sorted(edges)] + exits


def _declared(plan: Plan) -> list[Edge]:
    """An edge for every label, also from the nodes that no declared edge reaches. Others show once they are taken."""
    everywhere, edges = {*plan.nodes}, list[Edge]()
    for node in plan.nodes.values():
        own = [*{(e.target, e.data, e.conditional): e for e in _leaving(node, everywhere)}.values()]
        if node.ends or not (own or node.routers):  # a Command may lead elsewhere
            own.append(Edge(node.name, END, conditional=not node.ends))
        edges += own + ([Edge(node.name, node.handler.name, conditional=True)] if node.handler else [])
    return sorted(edges, key=lambda edge: (edge.source, edge.target))


def _leaving(node: NodePlan, reached: set[str]) -> Iterator[Edge]:
    choices = list((node.destinations or {}).items())
    for router in node.routers:
        choices += [(target, str(label)) for label, target in (router.labels or {}).items()]
    for target, label in choices:
        yield Edge(node.name, target, None if label == target else label, conditional=True)
    for target in node.edges:
        yield Edge(node.name, target)
    for join in node.feeds:
        if join.target != END and join.sources <= reached:
            yield Edge(node.name, join.target)
    if node.on_max_visits:
        yield Edge(node.name, node.on_max_visits, f"max_visits={node.max_visits}", conditional=True)


def _expand(drawing: Graph, name: str, inner: Graph) -> None:
    """Put the nodes of `inner` in the place of the node `name`."""
    inner.trim_first_node()
    inner.trim_last_node()
    first, last = inner.nodes.get(START) or inner.first_node(), inner.nodes.get(END) or inner.last_node()
    if first is None or last is None:
        return
    del drawing.nodes[name]
    drawing.edges = [
        edge.copy(
            source=f"{name}:{last.id}" if edge.source == name else None,
            target=f"{name}:{first.id}" if edge.target == name else None,
        )
        for edge in drawing.edges
    ]
    drawing.extend(inner, prefix=name)
