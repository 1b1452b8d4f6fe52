"""Runs on a schedule."""

import time
import uuid
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Literal

from fastapi import Response
from msgspec.structs import asdict
from pydantic import Field

from rotonda.server._data.schema import Cron, crons
from rotonda.server._data.table import Where
from rotonda.server._http.routes import granting
from rotonda.server._http.routes.common import Call, done, needs, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import masks, priorities, schedules, views, webhooks
from rotonda.server._runs.accepting import Grant
from rotonda.server._runs.assistant_lookup import assistant_for_run, default_assistant_id
from rotonda.server._runs.bodies import Body, Id, Json, Page, RunSettings

router = new_router("crons")

Creator = Annotated[Call, needs("crons", "create")]
Reader = Annotated[Call, needs("crons", "read")]
Searcher = Annotated[Call, needs("crons", "search")]
Writer = Annotated[Call, needs("crons", "update")]
Deleter = Annotated[Call, needs("crons", "delete")]
Schedule = Annotated[str, Field(max_length=256)]

_LAST_DATE = 250_000_000_000  # in the year 9892, so that every time zone can show it


class CronPatch(RunSettings):
    schedule: Schedule | None = None
    timezone: Annotated[str, Field(max_length=64)] | None = None
    end_time: datetime | None = Field(None, description="Without an offset, it is in the cron's time zone.")
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] = "delete"


class CronCreate(CronPatch):
    assistant_id: Id
    schedule: Schedule


class CronFilter(Body):
    assistant_id: str | None = None
    thread_id: str | None = None
    enabled: bool | None = None
    metadata: Json = {}

    def where(self, call: Call) -> Where:
        name, graphs = self.assistant_id, call.services.graphs
        assistant_id = default_assistant_id(graphs.id_of(name)) if name and name in graphs else name
        return call.reach.where(assistant_id=assistant_id, thread_id=self.thread_id, enabled=self.enabled)


class CronSearch(CronFilter, Page):
    sort_by: Literal[
        "cron_id", "assistant_id", "thread_id", "created_at", "updated_at", "next_run_date", "end_time"
    ] = "created_at"


def _apply(call: Call, cron: Cron, body: CronPatch, request: Json, grant: Grant) -> None:
    given = {**body.given(), **grant.changes}
    given["metadata"] = {**given.get("metadata", {}), **grant.thread_metadata}
    given = masks.restored_settings(call.services, given, {**request, "metadata": cron.metadata})
    priorities.check(body.metadata, call.reach.restricted)
    if body.webhook:
        webhooks.check_url(call.services.settings, body.webhook)
    for name in ("schedule", "timezone", "enabled"):
        setattr(cron, name, given.pop(name, getattr(cron, name)))
    if "end_time" in given:
        end = body.end_time if given.pop("end_time") else None
        cron.end_time = end.replace(tzinfo=end.tzinfo or schedules.zone_of(cron)).timestamp() if end else None
        if not 0 <= (cron.end_time or 0) < _LAST_DATE:
            raise Refusal(422, "end_time must be after 1970, and before the year 9892.")
    if "on_run_completed" in given:
        given["on_completion"] = given.pop("on_run_completed")
    cron.metadata, cron.updated_at = {**cron.metadata, **given.pop("metadata", {})}, time.time()
    cron.next_run_date = schedules.next_date(cron, cron.updated_at)
    cron.request = call.services.vault.close(
        cron.cron_id, {**request, **given, "assistant_id": cron.assistant_id}
    )


async def _create(call: Call, thread_id: str | None, body: CronCreate) -> Response:
    services, now = call.services, time.time()
    reach, grant = await granting.ask(call, thread_id, body.given())
    if thread_id is not None:
        await replace(call, reach=reach).thread(thread_id)
    assistant = await services.read(assistant_for_run, services, grant.assistants or reach, body.assistant_id)
    cron = Cron(
        str(uuid.uuid4()),
        assistant.assistant_id,
        thread_id,
        call.reach.identity,
        "",
        None,
        True,
        None,
        None,
        {},
        "",
        now,
        now,
    )
    _apply(call, cron, body, {}, grant)
    await services.write(lambda sql: crons.insert(sql, cron))
    return call.reply(views.cron(cron, services.vault))


async def _find(call: Call, cron_id: str) -> Cron:
    for cron in await call.services.read(crons.select, call.reach.where(cron_id=cron_id)):
        return cron
    raise not_found("cron", cron_id)


@router.post("/runs/crons")
async def create_cron(call: Creator, body: CronCreate) -> Response:
    """Each run gets a thread of its own."""
    return await _create(call, None, body)


@router.post("/threads/{thread_id}/runs/crons")
async def create_thread_cron(call: Creator, thread_id: str, body: CronCreate) -> Response:
    return await _create(call, thread_id, body)


@router.post("/runs/crons/search")
async def search_crons(call: Searcher, body: CronSearch) -> Response:
    page = body.order, body.limit + 1, body.offset
    found = await call.services.read(crons.search, body.where(call), body.metadata, *page)
    return call.page([views.cron(each, call.services.vault) for each in found], body)


@router.post("/runs/crons/count")
async def count_crons(call: Searcher, body: CronFilter) -> Response:
    return call.reply(await call.services.read(crons.count, body.where(call), body.metadata))


@router.get("/runs/crons/{cron_id}")
async def get_cron(call: Reader, cron_id: Id) -> Response:
    return call.reply(views.cron(await _find(call, cron_id), call.services.vault))


@router.patch("/runs/crons/{cron_id}")
async def update_cron(call: Writer, cron_id: Id, body: CronPatch) -> Response:
    cron = await _find(call, cron_id)
    request = call.services.vault.open(cron_id, cron.request)
    reach, grant = await granting.ask(
        call, cron.thread_id, {**request, "metadata": cron.metadata, **body.given()}
    )
    if cron.thread_id is not None:
        await replace(call, reach=reach).thread(cron.thread_id)
    if has_input := body.model_fields_set & {"input", "config", "context"}:
        request["_requesters"] = sorted({call.caller.identity, *request.get("_requesters", ())})
    is_steered = has_input and call.caller.role != "admin"
    if call.caller.identity != cron.owner and not is_steered:  # it goes on acting for whoever made it
        grant.changes = {"metadata": grant.changes.get("metadata", body.metadata)}
    _apply(call, cron, body, request, grant)
    await call.services.write(lambda sql: crons.update(sql, Where(cron_id=cron_id), **asdict(cron)))
    return call.reply(views.cron(cron, call.services.vault))


@router.delete("/runs/crons/{cron_id}", status_code=204)
async def delete_cron(call: Deleter, cron_id: Id) -> Response:
    await _find(call, cron_id)
    await call.services.write(lambda sql: crons.delete(sql, Where(cron_id=cron_id)))
    call.services.vault.forget(cron_id)
    return done()
