"""A graph as boxes and lines of text."""

from __future__ import annotations

import unicodedata
from collections import Counter, defaultdict
from itertools import pairwise

from rotonda._base.printable import printable
from rotonda.graph._drawing._layout import Slot, Wire, arrange, rank
from rotonda.graph._drawing._parts import Scene, subgraph_path


def to_ascii(scene: Scene) -> str:
    layers = _layers(scene)
    arrange(layers)
    canvas = _Canvas()
    row = 0
    for layer in layers:
        height = max(len(slot.lines) for slot in layer)
        for slot in layer:
            _draw_slot(canvas, slot, row, height)
        row = _draw_wires(canvas, [wire for slot in layer for wire in slot.below], row + height)
    return str(canvas)


def _layers(scene: Scene) -> list[list[Slot]]:
    edges = [edge for edge in scene.edges if edge.source != edge.target]
    depth = rank(sorted(scene.nodes, key=lambda id: scene.roles.get(id) != "first"), edges)
    spans = [
        (e, e.source, e.target) if depth[e.source] < depth[e.target] else (e, e.target, e.source)
        for e in edges
    ]
    boxes = _boxes(scene, Counter(upper for _, upper, _ in spans) | Counter(lower for *_, lower in spans))
    layers: dict[int, list[Slot]] = defaultdict(list)
    for id, box in boxes.items():
        box.layer = 2 * depth[id]
        layers[box.layer].append(box)
    # A layer of labels lies under each layer of boxes that needs one.
    levels = sorted({*layers, *(boxes[upper].layer + 1 for e, upper, _ in spans if e.data is not None)})
    for edge, upper, lower in spans:
        label = "" if edge.data is None else printable(str(edge.data))
        chain = [boxes[upper]]
        for level in levels[levels.index(boxes[upper].layer) + 1 : levels.index(boxes[lower].layer)]:
            chain.append(Slot([label], 2 + _width(label) if label else 1))
            layers[level].append(chain[-1])
            label = ""
        for above, below in pairwise([*chain, boxes[lower]]):
            wire = Wire(edge, above, below, upward=upper != edge.source)
            above.below.append(wire)
            below.above.append(wire)
    return [layers[level] for level in levels]


def _boxes(scene: Scene, ports: Counter[str]) -> dict[str, Slot]:
    texts = {
        id: ["".join(f"{printable(name)}:" for name in subgraph_path(node)) + scene.title(node)]
        for id, node in scene.nodes.items()
    }
    for edge in scene.edges:
        if edge.source == edge.target:
            texts[edge.source].append("(loops)" if edge.data is None else printable(f"(loops: {edge.data})"))
    boxes = {}
    for id, lines in texts.items():
        inner = max(2 * ports[id] - 1, *map(_width, lines))
        across, side = "##" if scene.visits[id] else "-|"
        rule = f"+{across * (inner + 2)}+"
        rows = [f"{side} {line.center(inner + len(line) - _width(line))} {side}" for line in lines]
        boxes[id] = Slot([rule, *rows, rule], inner + 4, is_box=True)
    return boxes


def _draw_slot(canvas: _Canvas, slot: Slot, row: int, height: int) -> None:
    for number, line in enumerate(slot.lines):
        canvas.write(row + number, slot.left if slot.is_box else slot.left + 2, line)
    for wire in slot.below:
        for below in range(row + len(slot.lines) if slot.is_box else row, row + height):
            canvas.write(below, wire.top, _upright(wire))
        if wire.upward and slot.is_box:
            canvas.write(row + len(slot.lines), wire.top, "^")


def _draw_wires(canvas: _Canvas, wires: list[Wire], row: int) -> int:
    """Draw the gap under a layer, a row at a time. Returns the next layer's first row."""
    columns = {wire: wire.top for wire in wires}

    def go_down() -> None:
        nonlocal row
        for wire, column in columns.items():
            if canvas.at(row, column) not in "+^":
                canvas.write(row, column, _upright(wire))
        row += 1

    if any(wire.upper.is_box for wire in wires):
        go_down()
    while turns := _next_turns(columns):
        for wire, column in turns.items():
            left, right = sorted((columns[wire], column))
            canvas.write(row, left, "+" + ("." if wire.edge.conditional else "-") * (right - left - 1) + "+")
        columns.update(turns)
        go_down()
    if any(wire.lower.is_box for wire in wires):
        go_down()
        for wire in wires:
            if wire.lower.is_box and not wire.upward:
                canvas.write(row - 1, wire.bottom, "v")
    return row


def _next_turns(columns: dict[Wire, int]) -> dict[Wire, int]:
    """The wires that move sideways on the next row, and where to."""
    spans = {wire: sorted((at, wire.bottom)) for wire, at in columns.items() if at != wire.bottom}
    occupied = set(columns.values())
    free = [wire for wire in spans if wire.bottom not in occupied]
    if spans and not free:  # wires want each other's columns, so one steps aside
        wire = next(wire for wire in spans if columns[wire] % 2 == 0)
        return {wire: columns[wire] + 1}
    waiting = [columns[wire] for wire in spans]
    uncrossed = [wire for wire in free if not any(spans[wire][0] < at < spans[wire][1] for at in waiting)]
    turns, used = {}, -2
    for wire in sorted(uncrossed or free, key=spans.__getitem__):
        if spans[wire][0] > used + 1:
            turns[wire], used = wire.bottom, spans[wire][1]
    return turns


def _upright(wire: Wire) -> str:
    return ":" if wire.edge.conditional else "|"


def _width(text: str) -> int:
    """In a terminal's cells."""
    return sum(
        0 if unicodedata.category(char) in ("Mn", "Me") else 1 + (unicodedata.east_asian_width(char) in "WF")
        for char in text
    )


class _Canvas:
    def __init__(self) -> None:
        self.rows: dict[int, dict[int, str]] = defaultdict(dict)

    def at(self, row: int, column: int) -> str:
        return self.rows[row].get(column, " ")

    def write(self, row: int, column: int, text: str) -> None:
        # Lines can be drawn over. Other text never is, so it can sit in one cell and empty the rest.
        cells = list(text) if text.isascii() else [text] + [""] * (_width(text) - 1)
        self.rows[row].update(enumerate(cells, column))

    def __str__(self) -> str:
        return "\n".join(
            "".join(self.at(row, column) for column in range(max(self.rows[row], default=-1) + 1))
            for row in sorted(self.rows)
        )
