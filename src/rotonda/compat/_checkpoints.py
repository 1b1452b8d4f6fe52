"""The helpers with which code written for LangGraph makes and reads checkpoints as dicts."""

from __future__ import annotations

import secrets
import time
from collections.abc import Mapping
from typing import Any, Protocol, TypeAlias, runtime_checkable
from uuid import UUID

from typing_extensions import NotRequired, TypedDict

from rotonda._base import clock
from rotonda._records import checkpoint_id
from rotonda._secrets import storable_metadata
from rotonda.channels.base import MISSING
from rotonda.checkpoint.serde.base import SerializerProtocol

ChannelVersions: TypeAlias = dict[str, str | int | float]
PendingWrite: TypeAlias = tuple[str, str, Any]

LATEST_VERSION = 2
EXCLUDED_METADATA_KEYS = {
    *("thread_id", "checkpoint_id", "checkpoint_ns", "checkpoint_map"),
    *(f"langgraph_{name}" for name in ("step", "node", "triggers", "path", "checkpoint_ns")),
}


class DeltaChannelHistory(TypedDict):
    """What a saver's `get_delta_channel_history` returns. Rotonda stores values, and never asks."""

    writes: list[PendingWrite]
    seed: NotRequired[Any]


class TranscriptConflictError(Exception):
    """For savers that keep transcripts to raise."""


def uuid6(node: int | None = None, clock_seq: int | None = None) -> UUID:
    """Later ones sort after earlier ones."""
    sequence = secrets.randbits(14) if clock_seq is None else clock_seq % 2**14
    machine = secrets.randbits(48) if node is None else node % 2**48
    return UUID(f"{checkpoint_id()[:18]}-{0x8000 | sequence:04x}-{machine:012x}")


def empty_checkpoint() -> dict[str, Any]:
    return {
        "v": LATEST_VERSION,
        "id": checkpoint_id(),
        "ts": clock.iso(time.time()),
        "channel_values": {},
        "channel_versions": {},
        "versions_seen": {},
        "pending_sends": [],
        "updated_channels": None,
    }


def copy_checkpoint(checkpoint: Mapping[str, Any]) -> dict[str, Any]:
    """It shares the values, and none of the dicts that hold them."""
    return {
        "updated_channels": None,
        **checkpoint,
        "channel_values": dict(checkpoint["channel_values"]),
        "channel_versions": dict(checkpoint["channel_versions"]),
        "versions_seen": {node: dict(seen) for node, seen in checkpoint["versions_seen"].items()},
        "pending_sends": list(checkpoint.get("pending_sends", ())),
    }


def create_checkpoint(
    checkpoint: Mapping[str, Any], channels: Mapping[str, Any] | None, step: int, *, id: str | None = None
) -> dict[str, Any]:
    """The one after `checkpoint`, with the values of those `channels` that have a version, if any are given."""
    made = copy_checkpoint(checkpoint)
    made.update(id=id or str(uuid6(clock_seq=step)), ts=clock.iso(time.time()), updated_channels=None)
    if channels is not None:
        stored = ((key, channel.checkpoint()) for key, channel in channels.items())
        versions = made["channel_versions"]
        made["channel_values"] = {
            key: value for key, value in stored if key in versions and value is not MISSING
        }
    return made


def get_checkpoint_id(config: Mapping[str, Any]) -> Any:
    return config["configurable"].get("checkpoint_id")


def get_checkpoint_metadata(config: Mapping[str, Any], metadata: Mapping[str, Any]) -> dict[str, Any]:
    """`metadata` and the config's plain values, without credentials, or NULs, which PostgreSQL refuses."""
    given = {part: config.get(part) or {} for part in ("configurable", "metadata")}
    merged = {**storable_metadata(given), **metadata}
    return {
        key: value.replace("\0", "") if isinstance(value, str) else value for key, value in merged.items()
    }


def get_serializable_checkpoint_metadata(
    config: Mapping[str, Any], metadata: Mapping[str, Any]
) -> dict[str, Any]:
    return {key: value for key, value in get_checkpoint_metadata(config, metadata).items() if key != "writes"}


def writes_sort_key(task_path: str, task_id: str = "", idx: int = 0) -> tuple[str, str, int]:
    return task_path, task_id, idx


@runtime_checkable
class SendProtocol(Protocol):
    node: str
    arg: Any


class UntypedSerializerProtocol(Protocol):
    def dumps(self, obj: Any) -> bytes: ...

    def loads(self, data: bytes) -> Any: ...


class SerializerCompat:
    """A serializer that has only `dumps` and `loads`, as one that names its format."""

    def __init__(self, serde: UntypedSerializerProtocol) -> None:
        self.serde = serde

    def dumps_typed(self, obj: Any) -> tuple[str, bytes]:
        return type(obj).__name__, self.serde.dumps(obj)

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        return self.serde.loads(data[1])


def maybe_add_typed_methods(serde: Any) -> SerializerProtocol:
    return serde if isinstance(serde, SerializerProtocol) else SerializerCompat(serde)
