"""Accepting a run: it is checked and stored, and only then dispatched. Also the way to cancel one."""

from __future__ import annotations

import asyncio
import hashlib
import json
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from rotonda import _sql
from rotonda.graph._config import merge
from rotonda.server import _answers, _assistants, _webhooks
from rotonda.server._access import Reach
from rotonda.server._data import threads
from rotonda.server._data.schema import ACTIVE, Assistant, Run, ThreadEntry, runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._problems import Refusal, not_found
from rotonda.server._services import Services
from rotonda.server._vault import without_credentials

_STORED = (
    "input",
    "command",
    "checkpoint",
    "interrupt_before",
    "interrupt_after",
    "durability",
    "stream_subgraphs",
    "webhook",
)
_CARRIED_OVER = ("config", "context", "webhook", "stream_mode", "stream_subgraphs", "durability")


@dataclass
class Order:
    """A request for a run. `body` has the fields of `RunCreate`."""

    reach: Reach
    thread_id: str | None
    body: dict[str, Any]
    idempotency_key: str | None = None
    continues: bool = False  # it goes on with the assistant and settings of the thread's latest run
    wake_at: float | None = None  # it is only for a thread that still waits for this moment


class _Repeated(Exception):
    """Another request with the same idempotency key got in first."""


async def accept(services: Services, order: Order) -> Run:
    """A run that is stored is also dispatched, even if the request is cancelled in between."""
    return await asyncio.shield(_accept(services, order))


async def _accept(services: Services, order: Order) -> Run:
    run, displaced = await services.call(_admit, services, order)
    if run.is_active:
        await services.dispatcher.submit(run)
    for other in displaced:
        await services.dispatcher.cancel(other)
    return run


async def cancel(services: Services, which: Where, action: str) -> list[Run]:
    """Cancel the active runs among `which`, and return them."""
    which.add(ACTIVE)
    found = await services.write(lambda sql: runs.update(sql, which, cancel=action))
    for run in _waiting_first(found):
        await services.dispatcher.cancel(run)
    return found


def _waiting_first(found: Sequence[Run]) -> list[Run]:
    return sorted(found, key=lambda run: run.status)


def find_thread(sql: _sql.Run, services: Services, reach: Reach, thread_id: str) -> ThreadView:
    thread = services.threads.get(sql, thread_id)
    if thread is None or not reach.covers(thread.owner):
        raise not_found("thread", thread_id)
    return thread


def new_entry(services: Services, thread_id: str, owner: str | None, metadata: dict[str, Any]) -> ThreadEntry:
    now, ttl = time.time(), services.settings.thread_ttl or {}
    minutes = ttl.get("default_ttl")
    expires_at = minutes and now + minutes * 60
    return ThreadEntry(
        thread_id, owner, metadata, now, now, minutes, ttl.get("strategy", "delete"), expires_at
    )


def _admit(services: Services, order: Order) -> tuple[Run, list[Run]]:
    key, digest = _idempotency(order)
    if key and (earlier := _earlier(services, key, digest)):
        return earlier, []
    try:
        return _store(services, order, key, digest)
    except (_Repeated, Refusal):
        if key and (earlier := _earlier(services, key, digest)):
            return earlier, []
        raise


def _idempotency(order: Order) -> tuple[str | None, str | None]:
    if order.idempotency_key is None:
        return None, None
    request = json.dumps([order.thread_id, without_credentials(order.body)], sort_keys=True)
    return json.dumps([order.reach.identity, order.idempotency_key]), hashlib.sha256(
        request.encode()
    ).hexdigest()


def _earlier(services: Services, key: str, digest: str | None) -> Run | None:
    for run in runs.select(services.query, Where(idempotency_key=key)):
        if run.request_digest != digest:
            raise Refusal(
                422, "This Idempotency-Key was used for a different request. Use a new key for each."
            )
        return run
    return None


