"""The time that deadlines and timers go by. `rotonda.testing` moves it."""

import time

offset = 0.0  # seconds


def now() -> float:
    return time.time() + offset
