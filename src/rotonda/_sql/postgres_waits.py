"""A limit on how long a connection may be silent.

The server's timeouts cannot give one, nor can TCP's when a proxy keeps acknowledging what it never passes on.
"""

from __future__ import annotations

from collections.abc import Generator
from functools import partial
from typing import Any

import psycopg

_TICK = 0.1  # seconds; psycopg wakes a waiting generator this often


class Silence(psycopg.OperationalError):
    """The connection is left amid its statement, and must be closed."""


def limit_silence(connection: psycopg.Connection[Any], seconds: float) -> None:
    vars(connection)["wait"] = partial(_wait, connection, seconds)


def lift_limit(connection: psycopg.Connection[Any]) -> None:
    vars(connection).pop("wait", None)


def _wait(
    connection: psycopg.Connection[Any], seconds: float, steps: Generator[Any, Any, Any], *_: Any, **__: Any
) -> Any:
    return type(connection).wait(connection, _limited(steps, seconds), _TICK)


def _limited(steps: Generator[Any, Any, Any], seconds: float) -> Generator[Any, Any, Any]:
    """Counts ticks and not the clock, so that time in which this process was stopped is no silence."""
    silent = 0.0
    try:
        awaited = next(steps)
        while silent < seconds:
            ready = yield awaited
            silent = 0.0 if ready else silent + _TICK
            awaited = steps.send(ready)
    except StopIteration as end:
        return end.value
    raise Silence(f"it gave no answer for {seconds:.0f} seconds")
