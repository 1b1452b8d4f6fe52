"""Getting the right to write to a thread."""

from __future__ import annotations

import sys
import time
from collections.abc import Awaitable, Callable
from functools import partial
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda._base.context import CURRENT_TASK
from rotonda.checkpoint._face import Writing, write
from rotonda.engine._jobs import Action, Job, blocking, sleep
from rotonda.errors import ThreadBusyError

if TYPE_CHECKING:
    from rotonda.checkpoint._face import Lease, Ledger
    from rotonda.checkpoint.base import Thread

T = TypeVar("T")

# A stream that someone else is reading is suspended between any two events. Only after this long does it
# count as left behind.
_FORGOTTEN_SECONDS = 3.0
_LONGEST_POLL = 0.05


def _write_in_group(given: tuple[Any, Hold, Writing]) -> Awaitable[None]:
    from rotonda.engine._group_commit import write_in_group  # which imports asyncio

    return write_in_group(*given)


_SHARED_WRITE = Action(lambda given: write(given[0], given[2]), _write_in_group)


class Hold:
    """A lease as one run uses it."""

    lease: Lease
    owned = False  # else it is an enclosing run's
    waited = False
    found: Thread | None = None  # the thread when this run arrived, if it had to wait

    def __init__(self, ledger: Ledger, thread_id: str) -> None:
        self.ledger = ledger
        self.thread_id = thread_id

    def call(self, work: Callable[[], T]) -> Job[T]:
        """Something that may touch the database."""
        if not self.ledger.blocking:
            return work()
        return (yield blocking(work))  # type: ignore[no-any-return]

    def write(self, writing: Writing) -> Job[None]:
        """Like `call`, for a write that an async run may make together with other runs'."""
        if self.ledger.shares_commits:
            yield _SHARED_WRITE, (self.ledger.backend, self, writing), None
        else:
            yield from self.call(partial(write, self.ledger.backend, writing))

    def take(self, around: Any, patience: float | None, owner: str | None, is_async: bool) -> Job[None]:
        """Wait for the thread, unless a task that this call runs inside of already holds it."""
        task: Any = around or CURRENT_TASK.get()
        while task:
            outer = task.run.recorder and task.run.recorder.hold
            if outer and outer.is_for(self) and not task.run.ended:
                self.lease = outer.lease
                return
            task = task.run.parent or task.run.context.get(CURRENT_TASK)

        patience = self.ledger.lease_wait if patience is None else patience
        began, nap, loop_thread = time.monotonic(), 0.001, get_ident() if is_async else None
        while True:
            yield from self.write(self._claiming(self._left_behind(is_async), owner, loop_thread))
            if self.owned:
                return
            if not self.waited:
                self.found = yield from self.call(lambda: self.ledger.thread(self.thread_id))
                self.waited = True
            if not is_async and time.monotonic() - began > _FORGOTTEN_SECONDS:
                self._refuse_if_blocking_the_holder()
            if time.monotonic() - began >= patience:
                raise ThreadBusyError(
                    f"Thread {self.thread_id!r} is held by another run, and was not free within {patience:g} s. "
                    "Nothing was changed. Try again later, or wait longer with busy_timeout=."
                )
            yield sleep(nap)
            nap = min(nap * 1.5, _LONGEST_POLL)

    def is_for(self, other: Hold) -> bool:
        return (self.thread_id, self.ledger.identity) == (other.thread_id, other.ledger.identity)

    def _claiming(self, take_from: Lease | None, owner: str | None, loop_thread: int | None) -> Writing:
        """A claim commits by itself. It queues with the writes, lest many threads contend for one connection."""
        # Kept on self, so that a caller who is cancelled at this very moment still releases it.
        if lease := self.ledger.try_lease(self.thread_id, take_from=take_from, owner=owner):
            self.lease, self.owned, lease.loop_thread = lease, True, loop_thread
        yield from ()

    def _refuse_if_blocking_the_holder(self) -> None:
        holder = self.ledger.local_lease(self.thread_id)
        if holder and holder.loop_thread == get_ident() and not self._left_behind(False):
            raise ThreadBusyError(
                f"Thread {self.thread_id!r} is held by an async run on the event loop that this call blocks, so "
                "it would never be free. Nothing was changed. Await ainvoke(), astream() or aupdate_state()."
            )

    def _left_behind(self, is_async: bool) -> Lease | None:
        """The holder, if it is a stream of this process that will not go on while this call waits."""
        holder = self.ledger.local_lease(self.thread_id)
        reader, since = getattr(holder and holder.parked, "suspended", None) or (None, 0.0)
        if reader is None:
            return None
        here = [get_ident(), sys.modules["asyncio"].current_task()] if is_async else [get_ident()]
        if not is_async and holder and holder.loop_thread == get_ident():
            return holder
        return holder if reader in here or time.monotonic() - since > _FORGOTTEN_SECONDS else None
