"""The activities behind `run_graph`, and the way to tell its callers that their thread may have ended."""

from __future__ import annotations

import json
from typing import Any

from temporalio.exceptions import ApplicationError

from rotonda._sql import to_text
from rotonda.fleet._client import start_run
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._workflows import CALL
from rotonda.server._runs import ACTIVE, Refusal, Services, Where, accepting, jsonify, runs, states, views

_LARGEST_RESULT = 2_000_000  # Temporal refuses a payload of 2 MiB

_ADD = "INSERT INTO @fleet_callers VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
_WAITING = "SELECT key FROM @fleet_callers WHERE thread_id = ?"
_RUN = "SELECT run_id FROM @fleet_callers WHERE thread_id = ? AND key = ?"
_REMOVE = "DELETE FROM @fleet_callers WHERE thread_id = ? AND key = ?"

Call = dict[str, Any]


async def store(services: Services, call: Call) -> None:
    try:
        run = await start_run(services, call["thread_id"], call["body"], f"workflow {call['key']}")
    except (ValueError, Refusal) as error:
        is_final = not (isinstance(error, Refusal) and error.status == 429)
        raise ApplicationError(str(error), type=type(error).__name__, non_retryable=is_final) from None
    await services.call(services.db.write, [(_ADD, [(*_row(call), run.run_id)])])


async def ending(services: Services, call: Call) -> dict[str, Any] | None:
    """The thread's final values, or its error and message. None while it runs or is paused."""
    if found := await _ending(services, call["thread_id"]):
        await services.call(services.db.write, [(_REMOVE, [_row(call)])])
    return found


async def withdraw(services: Services, call: Call) -> None:
    """Cancel the caller's run or, if that has paused, whatever has gone on with its thread since."""
    for (run_id,) in await services.call(services.query, _RUN, _row(call)):
        if not await accepting.cancel(services, Where(run_id=run_id), "interrupt"):
            await accepting.cancel(services, Where(thread_id=call["thread_id"]), "interrupt")
    await services.call(services.db.write, [(_REMOVE, [_row(call)])])


async def nudge(services: Services, temporal: Temporal, thread_id: str) -> None:
    for (key,) in await services.call(services.query, _WAITING, [to_text(thread_id)]):
        await temporal.nudge_if_open(CALL, key)


def _row(call: Call) -> tuple[str, str]:
    return to_text(call["thread_id"]), call["key"]


async def _ending(services: Services, thread_id: str) -> dict[str, Any] | None:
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
        state = await states.state_of(services, thread)
        values = json.loads(jsonify.encode(state.values, services.graphs.secret_keys))
        if len(json.dumps(values, separators=(",", ":"))) <= _LARGEST_RESULT:  # as Temporal will write it
            return {"values": values}
        return _failure(
            "ResultTooLarge", f"Thread {thread_id!r} is done, with more state than Temporal takes."
        )
    if error := views.run(run, services.vault)["error"]:
        return _failure(error["error"], error["message"][:10_000])
    return _failure("RunCancelled", f"Thread {thread_id!r} was stopped before it was done.")


def _failure(kind: str, message: str) -> dict[str, Any]:
    return {"error": kind, "message": message}
