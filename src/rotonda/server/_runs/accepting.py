"""Accepting a run: it is checked and stored, and only then dispatched. Also the way to cancel one."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rotonda import _sql
from rotonda.graph._face import merge
from rotonda.server._auth.access import Reach
from rotonda.server._data import threads
from rotonda.server._data.schema import ACTIVE, Assistant, Run, answers, runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._data.vault import without_credentials
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import (
    announcing,
    answering,
    approvers,
    masks,
    priorities,
    rerouting,
    views,
    webhooks,
)
from rotonda.server._runs.assistant_lookup import assistant_for_run, default_assistant, vault_name
from rotonda.server._runs.services import Services
from rotonda.types import Interrupt

_STORED = (
    "input",
    "command",
    "checkpoint",
    "interrupt_before",
    "interrupt_after",
    "durability",
    "stream_subgraphs",
    "webhook",
    "_restricted",
    "_user",
    "_typed",
    "_added_breakpoints",
    "_is_fork",
    "_retries",
    "_requesters",
)
_CARRIED_OVER = (
    "config",
    "context",
    "webhook",
    "interrupt_before",
    "interrupt_after",
    "_added_breakpoints",
    "stream_mode",
    "stream_subgraphs",
    "durability",
    "_typed",
)

# Of a row of `runs`.
_REACHED_ITS_THREAD = """EXISTS (SELECT 1 FROM @runs k
    WHERE k.thread_id = @server_runs.thread_id AND k.idempotency_key = @server_runs.run_id)"""
FAILED_ON_THE_WAY = f"status = 'error' AND NOT {_REACHED_ITS_THREAD}"


@dataclass
class Grant:
    """What an `Auth`'s handlers made of a request. A retry is the same request, whatever they make of that."""

    run_id: str | None = None
    assistants: Reach | None = None
    changes: dict[str, Any] = field(default_factory=dict)  # to the request's fields
    thread_metadata: dict[str, Any] = field(default_factory=dict)  # if the run makes its thread


@dataclass
class Order:
    """A request for a run. `body` has the fields of `RunCreate`."""

    reach: Reach
    thread_id: str | None
    body: dict[str, Any]
    idempotency_key: str | None = None
    continues: bool = False  # it goes on with the assistant and settings of the thread's latest run
    wake_at: float | None = None  # it is only for a thread that still waits for this moment
    grant: Grant = field(default_factory=Grant)

    @property
    def key(self) -> str | None:
        """The idempotency key, as this caller's. A retry's is the server's own."""
        caller = None if self.body.get("_retries") else self.reach.identity
        return self.idempotency_key and json.dumps([caller, self.idempotency_key])

    @property
    def digest(self) -> str:
        request = json.dumps([self.thread_id, without_credentials(self.body)], sort_keys=True)
        return hashlib.sha256(request.encode()).hexdigest()


class _Repeated(Exception):
    """Another request with the same idempotency key got in first."""


async def accept(services: Services, order: Order) -> Run:
    """A run that is stored is also dispatched, even if the request is cancelled in between."""
    return await asyncio.shield(_accept(services, order))


async def _accept(services: Services, order: Order) -> Run:
    try:
        run, displaced = await _store(services, order)
    except (_Repeated, Refusal):
        if order.key is None or (earlier := await services.read(_earlier, order)) is None:
            raise
        run, displaced = earlier, []
    if run.is_active:
        await services.dispatcher.submit(run)
    if arrival := services.arrivals.pop(run.thread_id, None):
        arrival.set()
    for other in _waiting_first(displaced):
        await services.dispatcher.cancel(other)
    return run


async def cancel(services: Services, which: Where, action: str, restricted: bool = False) -> list[Run]:
    """Cancel the active runs among `which`, and return them."""
    which.add(ACTIVE)
    found = await services.write(lambda sql: _mark_cancelled(sql, services, which, action, restricted))
    for run in _waiting_first(found):
        await services.dispatcher.cancel(run)
    return found


