"""Running branches until they meet again, or until nothing more may start."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from rotonda.engine import _limits
from rotonda.engine.drivers import FLUSH, Crew, Job
from rotonda.engine.eager.lineage import Unit, Views, levels
from rotonda.engine.eager.listening import Listener
from rotonda.engine.eager.meeting import meet, reject_writers, task_of
from rotonda.engine.ending import give_up, pause, stop_unless_done, timed_out
from rotonda.engine.perform import perform
from rotonda.engine.questions import still_waits
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.state import Values
from rotonda.engine.task import Task
from rotonda.errors import GraphDrained, MaxVisitsError


def run_branches(run: Run) -> Job[None]:
    """Ends at the checkpoint where they have met, or with the run paused. Raises if it has failed."""
    return _Branches(run).run()


class _Branches:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._flow = flow = run.flow()
        self._views = Views(run.plan, run.at, flow.root)
        self._tasks = {unit: task_of(run, unit) for unit in flow.finished}
        self._running: dict[Task, tuple[Unit, float]] = {}  # with when each began, the earliest first
        self._paused: dict[Unit, Task] = {}
        self._gated: list[Unit] = []  # at a breakpoint
        self._refusals: list[tuple[Unit, BaseException]] = []  # why the others that may start did not
        self._is_halted = False
        self._listener = Listener(run, self._paused)
        self._settled: tuple[int, int, Values] = 0, 0, self._views.start
        run.tasks = self._all = [*self._tasks.values()]
        for task in self._all:
            task.announced = True
        self._leaves = any(task.sends_up for task in self._all)
        run.last_step += max((unit.depth for unit in flow.finished), default=0)

    def run(self) -> Job[None]:
        run = self._run
        crew = run.driver.crew(run.config.get("max_concurrency"))
        if run.outbox:
            run.outbox.wake = crew.post
        try:
            last = yield from self._until_met(crew)
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from give_up(run, crew, error)
            raise
        finally:
            self._listener.close()
            if run.outbox:
                run.outbox.wake = None
        if last is None:
            yield from self._stop()
        else:
            yield from meet(run, self._flow, self._tasks, last)

    def _until_met(self, crew: Crew) -> Job[list[Task] | None]:
        """Returns the tasks that ended last, which are not stored yet. None if the branches cannot meet."""
        run, ended = self._run, list[Task]()
        while not self._can_meet():
            if ended:
                yield from self._store(ended)
            self._start(crew)
            if run.outbox and run.outbox.events:
                yield FLUSH
            if self._paused and (answered := (yield from self._listener.listen(not self._running))):
                for unit in answered:
                    self._all.remove(self._paused.pop(unit))
                self._flow.fresh.extendleft(answered)
                ended = []
                continue
            if not self._running:
                return None
            ended = self._take((yield crew.wait(self._patience())))
        return ended

    def _can_meet(self) -> bool:
        run, flow = self._run, self._flow
        if self._running or self._leaves or len(flow.fresh) < len(flow.open) or not flow.has_met:
            return False
        return not any(slot in run.records or slot in run.calls for slot in flow.open)

    # Starting

    def _start(self, crew: Crew) -> None:
        run, fresh = self._run, self._flow.fresh
        limit = run.config.get("max_concurrency")
        if run.parent:
            run.check_wanted()
        while fresh and not (limit and len(self._running) >= limit) and not self._is_halted:
            unit = fresh.popleft()
            if (refusal := self._refusal(unit)) is not None:
                self._refusals.append((unit, refusal))
            elif self._is_gated(unit):
                self._gated.append(unit)
            elif task := self._task(unit):
                for observer in run.observers:
                    observer.task_scheduled(task)
                if still_waits(task):
                    task.outcome, self._paused[unit] = "paused", task
                else:
                    self._running[task] = unit, time.monotonic()
                    crew.start(perform(task), task, cancellable=True)

    def _task(self, unit: Unit) -> Task | None:
        try:
            values = self._views.seen_by(unit)
        except Exception as error:
            self._refusals.append((unit, error))
            self._is_halted = True  # the writers may have to run again, so nothing more may build on them
            return None
        task = self._tasks[unit] = task_of(self._run, unit)
        task.values = values
        task.note({"ahead": unit.note})
        self._all.append(task)
        return task

    def _refusal(self, unit: Unit) -> BaseException | None:
        run = self._run
        if (reason := run.settings.control.drain_reason) is not None and (
            not run.nesting or run.nesting.drains
        ):
            return GraphDrained(reason)
        if run.number + unit.depth > run.last_step:
            way = [unit]
            while len(way) < _limits.WATCHED_STEPS and way[-1].depth > 1:
                way.append(max(way[-1].parents, key=lambda parent: parent.depth))
            limit = run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
            return _limits.out_of_steps(limit, [[each.node] for each in reversed(way)])
        if (most := run.plan.nodes[unit.node].max_visits) and unit.visits[unit.node] > most:
            try:
                _limits.check_visits(run.plan, replace(run.at, next=[unit.node], visits=unit.visits))
            except MaxVisitsError as error:
                return error
        return None

    def _is_gated(self, unit: Unit) -> bool:
        """A breakpoint opens for a caller who continues the thread after it stopped there, and for no answer."""
        run = self._run
        if not (run.settings.break_before or run.settings.break_after):
            return False
        if not run.stops_between([parent.node for parent in unit.parents if parent.depth], [unit.node]):
            return False
        if unit.depth == 1 and run.continuing and run.step and run.step.marks.get("breakpoint"):
            return False
        record = run.records.get(unit.slot)
        if unit.slot in run.calls or (record and record.attempts):
            return False
        stopped = (record.notes or {}).get("shown_at") if record else None
        shown = (run.parent.around()[-1].notes or {}).get("shown_at", 0) if run.parent else stopped
        return not (stopped and shown and stopped <= shown and run.opens_breakpoints)

    # Ending

    def _patience(self) -> float | None:
        waits = [self._listener.INTERVAL] if self._paused else []
        if timeout := self._run.graph.step_timeout:
            waits.append(max(next(iter(self._running.values()))[1] + timeout - time.monotonic(), 0))
        return min(waits, default=None)

    def _take(self, posted: Sequence[Task | None]) -> list[Task]:
        ended = [task for task in posted if task is not None]
        for task in ended:
            unit, _ = self._running.pop(task)
            if task.failure is not None and not isinstance(task.failure, Exception):
                raise task.failure
            if task.done:
                task.note({"led": task.node.edges})
                self._leaves = self._leaves or bool(task.goto and task.sends_up)
                self._flow.finish(unit, task.record())
                if not unit.leads:
                    self._views.forget(unit)
            elif task.paused or self._listener.takes_back(task):
                self._paused[unit] = task
        self._flow.release()
        if timeout := self._run.graph.step_timeout:
            latest = time.monotonic() - timeout
            if late := [task.name for task, (_, began) in self._running.items() if began <= latest]:
                raise timed_out(self._run, late)
        return ended

    def _store(self, ended: Sequence[Task]) -> Job[None]:
        run, flow = self._run, self._flow
        finished = [task for task in ended if task.done]
        goes_on = bool(self._running or flow.fresh)
        if not goes_on:
            return  # they are stored with the run's end
        asking = [task for task in ended if task.paused and task.pauses and self._listener.is_open]
        for task in asking:
            task.note({"shown_at": time.time()})
        run.note([task.record() for task in ended])
        if asking:
            yield from self._listener.publish()
        elif run.recorder:
            yield from run.recorder.save()
        run.announce([task for task in ended if task.done or task.has_failed])
        for observer in run.observers:
            observer.went_ahead(run, finished, self._state)
        run.announce(asking)
        for task in finished:
            task.values, task.input = {}, None  # each may be a state of its own

    def _state(self) -> Values:
        """With all that has finished. The depths that no running task is at are applied only once."""
        finished = self._flow.finished
        depth, count, values = self._settled
        if any(unit.depth <= depth for unit in finished[count:]):
            depth, values = 0, self._views.start
        nearest = min((unit.depth for unit, _ in self._running.values()), default=None)
        settled = depth, len(finished), values
        for level in levels(unit for unit in finished if unit.depth > depth):
            with suppress(Exception):  # the run reports writes that clash, where they meet
                values = self._views.applied(values, level)
            if nearest is None or level[0].depth < nearest:
                settled = level[0].depth, len(finished), values
        self._settled = settled
        return values

    def _stop(self) -> Job[None]:
        """A failure comes first, then a drain, then a pause, and then a Command for another graph."""
        run, flow = self._run, self._flow
        units = [unit for level in levels(self._tasks) for unit in level]
        reasons = [self._tasks[unit].failure for unit in units]
        reasons += [error for _, error in sorted(self._refusals, key=lambda each: each[0].depth)]
        if self._is_halted:
            reject_writers(flow, self._tasks)
        for reason in sorted(
            (r for r in reasons if r is not None), key=lambda r: isinstance(r, GraphDrained)
        ):
            raise reason
        if self._paused or self._gated:
            stopped = {unit: task_of(run, unit) for unit in self._gated}
            for unit, task in stopped.items():
                task.note({"ahead": unit.note, "shown_at": time.time()})
            run.note([task.record() for task in stopped.values()])
            run.tasks = [self._tasks[unit] for unit in units]
            yield from pause(run, run.tasks, self._state())
        else:
            depths = {unit.depth for unit in units if self._tasks[unit].sends_up}
            yield from stop_unless_done(run, [self._tasks[unit] for unit in units if unit.depth in depths])
