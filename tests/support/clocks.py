"""Clocks that a busy machine cannot move."""

import itertools
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest.mock import patch

from rotonda.engine import policies, task


def clock_of_timeouts(monkeypatch):
    """Nodes' timeouts go by its `now`, which only the test changes."""
    clock = SimpleNamespace(**vars(time) | {"now": 0.0, "monotonic": lambda: clock.now})
    for module in (policies, task):
        monkeypatch.setattr(module, "time", clock)
    return clock


@contextmanager
def in_an_instant():
    """`time.time()` moves on by a microsecond each time that it is read."""
    with patch("time.time", itertools.count(time.time(), 1e-6).__next__):
        yield
