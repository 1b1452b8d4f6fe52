"""Deciding what to store for one state key.

The whole value is written again when reading its changes would cost over twice as much.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rotonda._codec import MAX_BYTES, RECORD, encode
from rotonda.checkpoint._delta.changes import REPLACE, Change, Comparison, Watches, advance, is_watched
from rotonda.checkpoint._delta.collector import without_collecting
from rotonda.checkpoint._delta.replay import OPENING, PLAIN, replay
from rotonda.checkpoint._delta.shadow import same, shadow_of, value_of
from rotonda.checkpoint._delta.watch import watch_over
from rotonda.errors import SerializationError, UnloadableValueError

SMALL = 64  # bytes; up to here a value is always stored whole
PIECE_COST = 48  # what fetching and applying one more piece costs, in bytes of a whole value

_NOTHING: Any = object()
_UNWATCHED: Watches = {}
_SIMPLE = frozenset({type(None), bool, int})


class Tracker:
    """Follows one state key, and says what must be stored each time it may have changed."""

    __slots__ = ("_adapted", "_cost", "_shadow", "_size", "_watches")

    def __init__(self) -> None:
        self._shadow = _NOTHING
        self._size = 0  # of the value as a whole piece; an estimate after a change
        self._cost = 0  # of reading the pieces so far
        # Loading fitted an object to a changed class, so its parts are not those stored.
        self._adapted = False
        self._watches = _UNWATCHED

    @classmethod
    def load(cls, pieces: Sequence[bytes], **decode_options: Any) -> tuple[Any, Tracker]:
        """The value that `pieces` add up to, and a tracker that continues them."""
        tracker = cls()
        try:
            value, tracker._size = replay(pieces, {**decode_options, "unadapted": True})
        except UnloadableValueError:
            value, tracker._size = replay(pieces, decode_options)
            tracker._adapted = True
        tracker._shadow = shadow_of(value)
        tracker._watch(value)
        tracker._cost = sum(map(len, pieces)) + PIECE_COST * (len(pieces) - 1)
        return value, tracker

    @property
    def size(self) -> int:
        return self._size

    def reload(self) -> tuple[Any, Tracker] | None:
        """What `load` would give, without the pieces, if the value holds only plain data and messages."""
        try:
            value, twin = without_collecting(value_of, self._shadow), self.detached()
        except LookupError:
            return None
        twin._watch(value)
        return value, twin

    def _watch(self, value: Any) -> None:
        if type(value) is list and is_watched(self._shadow):
            self._watches = {(): watch_over(value, {})}

    def copy(self) -> Tracker:
        """An independent tracker at the same point, in constant time."""
        twin = self.detached()
        twin._watches = self._watches
        return twin

    def detached(self) -> Tracker:
        """A copy that keeps none of the value's own objects alive."""
        twin = Tracker()
        twin._shadow, twin._size, twin._cost, twin._adapted = (
            self._shadow,
            self._size,
            self._cost,
            self._adapted,
        )
        return twin

    def update(self, value: Any) -> tuple[bool, bytes] | None:
        """None if `value` is what was last stored, else whether the piece to store is whole, and the piece.

        A piece that only appends ends with `encode(the new items)`. After an error the tracker is as before.
        """
        shadow = self._shadow
        if value is shadow:
            return None
        if type(value) in _SIMPLE:
            if type(shadow) is type(value) and shadow == value:
                return None
            return self._restart(encode(value), value)
        if shadow is _NOTHING:
            return self._restart(encode(value), shadow_of(value))
        comparison = Comparison(self._watches)
        change = comparison.change(shadow, value)
        if change and (change[0] == REPLACE or (self._adapted and RECORD in comparison.opened)):
            return self._restart(encode(value), shadow_of(value))
        stored = self._extend(change, value, bool(comparison.opened)) if change else None
        self._watches = comparison.watches()
        return stored

    def if_holding(self, value: Any) -> Tracker | None:
        """A tracker that has just stored `value` whole, if that is what this one stored last. Nothing is encoded."""
        if self._adapted or not same(self._shadow, value):
            return None
        twin = self.detached()
        twin._cost = twin._size
        return twin

    def branch(self, value: Any, size: int) -> bytes | None:
        """The piece that leads from here to `value`, of `size` bytes, if that saves much. Empty for no change."""
        if self._adapted or not size / 2 <= self._size <= size * 2:
            return None
        twin = self.copy()
        twin._cost = 0
        is_whole, piece = twin.update(value) or (False, b"")
        return None if is_whole or len(piece) > size / 2 else piece

    def _extend(self, change: Change, value: Any, opens: bool) -> tuple[bool, bytes]:
        whole = encode(value) if self._size <= SMALL else None
        if whole and len(whole) <= SMALL:
            return self._restart(whole, shadow_of(value))
        try:
            body = encode(change)
        except SerializationError:  # have the error show the path in the value, not in the change
            return self._restart(encode(value), shadow_of(value))
        shadow, growth = advance(self._shadow, change, value)
        size, cost = self._size + growth, self._cost + len(body) + PIECE_COST
        # The size is an estimate, so measure before acting on it.
        if cost > 2 * size or 2 * len(body) > size or not 4 * SMALL < size < MAX_BYTES:
            whole = whole or encode(value)
            size = len(whole)
            if cost > 2 * size or len(body) >= size or size <= SMALL:
                return self._restart(whole, shadow)
        piece = encode(size) + body[1:]
        piece = OPENING + piece + encode(True) if opens else PLAIN + piece  # [size, *change], and the mark
        self._shadow, self._size, self._cost = shadow, size, self._cost + len(piece) + PIECE_COST
        return False, piece

    def _restart(self, whole: bytes, shadow: Any) -> tuple[bool, bytes]:
        self._shadow, self._adapted, self._watches = shadow, False, _UNWATCHED
        self._size = self._cost = len(whole)
        return True, whole
