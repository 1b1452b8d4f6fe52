"""The life of a stored run: `mark_running`, `attempt`, `settle`, `tidy`. Each may be repeated after a crash."""

from __future__ import annotations

import asyncio
import logging
import time
import traceback
import uuid
from collections.abc import Callable
from contextlib import AsyncExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from rotonda import _sql
from rotonda._secrets import without_inputs
from rotonda.checkpoint._face import halt
from rotonda.engine.answers import is_by_id
from rotonda.errors import GraphDrained, StorageError
from rotonda.runtime import RunControl
from rotonda.server._auth.users import user_in
from rotonda.server._data import jsonify
from rotonda.server._data.schema import ACTIVE, Run, answers, outbox, runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._data.vault import require_credentials
from rotonda.server._runs import (
    accepting,
    answering,
    approvers,
    cut_off_text,
    listening,
    rerouting,
    thread_events,
    totals,
    typed,
    webhooks,
)
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.removal import erase_temporary_thread
from rotonda.server._runs.services import Services, log
from rotonda.server._runs.stream_modes import Translator
from rotonda.types import Command, Send

Publish = Callable[[str, bytes], None]  # an event's name and JSON; must not block

HAS_HANDLERS = "langgraph_auth_has_handlers"

_PASSED_ON = (
    "context",
    "interrupt_before",
    "interrupt_after",
    "durability",
    "_added_breakpoints",
    "_is_fork",
)


class Handover(GraphDrained):
    """A dispatcher's own reason to leave a run to another process."""


@dataclass
class Outcome:
    result: bytes  # JSON, already masked: the final state, or the error
    error: dict[str, str] | None = None


def mark_running(sql: _sql.Run, run_id: str) -> Run | None:
    """None if it was cancelled or has ended."""
    this = Where(run_id=run_id).add("cancel IS NULL").add(ACTIVE)
    found = runs.update(sql, this, "attempt = attempt + 1", status="running", updated_at=time.time())
    return found[0] if found else None


async def attempt(
    services: Services,
    run: Run,
    publish: Publish,
    control: RunControl,
    cut_off: int,
    **options: Any,
) -> Outcome:
    """Run the graph, or go on where this run was cut off. Cancel the task to cancel the run.

    Raises `GraphDrained` or `StorageError` if the run should be attempted again. `cut_off` is how many
    earlier attempts count against the limit.
    """

    def emit(name: str, data: Any) -> None:
        publish(name, jsonify.encode(data, services.graphs.secret_keys))

    emit("metadata", {"run_id": run.run_id, "thread_id": run.thread_id, "attempt": run.attempt})
    most, tries = services.settings.max_run_attempts, cut_off + 1
    try:
        if tries > most:
            raise RuntimeError(
                f"This run was cut off {most} times, and may be why. Its finished steps are saved."
            )
        request = services.vault.open(run.run_id, run.request)
        require_credentials(request)
        name = request.get("_graph_name", run.graph_id)
        if retried := request.get("_retries"):
            await _cancel_unless_failed(services, run, retried)
        if request.get("_restricted"):
            request = await _vetted(services, run, name, request)
        if request.get("_typed"):
            async with services.graphs.open(name, config_of(run, request)) as graph:
                request = await services.call(typed.request_for, graph, request)
        config, input = config_of(run, request), input_of(request)
        options.update((name, request[name]) for name in _PASSED_ON if request.get(name) is not None)
        options.update(_lease_owner=run.run_id, _answered_at=run.created_at)
        if isinstance(input, Command) and input.resume is not None:
            options["answered_by"] = run.started_by
            options["_vet_answer"] = partial(approvers.vet, request.get("_user", {}).get("fields"))
        if not (isinstance(input, Command) and is_by_id(input.resume)):
            options["_requesters"] = accepting.requesters_of(run, request)
        translator = Translator(request["stream_mode"], request.get("stream_subgraphs", False), emit)
        opening = services.graphs.open(name, config, "threads.create_run", request.get("context"))
        async with totals.counting(services, run.graph_id), AsyncExitStack() as stack:
            enter = stack.enter_async_context
            if thread_events.MODE in request["stream_mode"]:
                await enter(listening.for_the_protocol(services, run, translator, emit))
            if cut_off_text.key_of(graph := await enter(opening)):
                await enter(listening.for_the_stop_button(services, run, translator, graph, config))
            await translator.run(graph, input, config, idempotency_key=run.run_id, control=control, **options)
    except asyncio.CancelledError:
        raise
    except BaseException as error:  # this is not the main thread, so even a KeyboardInterrupt is a node's
        was_drained = isinstance(error, GraphDrained) and control.drain_requested
        if was_drained or isinstance(error, Handover) or (is_outage(services, error) and tries < most):
            raise
        return failure(services, run, error)
    return Outcome(jsonify.encode(translator.result, services.graphs.secret_keys))


