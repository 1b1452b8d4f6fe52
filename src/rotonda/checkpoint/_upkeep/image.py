"""All of a thread's rows at one moment: what is copied, exported, pruned and encrypted anew."""

from __future__ import annotations

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from rotonda.checkpoint._holding.lease import Lease
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint._rows.frames import Frames, checkpoint_label, piece_label, task_label, unpack
from rotonda.checkpoint._rows.reader import LINK
from rotonda.checkpoint._rows.threads import INTERRUPTS_LABEL
from rotonda.checkpoint.backend import CheckpointRow, Commit, PieceRow, Span, TaskRow, ThreadRow
from rotonda.errors import ThreadBusyError

# The fields of a thread's row that do not depend on where it is kept.
CARRIED = (
    *("created_at", "updated_at", "status", "changed_at", "head", "graph", "version"),
    *("interrupts", "input_digest", "metadata", "spend", "wake_at", "ttl"),
)
_ALL = 2**31 - 1


class NoSuchThreadError(ValueError):
    def __init__(self, thread_id: str) -> None:
        super().__init__(f"There is no thread {thread_id!r}. saver.threads() lists those that there are.")


class Image(Struct):
    row: ThreadRow
    checkpoints: list[CheckpointRow]  # oldest first within each namespace
    pieces: list[PieceRow]
    tasks: list[TaskRow]
    runs: dict[str, str]

    def size(self) -> int:
        rows: list[CheckpointRow | TaskRow] = [*self.checkpoints, *self.tasks]
        return sum(len(row.body) for row in rows) + sum(len(piece[3]) for piece in self.pieces)

    def reframed(self, old: Frames, new: Frames) -> Image:
        """With every blob checked and closed again, since encryption binds it to a key and a thread."""

        def moved(frame: bytes, label: bytes) -> bytes:
            return new.close(old.open(frame, label), label)

        def moved_task(row: TaskRow) -> TaskRow:
            label = task_label(row.namespace, row.checkpoint_id, row.slot)
            return row if row.checkpoint_id.endswith(LINK) else replace(row, body=moved(row.body, label))

        asked = self.row.interrupts
        return Image(
            replace(self.row, thread_id=new.thread_id, interrupts=asked and moved(asked, INTERRUPTS_LABEL)),
            [replace(row, body=moved(row.body, checkpoint_label(row))) for row in self.checkpoints],
            [(*piece[:3], moved(piece[3], piece_label(*piece[:3]))) for piece in self.pieces],
            list(map(moved_task, self.tasks)),
            self.runs,
        )

    def pieces_of(self, checkpoints: Iterable[CheckpointRow], frames: Frames) -> list[PieceRow]:
        """Those that these checkpoints' values are built from."""
        by_id = {piece[:2]: piece for piece in self.pieces}
        needed: dict[Span, PieceRow] = {}
        for chain, at in spans_of(checkpoints, frames):
            while at and (chain, at) not in needed:
                if (piece := by_id.get((chain, at))) is None:
                    raise frames.damaged("a part of a value is missing")
                needed[chain, at], at = piece, piece[2]
        return sorted(needed.values())


def spans_of(checkpoints: Iterable[CheckpointRow], frames: Frames) -> list[Span]:
    try:
        return [
            (+chain, +last) for row in checkpoints if row.spans for chain, last in unpack(row.spans).values()
        ]
    except (ValueError, TypeError, AttributeError):
        raise frames.damaged("a row does not match its checksum") from None


def read_image(ledger: Ledger, thread_id: str) -> Image:
    """Reads again if a run wrote meanwhile, since rows from two moments need not fit together."""
    backend, frames = ledger.backend, ledger.frames(thread_id)
    for _ in range(20):
        row = backend.thread(thread_id)
        if row is None or row.status is None:
            raise NoSuchThreadError(thread_id)
        image = Image(row, [], [], [], backend.runs(thread_id))
        for namespace in backend.namespaces(thread_id):
            if rows := backend.newer(thread_id, namespace, "", _ALL):
                image.checkpoints += rows
                image.tasks += backend.tasks(thread_id, namespace, "", rows[-1].id + LINK)
        longest = dict(sorted(spans_of(image.checkpoints, frames)))
        image.pieces = backend.pieces(thread_id, [*longest.items()])
        again = backend.thread(thread_id)
        if again and (row.updated_at, row.token, row.holder) == (again.updated_at, again.token, again.holder):
            return image
    raise ThreadBusyError(f"Thread {thread_id!r} keeps changing. Try again when its run has paused or ended.")


@contextmanager
def holding(ledger: Ledger, thread_id: str) -> Iterator[Lease]:
    if (lease := ledger.try_lease(thread_id)) is None:
        raise ThreadBusyError(f"A run holds thread {thread_id!r}. Try again when it has paused or ended.")
    try:
        yield lease
    finally:
        lease.release()


def write_image(lease: Lease, image: Image, **fields: Any) -> None:
    """Replace all that the thread has, in one commit."""
    fields = {name: getattr(image.row, name) for name in CARRIED} | fields
    commit = Commit(lease.thread_id, lease.token, fields, image.checkpoints, image.pieces, image.tasks)
    commit.runs, commit.afresh = [*image.runs.items()], True
    if not lease.backend.commit(commit):
        raise ThreadBusyError(f"Thread {lease.thread_id!r} was taken over or deleted meanwhile. Try again.")
    lease.written.update(row.namespace for row in image.checkpoints)


def create_thread(ledger: Ledger, image: Image) -> None:
    with holding(ledger, image.row.thread_id) as lease:
        if lease.thread:
            raise ValueError(
                f"Thread {lease.thread_id!r} exists already. Delete it first, or give another id."
            )
        write_image(lease, image, expires_at=ledger.expiry.deadline(image.row.ttl, time.time()))


def copy_thread(ledger: Ledger, source: str, target: str) -> None:
    """Idempotency keys stay with the source."""
    image = read_image(ledger, source).reframed(ledger.frames(source), ledger.frames(target))
    image.runs = {}
    image.row.created_at = image.row.updated_at = image.row.changed_at = time.time()
    create_thread(ledger, image)
