"""When threads expire, and when a saver next looks for those that have."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeAlias

from rotonda.checkpoint._listing import seconds

Ttl: TypeAlias = float | timedelta | Mapping[str, Any] | None

FOREVER = 1e12  # seconds; unlike infinity, JSON can hold it
_SETTINGS = ("default_ttl", "refresh_on_read", "sweep_interval_minutes", "include_unfinished")


class Expiry:
    def __init__(self, ttl: Ttl) -> None:
        settings = ttl if isinstance(ttl, Mapping) else {}
        if unknown := settings.keys() - set(_SETTINGS):
            raise ValueError(f"ttl has no setting {min(unknown)!r}. Use {', '.join(_SETTINGS)}.")
        self.default: float | None = None
        if not isinstance(ttl, Mapping):
            self.default = None if ttl is None else seconds(ttl, "ttl")
        elif (minutes := settings.get("default_ttl")) not in (None, -1):
            self.default = _from_minutes(minutes, "default_ttl")
        self.refresh_on_read = bool(settings.get("refresh_on_read"))
        self.include_unfinished = bool(settings.get("include_unfinished"))
        self._interval = _from_minutes(settings.get("sweep_interval_minutes", 1), "sweep_interval_minutes")
        self._next_sweep = 0.0
        self._sweeper: threading.Thread | None = None

    def deadline(self, own: float | None, now: float) -> float | None:
        """When a thread that is used now expires."""
        ttl = self.default if own is None else own
        return None if ttl is None or ttl >= FOREVER else now + ttl

    def sweep_if_due(self, sweep: Callable[[], None]) -> None:
        if (now := time.monotonic()) >= self._next_sweep and not (self._sweeper and self._sweeper.is_alive()):
            self._next_sweep = now + self._interval
            sweeper = threading.Thread(target=sweep, name="rotonda-expiry", daemon=True)
            with suppress(RuntimeError):  # out of threads, or the interpreter is ending
                sweeper.start()
                self._sweeper = sweeper

    def finish(self) -> None:
        if self._sweeper:
            self._sweeper.join()


def _from_minutes(minutes: Any, name: str) -> float:
    if isinstance(minutes, bool) or not isinstance(minutes, int | float) or not 0 <= minutes <= math.inf:
        raise ValueError(f"ttl[{name!r}] must be a number of minutes, 0 or more, got {minutes!r}.")
    return minutes * 60.0
