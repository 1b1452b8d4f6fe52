"""Stores a write, or part of a Send's argument, as a pointer into the state of the same checkpoint.

Only the very same objects count, and they are compared at the moment when the state is encoded, so a
reference always reads back as exactly what it replaced.
"""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from operator import is_
from typing import Any, TypeAlias

from rotonda._records import TaskRecord

Reference: TypeAlias = list[Any]  # its kind, then what that kind needs
Hole: TypeAlias = tuple[list[str], str, Reference]  # a path of dict keys, a state key, and the part of it

WHOLE: Reference = [0]
_SLICE, _ITEM, _ENTRIES = 1, 2, 3
_DEPTH = 3  # of dicts within a Send's argument
_ABSENT = object()


def resolve(reference: Reference, value: Any) -> Any:
    kind = reference[0]
    if kind == _SLICE:
        return value[reference[1] : reference[2]]
    if kind == _ITEM:
        return value[reference[1]]
    if kind == _ENTRIES:
        return {name: value[name] for name in reference[1:]}
    return value


def fill(argument: Any, holes: Sequence[Hole], values: Mapping[str, Any]) -> Any:
    for path, key, reference in holes:
        part = resolve(reference, values[key])
        if not path:
            return part
        inner = argument
        for name in path[:-1]:
            inner = inner[name]
        inner[path[-1]] = part
    return argument


class Referrer:
    """Finds references into the large values of one state."""

    def __init__(self, values: Mapping[str, Any], large: Collection[Any], ran: Sequence[TaskRecord]) -> None:
        self._values = values
        self._large = {id(values[key]): key for key in large if key in values}
        self._ran = ran
        self._tails: dict[str, dict[int, int]] = {}

    def to_part(self, key: str, write: Any) -> Reference | None:
        value = self._values.get(key, _ABSENT)
        if id(value) not in self._large:
            return None
        if type(value) is dict and type(write) is dict:
            found = all(type(name) is str and name.isprintable() for name in write)
            found = found and all(value.get(name, _ABSENT) is entry for name, entry in write.items())
            return [_ENTRIES, *write] if found and write else None
        if type(value) is not list:
            return None
        if type(write) is not list:
            place = self._tail(key).get(id(write))
            return None if place is None else [_ITEM, place]
        if not write:
            return None
        start = len(value) - len(write)
        if start < 0 or value[start] is not write[0]:
            start = self._tail(key).get(id(write[0]), 0)
        items = value[start : start + len(write)]
        return [_SLICE, start, start + len(write)] if _same_items(items, write) else None

    def hollow(self, argument: Any, holes: list[Hole], path: tuple[str, ...] = ()) -> Any:
        """`argument` with None wherever it holds a large value of the state. Those places join `holes`."""
        if (key := self._large.get(id(argument))) is not None:
            holes.append((list(path), key, WHOLE))
            return None
        if type(argument) is list and path:
            value = self._values.get(path[-1])
            if type(value) is list and id(value) in self._large and _same_items(value, argument):
                holes.append((list(path), path[-1], [_SLICE, 0, len(value)]))  # a shallow copy
                return None
        if type(argument) is not dict or len(path) == _DEPTH:
            return argument
        return {
            name: self.hollow(entry, holes, (*path, name))
            if type(name) is str and name.isprintable()
            else entry
            for name, entry in argument.items()
        }

    def _tail(self, key: str) -> dict[int, int]:
        """Where each item lies, among as many at the list's end as this step has written."""
        if (places := self._tails.get(key)) is None:
            value = self._values[key]
            writes = (write for task in self._ran for name, write in task.writes or () if name == key)
            count = sum(len(write) if type(write) is list else 1 for write in writes)
            start = max(len(value) - count, 0)
            places = self._tails[key] = {id(item): place for place, item in enumerate(value[start:], start)}
        return places


def _same_items(one: list[Any], other: list[Any]) -> bool:
    return len(one) == len(other) and all(map(is_, one, other))
