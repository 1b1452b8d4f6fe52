"""Runs that the clock starts: crons, deadlines and sleeps. An idempotency key makes each start once."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import get_args
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

from rotonda._records import Status
from rotonda.errors import StorageError
from rotonda.server._auth.access import Reach
from rotonda.server._data.schema import Cron, Run, crons
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal
from rotonda.server._runs.accepting import Order, accept
from rotonda.server._runs.answering import HOLDS_DEADLINES_BACK, wake_key
from rotonda.server._runs.services import Services, log

_IDLE = f"NOT EXISTS (SELECT 1 FROM @server_runs WHERE thread_id = t.thread_id AND {HOLDS_DEADLINES_BACK})"


def zone_of(cron: Cron) -> ZoneInfo:
    try:
        return ZoneInfo(cron.timezone or "UTC")
    except (KeyError, ValueError, OSError):
        raise Refusal(
            422, f"There is no time zone {cron.timezone!r}. Use a name like 'America/Bogota'."
        ) from None


def next_date(cron: Cron, after: float) -> float | None:
    """When a cron next fires, or None if it never will."""
    try:
        # While an hour is repeated, a time of day that is still to come may have been there already.
        dates = CronSim(cron.schedule, datetime.fromtimestamp(after, zone_of(cron)))
        coming = next((date for date in dates if date.timestamp() > after), None)
    except (CronSimError, ValueError) as error:
        raise Refusal(422, f"{cron.schedule!r} is not a cron schedule like '0 9 * * 1-5': {error}.") from None
    date = coming.timestamp() if coming and cron.enabled else None
    return None if date and cron.end_time is not None and date > cron.end_time else date


async def fire_cron(services: Services, cron: Cron) -> Run | None:
    """Start the run for the cron's `next_run_date`, and move that on. Missed dates make one run in all."""
    body = services.vault.open(cron.cron_id, cron.request)
    body["metadata"] = {**cron.metadata, "cron_id": cron.cron_id}
    order = Order(
        Reach(cron.owner, None), cron.thread_id, body, f"cron {cron.cron_id} {cron.next_run_date!r}"
    )
    run = await _start(services, order)
    unchanged = Where(cron_id=cron.cron_id, next_run_date=cron.next_run_date)
    date = next_date(cron, max(time.time(), cron.next_run_date or 0))
    await services.write(lambda sql: crons.update(sql, unchanged, next_run_date=date))
    return run


async def wake_thread(services: Services, thread_id: str, wake_at: float) -> Run | None:
    """Go on with a thread whose deadline or sleep ends at `wake_at`."""
    key = wake_key(thread_id, wake_at)
    return await _start(
        services, Order(Reach(None, None), thread_id, {}, key, continues=True, wake_at=wake_at)
    )


async def _start(services: Services, order: Order) -> Run | None:
    try:
        return await accept(services, order)
    except Refusal as refusal:
        if refusal.status == 429:  # it stays due
            raise
        log.warning("No run was started for %r: %s", order.idempotency_key, refusal)
        return None


async def fire_all_due(services: Services) -> None:
    now = time.time()
    for cron in await services.read(crons.select, Where().add("next_run_date <= ?", now), "next_run_date"):
        with _by_itself(f"Cron {cron.cron_id}"):
            await fire_cron(services, cron)
    due = Where().add("wake_at <= ?", now).among("graph", services.graphs.names).add(_IDLE, now)
    due.among("status", get_args(Status))  # the index begins with it; or every sleeping thread would be read
    text = f"SELECT thread_id, wake_at FROM @threads t WHERE {due} ORDER BY wake_at"
    for thread_id, wake_at in await services.call(services.query, text, due.values):
        with _by_itself(f"Thread {thread_id!r}"):
            await wake_thread(services, thread_id, wake_at)


@contextmanager
def _by_itself(name: str) -> Iterator[None]:
    """One that cannot start, say because its key is gone, holds up no other."""
    try:
        yield
    except Exception as error:
        if isinstance(error, StorageError) and error.transient:
            raise
        log.error("%s is due, and stays so, since its run could not be started: %r", name, error)
