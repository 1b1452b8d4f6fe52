"""The engine's view of a saver: leases to write under, and reads that need none."""

from __future__ import annotations

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import Any

from rotonda._records import Saved, Status, keeping
from rotonda.checkpoint._holding.commits import Writing, write, write_together
from rotonda.checkpoint._holding.heartbeat import holdings
from rotonda.checkpoint._holding.lease import Lease
from rotonda.checkpoint._holding.process import is_dead, this_process
from rotonda.checkpoint._holding.warm import WarmValues
from rotonda.checkpoint._listing import Listing
from rotonda.checkpoint._rows.frames import Frames
from rotonda.checkpoint._rows.reader import Reader
from rotonda.checkpoint._rows.threads import Thread, read_thread
from rotonda.checkpoint._upkeep.expiry import Expiry, Ttl
from rotonda.checkpoint.backend import Backend, Commit, ThreadRow
from rotonda.checkpoint.serde._options import storage_options
from rotonda.errors import CorruptCheckpointError, StorageError

PROTOCOL = ("put", "put_writes", "get_tuple", "list", "aput", "aput_writes", "aget_tuple", "alist")


class NeedsOwnSaverError(TypeError, NotImplementedError):
    """What was asked of a saver is no part of LangGraph's protocol, or a part that this saver lacks."""


def keeper_of(saver: Any, config: Mapping[str, Any]) -> keeping.Ledger:
    """What a run with this config reads and writes through."""
    own = getattr(saver, "_ledger", None)
    if isinstance(own, Ledger):
        if not saver._replaces(PROTOCOL):
            return own
    elif not _follows_protocol(saver):
        return ledger_of(saver)
    elif lacking := [name for name in ("put", "put_writes", "get_tuple") if not _has(saver, name)]:
        raise TypeError(
            f"{type(saver).__name__} lacks {', '.join(lacking)}. A saver needs put, put_writes and get_tuple, or "
            "their async forms. If it extends one of Rotonda's, its __init__ must call that one's."
        )
    from rotonda.checkpoint._foreign import ledger as foreign

    return foreign.Ledger(saver, config, own if isinstance(own, Ledger) else None)


def _follows_protocol(saver: Any) -> bool:
    return not isinstance(saver, type) and (hasattr(saver, "get_tuple") or hasattr(saver, "aget_tuple"))


def _has(saver: Any, method: str) -> bool:
    forms = method, "a" + method
    if hasattr(type(saver), "_replaces"):
        return bool(saver._replaces(forms))
    return any(hasattr(saver, name) for name in forms)


def ledger_of(saver: Any) -> Ledger:
    """For what works on Rotonda's rows."""
    ledger = getattr(saver, "_ledger", None)
    kind = type(saver).__name__
    if isinstance(ledger, Ledger):
        return ledger
    if isinstance(saver, type):
        raise TypeError(f"The checkpointer must be a saver, not a class. Write {saver.__name__}(...).")
    if _follows_protocol(saver):
        raise NeedsOwnSaverError(
            f"{kind} was written for LangGraph. Graphs run on it, but it does not implement this: listing, upkeep, "
            "rotonda.observe and the server need a saver from rotonda.checkpoint (memory, sqlite, postgres or redis)."
        )
    if hasattr(saver, "gen") and (hasattr(saver, "__enter__") or hasattr(saver, "__aenter__")):
        keyword = "with" if hasattr(saver, "__enter__") else "async with"
        raise TypeError(
            "The checkpointer is a context manager that was not entered. Write "
            f"`{keyword} SomeSaver.from_conn_string(...) as saver:`, or give the path or URL to the class itself."
        )
    raise TypeError(
        f"The checkpointer must be a saver, such as InMemorySaver() or SqliteSaver('runs.db'), not a {kind}."
    )


