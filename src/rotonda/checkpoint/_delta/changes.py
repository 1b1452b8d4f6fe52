"""Finding what changed between a shadow and a value.

A change is a list of three, and a stored piece is one with the value's estimated size in front:

| change                                         | meaning                                          |
|------------------------------------------------|--------------------------------------------------|
| `[REPLACE, None, value]`                       | a new value                                      |
| `[APPEND, old length, items or text]`          | more at the end of a list or a string            |
| `[SPLICE, old length, [[start, stop, items]]]` | slices of the old list replaced, last one first  |
| `[ENTRIES, removed keys, [[key, change]]]`     | a dict; keys that it lacks by then go at the end |
"""

from __future__ import annotations

from operator import is_
from typing import Any, TypeAlias

from rotonda.checkpoint._delta.shadow import (
    common_prefix,
    has_findable_keys,
    same,
    same_key,
    shadow_of,
    weight,
)

REPLACE, APPEND, SPLICE, ENTRIES = range(4)
Change: TypeAlias = list[Any]

_DICT_LEVELS = 4  # a dict deeper than this is replaced as a whole
_SHORT_TEXT = 64


def find_change(shadow: Any, value: Any, level: int = 0) -> Change | None:
    cls = type(value)
    if cls is type(shadow):
        if cls is list:
            return _list_change(shadow, value)
        if cls is dict and level < _DICT_LEVELS and has_findable_keys(value):
            return _dict_change(shadow, value, level)
        if cls is str and _SHORT_TEXT < len(shadow) < len(value) and value.startswith(shadow):
            return [APPEND, len(shadow), value[len(shadow) :]]
    return None if same(shadow, value) else [REPLACE, None, value]


def _list_change(old: list[Any], new: list[Any]) -> Change | None:
    start = common_prefix(old, new)
    if start == len(old):
        return [APPEND, start, new[start:]] if len(new) > start else None
    tail = common_prefix(old[start:][::-1], new[start:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    splices, i, j = [], start, start
    while i < old_end or j < new_end:
        next_i, next_j = _next_match(old, new, i, j, old_end, new_end)
        splices.append([i, next_i, new[j:next_j]])
        i, j = next_i, next_j
        while i < old_end and j < new_end and (old[i] is new[j] or same(old[i], new[j])):
            i, j = i + 1, j + 1
    if splices[0][:2] == [0, len(old)]:
        return [REPLACE, None, new]
    return [SPLICE, len(old), splices[::-1]]


def _next_match(
    old: list[Any], new: list[Any], i: int, j: int, old_end: int, new_end: int
) -> tuple[int, int]:
    """Where the lists agree again. The search takes time in proportion to what it skips."""
    if i < old_end and j < new_end:
        for far in range(1, max(old_end - i, new_end - j)):
            # Items were removed, inserted, edited, or removed in favour of one or two (a summary).
            for dropped, added in ((far, 0), (0, far), (far, far), (far, 1), (far, 2)):
                if i + dropped < old_end and j + added < new_end and same(old[i + dropped], new[j + added]):
                    return i + dropped, j + added
    return old_end, new_end


def _dict_change(old: dict[Any, Any], new: dict[Any, Any], level: int) -> Change | None:
    kept, removed = len(old), []
    if len(new) < kept or not all(map(is_, old, new)):
        # Order counts, so an entry stays in place only while the keys come in their old order.
        keys, kept = list(new), 0
        for key in old:
            if kept < len(keys) and same_key(key, keys[kept]):
                kept += 1
            else:
                removed.append(key)
    if old and not kept:
        return [REPLACE, None, new]
    entries = []
    for position, (key, item) in enumerate(new.items()):
        if position >= kept:
            entries.append([key, [REPLACE, None, item]])
        elif old[key] is not item and (change := find_change(old[key], item, level + 1)):
            entries.append([key, change])
    return [ENTRIES, removed, entries] if removed or entries else None


def advance(shadow: Any, change: Change, value: Any) -> tuple[Any, int]:
    """The shadow of `value`, which `change` leads to, and about how many bytes it has grown by."""
    action, detail, content = change
    if action == REPLACE:
        new = shadow_of(value)
        return new, weight(new) - weight(shadow)
    if action == APPEND:
        added = shadow_of(content)
        return value if type(value) is str else shadow + added, weight(added) - 1
    new, growth = shadow.copy(), 0
    if action == SPLICE:
        for start, stop, items in content:
            new[start:stop] = added = shadow_of(items)
            growth += weight(added) - weight(shadow[start:stop])
        return new, growth
    for key in detail:
        growth -= weight(shadow_of(key)) + weight(new.pop(key))
    for key, inner in content:
        if key not in new:
            growth += weight(shadow_of(key)) + weight(None)
        new[key], grown = advance(new.get(key), inner, value[key])
        growth += grown
    return new, growth
