"""The engine's view of a saver that is written to through `put` and `put_writes`."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Container, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NoReturn
from weakref import WeakValueDictionary

from msgspec.structs import replace

from rotonda._records import Amounts, Saved, Status, ThreadChange
from rotonda._records.keeping import Writing
from rotonda.checkpoint._foreign.calls import Calls
from rotonda.checkpoint._foreign.envelopes import Envelope, Summary
from rotonda.checkpoint._foreign.journal import Journal
from rotonda.checkpoint._foreign.reading import Found, Reader
from rotonda.checkpoint._foreign.shapes import Config, refuse_if_unfit
from rotonda.checkpoint._rows.frames import Frames
from rotonda.checkpoint.serde._options import plain_options
from rotonda.errors import LeaseLostError
from rotonda.types import Interrupt

if TYPE_CHECKING:
    from rotonda.checkpoint import _ledger
    from rotonda.checkpoint._holding.lease import Lease as OwnLease

_LEASE_WAIT = 600.0


class _Holders:
    """By saver and thread. A lease that its run has dropped is not respected."""

    def __init__(self) -> None:
        self.start_empty()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self.start_empty)

    def start_empty(self) -> None:
        self.leases: WeakValueDictionary[Hashable, Lease] = WeakValueDictionary()
        self.lock = threading.Lock()


_holders = _Holders()


@dataclass(frozen=True)
class Standing:
    status: Status
    head: str
    graph: str | None
    interrupts: Sequence[Interrupt]
    wake_at: float | None
    spend: Amounts


def _summary(head: Found) -> Summary:
    """A checkpoint that a program put by itself has none, and no run is under way in it."""
    return head.envelope.summary or Summary("done")


def _standing(head: Found, frames: Frames) -> Standing:
    said = _summary(head).as_change(frames)
    return Standing(said.status, head.id, said.graph, said.interrupts, said.wake_at, said.spend or {})


class Ledger:
    """For one caller. `inner` is the saver's own ledger, if it is a subclass of one of Rotonda's."""

    blocking = True
    shares_commits = False

    def __init__(self, saver: Any, config: Config, inner: _ledger.Ledger | None) -> None:
        self.calls = Calls(saver, config)
        self.identity: Hashable = inner.identity if inner else id(saver)
        self.lease_wait = inner.lease_wait if inner else _LEASE_WAIT
        self._inner = inner
        self._name = type(saver).__name__
        self._storage = inner.storage if inner else plain_options(getattr(saver, "serde", None))
        self._shapes: set[str] = inner.shapes if inner else set()

    @property
    def shapes(self) -> Container[str]:
        return self._shapes

    def try_lease(self, thread_id: str, *, take_from: Any = None, owner: str | None = None) -> Lease | None:
        lease = Lease(self.calls, self._frames(thread_id), (self.identity, thread_id))
        if self._inner:
            held = getattr(take_from, "inner", take_from)
            if (inner := self._inner.try_lease(thread_id, take_from=held, owner=owner)) is None:
                return None
            lease.inner, inner.is_lent = inner, True
        with _holders.lock:
            if not self._inner and _holders.leases.get(lease.key) not in (None, take_from):
                return None
            _holders.leases[lease.key] = lease
        try:
            lease.open()
        except BaseException:
            lease.release()
            raise
        return lease

    def local_lease(self, thread_id: str) -> Any:
        own = _holders.leases.get((self.identity, thread_id))
        return own or (self._inner and self._inner.local_lease(thread_id))

    def thread(self, thread_id: str) -> Standing | None:
        frames = self._frames(thread_id)
        head = Reader(self.calls, frames, "").get(None)
        return head and _standing(head, frames)

    def mailbox(self, thread_id: str) -> NoReturn:
        raise NotImplementedError(
            f"schedule='eager' needs several checkpoints stored in one commit, which {self._name} cannot do through "
            "put(). Use a saver from rotonda.checkpoint, or schedule='steps'."
        )

    def read(
        self,
        thread_id: str,
        namespace: str,
        *,
        checkpoint_id: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        filter: Mapping[str, Any] | None = None,
        lenient: bool = False,
    ) -> Iterator[Saved]:
        found = Reader(self.calls, self._frames(thread_id), namespace, lenient)
        is_newest = not (checkpoint_id or before or filter)
        for saved in found.read(checkpoint_id, before, limit, filter):
            if is_newest:  # it would show none of its questions, or lack a key
                refuse_if_unfit(thread_id, saved.step)
            is_newest = False
            yield saved

    def write(self, writing: Writing) -> None:
        for _ in writing:
            pass

    def write_together(self, writings: Sequence[Writing]) -> dict[Writing, BaseException]:
        raise NotImplementedError(f"{self._name} does not share commits.")

    def fingerprint(self, value: Any) -> str:
        return self._storage.fingerprint(value)

    def remember_shape(self, digest: str, shape: bytes) -> None:
        if self._inner:  # shapes are for the viewers, which read Rotonda's rows
            self._inner.remember_shape(digest, shape)

    def _frames(self, thread_id: str) -> Frames:
        return Frames(self._name, thread_id, self._storage)


class Lease:
    """It keeps out the other runs of this process. Only an `inner` one keeps out those of other processes."""

    thread: Standing | None = None
    head: str | None = None  # follows this lease's own writes
    input_digest: str | None = None
    parked: Any = None
    listener: Any = None
    loop_thread: int | None = None
    spend: Callable[[], Amounts] | None = None
    inner: OwnLease | None = None
    _found: Found | None = None
    _keys_of_input: Sequence[str] = ()

    def __init__(self, calls: Calls, frames: Frames, key: Hashable) -> None:
        self.calls = calls
        self.frames = frames
        self.key = key
        self.written: set[str] = set()  # the namespaces that have got a checkpoint
        self._summary = Summary()

    def open(self) -> None:
        if head := Reader(self.calls, self.frames, "").get(None):
            self._found, self.head, self.thread = head, head.id, _standing(head, self.frames)
            self._summary = replace(_summary(head), key=None)
            self.input_digest = self._summary.input_digest

    def take_head(self) -> Found | None:
        """The head as `open` read it, for the first who asks before anything is written."""
        found, self._found = self._found, None
        return found

    def journal(self, namespace: str) -> Journal:
        return Journal(self, namespace)

    def head_of_run(self, idempotency_key: str) -> str | None:
        return self._summary.runs.get(idempotency_key)

    def summarise(self, change: ThreadChange | None, new: Mapping[str, Envelope]) -> None:
        """Have each new root checkpoint say where the thread stands, should it be the last to be stored."""
        if self.spend:
            self._summary.spend = dict(self.spend())
        if change:
            self._summary = self._summary.after(change)
            self._keys_of_input = change.keys_of_input or self._keys_of_input
        for id, envelope in new.items():
            envelope.summary = self.summary_at(id)
            if id != max(new):
                envelope.summary.status, envelope.summary.interrupts = "running", None

    def summary_at(self, head: str) -> Summary:
        said = self._summary
        keys = () if said.key is None else (said.key, *self._keys_of_input)
        return replace(said, runs=said.runs | dict.fromkeys(keys, head) if keys else said.runs)

    def has_put(self, namespace: str, checkpoint_id: str) -> None:
        self.written.add(namespace)
        if not namespace:
            self.head = checkpoint_id

    def check(self) -> None:
        """Comes before each write."""
        self._found = None
        if _holders.leases.get(self.key) is not self:
            raise LeaseLostError(
                f"This run no longer holds thread {self.frames.thread_id!r}, so its latest work was not saved: "
                "another run took the thread over. Read the thread's state to see where it stands."
            )

    def release(self) -> None:
        with _holders.lock:
            if _holders.leases.get(self.key) is self:
                del _holders.leases[self.key]
        if self.inner:
            self.inner.release()
