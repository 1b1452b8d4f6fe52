"""Nodes with `queue=`, as their run sees them: the call and its reply go through a table.

So a fan-out adds nothing to the run's history. Routers, retries, the cache and the commit stay with the run.
"""

from __future__ import annotations

import asyncio
import base64
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rotonda._codec import encode, encode_as
from rotonda.engine._answers import _around
from rotonda.engine._jobs import Action, Job
from rotonda.engine._meter import charge
from rotonda.engine._observer import Observer
from rotonda.engine._task import Task
from rotonda.errors import GraphDrained
from rotonda.fleet import _events
from rotonda.fleet._carriers import Call, Outbox
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._versions import outermost
from rotonda.fleet._watch import CALLS, Watch
from rotonda.server._runs import Services

T = TypeVar("T")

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


class Placement(Observer):
    """Watches every run of a worker, and replaces the action of a task that belongs elsewhere."""

    def __init__(self, services: Services, temporal: Temporal) -> None:
        self._services = services
        self._loop = asyncio.get_running_loop()
        self._outbox = Outbox(services, temporal)
        self.watch = Watch(services, _POLL_SECONDS, CALLS)

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        if task.node.queue and outermost(task.run).lease_owner:

            def start(input: Any) -> Any:
                return asyncio.run_coroutine_threadsafe(self._call(task, input), self._loop)

            async def call(input: Any) -> Any:
                return _take(task, await asyncio.wrap_future(start(input)))

            action = Action(lambda input: _take(task, start(input).result()), call)
            task.node = replace(task.node, action=action, timeout=None)  # it is timed where it runs
        return job

    async def _call(self, task: Task, input: Any) -> dict[str, Any]:
        """A later attempt of the run makes the same id, and so finds this call instead of repeating it."""
        services, root = self._services, outermost(task.run)
        run_id = root.lease_owner or ""
        mail = Mail(services, root.thread_id or "", f"{run_id}/{task.id}/{task.attempts}")
        request = await services.call(
            lambda: mail.close(encode_as(_request(task, input), f"The input of node {task.name!r}"))
        )
        await self._outbox.send(Call(mail.call_id, run_id, task.node.queue or "", request))
        async for batch in _events.tail(services, self.watch, mail.call_id, 0, None):
            for event in batch:
                if event.id:
                    task.emit(event.name, mail.open_event(event.data))
        if reply := await services.call(mail.reply):
            return reply
        raise GraphDrained  # the run has ended, or this worker is stopping


def _request(task: Task, input: Any) -> dict[str, Any]:
    path, run = [task.name], task.run
    while run.parent:
        path, run = [run.parent.name, *path], run.parent.run
    around = _around(task)
    return {
        "path": path,
        "version": task.run.plan.versions and task.run.plan.versions.current,
        "input": input,
        "identity": (task.id, task.slot, task.checkpoint_id, task.namespace, task.number, task.attempts),
        "answers": {key: each for outer in around for key, each in (outer.answers or {}).items()},
        "answer_notes": {
            key: each for outer in around for key, each in (outer.notes or {}).get("answers", {}).items()
        },
        "deadlines": {key: each for outer in around for key, each in outer.deadlines.items()},
    }


def _take(task: Task, reply: dict[str, Any]) -> Any:
    """Return or raise as the node did, with what else it did to its task."""
    task.pushed = reply.get("pushed", ())
    if usage := reply.get("usage"):
        task.counted_replies = reply["counted_replies"]
        charge(task, usage, reply["unpriced_model"])
    if "error" not in reply:
        return reply["result"]
    for pause_id in reply.get("refused_answers", ()):
        for holder in _around(task):
            if holder.answers and pause_id in holder.answers:
                del holder.answers[pause_id]
                holder.refused_answer = reply["error"]
    raise reply["error"]
