"""Threads for tasks that wait on the network.

The pool grows on demand, so a task that waits for its own children can never starve them.
What bounds it is `Lanes`: each set of siblings uses only so many threads at once.
"""

from __future__ import annotations

import os
import threading
from collections import deque
from collections.abc import Callable
from queue import Empty, SimpleQueue

Work = Callable[[], None]

DEFAULT_WIDTH = 48
_IDLE_SECONDS = 30

_idle: deque[SimpleQueue[Work]] = deque()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


def in_thread(work: Work) -> None:
    """Start `work`, which must not raise, in a thread of its own."""
    try:
        inbox = _idle.pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="rotonda", daemon=True).start()
    inbox.put(work)


def _serve(inbox: SimpleQueue[Work]) -> None:
    while True:
        try:
            inbox.get(timeout=_IDLE_SECONDS)()
        except Empty:
            try:
                _idle.remove(inbox)
            except ValueError:  # just claimed, so work is on its way
                continue
            return
        _idle.append(inbox)


class Lanes:
    """Runs work in order of arrival, on at most `width` threads.

    A lane opens the next one only when it sees work waiting, so quick tasks share a few threads.
    """

    def __init__(self, width: int | None = None) -> None:
        self.closed = False  # for work to look at: what has not begun should not begin
        self._free = self._width = width or DEFAULT_WIDTH
        self._opening = False
        self._queue: deque[Work] = deque()
        self._lock = threading.Lock()

    def submit(self, work: Work) -> None:
        self._queue.append(work)
        if not self._opening:  # else the lane that is opening will see it
            self._widen()

    def _widen(self) -> None:
        with self._lock:
            if self._opening or not self._free or not self._queue:
                return
            self._opening = True
            self._free -= 1
        try:
            in_thread(self._lane)
        except RuntimeError:  # the system has no more threads, so the open lanes have to do
            with self._lock:
                self._opening = False
                self._free += 1
                if self._free == self._width and self._queue:
                    raise

    def _lane(self) -> None:
        self._opening = False
        while True:
            with self._lock:
                if not self._queue:
                    self._free += 1
                    return
                work = self._queue.popleft()
            if self._queue and not self._opening:
                self._widen()
            work()
