"""One recorded step, taken again and compared with the record."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base.diagnostics import listed
from rotonda._base.likeness import Settled, is_renewed
from rotonda._records import CALLS, Saved, TaskRecord, Write
from rotonda._secrets import Scrubber, mask, without_inputs
from rotonda.checkpoint._face import Stored
from rotonda.constants import ROOT
from rotonda.engine.drivers import Job, sync
from rotonda.engine.eager.recalled import Recalled
from rotonda.engine.payloads import by_key
from rotonda.engine.replaying import NewQuestion, Redo, stand_before
from rotonda.engine.requests import requests_of
from rotonda.engine.script import Cut, Script, Unrecorded
from rotonda.engine.transition import Position, names_of, with_more
from rotonda.engine.versions import rank, upgrade
from rotonda.graph._face import is_async, prepare
from rotonda.observe._calls import scrubber_for
from rotonda.observe._diff import changes, same
from rotonda.observe._history import History
from rotonda.observe._judging import Judge, ReplayedStep, other_route
from rotonda.observe._live import OverBudget, usage_of
from rotonda.observe._results import Divergence, Effort, Kind
from rotonda.observe._rows import Rows
from rotonda.observe._scratch import scratch

if TYPE_CHECKING:
    from rotonda.observe._player import Player


class Setting(NamedTuple):
    chosen: Mapping[tuple[str, ...], Collection[str]]  # by the path of their graph
    judge: Judge
    config: Mapping[str, Any]
    context: Any
    wait: Callable[[Any], Any]  # for a coroutine
    former_routes: dict[str, set[tuple[str, str]]]  # by the digest of a stored shape, as far as known
    masked: Collection[str] = ()  # keys whose recorded values are not the real ones
    retries_failure: bool = False  # a chosen node at which the thread failed must now get past that


class Level(NamedTuple):
    """One call of the graph or of a subgraph."""

    graph: Any  # with nothing to write to
    rows: Rows
    path: tuple[str, ...]
    around: tuple[TaskRecord, ...]
    recalled: Recalled | None = None


class _Unknowable(Exception):
    """The state that a step's tasks were handed is not stored."""


