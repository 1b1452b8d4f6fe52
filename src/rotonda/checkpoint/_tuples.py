"""Checkpoints in the shape that LangGraph's savers return."""

from __future__ import annotations

import heapq
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple, get_args

from typing_extensions import TypedDict

from rotonda._records import Saved, Source, Status, ThreadChange
from rotonda.checkpoint._foreign import shapes
from rotonda.checkpoint._foreign.envelopes import KEY, Envelope, Outline, Summary, encoded
from rotonda.checkpoint._foreign.shapes import Config, address, id_named_by
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint._rows.frames import task_label
from rotonda.checkpoint._rows.reader import GIVEN
from rotonda.checkpoint._rows.threads import read_thread
from rotonda.checkpoint.backend import FORMAT

# The writes that a task has one of, each with its place among them
WRITES_IDX_MAP = {"__error__": -1, "__scheduled__": -2, "__interrupt__": -3, "__resume__": -4}


class Checkpoint(TypedDict):
    """A state as it was saved. Rotonda keeps no version vectors, so after a run those two entries are empty."""

    v: int
    id: str
    ts: str
    channel_values: dict[str, Any]
    channel_versions: dict[str, Any]
    versions_seen: dict[str, dict[str, Any]]
    updated_channels: list[str] | None


class CheckpointMetadata(TypedDict, total=False):
    """Also holds the caller's own plain `configurable` and `metadata` values."""

    source: Source
    step: int
    parents: dict[str, str]
    run_id: str


class CheckpointTuple(NamedTuple):
    config: dict[str, Any]
    checkpoint: Checkpoint
    metadata: CheckpointMetadata
    parent_config: dict[str, Any] | None = None
    pending_writes: list[tuple[str, str, Any]] | None = None  # task id, key, value


def place_in(config: Config) -> tuple[str, str]:
    """A thread and a namespace."""
    where = config.get("configurable") or {}
    if where.get("thread_id") is None:
        raise KeyError("The config names no thread_id. Write {'configurable': {'thread_id': ...}}.")
    return str(where["thread_id"]), where.get("checkpoint_ns") or ""


def get_tuple(ledger: Ledger, config: Config) -> CheckpointTuple | None:
    found = list(ledger.read(*place_in(config), checkpoint_id=id_named_by(config), limit=1))
    return _as_tuple(ledger, found[0]) if found else None


def list_tuples(
    ledger: Ledger, config: Config | None, filter: Config | None, before: Config | None, limit: int | None
) -> Iterator[CheckpointTuple]:
    """Thread by thread, and within a thread newest first."""
    where = (config or {}).get("configurable") or {}
    at, below = id_named_by(config), id_named_by(before)

    def of_thread(thread_id: str) -> Iterator[Saved]:
        named = where.get("checkpoint_ns")
        namespaces = (ledger.backend.namespaces(thread_id) or [""]) if named is None else [named]
        histories = (
            ledger.read(thread_id, namespace, checkpoint_id=at, before=below, limit=limit, filter=filter)
            for namespace in namespaces
        )
        return heapq.merge(*histories, key=lambda saved: saved.step.id, reverse=True)

    threads = _all_threads(ledger) if where.get("thread_id") is None else [str(where["thread_id"])]
    found = chain.from_iterable(map(of_thread, threads))
    return map(partial(_as_tuple, ledger), islice(found, None if limit is None else max(limit, 0)))


def _all_threads(ledger: Ledger) -> Iterator[str]:
    # The ids are read first, so that the caller may run or delete threads while it iterates.
    yield from dict.fromkeys(chain.from_iterable(map(ledger.thread_ids, get_args(Status))))


def _as_tuple(ledger: Ledger, saved: Saved) -> CheckpointTuple:
    step, at = saved.step, (saved.thread_id, saved.namespace)
    writes = [
        (task.call.id if task.call else step.task_id(slot), *write)
        for slot, task in saved.tasks.items()
        if shapes.is_shown(task)
        for write in shapes.writes_of(task)
    ]
    given, recorded = _given(ledger, saved), {write[0] for write in writes}
    checkpoint: Any
    if "" in given:
        checkpoint, metadata = given.pop("")
        checkpoint["channel_values"] = step.values | checkpoint["channel_values"]
    else:
        checkpoint, metadata = shapes.checkpoint_of(step, FORMAT), shapes.metadata_of(step)
        # With this, `put` can make the same step elsewhere.
        envelope = Envelope(Outline.of(step), encoded(saved.tasks.values()), _summary(ledger, saved))
        envelope.closed = saved.closed
        checkpoint[KEY] = envelope.sealed()
    in_order = sorted(given.values(), key=lambda write: write[:3])
    writes += [(task, channel, value) for _, task, _, channel, value in in_order if task not in recorded]
    parent = address(*at, step.parent_id) if step.parent_id else None
    return CheckpointTuple(address(*at, step.id), checkpoint, metadata, parent, writes)


def _given(ledger: Ledger, saved: Saved) -> dict[str, Any]:
    """By slot. The empty one has the checkpoint and metadata that were put, and each of the others a write."""
    frames, at = ledger.frames(saved.thread_id), saved.step.id + GIVEN
    return {
        row.slot: frames.decode(frames.open(row.body, task_label(row.namespace, at, row.slot)), lenient=False)
        for row in ledger.backend.tasks(saved.thread_id, saved.namespace, at, at)
    }


def _summary(ledger: Ledger, saved: Saved) -> Summary | None:
    row = None if saved.namespace or saved.closed else ledger.backend.thread(saved.thread_id)
    if row is None or row.head != saved.step.id:
        return None
    thread = read_thread(row, ledger.frames(saved.thread_id))
    said = thread.status, thread.interrupts, thread.graph, thread.version, row.input_digest
    summary = Summary(runs=ledger.backend.runs(saved.thread_id))
    return summary.after(ThreadChange(*said, wake_at=thread.wake_at, spend=thread.spend))
