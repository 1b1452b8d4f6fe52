"""Edges that name no node, which keep a graph from compiling at all."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import did_you_mean
from rotonda._base.places import Place
from rotonda._guards import Finding, finding
from rotonda.constants import END, START

if TYPE_CHECKING:
    from rotonda.graph._builder import StateGraph


def broken_references(builder: StateGraph[Any, Any, Any, Any]) -> Iterator[Finding]:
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
