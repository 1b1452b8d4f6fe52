"""Keeping a value safe from changes in place: by a copy, or by a snapshot that puts it back."""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import is_dataclass
from functools import lru_cache
from types import MemberDescriptorType
from typing import Any

from rotonda._base.optional import is_model_class

ATOMS = frozenset({str, int, float, bool, bytes, type(None)})

_ABSENT: Any = object()
_SIGNS_OF_A_SERVICE = ("close", "aclose", "invoke", "__del__", "__enter__", "__call__")


def equal(one: Any, other: Any) -> bool:
    try:
        return one is other or bool(one == other)
    except Exception:  # arrays have no plain ==
        return False


def fields_of(state: Any) -> Mapping[str, Any]:
    """The keys of a dict, a dataclass or a pydantic model. Anything else has none."""
    if isinstance(state, dict):
        return state
    kind = type(state)
    names = kind.model_fields if is_model_class(kind) else getattr(kind, "__dataclass_fields__", ())
    return {name: getattr(state, name, None) for name in names}


@lru_cache(maxsize=1024)
def is_service(kind: type) -> bool:
    """Whether objects of this class do things, as a client does, rather than hold data."""
    return any(name in vars(base) for base in kind.__mro__ for name in _SIGNS_OF_A_SERVICE)


@lru_cache(maxsize=1024)
def is_record(kind: Any) -> bool:
    """Whether the class says what fields it has."""
    if is_service(kind):
        return False
    if is_dataclass(kind) or is_model_class(kind) or hasattr(kind, "__struct_fields__"):
        return True
    is_slotted = bool(_slots(kind)) and not kind.__dictoffset__ and kind.__hash__ in (None, object.__hash__)
    return is_slotted or hasattr(kind, "__attrs_attrs__")


@lru_cache(maxsize=1024)
def _slots(kind: type) -> tuple[str, ...]:
    if is_model_class(kind):
        return "__pydantic_extra__", "__pydantic_fields_set__"

    bases = (base for base in kind.__mro__ if base.__module__ != "builtins")
    return tuple(
        name for base in bases for name, slot in vars(base).items() if type(slot) is MemberDescriptorType
    )


def attributes(value: Any) -> dict[str, Any]:
    found = dict(getattr(value, "__dict__", ()))
    for name in _slots(type(value)):  # type: ignore[arg-type]
        if (held := getattr(value, name, _ABSENT)) is not _ABSENT:
            found[name] = held
    return found


def _assign(record: Any, name: str, value: Any) -> None:
    """Past any check, and also if it is frozen."""
    if name in _slots(type(record)):  # type: ignore[arg-type]
        getattr(type(record), name).__set__(record, value)
    else:
        vars(record)[name] = value


def detached(value: Any) -> Any:
    """A copy that shares no container or record with `value`. Other objects in it, such as clients, are shared."""
    kind: Any = type(value)
    is_plain_object = (
        kind.__dictoffset__ and kind.__hash__ in (None, object.__hash__) and not is_service(kind)
    )
    return _copied(value, {}, bool(is_plain_object and vars(value)))


def _copied(value: Any, seen: dict[int, Any], has_fields: bool = False) -> Any:
    kind: Any = type(value)
    if kind in ATOMS:
        return value
    if id(value) in seen:
        return seen[id(value)]
    if isinstance(value, tuple):
        items = [_copied(item, seen) for item in value]
        return tuple.__new__(kind, items) if kind is tuple or hasattr(kind, "_fields") else value
    has_fields = has_fields or is_record(kind)
    if not (has_fields or hasattr(kind, "copy") or kind is bytearray):
        return value
    duplicate = seen[id(value)] = copy.copy(value)
    if isinstance(value, (list, deque)):
        duplicate.clear()
        duplicate.extend([_copied(item, seen) for item in value])
    elif isinstance(value, dict):
        for key, item in value.items():
            duplicate[key] = _copied(item, seen)
    elif has_fields:
        for name, item in attributes(value).items():
            if type(item) not in ATOMS:
                _assign(duplicate, name, _copied(item, seen))
    return duplicate


class Snapshot:
    """What the containers and records in some values hold. Restoring keeps each object's identity."""

    def __init__(self) -> None:
        self._held: dict[int, tuple[Any, Any]] = {}

    def add(self, value: Any) -> None:
        waiting = [value]
        while waiting:
            item = waiting.pop()
            kind: Any = type(item)
            if kind in ATOMS or id(item) in self._held:
                continue
            contents: Any
            if isinstance(item, (list, tuple, set, deque)):
                waiting += (contents := list(item))
            elif isinstance(item, dict) or is_record(kind):
                waiting += (contents := dict(item) if isinstance(item, dict) else attributes(item)).values()
            else:
                continue
            self._held[id(item)] = item, contents

    def restore(self) -> None:
        """Only what has changed is touched, since other tasks may be reading the rest."""
        for item, contents in self._held.values():
            if isinstance(item, set):
                if item != set(contents):
                    item.clear()
                    item.update(contents)
            elif isinstance(item, (list, deque)):
                if not _same(item, contents):
                    item.clear()
                    item.extend(contents)
            elif not isinstance(item, tuple):
                _put_back(item, contents)


def _put_back(item: Any, contents: dict[Any, Any]) -> None:
    now = item if isinstance(item, dict) else attributes(item)
    if _same(now, contents) and _same(now.values(), contents.values()):
        return
    if now is item:
        item.clear()
        item.update(contents)
        return
    for name in now.keys() - contents.keys():
        object.__delattr__(item, name)
    for name, value in contents.items():
        _assign(item, name, value)


def _same(one: Iterable[Any], other: Iterable[Any]) -> bool:
    return [*map(id, one)] == [*map(id, other)]
