"""Which task led to which, the order in which their writes apply, and the state that each one sees."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heapify, heappop, heappush
from itertools import groupby
from operator import attrgetter
from typing import TYPE_CHECKING

from rotonda._records import Ahead, Target, TaskRecord
from rotonda.engine.state import Values, Writes
from rotonda.engine.transition import Position, Visits, due, standing_writes

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan
    from rotonda.types import Send


@dataclass(slots=True, eq=False)
class Unit:
    """A task in its lineage. The checkpoint that they all start from is the one unit of depth 0."""

    node: str
    slot: str
    depth: int
    parents: Sequence[Unit]
    sent: int | None = None  # where its Send stands among its parent's targets
    send: Send | None = None
    record: TaskRecord | None = None
    visits: Visits = field(default_factory=dict)
    leads: int = 0  # to how many others
    refusal: BaseException | None = None  # why the state could not take its writes

    @property
    def name(self) -> str:
        return self.node

    @property
    def writes(self) -> Sequence[tuple[str, object]] | None:
        return standing_writes(self.record).writes if self.record else None

    def reject(self, error: BaseException) -> None:
        self.refusal = error

    @property
    def note(self) -> Ahead:
        return Ahead(
            node=self.node, depth=self.depth, after=[each.slot for each in self.parents], sent=self.sent
        )


def recorded(
    plan: Plan, first: Sequence[Target], records: Mapping[str, TaskRecord], root: Unit
) -> list[Unit]:
    """The tasks that have a record, the shallowest first."""
    notes = {slot: r.notes["ahead"] for slot, r in records.items() if r.notes and "ahead" in r.notes}
    for task in due(plan, first):  # an edit may have moved a Send
        if task.slot in records and (task.send or task.slot not in notes):
            notes[task.slot] = Ahead(node=task.node, depth=1, after=[root.slot], sent=task.index)
    units = {root.slot: root}
    for slot, note in sorted(notes.items(), key=lambda entry: entry[1]["depth"]):
        parents = [units[parent] for parent in note["after"] if parent in units] or [root]
        units[slot] = Unit(note["node"], slot, note["depth"], parents, note["sent"], record=records[slot])
    return [*units.values()][1:]


def started(plan: Plan, first: Sequence[Target], records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    """The records of a checkpoint's scheduled tasks, and of those that ran ahead of them, in write order."""
    units = recorded(plan, first, records, Unit("", "", 0, ()))
    return [records[unit.slot] for level in levels(units) for unit in level]


def levels(units: Iterable[Unit]) -> Iterator[list[Unit]]:
    """By depth, and then as within a step: by node name, and Sends as their senders stand."""
    places: dict[Unit, int] = {}

    def place(unit: Unit) -> tuple[int, str, int]:
        return (-1, unit.node, 0) if unit.sent is None else (places.get(unit.parents[0], 0), "", unit.sent)

    for _, alike in groupby(sorted(units, key=attrgetter("depth")), attrgetter("depth")):
        level = sorted(alike, key=place)
        places = {unit: number for number, unit in enumerate(level)}
        yield level


class Views:
    """A task sees the writes of those that led to it. Only states that may be needed again are kept."""

    def __init__(self, plan: Plan, at: Position, root: Unit) -> None:
        self._keys = plan.keys
        self.start = at.values if at.edited is None else plan.keys.replaced(at.values, at.edited)
        self._after = {root: self.start}
        self._before: dict[Unit, Values] = {}

    def seen_by(self, unit: Unit) -> Values:
        if unit not in self._before:
            self._before[unit] = values = self.after(unit.parents)
            for parent in unit.parents:
                if parent.leads > 1 and len(unit.parents) == 1:
                    self._after[parent] = values
                if parent.leads == 1 or parent in self._after:
                    self._before.pop(parent, None)
        return self._before[unit]

    def forget(self, unit: Unit) -> None:
        self._before.pop(unit, None)

    def applied(self, values: Values, units: Iterable[Unit]) -> Values:
        for level in levels(units):
            writers = [Writes(unit.node, unit.writes, unit) for unit in level]
            values = self._keys.apply(values, writers, trial=True)
        return values

    def after(self, units: Sequence[Unit]) -> Values:
        """Goes back to where their ways parted, or further if that state was not kept."""
        way = [(-unit.depth, id(unit), unit) for unit in units]
        heapify(way)
        met, passed = {*units}, list[Unit]()
        while True:
            unit = heappop(way)[2]
            if not way and unit in self._after:
                return self.applied(self._after[unit], passed)
            passed.append(unit)
            if not way and unit in self._before:
                return self.applied(self._before[unit], passed)
            for parent in unit.parents:
                if parent not in met:
                    met.add(parent)
                    heappush(way, (-parent.depth, id(parent), parent))
