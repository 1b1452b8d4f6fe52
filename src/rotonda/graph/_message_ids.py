"""Naming messages when they are written, so that a router, a stream and the state all see the same ids."""

from __future__ import annotations

from typing import Any

from rotonda.channels._single import overwritten
from rotonda.channels.base import MISSING
from rotonda.graph.message import _give_ids, _messages, add_messages  # type: ignore[attr-defined]
from rotonda.types import Overwrite


def keeps_messages(reducer: Any) -> bool:
    return getattr(reducer, "func", reducer) is add_messages


def with_ids(write: Any) -> Any:
    """A write to a conversation, in its own shape. A string or pair becomes a message, and a dict stays one."""
    if (replacement := overwritten(write)) is not MISSING:
        return Overwrite(with_ids(replacement))
    if not isinstance(write, list):
        return _named(write)
    named = [*map(_named, write)]
    return write if all(new is old for new, old in zip(named, write, strict=True)) else named


def _named(message: Any) -> Any:
    if isinstance(message, dict):
        from uuid import uuid4

        return message if message.get("id") else {**message, "id": str(uuid4())}
    if isinstance(message, (str, tuple)):
        [message] = _messages.convert_to_messages([message])
    if getattr(message, "id", "") is None:  # what is no message is left for the reducer to refuse
        _give_ids([message])
    return message