def _mark_cancelled(
    sql: _sql.Run, services: Services, which: Where, action: str, restricted: bool
) -> list[Run]:
    """A run that goes on, or has taken an answer, may have done what was approved. A rollback would forget that."""
    if not (restricted and action == "rollback"):
        return runs.update(sql, which, cancel=action)
    found = runs.update(sql, which, cancel="interrupt")
    for run in found:
        request = services.vault.show(run.request)
        meanwhile = Where(thread_id=run.thread_id).add("answered_at >= ?", run.created_at)
        was_answered = run.attempt and answers.count(sql, meanwhile)
        if request.get("input") is not None and not (request.get("command") or was_answered):
            run.cancel = action
            runs.change(sql, Where(run_id=run.run_id), cancel=action)
    return found


def _waiting_first(found: Sequence[Run]) -> list[Run]:
    return sorted(found, key=lambda run: run.status)


def find_thread(sql: _sql.Run, services: Services, reach: Reach, thread_id: str) -> ThreadView:
    thread = services.threads.get(sql, thread_id)
    if thread is None or not _reaches(sql, services, reach, thread):
        raise not_found("thread", thread_id)
    return thread


def last_begun(sql: _sql.Run, thread_id: str, graph_id: str | None = None) -> Run | None:
    """The run whose settings a thread goes on with: the last that got to it, which need not be the newest."""
    begun = Where(thread_id=thread_id, graph_id=graph_id).add("attempt > 0")
    order = f"(status = 'running' OR {_REACHED_ITS_THREAD}) DESC, updated_at DESC"
    return next(iter(runs.select(sql, begun, order, 1)), None)


def failed_on_the_way(sql: _sql.Run, thread: ThreadView) -> Run | None:
    """The latest run that failed before it got to the thread, unless that has changed since."""
    since = Where(thread_id=thread.thread_id).add("updated_at > ?", thread.state_updated_at or 0.0)
    return next(iter(runs.select(sql, since.add(FAILED_ON_THE_WAY), "updated_at DESC", 1)), None)


def _reaches(sql: _sql.Run, services: Services, reach: Reach, thread: ThreadView) -> bool:
    return reach.covers(thread.owner) or bool(
        services.threads.count(sql, reach.where(thread_id=thread.thread_id))
    )


def _earlier(sql: _sql.Run, order: Order) -> Run | None:
    for run in runs.select(sql, Where(idempotency_key=order.key)):
        if run.request_digest != order.digest:
            raise Refusal(
                422, "This Idempotency-Key was used for a different request. Use a new key for each."
            )
        return run
    return None


async def _store(services: Services, order: Order) -> tuple[Run, list[Run]]:
    """The new run, and the runs that it displaces."""
    body = {**order.body, **order.grant.changes}
    priorities.check(body.get("metadata"), order.reach.restricted)
    run_id, thread_id = order.grant.run_id or str(uuid.uuid4()), order.thread_id or str(uuid.uuid4())
    # A webhook that is carried over is checked only when it is sent, so that it keeps no thread from going on.
    if (url := body.get("webhook")) and not services.relays_webhooks:
        webhooks.check_url(services.settings, url)
    body, answered = await _prepared(services, order, thread_id, body)
    if (answered or order.wake_at) and services.settings.question_webhook:
        # Otherwise a question that closes at once might never be seen.
        await announcing.announce(services, thread_id)

    def admit(sql: _sql.Run) -> tuple[Run, list[Run]]:
        thread, now = _thread_for(sql, services, order), time.time()
        assistant, asked = _settings_for(sql, services, order, thread, body)
        run = Run(
            run_id=run_id,
            thread_id=thread_id,
            assistant_id=assistant.assistant_id,
            graph_id=assistant.graph_id,
            owner=thread.owner if thread else order.reach.identity,
            started_by=order.reach.identity,
            metadata=asked.get("metadata") or {},
            request=services.vault.close(run_id, _request(services, assistant, thread, asked)),
            multitask_strategy=asked.get("multitask_strategy") or "enqueue",
            temporary=order.thread_id is None and asked.get("on_completion") != "keep",
            idempotency_key=order.key,
            request_digest=order.key and order.digest,
            created_at=now,
            updated_at=now,
            start_at=now + (asked.get("after_seconds") or 0),
        )
        return run, _insert(sql, services, order, run, thread, answered)

    try:
        run, displaced = await services.write(admit)
    except BaseException:
        services.vault.forget(run_id)
        raise
    if answered and not displaced and not body.get("after_seconds"):
        await services.call(answering.hand_over, services, run, body)
    return run, displaced


