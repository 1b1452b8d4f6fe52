"""Digests by which a call or a question is recognised in a later run, with and without its fresh values.

Unlike the codec, this takes any value, and does not tell a list from a tuple.
"""

from __future__ import annotations

import re
import time
from collections import deque
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from datetime import date, timedelta
from enum import Enum
from functools import cached_property
from hashlib import blake2b
from operator import itemgetter
from typing import Any, NamedTuple

from rotonda._base.context import TASK_KEY
from rotonda._base.copies import attributes, equal, fields_of, is_record, is_service

_DEEPEST_OBJECT = 3  # among objects that do not say what fields they have
_DAY = 86_400
_SLACK = 600  # seconds between making a time and comparing it

_CLOCK = r"\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d)?"
_MAY_BE_FRESH = re.compile(
    r"(?<![0-9a-f])(?=[0-9a-f][0-9a-f:])(?:"
    r"[0-9a-f]{8}(-?)[0-9a-f]{4}\1[1467][0-9a-f]{3}\1[89ab][0-9a-f]{3}\1[0-9a-f]{12}"
    rf"|\d{{4}}-\d\d-\d\d[T ]{_CLOCK}|(?=\d\d?:\d\d:\d\d){_CLOCK}"
    r"|(?P<day>\d{4}-\d\d-\d\d)|(?P<seconds>\d{10})(?:\.\d+|\d{3}|\d{6}|\d{9})?"
    r")(?![0-9a-f])"
)
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)")
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


class Likeness(NamedTuple):
    exact: str
    loose: str  # the same for values that differ only in fresh times and UUIDs


def likeness(value: Any, settled: Container[str] = (), fixed: str = "") -> Likeness:
    """Times and UUIDs that are `settled` are no fresh values, nor is any in the text `fixed`."""
    text = text_of(value)
    return _likeness(fixed + text, fixed + _without_fresh(text, settled))


def likeness_of_texts(texts: Sequence[str], composed: Iterable[int], settled: Container[str]) -> Likeness:
    """For a long conversation: only the texts at the places `composed` are searched for fresh values."""
    masked = [*texts]
    for place in composed:
        masked[place] = _without_fresh(texts[place], settled)
    text = "\1".join(texts)
    return _likeness(text, text if masked == [*texts] else "\1".join(masked))


def _without_fresh(text: str, settled: Container[str]) -> str:
    return _MAY_BE_FRESH.sub(
        lambda found: "\0" if _is_of_the_moment(found) and found[0] not in settled else found[0], text
    )


def _likeness(text: str, masked: str) -> Likeness:
    exact = _digest(text)
    return Likeness(exact, exact if masked == text else _digest(masked))


def _digest(text: str) -> str:
    return blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()


def _is_of_the_moment(found: re.Match[str]) -> bool:
    """A bare date or number is a time only if it is about now."""
    if found["day"]:
        today = date.today()
        return found["day"] in [str(today + timedelta(days)) for days in (-1, 0, 1)]
    return not found["seconds"] or abs(int(found["seconds"]) - time.time()) < _DAY


def is_renewed(old: Any, new: Any, settled: Container[str], made: float) -> bool:
    """Whether `new` is `old` made again: it differs only in new UUIDs, and in times that have moved on since `made`."""
    texts = text_of(old), text_of(new)
    if _MAY_BE_FRESH.sub("\0", texts[0]) != _MAY_BE_FRESH.sub("\0", texts[1]):
        return False
    pairs = zip(*map(_MAY_BE_FRESH.finditer, texts), strict=False)
    other = [(then, now) for then, now in pairs if then[0] != now[0]]
    return bool(other) and all(
        now[0] not in settled and _has_moved_on(then, now, made) for then, now in other
    )


def _has_moved_on(then: re.Match[str], now: re.Match[str], made: float) -> bool:
    """It is the present, in whatever zone the first was, or as far from the present as that was."""
    if not _is_of_the_moment(_MAY_BE_FRESH.fullmatch(now[0][:10]) or now):
        return False
    old, new = (_TIME_OF_DAY.search(found[0]) for found in (then, now))
    if not (old and new):
        return True
    before, after = (3600 * int(clock[1]) + 60 * int(clock[2]) for clock in (old, new))
    present, local = time.time(), time.localtime().tm_gmtoff
    wanted = (present, present + local, before + present - made)
    return any(abs((after - each + _DAY / 2) % _DAY - _DAY / 2) < _SLACK for each in wanted)


