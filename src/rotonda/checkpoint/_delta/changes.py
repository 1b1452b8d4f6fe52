"""Finding what changed between a shadow and a value.

A change is a list of three, and a stored piece is one with the value's estimated size in front:

| change                                         | meaning                                          |
|------------------------------------------------|--------------------------------------------------|
| `[REPLACE, None, value]`                       | a new value                                      |
| `[APPEND, old length, items or text]`          | more at the end of a list or a string            |
| `[SPLICE, old length, [[start, stop, items]]]` | slices of the old list replaced, last one first  |
| `[ENTRIES, removed keys, [[key, change]]]`     | a dict; keys that it lacks by then go at the end |
| `[ITEMS, splice, [[position, change]]]`        | a list is spliced, then some of its items change |
| `[PARTS, None, change]`                        | to the list of parts that an object is stored as |
| `[MEMBERS, removed, added]`                    | a set                                            |

The actions are numbered from 0 in that order, and the last three came with format 2. A piece that may
hold one of the last two ends with `True`. Changes are followed through 80 levels, of which an object
takes two. A set is stored whole when it loses a member that is not a scalar, an enum, a `UUID`, a date or
a tuple of those.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from operator import is_
from typing import Any, TypeAlias

from rotonda._codec import KIND_OF_CLASS, Refusal
from rotonda.checkpoint._delta.shadow import (
    Parts,
    common_prefix,
    has_findable_keys,
    is_findable,
    is_large,
    members_changed,
    same,
    same_key,
    shadow_of,
    weight,
)
from rotonda.checkpoint._delta.watch import LONG, Watch, untouched, watch_over

REPLACE, APPEND, SPLICE, ENTRIES, ITEMS, PARTS, MEMBERS = range(7)
Change: TypeAlias = list[Any]
Path: TypeAlias = tuple[Any, ...]  # the keys and positions that lead into a value
Watches: TypeAlias = Mapping[Path, Watch]  # over the long lists and dicts of the value that was last stored

# A change nests up to three times as deep as its value, and has to stay within the codec's limit.
_LEVELS = 80
_SHORT_TEXT = 64
_MISSES = 4  # once so many large items in one stretch prove to be new ones, the rest are taken to be too


class Comparison:
    """One search for the change from a shadow to a value."""

    __slots__ = ("_long", "_watches", "opened")

    def __init__(self, watches: Watches) -> None:
        self._watches = watches
        self._long: dict[Path, tuple[list[Any], Watch]] = {}
        self.opened: set[int] = set()  # the codes of the objects that a change may reach into

    def watches(self) -> Watches:
        """Those for the value, once it has been stored."""
        return {path: watch_over(items, known) for path, (items, known) in self._long.items()}

    def change(self, shadow: Any, value: Any, path: Path = ()) -> Change | None:
        kind, cls = type(shadow), type(value)
        if len(path) < _LEVELS:
            if cls is kind is list:
                return self._of_list(shadow, value, path)
            if cls is kind is dict and has_findable_keys(value):
                return self._of_dict(shadow, value, path)
            if cls is kind is str and _SHORT_TEXT < len(shadow) < len(value) and value.startswith(shadow):
                return [APPEND, len(shadow), value[len(shadow) :]]
            if kind is Parts and cls is shadow.cls and value is not shadow.frozen and _opens(shadow, value):
                return self._of_object(shadow, value, path)
        return None if same(shadow, value) else [REPLACE, None, value]

    def _untouched(self, items: list[Any], path: Path) -> dict[int, int]:
        """The start and the end of each stretch that needs no look."""
        known = untouched(self._watches.get(path, {}), items)
        self._long[path] = items, known
        return {start: start + len(block.items) for start, block in known.items()}

    def _of_list(self, old: list[Any], new: list[Any], path: Path) -> Change | None:
        sure = self._untouched(new, path) if is_watched(old) else {}
        start = _leading(sure)
        start += common_prefix(old[start:], new[start:]) if start else common_prefix(old, new)
        if start == len(old):
            return [APPEND, start, new[start:]] if len(new) > start else None
        tail = 0 if max(sure, default=0) > start else common_prefix(old[start:][::-1], new[start:][::-1])
        old_end, new_end = len(old) - tail, len(new) - tail
        # Among a few items, as in a tuple, a small one that seems to have moved must not cost a large one.
        by_large = len(old) <= LONG and any(map(_is_worth_opening, old))
        splices, edits, i, j = [], [], start, start
        while i < old_end or j < new_end:
            next_i, next_j = _next_match(old, new, i, j, old_end, new_end, by_large)
            pairs = zip(range(i, next_i), range(j, next_j), strict=False)
            for a, b, change in [*self._edits(old, new, pairs, path), (next_i, next_j, None)]:
                if a > i or b > j:
                    splices.append([i, a, new[j:b]])
                if change:
                    edits.append([b, change])
                i, j = a + 1, b + 1
            i, j = next_i, next_j
            while i < old_end and j < new_end and (old[i] is new[j] or same(old[i], new[j])):
                i, j = (sure[i], sure[i]) if i == j and i in sure else (i + 1, j + 1)
        if splices and splices[0][:2] == [0, len(old)]:
            return [REPLACE, None, new]
        splice = [SPLICE, len(old), splices[::-1]]
        return [ITEMS, splice, edits] if edits else splice

    def _edits(
        self, old: list[Any], new: list[Any], pairs: Iterable[tuple[int, int]], path: Path
    ) -> Iterator[tuple[int, int, Change]]:
        """Of these pairs of positions, those where the change is better than storing the new item."""
        misses = 0
        for i, j in pairs:
            if _is_worth_opening(old[i]):
                change = self.change(old[i], new[j], (*path, i if i == j else object()))  # no watch moves
                if change and _spares_much(old[i], change):
                    yield i, j, change
                elif (misses := misses + 1) == _MISSES:
                    return

    def _of_dict(self, old: dict[Any, Any], new: dict[Any, Any], path: Path) -> Change | None:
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
        start = _leading(self._untouched(list(new.values()), path)) if kept > LONG and not removed else 0
        entries = []
        for position, (key, item) in enumerate(islice(new.items(), start, None), start):
            if position >= kept:
                entries.append([key, [REPLACE, None, item]])
            elif old[key] is not item and (change := self.change(old[key], item, (*path, key))):
                entries.append([key, change])
        return [ENTRIES, removed, entries] if removed or entries else None

    def _of_object(self, shadow: Parts, value: Any, path: Path) -> Change | None:
        form = shadow.form
        try:
            change = (
                _of_set(shadow, value)
                if form.unordered
                else self._of_list(shadow.parts, form.split(value), path)
            )
        except (Refusal, RecursionError):  # encoding the value will say what is wrong with it
            return [REPLACE, None, value]
        if change is None:
            return None
        if not _spares_much(shadow.parts, change):
            return [REPLACE, None, value]
        self.opened.add(form.code)
        return change if form.unordered else [PARTS, None, change]


def is_watched(shadows: list[Any]) -> bool:
    """A conversation is not: its shadows are quick to compare as they are."""
    return len(shadows) > LONG and type(shadows[0]) is not tuple


def _is_worth_opening(shadow: Any) -> bool:
    return type(shadow) is not tuple and is_large([shadow])  # a message is stored whole


def _leading(stretches: dict[int, int]) -> int:
    end = 0
    while end in stretches:
        end = stretches[end]
    return end


def _opens(shadow: Parts, value: Any) -> bool:
    """Whether the object is worth looking into, and is stored as the same kind of parts as before."""
    if not shadow.form.container or shadow.cls in KIND_OF_CLASS:  # a message has two forms
        return False
    return is_large(shadow.parts) and not (shadow.cls is dict and has_findable_keys(value))


def _of_set(shadow: Parts, value: Any) -> Change | None:
    lost, gained = members_changed(shadow, value)
    removed = [member.frozen if type(member) is Parts else member for member in lost]
    if len(removed) == len(shadow.parts) or not all(map(is_findable, removed)):
        return [REPLACE, None, value]
    return [MEMBERS, removed, gained] if removed or gained else None


def _next_match(
    old: list[Any], new: list[Any], i: int, j: int, old_end: int, new_end: int, by_large: bool
) -> tuple[int, int]:
    """Where the lists agree again. The search takes time in proportion to what it skips."""
    if i < old_end and j < new_end:
        for far in range(1, max(old_end - i, new_end - j)):
            # Items were removed, inserted, edited, or removed in favour of one or two (a summary).
            for dropped, added in ((far, 0), (0, far), (far, far), (far, 1), (far, 2)):
                a, b = i + dropped, j + added
                if (
                    a < old_end
                    and b < new_end
                    and same(old[a], new[b])
                    and (dropped == added or not by_large or is_large([old[a]]))
                ):
                    return a, b
    return old_end, new_end


def _spares_much(shadow: Any, change: Change) -> bool:
    """Whether much of the old value is part of the new one."""
    action, detail, content = change
    if action == SPLICE:
        left = shadow.copy()
        for start, stop, _ in content:
            del left[start:stop]
        return is_large(left)
    if action == ENTRIES:
        touched = {*detail, *(key for key, _ in content)}
        return is_large([shadow_of(key), item] for key, item in shadow.items() if key not in touched) or any(
            inner[0] != REPLACE and _spares_much(shadow[key], inner) for key, inner in content
        )
    return bool(action != REPLACE and is_large([shadow]))


def advance(shadow: Any, change: Change, value: Any) -> tuple[Any, int]:
    """The shadow of `value`, which `change` leads to, and about how many bytes it has grown by."""
    action, detail, content = change
    if action == REPLACE:
        new = shadow_of(value)
        return new, weight(new) - weight(shadow)
    if action == APPEND:
        added = shadow_of(content)
        return value if type(value) is str else shadow + added, weight(added) - 1
    if action == PARTS:
        parts, growth = advance(shadow.parts, content, shadow.form.split(value))
        return Parts(value, parts), growth
    if action == MEMBERS:
        return Parts(value), weight(shadow_of(content)) - weight(shadow_of(detail))
    if action == ITEMS:
        new, growth = advance(shadow, detail, value)
        for position, inner in content:
            new[position], grown = advance(new[position], inner, value[position])
            growth += grown
        return new, growth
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
