"""Proof, at the speed of C, that the items of a long list are the objects that were stored, and untouched.

Comparing a small dict with its shadow takes a microsecond, at every step and for every item. A `Block`
instead remembers which objects each container among its items refers to, and compares their addresses.
It can only say "untouched" or "look again": the shadow has the last word.
"""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from itertools import chain, compress
from operator import add, gt
from typing import Any, NamedTuple, TypeAlias

from rotonda._codec import SCALARS, Holding, holding_of

LONG = 16  # items; fewer are compared as quickly one by one
_BLOCK = 256  # items: what is looked at again when one of them has changed
_FEW = 8  # new items at the end wait until there are this many
_FENCE = (object(),)  # between two containers, so that an item which moves from one to the next is seen


class Block(NamedTuple):
    """Some neighbouring items, as they were when they were stored."""

    items: tuple[Any, ...]
    containers: tuple[Any, ...]  # every one that the items consist of
    contents: tuple[Any, ...]  # what those referred to; kept alive, so that no other object gets its address
    item_addresses: bytes
    content_addresses: bytes
    dicts: list[dict[Any, Any]]
    lengths: list[int]
    keys: list[Any]  # since the collector skips those that are strings, and may not go by their order

    def is_untouched(self, items: Sequence[Any]) -> bool:
        return (
            _addresses(items) == self.item_addresses
            and _addresses(gc.get_referents(*self.containers)) == self.content_addresses
            and list(map(len, self.dicts)) == self.lengths
            and _keys(self.dicts) == self.keys
        )


Watch: TypeAlias = Mapping[int, Block]  # by the position of the first item


def untouched(watch: Watch, items: Sequence[Any]) -> Watch:
    return {at: block for at, block in watch.items() if block.is_untouched(items[at : at + len(block.items)])}


def watch_over(items: Sequence[Any], known: Watch) -> Watch:
    """Blocks for items that have just been stored or loaded. Those in `known` are still right."""
    watch: dict[int, Block] = {}
    position = last = 0
    for start in (*known, len(items)):
        while position < start and len(items) - position >= _FEW:
            some = items[position : min(position + _BLOCK, start)]
            if block := _block(some):
                before = watch.get(last)
                if before and last + len(before.items) == position and position - last + len(some) <= _BLOCK:
                    watch[last] = Block._make(map(add, before, block))
                else:
                    watch[last := position] = block
            position += len(some)
        if start in known:
            watch[last := start] = known[start]
            position = start + len(known[start].items)
    return watch


def _block(items: Sequence[Any]) -> Block | None:
    """None if something among the items can change without a change in what it refers to."""
    others: list[Any] = []
    if {*map(type, items)} == {dict} and SCALARS.issuperset(map(type, gc.get_referents(*items))):
        dicts = list(items)  # rows of plain data, which need no Python loop
    elif found := _containers(items):
        dicts, others = found
    else:
        return None
    lengths = list(map(len, dicts))
    # In some releases of Python 3.13, the values in an object's __dict__ show only as those of the object.
    hiding = compress(dicts, map(gt, lengths, map(len, map(gc.get_referents, dicts))))
    if not {id(getattr(other, "__dict__", None)) for other in others}.issuperset(map(id, hiding)):
        return None
    containers = (*dicts, *chain.from_iterable((_FENCE, other, _FENCE) for other in others))
    contents = tuple(gc.get_referents(*containers))
    addresses = _addresses(items), _addresses(contents)
    return Block(tuple(items), containers, contents, *addresses, dicts, lengths, _keys(dicts))


def _containers(level: Sequence[Any]) -> tuple[list[Any], list[Any]] | None:
    """The dicts, and the other containers, at any depth."""
    dicts: dict[int, Any] = {}
    others: dict[int, Any] = {}
    while level:
        found = []
        for value in [value for value in level if type(value) not in SCALARS]:
            holding = Holding.REFERENCES if type(value) is dict else holding_of(value)
            if holding is Holding.HIDDEN:
                return None
            seen = dicts if type(value) is dict else others
            if holding is Holding.REFERENCES and id(value) not in seen:
                seen[id(value)] = value
                found.append(value)
        level = gc.get_referents(*found)
    return list(dicts.values()), list(others.values())


def _keys(dicts: Iterable[dict[Any, Any]]) -> list[Any]:
    return list(chain.from_iterable(dicts))


def _addresses(objects: Sequence[Any]) -> bytes:
    """A tuple's own array of pointers, which is several times quicker to compare than `is` for each item."""
    array = tuple(objects)
    return _read_memory()(id(array) + tuple.__basicsize__, len(array) * tuple.__itemsize__)


@cache
def _read_memory() -> Callable[[int, int], bytes]:
    from ctypes import string_at

    return string_at
