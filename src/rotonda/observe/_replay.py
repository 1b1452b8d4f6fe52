"""A recorded thread against today's routers, reducers and edges."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, Literal

from rotonda._base.diagnostics import listed
from rotonda._records import Saved, Target, TaskRecord
from rotonda.checkpoint._face import Stored, ledger_of
from rotonda.constants import START
from rotonda.engine import _loops, _sync_driver
from rotonda.engine._jobs import Job
from rotonda.engine._perform import perform
from rotonda.engine._run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine._schedule import Schedule, advance, slots
from rotonda.engine._standing import stand_at
from rotonda.engine._task import Task
from rotonda.engine._versions import rank, upgrade
from rotonda.graph._face import is_async, prepare
from rotonda.observe._diff import Change, changes, same
from rotonda.observe._history import At, History
from rotonda.observe._rows import Rows
from rotonda.types import Send

_NOT_RECORDED = object()  # what a Command's Send carried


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
        nodes = tuple(dict.fromkeys(task.node for task in step.ran if "|" not in task.slot))
        found = Divergence(after.namespace, step.id, step.number, nodes, "error", "", _names(step.next))
        try:
            run = self._run_at(graph, before, after)
            recorded = upgrade(graph.plan, after._replace(tasks={})).step
        except Exception as error:
            is_older = rank(step.marks.get("version")) < rank(graph.version)
            if not (is_older and graph.plan.versions.migrations):
                return replace(found, message=f"{type(error).__name__}: {error}")
            # A migration is written for where threads wait, and may not fit an earlier state.
            self.skipped += 1
            return None
        try:
            tasks = self._tasks(
                run, () if after.namespace else self._former_routes(graph, end.marks.get("shape"))
            )
            values, schedule = _drive(_redo(run, tasks), tasks)
        except Exception as error:
            return replace(found, message=f"{type(error).__name__}: {error}")
        found = replace(found, replayed_next=_names(schedule.next))
        written = {
            key for record in run.records.values() for key, _ in record.writes or () if "|" not in record.slot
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
        if message := _other_route(recorded.next, schedule.next):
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
        run = prepare(graph, config, False, graph.plan.output, {"context": self.context})
        written = {key for task in after.step.ran for key, _ in task.writes or ()}
        # What a node changed in place is part of its result, though no write says so.
        in_place = {key: value for key, value in after.step.values.items() if key not in written}
        for key in graph.plan.keys.channels:
            in_place.pop(key, None)
        step = replace(before.step, values={**before.step.values, **in_place})
        stand_at(
            run, before._replace(step=step, tasks={task.slot: task for task in after.step.ran}, closed=False)
        )
        run.last_step = run.number + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
        return run

    def _tasks(self, run: Run, former_routes: Collection[tuple[str, str]]) -> list[Task]:
        tasks = []
        for slot, name, send in slots(run.plan, run.schedule.next):
            if name not in run.plan.nodes:
                raise LookupError(f"The graph no longer has the node {name!r}.")
            record, task = run.records[slot], Task(run, run.plan.nodes[name], slot, send)
            task.restore(record)
            if (record.notes or {}).get("escalated"):
                task.leave_edges()
            task.node = replace(task.node, retry=(), cache=None, handler=None)
            task.writes = [write for write in record.writes or () if write[0] in run.plan.keys.writable]
            task.goto, task.done = _commanded(task, record, former_routes), False
            tasks.append(task)
        return sorted(tasks, key=lambda task: task.slot[0] == ":")

    def _routes_since_removed(self, graph: Any, digest: str | None) -> set[tuple[str, str]]:
        shape = digest and ledger_of(self.history.saver).shape(digest)
        return _choices(shape["graph"]) - _choices(graph.get_graph(xray=True).to_json()) if shape else set()


def _choices(drawing: dict[str, Any]) -> set[tuple[str, str]]:
    edges = (edge for edge in drawing["edges"] if edge.get("conditional"))
    return {(edge["source"].partition(":")[0], edge["target"].partition(":")[0]) for edge in edges}


def _commanded(task: Task, record: TaskRecord, former_routes: Collection[tuple[str, str]]) -> list[Target]:
    """A record lists the targets of the node's own Commands, and then those of its routers."""
    count = (record.notes or {}).get("commanded")
    if count is not None or task.node.routers:
        targets = record.goto[: count or 0]
    elif task.node.edges or task.node.ends or task.name == START:  # these may have taken a router's place
        targets = [to for to in record.goto if (task.name, *_names([to])) not in former_routes]
    else:
        targets = record.goto
    return [to if isinstance(to, str) else Send(to.node, _NOT_RECORDED) for to in targets]


def _redo(run: Run, tasks: Sequence[Task]) -> Job[tuple[dict[str, Any], Schedule]]:
    """A task that already has its writes runs only its routers."""
    plan = run.plan
    for task in tasks:
        yield from perform(task)
        if task.failure or task.paused:
            raise task.failure or RuntimeError(f"A router after {task.name!r} now asks a question.")
    values = plan.keys.apply(run.values, tasks, trial=True)
    schedule = advance(plan, run.schedule, tasks)
    if plan.has_caps:
        schedule = _loops.diverted(plan, _loops.counted(plan, run.visits, tasks), schedule)
    if not schedule.next and plan.keys.channels:
        plan.keys.finish(values)
    return plan.keys.stored(values), schedule


def _drive(job: Job[Any], tasks: Sequence[Task]) -> Any:
    if any(is_async(router.source) for task in tasks for router in task.node.routers):
        from rotonda._base.waiting import finish
        from rotonda.engine import _async_driver

        return finish(_async_driver.drive(job))
    return _sync_driver.drive(job)


def _names(targets: Sequence[Target]) -> tuple[str, ...]:
    return tuple(Schedule(targets).next_names)


def _other_route(recorded: Sequence[Target], replayed: Sequence[Target]) -> str:
    then, now = _names(recorded), _names(replayed)
    if then != now:
        return (
            f"It went to {listed(then) if then else 'END'}, and now goes to {listed(now) if now else 'END'}."
        )
    for old, new in zip(recorded, replayed, strict=True):
        if not isinstance(new, Send) or new.arg is _NOT_RECORDED:
            continue
        if not (isinstance(old, Send) and same(old.arg, new.arg, generated_ids=False)):
            return f"The Send to {new.node!r} now carries something else."
    return ""