def _store(services: Services, order: Order, key: str | None, digest: str | None) -> tuple[Run, list[Run]]:
    body, reach, now = order.body, order.reach, time.time()
    thread = None if order.thread_id is None else services.threads.get(services.query, order.thread_id)
    may_create = order.thread_id is None or body.get("if_not_exists") == "create"
    if not (reach.covers(thread.owner) if thread else may_create):
        raise not_found("thread", order.thread_id)
    if thread and order.continues:
        assistant, body = _continuation(services, thread, body)
    else:
        assistant = assistant_for_run(services, reach, body["assistant_id"])
    # A webhook that is carried over is checked only when it is sent, so that it keeps no thread from going on.
    if (url := order.body.get("webhook")) and not services.relays_webhooks:
        _webhooks.check_url(services.settings, url)
    request = _request(services, assistant, body)
    run_id, thread_id = str(uuid.uuid4()), order.thread_id or str(uuid.uuid4())
    answered = _answers.pin(services, thread_id, request)
    run = Run(
        run_id=run_id,
        thread_id=thread_id,
        assistant_id=assistant.assistant_id,
        graph_id=assistant.graph_id,
        owner=thread.owner if thread else reach.identity,
        started_by=reach.identity,
        metadata=body.get("metadata") or {},
        request=services.vault.close(run_id, request),
        multitask_strategy=body.get("multitask_strategy") or "enqueue",
        temporary=order.thread_id is None and body.get("on_completion") != "keep",
        idempotency_key=key,
        request_digest=digest,
        created_at=now,
        updated_at=now,
        start_at=now + (body.get("after_seconds") or 0),
    )
    try:
        return run, services.transact(lambda sql: _insert(sql, services, order, run, thread, answered))
    except BaseException:
        services.vault.forget(run_id)
        raise


def _insert(
    sql: _sql.Run,
    services: Services,
    order: Order,
    run: Run,
    thread: ThreadView | None,
    answered: Sequence[str],
) -> list[Run]:
    most = services.settings.max_queued_runs
    if runs.count(sql, Where().add(ACTIVE).add("status = 'pending'")) >= most:
        raise Refusal(429, f"{most} runs are waiting already, which is the limit. Try again shortly.")
    labels = {"graph_id": run.graph_id, "assistant_id": run.assistant_id}
    others: list[Run] = []
    entry = new_entry(services, run.thread_id, run.owner, {**run.metadata, **labels})
    if thread or not thread_entries.insert(sql, entry):
        threads.touch(sql, find_thread(sql, services, order.reach, run.thread_id), labels)
        if order.wake_at is not None:
            _check_asleep(sql, services, run, order.wake_at)
        _answers.claim(sql, run, answered)
        active = Where(thread_id=run.thread_id).add(ACTIVE)
        if run.multitask_strategy == "reject" and runs.count(sql, active):
            raise Refusal(409, f"Thread {run.thread_id!r} has a run already. Wait for it, or use 'enqueue'.")
        if run.multitask_strategy in ("interrupt", "rollback"):
            others = runs.update(sql, active, cancel=run.multitask_strategy)
    if not runs.insert(sql, run):
        raise _Repeated
    return _waiting_first(others)


def _check_asleep(sql: _sql.Run, services: Services, run: Run, wake_at: float) -> None:
    """Behind another run, this one would go on from wherever that ends: past a breakpoint, say."""
    under_way = Where(thread_id=run.thread_id).add(ACTIVE).add("start_at <= ?", time.time())
    if runs.count(sql, under_way) or not services.threads.count(
        sql, Where(thread_id=run.thread_id, wake_at=wake_at)
    ):
        raise Refusal(409, f"Thread {run.thread_id!r} has gone on in the meantime.")


def assistant_for_run(services: Services, reach: Reach, name: str) -> Assistant:
    try:
        assistant = _assistants.find(services.query, services, reach, name)
    except Refusal:
        if name.count("-") != 4:  # not an id, so it was meant as a graph's name
            services.graphs.check(name, 422)
        raise
    services.graphs.check(assistant.graph_id, 422)
    return assistant


def _continuation(
    services: Services, thread: ThreadView, body: dict[str, Any]
) -> tuple[Assistant, dict[str, Any]]:
    services.graphs.check(thread.graph or "", 422)
    assistant = _assistants.default_assistant(thread.graph or "")
    this = Where(thread_id=thread.thread_id, graph_id=thread.graph).add("attempt > 0")
    for latest in runs.select(services.query, this, "created_at DESC", 1):
        name = latest.run_id if services.vault.holds(latest.run_id) else f"thread {thread.thread_id}"
        request = services.vault.open(name, latest.request)
        assistant.assistant_id = latest.assistant_id
        carried = {name: request[name] for name in _CARRIED_OVER if name in request}
        body = {**carried, "metadata": latest.metadata, **body}
    return assistant, body


def _request(services: Services, assistant: Assistant, body: dict[str, Any]) -> dict[str, Any]:
    """What the run is carried out with. A later change to its assistant does not reach it."""
    base = services.vault.open(_assistants.vault_name(assistant), assistant.request)
    modes = body.get("stream_mode") or "values"
    return {
        **{name: body[name] for name in _STORED if body.get(name) is not None},
        "config": merge(base["config"], body.get("config")),
        "context": {**base["context"], **(body.get("context") or {})} or body.get("context"),
        "stream_mode": [modes] if isinstance(modes, str) else modes,
    }
