"""Each pause takes one answer. The first run to claim it wins, and a later one is refused before it is stored."""

from __future__ import annotations

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rotonda import _sql
from rotonda._base.diagnostics import listed
from rotonda.engine.answers import is_by_id
from rotonda.engine.offering import Offer
from rotonda.errors import StorageError
from rotonda.server._data import jsonify
from rotonda.server._data.jsonify import timestamp
from rotonda.server._data.schema import ACTIVE, Answer, Run, answers, runs
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._problems import Refusal
from rotonda.server._runs import questions, states
from rotonda.server._runs.bodies import NOT_BOTH
from rotonda.server._runs.services import Services
from rotonda.types import Interrupt

# Of a row of `runs`, at a given time: it is under way, or it carries an answer that was accepted.
HOLDS_DEADLINES_BACK = f"""{ACTIVE} AND (start_at <= ? OR EXISTS (
    SELECT 1 FROM @server_answers a WHERE a.thread_id = @server_runs.thread_id AND a.run_id = @server_runs.run_id))"""


def wake_key(thread_id: str, wake_at: float) -> str:
    """The idempotency key of the run that a deadline or a sleep starts."""
    return f"wake {thread_id} {wake_at!r}"


def is_answer(request: dict[str, Any]) -> bool:
    return (request.get("command") or {}).get("resume") is not None


async def drop_echo(services: Services, thread: ThreadView | None, request: dict[str, Any]) -> None:
    """Input beside an answer is not applied, so it must not bring a message that would be lost."""
    sent = request.pop("input")["messages"]
    values = jsonify.plain((await states.state_of(services, thread)).values, frozenset()) if thread else None
    stored = values.get("messages") if isinstance(values, dict) else None
    known = {str(each.get("id")) for each in stored or () if isinstance(each, dict) and each.get("id")}
    if not all(isinstance(each, dict) and str(each.get("id")) in known for each in sent):
        raise Refusal(422, f"The input has a new message: {NOT_BOTH}.")


def pin(
    services: Services, thread_id: str, view: ThreadView | None, request: dict[str, Any]
) -> list[Interrupt]:
    """Tie the request's answer to the pauses that wait now, so that it can never meet a later one."""
    resume = request["command"]["resume"]
    thread = services.ledger.thread(thread_id)
    if thread and (request.get("checkpoint") or {}).get("checkpoint_id") not in (None, thread.head):
        return []  # an answer at an older checkpoint is for the engine to judge
    pending = {pause.id: pause for pause in thread.interrupts if not pause.is_timer} if thread else {}
    unasked = thread.status if thread and not (thread.interrupts or (view and view.was_cancelled)) else None
    if unasked == "failed":  # a new answer may replace one that made its node fail
        pending = _asked_by_unfinished_tasks(services, thread_id)
    if is_by_id(resume) and unasked == "running":
        pending = questions.unanswered(services, thread)
    if not is_by_id(resume) and (unasked == "interrupted" or (unasked == "failed" and pending)):
        return []  # there is no open question to tie it to
    if is_by_id(resume):
        if stale := [each for each in resume if each not in pending]:
            raise _too_late(services.query, thread_id, stale[:100])
        return [pending[each] for each in resume]
    if not pending:
        raise _too_late(services.query, thread_id, None)
    if len(pending) > 1:
        raise Refusal(
            422,
            f"Thread {thread_id!r} has multiple pending interrupts. Answer by id, with {listed(pending)}.",
        )
    request["command"] = {**request["command"], "resume": dict.fromkeys(pending, resume)}
    return [*pending.values()]


def _asked_by_unfinished_tasks(services: Services, thread_id: str) -> dict[str, Interrupt]:
    latest = services.ledger.read(thread_id, "", limit=1, lenient=True)
    records = [record for saved in latest for record in saved.tasks.values() if not record.done]
    return {pause.id: pause for record in records for pause in record.pauses}


def claim(sql: _sql.Run, run: Run, pauses: Sequence[Interrupt]) -> None:
    """Call it with the thread's row locked, so that of an answer and its deadline only one is accepted."""
    for pause in pauses:
        # A pause that still waited after its answer's run had ended is being asked anew.
        this = Where(thread_id=run.thread_id, interrupt_id=pause.id)
        answers.delete(sql, this.add("settled_at < ?", run.created_at))
        if not answers.insert(
            sql, Answer(run.thread_id, pause.id, run.run_id, run.started_by, run.created_at)
        ):
            raise _too_late(sql, run.thread_id, [pause.id])
        if pause.deadline is not None and _has_passed(sql, run, pause.deadline):
            raise Refusal(
                409, f"This question had to be answered by {timestamp(pause.deadline)}. Nothing was changed."
            )


def hand_over(services: Services, run: Run, request: dict[str, Any]) -> None:
    """Eager branches that are still running take the answer now. Its own run then only learns of that."""
    command, ledger = request["command"], services.ledger
    with suppress(StorageError):  # that run will bring it
        thread = ledger.thread(run.thread_id)
        if (
            thread
            and thread.status == "running"
            and command.get("update") is None
            and not command.get("goto")
        ):
            heads = ledger.read(run.thread_id, "", checkpoint_id=thread.head, lenient=True)
            if any(saved.step.marks.get("eager") for saved in heads):
                offer = Offer(command["resume"], run.run_id, run.started_by, run.created_at)
                offer.post(ledger.mailbox(run.thread_id))


def was_taken_live(services: Services, run: Run) -> bool:
    """Whether eager branches took this run's answer. Raises `ValueError` if they found that it does not fit."""
    return Offer({}, run.run_id, None, None).look(services.ledger.mailbox(run.thread_id))


def take_back(services: Services, run: Run) -> bool:
    """For a cancelled run. False if eager branches have taken its answer already."""
    if not answers.count(services.query, Where(thread_id=run.thread_id, run_id=run.run_id)):
        return True
    try:
        return not Offer({}, run.run_id, None, None).settle(services.ledger.mailbox(run.thread_id))
    except ValueError:  # it did not fit
        return True


def _has_passed(sql: _sql.Run, run: Run, deadline: float) -> bool:
    """Also by the clock of another machine, which has started the deadline's run."""
    woken = Where(idempotency_key=json.dumps([None, wake_key(run.thread_id, deadline)]))
    return deadline <= run.created_at or bool(runs.count(sql, woken))


def _too_late(sql: _sql.Run, thread_id: str, pause_ids: Sequence[str] | None) -> Refusal:
    where = Where(thread_id=thread_id)
    for first in answers.select(
        sql, where.among("interrupt_id", pause_ids) if pause_ids else where, "answered_at DESC", 1
    ):
        return Refusal(
            409,
            f"This pause was already answered by {first.answered_by!r}. Nothing was changed.",
            answered_by=first.answered_by,
            answered_at=timestamp(first.answered_at),
        )
    return Refusal(409, f"Thread {thread_id!r} is not waiting for this answer. Nothing was changed.")
