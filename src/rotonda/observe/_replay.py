"""A recorded thread against today's routers, reducers and edges."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from rotonda._base.diagnostics import listed
from rotonda._records import CALLS, Saved, Target
from rotonda._secrets import without_inputs
from rotonda.checkpoint._face import Stored, ledger_of
from rotonda.engine.drivers import Job, sync
from rotonda.engine.replaying import NOT_RECORDED, redo, stand_before
from rotonda.engine.run import Run
from rotonda.engine.transition import names_of
from rotonda.engine.versions import rank, upgrade
from rotonda.graph._face import is_async, prepare
from rotonda.observe._diff import Change, changes, same
from rotonda.observe._history import At, History
from rotonda.observe._rows import Rows
from rotonda.types import Send


@dataclass(frozen=True, slots=True)
class Divergence:
    """The first step that goes otherwise. In `changes`, `old` was recorded and `new` is today's."""

    namespace: str
    checkpoint_id: str
    step: int
    nodes: tuple[str, ...]
    kind: Literal["state", "route", "error"]
    message: str
    recorded_next: tuple[str, ...]
    replayed_next: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()


@dataclass(frozen=True, slots=True)
class Replay:
    thread_id: str
    steps: int  # how many went the same way, subgraphs included
    skipped: int  # those whose start was not stored, or cannot be migrated
    same: bool
    divergence: Divergence | None  # unless it is the same


def replay(
    graph: Any,
    thread_id: str,
    at: At = None,
    *,
    saver: Any = None,
    config: Any = None,
    context: Any = None,
    reveal: bool = False,
    progress: Callable[[int], object] | None = None,
) -> Replay:
    """Give each step's recorded node results to `graph`, and compare state and route with the record.

    No node runs and nothing is written; routers and reducers do run.

    Args:
        saver: where the thread is, if not in the graph's checkpointer.
        config, context: what the routers are given.
        progress: called with the number of steps done.
    """
    if not hasattr(graph, "plan"):
        raise TypeError(
            f"replay() needs a compiled graph, not a {type(graph).__name__}. Pass a saver as saver=."
        )
    history = History(saver or graph, thread_id, reveal)
    rows, last = history.find(at)
    if rows.namespace:
        raise ValueError(f"Checkpoint {at!r} is a subgraph's. Name one of the outermost graph.")
    player = _Player(history, config or {}, context, progress)
    divergence = player.play(graph, rows, rows.lineage(last))
    return Replay(history.thread_id, player.steps, player.skipped, divergence is None, divergence)


