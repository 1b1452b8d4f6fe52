"""What LangGraph's checkpoints and pending writes have no place for, as one more value that they carry."""

from __future__ import annotations

import base64
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from rotonda._codec import encode_as
from rotonda._records import Source, Status, Step, TaskRecord, ThreadChange
from rotonda.checkpoint._rows.frames import Frames, unpack
from rotonda.checkpoint._rows.tasks import decode_task, encode_pending, pack_plain
from rotonda.checkpoint.backend import FORMAT
from rotonda.errors import StorageError

KEY = "__rotonda__"


class Summary(Struct):
    """What a thread's row would say."""

    status: Status = "running"
    interrupts: bytes | None = None
    graph: str | None = None
    version: str | None = None
    input_digest: str | None = None
    wake_at: float | None = None
    spend: dict[str, float] = {}
    runs: dict[str, str] = {}  # every idempotency key, with its head
    key: str | None = None  # that of the run that wrote this

    def after(self, change: ThreadChange) -> Summary:
        given = {name: getattr(change, name) for name in ("graph", "version", "input_digest", "spend")}
        given["key"] = change.idempotency_key
        return msgspec.structs.replace(
            self,
            status=change.status,
            interrupts=encode_as([*change.interrupts], "A pause") if change.interrupts else None,
            wake_at=change.wake_at,
            **{name: value for name, value in given.items() if value is not None},
        )

    def as_change(self, frames: Frames) -> ThreadChange:
        interrupts = frames.decode(self.interrupts, lenient=True) if self.interrupts else ()
        fields = self.status, interrupts, self.graph, self.version, self.input_digest, None, self.key
        return ThreadChange(*fields, wake_at=self.wake_at, spend=self.spend or None)


class Outline(Struct):
    """A step without its values and metadata, which the checkpoint shows."""

    id: str
    number: int
    source: Source
    created: float
    next: bytes
    joins: dict[str, list[str]]
    deferred: list[str]
    ran: list[bytes]
    parents: dict[str, str]
    marks: dict[str, Any]

    @staticmethod
    def of(step: Step) -> Outline:
        scheduled = encode_as([*step.next], "The input, or a Send of this step,")
        waits: tuple[Any, Any] = step.joins, step.deferred
        head = step.id, step.number, step.source, step.created
        return Outline(*head, scheduled, *waits, encoded(step.ran), dict(step.parents), dict(step.marks))


class Envelope(Struct):
    """A checkpoint's has an outline. Those among its pending writes add to that one, in the order of their ids."""

    outline: Outline | None = None
    tasks: list[bytes] = []  # each replaces the record of its slot
    summary: Summary | None = None
    children: list[str] = []  # "loop" checkpoints that were about to be put after this one
    closed: bool = False  # `tasks` is already such a child's `ran`

    def sealed(self) -> dict[str, Any]:
        """Text, which every serializer takes, in a dict, since some savers keep bare text unencrypted."""
        return {"format": FORMAT, "data": base64.b64encode(pack_plain(self)).decode()}


def opened(value: Any, frames: Frames) -> Envelope:
    try:
        if value["format"] > FORMAT:
            raise StorageError(
                f"Thread {frames.thread_id!r} has data in a newer format. Upgrade Rotonda to read it."
            )
        return msgspec.msgpack.decode(base64.b64decode(value["data"]), type=Envelope)
    except (KeyError, TypeError, ValueError, msgspec.DecodeError):
        raise frames.damaged(f"the value of {KEY} is not the one that was put") from None


def envelope_of(checkpoint: Mapping[str, Any], writes: Iterable[Sequence[Any]], frames: Frames) -> Envelope:
    """All that is known of a checkpoint. It has no outline if Rotonda did not make the checkpoint."""
    own = (checkpoint.get("channel_values") or {}).get(KEY) or checkpoint.get(KEY)
    whole = opened(own, frames) if own else Envelope()
    for _, _, value in sorted((write for write in writes if write[1] == KEY), key=lambda write: write[0]):
        later = opened(value, frames)
        whole.tasks += later.tasks
        whole.children += later.children
        whole.summary = later.summary or whole.summary
    return whole


def encoded(records: Iterable[TaskRecord]) -> list[bytes]:
    return [encode_pending(record) for record in records]


def decoded(records: Iterable[bytes], frames: Frames, lenient: bool) -> list[TaskRecord]:
    """The latest record of each slot."""
    latest = {fields[0]: fields for fields in map(unpack, records)}
    return [decode_task(fields, frames, lenient, lambda key, at: None) for fields in latest.values()]
