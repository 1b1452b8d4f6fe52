"""What the eager schedule would have made of runs that were recorded in steps, had each task done the same."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count, groupby, pairwise

from rotonda._records import TaskRecord, send_slot
from rotonda.checkpoint._face import Stored
from rotonda.engine.eager.flow import Flow
from rotonda.engine.eager.lineage import Unit
from rotonda.engine.plan import Plan
from rotonda.engine.transition import NONE, Position
from rotonda.observe._rows import Rows, scheduled
from rotonda.types import Send

Steps = Sequence[Sequence[TaskRecord]]


@dataclass(frozen=True, slots=True)
class IfEager:
    """Time counts what nodes took, and no pause."""

    seconds: float = 0.0  # in steps
    saved: float = 0.0
    # By node: the keys that it or its routers read, and that would have lacked another branch's writes.
    other_state: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    fewer_runs: tuple[str, ...] = ()  # nodes that ran for each way into them, and would have run once

    def __add__(self, other: IfEager) -> IfEager:
        both = self.other_state, other.other_state
        keys = {
            node: tuple(sorted({key for each in both for key in each.get(node, ())}))
            for side in both
            for node in side
        }
        fewer = tuple(sorted({*self.fewer_runs, *other.fewer_runs}))
        return IfEager(self.seconds + other.seconds, self.saved + other.saved, keys, fewer)


def if_eager(plan: Plan, rows: Rows, in_order: Sequence[Stored]) -> IfEager:
    total = IfEager()
    for start, ends in _runs(plan, in_order):
        steps = [rows.ran(end, ("node",)) for end in ends]
        seconds = sum(max((task.seconds for task in step), default=0) for step in steps)
        if plan.subscribers or all(len(step) < 2 for step in steps):
            total += IfEager(seconds)
        else:
            total += _Rehearsal(plan, steps).outcome(start, seconds)
    return total


def _runs(plan: Plan, in_order: Sequence[Stored]) -> Iterator[tuple[Stored, list[Stored]]]:
    """Each unbroken row of steps, with the checkpoint before it. All branches meet before a deferred node."""
    deferred = {name for name, node in plan.nodes.items() if node.defer}
    row: list[Stored] = []
    for before, end in pairwise(in_order):
        is_step = (
            end.row.source == "loop" and end.number == before.number + 1 and not before.marks.get("eager")
        )
        if row and not (is_step and deferred.isdisjoint(slot for slot, _ in scheduled(before))):
            yield row[0], row[1:]
            row = []
        if is_step:
            row += [end] if row else [before, end]
    if row:
        yield row[0], row[1:]


class _Rehearsal:
    """Each task that the schedule starts is given the time and the targets of its counterpart in steps."""

    def __init__(self, plan: Plan, steps: Steps) -> None:
        self._plan = plan
        self._unused = {(depth, task.slot): task for depth, step in enumerate(steps, 1) for task in step}
        self._sent: dict[
            tuple[int, int], tuple[int, str]
        ] = {}  # by the sender and the place among its targets
        for depth, step in enumerate(steps, 2):
            sends = ((id(t), place) for t in step for place, to in enumerate(t.goto) if isinstance(to, Send))
            self._sent.update((send, (depth, send_slot(index))) for index, send in enumerate(sends))
        # Sets of tasks are bit masks.
        self._bit = {id(task): 1 << place for place, task in enumerate(self._unused.values())}
        self._writers: dict[str, int] = defaultdict(int)
        self._earlier = [0, 0]  # by depth: the tasks of the steps before
        for step in steps:
            self._earlier.append(self._earlier[-1] | sum(self._bit[id(task)] for task in step))
            for task in step:
                for key, _ in task.writes or ():
                    self._writers[key] |= self._bit[id(task)]

    def outcome(self, start: Stored, seconds: float) -> IfEager:
        upcoming = [node if slot == node else Send(node, None) for slot, node in scheduled(start)]
        _, joins, deferred = start.schedule
        flow = Flow(self._plan, Position({}, upcoming, joins, deferred, NONE), {}, str)
        running: list[tuple[float, int, Unit, TaskRecord]] = []
        now, turns, seen, other_state = 0.0, count(), {flow.root: 0}, defaultdict[str, set[str]](set)
        while flow.fresh or running:
            while flow.fresh:
                if task := self._counterpart(unit := flow.fresh.popleft()):
                    seen[unit] = self._bit[id(task)]
                    for parent in unit.parents:
                        seen[unit] |= seen[parent]
                    other_state[unit.node].update(self._keys_unseen(unit, seen[unit]))
                    heappush(running, (now + task.seconds, next(turns), unit, task))
            if running:
                now, _, unit, task = heappop(running)
                flow.finish(unit, task)
                flow.release()
        keys = {node: tuple(sorted(keys)) for node, keys in other_state.items() if keys}
        fewer = {task.node for task in self._unused.values() if not flow.open}
        if flow.open:  # it has gone where the record does not, so the rest counts as it was
            steps = groupby(self._unused.items(), lambda entry: entry[0][0])
            now += sum(max(task.seconds for _, task in step) for _, step in steps)
        return IfEager(seconds, max(seconds - now, 0), keys, tuple(sorted(fewer)))

    def _counterpart(self, unit: Unit) -> TaskRecord | None:
        if unit.sent is None or unit.depth == 1:
            return self._unused.pop((unit.depth, unit.node if unit.sent is None else unit.slot), None)
        return self._unused.pop(self._sent.get((id(unit.parents[0].record), unit.sent), (0, "")), None)

    def _keys_unseen(self, unit: Unit, seen: int) -> Iterator[str]:
        if node := self._plan.nodes.get(unit.node):
            views = [*(router.view for router in node.routers), *([] if unit.send else [node.view])]
            unseen = self._earlier[unit.depth] & ~seen
            yield from (key for view in views for key in view.keys if self._writers.get(key, 0) & unseen)