class Settled:
    """The times and UUIDs in the values that a task was given. They are looked for only when asked about."""

    def __init__(self, *values: Any) -> None:
        self._unread = deque(values)
        self._found: set[str] = set()

    def add(self, value: Any) -> None:
        self._unread.append(value)

    def __contains__(self, token: object) -> bool:
        while token not in self._found and self._unread:
            for found in _MAY_BE_FRESH.finditer(text_of(self._unread.popleft())):
                self._found.update(_spellings(found[0]))
        return not self._found.isdisjoint(_spellings(str(token)))


def _spellings(token: str) -> tuple[str, ...]:
    """A node may print the time or UUID that it was given in another form, or only its date."""
    is_moment = token[4:5] == "-" and len(token) > 10
    return (token, token[:10], token[:19].replace("T", " ")) if is_moment else (token, token.replace("-", ""))


def text_of(value: Any) -> str:
    parts: list[str] = []
    _write(value, parts, set(), 0)
    return " ".join(parts)


def _write(value: Any, parts: list[str], inside: set[int], depth: int) -> None:
    kind: Any = type(value)
    if isinstance(value, str) and not isinstance(value, Enum):  # a message's text is stored as a plain one
        parts += "\1", value, "\1"
    elif value is None or kind is int or kind is float or kind is bool:
        parts.append(repr(value))
    elif id(value) not in inside:
        inside.add(id(value))
        if isinstance(value, (list, tuple, deque)):
            parts.append("[")
            for item in value:
                _write(item, parts, inside, depth)
        elif kind is dict or isinstance(value, Mapping):
            _write_entries({} if _is_a_tasks_config(value) else value, parts, inside, depth)
        elif isinstance(value, (set, frozenset)):
            parts += "{", *sorted(map(text_of, value))
        else:
            _write_object(value, parts, inside, depth)
        parts.append("]")
        inside.remove(id(value))


def _write_entries(entries: Mapping[Any, Any], parts: list[str], inside: set[int], depth: int) -> None:
    parts.append("{")
    named = [(key if type(key) is str else text_of(key), item) for key, item in entries.items()]
    for key, item in sorted(named, key=itemgetter(0)):
        parts.append(key)
        _write(item, parts, inside, depth)


def _is_a_tasks_config(value: Mapping[Any, Any]) -> bool:
    """It says where a task stands, which is no part of what it asks for."""
    return isinstance(configurable := value.get("configurable"), dict) and TASK_KEY in configurable


def _write_object(value: Any, parts: list[str], inside: set[int], depth: int) -> None:
    kind: Any = type(value)
    parts.append(kind.__name__)
    if isinstance(value, (bytes, bytearray)):
        parts.append(blake2b(value).hexdigest())
    elif isinstance(value, (Enum, date)):
        parts.append(str(value))
    elif is_service(kind) or "stream_writer" in getattr(kind, "__dataclass_fields__", ()):  # or a runtime
        parts.append(str(getattr(value, "__qualname__", "")))
    elif is_record(kind):
        # A dataclass's field may have its value only as the class's default, until it is stored and loaded.
        held = {**fields_of(value), **attributes(value)} if is_dataclass(kind) else attributes(value)
        fields = {name: item for name, item in held.items() if _is_stored(kind, name)}
        if hasattr(kind, "lc_id") and "content" in fields:
            # A message, whose id is drawn when it is first used.
            fields.pop("id", None)
        _write_entries(fields, parts, inside, depth)
    elif hasattr(kind, "__array__"):
        _write(
            value.to_dict() if hasattr(kind, "to_dict") else value.__array__().tolist(), parts, inside, depth
        )
    elif kind.__hash__ not in (None, object.__hash__) and kind.__repr__ is not object.__repr__:
        parts.append(_ADDRESS.sub("", repr(value)))
    elif depth < _DEEPEST_OBJECT:
        fields = attributes(value)
        public = {name: item for name, item in fields.items() if not name.startswith("_")}
        _write_entries(public or fields, parts, inside, depth + 1)


def _is_stored(kind: type, name: str) -> bool:
    return name != "__pydantic_fields_set__" and not isinstance(getattr(kind, name, None), cached_property)


def changed_part(old: Any, new: Any) -> str:
    """Where two values first differ in more than fresh values, as `['key'][2]`. Empty if that is the whole."""
    places: Any = ()
    if isinstance(old, (list, tuple)) and isinstance(new, (list, tuple)):
        places = range(min(len(old), len(new)))
    elif not isinstance(old, str):
        old, new = fields_of(old), fields_of(new)
        places = [key for key in new if key in old]
    for place in places:
        if not equal(old[place], new[place]) and likeness(old[place]).loose != likeness(new[place]).loose:
            return f"[{place!r}]{changed_part(old[place], new[place])}"
    return ""
