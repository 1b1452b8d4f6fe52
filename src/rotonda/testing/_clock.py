"""The time that deadlines and timers go by."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

from rotonda._base import clock

# The seconds that each open clock has added. Concurrent tests need not end in the order in which they began.
_advanced: dict[Clock, float] = {}


class Clock:
    """Within `with Clock() as clock:`, time can be moved on for the whole process. It goes back at the end.

    Rotonda's deadlines and timers follow it. `time.time()`, timeouts and leases do not.
    """

    def __enter__(self) -> Clock:
        _advanced.setdefault(self, 0.0)
        return self

    def __exit__(self, *failure: object) -> None:
        _advanced.pop(self, None)
        clock.offset = sum(_advanced.values())

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(clock.now(), timezone.utc)

    def advance(self, span: timedelta | float = 0, **units: float) -> None:
        """Move on by seconds, a timedelta, or its arguments, as in `advance(hours=72)`."""
        if self not in _advanced:
            raise RuntimeError("Use the clock in a block, so that it is set back: `with Clock() as clock:`.")
        seconds = (
            (span if isinstance(span, timedelta) else timedelta(seconds=span)) + timedelta(**units)
        ).total_seconds()
        if seconds < 0:
            raise ValueError(f"The clock only moves forward, and this is {seconds} seconds.")
        _advanced[self] += seconds
        clock.offset = sum(_advanced.values())
