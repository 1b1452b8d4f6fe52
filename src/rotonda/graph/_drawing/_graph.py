"""What `get_graph()` returns."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rotonda._base.optional import is_model_class
from rotonda.constants import END, START
from rotonda.errors import MissingExtraError
from rotonda.graph._drawing._ascii import to_ascii
from rotonda.graph._drawing._image import Look, render
from rotonda.graph._drawing._mermaid import to_mermaid
from rotonda.graph._drawing._parts import Colors, Edge, Node, Path, Scene

FilePath = str | os.PathLike[str]


@dataclass
class Graph:
    """Nodes and edges to look at. Changing them does not change the graph that runs.

    Every `draw_*` method takes `highlight`, the steps of a run in order: each a node id, or several.

    Only edges that can be reached from START are drawn, and a node that no edge leaves leads to END. A
    subgraph's nodes have the ids `outer:inner`. Markup in a name stays text, and images shorten a text of
    over 120 characters.

    Each `draw_*` method takes `highlight`: a run's steps in order, each a node's id or a list of those
    that ran together.
    """

    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.nodes)

    def first_node(self) -> Node | None:
        """The node that no edge leads to, if there is exactly one."""
        return self._only_node_outside({edge.target for edge in self.edges})

    def last_node(self) -> Node | None:
        """The node that no edge leaves, if there is exactly one."""
        return self._only_node_outside({edge.source for edge in self.edges})

    def _only_node_outside(self, ids: set[str]) -> Node | None:
        others = [node for node in self.nodes.values() if node.id not in ids]
        return others[0] if len(others) == 1 else None

    # Editing. LangChain also calls these, to draw a chain that has a graph in it.

    def add_node(self, data: Any, id: str | None = None, *, metadata: dict[str, Any] | None = None) -> Node:
        name = id or str(getattr(data, "name", None) or getattr(data, "__name__", type(data).__name__))
        if id in self.nodes:
            raise ValueError(f"Node with id {id!r} already exists in the drawing.")
        node = Node(id or os.urandom(16).hex(), name, data, metadata)
        self.nodes[node.id] = node
        return node

    def add_edge(self, source: Node, target: Node, data: Any = None, conditional: bool = False) -> Edge:
        for node in (source, target):
            if node.id not in self.nodes:
                raise ValueError(f"Node {node.id!r} is not in the drawing. Add it before its edges.")
        self.edges.append(Edge(source.id, target.id, data, conditional))
        return self.edges[-1]

    def remove_node(self, node: Node) -> None:
        """Remove `node` and its edges."""
        del self.nodes[node.id]
        self.edges = [edge for edge in self.edges if node.id not in (edge.source, edge.target)]

    def trim_first_node(self) -> None:
        """Remove the first node if that leaves another node as the only first one."""
        self._trim(self.first_node(), Graph.first_node)

    def trim_last_node(self) -> None:
        """Remove the last node if that leaves another node as the only last one."""
        self._trim(self.last_node(), Graph.last_node)

    def _trim(self, node: Node | None, find_end: Any) -> None:
        if node is None:
            return
        rest = Graph(dict(self.nodes), self.edges)
        rest.remove_node(node)
        if len(rest.edges) == len(self.edges) - 1 and find_end(rest):
            self.remove_node(node)

    def extend(self, graph: Graph, *, prefix: str = "") -> tuple[Node | None, Node | None]:
        """Add the nodes and edges of `graph`, under `prefix:`. Returns its first and last node."""
        before = f"{prefix}:" if prefix else ""
        self.nodes.update({before + id: node.copy(id=before + id) for id, node in graph.nodes.items()})
        self.edges += [e.copy(source=before + e.source, target=before + e.target) for e in graph.edges]
        first, last = graph.first_node(), graph.last_node()
        return first and self.nodes[before + first.id], last and self.nodes[before + last.id]

    # Output

    def to_json(self, *, with_schemas: bool = False) -> dict[str, list[dict[str, Any]]]:
        """The nodes and edges as plain data. `with_schemas` spells out nodes that are pydantic classes."""
        return {
            "nodes": [_node_json(node, with_schemas) for node in self.nodes.values()],
            "edges": [_edge_json(edge) for edge in self.edges],
        }

    def draw_ascii(self, *, highlight: Path = ()) -> str:
        return to_ascii(self._scene(highlight))

    def print_ascii(self, *, highlight: Path = ()) -> None:
        print(self.draw_ascii(highlight=highlight))

    def draw_mermaid(
        self,
        *,
        with_styles: bool = True,
        curve_style: Any = "linear",
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        frontmatter_config: dict[str, Any] | None = None,
        highlight: Path = (),
    ) -> str:
        """The graph as the text of a Mermaid flowchart.

        `with_styles=False` leaves out colours and metadata. `curve_style` is a Mermaid curve's name or
        LangChain's `CurveStyle`, and `node_colors` has CSS in the attributes `default`, `first` and
        `last`, as LangChain's `NodeStyles` does.
        """
        return to_mermaid(
            self._scene(highlight),
            _colors(node_colors) if with_styles else None,
            getattr(curve_style, "value", curve_style),
            wrap_label_n_words,
            frontmatter_config or {},
        )

    def draw_svg(self, *, output_file_path: FilePath | None = None, highlight: Path = ()) -> str:
        """The graph as an `<svg>` element. Needs the `draw` extra."""
        document = render(self._scene(highlight), Look(), "svg")
        return _saved(document[document.index(b"<svg") :], output_file_path).decode()

    def draw_mermaid_png(
        self,
        *,
        curve_style: Any = "basis",
        node_colors: Any = None,
        wrap_label_n_words: int = 9,
        output_file_path: FilePath | None = None,
        draw_method: Any = None,
        background_color: str = "white",
        padding: int = 10,
        max_retries: int = 1,
        retry_delay: float = 1.0,
        frontmatter_config: dict[str, Any] | None = None,
        base_url: str | None = None,
        proxies: dict[str, str] | None = None,
        highlight: Path = (),
    ) -> bytes:
        """The graph as a PNG. Needs the `draw` extra.

        It is rendered in this process, so `draw_method`, `max_retries`, `retry_delay`, `base_url`
        and `proxies`, which choose and reach a rendering service, have no meaning.

        Of `frontmatter_config` only the `title` is used, and of `node_colors` the `fill`, `stroke` and
        `color`. Edges are straight for the curves `linear` and `step*`. It uses the machine's fonts: on
        Debian, Chinese, Japanese and Korean need `fonts-noto-cjk`.
        """
        look = Look(
            colors=_colors(node_colors),
            curve=getattr(curve_style, "value", curve_style),
            words_per_line=wrap_label_n_words,
            background=background_color,
            padding=padding,
            title=str((frontmatter_config or {}).get("title", "")),
        )
        return _saved(render(self._scene(highlight), look, "png"), output_file_path)

    def draw_png(
        self,
        output_file_path: FilePath | None = None,
        fontname: str | None = None,
        labels: Mapping[str, Mapping[str, str]] | None = None,
        *,
        highlight: Path = (),
    ) -> bytes | None:
        """The graph as a PNG, returned unless it is written to a file. Needs the `draw` extra.

        `labels` replaces texts: `{"nodes": {id: text}, "edges": {label: text}}`.
        """
        look = Look(font=fontname or Look.font, labels=labels or {})
        image = _saved(render(self._scene(highlight), look, "png"), output_file_path)
        return image if output_file_path is None else None

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        bundle = {"text/plain": self.draw_ascii()}
        try:
            return {**bundle, "image/svg+xml": self.draw_svg()}
        except MissingExtraError:
            return bundle

    def _scene(self, highlight: Path) -> Scene:
        first, last = self.nodes.get(START) or self.first_node(), self.nodes.get(END) or self.last_node()
        roles = {node.id: role for node, role in ((last, "last"), (first, "first")) if node}
        return Scene(self.nodes, self.edges, roles, highlight)


def _colors(styles: Any) -> Colors:
    return Colors(styles.default, styles.first, styles.last) if styles else Colors()


def _saved(content: bytes, path: FilePath | None) -> bytes:
    if path is not None:
        with open(path, "wb") as file:
            file.write(content)
    return content


def _node_json(node: Node, with_schemas: bool) -> dict[str, Any]:
    entry: dict[str, Any] = {"id": node.id}
    if is_model_class(node.data):
        entry.update(type="schema", data=node.data.model_json_schema() if with_schemas else node.name)
    elif node.data is not None:
        kind = type(node.data)
        path = [*kind.__module__.split("."), kind.__name__]
        entry.update(type="runnable", data={"id": path, "name": node.id})
    if node.metadata is not None:
        entry["metadata"] = node.metadata
    return entry


def _edge_json(edge: Edge) -> dict[str, Any]:
    entry: dict[str, Any] = {"source": edge.source, "target": edge.target}
    if edge.data is not None:
        entry["data"] = edge.data
    if edge.conditional:
        entry["conditional"] = True
    return entry
