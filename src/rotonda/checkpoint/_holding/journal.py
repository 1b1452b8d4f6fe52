"""What one run writes to one namespace of the thread that it holds."""

from __future__ import annotations

import threading
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._records import Saved, Step, TaskRecord, ThreadChange
from rotonda.checkpoint._foreign.shapes import refuse_if_unfit
from rotonda.checkpoint._holding.commits import Writing, write
from rotonda.checkpoint._rows.frames import task_label
from rotonda.checkpoint._rows.reader import LINK, Reader
from rotonda.checkpoint._rows.tasks import encode_pending
from rotonda.checkpoint._rows.writer import Base, StepWriter
from rotonda.checkpoint.backend import CheckpointRow, PieceRow, TaskRow
from rotonda.errors import SerializationError, StorageError

if TYPE_CHECKING:
    from rotonda.checkpoint._holding.lease import Lease


class Journal:
    """`load` and `add` are for one thread at a time; `note` and `flush` are for any."""

    def __init__(self, lease: Lease, namespace: str, inherited: Sequence[Base] = ()) -> None:
        self._lease = lease
        self._namespace = namespace
        self._writer = StepWriter(lease.frames, namespace, inherited)
        self.stored = self._added = inherited  # the latest large values that have reached the database
        self._newest: str | None = None  # the namespace's last checkpoint, if that is known
        self._number = -2  # of the checkpoint that was last loaded or added
        self._checkpoints: list[CheckpointRow] = []
        self._pieces: list[PieceRow] = []
        self._tasks: dict[str, dict[str, TaskRow]] = {}  # by checkpoint and slot
        self._cleared: list[tuple[str, str]] = []
        self._buffering = threading.Lock()  # never held during I/O
        self._flushing = threading.Lock()
        self._failure: Exception | None = None  # why steps that were added are not stored
        self._dropped: set[str] = set()
        self._needs_sync = False  # a record in the buffer must outlast a power cut

    @property
    def is_blank(self) -> bool:
        """Nothing is stored or buffered, so `load` does no I/O."""
        lease = self._lease
        return not (lease.thread or self._namespace in lease.written or self._checkpoints or self._tasks)

    def load(self, checkpoint_id: str | None = None, *, before: str | None = None) -> Saved | None:
        """The newest checkpoint, the named one, or the newest older than `before`. `add` goes on from it."""
        if saved := self.build_on(checkpoint_id, before):
            refuse_if_unfit(saved.thread_id, saved.step)
        return saved

    def build_on(self, checkpoint_id: str | None, before: str | None = None) -> Saved | None:
        lease = self._lease
        if self._checkpoints or self._tasks:
            self.flush()
        loaded = None
        if lease.thread or self._namespace in lease.written:
            reader = Reader(lease.backend, lease.frames, self._namespace)
            try:
                loaded = reader.load(checkpoint_id, before, lease.warm.of(lease.thread_id))
            except StorageError as error:
                lease.frames.name_thread(error)
                raise
        self._failure = None
        if loaded is None:
            self._writer.prime({}, {}, {})
            return None
        saved, trackers, places, links = loaded
        self._writer.prime(trackers, places, links)
        self.stored = self._writer.bases()
        self._newest = saved.step.id if saved.is_newest else None
        self._number = saved.step.number
        self._dropped.discard(saved.step.id)
        if reader.has_pending(saved.step.id):
            lease.pending.add((self._namespace, saved.step.id))
        return saved

    def add(self, step: Step, *, unchanged: Mapping[str, Any] | None = None) -> Collection[str]:
        """Encode a step now, to be written by the next flush. Returns the keys whose value changed.

        `unchanged` has values that were just loaded, and need not be searched for changes made in place.
        """
        row, pieces, changed = self._writer.write(step, unchanged)
        amended = self._writer.amendment
        with self._buffering:
            if self._failure:
                raise self._failure  # it would build on a step that was lost
            if amended and self._checkpoints and self._checkpoints[-1].id == amended.row.id:  # not stored yet
                self._checkpoints[-1] = amended.row
                self._pieces = [piece for piece in self._pieces if piece[:2] not in amended.spared]
            self._checkpoints.append(row)
            self._pieces += pieces
            self._added = self._writer.bases()
            parent = step.parent_id
            if parent and step.source == "loop" and (self._lease.pending or parent != self._newest):
                self._close(parent, step.id, is_next=step.number <= self._number + 1)
            if self._tasks and parent == self._newest:
                self._forget_skipped(parent or "", step.id)
            self._newest, self._number = step.id, step.number
        return changed

    def _forget_skipped(self, parent: str, child: str) -> None:
        """Notes on checkpoints that lay between these two and were never added could never be read."""
        for skipped in [at for at in self._tasks if parent < at < child and not at.endswith(LINK)]:
            del self._tasks[skipped]
            self._lease.pending.discard((self._namespace, skipped))

    def _close(self, parent: str, child: str, is_next: bool) -> None:
        """The next checkpoint holds its parent's tasks. After steps that were not stored, the notes on them stay."""
        at = self._namespace, parent
        if parent != self._newest:
            self._tasks.setdefault(parent + LINK, {})[child] = TaskRow(
                self._namespace, parent + LINK, child, b""
            )
        if at in self._lease.pending:
            self._lease.pending.remove(at)
            if is_next:
                self._tasks.pop(parent, None)
                self._cleared.append(at)

    def note(self, checkpoint_id: str, records: Sequence[TaskRecord], *, synced: bool = True) -> None:
        """Encode records of tasks that were started from this checkpoint. Each replaces that of its slot."""
        namespace, close = self._namespace, self._lease.frames.close
        rows = {}
        for task in records:
            body = close(encode_pending(task), task_label(namespace, checkpoint_id, task.slot))
            rows[task.slot] = TaskRow(namespace, checkpoint_id, task.slot, body)
        with self._buffering:
            if rows and checkpoint_id not in self._dropped:
                self._tasks.setdefault(checkpoint_id, {}).update(rows)
                self._lease.pending.add((namespace, checkpoint_id))
                self._needs_sync |= synced

    def keep(self, rows: Iterable[TaskRow]) -> None:
        """Rows that are no task's record, for the next flush."""
        for row in rows:
            self._tasks.setdefault(row.checkpoint_id, {})[row.slot] = row
            self._needs_sync = True

    def clear(self, checkpoint_id: str) -> None:
        """The next flush deletes the task rows under this id."""
        with self._buffering:
            self._cleared.append((self._namespace, checkpoint_id))

    def flush(self, change: ThreadChange | None = None) -> None:
        """Write all that is buffered, atomically, if the lease still holds."""
        write(self._lease.backend, self.flushing(change, False))

    def flushing(self, change: ThreadChange | None, release: bool) -> Writing:
        failure_before = self._failure
        with self._flushing:
            if self._failure and (self._failure is not failure_before or _claims_success(change)):
                raise self._failure  # another thread's flush took this one's steps with it
            with self._buffering:
                checkpoints, self._checkpoints = self._checkpoints, []
                pieces, self._pieces, added = self._pieces, [], self._added
                tasks, self._tasks = self._tasks, {}
                cleared, self._cleared = self._cleared, []
                synced, self._needs_sync = self._needs_sync or bool(checkpoints or change), False
            rows = [row for slots in tasks.values() for row in slots.values()] if tasks else ()
            if not (checkpoints or rows or cleared or change or release):
                return  # the flush before this one took it all
            try:
                yield from self._lease.committing(checkpoints, pieces, rows, cleared, change, release, synced)
            except BaseException as error:
                with self._buffering:
                    self._needs_sync |= synced
                    # After Ctrl-C or a refused change the rows are still good, and writing twice is harmless.
                    self._checkpoints[:0], self._pieces[:0], self._cleared[:0] = checkpoints, pieces, cleared
                    for at, slots in tasks.items():
                        self._tasks[at] = slots | self._tasks.get(at, {})
                    if isinstance(error, Exception) and not isinstance(error, SerializationError):
                        self._drop_buffer(error)
                raise
            if checkpoints:
                self.stored = added
            if release and not self._namespace:
                self._lease.warm.keep(self._lease.thread_id, *self._writer.latest)

    def _drop_buffer(self, error: Exception) -> None:
        if self._checkpoints:
            self._failure = error
            self._dropped.update(row.id for row in self._checkpoints)
        self._lease.pending.update(self._cleared)
        self._checkpoints, self._pieces, self._tasks, self._cleared = [], [], {}, []


def _claims_success(change: ThreadChange | None) -> bool:
    return change is not None and change.status in ("done", "interrupted")
