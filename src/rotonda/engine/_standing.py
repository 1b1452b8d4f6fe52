"""Putting a run where a stored checkpoint stands."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

from rotonda._records import Saved, TaskRecord
from rotonda.engine._run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine._schedule import Schedule, rejoined, with_more
from rotonda.engine._state import Values
from rotonda.engine._versions import upgrade

if TYPE_CHECKING:
    from rotonda.engine._plan import Plan

_CARRIED_MARKS = ("origin", "rewind", "run_began", "run_limits", "thread_limits", "span")


def stand_at(run: Run, saved: Saved | None) -> None:
    """Make `saved` the run's checkpoint, or an empty state. The recursion limit counts from there."""
    limit = run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
    run.last_step = (saved.step.number if saved else run.number) + 2 + limit
    if saved is None:
        run.values = run.plan.keys.restore({})
        return
    stored, saved = saved, upgrade(run.plan, saved)
    step = run.step = saved.step
    if saved is not stored:
        run.upgraded = step
    run.number, run.visits = step.number, step.marks.get("visits", {})
    run.values, run.schedule = as_commanded(run.plan, saved)
    run.records = {} if saved.closed else saved.tasks
    if run.recorder and not run.parent:
        run.recorder.marks.update((name, step.marks[name]) for name in _CARRIED_MARKS if name in step.marks)


def as_commanded(plan: Plan, saved: Saved) -> tuple[Values, Schedule]:
    """A checkpoint's state and schedule, with the Commands that callers gave at it."""
    step = saved.step
    values, scheduled = plan.keys.restore(step.values), step.next
    for command in commands_in(saved.tasks):
        values = plan.keys.apply(values, [command], is_step=False)
        scheduled = with_more(scheduled, command.goto)
    return values, Schedule(scheduled, step.joins and rejoined(plan, step.joins), step.deferred)


def commands_in(records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    found: list[TaskRecord] = []
    while record := records.get(f":command{len(found)}"):
        found.append(record)
    return found