class Ledger:
    def __init__(
        self,
        backend: Backend,
        serde: Any = None,
        *,
        lease_seconds: float = 30.0,
        lease_wait: float = 600.0,
        detect_dead_holders: bool = True,
        ttl: Ttl = None,
    ) -> None:
        if not 0 < lease_seconds < math.inf:
            raise ValueError(f"lease_seconds must be a positive, finite number, got {lease_seconds!r}.")
        if not lease_wait >= 0:
            raise ValueError(f"lease_wait must be 0 or more seconds, got {lease_wait!r}.")
        self.backend = backend
        self.blocking = backend.blocking
        self.shares_commits = hasattr(backend, "commit_all")
        self.warm = WarmValues()
        self.identity = backend.identity
        self.storage = storage_options(serde)
        self.lease_seconds = float(lease_seconds)
        self.lease_wait = lease_wait
        self.detect_dead_holders = detect_dead_holders
        self.expiry = Expiry(ttl)
        self.shapes: set[str] = set()  # the digests that are known to be stored

    def frames(self, thread_id: str) -> Frames:
        return Frames(self.backend.name, thread_id, self.storage)

    def try_lease(
        self,
        thread_id: str,
        *,
        take_from: Lease | None = None,
        owner: str | None = None,
        importing: bool = False,
    ) -> Lease | None:
        """One attempt. `take_from`, or an older lease of the same `owner`, gives way."""
        lease = Lease(self, thread_id)
        if not lease.take(take_from.token if take_from else 0, owner):
            return None
        if lease.thread is None and not importing:
            try:
                self._refuse_foreign(thread_id)
            except BaseException:
                lease.release()
                raise
        return lease

    def write(self, writing: Writing) -> None:
        write(self.backend, writing)

    def write_together(self, writings: Sequence[Writing]) -> dict[Writing, BaseException]:
        return write_together(self.backend, writings)  # type: ignore[arg-type]

    def fingerprint(self, value: Any) -> str:
        return self.storage.fingerprint(value)

    def local_lease(self, thread_id: str) -> Lease | None:
        """The live holder in this process, through any saver of this database."""
        return holdings.of_thread((self.identity, thread_id))

    def thread(self, thread_id: str) -> Thread | None:
        row = self.backend.thread(thread_id)
        if row is None or row.status is None:
            self._refuse_foreign(thread_id)
            return None
        row.held = self.is_held(row)
        return read_thread(row, self.frames(thread_id))

    def mailbox(self, thread_id: str) -> keeping.Mailbox:
        from rotonda.checkpoint._holding.mailbox import Mailbox

        return Mailbox(self.backend, self.frames(thread_id))

    def thread_ids(self, status: Status) -> Iterator[str]:
        """Those that have had this status longest come first."""
        return (row.thread_id for row in Listing(self, {"status": status}).rows())

    def is_held(self, row: ThreadRow) -> bool:
        return row.held and not self.is_abandoned(row)

    def is_abandoned(self, row: ThreadRow) -> bool:
        """Whether its lease can be taken without waiting for it to run out."""
        if row.holder is None:
            return True
        if row.holder == this_process():
            return row.token not in holdings
        return self.detect_dead_holders and is_dead(row.holder)

    def remember_shape(self, digest: str, shape: bytes) -> None:
        """Keep a graph's shape, as JSON, for viewers. Blocks unless `digest in self.shapes`."""
        if digest not in self.shapes:
            self.backend.add_shape(digest, shape)
            self.shapes.add(digest)

    def shape(self, digest: str) -> dict[str, Any] | None:
        """The nodes and edges of the graph that a checkpoint names by this digest."""
        try:
            return dict(json.loads(shape)) if (shape := self.backend.shape(digest)) else None
        except (TypeError, ValueError):
            raise CorruptCheckpointError(
                f"{self.backend.name} holds a damaged graph shape {digest!r}."
            ) from None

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
        refresh: bool = True,
    ) -> Iterator[Saved]:
        """Newest first. Each result has values of its own, and nothing is locked between two of them."""
        frames = self.frames(thread_id)
        if refresh and self.expiry.refresh_on_read and not namespace:
            self._refresh(thread_id)
        reader = Reader(self.backend, frames, namespace, lenient)
        try:
            yield from reader.read(checkpoint_id, before, limit, filter)
        except StorageError as error:
            frames.name_thread(error)
            raise
        if not reader.found and self.backend.is_foreign(thread_id):
            self.thread(thread_id)  # raises, unless the thread has been imported

    def delete(self, thread_id: str) -> None:
        """A run that holds the thread fails at its next write."""
        lease = self.local_lease(thread_id)
        self.backend.delete(thread_id)
        self.warm.forget(thread_id)
        if lease:
            holdings.forget(lease.token)

    def sweep_if_due(self) -> None:
        from rotonda.checkpoint._upkeep.chores import sweep

        self.expiry.sweep_if_due(lambda: sweep(self))

    def _refresh(self, thread_id: str) -> None:
        with suppress(StorageError):  # a read-only saver still reads
            if (row := self.backend.thread(thread_id)) and row.expires_at is not None:
                fields = {"expires_at": self.expiry.deadline(row.ttl, time.time())}
                self.backend.commit(Commit(thread_id, row.token, fields, synced=False))

    def _refuse_foreign(self, thread_id: str) -> None:
        if self.backend.is_foreign(thread_id):
            raise StorageError(
                f"{self.backend.name} has thread {thread_id!r} only in LangGraph's tables. "
                "Bring it over with `rotonda import`, or use another thread_id."
            )
