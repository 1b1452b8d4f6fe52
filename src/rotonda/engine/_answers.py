"""Questions and their answers: what `interrupt()` does, and what a resume does to a step's records.

Answers are kept by pause id, on the outermost task around the one that asked.
"""

from __future__ import annotations

import re
import threading
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._base.diagnostics import listed, warn
from rotonda._base.optional import require
from rotonda._records import TaskRecord
from rotonda.engine import _deadlines
from rotonda.engine._schedule import checked
from rotonda.errors import AmbiguousResumeError, DeadlinePassedError, GraphInterrupt, UnknownInterruptError
from rotonda.types import Interrupt
from rotonda.types._face import NO_DEFAULT, Question

if TYPE_CHECKING:
    from rotonda.engine._task import Task

UNASKED = ""  # the key of an answer that was given at a breakpoint, before any question

_CLAIMING = threading.Lock()


def answer_to(task: Task, pause_id: str, question: Question) -> Any:
    """The stored answer to this question. Raises `GraphInterrupt` if there is none yet."""
    schema = question.response_schema
    adapter = None if schema is None or isinstance(schema, dict) else _adapter(schema)
    if question.escalate_to is not None:
        checked(task.run.plan, [question.escalate_to], f"The escalate_to= of {task.name!r}")
    holder = _holder(task, pause_id, question.is_timer)
    if holder is None or holder.answers is None:
        pause = Interrupt(
            question.value, pause_id, response_schema=adapter.json_schema() if adapter else schema
        )
        if question.deadline is not None:
            _set_deadline(task, pause, question)
        raise GraphInterrupt((pause,))
    if _deadlines.has_expired(holder.notes, pause_id):
        return _without_an_answer(task, question)
    if adapter is None:
        return holder.answers[pause_id]
    try:
        return adapter.validate_python(holder.answers[pause_id])
    except ValueError as error:
        del holder.answers[pause_id]
        holder.refused_answer = error
        raise


def _set_deadline(task: Task, pause: Interrupt, question: Question) -> None:
    """Asking again, as a node does each time that its thread is continued, does not move the deadline."""
    assert question.deadline is not None
    earlier = [around.deadlines.get(pause.id) for around in _around(task)]
    pause.deadline = next(filter(None, earlier), None) or _deadlines.moment(question.deadline)
    if question.is_timer:
        pause.value, pause.is_timer = {"sleep_until": clock.iso(pause.deadline, "seconds")}, True


def _without_an_answer(task: Task, question: Question) -> Any:
    if question.escalate_to is not None:
        raise _deadlines.Escalation(question.escalate_to)
    if question.default is NO_DEFAULT:
        raise DeadlinePassedError(
            f"Nobody answered the question of {task.name!r} before its deadline. Catch this error in the node, "
            "or give interrupt() a default= or escalate_to=."
        )
    return question.default


def is_refused_answer(task: Task | None, error: BaseException) -> bool:
    """Whether `error` says that an answer did not fit. That is for the caller, not for retries or handlers."""
    return task is not None and any(holder.refused_answer is error for holder in _around(task))


def _adapter(schema: Any) -> Any:
    try:
        return _cached_adapter(schema)
    except TypeError:  # an Annotated type with unhashable metadata
        return _cached_adapter.__wrapped__(schema)


@lru_cache(maxsize=256)
def _cached_adapter(schema: Any) -> Any:
    return require("pydantic", "langchain", "interrupt(response_schema=<a type>)").TypeAdapter(schema)


def _around(task: Task) -> list[Task]:
    """The task, and those of its thread that it runs inside of, from the inside out."""
    around = [task.trunk or task]
    while caller := around[-1].caller:
        around.append(caller.trunk or caller)
    return around


def _holder(task: Task, pause_id: str, is_timer: bool) -> Task | None:
    around = _around(task)
    for holder in reversed(around):
        if holder.answers and pause_id in holder.answers:
            return holder
    for holder in () if is_timer else around:
        with _CLAIMING:
            if holder.parent is None and holder.run.unasked:
                (slot, answer), holder.run.unasked = holder.run.unasked, None
                holder.answers = {**(holder.answers or {}), pause_id: answer, slot: None}
                return holder
    return None


def unclaimed(records: Mapping[str, TaskRecord]) -> tuple[str, Any] | None:
    """The slot and value of an answer given at a breakpoint, if no question has taken it yet."""
    given = [record for record in records.values() if record.answers and UNASKED in record.answers]
    if not given:
        return None
    last = max(given, key=lambda record: record.started)
    taken = any(last.slot in (record.answers or ()) for record in records.values())
    return None if taken or last.answers is None else (last.slot, last.answers[UNASKED])


def waiting(records: Iterable[TaskRecord]) -> dict[str, Interrupt]:
    """The questions without an answer, by id. A child task's are listed by its parent."""
    return {pause.id: pause for record in records if "|" not in record.slot for pause in record.waiting}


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
            f"has no pending interrupt with the id {listed(stale)}: it was answered already, or its deadline passed",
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
