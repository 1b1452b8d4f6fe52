"""Sharing a fleet. Temporal orders waiting runs by priority and fairness key. Limits, for which it has no means
that differ from key to key, are counted in the database, so they hold across all workers.
"""

from __future__ import annotations

import hashlib
import time

from temporalio.common import Priority

from rotonda import _sql
from rotonda.server._runs import Limit, Limits, Run, Services, Where, priorities, runs

UNLESS_NUDGED = 30.0  # seconds; whatever is being waited for sends a nudge when it ends

_COLUMNS = {"graph": "graph_id", "caller": "started_by"}
_NUDGED_AT_ONCE = 20

_STARTS = "SELECT count(*), min(until) FROM @fleet_starts WHERE name = ? AND until > ?"
_NOTE_START = "INSERT INTO @fleet_starts VALUES (?, ?)"
FORGET_STARTS = "DELETE FROM @fleet_starts WHERE until <= date_part('epoch', now())"
# The first due run of each graph and caller, among those that wait for no other run of their thread.
_FIRST = f"""
    SELECT run_id FROM (
        SELECT DISTINCT ON (graph_id, started_by) run_id, start_at, {priorities.RANK_IN_POSTGRES} AS rank
        FROM @server_runs r WHERE {{}} AND NOT EXISTS (
            SELECT 1 FROM @server_runs o WHERE o.thread_id = r.thread_id AND o.status IN ('pending', 'running')
                AND (o.status = 'running' OR o.start_at < r.start_at))
        ORDER BY graph_id, started_by, rank, start_at
    ) firsts ORDER BY rank, start_at LIMIT {_NUDGED_AT_ONCE}"""


def priority_of(services: Services, run: Run) -> Priority:
    """The key is a digest, since Temporal takes 64 bytes and should not learn who calls."""
    key = hashlib.sha256(ascii((run.graph_id, run.started_by)).encode()).hexdigest()[:32]
    return Priority(priorities.rank_of(run, services.vault), key)


def admit(sql: _sql.Run, limits: Limits, run: Run) -> float | None:
    """In the transaction that begins a run: None if it may, or else the seconds until it should ask again."""
    applying, now = _of(limits, run), time.time()
    for limit in applying:  # graphs before callers, so that no two workers wait for each other
        sql("SELECT pg_advisory_xact_lock(hashtextextended(?, 0))", [f"rotonda limit {limit[:2]!a}"])
    if delay := max((_delay(sql, limit, run, now) for limit in applying), default=0.0):
        return delay
    for limit in applying:
        if limit.seconds:
            sql(_NOTE_START, [ascii(limit), time.time() + limit.seconds])
    return None


def held_back_by(sql: _sql.Run, limits: Limits, ended: Run) -> list[Run]:
    """The runs that may have been waiting for this one to end."""
    ids = []
    for limit in _of(limits, ended):
        if not limit.seconds:
            due = _under(limit, "pending").add("start_at <= ?", time.time())
            ids += [run_id for (run_id,) in sql(_FIRST.format(due), due.values)]
    return runs.select(sql, Where().among("run_id", ids), "start_at") if ids else []


def _of(limits: Limits, run: Run) -> list[Limit]:
    return [*limits.of("graph", run.graph_id), *limits.of("caller", run.started_by)]


def _under(limit: Limit, status: str) -> Where:
    return Where(**{_COLUMNS[limit.kind]: limit.name}).add(f"status = '{status}'")


def _delay(sql: _sql.Run, limit: Limit, run: Run, now: float) -> float:
    if not limit.seconds:
        return UNLESS_NUDGED if runs.count(sql, _under(limit, "running")) >= limit.most else 0.0
    [(started, frees_at)] = sql(_STARTS, [ascii(limit), now])
    if started < limit.most:
        return 0.0
    # Those far back in line sleep through some periods, and do not all ask at once.
    ahead = runs.count(sql, _under(limit, "pending").add("start_at < ?", run.start_at))
    return float(frees_at - now + min(ahead // limit.most * limit.seconds, UNLESS_NUDGED))
