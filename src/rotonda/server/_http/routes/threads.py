"""Creating, finding, changing, copying and deleting threads."""

import re
import uuid
from collections.abc import AsyncIterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, Literal

from fastapi import Header, Response
from pydantic import AwareDatetime, Field

from rotonda.server._data import jsonify, threads
from rotonda.server._data.schema import thread_entries
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import replies
from rotonda.server._http.routes.common import (
    Call,
    Deleter,
    Reader,
    Searcher,
    Writer,
    done,
    needs,
    new_router,
)
from rotonda.server._http.routes.declaring import metadata_in
from rotonda.server._http.routes.state import Superstep, edit
from rotonda.server._problems import Refusal
from rotonda.server._runs import masks, rerouting, states
from rotonda.server._runs.bodies import MAX_PAGE, Body, Id, IfExists, Json, Minutes, Page
from rotonda.server._runs.removal import erase_thread, prune_thread, remove_thread
from rotonda.server._runs.services import Services

router = new_router("threads")

Creator = Annotated[Call, needs("threads", "create")]
Strategy = Literal["delete", "keep_latest"]
Ids = Annotated[list[str], Field(max_length=MAX_PAGE)]


class TimeToLive(Body):
    ttl: Minutes
    strategy: Strategy = "delete"


class ThreadPatch(Body):
    metadata: Json = {}
    ttl: TimeToLive | None = None


class ThreadCreate(ThreadPatch):
    thread_id: Id | None = None
    if_exists: IfExists = "raise"
    supersteps: Annotated[list[Superstep], Field(max_length=MAX_PAGE)] = []


class ThreadFilter(Body):
    metadata: Json = {}
    values: Json = {}
    ids: Ids | None = None
    id_contains: Annotated[str | None, Field(max_length=256, description="In upper or lower case.")] = None
    metadata_text: dict[str, str] = Field({}, description="Values as they read, whatever their type or case.")
    status: Literal["idle", "busy", "interrupted", "error"] | None = None
    graph_id: str | None = None
    updated_after: AwareDatetime | None = None
    updated_before: AwareDatetime | None = None

    def where(self, call: Call) -> Where:
        where = call.reach.where(status=self.status)
        if self.graph_id is not None:
            where.among("graph", call.services.graphs.names_of(self.graph_id))
        for sign, moment in ((">=", self.updated_after), ("<", self.updated_before)):
            if moment:
                where.add(f"updated_at {sign} ?", moment.timestamp())
        if self.id_contains:
            where.has_text("thread_id", self.id_contains)
        return where if self.ids is None else where.among("thread_id", self.ids)

    @property
    def wanted(self) -> Json:
        """For `jsonify.contains`."""
        return {
            key: partial(jsonify.reads_as, text) for key, text in self.metadata_text.items()
        } | self.metadata


class ThreadSearch(ThreadFilter, Page):
    sort_by: Literal["thread_id", "status", "created_at", "updated_at", "state_updated_at"] = "created_at"
    extract: Annotated[dict[str, str], Field(max_length=10)] = {}


class ThreadPrune(Body):
    thread_ids: Ids
    strategy: Strategy = "delete"


async def view_of(services: Services, thread: ThreadView, with_state: bool = True) -> Json:
    times = ("created_at", "updated_at", "state_updated_at", "wake_at")
    view: Json = {name: jsonify.timestamp(getattr(thread, name)) for name in times}
    view.update(thread_id=thread.thread_id, status=thread.status, metadata=thread.metadata, config={})
    graph_id = services.graphs.id_of(states.graph_id_of(thread))
    view.update(owner=thread.owner, graph_id=graph_id or None, values=None, interrupts={})
    if thread.ttl_minutes:
        expires_at = jsonify.timestamp(thread.expires_at)
        view["ttl"] = {
            "strategy": thread.ttl_strategy,
            "ttl_minutes": thread.ttl_minutes,
            "expires_at": expires_at,
        }
    if with_state and thread.run_status:
        state = await states.state_of(services, thread)
        view["values"] = state.values
        view["interrupts"] = {task.id: task.interrupts for task in state.tasks if task.interrupts}
    return view


async def _reply(call: Call, thread_id: str) -> Response:
    return call.reply(await view_of(call.services, await call.thread(thread_id)))


async def _reply_as_stored(call: Call, thread_id: str) -> Response:
    """For a thread that this request has written, after which it may no longer pass the filter."""
    return await _reply(replace(call, reach=replace(call.reach, filter=None)), thread_id)


async def _add(call: Call, thread_id: str, body: ThreadPatch) -> ThreadView | None:
    """None if the id is taken."""
    services = call.services
    ttl = body.ttl and {"default_ttl": body.ttl.ttl, "strategy": body.ttl.strategy}
    entry = threads.new_entry(
        thread_id, call.reach.identity, body.metadata, ttl or services.settings.thread_ttl
    )
    return await services.write(
        lambda sql: (
            None
            if services.threads.get(sql, thread_id) or not thread_entries.insert(sql, entry)
            else services.threads.get(sql, thread_id)
        )
    )


