"""Users' workflows that wait in `run_graph`. Their activity stays open, and holds no worker."""

from __future__ import annotations

import json
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError, RPCStatusCode

from rotonda._sql import to_text
from rotonda.fleet._client import start_run
from rotonda.fleet._temporal import Temporal
from rotonda.server import _json, _states, _views
from rotonda.server._data.schema import ACTIVE, runs
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal
from rotonda.server._services import Services

_LARGEST_RESULT = 2_000_000  # Temporal refuses a payload of 2 MiB

_ADD = """
    INSERT INTO @fleet_callers VALUES (?, ?, ?)
    ON CONFLICT (thread_id, run_id) DO UPDATE SET task_token = excluded.task_token"""
_WAITING = "SELECT task_token FROM @fleet_callers WHERE thread_id = ?"
_REMOVE = "DELETE FROM @fleet_callers WHERE thread_id = ? AND task_token = ?"


async def call(services: Services, temporal: Temporal, request: dict[str, Any]) -> None:
    thread_id = request["thread_id"]
    try:
        run = await start_run(services, thread_id, request["body"], f"workflow {request['key']}")
    except (ValueError, Refusal) as error:
        is_final = not (isinstance(error, Refusal) and error.status == 429)
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=is_final) from None
    row = [to_text(thread_id), run.run_id, activity.info().task_token]
    await services.write(lambda sql: sql(_ADD, row))
    await answer(services, temporal, thread_id)  # it may have ended already
    activity.raise_complete_async()


async def answer(services: Services, temporal: Temporal, thread_id: str) -> None:
    """Give those who wait for this thread its result, if it has one."""
    waiting = await services.call(services.query, _WAITING, [to_text(thread_id)])
    if not waiting or (ending := await _ending(services, thread_id)) is None:
        return
    for (token,) in waiting:
        caller = temporal.client.get_async_activity_handle(task_token=bytes(token))
        try:
            await (caller.complete(json.loads(ending)) if isinstance(ending, bytes) else caller.fail(ending))
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:  # else it has left, or is about to ask again
                raise
    await services.call(services.db.write, [(_REMOVE, [(to_text(thread_id), token) for (token,) in waiting])])


async def _ending(services: Services, thread_id: str) -> bytes | ApplicationError | None:
    found = await services.read(
        runs.select, Where(thread_id=thread_id), f"({ACTIVE}) DESC, updated_at DESC", 1
    )
    thread = await services.read(services.threads.get, thread_id)
    if not (found and thread):
        return _failure("RunCancelled", f"Thread {thread_id!r} was deleted, or its run rolled back.")
    [run] = found
    if run.is_active or thread.status in ("busy", "interrupted"):
        return None
    if thread.run_status == "done" and (
        run.status == "success" or (thread.state_updated_at or 0) > run.updated_at
    ):
        values = _json.encode((await _states.state_of(services, thread)).values, services.graphs.secret_keys)
        if len(json.dumps(json.loads(values), separators=(",", ":"))) <= _LARGEST_RESULT:
            return values
        return _failure(
            "ResultTooLarge", f"Thread {thread_id!r} is done, with more state than Temporal takes."
        )
    if error := _views.run(run, services.vault)["error"]:
        return _failure(error["error"], error["message"][:10_000])
    return _failure("RunCancelled", f"Thread {thread_id!r} was stopped before it was done.")


def _failure(kind: str, message: str) -> ApplicationError:
    return ApplicationError(message, type=kind, non_retryable=True)
