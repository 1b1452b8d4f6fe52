"""Threads as clients see them: the checkpointer's rows, joined with the server's."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from msgspec import Struct

from rotonda import _sql
from rotonda.server._data import schema
from rotonda.server._data.schema import ACTIVE, ThreadEntry
from rotonda.server._data.table import EVERY_ROW, Table, Where


class ThreadView(Struct):
    thread_id: str
    owner: str | None
    metadata: dict[str, Any]
    created_at: float
    updated_at: float
    graph: str | None
    status: str  # as the protocol names it
    run_status: str | None  # as the checkpointer does; None before the first checkpoint
    state_updated_at: float | None
    wake_at: float | None
    ttl_minutes: float | None
    ttl_strategy: str | None
    expires_at: float | None

    @property
    def was_cancelled(self) -> bool:
        return (self.status, self.run_status) == ("idle", "interrupted")


_STATUS = """CASE {by_runs} WHEN t.status = 'interrupted' THEN 'interrupted' WHEN t.status = 'failed' THEN 'error'
    WHEN t.status = 'running' AND t.holder IS NOT NULL THEN 'busy' ELSE 'idle' END"""
# A cancelled run stamps its thread with the time of its own end. Such a thread waits for nobody.
_BY_RUNS = f"""WHEN EXISTS (SELECT 1 FROM @server_runs WHERE thread_id = s.thread_id AND {ACTIVE}) THEN 'busy'
    WHEN t.status = 'interrupted' AND EXISTS (SELECT 1 FROM @server_runs r
        WHERE r.thread_id = s.thread_id AND r.status = 'interrupted' AND r.updated_at = t.changed_at) THEN 'idle'"""
_SERVED = f"""
    SELECT s.thread_id, s.owner, s.metadata, s.created_at,
        CASE WHEN t.updated_at > s.updated_at THEN t.updated_at ELSE s.updated_at END AS updated_at,
        t.graph, {_STATUS.format(by_runs=_BY_RUNS)} AS status, t.status AS run_status, t.changed_at AS state_updated_at,
        t.wake_at, s.ttl_minutes, s.ttl_strategy, s.expires_at
    FROM @server_threads s LEFT JOIN @threads t ON t.thread_id = s.thread_id"""
# Threads that a program wrote with the library alone. They have no owner.
_UNSERVED = f"""
    SELECT t.thread_id, NULL AS owner, t.metadata, t.created_at, t.updated_at, t.graph,
        {_STATUS.format(by_runs="")} AS status, t.status AS run_status, t.changed_at AS state_updated_at,
        t.wake_at, NULL AS ttl_minutes, NULL AS ttl_strategy, t.expires_at
    FROM @threads t WHERE t.status IS NOT NULL"""
_NO_ENTRY = "NOT EXISTS (SELECT 1 FROM @server_threads s WHERE s.thread_id = t.thread_id)"
_UP_TO = {"created_at desc": "created_at >= ?", "created_at asc": "created_at <= ?"}

_served = Table(f"({_SERVED}) AS threads", ThreadView)
_unserved = Table(f"({_UNSERVED} AND {_NO_ENTRY}) AS threads", ThreadView)


class _AllThreads(Table[ThreadView]):
    def select(
        self, sql: _sql.Run, where: Where, order: str = "", limit: int = EVERY_ROW, offset: int = 0
    ) -> list[ThreadView]:
        """No index spans both kinds of thread. Each kind's own tells how far a page by age can reach."""
        if (within := _UP_TO.get(order.lower())) and limit < EVERY_ROW:
            near = where
            for kind in (_served, _unserved):
                for last in kind.select(sql, near, order, 1, offset + limit - 1):
                    near = where.copy().add(within, last.created_at)
            page = super().select(sql, near, order, limit, offset)
            if near is where or len(page) == limit:  # else some were deleted in between
                return page
        return super().select(sql, where, order, limit, offset)


all_threads = _AllThreads(f"({_SERVED} UNION ALL {_UNSERVED} AND {_NO_ENTRY}) AS threads", ThreadView)
library_threads = Table(f"({_UNSERVED}) AS threads", ThreadView)  # for a database that no server has used


def new_entry(
    thread_id: str, owner: str | None, metadata: dict[str, Any], ttl: Mapping[str, Any] | None
) -> ThreadEntry:
    now, ttl = time.time(), ttl or {}
    minutes, strategy = ttl.get("default_ttl"), ttl.get("strategy", "delete")
    return ThreadEntry(
        thread_id, owner, metadata, now, now, minutes, strategy, minutes and now + minutes * 60
    )


def touch(sql: _sql.Run, thread: ThreadView, metadata: dict[str, Any], **changes: Any) -> None:
    """Merge metadata and restart the time to live. The row stays locked until the transaction ends."""
    now, this = time.time(), Where(thread_id=thread.thread_id)
    while not (found := schema.thread_entries.update(sql, this, updated_at=now, **changes)):
        entry = ThreadEntry(thread.thread_id, thread.owner, thread.metadata, thread.created_at, now)
        schema.thread_entries.insert(sql, entry)
    [entry] = found
    merged = {**entry.metadata, **metadata}
    if merged != entry.metadata or entry.ttl_minutes:
        expires_at = entry.ttl_minutes and now + entry.ttl_minutes * 60
        schema.thread_entries.change(sql, this, metadata=merged, expires_at=expires_at)


def forget_temporary(sql: _sql.Run, thread_id: str) -> None:
    """A temporary run outlives its thread for a while, so that its result can be fetched."""
    for table in (schema.thread_entries, schema.answers, schema.crons):
        table.delete(sql, Where(thread_id=thread_id))
    schema.runs.delete(sql, Where(thread_id=thread_id).add("temporary = 0"))
