"""The time that deadlines and timers go by. `rotonda.testing` moves it."""

import time

offset = 0.0  # seconds


def now() -> float:
    return time.time() + offset


def iso(seconds: float, timespec: str = "auto") -> str:
    """A Unix time as ISO 8601 text, in UTC."""
    from datetime import datetime, timezone

    return datetime.fromtimestamp(seconds, timezone.utc).isoformat(timespec=timespec)
