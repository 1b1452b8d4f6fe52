"""Who may start. Whatever the order in which tasks finish, the same ones come of it, with the same parents."""

from __future__ import annotations

from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from rotonda._records import Target, TaskRecord, slot_with_id, task_id
from rotonda.constants import END
from rotonda.engine.eager.lineage import Unit, recorded
from rotonda.engine.eager.order import order_of
from rotonda.engine.transition import Due, Position, Visits, due, names_of, stand_in
from rotonda.types import Command, Send

if TYPE_CHECKING:
    from rotonda.engine.plan import Join, Plan


class Flow:
    """The tasks that follow a checkpoint. Those whose record says so finish as soon as they may start."""

    def __init__(
        self, plan: Plan, at: Position, records: Mapping[str, TaskRecord], id_of: Callable[[str], str]
    ) -> None:
        self.root = root = Unit("", "", 0, (), visits=at.visits)
        self.open: dict[str, Unit] = {}  # by slot: those that may start, and have not finished
        self.fresh: deque[Unit] = deque()  # of those, the ones that the caller has yet to take
        self._plan, self._order, self._id_of = plan, order_of(plan), id_of
        self._reached: dict[str, dict[Unit, None]] = {}  # the nodes that wait, with who led there
        self._held_sends: dict[str, list[Unit]] = {}
        self._deferred: set[str] = set()
        self._deferred_sends: list[Unit] = []
        self._joins = {name: {source: [root] for source in arrived} for name, arrived in at.joins.items()}
        self._joined: dict[
            Unit, dict[str, dict[str, list[Unit]]]
        ] = {}  # the joins that led to each open task
        self._depths: dict[str, int] = {}  # at which each node last ran by name
        self._visits = {**at.visits}  # of the nodes with a cap, by name and on any branch
        self.tips: set[Unit] = set()  # the finished tasks that no finished task has seen

        self._counts = Counter[str]()  # of the open tasks of each node
        self._busy = self._waiting = 0  # masks of the nodes that have an open task, and of those that wait
        self._watchers: dict[str, list[str]] = defaultdict(list)  # each waits for one node at a time
        self._to_check: dict[str, None] = {}

        earlier = recorded(plan, at.next, records, root)
        self.finished = [unit for unit in earlier if unit.record and unit.record.done]
        self._unclaimed = {*self.finished}
        self._by_name: dict[str, deque[Unit]] = defaultdict(deque)
        self._by_send = {(unit.parents[0], unit.sent): unit for unit in earlier if unit.sent is not None}
        self._taken: set[tuple[Unit, str]] = set()  # arrivals that a task has had already
        self._known: deque[Unit] = deque()
        for unit in earlier:
            if unit.sent is None:
                self._by_name[unit.node].append(unit)
        for task in due(plan, at.next):
            if task.index is None:
                self._wait(task.node, root)
            else:
                self._admit(self._unit_of_send(root, task.index, task.send, task.slot))
        for name in at.deferred:
            self._arrive(name, root)
        for name in [name for name in self._joins if name in plan.joins]:
            if plan.joins[name].target in self._reached or plan.joins[name].target in self._deferred:
                self._fire(plan.joins[name])
        self.release()

    # What has finished

    def finish(self, unit: Unit, record: TaskRecord) -> None:
        unit.record = record
        self.finished.append(unit)
        self._follow(unit, record)

    def _follow(self, unit: Unit, record: TaskRecord) -> None:
        del self.open[unit.slot]
        self._joined.pop(unit, None)
        self.tips.difference_update(unit.parents)
        self.tips.add(unit)
        self._counts[unit.node] -= 1
        if not self._counts[unit.node]:
            self._busy &= ~self._order.bit.get(unit.node, 0)
            self._to_check.update(dict.fromkeys(self._watchers.pop(unit.node, ())))
        notes, node = record.notes or {}, self._plan.nodes.get(record.node)
        if Command.PARENT in names_of(record.goto):
            return
        node = None if notes.get("escalated") else node
        for name in notes.get("led", node.edges if node else ()):
            self._arrive(name, unit)
        for place, target in enumerate(record.goto):
            if isinstance(target, str):
                self._arrive(target, unit)
            elif self._is_diverted(target.node, unit.visits):
                self._arrive(target.node, unit)
            else:
                self._send(unit, place, target, notes.get("rerouted", 0))
        for join in node.feeds if node else ():
            if (unit, join.target) not in self._taken:
                unit.leads += 1
                self._joins.setdefault(join.name, {}).setdefault(record.node, []).append(unit)
                if len(self._joins[join.name]) >= len(join.sources):
                    self._fire(join)

    def _is_diverted(self, name: str, visits: Visits) -> bool:
        """A node with no visits left and nowhere else to go is not, and is refused when it would start."""
        return bool(visits) and stand_in(self._plan, visits, name) not in (name, None)

    def _arrive(self, name: str, parent: Unit) -> None:
        if name != END and (parent, name) not in self._taken:
            parent.leads += 1
            if name in self._plan.nodes and self._plan.nodes[name].defer:
                self._deferred.add(name)
            else:
                self._wait(name, parent)

    def _fire(self, join: Join) -> None:
        """Its target waits for all that can still reach it, so later arrivals join in when that starts."""
        if self._joins[join.name].keys() >= join.sources:
            if not self._plan.nodes[join.target].defer:
                self._wait(join.target)
            elif join.target not in self._reached:
                self._deferred.add(join.target)

    def _wait(self, name: str, *parents: Unit) -> None:
        self._reached.setdefault(name, {}).update(dict.fromkeys(parents))
        self._waiting |= self._order.bit.get(name, 0)
        self._to_check[name] = None

    def _send(self, parent: Unit, place: int, send: Send, rerouted: int) -> None:
        """It starts at once, unless it begins a loop's next lap or its node is deferred."""
        parent.leads += 1
        own = task_id(self._id_of(parent.slot), f"{place} {rerouted}")
        unit, order = self._unit_of_send(parent, place, send, slot_with_id(own)), self._order
        if send.node in self._plan.nodes and self._plan.nodes[send.node].defer:
            self._deferred_sends.append(unit)
        elif order.loop.get(send.node, 0) & order.bit.get(parent.node, 0):
            self._held_sends.setdefault(send.node, []).append(unit)
            self._waiting |= order.bit[send.node]
            self._to_check[send.node] = None
        else:
            self._admit(unit)

    def _unit_of_send(self, parent: Unit, place: int, send: Send | None, slot: str) -> Unit:
        assert send is not None
        unit = self._by_send.pop((parent, place), None) or Unit(
            send.node, slot, parent.depth + 1, [parent], place
        )
        unit.send = send
        return unit

    # What may start

    def release(self) -> None:
        while self._known or self._to_check or self._release_deferred_sends():
            while self._known:
                unit = self._known.popleft()
                assert unit.record is not None
                self._follow(unit, unit.record)
            names, self._to_check = self._to_check, {}
            free = [name for name in names if self._is_free(name)]
            if self._plan.has_caps and any(map(self._divert, sorted(free))):
                # It may have led to one of them.
                self._to_check.update(dict.fromkeys([*free, *self._reached]))
                continue
            for name in free:
                self._start(name)

    def _release_deferred_sends(self) -> bool:
        if self.open or not self._deferred_sends:
            return False
        sends, self._deferred_sends = self._deferred_sends, []
        for unit in sends:
            self._admit(unit)
        return True

    def _is_free(self, name: str) -> bool:
        order = self._order
        if name not in self._reached and name not in self._held_sends:
            return False
        if name not in order.bit:
            return True
        tangle = order.tangle.get(name, 0)
        ignored = order.heads[name] | tangle | order.bit[name]
        if awaited := order.before[name] & (self._busy | self._waiting & ~ignored):
            self._watchers[order.one_of(awaited)].append(name)
            return False
        if tangle:
            peers = [other for other in self._reached if order.bit.get(other, 0) & tangle]
            first = min(peers, key=self._depth_of)
            if self._depth_of(first) < self._depth_of(name):
                self._watchers[first].append(name)
                return False
        return True

    def _arrivals(self, name: str) -> tuple[list[Unit], list[str]]:
        """Who led to a node that waits, and by which joins."""
        parents, node = dict(self._reached[name]), self._plan.nodes.get(name)
        joins = [
            join.name
            for join in (node.awaits if node else ())
            if self._joins.get(join.name, {}).keys() >= join.sources
        ]
        parents.update(
            (unit, None) for join in joins for units in self._joins[join].values() for unit in units
        )
        return [*parents], joins

    def _depth_of(self, name: str) -> int:
        return 1 + max(self._depths.get(name, 0), *(unit.depth for unit in self._arrivals(name)[0]), 0)

    def _start(self, name: str) -> None:
        self._waiting &= ~self._order.bit.get(name, 0)
        for held in self._held_sends.pop(name, ()):
            self._admit(held)
        if name not in self._reached:
            return
        (parents, joins), depth = self._arrivals(name), self._depth_of(name)
        del self._reached[name]
        joined = {join: self._joins.pop(join) for join in joins}
        unit = self._by_name[name].popleft() if self._by_name.get(name) else None
        if unit in self._unclaimed and unit:  # under other edges, it may have had other arrivals
            self._taken.update((parent, name) for parent in unit.parents)
            if others := [parent for parent in parents if (parent, name) not in self._taken]:
                self._wait(name, *others)
        elif unit:
            unit.parents, unit.depth = parents, depth
        else:
            nearest = max(parents, key=lambda parent: (parent.depth, parent.slot))
            slot = slot_with_id(task_id(self._id_of(nearest.slot), f"{name} {depth}")) if depth > 1 else name
            unit = Unit(name, slot, depth, parents)
        if self._plan.has_caps:  # a node whose visits are used up may yet pass one of them on to this one
            self._taken.update((parent, name) for parent in unit.parents)
        self._depths[name] = unit.depth
        if joined:
            self._joined[unit] = joined
        self._admit(unit)

    def _divert(self, name: str) -> bool:
        """Only once it may start, so that no arrival overtakes those that the node waits for."""
        (parents, joins), ran = (
            self._arrivals(name) if name in self._reached else ([], []),
            self._by_name.get(name),
        )
        if (ran and not {*ran[0].parents}.isdisjoint(parents)) or not any(parent.depth for parent in parents):
            return False
        led = _visits_after(parents)
        visits = {
            node: max(count, self._visits.get(node, 0)) for node, count in {**self._visits, **led}.items()
        }
        if not self._is_diverted(name, visits):
            return False
        del self._reached[name]
        for join in joins:
            del self._joins[join]
        if name not in self._held_sends:
            self._waiting &= ~self._order.bit[name]
        for parent in parents:
            self._arrive(self._plan.nodes[name].on_max_visits or END, parent)
        self._to_check.update(dict.fromkeys(self._watchers.pop(name, ())))
        return True

    def _admit(self, unit: Unit) -> None:
        if self._plan.has_caps:
            unit.visits = _visits_after(unit.parents)
            if (node := self._plan.nodes.get(unit.node)) and node.max_visits:
                count = unit.visits.get(unit.node, 0) + 1
                if unit.sent is None:
                    count = self._visits[unit.node] = max(count, self._visits.get(unit.node, 0) + 1)
                unit.visits = {**unit.visits, unit.node: count}
        self.open[unit.slot] = unit
        self._counts[unit.node] += 1
        self._busy |= self._order.bit.get(unit.node, 0)
        (self._known if unit in self._unclaimed else self.fresh).append(unit)
        self._unclaimed.discard(unit)

    # Where it stands

    @property
    def has_met(self) -> bool:
        """Whether all that is still to run will see all that has finished, so that one state serves from here."""
        return not self.open or (
            not self._unclaimed
            and bool(self.tips)
            and all(len(each) >= len(self.tips) and self.tips <= {*each} for each in self._all_parents())
        )

    def _all_parents(self) -> Iterator[Sequence[Unit]]:
        yield from (unit.parents for unit in self.open.values())
        yield from (unit.parents for unit in self._unstarted_sends())
        yield from (self._arrivals(name)[0] for name in self._reached)

    def _unstarted_sends(self) -> list[Unit]:
        return [*self._deferred_sends, *(unit for sends in self._held_sends.values() for unit in sends)]

    @property
    def waiting(self) -> list[str]:
        """The nodes that were reached by name, and may not start yet."""
        return [*self._reached, *self._deferred]

    @property
    def upcoming(self) -> list[Target]:
        """What may start, and the Sends that wait."""
        units = sorted([*self.open.values(), *self._unstarted_sends()], key=lambda unit: unit.sent or 0)
        return [unit.send or unit.node for unit in units]

    @property
    def joins(self) -> dict[str, list[str]]:
        """One that is complete stays until its target has run."""
        under_way = [self._joins, *self._joined.values()]
        return {name: sorted(arrived) for joins in under_way for name, arrived in joins.items()}

    def reached_before(self, depth: int) -> set[str]:
        """The nodes still to run that a task above this depth led to, other than by a join."""
        named = [(u.node, u.parents) for u in self.open.values() if u.sent is None and u not in self._joined]
        return {
            name for name, led in [*named, *self._reached.items()] if any(each.depth < depth for each in led)
        }

    @property
    def visits(self) -> Visits:
        return _visits_after([self.root, *self.finished]) if self._plan.has_caps else self.root.visits

    def scheduled(self) -> list[Due]:
        """The tasks that have finished or may start, the shallowest first."""
        units = sorted(
            {*self.finished, *self.open.values()}, key=lambda u: (u.depth, u.sent or 0, u.node, u.slot)
        )
        return [Due(unit.slot, unit.node, unit.send, unit.sent) for unit in units]


def _visits_after(units: Sequence[Unit]) -> Visits:
    if len(units) == 1:
        return units[0].visits
    visits: dict[str, int] = {}
    for unit in units:
        visits.update((name, count) for name, count in unit.visits.items() if count > visits.get(name, 0))
    return visits
