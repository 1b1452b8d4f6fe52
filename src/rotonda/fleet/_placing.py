"""Nodes with `queue=`, as their run sees them: the call and its reply go through a table.

So a fan-out adds nothing to the run's history.
"""

from __future__ import annotations

import asyncio
import base64
from dataclasses import dataclass
from typing import Any

from rotonda._codec import encode, encode_as
from rotonda.engine.drivers import Action
from rotonda.engine.placing import take, ticket
from rotonda.engine.task import Task
from rotonda.errors import GraphDrained
from rotonda.fleet import _events
from rotonda.fleet._carriers import Call, Outbox
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._watch import CALLS, Watch
from rotonda.server._runs import Services

_POLL_SECONDS = 0.02

_REPLY = "SELECT reply FROM @fleet_nodes WHERE id = ? AND reply IS NOT NULL"


@dataclass
class Mail:
    """What the two sides of one call store for each other, encoded and encrypted as checkpoints are."""

    services: Services
    thread_id: str
    call_id: str

    def close(self, payload: bytes) -> bytes:
        return self.services.ledger.frames(self.thread_id).close(payload, self.call_id.encode())

    def open(self, frame: bytes) -> Any:
        frames = self.services.ledger.frames(self.thread_id)
        return frames.decode(frames.open(frame, self.call_id.encode()), lenient=False)

    def reply(self) -> dict[str, Any] | None:
        return next((self.open(frame) for (frame,) in self.services.query(_REPLY, [self.call_id])), None)

    def close_event(self, data: Any) -> bytes:
        return base64.b64encode(self.close(encode(data)))

    def open_event(self, data: bytes) -> Any:
        return self.open(base64.b64decode(data))


class Placement:
    """How a worker's runs reach the nodes that belong elsewhere."""

    def __init__(self, services: Services, temporal: Temporal) -> None:
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._outbox = Outbox(services, temporal)
        self.watch = Watch(services, _POLL_SECONDS, CALLS)

    def action_for(self, task: Task) -> Action:
        def start(input: Any) -> Any:
            return asyncio.run_coroutine_threadsafe(self._call(task, ticket(task, input)), self._loop)

        async def call(input: Any) -> Any:
            return take(task, await asyncio.wrap_future(start(input)))

        return Action(lambda input: take(task, start(input).result()), call)

    async def _call(self, task: Task, given: dict[str, Any]) -> dict[str, Any]:
        """A later attempt of the run makes the same id, and so finds this call instead of repeating it."""
        services, root = self._services, task.run.outermost
        run_id = root.settings.lease_owner or ""
        mail = Mail(services, root.thread_id or "", f"{run_id}/{task.id}/{task.attempts}")
        request = await services.call(
            lambda: mail.close(encode_as(given, f"The input of node {task.name!r}"))
        )
        await self._outbox.send(Call(mail.call_id, run_id, task.node.queue or "", request))
        async for batch in _events.tail(services, self.watch, mail.call_id, 0, None):
            for event in batch:
                if event.id:
                    task.emit(event.name, mail.open_event(event.data))
        if reply := await services.call(mail.reply):
            return reply
        raise GraphDrained  # the run has ended, or this worker is stopping
