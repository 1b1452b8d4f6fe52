"""For a replay: the state that each task of a recorded eager run was handed."""

from __future__ import annotations

from dataclasses import replace

from rotonda._records import Step
from rotonda.engine.eager.lineage import Unit, Views
from rotonda.engine.run import Run
from rotonda.engine.state import Values
from rotonda.engine.transition import Due, due, in_write_order, with_more


class Recalled:
    """It is shown a run's steps in order."""

    def __init__(self) -> None:
        self._views: Views | None = None  # since the branches last parted
        self._root = Unit("", "", 0, ())
        self._units: dict[str, Unit] = {}  # by task id
        self._parted = 0  # the number of that checkpoint
        self._was_edited = False

    def step(self, run: Run, after: Step) -> list[tuple[Due, Values]] | None:
        """The tasks that led to `after`. None if an edit came between branches, so that their states are not known."""
        assert run.step is not None
        records = {slot: record for slot, record in run.records.items() if record.kind == "node"}
        follows = {slot: (record.notes or {}).get("follows") for slot, record in records.items()}
        if not any(follows.values()):
            self._views, self._units = Views(run.plan, run.at, self._root), {}
            self._parted = run.number
            self._was_edited = run.at.edited is not None and "task_ids" in after.marks
        is_known = all(task in self._units for ids in follows.values() for task in ids or ())
        if self._views is None or self._was_edited or not is_known:
            return None
        reached = with_more(run.at.next, run.at.deferred)
        run.at = replace(run.at, deferred=[to for to in reached if isinstance(to, str) and to not in records])
        found = []
        for task in in_write_order(due(run.plan, reached)):
            if task.slot in records:
                parents = [self._units[each] for each in follows[task.slot] or ()] or [self._root]
                unit = Unit(
                    task.node,
                    task.slot,
                    after.number - self._parted,
                    parents,
                    task.index,
                    record=records[task.slot],
                    leads=2,
                )
                self._units[run.step.task_id(task.slot)] = unit
                found.append((task, self._views.seen_by(unit)))
        return found

    def unfinished(self, run: Run) -> list[tuple[Due, Values]]:
        flow = run.flow()
        views = Views(run.plan, run.at, flow.root)
        return [(Due(u.slot, u.node, u.send, u.sent), views.seen_by(u)) for u in flow.open.values()]
