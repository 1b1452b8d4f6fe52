"""Reading and editing a thread's state."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from rotonda.errors import StorageError, ThreadBusyError
from rotonda.server._data import jsonify, threads
from rotonda.server._data.schema import runs
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._http.routes.common import Call, Reader, Writer, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import masks, rerouting, states, views
from rotonda.server._runs.bodies import AtCheckpoint, Body, Checkpoint, Command, Id, Json, Limit
from rotonda.server._runs.executing import input_of, log_error
from rotonda.types import StateUpdate

router = new_router("state")

Select = Annotated[list[str] | None, Query()]


class Update(Body):
    values: Any = None
    command: Command | None = None
    as_node: str | None = None

    def as_request(self) -> Json:
        """In the fields of a request for a run."""
        return {
            "input": self.values,
            "command": self.command and self.command.given(),
            "as_node": self.as_node,
        }


class Superstep(Body):
    updates: Annotated[list[Update], Field(min_length=1)]


class StateEdit(Update, AtCheckpoint):
    pass


class StateQuery(AtCheckpoint):
    subgraphs: bool = False
    select: list[str] | None = None


class HistoryQuery(Body):
    limit: Limit = 10
    before: str | Json | None = None
    metadata: Json | None = None
    checkpoint: Checkpoint | None = None
    select: list[str] | None = None


@contextmanager
def _as_refusal(call: Call, *kinds: type[Exception]) -> Iterator[None]:
    """What the graph makes of the caller's values is the caller's to fix."""
    try:
        yield
    except (Refusal, StorageError, ThreadBusyError):
        raise
    except kinds as error:
        log_error(call.services, logging.INFO, "A request about a thread's state was refused.", error)
        shown = jsonify.plain(error, call.services.graphs.secret_keys)
        raise Refusal(422, f"{shown['error']}: {shown['message']}") from error


async def _state(call: Call, thread_id: str, query: StateQuery) -> Response:
    thread, address = await call.thread(thread_id), query.address
    with _as_refusal(call, ValueError):
        state = await states.state_of(call.services, thread, address, query.subgraphs)
    if state.created_at is None and address.get("checkpoint_id"):
        raise not_found("checkpoint", address["checkpoint_id"])
    return call.reply(views.selected(views.state(state), query.select))


@router.get("/threads/{thread_id}/state")
async def get_state(call: Reader, thread_id: str, subgraphs: bool = False, select: Select = None) -> Response:
    return await _state(call, thread_id, StateQuery(subgraphs=subgraphs, select=select))


@router.post("/threads/{thread_id}/state/checkpoint")
async def get_state_at(call: Reader, thread_id: str, body: StateQuery) -> Response:
    return await _state(call, thread_id, body)


@router.get("/threads/{thread_id}/state/{checkpoint_id}")
async def get_state_by_id(
    call: Reader, thread_id: str, checkpoint_id: Id, subgraphs: bool = False, select: Select = None
) -> Response:
    return await _state(
        call, thread_id, StateQuery(checkpoint_id=checkpoint_id, subgraphs=subgraphs, select=select)
    )


@router.post("/threads/{thread_id}/history")
async def get_history(call: Reader, thread_id: str, body: HistoryQuery) -> Response:
    """Checkpoints, newest first."""
    thread, before = await call.thread(thread_id), body.before
    if isinstance(before, dict):  # a checkpoint, or a config around one
        inner = before.get("configurable")
        before = (inner if isinstance(inner, dict) else before).get("checkpoint_id")
    config = views.config_of(thread_id, body.checkpoint.given() if body.checkpoint else None)
    cut = views.config_of(thread_id, {"checkpoint_id": str(before)}) if before else None

    def read(graph: Any) -> Response:
        found = graph.get_state_history(config, filter=body.metadata, before=cut, limit=body.limit)
        return call.reply([views.selected(views.state(each), body.select) for each in found])

    async with states.reader_of(call.services, thread) as graph:
        with _as_refusal(call, ValueError):
            return await call.services.call(read, graph)


@router.get("/threads/{thread_id}/history")
async def get_recent_history(
    call: Reader, thread_id: str, limit: Limit = 10, before: str | None = None
) -> Response:
    return await get_history(call, thread_id, HistoryQuery(limit=limit, before=before))


@router.post("/threads/{thread_id}/state")
async def update_state(call: Writer, thread_id: str, body: StateEdit) -> Response:
    """Add a checkpoint, as if `as_node` had returned `values`. At an older checkpoint, this forks."""
    thread = await call.thread(thread_id)
    step = Superstep.model_construct(updates=[body])
    checkpoint = views.checkpoint_of(await edit(call, thread, body.address, [step])) or {}
    return call.reply({**checkpoint, "checkpoint": checkpoint, "configurable": checkpoint})


async def _unmasked(call: Call, thread: ThreadView, address: Json, update: Update) -> Json:
    request = update.as_request()
    if not masks.has_mask(request):
        return request
    return await masks.restore_request(call.services, thread, {**request, "checkpoint": address})


async def edit(call: Call, thread: ThreadView, address: Json, supersteps: Sequence[Superstep]) -> Json:
    services, thread_id, graph_id = call.services, thread.thread_id, states.graph_id_of(thread)
    if not graph_id:
        raise Refusal(
            422, f"Thread {thread_id!r} has no graph yet. Run one, or put graph_id in its metadata."
        )
    services.graphs.check_stored(graph_id)
    if await services.read(runs.count, Where(thread_id=thread_id, status="running")):
        raise Refusal(409, f"Thread {thread_id!r} is being run. Wait for that run, or cancel it.")
    asked = []
    for step in supersteps:  # Python 3.10 cannot await in a nested comprehension
        asked.append([await _unmasked(call, thread, address, each) for each in step.updates])
    by = {"metadata": {"edited_by": call.caller.identity}}
    async with services.graphs.open(
        graph_id, views.config_of(thread_id, address) | by, "threads.update"
    ) as graph:
        if call.reach.restricted:
            point = await services.call(rerouting.Point, services, graph, thread_id, address)
            asked, address = await services.call(point.vet_edit, asked)
        updates = [[StateUpdate(input_of(each), each["as_node"]) for each in step] for step in asked]
        with _as_refusal(call, Exception):
            saved = await graph.abulk_update_state(views.config_of(thread_id, address) | by, updates)
    await services.write(lambda sql: threads.touch(sql, thread, {}), synced=False)
    await services.dispatcher.thread_changed(thread_id)
    return saved