async def _cancel_unless_failed(services: Services, run: Run, retried: dict[str, Any] | bool) -> None:
    """While a retry waited, its thread may have gone on: to a breakpoint, say, which the retry would pass."""
    backend = services.ledger.backend
    thread = await services.call(backend.thread, run.thread_id)
    if isinstance(retried, dict):  # a run that never got to the thread
        is_due = retried["changed_at"] == (thread.changed_at if thread and thread.status else None)
    else:
        is_due = thread is not None and thread.status == "failed"
    if not (is_due or await services.call(backend.head_of_run, run.thread_id, run.run_id)):
        await services.write(
            lambda sql: runs.change(sql, Where(run_id=run.run_id).add("cancel IS NULL"), cancel="interrupt")
        )
        raise asyncio.CancelledError


async def _vetted(services: Services, run: Run, name: str, request: dict[str, Any]) -> dict[str, Any]:
    """Once more, since the thread may have got past an approval while the run waited for its turn."""

    def vet(graph: Graph) -> dict[str, Any]:
        if services.ledger.backend.head_of_run(run.thread_id, run.run_id):
            return request  # it has begun, and only goes on
        point = rerouting.Point(services, graph, run.thread_id, request.get("checkpoint"))
        return point.vet_run(request, run.run_id)

    async with services.graphs.open(name, config_of(run, request)) as graph:
        return await services.call(vet, graph)


def is_outage(services: Services, error: BaseException) -> bool:
    """Of the server's own database, which every error of it names. What a node meets elsewhere is the node's."""
    return isinstance(error, StorageError) and error.transient and services.db.name in str(error)


def failure(services: Services, run: Run, error: BaseException) -> Outcome:
    said = f"Run {run.run_id} of {run.graph_id!r} on thread {run.thread_id!r} failed."
    log_error(services, logging.ERROR, said, error)
    described = jsonify.plain(error, services.graphs.secret_keys)
    return Outcome(jsonify.encode({"__error__": described}), described)


def log_error(services: Services, level: int, message: str, error: BaseException) -> None:
    text = "".join(traceback.format_exception(error))
    if services.graphs.secret_keys and (masked := without_inputs(text)) != text:
        log.log(level, "%s\n%s", message, masked)
    else:
        log.log(level, "%s", message, exc_info=error)


def input_of(request: dict[str, Any]) -> Any:
    if not (command := request.get("command")):
        return request.get("input")
    goto, update = command.get("goto") or [], command.get("update")
    targets = goto if isinstance(goto, list) else [goto]
    return Command(
        update=[tuple(pair) for pair in update] if isinstance(update, list) else update,
        resume=command.get("resume"),
        goto=[each if isinstance(each, str) else Send(each["node"], each.get("input")) for each in targets],
    )


def config_of(run: Run, request: dict[str, Any]) -> dict[str, Any]:
    given = request.get("config") or {}
    ids = {"run_id": run.run_id, "graph_id": run.graph_id, "assistant_id": run.assistant_id}
    user: dict[str, Any] = {"langgraph_auth_user_id": run.started_by} if run.started_by else {}
    if record := request.get("_user"):
        known = user["langgraph_auth_user"] = user_in(record)
        user.update(langgraph_auth_user_id=known.identity, langgraph_auth_permissions=known.permissions)
        user[HAS_HANDLERS] = record["has_handlers"]
    configurable = {**given.get("configurable", {}), **request.get("checkpoint", {}), **ids, **user}
    return {
        **given,
        "run_id": uuid.UUID(run.run_id),
        "configurable": {**configurable, "thread_id": run.thread_id},
        "metadata": {**given.get("metadata", {}), **run.metadata, **ids, "thread_id": run.thread_id},
    }


