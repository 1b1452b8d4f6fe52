"""Passes on what the tables hold and Temporal may not have heard of, because it or the sender was down."""

from __future__ import annotations

import asyncio
import time
from typing import get_args

from rotonda._sql import from_text
from rotonda.checkpoint._records import Status
from rotonda.fleet import _events
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._workflows import CRON, NODE, RUN, TIMER
from rotonda.server._data.schema import ACTIVE
from rotonda.server._services import Services

SECONDS = 2.0

_AGAIN_SECONDS = 300.0
_AT_ONCE = 25

_NOW = "date_part('epoch', now())"
_REMIND = f"""
    INSERT INTO @fleet_reminders AS known VALUES (?, {_NOW} + ?)
    ON CONFLICT (name) DO UPDATE SET until = excluded.until WHERE known.until <= {_NOW}"""
_FORGET = f"DELETE FROM @fleet_reminders WHERE until <= {_NOW}"
_DROP_CALLS = f"""
    DELETE FROM @fleet_nodes n WHERE NOT EXISTS (SELECT 1 FROM @server_runs WHERE run_id = n.run_id AND {ACTIVE})"""
_UNHEARD = f"""
    SELECT kind, subject, queue, name FROM (
        SELECT '{RUN}' AS kind, run_id AS subject, NULL AS queue, run_id AS name
        FROM @server_runs WHERE {ACTIVE} AND updated_at < {_NOW} - {SECONDS}
        UNION ALL SELECT '{NODE}', id, queue, id FROM @fleet_nodes
        WHERE reply IS NULL AND stored_at < {_NOW} - {SECONDS}
        UNION ALL SELECT '{TIMER}', thread_id, NULL, thread_id || ' ' || wake_at FROM @threads
        WHERE status IN {get_args(Status)} AND wake_at < {_NOW} + {SECONDS * 2} AND graph = ANY(?)
        UNION ALL SELECT '{CRON}', cron_id, NULL, cron_id || ' ' || next_run_date FROM @server_crons
        WHERE next_run_date < {_NOW} + {SECONDS * 2}
    ) due WHERE NOT EXISTS (SELECT 1 FROM @fleet_reminders known WHERE known.name = due.name) LIMIT 500"""


async def sweep(services: Services, temporal: Temporal) -> None:
    """Every worker calls this, and one at a time gets to do it."""

    async def is_my_turn(chore: str, seconds: float) -> bool:
        return await services.call(
            lambda: services.db.write((), guard=(_REMIND, (chore, seconds)), synced=False)
        )

    async def pass_on(kind: str, subject: str, queue: str | None) -> None:
        # An open timer may be asleep until a time that no longer holds.
        await (
            temporal.nudge(kind, subject) if kind in (TIMER, CRON) else temporal.start(kind, subject, queue)
        )

    if not await is_my_turn("sweep", SECONDS * 0.9):
        return
    if await is_my_turn("expire", 30.0):
        await services.write(lambda sql: (sql(_FORGET, ()), sql(_DROP_CALLS, ())), synced=False)
        await services.call(_events.expire, services)
    unheard = await services.call(services.query, _UNHEARD, [services.graphs.ids])
    give_up = time.monotonic() + SECONDS
    while unheard and time.monotonic() < give_up:
        some, unheard = unheard[:_AT_ONCE], unheard[_AT_ONCE:]
        await asyncio.gather(*(pass_on(kind, from_text(subject), queue) for kind, subject, queue, _ in some))
        heard = [(name, _AGAIN_SECONDS) for *_, name in some]
        await services.call(lambda rows: services.db.write([(_REMIND, rows)], synced=False), heard)
