"""Pauses that end by themselves: deadlines and timers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import Any

from rotonda._base import clock
from rotonda._records import TaskRecord
from rotonda.errors import GraphBubbleUp, LateAnswerError
from rotonda.types import Interrupt


class Escalation(GraphBubbleUp):
    """Ends a task whose question ran out of time. The run goes to `args[0]`, and not along the node's edges."""


def moment(when: datetime | timedelta | float) -> float:
    """The Unix time of a date, or of a span from now."""
    if isinstance(when, datetime):
        if when.tzinfo is None:
            raise ValueError(
                f"The time {when} has no time zone, so two machines could disagree on it. "
                "Give it a tzinfo, or pass a timedelta."
            )
        return when.timestamp()
    seconds = when.total_seconds() if isinstance(when, timedelta) else float(when)
    if not abs(seconds) < 1e9:
        raise ValueError(
            f"A number counts seconds from now, and {when!r} is over 30 years. For a date, pass a datetime."
        )
    return clock.now() + seconds


def is_due(pause: Interrupt) -> bool:
    return pause.deadline is not None and pause.deadline <= clock.now()


def wake_time(pauses: Iterable[Interrupt]) -> float | None:
    return min((pause.deadline for pause in pauses if pause.deadline is not None), default=None)


def refuse_late(thread: str | None, answered: Iterable[Interrupt], at: float | None) -> None:
    for pause in answered:
        if pause.deadline is not None and pause.deadline <= (at or clock.now()):
            raise LateAnswerError(
                f"Cannot resume: the question of thread {thread!r} had to be answered by "
                f"{clock.iso(pause.deadline, 'seconds')}. Nothing was changed. The thread goes on without this answer "
                "when wake_due() is called, or when it is run with None as the input.",
                interrupt_ids=[pause.id],
            )


def settle(
    records: Iterable[TaskRecord], answers: Mapping[str, Any], who: str | None, at: float | None
) -> list[TaskRecord]:
    """Give the records these answers, close their questions that are due, and return those that changed."""
    changed, now = [], clock.now()
    for record in records:
        if "|" in record.slot:  # a child's questions are listed, and answered, on its parent
            continue
        expired = [pause.id for pause in record.waiting if is_due(pause) and pause.id not in answers]
        given = {pause.id: answers[pause.id] for pause in record.pauses if pause.id in answers}
        if expired or given:
            notes = record.notes or {}
            record.answers = {**(record.answers or {}), **dict.fromkeys(expired), **given}
            record.notes = notes | {
                "answers": notes.get("answers", {})
                | {pause: {"by": None, "at": now, "expired": True} for pause in expired}
                | {pause: {"by": who, "at": at or now} for pause in given}
            }
            changed.append(record)
    return changed


def has_expired(notes: Mapping[str, Any] | None, pause_id: str) -> bool:
    return bool(notes and notes.get("answers", {}).get(pause_id, {}).get("expired"))
