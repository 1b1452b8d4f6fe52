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
from rotonda.graph._face import merge
from rotonda.server._auth.access import Reach
from rotonda.server._data import threads
from rotonda.server._data.schema import ACTIVE, Assistant, Run, runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._data.vault import without_credentials
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import answering, webhooks
from rotonda.server._runs.assistant_lookup import assistant_for_run, default_assistant, vault_name
from rotonda.server._runs.services import Services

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

    @property
    def key(self) -> str | None:
        """The idempotency key, as this caller's."""
        return self.idempotency_key and json.dumps([self.reach.identity, self.idempotency_key])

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
    for other in _waiting_first(displaced):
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
    body, now = dict(order.body), time.time()
    run_id, thread_id = str(uuid.uuid4()), order.thread_id or str(uuid.uuid4())
    # A webhook that is carried over is checked only when it is sent, so that it keeps no thread from going on.
    if (url := body.get("webhook")) and not services.relays_webhooks:
        webhooks.check_url(services.settings, url)
    answered: list[str] = []
    if answering.is_answer(body):
        await services.read(_thread_for, services, order)  # before anything is told of its pauses
        answered = await services.call(answering.pin, services, thread_id, body)

    def admit(sql: _sql.Run) -> tuple[Run, list[Run]]:
        thread = _thread_for(sql, services, order)
        if thread and order.continues:
            assistant, asked = _continuation(sql, services, thread, body)
        else:
            assistant, asked = assistant_for_run(sql, services, order.reach, body["assistant_id"]), body
        run = Run(
            run_id=run_id,
            thread_id=thread_id,
            assistant_id=assistant.assistant_id,
            graph_id=assistant.graph_id,
            owner=thread.owner if thread else order.reach.identity,
            started_by=order.reach.identity,
            metadata=asked.get("metadata") or {},
            request=services.vault.close(run_id, _request(services, assistant, asked)),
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
        return await services.write(admit)
    except BaseException:
        services.vault.forget(run_id)
        raise


def _thread_for(sql: _sql.Run, services: Services, order: Order) -> ThreadView | None:
    """None if the run is to make its thread."""
    if order.thread_id is None:
        return None
    thread = services.threads.get(sql, order.thread_id)
    if not (order.reach.covers(thread.owner) if thread else order.body.get("if_not_exists") == "create"):
        raise not_found("thread", order.thread_id)
    return thread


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
    displaced: list[Run] = []
    entry = threads.new_entry(run.thread_id, run.owner, run.metadata | labels, services.settings.thread_ttl)
    if thread or not thread_entries.insert(sql, entry):
        threads.touch(sql, thread or find_thread(sql, services, order.reach, run.thread_id), labels)
        if order.wake_at is not None:
            _check_asleep(sql, services, run, order.wake_at)
        answering.claim(sql, run, answered)
        active = Where(thread_id=run.thread_id).add(ACTIVE)
        if run.multitask_strategy == "reject" and runs.count(sql, active):
            raise Refusal(409, f"Thread {run.thread_id!r} has a run already. Wait for it, or use 'enqueue'.")
        if run.multitask_strategy in ("interrupt", "rollback"):
            displaced = runs.update(sql, active, cancel=run.multitask_strategy)
    if not runs.insert(sql, run):
        raise _Repeated
    return displaced


def _check_asleep(sql: _sql.Run, services: Services, run: Run, wake_at: float) -> None:
    """Behind another run, this one would go on from wherever that ends: past a breakpoint, say."""
    under_way = Where(thread_id=run.thread_id).add(ACTIVE).add("start_at <= ?", time.time())
    if runs.count(sql, under_way) or not services.threads.count(
        sql, Where(thread_id=run.thread_id, wake_at=wake_at)
    ):
        raise Refusal(409, f"Thread {run.thread_id!r} has gone on in the meantime.")


def _continuation(
    sql: _sql.Run, services: Services, thread: ThreadView, body: dict[str, Any]
) -> tuple[Assistant, dict[str, Any]]:
    services.graphs.check(thread.graph or "", 422)
    assistant = default_assistant(thread.graph or "")
    this = Where(thread_id=thread.thread_id, graph_id=thread.graph).add("attempt > 0")
    for latest in runs.select(sql, this, "created_at DESC", 1):
        name = latest.run_id if services.vault.holds(latest.run_id) else f"thread {thread.thread_id}"
        request = services.vault.open(name, latest.request)
        assistant.assistant_id = latest.assistant_id
        carried = {name: request[name] for name in _CARRIED_OVER if name in request}
        body = {**carried, "metadata": latest.metadata, **body}
    return assistant, body


def _request(services: Services, assistant: Assistant, body: dict[str, Any]) -> dict[str, Any]:
    """What the run is carried out with. A later change to its assistant does not reach it."""
    base = services.vault.open(vault_name(assistant), assistant.request)
    modes = body.get("stream_mode") or "values"
    return {
        **{name: body[name] for name in _STORED if body.get(name) is not None},
        "config": merge(base["config"], body.get("config")),
        "context": {**base["context"], **(body.get("context") or {})} or body.get("context"),
        "stream_mode": [modes] if isinstance(modes, str) else modes,
    }
