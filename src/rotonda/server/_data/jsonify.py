"""Any value that a graph holds, as JSON."""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

import msgspec

from rotonda._base.clock import iso
from rotonda._secrets import mask


def _simpler(value: Any) -> Any:
    """Never a repr, which could show what a mask would have hidden."""
    if isinstance(value, BaseException):
        return describe_error(value)
    if isinstance(value, type):
        return value.__name__
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, deque | range):
        return list(value)
    if isinstance(value, PurePath):
        return str(value)
    for kind in (str, int, float):
        if isinstance(value, kind):
            return kind(value)
    if hasattr(value, "node") and hasattr(value, "arg"):
        return {"node": value.node, "input": value.arg}
    return f"<{type(value).__name__}>"


_encode = msgspec.json.Encoder(enc_hook=_simpler).encode


def describe_error(error: BaseException) -> dict[str, str]:
    return {"error": type(error).__name__, "message": str(error)}


def encode(value: Any, secret_keys: Collection[str] = ()) -> bytes:
    try:
        data = _encode(value)
    except (TypeError, ValueError, RecursionError):
        data = _encode(_tamed(value, set()))
    if not secret_keys:
        return data
    return _encode(mask(msgspec.json.decode(data), secret_keys))


def plain(value: Any, secret_keys: Collection[str] = ()) -> Any:
    """`value` as a client would read it."""
    return msgspec.json.decode(encode(value, secret_keys))


def _tamed(value: Any, around: set[int]) -> Any:
    """The slow way, for keys that are not text, lone surrogates and cycles."""
    if isinstance(value, str):
        return value.encode(errors="replace").decode()
    if id(value) in around or len(around) > 100:
        return "<...>"
    inside = around | {id(value)}
    if is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, dict):
        return {_tamed(str(key), inside): _tamed(item, inside) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [_tamed(item, inside) for item in value]
    try:
        return msgspec.Raw(_encode(value))
    except (TypeError, ValueError, RecursionError):
        return _tamed(_simpler(value), inside)


def timestamp(seconds: float | None) -> str | None:
    return None if seconds is None else iso(seconds)


def reads_as(text: str, value: Any) -> bool:
    """Whether a person who saw `value` might type `text`."""
    if isinstance(value, str):
        return value.casefold().split() == text.casefold().split()
    try:
        return contains(value, msgspec.json.decode(text if isinstance(value, (list, dict)) else text.lower()))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def contains(value: Any, wanted: Any) -> bool:
    """Whether `value` has everything that a filter names, at any depth. A function in that is a test."""
    if callable(wanted):
        return bool(wanted(value))
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(
            k in value and contains(value[k], v) for k, v in wanted.items()
        )
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(contains(has, item) for has in value) for item in wanted)
    return bool(value == wanted) and isinstance(value, bool) == isinstance(wanted, bool)
