"""Retrying many failed threads, as after an outage. A retry is stored as runs that start one after another."""

import time
import uuid
from dataclasses import replace
from itertools import islice
from typing import Annotated, NamedTuple

from fastapi import Path, Response
from pydantic import ConfigDict, Field, model_validator

from rotonda import _sql
from rotonda.server._data import jsonify
from rotonda.server._data.schema import runs
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._http.routes.common import Call, Searcher, Writer, done, new_router
from rotonda.server._http.routes.runs import start
from rotonda.server._http.routes.threads import ThreadFilter
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import accepting, views
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.services import Services

router = new_router("runs")

RetryId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_MOST = 10_000
_MAY_HAVE_FAILED = f"""(status = 'error' OR (status <> 'busy' AND EXISTS (
    SELECT 1 FROM @server_runs WHERE thread_id = threads.thread_id AND {accepting.FAILED_ON_THE_WAY})))"""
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
        return self


class _Failed(NamedTuple):
    shown: Json
    how: Json | bool  # what its retry repeats, or True if that goes on from the failed step


def _failed(sql: _sql.Run, call: Call, asked: Retry) -> list[_Failed]:
    """Oldest first, and one more than the limit if there are more."""
    services = call.services
    # The graph is compared below, since a thread that no run has got to has none.
    where = asked.model_copy(update={"graph_id": None, "status": None}).where(call).add(_MAY_HAVE_FAILED)
    candidates = services.threads.scan(sql, where, asked.metadata, "coalesce(state_updated_at, updated_at)")
    found = (
        each
        for each in (_failure_of(sql, services, thread) for thread in candidates)
        if each
        and (asked.graph_id is None or services.graphs.id_of(asked.graph_id) == each.shown["graph_id"])
        and (asked.error or "").casefold() in each.shown["error"].casefold()
    )
    return [*islice(found, asked.limit + 1)]


def _failure_of(sql: _sql.Run, services: Services, thread: ThreadView) -> _Failed | None:
    """An answer that did not get to its thread is not repeated: its question waits again."""
    how: Json | bool
    if thread.status == "error":
        latest = runs.select(sql, Where(thread_id=thread.thread_id, status="error"), "updated_at DESC", 1)
        run, graph, at, how = next(iter(latest), None), thread.graph or "", thread.state_updated_at, True
    elif (run := accepting.failed_on_the_way(sql, thread)) and not services.vault.show(run.request).get(
        "command"
    ):
        graph, at = run.graph_id, run.updated_at
        how = {"run_id": run.run_id, "changed_at": thread.state_updated_at}
    else:
        return None
    shown = {
        "thread_id": thread.thread_id,
        "graph_id": services.graphs.id_of(graph),
        "failed_at": jsonify.timestamp(at),
        "error": "{error}: {message}".format(**views.run(run, services.vault)["error"]) if run else "",
    }
    return _Failed(shown, how)


@router.post("/retries")
async def retry_threads(call: Searcher, body: Retry) -> Response:
    """Continue each failed thread that matches from its failed step, with the settings of its last run."""
    if body.graph_id is not None:
        call.services.graphs.check(body.graph_id, 422)
    found = await call.services.read(_failed, call, body)
    reply = {"threads": [each.shown for each in found[: body.limit]], "has_more": len(found) > body.limit}
    if body.dry_run:
        return call.reply(reply)
    call.check_open_for("create_run")
    runner = replace(call, reach=call.services.policy.at_most(call.caller, "threads", "create_run"))
    retry_id, due = uuid.uuid4().hex, time.time()
    for number, (thread, how) in enumerate(found[: body.limit]):
        due = max(due, time.time())
        request = {
            "after_seconds": max(due - time.time(), 0),
            "multitask_strategy": "reject",
            "_retries": how,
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
