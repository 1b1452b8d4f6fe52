"""Taking one thread's recorded steps again, and saying where they first differ."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any

from rotonda._records import Saved
from rotonda.checkpoint._face import Stored, ledger_of
from rotonda.engine.eager.recalled import Recalled
from rotonda.observe._history import History
from rotonda.observe._if_eager import if_eager
from rotonda.observe._live import LiveThread
from rotonda.observe._results import Divergence, Effort, Replay
from rotonda.observe._retake import Level, Retake, Setting
from rotonda.observe._rows import Rows
from rotonda.observe._scratch import scratch
from rotonda.observe._trail import pauses_of
from rotonda.usage import Usage


class Player:
    def __init__(
        self,
        history: History,
        setting: Setting,
        live: LiveThread | None,
        progress: Callable[[int], object] | None,
        is_estimate: bool,
    ) -> None:
        self.history, self.setting, self.live = history, setting, live
        self._progress, self._is_estimate = progress, is_estimate
        self._steps = self._skipped = self._ran = 0
        self._scores: list[float] = []
        self._before = self._after = Effort()

    def replay(self, graph: Any, rows: Rows, last: Stored) -> Replay:
        lineage = [*rows.lineage(last)]
        found = self._play(Level(_harmless(graph, None), rows, (), ()), lineage)
        return Replay(
            *(self.history.thread_id, self._steps, self._skipped, found is None, found),
            *(self._ran, tuple(self._scores), self._before, self._after),
            self.live.spent if self.live else Usage(),
            if_eager(graph.plan, rows, lineage[::-1]),
        )

    def _play(self, level: Level, lineage: Iterable[Stored]) -> Divergence | None:
        start: Stored | None = None
        before: Saved | None = None
        in_order, level = [*lineage][::-1], level._replace(recalled=Recalled())
        for place, end in enumerate(in_order):
            after = level.rows.load(end, lenient=False)
            if end.row.source == "loop":
                if not (start and before and after) or end.number != start.number + 1:
                    self._skipped += 1
                elif found := self._inside(level, start, end) or self._step(
                    Retake(self, level, start, end, before, after)
                ):
                    return self._with_answer(found, level, in_order[place:])
            start, before = end, after
        if not (start and before):
            return None
        return self._inside(level, start, None) or self._unfinished(level, start, before)

    def _unfinished(self, level: Level, start: Stored, before: Saved) -> Divergence | None:
        """A step that waits or has failed has no result to compare with."""
        chosen = self.setting.chosen.get(level.path, ())
        begun = [] if before.closed else [each for each in before.tasks.values() if each.node in chosen]
        if not (self.setting.retries_failure and any(each.error and not each.done for each in begun)):
            self._skipped += len(begun)
            return None
        # The replies that its failure discarded may be the cause.
        ran = [replace(each, done=True) if each.kind == "model" else each for each in before.tasks.values()]
        after = before._replace(step=replace(before.step, number=start.number + 1, ran=ran, next=()))
        step = Retake(self, level, start, start, before, after)
        found = step.take(is_unfinished=True)
        self._ran += len(step.redo.ran) if step.redo else 0
        return found

    def _inside(self, level: Level, start: Stored, end: Stored | None) -> Divergence | None:
        if not self.history.has_subgraphs:
            return None
        rows, versions = level.rows, level.graph.plan.versions
        for task in rows.ran(end) if end else rows.started_from(start):
            if inner := level.graph._subgraph(task.node):
                path = (*level.path, versions.current_name(task.node) if versions else task.node)
                calls = [*self.history.calls(rows.namespace, start, end, task)]
                for call in calls:
                    ran = (
                        each.node for stored in call.lineage() for each in call.rows.ran(stored, ("node",))
                    )
                    if len(calls) > 1 and not inner.plan.nodes.keys() >= {*ran}:
                        self._skipped += 1  # the node calls several graphs, and only one of them is known
                        continue
                    within = Level(_harmless(inner, level.graph), call.rows, path, (task, *level.around))
                    if found := self._play(within, call.lineage()):
                        return found
        return None

    def _step(self, step: Retake) -> Divergence | None:
        found = step.take()
        if self._is_estimate:
            return None
        if step.redo:
            self._skipped += step.redo.skipped
        if step.at and step.redo:
            if step.redo.ran:
                before, after = step.efforts()
                self._before, self._after = self._before + before, self._after + after
                self._ran += len(step.redo.ran)
            found = step.judged(step.at, self._scores)
            self._steps += found is None
            if self._progress and found is None:
                self._progress(self._steps)
        elif found is None:
            self._skipped += 1
        return found

    def _with_answer(self, found: Divergence, level: Level, rest: Sequence[Stored]) -> Divergence:
        for stored in rest if found.answer is None else ():
            for task in level.rows.ran(stored):
                for pause in pauses_of(task, self.history.secret(stored)) if task.answers else ():
                    if pause.answered:
                        return replace(found, answer=pause)
        return found

    def former_routes(self, level: Level, end: Stored) -> Collection[tuple[str, str]]:
        known, digest = self.setting.former_routes, end.marks.get("shape")
        if level.path or not digest:
            return ()
        if digest not in known:
            shape, today = (
                ledger_of(self.history.saver).shape(digest),
                level.graph.get_graph(xray=True).to_json(),
            )
            known[digest] = _choices(shape["graph"]) - _choices(today) if shape else set()
        return known[digest]


def _harmless(graph: Any, outer: Any) -> Any:
    store = graph.store if outer is None or outer.store is None else outer.store
    return graph.copy(
        {"checkpointer": None, "store": scratch(store), "cache": None, "budget": None, "debug": False}
    )


def _choices(drawing: dict[str, Any]) -> set[tuple[str, str]]:
    edges = (edge for edge in drawing["edges"] if edge.get("conditional"))
    return {(edge["source"].partition(":")[0], edge["target"].partition(":")[0]) for edge in edges}
