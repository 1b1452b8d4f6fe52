"""All that is outside the engine during one call: its process, its database, its luck and its timing."""

import asyncio
import threading
import time
import zlib
from contextvars import ContextVar

from rotonda.checkpoint.backend import Commit
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from simulator.ledger import Ledger

WORLD = ContextVar("world")  # so that a thread left over from an earlier call cannot write into a later one


class Death(BaseException):
    """Not an `Exception`, so that no retry, handler or node takes it for a failure."""


class Failure(ConnectionError):
    """Its argument is the unit that failed."""

    __slots__ = ("ledger",)  # for a retry policy, which runs outside the task's context


class World:
    def __init__(self, entries, fault=None, timing=""):
        self.ledger = Ledger(self._write)
        self.fault = fault
        self.struck = False
        self.dead = False
        self.moments = self.commits = 0
        self.failed = []  # the units
        self.stop = None  # what cancels or drains the call
        self.lock = threading.RLock()
        self._entries, self._timing, self._down = entries, timing, None

    def _write(self, entry):
        with self.lock:
            self.check_alive()
            self._entries.append(entry)

    @property
    def cancelled(self):
        return self.struck and self.fault.kind == "cancel"

    def check_alive(self):
        if self.dead:
            raise Death

    def end(self):
        with self.lock:
            self.dead = True

    async def moment(self, unit, place, *, on_loop, may_fail):
        """A place in the program's own code at which time passes and faults strike."""
        with self.lock:
            self.check_alive()
            self.moments += 1
            fault = self.fault
            due = fault and not self.struck and self.moments >= fault.at
            if due and fault.kind in ("cancel", "drain") and self.stop:
                self.struck = True
                self.stop()
            elif may_fail and ((due and fault.kind in ("fail", "outage")) or self._down == (unit, place)):
                self.struck = True
                self._down = (unit, place) if fault.kind == "outage" else None
                self.failed.append(unit)
                failure = Failure(unit)
                failure.ledger = self.ledger
                raise failure
        luck = zlib.crc32(f"{self._timing}{unit}{place}".encode()) if self._timing else 0
        for _ in range((0, 0, 0, 0, 1, 1, 2, 7)[luck % 8]):
            await asyncio.sleep(0) if on_loop else time.sleep(0)

    def commit(self, backend, commit):
        with self.lock:
            self.check_alive()
            self.commits += 1
            fault = self.fault
            if not (fault and fault.kind.startswith("crash") and fault.at == self.commits):
                return backend.commit(commit)
            if fault.kind == "crash_after":
                backend.commit(commit)
            backend.commit(Commit(commit.thread_id, commit.token, {"holder": None}))  # the dead hold nothing
            self.struck = self.dead = True
            raise Death


class Process:
    """A back end as one process reaches it. Its commits go through the world of the current call."""

    def __init__(self, backend):
        self.identity = object()
        self.world = None
        self._backend = backend

    def __getattr__(self, name):
        if name == "commit_all":  # optional, and would go round `commit`
            raise AttributeError(name)
        return getattr(self._backend, name)

    def commit(self, commit):
        return self.world.commit(self._backend, commit) if self.world else self._backend.commit(commit)


class _Opener(BaseCheckpointSaver):
    """Keeps the back end that a stock saver opens."""

    def __init__(self, *, backend, **options):
        self.opened = backend


class _Memory(InMemorySaver, _Opener):
    pass


class _Sqlite(SqliteSaver, _Opener):
    pass


def open_backend(sqlite):
    return (_Sqlite(":memory:") if sqlite else _Memory()).opened
