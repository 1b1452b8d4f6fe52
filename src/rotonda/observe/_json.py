"""Any stored value as JSON, for people and viewers. It is not meant to be read back."""

from __future__ import annotations

import math
from base64 import b64encode
from collections import deque
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from typing import Any

from rotonda._codec import RECORD, SCALARS, Refusal, Unloaded, form_of, label_of, messages, named
from rotonda._secrets import MASK

TYPE = "$type"
_EXACT = 2**53  # JavaScript rounds whole numbers beyond it
_NAMED = {RECORD, named.ENUM, named.SUBCLASS, named.URL, *messages.NAMES}


def to_json(value: Any) -> Any:
    """`value` as dicts, lists, strings, numbers, booleans and None, which strict JSON can hold.

    An object becomes its fields plus `"$type"`, its class's name, whether or not that class is loaded.
    Times, decimals, paths and their like become text. The results of `rotonda.observe` become plain dicts.

    Tuples, sets and arrays become lists. Bytes become `{"$type": "bytes", "base64": ...}`; NaN, infinity
    and an int beyond 2**53, `{"$type": "float", "value": "nan"}` and the like; and a dict whose keys are
    not all distinct strings or ints, `{"$type": "dict", "items": [[key, value], ...]}`. A `SecretStr` is
    always masked.
    """
    kind = type(value)
    if kind is str:
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None or kind is bool:
        return value
    if kind is int:
        return value if abs(value) <= _EXACT else {TYPE: "int", "value": _digits(value)}
    if kind is float:
        return value if math.isfinite(value) else {TYPE: "float", "value": str(value)}
    if kind in (list, tuple, deque):
        return [to_json(item) for item in value]
    if kind is dict:
        return _mapping(value)
    if kind.__module__.startswith("rotonda.") and is_dataclass(value) and "types" not in kind.__module__:
        return {field.name: to_json(getattr(value, field.name)) for field in fields(value)}
    if found := labelled(value):
        return _object(*found)
    return _other(value)


def labelled(value: Any) -> tuple[str, dict[str, Any]] | None:
    """The class name and fields of an object, the same as if its class were not loaded."""
    if type(value) is Unloaded:
        return value.name, value.fields
    if type(value) in SCALARS or type(value) is list:
        return None
    try:
        form = form_of(value)
        return label_of(form.code, form.split(value)) if form.code in _NAMED else None
    except Refusal:
        return None


def is_wrapped_secret(parts: Mapping[str, Any]) -> bool:
    """Whether these are the fields of pydantic's `SecretStr` or one of its kin."""
    return "_secret_value" in parts


def _object(name: str, parts: dict[str, Any]) -> Any:
    if is_wrapped_secret(parts):
        return MASK
    return {
        TYPE: name.rpartition(".")[2],
        **{to_json(str(n)): to_json(part) for n, part in parts.items() if n != TYPE},
    }


def _mapping(value: Mapping[Any, Any]) -> dict[str, Any]:
    shown = {to_json(str(key)): to_json(item) for key, item in value.items() if type(key) in (str, int)}
    if len(shown) == len(value) and TYPE not in shown:
        return shown
    return {TYPE: "dict", "items": [[to_json(key), to_json(item)] for key, item in value.items()]}


def _other(value: Any) -> Any:
    if isinstance(value, Mapping):
        return _mapping(value)
    if isinstance(value, (set, frozenset)):
        return sorted(
            map(to_json, value), key=lambda item: (0, item) if type(item) is int else (1, str(item))
        )
    if isinstance(value, (bytes, bytearray)):
        return {TYPE: "bytes", "base64": b64encode(value).decode()}
    if isinstance(value, BaseException):
        return {TYPE: type(value).__name__, "message": to_json(str(value))}
    if isinstance(value, (date, time)):
        return value.isoformat()
    if type(value).__module__ == "numpy":
        return to_json(value.tolist())
    if type(value).__name__ == "SimpleNamespace":
        return _object("SimpleNamespace", vars(value))
    return to_json(str.__str__(str(value)))


def _digits(number: int) -> str:
    """Python refuses to write very long numbers in decimal."""
    return str(number) if number.bit_length() < 2000 else hex(number)
