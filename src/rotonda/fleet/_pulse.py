"""Tells the database that a worker lives, from a small process beside it, which no node's GIL can hold up.

The sweep counts the beats that a worker misses, and strikes it off after a few. So no clocks must agree, and
time in which the database is away counts against nobody.
"""

from __future__ import annotations

import asyncio
import json
import signal
import sys
import threading
import time
from contextlib import suppress

from rotonda._sql import Statement
from rotonda._sql.postgres import PostgresDatabase
from rotonda.checkpoint._face import is_dead, is_suspended, this_process
from rotonda.errors import StorageError

_BEAT_SECONDS = 1.5
_HUNG_SECONDS = 600.0  # a worker that has run no Python for this long is given up

_BEAT = "INSERT INTO @fleet_workers VALUES (?, 0) ON CONFLICT (worker) DO UPDATE SET missed = 0"
COUNT_A_MISS: list[Statement] = [
    ("DELETE FROM @fleet_workers WHERE missed >= 3", [()]),
    ("UPDATE @fleet_workers SET missed = missed + 1", [()]),
]


async def run_pulse(worker: str, url: str, schema: str | None) -> int:
    """Start the process, and keep showing it that this one moves. Returns its status, should it end."""
    # By its path, since this package would import Temporal. The URL goes by pipe, for its password.
    pulse = await asyncio.create_subprocess_exec(sys.executable, __file__, stdin=asyncio.subprocess.PIPE)
    assert pulse.stdin is not None
    try:
        pulse.stdin.write(json.dumps([worker, this_process(), url, schema]).encode())
        while pulse.returncode is None:
            pulse.stdin.write(b"\n")
            await asyncio.sleep(_BEAT_SECONDS)
    finally:
        with suppress(ProcessLookupError):
            pulse.kill()
        status = await pulse.wait()
    return status


def _beat_for(worker: str, process: str, url: str, schema: str | None) -> None:
    heard_at = time.monotonic()

    def listen() -> None:
        nonlocal heard_at
        for _ in sys.stdin:
            heard_at = time.monotonic()

    listening = threading.Thread(target=listen, daemon=True)
    listening.start()
    database = PostgresDatabase(url, schema=schema, pool_size=1)
    while listening.is_alive() and not is_dead(process):  # a fork of the worker would keep the pipe open
        if time.monotonic() - heard_at < _HUNG_SECONDS and not is_suspended(process):
            with suppress(StorageError):  # the worker reports that
                database.write([(_BEAT, [(worker,)])], synced=False)
        listening.join(_BEAT_SECONDS)


if __name__ == "__main__":
    # Signals may go to a whole group, and the worker drains first.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    if told := sys.stdin.readline():
        _beat_for(*json.loads(told))