async def _prepared(
    services: Services, order: Order, thread_id: str, body: dict[str, Any]
) -> tuple[dict[str, Any], list[Interrupt]]:
    """The request as the thread's checkpoints make it, and the pauses that it answers."""
    has_mask = masks.has_mask([body.get("input"), body.get("command")])
    restricted = order.reach.restricted and rerouting.may_reroute(body)
    if not (has_mask or restricted or answering.is_answer(body)):
        return body, []
    thread = await services.read(_thread_for, services, order)  # before anything is told of it
    if answering.is_answer(body) and isinstance(body.get("input"), dict) and "messages" in body["input"]:
        await answering.drop_echo(services, thread, body)
    answered = (
        await services.call(answering.pin, services, thread_id, thread, body)
        if answering.is_answer(body)
        else []
    )
    for pause in answered:
        approvers.vet((body.get("_user") or {}).get("fields"), pause)
    if has_mask:
        body = await masks.restore_request(services, thread, body)
    if restricted:
        assistant, asked = await services.read(_settings_for, services, order, thread, body)
        config = merge(_request(services, assistant, thread, asked)["config"], views.config_of(thread_id))
        async with services.graphs.open(assistant.graph_id, config) as graph:
            point = await services.call(rerouting.Point, services, graph, thread_id, body.get("checkpoint"))
            body = {**await services.call(point.vet_run, body), "_restricted": True}
    return body, answered


def _settings_for(
    sql: _sql.Run, services: Services, order: Order, thread: ThreadView | None, body: dict[str, Any]
) -> tuple[Assistant, dict[str, Any]]:
    if isinstance(retried := body.get("_retries"), dict):
        return _repetition(sql, services, retried["run_id"], body)
    if thread and order.continues:
        return _continuation(sql, services, order, thread, body)
    return assistant_for_run(sql, services, order.grant.assistants or order.reach, body["assistant_id"]), body


def _thread_for(sql: _sql.Run, services: Services, order: Order) -> ThreadView | None:
    """None if the run is to make its thread."""
    if order.thread_id is None:
        return None
    thread = services.threads.get(sql, order.thread_id)
    may_create = order.body.get("if_not_exists") == "create"
    if not (_reaches(sql, services, order.reach, thread) if thread else may_create):
        raise not_found("thread", order.thread_id)
    return thread


