"""Copies a thread, with its history, under another id."""

from __future__ import annotations

import time

from msgspec.structs import replace

from rotonda.checkpoint._frames import checkpoint_label, piece_label, task_label
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint._reader import LINK, Stored
from rotonda.checkpoint._threads import INTERRUPTS_LABEL
from rotonda.checkpoint.backend import CheckpointRow, Commit, TaskRow, ThreadRow
from rotonda.errors import ThreadBusyError

_COPIED = ("status", "head", "graph", "version", "input_digest", "metadata", "spend", "wake_at", "expires_at")
_ALL = 2**31 - 1


def copy_thread(ledger: Ledger, source: str, target: str) -> None:
    """One commit, so the copy is whole or absent. Idempotency keys stay with the source."""
    if ledger.thread(source) is None:
        raise ValueError(f"There is no thread {source!r} to copy.")
    if (lease := ledger.try_lease(target)) is None:
        raise ThreadBusyError(f"A run holds thread {target!r}. Copy to an id that is not in use.")
    try:
        if lease.thread:
            raise ValueError(f"Thread {target!r} exists already. Delete it first, or copy to another id.")
        commit = _as_commit(ledger, source, target, lease.token)
        if not ledger.backend.commit(commit):
            raise ThreadBusyError(
                f"Thread {target!r} was taken over or deleted during the copy. Copy it again."
            )
        lease.written.update(row.namespace for row in commit.checkpoints)
    finally:
        lease.release()


def _as_commit(ledger: Ledger, source: str, target: str, token: int) -> Commit:
    backend, old, new = ledger.backend, ledger.frames(source), ledger.frames(target)

    def moved(frame: bytes, label: bytes) -> bytes:
        return new.close(old.open(frame, label), label)  # encryption binds a blob to its thread

    row, checkpoints, tasks = _snapshot(ledger, source)
    spans: dict[int, int] = {}
    for checkpoint in checkpoints:
        for chain, last in Stored(checkpoint, old).spans.values():
            spans[chain] = max(last, spans.get(chain, 0))
    fields = {name: getattr(row, name) for name in _COPIED}
    fields["interrupts"] = row.interrupts and moved(row.interrupts, INTERRUPTS_LABEL)
    fields["changed_at"] = fields["updated_at"] = time.time()
    return Commit(
        target,
        token,
        fields,
        [replace(each, body=moved(each.body, checkpoint_label(each))) for each in checkpoints],
        [
            (*piece[:3], moved(piece[3], piece_label(*piece[:3])))
            for piece in backend.pieces(source, [*spans.items()])
        ],
        [
            replace(
                each,
                body=each.body
                and moved(each.body, task_label(each.namespace, each.checkpoint_id, each.slot)),
            )
            for each in tasks
        ],
    )


def _snapshot(ledger: Ledger, thread_id: str) -> tuple[ThreadRow, list[CheckpointRow], list[TaskRow]]:
    """Reads again if a run wrote meanwhile, since rows from two moments need not fit together."""
    backend = ledger.backend
    for _ in range(20):
        row = backend.thread(thread_id)
        checkpoints: list[CheckpointRow] = []
        tasks: list[TaskRow] = []
        for namespace in backend.namespaces(thread_id):
            if rows := backend.newer(thread_id, namespace, "", _ALL):
                checkpoints += rows
                tasks += backend.tasks(thread_id, namespace, "", rows[-1].id + LINK)
        again = backend.thread(thread_id)
        if row is None or again is None:
            raise ValueError(f"There is no thread {thread_id!r} to copy.")
        if (row.updated_at, row.head) == (again.updated_at, again.head):
            return row, checkpoints, tasks
    raise ThreadBusyError(f"Thread {thread_id!r} keeps changing. Copy it when its run has paused or ended.")
