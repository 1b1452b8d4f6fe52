"""Making one write of a step's many, for the reducers that would otherwise copy their value for each."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from rotonda.graph._messages import as_messages, is_removal
from rotonda.graph.message import add_messages


def joiner_of(reducer: Any) -> Callable[[Any, list[Any]], list[Any]] | None:
    """Given a value and its writes, the result returns writes with the same effect."""
    known = (operator.add, _lists), (operator.or_, _dicts), (add_messages, _messages)
    return next((joiner for function, joiner in known if reducer is function), None)


def _lists(value: Any, writes: list[Any]) -> list[Any]:
    if {type(value), *map(type, writes)} != {list}:
        return writes
    return [[item for write in writes for item in write]]


def _dicts(value: Any, writes: list[Any]) -> list[Any]:
    if {type(value), *map(type, writes)} != {dict}:
        return writes
    return [{key: item for write in writes for key, item in write.items()}]


def _messages(value: Any, writes: list[Any]) -> list[Any]:
    if type(value) is not list or any(write is None for write in writes):
        return writes
    messages = [message for write in writes for message in as_messages(write)]
    return writes if any(map(is_removal, messages)) else [messages]
