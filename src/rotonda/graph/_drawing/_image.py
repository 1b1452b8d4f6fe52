"""A graph as SVG or PNG, by the Graphviz that pygraphviz carries."""

from __future__ import annotations

import re
import threading
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from html import escape
from typing import Any, Literal

from rotonda._base.optional import require
from rotonda._base.printable import printable
from rotonda.graph._drawing._parts import (
    VISITED_FILL,
    VISITED_LINE,
    Cluster,
    Colors,
    Edge,
    Node,
    Scene,
    label_lines,
    notes,
)

_GRAPHVIZ = threading.Lock()  # it keeps its state in globals
_INK, _MUTED, _OUTLINE = "#1f2033", "#62647a", "#8b7fd6"
_LONGEST_TEXT = 120


@dataclass(frozen=True)
class Look:
    colors: Colors = field(default_factory=Colors)
    curve: str = "basis"
    words_per_line: int = 9
    background: str = "white"
    padding: int = 10
    title: str = ""
    font: str = "Helvetica,Arial,sans-serif"
    labels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)


def render(scene: Scene, look: Look, format: Literal["svg", "png"]) -> bytes:
    graphviz = require("pygraphviz", "draw", f"Drawing a graph as {format.upper()}")
    source = "\n".join(_Dot(scene, look).lines(dpi=144 if format == "png" else 72))
    with _GRAPHVIZ:
        image: bytes = graphviz.AGraph(string=source).draw(format=format, prog="dot")
    return image


class _Html(str):
    """An attribute value in Graphviz's HTML-like syntax."""


class _Dot:
    """The Graphviz source. Nodes are numbered, so users' text only ever stands in labels."""

    def __init__(self, scene: Scene, look: Look) -> None:
        self.scene = scene
        self.look = look
        self.ids = {id: f"n{number}" for number, id in enumerate(scene.nodes)}
        self.links = {(edge.source, edge.target) for edge in scene.edges}
        self.cluster_count = 0

    def lines(self, dpi: int) -> Iterator[str]:
        look = self.look
        yield "digraph workflow {"
        yield "graph" + _attributes(
            bgcolor=_color(look.background),
            dpi=dpi,
            fontname=look.font,
            label=_Html(_text(printable(look.title))) if look.title else "",
            labelloc="t",
            nodesep=0.4,
            pad=look.padding / dpi,
            ranksep=0.4,
            splines="polyline" if look.curve.startswith(("linear", "step")) else "spline",
        )
        font = {"fontname": look.font, "fontcolor": _INK}
        yield "node" + _attributes(**font, fontsize=12, shape="box", margin="0.2,0.09", height=0.42)
        yield "edge" + _attributes(**font, fontsize=10, color=_MUTED, arrowsize=0.7)
        yield from self.cluster(self.scene.clusters())
        yield from map(self.edge, self.scene.edges)
        yield "}"

    def cluster(self, cluster: Cluster) -> Iterator[str]:
        yield from map(self.node, cluster.nodes)
        for child in cluster.children.values():
            self.cluster_count += 1
            yield f"subgraph cluster{self.cluster_count} {{"
            yield "graph" + _attributes(
                label=_Html(_text(child.name)),
                labeljust="l",
                fontsize=11,
                fontcolor=_MUTED,
                style="rounded,filled",
                color="#cfd1e0",
                fillcolor="#8b7fd60d",
                margin=14,
            )
            yield from self.cluster(child)
            yield "}"

    def node(self, node: Node) -> str:
        role = self.scene.roles.get(node.id)
        css = _declarations(self.look.colors.default)
        if role:
            css |= _declarations(getattr(self.look.colors, role))
        if css.get("fill-opacity") == "0":
            css["fill"] = "transparent"
        if self.scene.visits[node.id]:
            css.update(fill=VISITED_FILL, stroke=VISITED_LINE)
        name = self.look.labels.get("nodes", {}).get(node.id, node.name)
        rows = [_text(self.scene.title(node.copy(name=name)))]
        rows += [f'<font point-size="9" color="{_MUTED}">{_text(note)}</font>' for note in notes(node)]
        cells = "".join(f"<tr><td>{row}</td></tr>" for row in rows)
        return self.ids[node.id] + _attributes(
            label=_Html(f'<table border="0" cellspacing="0" cellpadding="1">{cells}</table>'),
            style="rounded,filled",
            fillcolor=_color(css.get("fill", "transparent")),
            color=_color(css.get("stroke", _OUTLINE)),
            fontcolor=_color(css.get("color", _INK)),
            **({"shape": "ellipse", "margin": "0.04"} if role else {}),
        )

    def edge(self, edge: Edge) -> str:
        text = self.look.labels.get("edges", {}).get(str(edge.data), edge.data)
        lines = label_lines(edge._replace(data=text), self.look.words_per_line)
        attributes: dict[str, Any] = {"style": "dashed" if edge.conditional else "solid"}
        if lines:
            attributes["label"] = _Html("<br/>".join(f"  {_text(line)}  " for line in lines))
        elif (edge.target, edge.source) in self.links:
            attributes["label"] = "    "  # keeps the two directions of a loop apart
        if self.scene.taken(edge):
            attributes.update(color=VISITED_LINE, penwidth=1.8)
        return f"{self.ids[edge.source]} -> {self.ids[edge.target]}{_attributes(**attributes)}"


def _attributes(**values: Any) -> str:
    def quoted(value: Any) -> str:
        return f"<{value}>" if isinstance(value, _Html) else '"' + re.sub(r'["\\]', "", str(value)) + '"'

    return " [" + ", ".join(f"{name}={quoted(value)}" for name, value in values.items()) + "]"


def _text(text: str) -> str:
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 3] + "..."
    # Graphviz expands \N and its like even in HTML-like labels.
    return escape(text).replace("\\", "\\\\") or " "


def _declarations(css: str) -> dict[str, str]:
    return dict(re.findall(r"([\w-]+)\s*:\s*([^,;\s]+)", css))


def _color(css: str) -> str:
    """Graphviz knows CSS's names and its long hexadecimal form."""
    return "#" + "".join(digit * 2 for digit in css[1:]) if re.fullmatch(r"#\w{3,4}", css) else css
