"""The leases that this process holds, and the thread that keeps them from running out."""

from __future__ import annotations

import math
import os
import threading
import time
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import TYPE_CHECKING

from rotonda.errors import StorageError

if TYPE_CHECKING:
    from rotonda.checkpoint._holding.lease import Lease
    from rotonda.checkpoint.backend import Backend


class Holdings:
    """References are weak: a lease that its run has dropped is neither renewed nor respected."""

    def __init__(self) -> None:
        self._start_empty()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_empty)

    def _start_empty(self) -> None:
        self._by_token: dict[int, tuple[weakref.ref[Lease], Hashable]] = {}
        self._by_thread: dict[Hashable, int] = {}
        self._renewing: dict[Hashable, set[int]] = {}  # by database with a thread at work: its next tokens
        self._wake = threading.Condition(threading.RLock())
        self._wake_at = math.inf
        self._beating = False

    def __contains__(self, token: int) -> bool:
        return self._lease(token) is not None

    def of_thread(self, key: Hashable) -> Lease | None:
        return self._lease(self._by_thread.get(key, 0))

    def announce(self, lease: Lease) -> None:
        """Comes before the claim, lest another thread see its token in the row and think it abandoned."""
        self._by_token[lease.token] = weakref.ref(lease), lease.key

    def confirm(self, lease: Lease) -> None:
        with self._wake:
            self._by_thread[lease.key] = lease.token
            lease.due = time.monotonic() + lease.interval
            if not self._beating:
                threading.Thread(target=self._beat, name="rotonda-heartbeat", daemon=True).start()
                self._beating = True
            elif lease.due < self._wake_at:
                self._wake.notify()

    def forget(self, token: int) -> None:
        with self._wake:
            _, key = self._by_token.pop(token, (None, None))
            if self._by_thread.get(key) == token:
                del self._by_thread[key]

    def _lease(self, token: int) -> Lease | None:
        entry = self._by_token.get(token)
        return entry[0]() if entry else None

    def _beat(self) -> None:
        with self._wake:
            while (wake_at := self._start_renewals()) < math.inf:
                self._wake_at = wake_at
                self._wake.wait(min(wake_at - time.monotonic(), 3600))
            self._beating = False

    def _start_renewals(self) -> float:
        """Each database gets a thread, so that one that hangs does not cost the others their leases."""
        now, wake_at = time.monotonic(), math.inf
        at_work = set(self._renewing)
        for token in list(self._by_token):
            if (lease := self._lease(token)) is None:
                self.forget(token)
                continue
            if lease.due <= now + lease.interval / 4:  # a little early, so that many share a waking
                lease.due = now + lease.interval
                self._renewing.setdefault(lease.key[0], set()).add(token)
            wake_at = min(wake_at, lease.due)
        for database in self._renewing.keys() - at_work:
            try:
                threading.Thread(target=self._renew_due, args=(database,), daemon=True).start()
            except RuntimeError:  # out of threads, or the interpreter is ending
                del self._renewing[database]
        return wake_at

    def _renew_due(self, database: Hashable) -> None:
        """Goes on to the leases that fall due meanwhile, or on a slow database they would miss every turn."""
        while True:
            with self._wake:
                if not (tokens := self._renewing.pop(database)):
                    return
                self._renewing[database] = set()
            try:
                self._renew(tokens)
            except BaseException:
                with self._wake:
                    del self._renewing[database]
                raise

    def _renew(self, tokens: set[int]) -> None:
        groups: dict[tuple[Backend, float], list[tuple[str, int]]] = {}
        for lease in filter(None, map(self._lease, tokens)):
            groups.setdefault((lease.backend, lease.seconds), []).append((lease.thread_id, lease.token))
        for (backend, seconds), leases in groups.items():
            with suppress(StorageError):  # a run meets the failure in its next write, if it lasts
                for token in backend.renew_all(leases, seconds):
                    self.forget(token)


holdings = Holdings()
