"""Checking the arguments of a builder's methods, as each is called."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Collection, Container, Mapping, Sequence
from typing import Any

from rotonda._base.diagnostics import brief, did_you_mean
from rotonda.constants import END, INTERRUPT, START

_RESERVED = (START, END, INTERRUPT, "__input__", "__copy__", "__metadata__")


def new_name(given: str, taken: Container[str]) -> str:
    name = plain(given)
    if not name.strip():
        raise ValueError(f"A node needs a name, and {name!r} is none: add_node('a_name', function).")
    if name in taken:
        raise ValueError(
            f"Node `{name}` already present. Node names must be unique: add_node('other_name', function)."
        )
    if name in _RESERVED:
        raise ValueError(f"Node `{name}` is reserved. Choose another name.")
    if "|" in name or ":" in name:
        raise ValueError(
            f"{'|' if '|' in name else ':'!r} is a reserved character and is not allowed in the node names. "
            f"Rename {name!r}."
        )
    return name


def edge_starts(start_key: str | Sequence[str], end_key: str) -> Collection[str]:
    starts = (start_key,) if isinstance(start_key, str) else start_key
    if not isinstance(starts, (list, tuple, set)) or not isinstance(end_key, str):
        raise ValueError(
            f"add_edge() takes the names of nodes, and got {brief(start_key)} and {brief(end_key)}. "
            "For several targets, call it once for each."
        )
    if END in starts:
        raise ValueError(
            f"END cannot be a start node: nothing runs after it. Did you swap it with {end_key!r}?"
        )
    if end_key == START:
        raise ValueError("START cannot be an end node. To loop back, name the graph's first node.")
    return starts


def check_queue(name: str, queue: Any) -> None:
    if not (isinstance(queue, str) and queue.isprintable() and 0 < len(queue) <= 64):
        raise ValueError(f"The queue of {name!r} must be a name of 1 to 64 characters, and is {queue!r}.")


def check_cap(name: str, max_visits: Any, instead: Any) -> None:
    if type(max_visits) is not int or max_visits < 1:
        raise ValueError(
            f"The max_visits of {name!r} must be a whole number, 1 or more, and is {max_visits!r}."
        )
    if instead is not None and (not isinstance(instead, str) or instead in ("", name, START)):
        raise ValueError(f"The on_max_visits of {name!r} must name another node or END, and is {instead!r}.")


def plain(name: str) -> str:
    """The text of a name that is a member of a string enum."""
    return name if type(name) is str else str.__str__(name)


def names(given: Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(given or ())


def renamed_arguments(caller: str, given: Mapping[str, Any], **current: str) -> dict[str, Any]:
    for name in given:
        if name not in current:
            code = sys._getframe(1).f_code
            hint = did_you_mean(name, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount])
            raise TypeError(f"{caller}() got an unexpected keyword argument {name!r}.{hint}")
        warnings.warn(
            f"`{name}` is deprecated. Use `{current[name]}` instead.", DeprecationWarning, stacklevel=3
        )
    return {current[name]: value for name, value in given.items()}
