"""Private copies of stored values, to find out what has changed since without encoding them again.

A shadow shares every immutable part with its value, and is itself never changed:

| value             | shadow                                                   |
|-------------------|----------------------------------------------------------|
| a scalar          | the scalar                                               |
| a list, a dict    | a list or a dict of shadows                              |
| a usual message   | a tuple that equals the message's `view` while it lasts  |
| anything else     | `Parts`                                                  |

The comparison tells `1` from `True` and `1.0`, and sees the order of a dict's keys. For speed, a
message's own field counts as unchanged when a string or an empty container there is swapped for an equal
instance of a subclass.
"""

from __future__ import annotations

import marshal
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import Enum
from itertools import chain, compress, count
from operator import attrgetter, is_, is_not, ne
from typing import Any

from rotonda._base.optional import loaded
from rotonda._codec import KIND_OF_CLASS, SCALARS, Form, Refusal, Unloaded, encode, form_of

_view = attrgetter("__class__", "__dict__", "__pydantic_fields_set__", "__pydantic_extra__")
_SIMPLE_KEYS = SCALARS - {float}
_UNMISTAKABLE = _SIMPLE_KEYS - {bool}  # no two of these are equal without being the same
_NO_EXTRA: dict[str, Any] = {}
_MUTABLE: Any = object()
_UNLOADED = Form(0, lambda value: [value.code, value.data], frozen=True)
_LARGE = 128  # bytes


class Parts:
    """The shadows of the parts that an object is stored as, and the object itself if it cannot change."""

    __slots__ = ("cls", "form", "frozen", "parts")

    def __init__(self, value: Any, parts: list[Any] | None = None) -> None:
        self.cls = type(value)
        self.form = form = _form(value)
        self.parts = _shadows_of_items(form.split(value)) if parts is None else parts
        self.frozen = value if form.frozen and all(map(_is_frozen, self.parts)) else _MUTABLE


class _Exactly:
    """Makes `==` exact for one field of a message."""

    __slots__ = ("print", "shadow")

    def __init__(self, value: Any) -> None:
        self.shadow = shadow_of(value)
        self.print: bytes | None = None

    def __eq__(self, value: Any) -> bool:
        # marshal tells 1 from True and a tuple from a list at C speed. Its output never leaves this object.
        try:
            self.print = self.print or marshal.dumps(self.shadow, 2)
            if marshal.dumps(value, 2) == self.print:
                return True
        except ValueError:  # not plain data
            pass
        return same(self.shadow, value)

    def value(self) -> Any:
        return marshal.loads(self.print) if self.print else value_of(self.shadow)


class _Detailed(dict[str, Any]):
    """The fields of a message that has more than a text and an id."""

    __slots__ = ()


def shadow_of(value: Any) -> Any:
    """`value` must have been encoded or decoded already, which rules out cycles and excess."""
    cls = type(value)
    if cls in SCALARS:
        return value
    if cls is list:
        return _shadows_of_items(value)
    if cls is dict and has_findable_keys(value):
        return {key: item if type(item) in SCALARS else shadow_of(item) for key, item in value.items()}
    return _shadows_of_items([value])[0] if cls in KIND_OF_CLASS else Parts(value)


def _shadows_of_items(items: list[Any]) -> list[Any]:
    """Deals with messages in line, because shadowing a conversation is a large part of loading it."""
    shadows = items.copy()
    for position, item in enumerate(items):
        if type(item) not in KIND_OF_CLASS:
            if type(item) not in SCALARS:
                shadows[position] = shadow_of(item)
            continue
        cls, live, given, extra = _view(item)
        fields = KIND_OF_CLASS[cls].blank.copy()
        try:
            content, identifier = fields["content"], fields["id"] = live["content"], live["id"]
            only_text = type(content) is type(identifier) is str and fields == live
        except (KeyError, TypeError, ValueError):
            only_text = False
        if extra != _NO_EXTRA or not (only_text or _copy_fields(live, fields := _Detailed(fields))):
            shadows[position] = Parts(item)
        else:
            shadows[position] = cls, fields, given.copy(), _NO_EXTRA
    return shadows


def _copy_fields(live: dict[str, Any], fields: dict[str, Any]) -> bool:
    """Make the defaults in `fields` compare exactly to `live`, if both have the same names."""
    if live.keys() != fields.keys():
        return False
    for name, item in live.items():
        cls = type(item)
        if cls is str or item is None:
            fields[name] = item
        elif cls not in (list, dict) or item or name in ("content", "id") or cls is not type(fields[name]):
            fields[name] = _Exactly(item)
    return True


def value_of(shadow: Any) -> Any:
    """A new value that casts `shadow`. Raises `LookupError` if that would take the codec."""
    kind = type(shadow)
    if kind is list:
        values = shadow.copy()
        for position, item in enumerate(shadow):  # in line, as this is most of loading a conversation
            if type(item) is tuple and type(fields := item[1]) is dict:
                values[position] = KIND_OF_CLASS[item[0]].build_like(fields, item[2])
            elif type(item) not in SCALARS:
                values[position] = value_of(item)
        return values
    if kind is tuple:
        cls, fields, given, _ = shadow
        message, blank = KIND_OF_CLASS[cls].build_like(fields, given), KIND_OF_CLASS[cls].blank
        live = message.__dict__
        for name, item in fields.items():
            if item is not blank[name]:
                live[name] = item.value() if type(item) is _Exactly else item
        return message
    if kind is dict:
        return {key: value_of(item) for key, item in shadow.items()}
    if kind is Parts:
        raise LookupError("only plain data and messages are rebuilt from a shadow")
    return shadow


