"""Where things go in a text drawing: nodes in layers from top to bottom, and edges as wires between them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from statistics import fmean

from rotonda.engine.topology import in_finishing_order
from rotonda.graph._drawing._parts import Edge


@dataclass(eq=False)
class Slot:
    """A place in a layer: a node's box, or a point that an edge passes, perhaps with its label."""

    lines: list[str]
    width: int
    is_box: bool = False
    layer: int = 0
    left: int = 0
    above: list[Wire] = field(default_factory=list)
    below: list[Wire] = field(default_factory=list)

    @property
    def anchor(self) -> int:
        """How far from the left its edges would like to meet it. Even, as all wires' columns are."""
        return self.width // 4 * 2 if self.is_box else 0

    @property
    def x(self) -> int:
        return self.left + self.anchor


@dataclass(eq=False)
class Wire:
    """The part of an edge between two neighbouring layers."""

    edge: Edge
    upper: Slot
    lower: Slot
    upward: bool
    top: int = 0
    bottom: int = 0


def rank(ids: Iterable[str], edges: Sequence[Edge]) -> dict[str, int]:
    """Each node's depth, such that only the edges that close a loop point up."""
    targets: dict[str, list[str]] = {id: [] for id in ids}
    for edge in edges:
        targets[edge.source].append(edge.target)
    order = {id: place for place, id in enumerate(reversed(in_finishing_order(targets)))}
    depth = dict.fromkeys(targets, 0)
    for id in order:
        for target in targets[id]:
            if order[target] > order[id]:
                depth[target] = max(depth[target], depth[id] + 1)
    return depth


def arrange(layers: list[list[Slot]]) -> None:
    """Order each layer to avoid crossings, and give slots and wires their columns."""
    for layer in layers:
        _place(layer, [0.0] * len(layer))
    for downward in (True, False, True, False, True):
        for layer in layers if downward else reversed(layers):
            wishes = {slot: _wish(slot, downward) for slot in layer}
            layer.sort(key=wishes.__getitem__)
            _place(layer, [wishes[slot] for slot in layer])
    slots = [slot for layer in layers for slot in layer]
    margin = min((slot.left for slot in slots), default=0)
    for slot in slots:
        slot.left -= margin
    for slot in slots:
        slot.below.sort(key=lambda wire: wire.lower.x)
        for wire, column in zip(slot.below, _ports(slot, [w.lower.x for w in slot.below]), strict=True):
            wire.top = column
    for slot in slots:
        slot.above.sort(key=lambda wire: wire.top)
        for wire, column in zip(slot.above, _ports(slot, [w.top for w in slot.above]), strict=True):
            wire.bottom = column


def _wish(slot: Slot, downward: bool) -> float:
    neighbours = [w.upper.x for w in slot.above] if downward else [w.lower.x for w in slot.below]
    return fmean(neighbours or [slot.x])


def _place(layer: list[Slot], wishes: list[float]) -> None:
    lefts = [wish - slot.anchor for slot, wish in zip(layer, wishes, strict=True)]
    for slot, left in zip(layer, _spread(lefts, [slot.width // 2 * 2 + 4 for slot in layer]), strict=True):
        slot.left = left


def _ports(slot: Slot, wishes: list[int]) -> list[int]:
    """The columns where wires meet a slot's side."""
    if not slot.is_box:
        return [slot.left] * len(wishes)
    lowest, highest = slot.left + 2, slot.left + (slot.width - 3) // 2 * 2
    columns = _spread(wishes, [2] * len(wishes))
    return [
        min(max(column, lowest + 2 * number), highest - 2 * (len(columns) - 1 - number))
        for number, column in enumerate(columns)
    ]


def _spread(wishes: Sequence[float], widths: list[int]) -> list[int]:
    """The even positions nearest to `wishes` at which things of these widths stay in order and apart."""
    groups: list[list[float]] = []  # neighbours that push against each other move as one
    offsets = [0]
    for wish, width in zip(wishes, widths, strict=True):
        groups.append([wish - offsets[-1]])
        offsets.append(offsets[-1] + width)
        while len(groups) > 1 and fmean(groups[-2]) > fmean(groups[-1]):
            last = groups.pop()
            groups[-1] += last
    shifts = [shift for group in groups for shift in [round(fmean(group) / 2) * 2] * len(group)]
    return [shift + offset for shift, offset in zip(shifts, offsets, strict=False)]