@router.post("/threads", response_model=replies.Thread)
async def create_thread(call: Creator, body: ThreadCreate) -> Response:
    thread_id = body.thread_id or str(uuid.uuid4())
    if (thread := await _add(call, thread_id, body)) is None:
        if body.if_exists == "raise":
            raise Refusal(409, f"Thread {thread_id!r} exists already.")
        return await _reply(await call.to_thread("read", thread_id), thread_id)
    if not body.supersteps:
        return call.reply(await view_of(call.services, thread))
    try:
        await edit(call, thread, {}, body.supersteps)
    except Refusal:
        await erase_thread(call.services, thread_id)
        raise
    return await _reply_as_stored(call, thread_id)


async def _with_values(call: Call, body: ThreadFilter, order: str = "") -> AsyncIterator[Json]:
    """State is not indexed, so each candidate is read. It is compared as masked, so no secret can be guessed."""
    services = call.services
    candidates = services.threads.scan(services.query, body.where(call), body.wanted, order)
    while thread := await services.call(next, candidates, None):
        view = await view_of(services, thread)
        if jsonify.contains(jsonify.plain(view["values"], services.graphs.secret_keys), body.values):
            yield view


@router.post("/threads/search", response_model=list[replies.Thread])
async def search_threads(call: Searcher, body: ThreadSearch) -> Response:
    """A `select` without `values` and `interrupts` reads no checkpoints, and is much faster."""
    services, views = call.services, []
    if body.values:
        skip = body.offset
        async for view in _with_values(call, body, body.order):
            views += [view] if (skip := skip - 1) < 0 else []
            if len(views) > body.limit:
                break
    else:
        page = body.order, body.limit + 1, body.offset
        found = await services.read(services.threads.search, body.where(call), body.wanted, *page)
        wanted = [*(body.select or ["values"]), *body.extract.values()]
        with_state = any(name.startswith(("values", "interrupts")) for name in wanted)
        views = [await view_of(services, thread, with_state) for thread in found]
    if body.extract:
        body.select = body.select and [*body.select, "extracted"]
        for view in views:
            masked = jsonify.plain(view, services.graphs.secret_keys)
            view["extracted"] = {alias: _at_path(masked, path) for alias, path in body.extract.items()}
    return call.page(views, body)


def _at_path(value: Any, path: str) -> Any:
    """`values.messages[-1].content`"""
    try:
        for step in re.findall(r"[^.\[\]]+", path):
            value = value[int(step)] if isinstance(value, list) else value[step]
    except (LookupError, TypeError, ValueError):
        return None
    return value


@router.post("/threads/count", response_model=int)
async def count_threads(call: Searcher, body: ThreadFilter) -> Response:
    if body.values:
        return call.reply(sum([1 async for _ in _with_values(call, body)]))
    return call.reply(await call.services.read(call.services.threads.count, body.where(call), body.wanted))


@router.post("/threads/prune")
async def prune_threads(call: Deleter, body: ThreadPrune) -> Response:
    where = call.reach.where().among("thread_id", body.thread_ids)
    found = await call.services.read(call.services.threads.select, where)
    for thread in found:
        if body.strategy == "delete":
            await remove_thread(call.services, thread.thread_id)
        elif thread.status == "busy":
            raise Refusal(409, f"Thread {thread.thread_id!r} has a run. Prune it when that has ended.")
        else:
            await prune_thread(call.services, thread.thread_id, body.strategy)
    return call.reply({"pruned_count": len(found)})


@router.get("/threads/{thread_id}", response_model=replies.Thread)
async def get_thread(call: Reader, thread_id: str) -> Response:
    return await _reply(call, thread_id)


@router.patch("/threads/{thread_id}")
async def update_thread(
    call: Writer, thread_id: str, body: ThreadPatch, prefer: Annotated[str, Header()] = ""
) -> Response:
    thread = await call.thread(thread_id)
    ttl = {"ttl_minutes": body.ttl.ttl, "ttl_strategy": body.ttl.strategy} if body.ttl else {}
    metadata = masks.restored(call.services, body.metadata, thread.metadata)
    await call.services.write(lambda sql: threads.touch(sql, thread, metadata, **ttl))
    return done() if "return=minimal" in prefer else await _reply_as_stored(call, thread_id)


@router.post("/threads/{thread_id}/copy")
async def copy_thread(call: Reader, thread_id: str) -> Response:
    twin = str(uuid.uuid4())
    call.services.policy.at_most(call.caller, "threads", "create")
    thread = await call.thread(thread_id)
    value = {"thread_id": uuid.UUID(twin), "metadata": {**thread.metadata}, "if_exists": "raise"}
    call = await call.to("threads", "create", value)
    if call.reach.restricted:
        async with states.reader_of(call.services, thread) as graph:
            await call.services.call(
                lambda: rerouting.Point(call.services, graph, thread_id, None).vet_copy()
            )
    await _add(call, twin, ThreadPatch(metadata=metadata_in(value)))
    if thread.run_status:
        await call.services.call(call.services.saver.copy_thread, thread_id, twin)
        await call.services.dispatcher.thread_changed(twin)
    return await _reply_as_stored(call, twin)


@router.delete("/threads/{thread_id}", status_code=204)
async def delete_thread(call: Deleter, thread_id: str) -> Response:
    """Cancel the thread's runs, and remove it with them, its checkpoints and its crons."""
    await call.thread(thread_id)
    await remove_thread(call.services, thread_id)
    return done()