def same(shadow: Any, value: Any) -> bool:
    """Whether `value` would be stored just as the one that cast `shadow` was."""
    kind, cls = type(shadow), type(value)
    if kind is dict:
        if cls is not dict or len(shadow) != len(value):
            return False
        for (old_key, old), (key, item) in zip(shadow.items(), value.items(), strict=False):
            if (old is not item and not same(old, item)) or (
                old_key is not key and not same_key(old_key, key)
            ):
                return False
        return True
    if kind is list:
        return cls is list and len(shadow) == len(value) and common_prefix(shadow, value) == len(value)
    if kind is tuple:
        try:
            return cls is shadow[0] and bool(shadow == _view(value))
        except (TypeError, ValueError):  # a field now holds something like an array, which has no plain ==
            return False
    if kind is Parts:
        if value is shadow.frozen or cls is not shadow.cls:
            return value is shadow.frozen
        try:
            parts = _form(value).split(value)
            return same(shadow.parts, parts) or (
                shadow.form.unordered
                and len(parts) == len(shadow.parts)
                and not any(members_changed(shadow, value))
            )
        except (Refusal, RecursionError):
            return False
    if kind is float and cls is float:
        return (shadow == value and value != 0) or repr(shadow) == repr(value)  # NaN, and the sign of zero
    return kind is cls and bool(shadow == value)


def common_prefix(shadows: list[Any], items: list[Any]) -> int:
    """How many items, from the start, are the same as their shadows."""
    shorter = min(len(shadows), len(items))
    if shorter > 4 and type(shadows[0]) is tuple:
        try:
            return _first_change(shadows, items, map(ne, shadows, map(_view, items)), shorter)
        except (AttributeError, TypeError, ValueError):  # not all are messages
            pass
    if all(map(is_, shadows, items)):
        return shorter
    return _first_change(shadows, items, map(is_not, shadows, items), shorter)


def _first_change(shadows: list[Any], items: list[Any], doubts: Iterator[bool], end: int) -> int:
    for position in compress(count(), doubts):  # passes over the sure ones at C speed
        if not same(shadows[position], items[position]):
            return position
    return end


def members_changed(shadow: Parts, value: Any) -> tuple[list[Any], list[Any]]:
    """The shadows of the members that a set has lost, and the members that it has gained."""
    if _UNMISTAKABLE.issuperset(map(type, chain(shadow.parts, value))):
        old = set(shadow.parts)
        return list(old - value), list(value - old)
    lost: dict[Any, list[Any]] = {}
    for member in shadow.parts:
        lost.setdefault(_print(member), []).append(member)
    gained = []
    for member in value:
        if alike := lost.get(_print(shadow_of(member))):
            alike.pop()
        else:
            gained.append(member)
    return list(chain.from_iterable(lost.values())), gained


def _print(shadow: Any) -> Any:
    """Hashable, and equal only for shadows of the same value."""
    kind = type(shadow)
    if kind is Parts:
        prints = map(_print, shadow.parts)
        return shadow.cls, frozenset(Counter(prints).items()) if shadow.form.unordered else tuple(prints)
    if kind is list:
        return kind, *map(_print, shadow)
    if kind is dict:
        return kind, *map(_print, map(shadow_of, shadow)), *map(_print, shadow.values())
    if kind is tuple:
        return object()  # a message, which then counts as changed
    return kind, repr(shadow) if kind is float else shadow


def has_findable_keys(value: dict[Any, Any]) -> bool:
    """Whether a decoded copy of each key finds its entry. That of NaN, for one, would not."""
    return _SIMPLE_KEYS.issuperset(map(type, value)) or all(map(is_findable, value))


def is_findable(key: Any) -> bool:
    cls = type(key)
    if cls is tuple:
        return all(map(is_findable, key))
    if cls in SCALARS:
        return bool(key == key)
    return isinstance(key, Enum) or cls in (loaded("uuid", "UUID"), loaded("datetime", "date"))


def same_key(old: Any, key: Any) -> bool:
    if type(old) is not type(key):
        return False
    return bool(old == key) if type(old) in _SIMPLE_KEYS else same(shadow_of(old), key)


def weight(shadow: Any) -> int:
    """About how many bytes the value takes when encoded."""
    kind = type(shadow)
    if kind is str:
        return 2 + len(shadow if shadow.isascii() else shadow.encode("utf-8", "surrogatepass"))
    if kind is bytes:
        return 2 + len(shadow)
    if kind is list:
        return 1 + sum(map(weight, shadow))
    if kind is dict:
        return 1 + sum(weight(shadow_of(key)) + weight(item) for key, item in shadow.items())
    if kind is tuple:
        blank = KIND_OF_CLASS[shadow[0]].blank
        return 8 + sum(weight(item) for name, item in shadow[1].items() if item is not blank[name])
    if kind is Parts:
        return 3 + weight(shadow.parts)
    return weight(shadow.shadow) if kind is _Exactly else len(encode(shadow))


def is_large(shadows: Iterable[Any]) -> bool:
    """Whether these are worth not storing again. It takes no longer for huge ones."""
    left, pending = _LARGE, [shadows]
    for some in pending:
        for shadow in some:
            kind = type(shadow)
            if kind is list or kind is Parts:
                pending.append(shadow if kind is list else shadow.parts)
            elif kind is dict:
                pending += map(shadow_of, shadow), shadow.values()
            left -= len(shadow) + 2 if kind in (str, bytes) else weight(shadow) if kind is tuple else 2
            if left < 0:
                return True
    return False


def _form(value: Any) -> Form:
    return _UNLOADED if type(value) is Unloaded else form_of(value)


def _is_frozen(shadow: Any) -> bool:
    return type(shadow) in SCALARS or (type(shadow) is Parts and shadow.frozen is not _MUTABLE)
