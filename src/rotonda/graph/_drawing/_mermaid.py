"""A graph as a Mermaid flowchart."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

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
    subgraph_path,
)

_KEYWORDS = (
    "accDescr|accTitle|call|class|classDef|click|default|direction|end|flowchart|graph|href|"
    "interpolate|linkStyle|style|subgraph|swimlane|_blank|_parent|_self|_top"
)
_UNSAFE_IN_ID = re.compile(
    rf"^(?=(?:{_KEYWORDS})\b|\d+\D).|n(?<=direction)$|(?<!\w)-|-(?!\w)|[^\w-]", re.ASCII
)
# Everything that Mermaid, Markdown or HTML could act on. An underscore inside a word is inert.
_UNSAFE_IN_TEXT = re.compile(
    r"[!\"#$%&()*+/:;<>@\[\\\]^`{|}~]|(?<![^\W_])[_.=-](?! \w)|[_.-](?![^\W_])|(?<=direction) |^ | $|^="
)


def to_mermaid(
    scene: Scene, colors: Colors | None, curve: str, words_per_line: int, frontmatter: Mapping[str, Any]
) -> str:
    """Without `colors`, the chart has no styling at all."""
    if colors:
        config = frontmatter.get("config", {})
        flowchart = {**config.get("flowchart", {}), "curve": curve}
        frontmatter = {**frontmatter, "config": {**config, "flowchart": flowchart}}
    header = ["---", *_yaml(frontmatter), "---"] if frontmatter else []
    chart = _Chart(scene, styled=colors is not None, words_per_line=words_per_line)
    body = [*chart.cluster(chart.root), *chart.highlights()]
    if colors:
        body += [f"classDef {role} {style}" for role, style in colors._asdict().items()]
    return "\n".join([*header, "graph TD;", *(f"\t{line}" for line in body), ""])


class _Chart:
    def __init__(self, scene: Scene, styled: bool, words_per_line: int) -> None:
        self.scene = scene
        self.styled = styled
        self.words_per_line = words_per_line
        self.root = scene.clusters()
        self.used_ids: set[str] = set()
        self.ids = {id: self.new_id(id) for id in scene.nodes}
        self.written: list[Edge] = []  # Mermaid styles an edge by its position in the text
        self.edges: dict[str, list[Edge]] = {}
        for edge in sorted(scene.edges, key=lambda edge: edge.source == edge.target):
            self.edges.setdefault(self.home(edge), []).append(edge)
        self.linked = {id for edge in scene.edges for id in (edge.source, edge.target)}

    def new_id(self, name: str) -> str:
        id = _UNSAFE_IN_ID.sub(lambda match: f"\\{ord(match[0]):x}", name) or "_"
        while id in self.used_ids:
            id += "_"
        self.used_ids.add(id)
        return id

    def home(self, edge: Edge) -> str:
        """The innermost cluster that holds both ends."""
        source, target = (subgraph_path(self.scene.nodes[id]) for id in (edge.source, edge.target))
        while source != target[: len(source)]:
            source.pop()
        return ":".join(source)

    def cluster(self, cluster: Cluster) -> Iterator[str]:
        for node in cluster.nodes:
            shown_by_its_edges = node.id in self.linked and self.ids[node.id] == self.scene.title(node)
            if self.styled or not shown_by_its_edges:
                yield self.node(node)
        yield from map(self.edge, self.edges.get(cluster.id, ()))
        for child in cluster.children.values():
            id = self.new_id(child.id)
            yield f"subgraph {id}" + ("" if id == child.name else f' ["{_text(child.name)}"]')
            yield from self.cluster(child)
            yield "end"

    def node(self, node: Node) -> str:
        title = self.scene.title(node)
        # Markdown would make __start__ bold, and leaves what is inside a tag alone.
        label = f"<p>{title}</p>" if re.fullmatch(r"__[a-z]+__", title) else _text(title) or "&nbsp;"
        if self.styled and node.metadata:
            label += f"<hr/><small><em>{'<br/>'.join(map(_text, notes(node)))}</em></small>"
        if "#" in label or not label.isascii():
            label = f'"{label}"'
        role = self.scene.roles.get(node.id) if self.styled else None
        return self.ids[node.id] + (f"([{label}]):::{role}" if role else f"({label})")

    def edge(self, edge: Edge) -> str:
        self.written.append(edge)
        label = "<br/>".join(map(_text, label_lines(edge, self.words_per_line)))
        if label:
            label = f"&nbsp;{label}&nbsp;" if re.fullmatch(r"[\w ]+", label, re.ASCII) else f'"{label}"'
            arrow = f"-. {label} .->" if edge.conditional else f"-- {label} -->"
        else:
            arrow = "-.->" if edge.conditional else "-->"
        return f"{self.ids[edge.source]} {arrow} {self.ids[edge.target]};"

    def highlights(self) -> Iterator[str]:
        for id in self.scene.visits:
            yield f"style {self.ids[id]} fill:{VISITED_FILL},fill-opacity:1,stroke:{VISITED_LINE}"
        if taken := [str(number) for number, edge in enumerate(self.written) if self.scene.taken(edge)]:
            yield f"linkStyle {','.join(taken)} stroke:{VISITED_LINE},stroke-width:2px"


def _text(text: str) -> str:
    return _UNSAFE_IN_TEXT.sub(lambda match: f"#{ord(match[0])};", text)


def _yaml(mapping: Mapping[str, Any]) -> Iterator[str]:
    for key, value in sorted(mapping.items()):
        if isinstance(value, Mapping) and value:
            yield f"{_yaml_scalar(key)}:"
            yield from (f"  {line}" for line in _yaml(value))
        else:
            yield f"{_yaml_scalar(key)}: {_yaml_scalar(value)}"


def _yaml_scalar(value: Any) -> str:
    """A word as it is, and anything else as JSON, which is valid YAML."""
    is_word = isinstance(value, str) and value.isalpha() and value.lower() not in ("true", "false", "null")
    return str(value) if is_word else json.dumps(value)
