"""The right to write to one thread.

A run writes a random 63-bit `token`, its `holder` and `held_until`, and every write is conditional on
that token. The lease is renewed at a third of its length, by the database's clock, and release empties
`holder`. A run that gives the same `owner` as the holder, as the next attempt of a fleet's run does,
takes over at once.
"""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from rotonda._records import ThreadChange
from rotonda.checkpoint._holding.commits import Fenced, Writing, write
from rotonda.checkpoint._holding.heartbeat import holdings
from rotonda.checkpoint._holding.journal import Journal
from rotonda.checkpoint._holding.process import this_process
from rotonda.checkpoint._rows.threads import Thread, changed_fields, read_thread
from rotonda.checkpoint.backend import CheckpointRow, Claim, Commit, PieceRow, TaskRow, ThreadRow
from rotonda.errors import LeaseLostError, StorageError

if TYPE_CHECKING:
    from rotonda.checkpoint._ledger import Ledger


class Lease:
    thread: Thread | None = None  # as it was when taken, without its `interrupts`; None for a new thread
    input_digest: str | None = None  # when it was taken: what recognises the latest call
    parked: Any = None  # for the engine
    listener: Any = None  # likewise: what takes answers for its holder
    loop_thread: int | None = None  # likewise: where the event loop of an async holder runs
    spend: Callable[[], Mapping[str, float]] | None = None  # once set, every write stores the thread's spend
    is_lent = False  # its run writes through the saver's `put`, which a subclass has replaced
    _row: ThreadRow  # follows this lease's own writes of the head, status and metadata
    _run_keys: tuple[str, ...] = ()
    _run_head: str | None = None  # as last stored for those keys
    _ended = False

    def __init__(self, ledger: Ledger, thread_id: str) -> None:
        self.thread_id = thread_id
        self.backend = ledger.backend
        self.warm = ledger.warm
        self.frames = ledger.frames(thread_id)
        self.key: tuple[Hashable, str] = (ledger.identity, thread_id)
        # Random rather than counted, so that not even deleting the thread brings a token back.
        self.token = int.from_bytes(os.urandom(8), "big") >> 1 | 1
        self.seconds = ledger.lease_seconds
        self.interval = self.seconds / 3
        self.due = math.inf  # when it is next renewed
        self.written: set[str] = set()  # the namespaces that have got a checkpoint
        self.pending: set[tuple[str, str]] = set()  # namespace and id of checkpoints with task rows
        self._ledger = ledger
        self._journals: WeakValueDictionary[str, Journal] = WeakValueDictionary()  # by namespace

    def take(self, replaces: int, owner: str | None) -> bool:
        claim = Claim(self.token, this_process(), owner, self.seconds, replaces)
        holdings.announce(self)
        try:
            row = self.backend.acquire(self.thread_id, claim)
            if row and row.token != self.token and self._ledger.is_abandoned(row):
                claim.replaces = row.token
                row = self.backend.acquire(self.thread_id, claim)
            if row is None or row.token != self.token:
                holdings.forget(self.token)
                return False
            self._row = row
            if row.status is not None:
                row.interrupts = None
                self.thread, self.input_digest = read_thread(row, self.frames), row.input_digest
        except BaseException as error:
            holdings.forget(self.token)
            self.frames.name_thread(error)
            raise
        holdings.confirm(self)
        return True

    @property
    def head(self) -> str | None:
        return self._row.head

    def journal(self, namespace: str) -> Journal:
        """It may build on the values of the nearest graph around it that has a journal."""
        outer, enclosing = namespace, None
        while outer and enclosing is None:
            outer = outer.rpartition("|")[0]
            enclosing = self._journals.get(outer)
        journal = self._journals[namespace] = Journal(self, namespace, enclosing.stored if enclosing else ())
        return journal

    def head_of_run(self, idempotency_key: str) -> str | None:
        """The root checkpoint at which the run with this key last stood."""
        return self.backend.head_of_run(self.thread_id, idempotency_key)

    def set_ttl(self, ttl: float | None) -> None:
        expires_at = self._ledger.expiry.deadline(ttl, time.time())
        if not self.backend.commit(
            Commit(self.thread_id, self.token, {"ttl": ttl, "expires_at": expires_at})
        ):
            raise self._lost()
        self._row.ttl, self._row.expires_at = ttl, expires_at

    def release(self) -> None:
        """If the write fails, this process can still take the thread at once, and others when time is up."""
        if self._ended or self.token not in holdings:  # lost, or inherited through a fork
            self._ended = True
            return
        try:
            with suppress(StorageError, LeaseLostError):
                write(self.backend, self.committing((), (), (), (), None, True))
        finally:
            self._end()

    def committing(
        self,
        checkpoints: Sequence[CheckpointRow],
        pieces: Sequence[PieceRow],
        tasks: Sequence[TaskRow],
        cleared: Sequence[tuple[str, str]],
        change: ThreadChange | None,
        release: bool,
        synced: bool = True,
    ) -> Writing:
        """One fenced write. The thread's head moves to the last checkpoint, if that is the newest root one."""
        if self._ended:
            raise self._lost()
        row, now = self._row, time.time()
        fields = changed_fields(change, row, self.frames, now) if change else {}
        if change and (expires_at := self._ledger.expiry.deadline(row.ttl, now)) != row.expires_at:
            fields["expires_at"] = expires_at
        if checkpoints:
            if not checkpoints[-1].namespace and checkpoints[-1].id > (row.head or ""):
                fields["head"] = checkpoints[-1].id
            if row.status is None and not change:
                fields.update(status="running", changed_at=now)
        if fields or checkpoints or tasks or not release:
            fields["updated_at"] = now
            if self.spend and "spend" not in fields:
                fields["spend"] = json.dumps(self.spend())
        commit = Commit(
            self.thread_id, self.token, fields, checkpoints, pieces, tasks, cleared, synced=synced
        )
        if change or release:
            self._remember_run(commit, change)
        if release:
            if not (checkpoints or self.written or self.thread):
                self.backend.delete(self.thread_id, self.token)
                self._end()
                return
            commit.synced = bool(fields or commit.runs)
            fields["holder"] = None
        try:
            yield commit
        except Fenced:
            self._end()
            raise self._lost() from None
        except StorageError as error:
            self.frames.name_thread(error)
            raise
        if checkpoints:
            self.written.add(checkpoints[-1].namespace)
            row.head = fields.get("head", row.head)
        if "status" in fields:
            row.status, row.metadata = fields["status"], fields.get("metadata", row.metadata)
        row.expires_at = fields.get("expires_at", row.expires_at)
        if commit.runs:
            self._run_head = commit.runs[0][1]
        if release:
            self._end()
            if change and row.expires_at is not None:
                self._ledger.sweep_if_due()

    def _remember_run(self, commit: Commit, change: ThreadChange | None) -> None:
        if change and change.idempotency_key is not None:
            self._run_keys, self._run_head = (change.idempotency_key, *change.keys_of_input), None
        head = commit.fields.get("head", self._row.head)
        if self._run_keys and head and head != self._run_head:
            commit.runs = [(key, head) for key in self._run_keys]

    def _end(self) -> None:
        self._ended = True
        holdings.forget(self.token)

    def _lost(self) -> LeaseLostError:
        return LeaseLostError(
            f"This run no longer holds thread {self.thread_id!r}, so its latest work was not saved: another run "
            "took the thread over, or it was deleted. Read the thread's state to see where it stands. If this "
            f"process stalls for over {self.seconds:g} s at a time, raise the saver's lease_seconds."
        )
