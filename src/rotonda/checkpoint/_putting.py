"""`put` and `put_writes` on Rotonda's own savers."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from threading import get_ident
from typing import Any

from rotonda._base.context import CURRENT_TASK
from rotonda._codec import encode_as
from rotonda._records import Step, ThreadChange, Write
from rotonda.checkpoint._foreign.envelopes import KEY, decoded, envelope_of, opened
from rotonda.checkpoint._foreign.shapes import Config, address, id_named_by, is_state, step_of
from rotonda.checkpoint._holding.lease import Lease
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint._rows.frames import task_label
from rotonda.checkpoint._rows.reader import GIVEN
from rotonda.checkpoint._rows.writer import StepWriter
from rotonda.checkpoint._tuples import WRITES_IDX_MAP, place_in
from rotonda.checkpoint._upkeep.image import read_image, write_image
from rotonda.checkpoint.backend import TaskRow
from rotonda.errors import ThreadBusyError

_POLL = 0.01


def put(
    ledger: Ledger, config: Config, checkpoint: Mapping[str, Any], metadata: Mapping[str, Any]
) -> dict[str, Any]:
    """A checkpoint that Rotonda made is stored as the step that it was, with its tasks."""
    thread_id, namespace = place_in(config)
    frames = ledger.frames(thread_id)
    envelope = envelope_of(checkpoint, (), frames)
    step = step_of(checkpoint, metadata, id_named_by(config), envelope, frames)
    with _holding(ledger, thread_id) as lease:
        given = []
        if envelope.outline is None:
            channels = checkpoint.get("channel_values") or {}
            rest = {**checkpoint, "channel_values": {k: v for k, v in channels.items() if not is_state(k)}}
            given.append(_given_row(lease, namespace, step.id, "", [rest, dict(metadata)]))
        same = [row for row in ledger.backend.newer(thread_id, namespace, step.id, 1) if row.id == step.id]
        if same:
            step.parent_id = same[0].parent_id if step.parent_id == step.id else step.parent_id
            _replace(ledger, lease, namespace, step, given)
        else:
            journal = lease.journal(namespace)
            if step.parent_id:
                journal.build_on(step.parent_id)
            journal.add(step)
            journal.note(step.id, decoded(envelope.tasks, frames, lenient=False))
            journal.keep(given)
            change = None
            if not namespace and step.id > (lease.head or ""):
                status: Any = "interrupted" if step.next else "done"
                change = envelope.summary.as_change(frames) if envelope.summary else ThreadChange(status)
                change.metadata = {
                    k: v for k, v in step.metadata.items() if type(v) in (str, int, float, bool)
                }
            journal.flush(change)
    return address(thread_id, namespace, step.id)


def put_writes(ledger: Ledger, config: Config, writes: Sequence[Write], task_id: str, task_path: str) -> None:
    thread_id, namespace = place_in(config)
    if (at := id_named_by(config)) is None:
        raise KeyError("The config names no checkpoint_id. Pass the config that put() returned.")
    with _holding(ledger, thread_id) as lease:
        journal, change = lease.journal(namespace), None
        for envelope in (opened(value, lease.frames) for channel, value in writes if channel == KEY):
            journal.note(at, decoded(envelope.tasks, lease.frames, lenient=False))
            change = envelope.summary.as_change(lease.frames) if envelope.summary else change
        if not lease.is_lent:  # else they repeat what the run's records say
            journal.keep(_new_writes(lease, namespace, at, writes, task_id, task_path))
        if not (lease.thread or lease.written):  # writes may come before their checkpoint
            change = ThreadChange("done")
            lease.written.add(namespace)
        journal.flush(change)


def _new_writes(
    lease: Lease, namespace: str, at: str, writes: Sequence[Write], task_id: str, task_path: str
) -> Iterator[TaskRow]:
    """The first write in a task's place stays, and the latest of each signal."""
    taken = {row.slot for row in lease.backend.tasks(lease.thread_id, namespace, at + GIVEN, at + GIVEN)}
    for position, (channel, value) in enumerate(writes):
        index = WRITES_IDX_MAP.get(channel, position)
        if channel != KEY and (index < 0 or f"{task_id} {index}" not in taken):
            fields = [task_path, str(task_id), index, channel, value]
            yield _given_row(lease, namespace, at, f"{task_id} {index}", fields)


def _given_row(lease: Lease, namespace: str, at: str, slot: str, value: Any) -> TaskRow:
    body = encode_as(value, f"What was put in thread {lease.thread_id!r}")
    return TaskRow(
        namespace, at + GIVEN, slot, lease.frames.close(body, task_label(namespace, at + GIVEN, slot))
    )


def _replace(ledger: Ledger, lease: Lease, namespace: str, step: Step, given: list[TaskRow]) -> None:
    """A checkpoint's row changes only when its thread is written afresh. Its tasks stay as they are."""
    image = read_image(ledger, lease.thread_id)
    new, pieces, _ = StepWriter(lease.frames, namespace).write(step)
    image.checkpoints = [
        new if (row.namespace, row.id) == (namespace, new.id) else row for row in image.checkpoints
    ]
    image.pieces += pieces
    image.pieces = image.pieces_of(image.checkpoints, lease.frames)
    outdated = namespace, step.id + GIVEN, ""
    image.tasks = [
        row for row in image.tasks if (row.namespace, row.checkpoint_id, row.slot) != outdated
    ] + given
    write_image(lease, image, updated_at=time.time())


@contextmanager
def _holding(ledger: Ledger, thread_id: str) -> Iterator[Lease]:
    """The lease of the run that is calling, or else one of its own."""
    if (lease := ledger.local_lease(thread_id)) and lease.is_lent:
        yield lease
        return
    deadline = time.monotonic() + ledger.lease_wait
    while (lease := ledger.try_lease(thread_id)) is None:
        holder = ledger.local_lease(thread_id)
        task: Any = CURRENT_TASK.get()
        is_own = holder and (holder.loop_thread == get_ident() or (task and task.run.thread_id == thread_id))
        if is_own or time.monotonic() >= deadline:
            raise ThreadBusyError(
                f"A run holds thread {thread_id!r}, so nothing was put. Try again when it has paused or ended."
            )
        time.sleep(_POLL)
    try:
        yield lease
    finally:
        lease.release()
