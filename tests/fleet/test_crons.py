import time
from datetime import datetime, timedelta, timezone
from itertools import islice

import pytest
from cronsim import CronSim
from support.fleets import schedule_of
from support.serving import until

from rotonda.fleet._crons import calendars_of


def test_a_cron_is_a_schedule_that_fires_once_for_each_date_and_follows_its_row(
    fleet, server, other_server, thread
):
    server.post("/threads", thread_id=thread)
    began, runs = time.time(), f"/threads/{thread}/runs"
    cron = server.post(f"{runs}/crons", assistant_id="steps", input={}, schedule="* * * * * *").json()
    until(lambda: len(server.http.get(runs).json()) >= 2)
    assert schedule_of(fleet, cron).info.num_actions > 0
    assert len(server.http.get(f"{runs}?limit=100").json()) <= time.time() - began + 1

    def changed(**changes):
        before = schedule_of(fleet, cron).schedule.state
        row = other_server.http.patch(f"/runs/crons/{cron['cron_id']}", json=changes).json()
        until(lambda: schedule_of(fleet, cron).schedule.state != before)
        return row, schedule_of(fleet, cron)

    end = datetime(2100, 1, 1, tzinfo=timezone.utc)
    row, now = changed(schedule="30 9 13 * FRI", timezone="America/Bogota", end_time=end.isoformat())
    assert now.info.next_action_times[0] == datetime.fromisoformat(row["next_run_date"])
    assert now.schedule.spec.end_at == end
    assert changed(enabled=False)[1].schedule.state.paused

    server.http.delete(f"/threads/{thread}").raise_for_status()  # and with it, its crons
    until(lambda: schedule_of(fleet, cron) is None)


def dates_in_temporal(expression, start, days):
    """The days that match, given that a calendar needs all of its fields to, and a Schedule any calendar."""

    def matches(calendar, day):
        fields = (
            (calendar.month, day.month),
            (calendar.day_of_month, day.day),
            (calendar.day_of_week, day.isoweekday() % 7),
        )
        return all(any(each.start <= value <= each.end for each in ranges) for ranges, value in fields)

    calendars, all_days = calendars_of(expression), (start + timedelta(days=n) for n in range(1, days))
    return {day for day in all_days if any(matches(calendar, day) for calendar in calendars)}


@pytest.mark.parametrize(
    "days",
    ["* * *", "1,15 * MON", "*/2 * 7", "29 2 *", "* JAN-MAR 1-5", "L * *", "LW * *", "* * 5L", "* * 7#2"],
)
def test_a_schedule_has_every_date_of_its_cron(days):
    expression, start = f"0 0 {days}", datetime(2027, 1, 1)
    wanted = {date for date in islice(CronSim(expression, start), 800) if (date - start).days < 800}
    found = dates_in_temporal(expression, start, 800)
    assert wanted < found if "L" in days or "#" in days else wanted == found