async def settle(
    services: Services, run: Run, outcome: Outcome | None, publish: Publish, *, attempt: int | None = None
) -> bytes | None:
    """Store how the run ended, with its webhook. `outcome` is None if it was cancelled. Returns its result.

    Where several processes attempt a run, give `attempt`: nothing is stored if a newer one has begun.
    """
    known = run if outcome else await services.read(runs.get, run.run_id)
    while known and known.is_active:
        if attempt is not None and (known.attempt != attempt or not (outcome or known.cancel)):
            return None
        if known.cancel == "rollback":
            await services.call(
                lambda: services.saver.delete_for_runs([run.run_id], thread_ids=[run.thread_id])
            )
            outcome = None
        if await _store_end(services, known, outcome, attempt):
            break
        known = await services.read(runs.get, run.run_id)
    if outcome and outcome.error:
        publish("error", jsonify.encode(outcome.error))
    return outcome.result if outcome else None


async def _store_end(services: Services, run: Run, outcome: Outcome | None, attempt: int | None) -> bool:
    """False if the stored run is no longer as `run` has it: it was cancelled since, say."""
    status, now = "interrupted" if outcome is None else "error" if outcome.error else "success", time.time()
    run = replace(run, status=status, updated_at=now)
    if status != "success":
        await services.call(
            halt, services.ledger, run.thread_id, run.run_id, "failed" if outcome else "interrupted", now
        )
    if outcome and (outcome.error or run.temporary):
        run.outcome = services.vault.close("", {"result": outcome.result.decode()})
    is_taken_back = outcome is None and await services.call(answering.take_back, services, run)
    delivery = webhooks.delivery_for(services, run, outcome.result if outcome else None)
    unchanged = Where(run_id=run.run_id, attempt=attempt).add(ACTIVE)
    unchanged.add("coalesce(cancel, '') = ?", run.cancel or "")

    def store(sql: _sql.Run) -> bool:
        if not runs.change(sql, unchanged, status=status, updated_at=now, outcome=run.outcome):
            return False
        claims = Where(thread_id=run.thread_id, run_id=run.run_id)
        if is_taken_back:
            answers.delete(sql, claims)
        else:  # a run that failed may have taken its answer
            answers.change(sql, claims, settled_at=now)
        if run.cancel == "rollback":
            runs.delete(sql, Where(run_id=run.run_id))
        if run.temporary:  # so that the sweeper removes it, if `tidy` does not get to
            thread_entries.change(
                sql, Where(thread_id=run.thread_id), expires_at=now + 60, ttl_strategy="delete"
            )
        if delivery:
            outbox.insert(sql, delivery)
        return True

    # The checkpoints are on disk. Should a power cut undo this, they give the same result after the restart.
    synced = status != "success" or delivery is not None or services.db_crashes_alone
    if stored := await services.write(store, synced=synced):
        services.metrics.runs.labels(run.graph_id, status).inc()
        services.metrics.run_seconds.labels(run.graph_id).observe(max(now - run.start_at, 0))
    return stored


async def tidy(services: Services, run: Run) -> None:
    """What can wait until the caller has its result."""
    vault = services.vault
    if vault.holds(run.run_id) or vault.holds_for(run.thread_id):
        vault.keep_only(
            run.thread_id, run.run_id, await services.read(_still_needed, services, run.thread_id)
        )
    if run.temporary:
        await erase_temporary_thread(services, run.thread_id)


def _still_needed(sql: _sql.Run, services: Services, thread_id: str) -> set[str]:
    """The runs whose credentials an answer, a timer or a retry would go on with."""
    if (thread := services.threads.get(sql, thread_id)) is None:
        return set()
    unfinished = accepting.last_begun(sql, thread_id) if thread.run_status != "done" else None
    return {run.run_id for run in (unfinished, accepting.failed_on_the_way(sql, thread)) if run}
