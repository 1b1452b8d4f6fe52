"""Hiding the values of secret keys from traces, logs and viewers."""

import re
from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from rotonda._base.optional import is_model_class
from rotonda.types import Command, Interrupt, Send

MASK = "********"

_QUOTED_INPUT = re.compile(r"input_value=.*?(?=, input_type=|\Z)", re.DOTALL)


def mask(value: Any, keys: Collection[str]) -> Any:
    """`value`, with whatever it holds under one of `keys` hidden, at any depth.

    What holds no secret is returned itself. A dataclass or model that holds one becomes a dict, and an error
    that quotes pydantic's inputs, itself or in its causes, a `RuntimeError` that does not.
    """
    return _masked(value, keys, set()) if keys else value


def without_inputs(error_text: str) -> str:
    """pydantic's errors quote what they were given, which may be a secret or the whole state around one."""
    return _QUOTED_INPUT.sub(f"input_value={MASK}", error_text)


def _named(name: Any, part: Any, keys: Collection[str], around: set[int]) -> Any:
    if name in keys:
        return MASK
    if name in ("error", "message") and isinstance(part, str) and "input_value=" in part:
        return without_inputs(part)
    if name == "update" and isinstance(part, list) and any(_is_secret_pair(each, keys) for each in part):
        part = [[each[0], MASK] if _is_secret_pair(each, keys) else each for each in part]
    return _masked(part, keys, around)


def _is_secret_pair(item: Any, keys: Collection[str]) -> bool:
    """A write of a `Command`, once it has been through JSON."""
    return isinstance(item, list) and len(item) == 2 and isinstance(item[0], str) and item[0] in keys


def _masked(value: Any, keys: Collection[str], around: set[int]) -> Any:
    if isinstance(value, (str, bytes, int, float, type)) or value is None:
        return value
    if isinstance(value, Exception) and _QUOTED_INPUT.search(_told(value)):
        stand_in = RuntimeError(f"{type(value).__name__}: {without_inputs(str(value))}")
        return stand_in.with_traceback(value.__traceback__)
    parts = _parts(value)
    if parts is None:
        return value
    if id(value) in around:
        return "..."
    around.add(id(value))
    shown = {name: _named(name, part, keys, around) for name, part in parts.items()}
    around.remove(id(value))
    if all(shown[name] is part for name, part in parts.items()):
        return value
    if isinstance(value, Send):
        return Send(value.node, shown[0], timeout=value.timeout)
    if isinstance(value, (Command, Interrupt)):
        changes: Any = {field.name: shown[index] for index, field in enumerate(fields(value))}
        return replace(value, **changes)
    if hasattr(type(value), "_make"):
        return value._make(shown.values())
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(shown.values())
    return shown


def _parts(value: Any) -> Mapping[Any, Any] | None:
    """What `value` holds: by name where the user chose the names, else by position."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, Send):
        return {0: value.arg}
    if isinstance(value, (Command, Interrupt)):
        return {index: getattr(value, field.name) for index, field in enumerate(fields(value))}
    if hasattr(type(value), "_asdict"):
        return value._asdict()  # type: ignore[no-any-return]
    if isinstance(value, tuple) and len(value) == 2 and isinstance(value[0], str):
        return {0: value[0], value[0]: value[1]}  # a write
    if isinstance(value, (list, tuple)):
        return dict(enumerate(value))
    if is_dataclass(value):
        return {field.name: getattr(value, field.name, None) for field in fields(value)}
    return dict(value) if is_model_class(type(value)) else None


def _told(error: Exception) -> str:
    import traceback  # a twentieth of a small program's start

    return "".join(traceback.format_exception(error))
