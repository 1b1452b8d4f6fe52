"""Finding the run that kills the process, among those that were in flight when it died.

One crash says nothing: a machine may have failed. Runs that were in flight at two in a row, and finished no step
in between, are suspects and take turns. After a third crash they take turns before anything else starts. One that
keeps dying with no other run beside it is the culprit.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from typing import Protocol

from rotonda import _sql
from rotonda.errors import StorageError
from rotonda.server._data.schema import CutOffs, Run, cut_offs
from rotonda.server._data.table import Where
from rotonda.server._runs.services import Services

_SUSPECT = 2  # crashes in a row
_GUILTY = 3  # of them, as a suspect and alone
_TRIAL_SECONDS = 60.0  # shared by all suspects with as many crashes, and doubled by each further crash


class Record(Protocol):
    total: int
    head: str | None  # where it stood at the latest crash
    in_a_row: int  # at that head
    alone: int  # of those


def head_of(sql: _sql.Run, thread_id: str) -> str | None:
    rows = sql("SELECT head FROM @threads WHERE thread_id = ?", [_sql.to_text(thread_id)])
    return rows[0][0] if rows else None


def count(record: Record, head: str | None, *, was_alone: bool) -> None:
    if head != record.head:
        record.head, record.in_a_row, record.alone = head, 0, 0
    record.alone += was_alone and record.in_a_row >= _SUSPECT
    record.in_a_row += 1
    record.total += 1


def is_suspect(record: Record) -> bool:
    return record.in_a_row >= _SUSPECT and not verdict(record)


def trial_seconds(in_a_row: int) -> float:
    return _TRIAL_SECONDS * 2.0 ** (in_a_row - _SUSPECT)


def count_crash(sql: _sql.Run, active: Sequence[Run]) -> dict[str, CutOffs]:
    """At a start, count the attempts that the last process began and did not account for."""
    stored = {record.run_id: record for record in cut_offs.select(sql, Where())}
    records = {run.run_id: stored.get(run.run_id) or CutOffs(run.run_id) for run in active if run.attempt}
    in_flight = [run for run in active if run.attempt and run.attempt > records[run.run_id].attempt]
    for run in in_flight:
        record = records[run.run_id]
        count(record, head_of(sql, run.thread_id), was_alone=len(in_flight) == 1)
        record.attempt = run.attempt
    cut_offs.delete(sql, Where())
    for record in records.values():
        cut_offs.insert(sql, record)
    return records


def excuse(sql: _sql.Run, stopped: Iterable[Run]) -> None:
    """At a clean stop, which is no run's fault."""
    for run in stopped:
        if not cut_offs.insert(sql, CutOffs(run.run_id, run.attempt)):
            cut_offs.change(
                sql, Where(run_id=run.run_id).add("attempt < ?", run.attempt), attempt=run.attempt
            )


def verdict(record: Record) -> Exception | None:
    if record.alone < _GUILTY:
        return None
    return RuntimeError(
        f"Its process died {record.in_a_row} times in one step of this run, {record.alone} times with no other run "
        "beside it. Look for a node that exits, crashes or uses up the memory. The finished steps are saved."
    )


class Trials:
    """Holds runs back while suspects have their turns."""

    def __init__(self, services: Services, records: Iterable[CutOffs]) -> None:
        self._services = services
        suspects = [record for record in records if is_suspect(record)]
        self._suspects = sorted(suspects, key=lambda record: -record.in_a_row)
        self._called = {record.run_id: asyncio.Event() for record in suspects}
        self._others = asyncio.Event()

    async def turn_of(self, run: Run) -> None:
        await self._called.get(run.run_id, self._others).wait()

    async def hold(self, unfinished: dict[str, tuple[Run, asyncio.Event]]) -> None:
        """`unfinished` has each run, and the event of its end."""
        for crashes, alike in groupby(self._suspects, lambda record: record.in_a_row):
            if crashes == _SUSPECT:
                self._others.set()
            records = [*alike]
            seconds = trial_seconds(crashes) / len(records)
            for record in records:
                self._called[record.run_id].set()
                await self._watch(record, *unfinished[record.run_id], time.monotonic() + seconds)
        self._others.set()

    async def _watch(self, record: CutOffs, run: Run, over: asyncio.Event, until: float) -> None:
        """Until it ends or gets past its step. The time is bounded, since it may wait for another run."""
        services = self._services
        while not over.is_set() and (left := until - time.monotonic()) > 0:
            with suppress(asyncio.TimeoutError):
                await asyncio.wait_for(over.wait(), min(left, services.settings.poll_seconds))
            with suppress(StorageError):
                thread = await services.call(services.ledger.backend.thread, run.thread_id)
                if thread and thread.head != record.head:
                    return
