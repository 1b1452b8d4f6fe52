"""Following runs that were started earlier, or by someone else."""

import asyncio
import re
import time
from collections.abc import AsyncGenerator
from typing import Annotated
from urllib.parse import quote

from fastapi import Header, Query, Response

from rotonda.server._data import jsonify
from rotonda.server._data.schema import ACTIVE, Run, runs
from rotonda.server._http.routes import following
from rotonda.server._http.routes.common import Call, Reader, new_router
from rotonda.server._problems import Refusal, stopping
from rotonda.server._runs import states, views
from rotonda.server._runs.bodies import Id
from rotonda.server._runs.dispatch import FROM_THE_START, Event
from rotonda.server._runs.run_events import events_of
from rotonda.server._runs.stream_modes import EAGER_TASKS

router = new_router("runs")

Modes = Annotated[list[str] | None, Query()]
LastEventId = Annotated[str | None, Header()]

_THREAD_MODES = ("run_modes", "lifecycle", "state_update", EAGER_TASKS)


def _names(given: list[str] | None) -> list[str]:
    """One client repeats the parameter, and another sends a JSON list."""
    return re.findall(r"[\w-]+", " ".join(given or ()))


@router.get("/threads/{thread_id}/runs/{run_id}/join")
async def join_run(call: Reader, thread_id: str, run_id: Id) -> Response:
    """Wait for a run to end, and answer with its final state."""
    return await following.result(call, await call.run(thread_id, run_id))


@router.get("/threads/{thread_id}/runs/{run_id}/stream")
async def join_run_stream(
    call: Reader,
    thread_id: str,
    run_id: Id,
    cancel_on_disconnect: bool = False,
    stream_mode: Modes = None,
    last_event_id: LastEventId = None,
) -> Response:
    """A run's events from now on, or after `Last-Event-ID`; `-1` is its start."""
    if cancel_on_disconnect:
        await (await call.to_thread("update", thread_id)).run(thread_id, run_id)
    run = await call.run(thread_id, run_id)
    return following.stream(call, run, last_event_id, cancel_on_disconnect, _names(stream_mode))


@router.get("/threads/{thread_id}/stream")
async def join_thread_stream(
    call: Reader, thread_id: str, stream_mode: Modes = None, last_event_id: LastEventId = None
) -> Response:
    """The events of the thread's active and future runs. It breaks off when the server stops.

    With `eager_tasks` beside `run_modes`, an eager run that does not stream `tasks` has those events too,
    with only their `id` and `name`, and a null `result` at the end.
    """
    await call.thread(thread_id)
    modes = _names(stream_mode) or ["run_modes"]
    if unknown := [mode for mode in modes if mode not in _THREAD_MODES]:
        raise Refusal(
            422, f"A thread's stream has no mode {unknown[0]!r}. It has {', '.join(_THREAD_MODES)}."
        )
    location = {"Location": following.with_modes(f"/threads/{quote(thread_id, safe='')}/stream", modes)}
    return following.event_stream(call, _thread_events(call, thread_id, modes, last_event_id), location)


async def _thread_events(
    call: Call, thread_id: str, modes: list[str], last_event_id: str | None
) -> AsyncGenerator[list[Event], None]:
    services, since, beat_at = call.services, time.time(), 0.0
    run_id, _, after = (last_event_id or "").partition("/")
    if (left := await services.read(runs.get, run_id)) and left.thread_id == thread_id:
        since = left.updated_at
    followed: set[str] = set()
    while not services.stopping:
        await call.thread(thread_id)
        due = call.reach.runs(thread_id=thread_id).add("start_at <= ?", time.time())
        found = await services.read(runs.select, due.add(f"({ACTIVE} OR updated_at >= ?)", since), "start_at")
        if run := next((each for each in found if each.run_id not in followed), None):
            followed.add(run.run_id)
            async for batch in _run_events(
                call, run, modes, after if run.run_id == run_id else FROM_THE_START
            ):
                yield batch
            continue
        if time.monotonic() >= beat_at:
            beat_at = time.monotonic() + services.settings.heartbeat_seconds
            yield []
        await asyncio.sleep(services.settings.poll_seconds / 2)
    raise stopping()


async def _run_events(
    call: Call, run: Run, modes: list[str], after: str
) -> AsyncGenerator[list[Event], None]:
    services = call.services
    if services.read_only or after == "done":
        return
    async for batch in events_of(services, run, after, EAGER_TASKS in modes):
        wanted = (
            each
            for each in batch
            if "run_modes" in modes or ("lifecycle" in modes and each.name == "metadata")
        )
        yield [event._replace(id=event.id and f"{run.run_id}/{event.id}") for event in wanted]
    if services.stopping:
        return
    if "state_update" in modes:
        state = views.state(await states.state_of(services, await call.thread(run.thread_id)))
        yield [Event("state_update", jsonify.encode(state, services.graphs.secret_keys))]
    if modes != ["state_update"]:
        yield [
            Event(
                "metadata", jsonify.encode({"status": "run_done", "run_id": run.run_id}), f"{run.run_id}/done"
            )
        ]