class Retake:
    redo: Redo | None = None
    at: Position | None = None  # where it leads now, if it got to its end

    def __init__(
        self, player: Player, level: Level, start: Stored, end: Stored, before: Saved, after: Saved
    ) -> None:
        self._player, self._level, self._start, self._end = player, level, start, end
        self._before, self._after = before, after
        self._setting, self._secret = player.setting, player.history.secret(end)
        self._chosen = self._setting.chosen.get(level.path, ())

    def take(self, is_unfinished: bool = False) -> Divergence | None:
        """What kept it from its end, unless that is the thread's age."""
        graph, step = self._level.graph, self._after.step
        self._is_unfinished = is_unfinished
        try:
            self._recorded = upgrade(graph.plan, self._after._replace(tasks={})).step
            job = self._prepare(is_async=False)
        except _Unknowable:
            return None
        except Exception as error:
            is_older = rank(step.marks.get("version")) < rank(graph.version)
            # A migration is written for where threads wait, and may not fit an earlier state.
            return None if is_older and graph.plan.versions.migrations else self._failed(error)
        try:
            self.at = self._drive(job)
        except OverBudget as stop:
            raise stop.args[0] from None
        except Unrecorded as call:
            return self._unrecorded(call)
        except NewQuestion as asked:
            other = changes(
                {"question": asked.old[-1]} if asked.old else {}, {"question": asked.new}, self._secret
            )
            message = f"{asked.node!r} now asks a question that nobody answered."
            return self._found("call", message, changes=tuple(other))
        except (Exception, Cut) as error:
            return self._failed(error)
        return None

    def _prepare(self, is_async: bool) -> Job[Position]:
        graph, setting, after = self._level.graph, self._setting, self._after
        given = {
            **after.step.metadata,
            **setting.config.get("configurable", {}),
            "thread_id": after.thread_id,
        }
        config = {**setting.config, "configurable": given}
        driver: Any = sync
        if is_async:
            from rotonda.engine.drivers import aio as driver
        run = self._run = prepare(
            graph, None, config, driver, graph.plan.output, {"context": setting.context}
        )
        stand_before(run, self._before, after.step, self._chosen)
        self._calls = [record for book in run.calls.values() for record in book]
        subgraphs = partial(_subgraphs, self._player.history, self._level.rows, self._start, self._end)
        self._script = Script(self._calls, subgraphs, scratch, self._player.live)
        former = self._player.former_routes(self._level, self._end)
        eager, recalled = None, self._level.recalled
        if recalled and run.is_eager:
            eager = recalled.unfinished(run) if self._is_unfinished else recalled.step(run, after.step)
            if eager is None:
                raise _Unknowable
        self.redo = Redo(run, self._script, self._chosen, self._level.around, former, eager)
        return self.redo.job(self._is_unfinished)

    def _drive(self, job: Job[Position]) -> Position:
        nodes = [*filter(None, map(self._run.plan.nodes.get, self._run.at.next_names))]
        chosen = [node for node in nodes if node.name in self._chosen]
        code = [router.source for node in nodes for router in node.routers]
        if not any(map(is_async, [*code, *(node.function or node.source for node in chosen)])):
            try:
                return sync.drive(job)
            except (NotImplementedError, TypeError):  # what a Runnable says when a part of it is async only
                if not any(node.action.async_ for node in chosen):
                    raise
        from rotonda.engine.drivers import aio

        at: Position = self._setting.wait(aio.drive(self._prepare(is_async=True)))
        return at

    @cached_property
    def _requests(self) -> dict[str, list[str]]:
        return requests_of(self._calls, self._before.step.values)

    # What came of it

    def judged(self, at: Position, scores: list[float]) -> Divergence | None:
        assert self.redo
        judge, ran, recorded = self._setting.judge, self.redo.ran, self._recorded
        values = self._level.graph.plan.keys.stored(at.values)
        is_scored = bool(judge.scorer and ran)
        keys = {key for key, _ in [*self._old_writes, *self._new_writes]}
        if len(ran) == len(self.redo.tasks):
            keys.update(values)  # a node may change them in place
        old, new = (
            {
                key: value
                for key, value in _by_name({key: side[key] for key in side if key in keys}).items()
                if judge.counts(key) and not is_scored and key not in self._setting.masked
            }
            for side in (recorded.values, values)
        )
        settled = Settled(self._before.step.values, self._before.step.next)

        def is_same(one: Any, other: Any) -> bool:
            return same(one, other, generated_ids=False) or bool(
                ran and is_renewed(one, other, settled, recorded.created)
            )

        told: dict[str, Any] = {"replayed_next": tuple(at.next_names)}
        differences = tuple(
            change
            for change in changes(old, new, self._secret, generated_ids=False)
            if not (ran and is_renewed(change.old, change.new, settled, recorded.created))
        )
        # Under the eager schedule a node that has been reached may wait for later steps.
        then, now = (with_more(s.next, s.deferred) if self._run.is_eager else s.next for s in (recorded, at))
        route = other_route(then, now, (lambda *_: True) if ran and not judge.is_strict else is_same)
        if not (differences or route or is_scored):
            return None
        told["new"] = self._shown(self._new_writes, values, at.next_names)
        if is_scored:
            state = mask(_by_name(self._before.step.values), self._secret)
            score, comment = judge.score(state, self._old, told["new"], self._setting.wait)
            scores.append(score)
            if score < judge.min_score and not route:
                return self._found(
                    "score", f"Its score is {score:g}, under {judge.min_score:g}. {comment}", **told
                )
        if differences:
            names = listed(dict.fromkeys(change.path[0] for change in differences))
            message = (
                f"{'It now gives' if ran else 'The same updates now give'} {names} another value. {route}"
            )
            return self._found("state", message, changes=differences, **told)
        return self._found("route", route, **told) if route else None

    def efforts(self) -> tuple[Effort, Effort]:
        """Then and now. A call that was answered from the record counts as it did then."""
        assert self.redo
        script, tasks = self._script, self.redo.ran
        slots = {task.slot for task in tasks}
        calls = [each for each in self._calls if each.call and each.call.root in slots]
        taken = [each for each in script.taken if each.call and each.call.root in slots]
        then = 0.0
        for record in map(self._run.records.__getitem__, slots):  # its time is that of its last attempt
            own = [each for each in calls if each.call and each.call.root == record.slot]
            then += _seconds([record, *own])
        now = sum(task.seconds for task in tasks) + _seconds(taken) + script.saved_seconds
        used = usage_of([*_models_within(taken, calls), *script.fresh])
        return Effort(usage_of([each for each in calls if each.kind == "model"]), then), Effort(used, now)

    @cached_property
    def _old_writes(self) -> list[Write]:
        records = self._after.step.ran
        return [write for record in records if record.kind not in CALLS for write in record.writes or ()]

    @cached_property
    def _new_writes(self) -> list[Write]:
        assert self.redo
        given = [
            write for each in self._after.step.ran if each.kind == "command" for write in each.writes or ()
        ]
        return [*(write for task in self.redo.tasks for write in task.writes or ()), *given]

    @cached_property
    def _old(self) -> ReplayedStep:
        return self._shown(self._old_writes, self._after.step.values, names_of(self._after.step.next))

    def _shown(
        self, writes: Sequence[Write], values: Mapping[str, Any], upcoming: Sequence[str]
    ) -> ReplayedStep:
        untracked = self._level.graph.plan.keys.untracked
        update = by_key([write for write in writes if write[0] not in untracked])
        written = {key: values[key] for key in update if key in values}
        return ReplayedStep(
            mask(_by_name(update), self._secret), mask(_by_name(written), self._secret), tuple(upcoming)
        )

    @cached_property
    def _scrubber(self) -> Scrubber:
        return scrubber_for(self._before, self._after, self._secret)

    def _found(self, kind: Kind, message: str, **details: Any) -> Divergence:
        step, old = self._after.step, self._old
        nodes = tuple(dict.fromkeys(task.node for task in step.ran if task.kind in ("node", "command")))
        message = self._scrubber.scrub(message.strip())
        return Divergence(
            self._after.namespace, step.id, step.number, nodes, kind, message, old.next, old=old, **details
        )

    def _failed(self, error: BaseException) -> Divergence:
        text = without_inputs(str(error)) if self._secret else error
        return self._found("error", f"{type(error).__name__}: {text}")

    def _unrecorded(self, call: Unrecorded) -> Divergence:
        message = f"{call.node!r} now {call.what}. There is no record of that, and it was not sent."
        if self._end.marks.get("by_position"):
            message += " This step is from before calls were recorded."
        kept = call.instead and self._requests.get(call.instead.slot)
        if not (kept and call.prompt):
            return self._found("call", message)
        old, new = (
            self._scrubber.scrub("\n".join(texts)).splitlines() for texts in (kept, call.prompt.texts)
        )
        lines = difflib.unified_diff(old, new, "recorded", "today", n=1, lineterm="")
        return self._found("call", message, request_diff="\n".join(lines))


