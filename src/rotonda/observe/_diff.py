"""What differs between two states."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

from rotonda._codec import fingerprint
from rotonda._secrets import MASK, mask
from rotonda.errors import SerializationError
from rotonda.observe._history import At, History, StoredState
from rotonda.observe._json import is_wrapped_secret, labelled

Path = tuple[Any, ...]
_ABSENT: Any = object()


@dataclass(frozen=True, slots=True)
class Change:
    """One difference. `path` is a state key, then the keys, fields and list positions within it."""

    path: Path
    kind: Literal["added", "removed", "changed"]
    old: Any
    new: Any


@dataclass(frozen=True, slots=True)
class Diff:
    old: StoredState
    new: StoredState
    changes: tuple[Change, ...]


def diff(
    source: Any,
    thread_id: str,
    other_thread_id: str | None = None,
    *,
    old: At = None,
    new: At = None,
    namespace: str = "",
    reveal: bool = False,
) -> Diff:
    """Compare two checkpoints, each named by its id or its step's number.

    `new` is by default the latest, and `old` the one before it. With two threads, `old` is in the first
    and `new` in the second, and both are by default the latest.

    It goes into dicts, lists and objects. Types count, so `1` differs from `1.0`, and the order of a
    dict's keys does not.
    """
    first = History(source, thread_id, reveal)
    second = first if other_thread_id is None else History(source, other_thread_id, reveal)
    rows, stored = second.find(new, namespace)
    after, secret = second.state(rows, stored, masked=False), second.secret(stored)
    if old is not None or other_thread_id is not None:
        rows, stored = first.find(old, namespace)
        before = first.state(rows, stored, masked=False)
    elif parent := rows.get(stored.row.parent_id):
        before = first.state(rows, parent, masked=False)
    else:
        before = replace(after, values={})
    secret |= first.secret(stored)
    return Diff(
        replace(before, values=mask(before.values, secret)),
        replace(after, values=mask(after.values, secret)),
        tuple(changes(before.values, after.values, secret)),
    )


def changes(
    old: Any, new: Any, secret: Collection[str] = (), path: Path = (), *, generated_ids: bool = True
) -> Iterator[Change]:
    """The smallest parts that differ. A secret says only that it does."""
    is_secret = bool(path) and path[-1] in secret
    if old is not _ABSENT and new is not _ABSENT:
        is_same = partial(same, generated_ids=generated_ids)
        if is_same(old, new):
            return
        found = [
            change
            for name, one, other in ([] if is_secret else _paired(old, new, is_same))
            for change in changes(one, other, secret, (*path, name), generated_ids=generated_ids)
        ]
        if found or not path:
            yield from found
            return
    kind: Any = "added" if old is _ABSENT else "removed" if new is _ABSENT else "changed"
    shown = [None if side is _ABSENT else MASK if is_secret else mask(side, secret) for side in (old, new)]
    yield Change(path, kind, *shown)


def same(one: Any, other: Any, *, generated_ids: bool = True) -> bool:
    """Equal and of the same types, which `==` does not say of 1 and True, NaN or arrays.

    Without `generated_ids`, the random ids that messages are given do not count.
    """
    if type(one) is not type(other):
        return False
    if one is other or type(one) in (str, int, bool, bytes):
        return bool(one is other or one == other)
    try:
        return len({fingerprint(side, generated_ids=generated_ids) for side in (one, other)}) == 1
    except SerializationError:
        return False


def _paired(old: Any, new: Any, is_same: Callable[[Any, Any], bool]) -> list[tuple[Any, Any, Any]]:
    """The parts of two values of one kind, side by side."""
    if type(old) is not type(new):
        return []
    if type(old) in (list, tuple):
        return _aligned(old, new, is_same)
    if not isinstance(old, Mapping):
        one, other = labelled(old), labelled(new)
        if not (one and other and one[0] == other[0]) or is_wrapped_secret(one[1]):
            return []
        old, new = one[1], other[1]
    return [(name, old.get(name, _ABSENT), new.get(name, _ABSENT)) for name in {**old, **new}]


def _aligned(
    old: Sequence[Any], new: Sequence[Any], is_same: Callable[[Any, Any], bool]
) -> list[tuple[Any, Any, Any]]:
    """Skips what both begin and end with, so that one item put in or taken out is one change."""
    start, tail, shorter = 0, 0, min(len(old), len(new))
    while start < shorter and is_same(old[start], new[start]):
        start += 1
    while tail < shorter - start and is_same(old[-1 - tail], new[-1 - tail]):
        tail += 1
    old_end, new_end = len(old) - tail, len(new) - tail
    return [
        (at, old[at] if at < old_end else _ABSENT, new[at] if at < new_end else _ABSENT)
        for at in range(start, max(old_end, new_end))
    ]
