"""What `interrupt()` does: recognising a question, and finding its answer.

An answer counts for the question that was shown. What recognises each question is kept with the answers, on the
outermost task around the one that asked.
"""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from itertools import count
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._base.copies import fields_of
from rotonda._base.likeness import changed_part, likeness
from rotonda._base.optional import require
from rotonda._records import Asked, digest, interrupt_id
from rotonda.engine.calls import Escalation
from rotonda.engine.eager.routes import check_targets
from rotonda.engine.transition import checked
from rotonda.errors import DeadlinePassedError, GraphBubbleUp, GraphInterrupt, UnsteadyQuestionError
from rotonda.types import Interrupt
from rotonda.types._face import NO_DEFAULT, Question

if TYPE_CHECKING:
    from rotonda.engine.task import Task

_MOST_CHANGES = 2  # in a row, each after an answer

_ASKING = threading.RLock()


def ask(task: Task, question: Question) -> Any:
    """The stored answer to this question. Raises `GraphInterrupt` if there is none yet."""
    calls = task.calls
    calls.check_open()
    try:
        return _answer(task, question)
    except GraphBubbleUp as signal:
        calls.stand(signal)
        raise


def still_waits(task: Task) -> bool:
    """Whether this run answers other questions than the task's, so that running it would only ask them again."""
    if not task.pauses or not task.run.outermost.resumption.is_selective:
        return False
    around = task.around()
    return all(pause.id in around[-1].earlier and not _holder(around, pause.id) for pause in task.pauses)


def is_refused_answer(task: Task | None, error: BaseException) -> bool:
    """Whether `error` says that an answer did not fit. That is for the caller, not for retries or handlers."""
    return task is not None and any(error is each for holder in task.around() for each in holder.refused)


def _answer(task: Task, question: Question) -> Any:
    schema, around = question.response_schema, task.around()
    adapter = None if schema is None or isinstance(schema, dict) else _adapter(schema)
    if question.escalate_to is not None:
        checked(task.run.plan, [question.escalate_to], f"The escalate_to= of {task.name!r}")
        if task.run.is_eager:
            scheduled = next(each for each in around if not each.parent)
            check_targets(task.run.plan.nodes[scheduled.name], [question.escalate_to])
    pause_id, replaces = _identify(task, around, question)
    is_for_anyone = not question.is_timer and question.approvers is None
    holder = _holder(around, pause_id) or (_take_unasked(around, pause_id) if is_for_anyone else None)
    if holder is None or holder.answers is None:
        pause = Interrupt(
            question.value, pause_id, response_schema=adapter.json_schema() if adapter else schema
        )
        shown = _shown(around, pause_id)
        pause.replaces = shown.replaces if shown else replaces
        if question.approvers:
            asking = {*around[-1].run.marks.get("requesters", ()), *(shown.requesters if shown else ())}
            pause.approvers, pause.requesters = question.approvers, tuple(sorted(asking))
        if question.deadline is not None:
            # Asking again, as a node does each time that its thread is continued, does not move the deadline.
            shown = shown or (
                _shown(around, replaces) if replaces and not _holder(around, replaces) else None
            )
            pause.deadline = (shown and shown.deadline) or _moment(question.deadline)
            if question.is_timer:
                pause.value, pause.is_timer = {"sleep_until": clock.iso(pause.deadline, "seconds")}, True
        raise GraphInterrupt((pause,))
    for outer in around:
        outer.calls.has_answer = True
    task.calls.answered_by = (holder.notes or {}).get("answers", {}).get(pause_id, {}).get("by")
    if _has_expired(holder, pause_id):
        return _without_an_answer(task, question)
    try:
        answer = adapter.validate_python(holder.answers[pause_id]) if adapter else holder.answers[pause_id]
    except ValueError as error:
        del holder.answers[pause_id]
        holder.refused = [*holder.refused, error]
        raise
    task.calls.settled.add(answer)
    return answer


def _identify(task: Task, around: Sequence[Task], question: Question) -> tuple[str, str | None]:
    """The question's id and, if it is new, the id of the one that was asked in its place before."""
    calls, holder = task.calls, around[-1]
    position = calls.count("question")
    first = interrupt_id(task.id, position)
    first = task.step.marks.get("pause_ids", {}).get(first, first) if task.step else first
    if not (holder.run.recorder or holder.run.is_visit):
        return first, None
    now = _as_asked(task, question.value, question.key, position, "timer" if question.is_timer else "")
    if question.approvers:  # an answer from one group is none to a question for another
        for part in ("exact", "loose", "key", "shape"):
            now[part] = now[part] and digest(f"{now[part]} {question.approvers}")
    with _ASKING:
        known = dict((holder.notes or {}).get("asked", {}))
        if first not in known and ((shown := _shown(around, first)) or _holder(around, first)):
            # An imported thread, or one in format 1, has at most the question's text.
            then = _as_asked(task, shown.value, None, position, "") if shown and not shown.is_timer else now
            if not shown and not question.is_timer and _is_edited_since_pause(task, holder):
                then = then | {"exact": "", "loose": ""}
            known[first] = then | {"edits": 0, "at": 0.0}
        own = {
            name: each for name, each in known.items() if each["unit"] == task.id and name not in calls.asked
        }
        in_place = [name for name, each in own.items() if each["position"] == position]
        before = max(in_place, key=lambda name: own[name]["at"], default=None)
        pause_id = _same_question(task, own, now)
        if not pause_id and before and _is_covered(task, around, before, own[before], now, question):
            pause_id = before
        if pause_id:
            now["changes"], before = own[pause_id]["changes"], None
        else:
            others = (interrupt_id(f"{task.id} {position}", number) for number in count())
            pause_id = next(name for name in others if name not in known) if first in known else first
            if before and own[before]["edits"] == now["edits"]:
                now["changes"] = own[before]["changes"] + bool(_holder(around, before))
        if before and now["changes"] > _MOST_CHANGES:
            holder.note({"asked": known | {before: own[before] | {"changes": 0}}})  # for the mended code
            raise _unsteady(task, _shown(around, before), question)
        holder.note({"asked": known | {pause_id: now}})
        calls.asked.add(pause_id)
    return pause_id, before


