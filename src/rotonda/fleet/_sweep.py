"""Passes on what the tables hold and Temporal may not have heard of, because it or the sender was down."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, get_args

from rotonda._records import Status
from rotonda._sql import Row, from_text
from rotonda.fleet import _admission, _claims, _crons, _events, _pulse
from rotonda.fleet._temporal import PATIENCE_SECONDS, Temporal
from rotonda.fleet._workflows import CRON, NODES, RUN, TIMER
from rotonda.server._runs import ACTIVE, Services, log, runs

_EVERY_SECONDS = 2.0
_OVERDUE_SECONDS = 4.0
_BEGUN_SECONDS = 60.0  # what has begun has a workflow, unless someone terminated it
_AGAIN_SECONDS = 300.0
_AT_ONCE = 25

_NOW = "date_part('epoch', now())"
_SOON = f"{_NOW} + {_EVERY_SECONDS * 2}"
_REMIND = f"""
    INSERT INTO @fleet_reminders AS known VALUES (?, {_NOW} + ?)
    ON CONFLICT (name) DO UPDATE SET until = excluded.until WHERE known.until <= {_NOW}"""
_FORGET = f"DELETE FROM @fleet_reminders WHERE until <= {_NOW}"
_DROP_CALLS = f"""
    DELETE FROM @fleet_nodes n WHERE NOT EXISTS (SELECT 1 FROM @server_runs WHERE run_id = n.run_id AND {ACTIVE})"""
_IS_OVERDUE = f"updated_at < {_NOW} - CASE attempt WHEN 0 THEN {_OVERDUE_SECONDS} ELSE {_BEGUN_SECONDS} END"
_UNHEARD = f"""
    SELECT kind, subject, queue, name FROM (
        SELECT '{RUN}' AS kind, run_id AS subject, NULL AS queue, run_id AS name
        FROM @server_runs WHERE {ACTIVE} AND {_IS_OVERDUE} AND start_at < {_SOON}
        UNION ALL SELECT DISTINCT '{NODES}', carrier, queue, carrier || CASE attempt WHEN 0 THEN '' ELSE id END
        FROM @fleet_nodes WHERE reply IS NULL AND {_IS_OVERDUE}
        UNION ALL SELECT '{TIMER}', thread_id, NULL, thread_id || ' ' || wake_at FROM @threads
        WHERE status IN {get_args(Status)} AND wake_at < {_SOON} AND graph = ANY(?)
        UNION ALL SELECT '{CRON}', cron_id, NULL, cron_id || ' ' || next_run_date FROM @server_crons
        WHERE next_run_date < {_NOW} - {_OVERDUE_SECONDS}
    ) due WHERE NOT EXISTS (SELECT 1 FROM @fleet_reminders known WHERE known.name = due.name) LIMIT 500"""


async def keep_sweeping(services: Services, temporal: Temporal) -> None:
    """Every worker does this, and one at a time gets its turn."""
    while True:
        try:
            await _sweep(services, temporal)
        except Exception as error:
            log.warning("Waiting work could not be passed on to Temporal, and will be tried again: %r", error)
        await asyncio.sleep(_EVERY_SECONDS)


async def _sweep(services: Services, temporal: Temporal) -> None:
    async def take_turn(name: str, seconds: float) -> bool:
        return await services.call(
            lambda: services.db.write((), guard=(_REMIND, (name, seconds)), synced=False)
        )

    async def pass_on(kind: str, subject: str, queue: str | None, name: str) -> None:
        if kind == TIMER:  # an open one may be asleep until a time that no longer holds
            await temporal.nudge(kind, from_text(subject))
        elif kind != RUN:
            await temporal.start(kind, subject, queue)
        elif run := await services.read(runs.get, subject):
            await temporal.start(kind, subject, priority=_admission.priority_of(services, run))
        await take_turn(name, _AGAIN_SECONDS)

    if not await take_turn("sweep", _EVERY_SECONDS * 0.9):
        return
    await services.call(lambda: services.db.write(_pulse.COUNT_A_MISS, synced=False))
    if await take_turn("expire", 30.0):
        drops = _FORGET, _DROP_CALLS, _claims.DROP_ENDED, _admission.FORGET_STARTS
        await services.write(lambda sql: [sql(drop, ()) for drop in drops], synced=False)
        await services.call(_events.expire, services)
    await _for_a_while(pass_on, await services.call(services.query, _UNHEARD, [services.graphs.names]))
    changed = await services.call(services.query, _crons.OUT_OF_STEP, ())
    await _for_a_while(lambda cron_id: _crons.mirror(services, temporal, cron_id), changed)


async def _for_a_while(do: Callable[..., Awaitable[Any]], rows: Sequence[Row]) -> None:
    """What is left waits for the next sweep."""
    give_up = time.monotonic() + _EVERY_SECONDS
    while rows and time.monotonic() < give_up:
        some, rows = rows[:_AT_ONCE], rows[_AT_ONCE:]
        await asyncio.wait_for(asyncio.gather(*(do(*row) for row in some)), PATIENCE_SECONDS)
