"""The server-wide webhook for questions. It compares threads with what was last said of them, so whoever ran one,
a server, a worker or a program, and whichever of several servers looks, each change is announced once.
"""

from __future__ import annotations

import asyncio
import time
import uuid
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from rotonda import _sql
from rotonda._records import Signature
from rotonda.errors import CorruptCheckpointError, DecryptionError
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Announced, Delivery, announced, outbox
from rotonda.server._data.table import Where
from rotonda.server._runs.services import Services, log
from rotonda.server._runs.states import learn_secret_keys

_CHANGED = """
    SELECT thread_id FROM @threads t WHERE status IN ('interrupted', 'running', 'failed') AND interrupts IS NOT NULL
        AND NOT EXISTS (SELECT 1 FROM @reports_announced a WHERE a.thread_id = t.thread_id)
    UNION ALL SELECT thread_id FROM @reports_announced a WHERE NOT EXISTS (
        SELECT 1 FROM @threads t WHERE t.thread_id = a.thread_id AND t.updated_at = a.seen_at)"""

_Event = tuple[str, str, dict[str, Any]]  # its kind, its question's id, and more about it


async def announce_changes(services: Services) -> None:
    began = time.monotonic()
    changed = await services.call(services.query, _CHANGED, ())
    spent = time.monotonic() - began
    for (thread_id,) in changed:
        await announce(services, _sql.from_text(thread_id))
    await asyncio.sleep(20 * spent)  # with very many waiting threads, it looks less often


async def announce(services: Services, thread_id: str) -> None:
    told = await services.read(announced.get, thread_id)
    now, events = await services.call(_compare, services, thread_id, told)
    deliveries = [_delivery(services, thread_id, now or told, event) for event in events]

    def store(sql: _sql.Run) -> None:
        if told and not announced.change(sql, Where(thread_id=thread_id, seen_at=told.seen_at), seen_at=-1.0):
            return  # another server was first
        if told:
            announced.delete(sql, Where(thread_id=thread_id))
        if now is None or announced.insert(sql, now):
            for delivery in deliveries:
                outbox.insert(sql, delivery)

    if now != told:
        await services.write(store)


def _compare(
    services: Services, thread_id: str, told: Announced | None
) -> tuple[Announced | None, list[_Event]]:
    heads = dict(told.metadata) if told else {}
    try:
        thread = services.ledger.thread(thread_id)
        pauses = {pause.id: pause for pause in thread.interrupts if not pause.is_timer} if thread else {}
        closed = {name: _signature(services, thread_id, heads[name], name) for name in heads.keys() - pauses}
        learn_secret_keys(services, thread_id, thread.graph if thread else None)
    except (CorruptCheckpointError, DecryptionError) as error:
        log.warning("The questions of thread %r cannot be announced: %s", thread_id, error)
        row = services.ledger.backend.thread(thread_id)
        return Announced(thread_id, row.updated_at, row.graph, heads) if row else None, []
    events: list[_Event] = []
    for name, signature in closed.items():
        # A run that is under way may yet ask it again, or store its answer.
        if signature or not (thread and thread.status == "running"):
            events.append(_closing(name, signature))
            del heads[name]
    for name, pause in pauses.items():
        if name not in heads:
            about = {
                "value": pause.value,
                "response_schema": pause.response_schema,
                "approvers": pause.approvers,
            }
            about.update(requesters=pause.requesters, deadline=jsonify.timestamp(pause.deadline))
            events.append(("asked", name, about))
        heads[name] = thread and thread.head
    if thread is None or not (heads or thread.interrupts):
        return None, events
    return Announced(thread_id, thread.updated_at, thread.graph, heads), events


def _signature(services: Services, thread_id: str, head: str, pause_id: str) -> Signature | None:
    return next(filter(None, (each.get(pause_id) for each in _signatures(services, thread_id, head))), None)


def _signatures(services: Services, thread_id: str, head: str) -> Iterator[Any]:
    """An edit moves a question to a later checkpoint."""
    for saved in services.ledger.read(thread_id, "", checkpoint_id=head, limit=1, lenient=True):
        notes = [record.notes or {} for record in saved.tasks.values()]
        yield from (each.get("answers", {}) for each in notes)
        if (later := max((each.get("moved_to", "") for each in notes), default="")) > head:
            yield from _signatures(services, thread_id, later)


def _closing(pause_id: str, signature: Signature | None) -> _Event:
    if signature is None:
        return "withdrawn", pause_id, {}
    if signature.get("expired"):
        return "expired", pause_id, {}
    return "answered", pause_id, {"answered_by": signature.get("by")}


def _delivery(services: Services, thread_id: str, row: Announced | None, event: _Event) -> Delivery:
    (kind, pause_id, about), settings, now = event, services.settings, time.time()
    graph_id = row and row.graph and services.graphs.id_of(row.graph)
    link = f"{(settings.public_url or '').rstrip('/')}/inbox/{quote(thread_id, safe='')}/{pause_id}"
    data = {"id": pause_id, "thread_id": thread_id, "graph_id": graph_id, "link": link, **about}
    body = {"type": f"question.{kind}", "timestamp": jsonify.timestamp(now), "data": data}
    text = jsonify.encode(body, services.graphs.secret_keys).decode()
    message = services.vault.close("", {"url": settings.question_webhook, "body": text})
    return Delivery(str(uuid.uuid4()), thread_id, message, now)
