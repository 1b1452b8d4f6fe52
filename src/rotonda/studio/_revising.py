"""Carries a person's edits of a value's JSON back into the value, so that it keeps its classes."""

from collections.abc import Collection
from dataclasses import fields, is_dataclass, replace
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import PurePath
from typing import Any
from uuid import UUID

from pydantic import BaseModel, PydanticUserError, TypeAdapter, ValidationError

from rotonda._secrets import MASK, mask
from rotonda.observe._face import TYPE, to_json

_NEW: Any = object()  # in place of an old value
_SHOWN_AS_TEXT = (Decimal, date, time, timedelta, UUID, PurePath)


class UnfitEditError(ValueError):
    def __init__(self, cause: Exception, path: list[str | int]) -> None:
        super().__init__(str(cause))
        self.cause, self.path = cause, path


def revise(old: Any, new: Any, secret: Collection[str] = (), *at: str | int) -> Any:
    """`old`, changed to read as `new`. What is masked in `new` stays as it was. `at` is its place in its parent."""
    try:
        return _revised(old, new, secret)
    except UnfitEditError as error:
        error.path[:0] = at
        raise
    except (TypeError, ValueError) as error:
        raise UnfitEditError(error, [*at]) from None


def _revised(old: Any, new: Any, secret: Collection[str]) -> Any:
    if new == MASK and old is _NEW:
        raise ValueError("a hidden value cannot be moved or copied. Type it out, or leave it where it was")
    if new == MASK or _shows_as(old, new, secret):
        return old
    if isinstance(old, Enum):
        return type(old)(new.get("value") if isinstance(new, dict) else new)
    if isinstance(old, _SHOWN_AS_TEXT) and new is not None:
        return TypeAdapter(type(old)).validate_python(new)
    if type(old) is float and type(new) is int:  # JavaScript writes 2.0 as 2
        return float(new)
    if isinstance(new, list):
        kind = type(old) if type(old) in (tuple, set, frozenset) else list
        return kind(_items(list(old) if type(old) is kind else [], new, secret))
    return _record(old, new, secret) if isinstance(new, dict) else new


def _shows_as(old: Any, new: Any, secret: Collection[str]) -> bool:
    return old is not _NEW and _same(mask(to_json(old), secret), new)


def _same(one: Any, other: Any) -> bool:
    """As JSON has it, where 2.0 is 2 and 1 is not true."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(_same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(_same, one, other))
    return isinstance(one, bool) == isinstance(other, bool) and bool(one == other)


def _items(old: list[Any], new: list[Any], secret: Collection[str]) -> list[Any]:
    """What both end with is paired from the end, so that taking an item out does not shift the rest."""
    tail = 0
    while tail < min(len(old), len(new)) and _shows_as(old[-1 - tail], new[-1 - tail], secret):
        tail += 1
    edited, kept = old[: len(old) - tail], old[len(old) - tail :]
    revised = [
        revise(edited[at] if at < len(edited) else _NEW, item, secret, at)
        for at, item in enumerate(new[: len(new) - tail])
    ]
    return revised + kept


def _validated(old: Any, parts: dict[str, Any]) -> dict[str, Any]:
    """The fields that changed, as their class takes them. The others stay as they are, even if they do not fit."""
    changed = {name for name, part in parts.items() if part is not getattr(old, name, _NEW)}
    try:
        made = TypeAdapter(type(old)).validate_python(parts, by_name=True)
    except PydanticUserError:  # a field of a type that pydantic does not know
        return parts
    except ValidationError as error:
        if any(not each["loc"] or each["loc"][0] in changed for each in error.errors()):
            raise
        return parts
    # A class that does not check its fields keeps what was typed, where that has the old value's type.
    kept = {name for name in changed if type(parts[name]) is type(getattr(old, name, _NEW))}
    taken = changed if isinstance(old, BaseModel) else changed - kept
    return parts | {name: getattr(made, name, parts[name]) for name in taken}


def _record(old: Any, new: dict[str, Any], secret: Collection[str]) -> Any:
    given = {name: part for name, part in new.items() if name != TYPE}
    if isinstance(old, dict) and TYPE not in new:
        keys = {str(key): key for key in old}
        return {
            keys.get(name, name): revise(old.get(keys.get(name, name), _NEW), part, secret, name)
            for name, part in given.items()
        }
    if TYPE not in new:
        return {name: revise(_NEW, part, secret, name) for name, part in given.items()}
    if new[TYPE] == type(old).__name__:
        parts = {name: revise(getattr(old, name, _NEW), part, secret, name) for name, part in given.items()}
        parts = _validated(old, parts)
        if isinstance(old, BaseModel):
            return old.model_copy(update=parts)
        if is_dataclass(old) and not isinstance(old, type):
            derived = {field.name for field in fields(old) if not field.init}
            return replace(old, **{name: part for name, part in parts.items() if name not in derived})
        if hasattr(old, "_replace"):
            return old._replace(**parts)
    raise ValueError(
        f"an edit cannot make a new {new[TYPE]}. Change the fields of one that is there, or give plain JSON"
    )
