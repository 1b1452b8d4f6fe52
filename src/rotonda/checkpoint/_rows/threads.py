"""A thread's row, as users see it and as a run changes it.

A made-up `graph` name ends in `~` and a digest. `input_digest` recognises the latest call: digests of its
input with a space between, or `key ` and its idempotency key. A run's row has more beside it, whose keys
add a space and a digest of its input.
"""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from rotonda._codec import encode_as
from rotonda._records import Status, ThreadChange
from rotonda.checkpoint._rows.frames import Frames
from rotonda.checkpoint.backend import ThreadRow
from rotonda.errors import SerializationError
from rotonda.types import Interrupt

INTERRUPTS_LABEL = b"interrupts"


@dataclass(frozen=True)
class Thread:
    """A thread's status and details. Times are Unix times."""

    thread_id: str
    status: Status
    head: str | None  # the id of its newest root checkpoint
    graph: str | None
    version: str | None
    interrupts: tuple[Interrupt, ...]  # the questions that it waits on
    metadata: Mapping[str, Any]
    wake_at: float | None
    spend: Mapping[str, float]
    created_at: float
    updated_at: float
    expires_at: float | None
    held: bool  # by a run; a "running" thread that is not held has lost its process
    changed_at: float = 0.0  # when a run or an edit last set its status; listings go by this
    problem: str | None = None  # in a listing: why its interrupts or metadata could not be read

    @property
    def cursor(self) -> str:
        """Its place in a listing, as text for `threads(after=...)`."""
        return f"{self.changed_at!r}:{self.thread_id}"


def read_thread(row: ThreadRow, frames: Frames, problem: str | None = None) -> Thread:
    interrupts = ()
    if row.interrupts is not None:
        interrupts = tuple(frames.decode(frames.open(row.interrupts, INTERRUPTS_LABEL), lenient=True))
    try:
        metadata = json.loads(row.metadata) if row.metadata else {}
        spend = json.loads(row.spend) if row.spend else {}
    except (TypeError, ValueError):
        raise frames.damaged("its metadata is not JSON") from None
    return Thread(
        row.thread_id,
        cast(Status, row.status),
        row.head,
        row.graph,
        row.version,
        interrupts,
        metadata,
        row.wake_at,
        spend,
        row.created_at,
        row.updated_at,
        row.expires_at,
        row.held,
        row.changed_at or 0.0,
        problem,
    )


def changed_fields(change: ThreadChange, row: ThreadRow, frames: Frames, now: float) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "status": change.status,
        "changed_at": now,
        "interrupts": None,
        "wake_at": change.wake_at,
    }
    if change.interrupts:
        fields["interrupts"] = frames.close(encode_as(list(change.interrupts), "A pause"), INTERRUPTS_LABEL)
    for name in ("graph", "version", "input_digest"):
        if (value := getattr(change, name)) is not None:
            fields[name] = value
    if change.metadata:
        fields["metadata"] = _json({**json.loads(row.metadata or "{}"), **change.metadata}, row.thread_id)
    if change.spend is not None:
        fields["spend"] = _json(dict(change.spend), row.thread_id)
    return fields


def _json(value: dict[str, Any], thread_id: str) -> str:
    try:
        return json.dumps(value)
    except (TypeError, ValueError) as error:
        raise SerializationError(
            f"The metadata of thread {thread_id!r} cannot be stored: {error}. Use only what JSON can hold."
        ) from error