def _subgraphs(
    history: History, rows: Rows, start: Stored, end: Stored, slot: str
) -> list[tuple[Saved, Saved]]:
    found = []
    for task in (task for task in rows.ran(end) if task.slot == slot):
        for call in history.calls(rows.namespace, start, end, task):
            *_, first = call.lineage()
            begun, ended = (call.rows.load(each, lenient=False) for each in (first, call.last))
            found += [(begun, ended)] if begun and ended else []
    return found


def _by_name(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """A state whose schema is `dict` is stored as one value."""
    return values[ROOT] if type(values.get(ROOT)) is dict else values


def _seconds(records: Iterable[TaskRecord]) -> float:
    """For how long at least one of them was running."""
    total = until = 0.0
    for began, ended in sorted((record.started, record.started + record.seconds) for record in records):
        total, until = total + max(ended - max(began, until), 0), max(ended, until)
    return total


def _models_within(outer: Sequence[TaskRecord], calls: Sequence[TaskRecord]) -> list[TaskRecord]:
    inside: dict[str, list[TaskRecord]] = {}
    for record in calls:
        inside.setdefault(record.call.caller if record.call else "", []).append(record)
    found = [*outer]
    for record in found:  # which grows
        found += inside.pop(record.call.id, ()) if record.call else ()
    return [*{record.slot: record for record in found if record.kind == "model"}.values()]