def _insert(
    sql: _sql.Run,
    services: Services,
    order: Order,
    run: Run,
    thread: ThreadView | None,
    answered: Sequence[Interrupt],
) -> list[Run]:
    if not answered and order.wake_at is None:  # there is one such run for each pause, so they need no limit
        _check_room(sql, run, services.settings.max_queued_runs)
    labels = {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
    displaced: list[Run] = []
    metadata = run.metadata | order.grant.thread_metadata | labels
    entry = threads.new_entry(run.thread_id, run.owner, metadata, services.settings.thread_ttl)
    if thread or not thread_entries.insert(sql, entry):
        threads.touch(sql, thread or find_thread(sql, services, order.reach, run.thread_id), labels)
        if order.wake_at is not None:
            _check_asleep(sql, services, run, order.wake_at)
        answering.claim(sql, run, answered)
        active = Where(thread_id=run.thread_id).add(ACTIVE)
        if run.multitask_strategy == "reject" and runs.count(sql, active):
            raise Refusal(409, f"Thread {run.thread_id!r} has a run already. Wait for it, or use 'enqueue'.")
        if run.multitask_strategy in ("interrupt", "rollback"):
            displaced = _mark_cancelled(sql, services, active, run.multitask_strategy, order.reach.restricted)
    if not runs.insert(sql, run):
        raise _Repeated
    return displaced


def _check_room(sql: _sql.Run, run: Run, most: int) -> None:
    """Runs that are due and runs that are to start later each have the limit to themselves."""
    is_due = run.start_at <= run.created_at
    alike = (
        Where().add("status = 'pending'").add("start_at <= ?" if is_due else "start_at > ?", run.created_at)
    )
    if runs.count(sql, alike) >= most:
        waiting = "waiting" if is_due else "scheduled for later"
        raise Refusal(
            429, f"{most} runs are {waiting} already, which is the limit. Try again when some have started."
        )


def _check_asleep(sql: _sql.Run, services: Services, run: Run, wake_at: float) -> None:
    """Behind another run, this one would go on from wherever that ends: past a breakpoint, say."""
    under_way = Where(thread_id=run.thread_id).add(answering.HOLDS_DEADLINES_BACK, time.time())
    if runs.count(sql, under_way) or not services.threads.count(
        sql, Where(thread_id=run.thread_id, wake_at=wake_at)
    ):
        raise Refusal(409, f"Thread {run.thread_id!r} has gone on in the meantime.")


def _continuation(
    sql: _sql.Run, services: Services, order: Order, thread: ThreadView, body: dict[str, Any]
) -> tuple[Assistant, dict[str, Any]]:
    services.graphs.check_stored(thread.graph or "")
    assistant = default_assistant(services.graphs.id_of(thread.graph or ""))
    if latest := last_begun(sql, thread.thread_id, assistant.graph_id):
        request = services.vault.open(latest.run_id, latest.request)
        assistant.assistant_id = latest.assistant_id
        carried = {name: request[name] for name in _CARRIED_OVER if name in request}
        if "_user" in request and _acts_for_earlier_user(order, body, request["_user"]):
            body = {**body, "_user": request["_user"]}
        if carried.get("context") and "context" in body:
            body = {**body, "context": {**carried["context"], **body["context"]}}
        if body.get("input") is not None:  # new work has its own place in the queue
            latest.metadata.pop(priorities.KEY, None)
        body = {**carried, **body, "metadata": {**latest.metadata, **body.get("metadata", {})}}
        if body.get("_retries"):  # its nodes go on as the user whose run failed
            body["_user"] = request.get("_user")
    return assistant, body


def _repetition(
    sql: _sql.Run, services: Services, run_id: str, body: dict[str, Any]
) -> tuple[Assistant, dict[str, Any]]:
    """A run that failed before it got to its thread, as in its graph's factory, is asked for again."""
    if (failed := runs.get(sql, run_id)) is None:
        raise not_found("run", run_id)
    services.graphs.check(failed.graph_id, 422)
    assistant = default_assistant(failed.graph_id)
    assistant.assistant_id = failed.assistant_id
    request = services.vault.open(run_id, failed.request)
    own = {"_user": request.get("_user"), "_requesters": requesters_of(failed, request)}
    return assistant, {**request, **body, **own, "metadata": {**failed.metadata, **body.get("metadata", {})}}


def requesters_of(run: Run, request: dict[str, Any]) -> list[str]:
    """Who may not approve a run that does more than answer. To retry it is not to ask for it."""
    is_known = run.started_by and "_user" in request and "_retries" not in request
    return [*([str(run.started_by)] if is_known else ()), *request.get("_requesters", ())]


def _acts_for_earlier_user(order: Order, body: dict[str, Any], earlier: dict[str, Any]) -> bool:
    """A timer does, and so does an operator who only sets a user's run going again."""
    if body.get("command") or body.get("input") is not None:
        return False
    is_operator = order.reach.owner is None and not (body.get("_user") or {}).get("has_handlers")
    return order.reach.identity is None or (is_operator and earlier["has_handlers"])


def _request(
    services: Services, assistant: Assistant, thread: ThreadView | None, body: dict[str, Any]
) -> dict[str, Any]:
    """What the run is carried out with. A later change to its assistant does not reach it."""
    base = services.vault.open(vault_name(assistant), assistant.request)
    modes = body.get("stream_mode") or "values"
    has_alias = thread and thread.graph in services.graphs.names_of(assistant.graph_id)[1:]
    return {
        **({"_graph_name": thread.graph} if thread and has_alias else {}),
        **{name: body[name] for name in _STORED if body.get(name) is not None},
        "config": merge(base["config"], body.get("config")),
        "context": {**base["context"], **(body.get("context") or {})} or body.get("context"),
        "stream_mode": [modes] if isinstance(modes, str) else modes,
    }
