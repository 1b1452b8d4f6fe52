"""Steps and records as the dicts and writes of LangGraph's savers, and back."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any, get_args

from rotonda._base import clock
from rotonda._records import Source, Step, TaskRecord, Write, id_in
from rotonda.checkpoint._foreign.envelopes import KEY, Envelope, Outline, decoded
from rotonda.checkpoint._rows.frames import Frames
from rotonda.constants import INTERRUPT, START
from rotonda.errors import StorageError
from rotonda.types import Send

Config = Mapping[str, Any]

LANGGRAPH_FORMAT = 4
_OWN_METADATA = ("source", "step", "parents")
_ORDERED_ID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-6[0-9a-f]{3}-[0-9a-f-]{17}")
# The channels in which LangGraph keeps what runs next
_EDGE, _JOIN, _SENDS = "branch:to:", "join:", "__pregel_tasks"


def address(thread_id: str, namespace: str, checkpoint_id: str | None) -> dict[str, Any]:
    named = {"checkpoint_id": checkpoint_id} if checkpoint_id else {}
    return {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace, **named}}


def id_named_by(config: Config | None) -> str | None:
    given = ((config or {}).get("configurable") or {}).get("checkpoint_id")
    return str(given) if given else None


def checkpoint_of(step: Step, format: int) -> dict[str, Any]:
    inputs = {to.node: dict(to.arg) for to in step.next if isinstance(to, Send) and to.node == START}
    return {
        "v": format,
        "id": step.id,
        "ts": clock.iso(step.created),
        "channel_values": step.values | inputs,
        "channel_versions": {},
        "versions_seen": {},
        "updated_channels": sorted({*inputs, *(key for task in step.ran for key, _ in task.writes or ())}),
    }


def metadata_of(step: Step) -> Any:
    return {**step.metadata, "source": step.source, "step": step.number, "parents": dict(step.parents)}


def is_shown(task: TaskRecord) -> bool:
    """Whether LangGraph would have pending writes for it."""
    return task.kind in ("node", "command") or (task.kind == "task" and task.done)


def writes_of(task: TaskRecord) -> Iterator[Write]:
    if task.answers:
        yield "__resume__", list(task.answers.values())
    if task.pauses:
        yield INTERRUPT, list(task.pauses)
    if task.error is not None:
        yield "__error__", repr(task.error)
    yield from task.writes or ()


def step_of(
    checkpoint: Mapping[str, Any],
    metadata: Mapping[str, Any],
    parent_id: str | None,
    envelope: Envelope,
    frames: Frames,
    lenient: bool = False,
) -> Step:
    id, outline = checkpoint.get("id"), envelope.outline
    if not isinstance(id, str) or not _ORDERED_ID.fullmatch(id):
        raise StorageError(
            f"A checkpoint of thread {frames.thread_id!r} has the id {id!r}, which does not say what came "
            "before it. Use a version 6 UUID, as empty_checkpoint() and uuid6() give."
        )
    channels = checkpoint.get("channel_values") or {}
    values = {key: value for key, value in channels.items() if key not in (KEY, START)}
    own = {name: value for name, value in metadata.items() if name not in _OWN_METADATA}
    if outline is None:
        return _from_langgraph(checkpoint, metadata, parent_id, own)
    scheduled = frames.decode(outline.next, lenient)
    marks: Any = outline.marks if outline.id == id else _with_task_ids(outline, envelope, frames)
    ran = decoded(outline.ran, frames, lenient=True)
    head = id, parent_id, outline.number, outline.source, outline.created
    return Step(*head, values, scheduled, outline.joins, outline.deferred, ran, own, outline.parents, marks)


def _with_task_ids(outline: Outline, envelope: Envelope, frames: Frames) -> dict[str, Any]:
    """A copy under another id keeps its tasks' ids, from which those of their questions and subgraphs come."""
    marks: Any = outline.marks
    begun = [task.slot for task in decoded(envelope.tasks, frames, lenient=True) if task.kind == "node"]
    ids = {slot: id_in(outline.id, marks, slot) for slot in begun}
    return {**marks, "task_ids": {**marks.get("task_ids", {}), **ids}}


def is_state(channel: str) -> bool:
    return channel not in (KEY, START, _SENDS) and not channel.startswith((_EDGE, _JOIN))


def _from_langgraph(
    checkpoint: Mapping[str, Any], metadata: Mapping[str, Any], parent_id: str | None, own: dict[str, Any]
) -> Step:
    """Its state. If there is more to it than that, the mark `unfit` says what."""
    channels = checkpoint.get("channel_values") or {}
    values = {key: value for key, value in channels.items() if is_state(key)}
    due = [*_due_in(channels), *(checkpoint.get("pending_sends") or ())]
    marks: Any = {}
    if checkpoint.get("v") != LANGGRAPH_FORMAT and checkpoint.get("versions_seen"):
        marks["unfit"] = f"is in LangGraph's format {checkpoint.get('v')}"
    elif metadata.get("counters_since_delta_snapshot") or any(map(_stands_for_a_value, values.values())):
        marks["unfit"] = "has a key whose value LangGraph keeps elsewhere, such as a DeltaChannel's"
    elif due:
        marks["unfit"] = "was left by LangGraph in the middle of a run"
    source, number = metadata.get("source"), metadata.get("step")
    return Step(
        id=checkpoint["id"],
        parent_id=parent_id,
        number=number if isinstance(number, int) else -1,
        source=source if source in get_args(Source) else "update",  # type: ignore[arg-type]
        created=datetime.fromisoformat(checkpoint["ts"].replace("Z", "+00:00")).timestamp(),
        values=values,
        next=[*(Send(to.node, None) for to in due if not isinstance(to, str)), *_names(due)],
        joins={},
        deferred=(),
        ran=(),
        metadata=own,
        parents=metadata.get("parents") or {},
        marks=marks,
    )


def _names(due: list[Any]) -> list[Any]:
    names = sorted({to for to in due if isinstance(to, str)})
    return [Send(START, []) if name == START else name for name in names]


def _due_in(channels: Mapping[str, Any]) -> Iterator[Any]:
    for channel, value in channels.items():
        if channel == _SENDS:
            yield from value
        elif channel == START or channel.startswith(_EDGE):
            yield channel.removeprefix(_EDGE)
        elif channel.startswith(_JOIN):
            sources, _, node = channel.removeprefix(_JOIN).rpartition(":")
            arrived = value if isinstance(value, set) else value[0]  # a deferred node's also has a flag
            if set("+".join(arrived).split("+")) == set(sources.split("+")):
                yield node


def _stands_for_a_value(value: Any) -> bool:
    kind = type(value)
    return kind.__module__.startswith("rotonda._blobs") or (
        kind.__module__.startswith("langgraph.") and kind.__name__.startswith("_")
    )


def refuse_if_unfit(thread_id: str, step: Step) -> None:
    if why := step.marks.get("unfit"):
        raise StorageError(
            f"Checkpoint {step.id} of thread {thread_id!r} {why}, so Rotonda cannot go on from it. Nothing was "
            "changed. Finish the thread in LangGraph, or bring it over from SQLite or PostgreSQL with `rotonda import`."
        )