class _Player:
    def __init__(
        self, history: History, config: Any, context: Any, progress: Callable[[int], object] | None
    ) -> None:
        self.history, self.config, self.context, self.progress = history, config, context, progress
        self.steps = self.skipped = 0
        self._former_routes = cache(self._routes_since_removed)

    def play(self, graph: Any, rows: Rows, lineage: Iterable[Stored]) -> Divergence | None:
        start: Stored | None = None
        before: Saved | None = None
        for end in reversed([*lineage]):
            after = rows.load(end, lenient=False)
            if end.row.source == "loop":
                if not (start and before and after) or end.number != start.number + 1:
                    self.skipped += 1
                elif found := self._inside(graph, rows, start, end) or self._step(graph, before, after, end):
                    return found
            start, before = end, after
        return self._inside(graph, rows, start, None) if start else None

    def _inside(self, graph: Any, rows: Rows, start: Stored, end: Stored | None) -> Divergence | None:
        for task in rows.ran(end) if end else rows.started_from(start):
            if inner := graph._subgraph(task.node):
                for call in self.history.calls(rows.namespace, start, end, task):
                    if found := self.play(inner, call.rows, call.lineage()):
                        return found
        return None

    def _step(self, graph: Any, before: Saved, after: Saved, end: Stored) -> Divergence | None:
        step, secret = after.step, self.history.secret(end)
        nodes = tuple(dict.fromkeys(task.node for task in step.ran if task.kind in ("node", "command")))
        found = Divergence(after.namespace, step.id, step.number, nodes, "error", "", _names(step.next))
        try:
            run = self._run_at(graph, before, after)
            recorded = upgrade(graph.plan, after._replace(tasks={})).step
        except Exception as error:
            is_older = rank(step.marks.get("version")) < rank(graph.version)
            if not (is_older and graph.plan.versions.migrations):
                return replace(found, message=_described(error, secret))
            # A migration is written for where threads wait, and may not fit an earlier state.
            self.skipped += 1
            return None
        try:
            former = () if after.namespace else self._former_routes(graph, end.marks.get("shape"))
            at = _drive(redo(run, former), run)
        except Exception as error:
            return replace(found, message=_described(error, secret))
        found = replace(found, replayed_next=_names(at.next))
        values = graph.plan.keys.stored(at.values)
        written = {
            key
            for record in run.records.values()
            if record.kind not in CALLS
            for key, _ in record.writes or ()
        }
        differing = [key for key in {**recorded.values, **values} if key in written]
        old, new = (
            {key: side[key] for key in differing if key in side} for side in (recorded.values, values)
        )
        if differences := tuple(changes(old, new, secret, generated_ids=False)):
            keys = listed(dict.fromkeys(change.path[0] for change in differences))
            return replace(
                found,
                kind="state",
                message=f"The same updates now leave {keys} otherwise.",
                changes=differences,
            )
        if message := _other_route(recorded.next, at.next):
            return replace(found, kind="route", message=message)
        self.steps += 1
        if self.progress:
            self.progress(self.steps)
        return None

    def _run_at(self, graph: Any, before: Saved, after: Saved) -> Run:
        """A run that stands where the step began, with its results known, and no saver to write to."""
        configurable = {
            **after.step.metadata,
            **self.config.get("configurable", {}),
            "thread_id": after.thread_id,
        }
        config = {**self.config, "configurable": configurable}
        run = prepare(graph, None, config, sync, graph.plan.output, {"context": self.context})
        stand_before(run, before, after.step)
        return run

    def _routes_since_removed(self, graph: Any, digest: str | None) -> set[tuple[str, str]]:
        shape = digest and ledger_of(self.history.saver).shape(digest)
        return _choices(shape["graph"]) - _choices(graph.get_graph(xray=True).to_json()) if shape else set()


def _choices(drawing: dict[str, Any]) -> set[tuple[str, str]]:
    edges = (edge for edge in drawing["edges"] if edge.get("conditional"))
    return {(edge["source"].partition(":")[0], edge["target"].partition(":")[0]) for edge in edges}


def _drive(job: Job[Any], run: Run) -> Any:
    nodes = filter(None, map(run.plan.nodes.get, run.at.next_names))
    if any(is_async(router.source) for node in nodes for router in node.routers):
        from rotonda._base.waiting import finish
        from rotonda.engine.drivers import aio

        return finish(aio.drive(job))
    return sync.drive(job)


def _names(targets: Sequence[Target]) -> tuple[str, ...]:
    return tuple(names_of(targets))


def _other_route(recorded: Sequence[Target], replayed: Sequence[Target]) -> str:
    then, now = _names(recorded), _names(replayed)
    if then != now:
        return (
            f"It went to {listed(then) if then else 'END'}, and now goes to {listed(now) if now else 'END'}."
        )
    for old, new in zip(recorded, replayed, strict=True):
        if not isinstance(new, Send) or new.arg is NOT_RECORDED:
            continue
        if not (isinstance(old, Send) and same(old.arg, new.arg, generated_ids=False)):
            return f"The Send to {new.node!r} now carries something else."
    return ""


def _described(error: Exception, secret: frozenset[str]) -> str:
    text = f"{type(error).__name__}: {error}"
    return without_inputs(text) if secret else text
