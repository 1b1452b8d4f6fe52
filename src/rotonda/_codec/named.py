"""The other values that are stored with the name of their class: enums, URLs and subclasses of built-ins."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from rotonda._base.optional import loaded
from rotonda._codec.classes import misfit, name_of, remember
from rotonda._codec.form import SCALARS, Form

ENUM, SUBCLASS, URL = 41, 42, 43
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9  # bits of `type.__flags__`

# How to get the built-in value out of an instance of a subclass, past any method that it overrides.
_CONTENTS: dict[Any, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
    bytes: lambda value: bytes(memoryview(value)),
    tuple: lambda value: tuple(tuple.__iter__(value)),
    frozenset: frozenset,
    list: list.copy,
    set: set,
    dict: lambda value: dict(dict.items(value)),
}
_FILL: dict[Any, Callable[[Any, Any], None]] = {list: list.extend, set: set.update, dict: dict.update}


def named_form(cls: type) -> Form | None:
    name = name_of(cls)
    if issubclass(cls, enum.Enum):
        return Form(ENUM, lambda member: [remember(cls, name), *_identify(member)], frozen=True)
    if _is_url(cls):
        return Form(URL, lambda url: [name, str(url)], frozen=True)
    if base := _builtin_base(cls):
        contents = _CONTENTS[base]
        return Form(
            SUBCLASS,
            lambda value: [remember(cls, name), contents(value), getattr(value, "__dict__", None) or None],
            container=True,
        )
    return None


def _identify(member: enum.Enum) -> tuple[str | None, Any]:
    """A member's name and its value, so that either one may change. Flags combine, so go by value."""
    name = None if isinstance(member, enum.Flag) else member._name_
    return name, member._value_ if type(member._value_) in SCALARS else None


def build_enum(cls: Any, name: str | None, value: Any) -> Any:
    if not issubclass(cls, enum.Enum):
        raise misfit(name_of(cls), "it is not an enum", "Make it one again")
    if name in cls.__members__:
        return cls.__members__[name]
    try:
        if value is not None or name is None:
            return cls(value)
    except ValueError:
        pass
    raise misfit(name_of(cls), f"it has no member {name or value!r}", "Put the member back")


def _is_url(cls: type) -> bool:
    return cls in (loaded("pydantic_core", "Url"), loaded("pydantic_core", "MultiHostUrl"))


def build_url(cls: type, text: str) -> Any:
    if not _is_url(cls):
        raise ValueError(f"{cls} is no URL class")
    url = cls(text)
    return url if str(url) == text else cls(text, preserve_empty_path=True)


def _builtin_base(cls: Any) -> Any:
    """The built-in type that `cls` extends, if an instance holds nothing but that and its attributes."""
    while cls not in _CONTENTS:
        written_in_python = cls.__flags__ & _HEAP_TYPE and not cls.__flags__ & _IMMUTABLE_TYPE
        if not written_in_python or vars(cls).get("__slots__") or hasattr(cls, "n_fields"):
            # `n_fields` is that of a struct sequence, such as struct_time.
            return None
        cls = cls.__base__
    return cls


def build_subclass(cls: type, contents: Any, attributes: dict[str, Any] | None) -> Any:
    base = None if issubclass(cls, enum.Enum) else _builtin_base(cls)
    if base is not type(contents):
        raise misfit(name_of(cls), f"it does not extend {type(contents).__name__}", "Make it do so again")
    value: Any = base.__new__(cls, contents)
    if base in _FILL:
        _FILL[base](value, contents)
    if attributes:
        object.__getattribute__(value, "__dict__").update(attributes)
    return value
