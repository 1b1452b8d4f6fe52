"""The time that deadlines and timers go by."""

from __future__ import annotations

from datetime import datetime, timedelta, timezone

from rotonda import _clock


class Clock:
    """Within `with Clock() as clock:`, time can be moved on for the whole process. It goes back at the end.

    Rotonda's deadlines and timers follow it. `time.time()`, timeouts and leases do not.
    """

    def __init__(self) -> None:
        self._before: float | None = None

    def __enter__(self) -> Clock:
        self._before = _clock.offset
        return self

    def __exit__(self, *failure: object) -> None:
        _clock.offset, self._before = self._before or 0.0, None

    @property
    def now(self) -> datetime:
        return datetime.fromtimestamp(_clock.now(), timezone.utc)

    def advance(self, span: timedelta | float = 0, **units: float) -> None:
        """Move on by seconds, a timedelta, or its arguments, as in `advance(hours=72)`."""
        if self._before is None:
            raise RuntimeError("Use the clock in a block, so that it is set back: `with Clock() as clock:`.")
        seconds = (
            (span if isinstance(span, timedelta) else timedelta(seconds=span)) + timedelta(**units)
        ).total_seconds()
        if seconds < 0:
            raise ValueError(f"The clock only moves forward, and this is {seconds} seconds.")
        _clock.offset += seconds
