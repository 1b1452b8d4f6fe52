"""Retrying many failed threads, as after an outage. A retry is stored as runs that start one after another."""

import time
import uuid
from dataclasses import replace
from itertools import islice
from typing import Annotated

from fastapi import Path, Response
from pydantic import ConfigDict, Field, model_validator

from rotonda import _sql
from rotonda.server._data import jsonify
from rotonda.server._data.schema import runs
from rotonda.server._data.table import Where
from rotonda.server._http.routes.common import Call, Searcher, Writer, done, new_router
from rotonda.server._http.routes.runs import start
from rotonda.server._http.routes.threads import ThreadFilter
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import accepting, views
from rotonda.server._runs.bodies import Json

router = new_router("runs")

RetryId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_MOST = 10_000
_STAGES = {
    "pending": "waiting",
    "running": "running",
    "success": "succeeded",
    "error": "failed",
    "interrupted": "cancelled",
}


class Retry(ThreadFilter):
    """A field that is misspelt is refused, since without it more threads would match."""

    model_config = ConfigDict(extra="forbid")

    error: Annotated[str, Field(min_length=1, description="Text in the error's type or message.")] | None = (
        None
    )
    per_second: Annotated[float, Field(ge=0.001, le=10_000)] = 5
    limit: Annotated[int, Field(ge=1, le=_MOST)] = _MOST
    dry_run: bool = False

    @model_validator(mode="after")
    def _only_failed(self) -> "Retry":
        if self.values or self.status not in (None, "error"):
            raise ValueError(
                "a retry takes failed threads, and cannot choose them by values or another status"
            )
        self.status = "error"
        return self


def _failed(sql: _sql.Run, call: Call, asked: Retry) -> list[Json]:
    """Oldest first, and one more than the limit if there are more."""
    services = call.services

    def error_of(thread_id: str) -> str:
        latest = runs.select(sql, Where(thread_id=thread_id, status="error"), "updated_at DESC", 1)
        return "{error}: {message}".format(**views.run(latest[0], services.vault)["error"]) if latest else ""

    found = (
        {
            "thread_id": thread.thread_id,
            "graph_id": services.graphs.id_of(thread.graph or ""),
            "failed_at": jsonify.timestamp(thread.state_updated_at),
            "error": error,
        }
        for thread in services.threads.scan(sql, asked.where(call), asked.metadata, "state_updated_at")
        if (asked.error or "").casefold() in (error := error_of(thread.thread_id)).casefold()
    )
    return [*islice(found, asked.limit + 1)]


@router.post("/retries")
async def retry_threads(call: Searcher, body: Retry) -> Response:
    """Continue each failed thread that matches from its failed step, with the settings of its last run."""
    if body.graph_id is not None:
        call.services.graphs.check(body.graph_id, 422)
    found = await call.services.read(_failed, call, body)
    reply = {"threads": found[: body.limit], "has_more": len(found) > body.limit}
    if body.dry_run:
        return call.reply(reply)
    call.check_open_for("create_run")
    runner = replace(call, reach=call.services.policy.at_most(call.caller, "threads", "create_run"))
    retry_id, due = uuid.uuid4().hex, time.time()
    for number, thread in enumerate(found[: body.limit]):
        due = max(due, time.time())
        request = {
            "after_seconds": max(due - time.time(), 0),
            "multitask_strategy": "reject",
            "_retries": True,
        }
        try:
            run = await start(
                runner, thread["thread_id"], request, continues=True, key=f"retry {retry_id} {number}"
            )
        except Refusal as refusal:
            thread["refused"] = refusal.body["detail"]
        else:
            thread["run_id"], due = run.run_id, due + 1 / body.per_second
    return call.reply({"retry_id": retry_id, **reply})


async def _runs_of(call: Call, retry_id: str) -> Where:
    """By the index of idempotency keys."""
    prefix = str(
        accepting.Order(call.reach, None, {"_retries": True}, f"retry {retry_id} ").key
    ).removesuffix('"]')
    which = call.reach.runs().add("idempotency_key > ? AND idempotency_key < ?", prefix, prefix + "~")
    if not await call.services.read(runs.count, which):
        raise not_found("retry", retry_id)
    return which


@router.get("/retries/{retry_id}")
async def get_progress(call: Searcher, retry_id: RetryId) -> Response:
    """How many of the retry's runs are at each stage."""
    which = await _runs_of(call, retry_id)
    counts = f"SELECT status, count(*) FROM @server_runs WHERE {which} GROUP BY status"
    rows = await call.services.call(call.services.query, counts, which.values)
    found = {row[0]: row[1] for row in rows}
    return call.reply({stage: found.get(status, 0) for status, stage in _STAGES.items()})


@router.delete("/retries/{retry_id}", status_code=204)
async def stop_retry(call: Writer, retry_id: RetryId) -> Response:
    """Cancel its runs that have not begun. Their threads stay failed."""
    await accepting.cancel(
        call.services, (await _runs_of(call, retry_id)).add("status = 'pending'"), "interrupt"
    )
    return done()
