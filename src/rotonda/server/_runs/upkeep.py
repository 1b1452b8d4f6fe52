"""Work that recurs whichever dispatcher is in use: times to live, and the outbox."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable

from rotonda.server._data.schema import ACTIVE, runs, thread_entries
from rotonda.server._data.table import Where
from rotonda.server._runs.removal import prune_thread
from rotonda.server._runs.services import Services, log

RESULT_SECONDS = 24 * 3600  # how long the result and idempotency key of a run without a thread are kept

_IDLE = (
    f"NOT EXISTS (SELECT 1 FROM @server_runs r WHERE r.thread_id = @server_threads.thread_id AND {ACTIVE})"
)


async def repeat(work: Callable[[], Awaitable[object]], seconds: float) -> None:
    while True:
        try:
            await work()
        except Exception:
            log.exception("Periodic work failed, and will be tried again.")
        await asyncio.sleep(seconds)


async def expire_threads(services: Services) -> None:
    due = Where().add("expires_at <= ?", time.time()).add(_IDLE)
    for entry in await services.read(thread_entries.select, due, "expires_at", 500):
        if await services.read(thread_entries.get, entry.thread_id) == entry:  # not used in the meantime
            await prune_thread(services, entry.thread_id, entry.ttl_strategy)


async def expire_results_and_items(services: Services) -> None:
    old = Where().add("temporary = 1 AND updated_at < ?", time.time() - RESULT_SECONDS).add(f"NOT {ACTIVE}")
    await services.write(lambda sql: runs.delete(sql, old), synced=False)
    if sweep := getattr(services.store, "sweep_ttl", None):
        swept = await services.call(sweep)
        if isinstance(swept, Awaitable):
            await swept
