"""Checkpoints in the shape that LangGraph's savers return."""

from __future__ import annotations

import heapq
from collections.abc import Iterator, Mapping
from itertools import chain, islice
from typing import Any, NamedTuple, get_args

from typing_extensions import TypedDict

from rotonda._base import clock
from rotonda._records import Saved, Source, Status, TaskRecord
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint.backend import FORMAT
from rotonda.constants import INTERRUPT, START
from rotonda.types import Send

Config = Mapping[str, Any]


class Checkpoint(TypedDict):
    """A state as it was saved. Rotonda keeps no version vectors, so those two entries are empty."""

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


def get_tuple(ledger: Ledger, config: Config) -> CheckpointTuple | None:
    where = config.get("configurable") or {}
    if where.get("thread_id") is None:
        raise KeyError("The config names no thread_id. Write {'configurable': {'thread_id': ...}}.")
    thread_id, namespace = str(where["thread_id"]), where.get("checkpoint_ns") or ""
    found = list(ledger.read(thread_id, namespace, checkpoint_id=_checkpoint_id(config), limit=1))
    return _as_tuple(found[0]) if found else None


def list_tuples(
    ledger: Ledger, config: Config | None, filter: Config | None, before: Config | None, limit: int | None
) -> Iterator[CheckpointTuple]:
    """Thread by thread, and within a thread newest first."""
    where = (config or {}).get("configurable") or {}
    at, below = _checkpoint_id(config), _checkpoint_id(before)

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
    return map(_as_tuple, islice(found, None if limit is None else max(limit, 0)))


def _all_threads(ledger: Ledger) -> Iterator[str]:
    # The ids are read first, so that the caller may run or delete threads while it iterates.
    yield from dict.fromkeys(chain.from_iterable(map(ledger.thread_ids, get_args(Status))))


def _checkpoint_id(config: Config | None) -> str | None:
    given = ((config or {}).get("configurable") or {}).get("checkpoint_id")
    return str(given) if given else None


def _as_tuple(saved: Saved) -> CheckpointTuple:
    step = saved.step

    def config(checkpoint_id: str) -> dict[str, Any]:
        where = {
            "thread_id": saved.thread_id,
            "checkpoint_ns": saved.namespace,
            "checkpoint_id": checkpoint_id,
        }
        return {"configurable": where}

    inputs = {to.node: dict(to.arg) for to in step.next if isinstance(to, Send) and to.node == START}
    checkpoint = Checkpoint(
        v=FORMAT,
        id=step.id,
        ts=clock.iso(step.created),
        channel_values=step.values | inputs,
        channel_versions={},
        versions_seen={},
        updated_channels=sorted({*inputs, *(key for task in step.ran for key, _ in task.writes or ())}),
    )
    metadata: Any = {
        **step.metadata,
        "source": step.source,
        "step": step.number,
        "parents": dict(step.parents),
    }
    writes = [
        (task.call.id if task.call else step.task_id(slot), *write)
        for slot, task in saved.tasks.items()
        if task.kind in ("node", "command") or (task.kind == "task" and task.done)
        for write in _writes_of(task)
    ]
    parent = config(step.parent_id) if step.parent_id else None
    return CheckpointTuple(config(step.id), checkpoint, metadata, parent, writes)


def _writes_of(task: TaskRecord) -> Iterator[tuple[str, Any]]:
    if task.answers:
        yield "__resume__", list(task.answers.values())
    if task.pauses:
        yield INTERRUPT, list(task.pauses)
    if task.error is not None:
        yield "__error__", repr(task.error)
    yield from task.writes or ()
