"""LangGraph keeps what runs next in hidden channels. This tells them from the state, and reads them."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from rotonda._codec import encode
from rotonda._records import Target, Write
from rotonda.constants import END, START
from rotonda.importer._source import Body
from rotonda.types import Send

_EDGE, _JOIN, _SENDS = "branch:to:", "join:", "__pregel_tasks"
_NOT_NODES = ("__input__", "__interrupt__", "__snapshot_bumps__")
_SIGNALS = (
    START,
    _SENDS,
    "__interrupt__",
    "__resume__",
    "__error__",
    "__error_source_node__",
    "__no_writes__",
)


def is_state(channel: str) -> bool:
    return channel not in _SIGNALS and not channel.startswith((_EDGE, _JOIN))


def targets_in(writes: Iterable[Write]) -> list[Target]:
    return [
        _send(value) if channel == _SENDS else channel.removeprefix(_EDGE)
        for channel, value in writes
        if channel == _SENDS or (channel.startswith(_EDGE) and channel != _EDGE + END)
    ]


def nodes_in(body: Body) -> set[str]:
    """The nodes that an edge has ever led to."""
    return {channel.removeprefix(_EDGE) for channel in body.channel_versions if channel.startswith(_EDGE)}


def entry_in(body: Body) -> str | None:
    """The node that takes the input, once it has run: START, or an entrypoint."""
    return next((node for node, seen in body.versions_seen.items() if START in seen and _is_node(node)), None)


def last_nodes(body: Body) -> list[str]:
    """The nodes that an edge led to most recently."""
    latest = {
        node: max(int(str(version).partition(".")[0]) for version in seen.values())
        for node, seen in body.versions_seen.items()
        if seen and _is_node(node)
    }
    newest = max(latest.values(), default=0)
    return sorted(node for node, version in latest.items() if version == newest)


class Schedule(NamedTuple):
    next: list[Target]
    joins: dict[str, list[str]]
    deferred: list[str]


def schedule_in(body: Body, state: dict[str, Any]) -> Schedule:
    """Without the input, which has no node of its own in the channels."""
    ready: set[str] = set()
    deferred: set[str] = set()
    joins: dict[str, list[str]] = {}
    for channel, value in body.channel_values.items():
        if not channel.startswith((_EDGE, _JOIN)):
            continue
        node = channel.rpartition(":")[2]
        # The channel of a deferred node also says whether everything else has finished.
        value, is_due = value if type(value) is list else (value, True)
        if channel.startswith(_JOIN):
            if value:
                joins[channel] = sorted(value)
            sources = channel.removeprefix(_JOIN).rpartition(":")[0]
            if set(sources.split("+")) != set("+".join(value).split("+")):
                continue
        seen = body.versions_seen.get(node, {}).get(channel)
        if node != END and (seen is None or body.channel_versions[channel] > seen):
            (ready if is_due else deferred).add(node)
    sends = [_sharing(_send(send), state) for send in body.channel_values.get(_SENDS, ())]
    return Schedule([*sends, *sorted(ready)], joins, sorted(deferred - ready))


def shared(key: str, value: Any, state: dict[str, Any]) -> Any:
    """The state's own object if `value` repeats it. The saver stores only such a repeat as a reference."""
    own = state.get(key)
    if type(value) in (list, dict, str) and type(own) is type(value) and len(own) == len(value):  # type: ignore[arg-type]
        return own if encode(own) == encode(value) else value
    return value


def _sharing(send: Send, state: dict[str, Any]) -> Send:
    if type(send.arg) is dict:
        send.arg = {key: shared(key, value, state) for key, value in send.arg.items()}
    return send


def _send(value: Any) -> Send:
    if type(value) is not Send or type(value.node) is not str:
        raise ValueError("a scheduled task is not a Send")
    return value


def _is_node(name: str) -> bool:
    return name not in _NOT_NODES
