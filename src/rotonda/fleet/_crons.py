"""Each cron's row has a Temporal Schedule that follows it.

The Schedule wakes a worker, and the row decides whether a run is due. So the syntax is the server's, and where
Temporal's calendars cannot say "the last day of the month", they name every day that may be it.
"""

from __future__ import annotations

import time
from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta, timezone

from cronsim import CronSim
from temporalio.client import (
    Schedule,
    ScheduleActionStartWorkflow,
    ScheduleAlreadyRunningError,
    ScheduleCalendarSpec,
    ScheduleOverlapPolicy,
    SchedulePolicy,
    ScheduleRange,
    ScheduleSpec,
    ScheduleState,
    ScheduleUpdate,
)
from temporalio.service import RPCError, RPCStatusCode

from rotonda.fleet._temporal import TASK_TIMEOUT, Temporal, unless_missing
from rotonda.fleet._workflows import CRON
from rotonda.server._runs import Cron, Services, crons, log, schedules

OUT_OF_STEP = """
    SELECT cron_id FROM @server_crons c FULL JOIN @fleet_schedules s USING (cron_id)
    WHERE c.updated_at IS DISTINCT FROM s.updated_at LIMIT 500"""
_IN_STEP = """
    INSERT INTO @fleet_schedules VALUES (?, ?)
    ON CONFLICT (cron_id) DO UPDATE SET updated_at = excluded.updated_at"""
_GONE = "DELETE FROM @fleet_schedules WHERE cron_id = ?"

_SKEW_SECONDS = 5.0  # by which Temporal's clock may be ahead
# However many dates pass while no worker is free, two workflows at most are left of them.
_POLICY = SchedulePolicy(ScheduleOverlapPolicy.BUFFER_ONE, catchup_window=timedelta(minutes=1))


async def fire(services: Services, temporal: Temporal, cron_id: str) -> float | None:
    if (cron := await services.read(crons.get, cron_id)) is None:
        await mirror(services, temporal, cron_id)  # its Schedule may have been made just as it was deleted
    elif cron.next_run_date is not None:
        if (early := cron.next_run_date - time.time()) <= 0:
            await schedules.fire_cron(services, cron)
        elif early < _SKEW_SECONDS:
            return early
    return None


async def mirror(services: Services, temporal: Temporal, cron_id: str) -> None:
    """Create, update or delete a cron's Schedule, as its row now says."""
    name = temporal.id_for(CRON, cron_id)
    handle = temporal.client.get_schedule_handle(name)
    if (cron := await services.read(crons.get, cron_id)) is None:
        with unless_missing():
            await handle.delete()
        await services.call(services.db.write, [(_GONE, [(cron_id,)])])
        return
    action = ScheduleActionStartWorkflow(
        CRON, cron_id, id=name, task_queue=temporal.task_queue, task_timeout=TASK_TIMEOUT
    )
    schedule = Schedule(action, spec_of(cron), _POLICY, ScheduleState(cron.schedule, paused=not cron.enabled))
    try:
        await temporal.client.create_schedule(name, schedule)
    except ScheduleAlreadyRunningError:
        await handle.update(lambda _: ScheduleUpdate(schedule))
    except RPCError as error:
        if error.status != RPCStatusCode.INVALID_ARGUMENT:  # such as a time zone that Temporal lacks
            raise
        log.warning("Temporal has no Schedule for cron %s, so it will fire seconds late: %s", cron_id, error)
    await services.call(services.db.write, [(_IN_STEP, [(cron_id, cron.updated_at)])])


def spec_of(cron: Cron) -> ScheduleSpec:
    return ScheduleSpec(
        calendars=calendars_of(cron.schedule),
        end_at=None if cron.end_time is None else datetime.fromtimestamp(cron.end_time, timezone.utc),
        time_zone_name=cron.timezone or "UTC",
    )


def calendars_of(expression: str) -> list[ScheduleCalendarSpec]:
    """All of the expression's clock times. With `L` or `#` there are more."""
    parsed = CronSim(expression, datetime.now(timezone.utc))
    days = {day for day in parsed.days if day > 0}
    if parsed.LAST in parsed.days:
        days.update(range(28, 32))
    if parsed.LAST_WEEKDAY in parsed.days:
        days.update(range(26, 32))
    weekdays = {(day[0] if isinstance(day, tuple) else day) % 7 for day in parsed.weekdays}
    daily = ScheduleCalendarSpec(
        second=_ranges(parsed.seconds),
        minute=_ranges(parsed.minutes),
        hour=_ranges(parsed.hours),
        month=_ranges(parsed.months),
    )
    by_date = replace(daily, day_of_month=_ranges(days))
    if parsed.day_and:
        return [replace(by_date, day_of_week=_ranges(weekdays))]
    return [by_date, replace(daily, day_of_week=_ranges(weekdays))]


def _ranges(numbers: Collection[int]) -> list[ScheduleRange]:
    firsts = sorted(number for number in numbers if number - 1 not in numbers)
    lasts = sorted(number for number in numbers if number + 1 not in numbers)
    return [ScheduleRange(first, last) for first, last in zip(firsts, lasts, strict=True)]
