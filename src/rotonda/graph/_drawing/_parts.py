"""What every renderer works from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rotonda._base.printable import printable

Path = Iterable[str | Iterable[str]]
"""The steps of a run, oldest first. Each is a node's id, or the ids of nodes that ran together."""


class Node(NamedTuple):
    id: str
    """Inside an expanded subgraph, the path of names joined by `:`."""
    name: str
    data: Any = None
    metadata: dict[str, Any] | None = None

    def copy(self, *, id: str | None = None, name: str | None = None) -> Node:
        return self._replace(id=id or self.id, name=name or self.name)


class Edge(NamedTuple):
    source: str
    target: str
    data: Any = None
    """The label, if any."""
    conditional: bool = False

    def copy(self, *, source: str | None = None, target: str | None = None) -> Edge:
        return self._replace(source=source or self.source, target=target or self.target)


class Colors(NamedTuple):
    """CSS declarations for ordinary nodes, the entry and the exit."""

    default: str = "fill:#f2f0ff,line-height:1.2"
    first: str = "fill-opacity:0"
    last: str = "fill:#bfb6fc"


VISITED_FILL, VISITED_LINE = "#ffe9b8", "#c2570c"


@dataclass
class Cluster:
    """The whole graph, or one expanded subgraph of it."""

    id: str = ""
    name: str = ""
    nodes: list[Node] = field(default_factory=list)
    children: dict[str, Cluster] = field(default_factory=dict)


class Scene:
    """A graph, with the choices that all kinds of picture share."""

    def __init__(
        self, nodes: Mapping[str, Node], edges: Sequence[Edge], roles: Mapping[str, str], highlight: Path
    ) -> None:
        self.nodes = nodes
        self.edges = edges
        self.roles = roles  # "first" or "last", by node id
        steps = [[step] if isinstance(step, str) else list(step) for step in highlight]
        self.visits = Counter(id for step in steps for id in step)
        if unknown := [id for id in self.visits if id not in nodes]:
            raise ValueError(f"highlight names {unknown}, but the drawing's node ids are {list(nodes)}.")
        self._moves = self._moves_along(steps)

    def _moves_along(self, steps: list[list[str]]) -> set[tuple[str, str]]:
        moves = set()
        last_step: dict[str, int] = {}
        for number, step in enumerate(steps):
            for edge in self.edges:
                # A plain edge can lead to a join, which runs some steps later.
                earliest = max(number - 1, 0) if edge.conditional else 0
                if edge.target in step and last_step.get(edge.source, -1) >= earliest:
                    moves.add((edge.source, edge.target))
            last_step.update(dict.fromkeys(step, number))
        return moves

    def taken(self, edge: Edge) -> bool:
        return (edge.source, edge.target) in self._moves

    def title(self, node: Node) -> str:
        visits = self.visits[node.id]
        return printable(node.name) + (f" x{visits}" if visits > 1 else "")

    def clusters(self) -> Cluster:
        root = Cluster()
        for node in self.nodes.values():
            cluster = root
            for name in subgraph_path(node):
                child = Cluster(f"{cluster.id}:{name}" if cluster is not root else name, printable(name))
                cluster = cluster.children.setdefault(name, child)
            cluster.nodes.append(node)
        return root


def subgraph_path(node: Node) -> list[str]:
    prefix = node.id.removesuffix(f":{node.name}")
    return [] if prefix == node.id else prefix.split(":")


def notes(node: Node) -> list[str]:
    return [printable(f"{key} = {value}") for key, value in (node.metadata or {}).items()]


def label_lines(edge: Edge, words_per_line: int) -> list[str]:
    if words_per_line < 1:
        raise ValueError(f"wrap_label_n_words must be at least 1, not {words_per_line!r}.")
    words = [] if edge.data is None else printable(str(edge.data)).split()
    return [" ".join(words[at : at + words_per_line]) for at in range(0, len(words), words_per_line)]
