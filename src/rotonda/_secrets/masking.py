"""Hiding the values of secret keys from traces, logs and viewers."""

from collections.abc import Collection, Mapping
from dataclasses import fields, is_dataclass, replace
from typing import Any

from rotonda._base.optional import is_model_class
from rotonda.types import Command, Interrupt, Send

MASK = "********"


def mask(value: Any, keys: Collection[str]) -> Any:
    """`value`, with whatever it holds under one of `keys` hidden, at any depth.

    What holds no secret is returned itself. A dataclass or model that holds one becomes a dict.
    """
    return _masked(value, keys, set()) if keys else value


def _masked(value: Any, keys: Collection[str], around: set[int]) -> Any:
    if isinstance(value, (str, bytes, int, float, type)) or value is None:
        return value
    parts = _parts(value)
    if parts is None:
        return value
    if id(value) in around:
        return "..."
    around.add(id(value))
    shown = {name: MASK if name in keys else _masked(part, keys, around) for name, part in parts.items()}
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
