"""A run's events in the stream modes, for the routes that stream runs and threads.

Those of a run that speaks the thread protocol are translated as they are read, so that none is kept twice.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import Any

import msgspec

from rotonda.constants import INTERRUPT
from rotonda.server._data.schema import Run
from rotonda.server._runs.dispatch import Event
from rotonda.server._runs.services import Services
from rotonda.server._runs.stream_modes import EAGER_TASKS
from rotonda.server._runs.subscription import Heading, heading_of
from rotonda.server._runs.thread_events import MODE, PAUSED


async def events_of(
    services: Services, run: Run, after: str | None, eager_tasks: bool = False
) -> AsyncIterator[list[Event]]:
    """An empty list is a heartbeat."""
    async for batch in services.dispatcher.events(run, after, services.settings.heartbeat_seconds):
        yield [event for each in batch if (event := _in_a_mode(each, eager_tasks))]


def _in_a_mode(event: Event, eager_tasks: bool) -> Event | None:
    if event.name.startswith(EAGER_TASKS):
        return event._replace(name=event.name.replace(EAGER_TASKS, "tasks", 1)) if eager_tasks else None
    if event.name != MODE:
        return None if event.name == PAUSED else event
    if (found := _translated(heading := heading_of(event.data))) is None:
        return None
    return Event("|".join([found[0], *heading.params.namespace]), msgspec.json.encode(found[1]), event.id)


def _translated(event: Heading) -> tuple[str, Any] | None:
    """Of a message, only its text is streamed. The rest comes with the values."""
    method, params = event.method, event.params
    if method in ("values", "tasks", "tools"):
        return method, params.data
    data = msgspec.json.decode(params.data)
    if method == "updates":
        return method, {data["node"]: data["values"]}
    if method == "input.requested":
        return "updates", {INTERRUPT: [{"id": data["interrupt_id"], "value": data["payload"]}]}
    if method == "custom":
        return method, data if "name" in data else data["payload"]
    if method == "messages" and (text := data.get("delta", {}).get("text")):
        chunk = {"type": "AIMessageChunk", "id": params.message_id, "content": text}
        return method, [chunk, {"langgraph_node": params.node, "langgraph_checkpoint_ns": params.task}]
    return None