def _is_edited_since_pause(task: Task, holder: Task) -> bool:
    """Such an edit may have changed a question. An earlier one came with its answer, or before it."""
    last_ran = record.started if (record := holder.run.records.get(holder.slot)) else 0
    edits = (edit for run in task.run.chain() if run.continuing for edit in run.edits)
    return any(edit.kind == "edit" or edit.started > last_ran for edit in edits)


def _as_asked(task: Task, value: Any, key: Any, position: int, kind: str) -> Asked:
    calls = task.calls
    exact, loose = likeness(value, calls.settled, kind)
    return Asked(
        unit=task.id,
        position=position,
        exact=exact,
        loose=loose,
        key=None if key is None else likeness(key).exact,
        shape=digest(f"{type(value).__name__} {sorted(map(str, fields_of(value)))}")[:8],
        edits=calls.edits,
        at=calls.began,
        changes=0,
    )


def _same_question(task: Task, own: Mapping[str, Asked], now: Asked) -> str | None:
    in_order = sorted(own.items(), key=lambda entry: (entry[1]["position"], -entry[1]["at"]))
    for name, then in in_order:
        if then["key"] == now["key"] if then["key"] and now["key"] else then["exact"] == now["exact"]:
            return name
    for name, then in in_order if not task.calls.has_fresh_reply else ():
        is_alike = then["loose"] == now["loose"] and not (then["key"] and now["key"])
        if is_alike and task.calls.is_unchanged(then["edits"], then["at"]):
            return name
    return None


def _is_covered(
    task: Task, around: Sequence[Task], pause_id: str, then: Asked, now: Asked, question: Question
) -> bool:
    """Whether what closed the question in this place also closes the one that it has become."""
    holder, calls = _holder(around, pause_id), task.calls
    if not holder or then["shape"] != now["shape"] or then["key"] != now["key"]:
        return False
    if _has_expired(holder, pause_id):  # nobody approved anything, and the time is up for the new text too
        return question.deadline is not None
    given = holder.run.resumption
    is_the_models = calls.has_fresh_reply or calls.newest_reply > then["at"]
    return pause_id in given.covering and then["edits"] < now["edits"] and not is_the_models


def _unsteady(task: Task, shown: Interrupt | None, question: Question) -> UnsteadyQuestionError:
    part = changed_part(shown.value, question.value) if shown else ""
    return UnsteadyQuestionError(
        f"The question of node {task.name!r} changes each time that the node runs, so no answer can count for it. "
        f"What changes is {f'its part {part}' if part else 'its value'}. Make that in an earlier node or in a "
        "@task, so that it is kept, or say what identifies the question: interrupt(value, key=...)."
    )


def _shown(around: Sequence[Task], pause_id: str) -> Interrupt | None:
    return next((task.earlier[pause_id] for task in around if pause_id in task.earlier), None)


def _holder(around: Sequence[Task], pause_id: str) -> Task | None:
    return next((task for task in reversed(around) if task.answers and pause_id in task.answers), None)


def _take_unasked(around: Sequence[Task], pause_id: str) -> Task | None:
    """An answer that was given at a breakpoint goes to the first question."""
    for holder in around:
        with _ASKING:
            if holder.parent is None and holder.run.continuing and (given := holder.run.resumption).unasked:
                (slot, answer), given.unasked = given.unasked, None
                holder.answers = {**(holder.answers or {}), pause_id: answer}
                holder.note({"took": slot})
                return holder
    return None


def _has_expired(holder: Task, pause_id: str) -> bool:
    return bool((holder.notes or {}).get("answers", {}).get(pause_id, {}).get("expired"))


def _without_an_answer(task: Task, question: Question) -> Any:
    if question.escalate_to is not None:
        raise Escalation(question.escalate_to)
    if question.default is NO_DEFAULT:
        raise DeadlinePassedError(
            f"Nobody answered the question of {task.name!r} before its deadline. Catch this error in the node, "
            "or give interrupt() a default= or escalate_to=."
        )
    return question.default


def _moment(when: datetime | timedelta | float) -> float:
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


def _adapter(schema: Any) -> Any:
    try:
        return _cached_adapter(schema)
    except TypeError:  # an Annotated type with unhashable metadata
        return _cached_adapter.__wrapped__(schema)


@lru_cache(maxsize=256)
def _cached_adapter(schema: Any) -> Any:
    return require("pydantic", "langchain", "interrupt(response_schema=<a type>)").TypeAdapter(schema)
