"""What a resume does to a step's records: which question gets which answer, and which has run out of time."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from rotonda._base import clock
from rotonda._base.copies import equal
from rotonda._base.diagnostics import listed, warn
from rotonda._records import Signature, TaskRecord
from rotonda.errors import AmbiguousResumeError, LateAnswerError, UnknownInterruptError
from rotonda.types import Interrupt

UNASKED = ""  # the key of an answer that was given at a breakpoint, before any question


def waiting(records: Iterable[TaskRecord]) -> dict[str, Interrupt]:
    """The questions without an answer, by id. Those of a call are listed, and answered, on its task."""
    return {pause.id: pause for record in records if record.kind == "node" for pause in record.waiting}


def unclaimed(records: Mapping[str, TaskRecord]) -> tuple[str, Any] | None:
    """The slot and value of an answer given at a breakpoint, if no question has taken it yet."""
    given = [record for record in records.values() if record.answers and UNASKED in record.answers]
    if not given:
        return None
    last = max(given, key=lambda record: record.started)
    taken = any((record.notes or {}).get("took") == last.slot for record in records.values())
    return None if taken or last.answers is None else (last.slot, last.answers[UNASKED])


def is_by_id(resume: Any) -> bool:
    return (
        isinstance(resume, dict)
        and bool(resume)
        and all(isinstance(key, str) and re.fullmatch("[0-9a-f]{32}", key) for key in resume)
    )


def match(resume: Any, open_ids: list[str], thread: str | None) -> dict[str, Any]:
    """Which of the open questions get which answer."""
    if not is_by_id(resume):
        if len(open_ids) > 1:
            raise AmbiguousResumeError(
                f"Thread {thread!r} has multiple pending interrupts, so one answer is ambiguous. Say which "
                f"interrupt id each answer is for: Command(resume={{id: answer}}), with {listed(open_ids)}.",
                reason="ambiguous",
                pending_ids=open_ids,
            )
        return dict.fromkeys(open_ids, resume)
    pending = set(open_ids)
    stale = [pause_id for pause_id in resume if pause_id not in pending]
    if len(stale) == len(resume):
        raise not_pending(
            thread,
            f"has no pending interrupt with the id {listed(stale)}: it was answered already, its deadline passed, "
            "or an edit withdrew it (then None as the input continues the thread)",
            open_ids,
            stale,
        )
    if stale:
        warn(f"Thread {thread!r} is not waiting for {listed(stale)}, so only the other answers were taken.")
    return {pause_id: answer for pause_id, answer in resume.items() if pause_id in pending}


def not_pending(
    thread: str | None, problem: str, open_ids: Iterable[str] = (), asked: Iterable[str] = ()
) -> UnknownInterruptError:
    return UnknownInterruptError(
        f"Cannot resume: thread {thread!r} {problem}. Nothing was changed. "
        "get_state(config).interrupts shows what is waiting for an answer.",
        interrupt_ids=list(asked),
        pending_ids=list(open_ids),
    )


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


def covering(records: Iterable[TaskRecord], edits: int) -> list[str]:
    """The questions whose answers cover so many edits."""
    signed = (each for record in records for each in (record.notes or {}).get("answers", {}).items())
    return [name for name, signature in signed if signature.get("covers") == edits]


def settle(
    records: Iterable[TaskRecord],
    answers: Mapping[str, Any],
    who: str | None,
    at: float | None,
    edits: int = 0,
) -> list[TaskRecord]:
    """The records that get one of these answers or have a question that is due, as they are afterwards.

    `edits` is how many the answers cover.
    """
    changed, now = [], clock.now()
    for record in records:
        given = {pause.id: answers[pause.id] for pause in record.pauses if pause.id in answers}
        due = [
            pause.id
            for pause in record.waiting
            if pause.deadline is not None and pause.deadline <= (at or now)
        ]
        if record.kind == "node" and (given or due):
            before, notes = record.answers or {}, (record.notes or {}).copy()
            signed = {name: Signature(by=None, at=now, expired=True) for name in due}
            signed |= {
                name: Signature(by=who, at=at or now) | ({"covers": edits} if edits else {}) for name in given
            }
            notes["answers"] = {**notes.get("answers", {}), **signed}
            if any(name in before and not equal(before[name], answer) for name, answer in given.items()):
                notes["replaced"] = notes.get("replaced", 0) + 1
            changed.append(answered := record.copy())
            answered.answers, answered.notes = {**before, **dict.fromkeys(due), **given}, notes
    return changed
