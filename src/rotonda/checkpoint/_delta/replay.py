"""Applying stored changes to the whole value that they follow."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from msgspec import Raw
from msgspec.msgpack import Decoder

from rotonda._codec import Closed, damaged, decode, decode_closed, decode_each, encode, form_of
from rotonda.checkpoint._delta.changes import APPEND, ENTRIES, ITEMS, MEMBERS, PARTS, REPLACE, SPLICE
from rotonda.errors import UnloadableValueError

# How a piece starts: as an array of four, or of five if its change reaches into an object.
PLAIN, OPENING = b"\x94", b"\x95"
_OUTLINE = Decoder(tuple[Raw, int, Raw, Raw])


def rebuild(pieces: Sequence[bytes], **decode_options: Any) -> Any:
    """The value that a whole piece and the changes after it, oldest first, add up to."""
    return replay(pieces, decode_options)[0]


def is_appending(piece: bytes, items: bytes) -> bool:
    """Whether all that a piece does is to add the encoded `items` at the end of a list or a text."""
    if not (piece.startswith(PLAIN) and piece.endswith(items)):
        return False
    _, action, _, content = _OUTLINE.decode(piece)
    return action == APPEND and len(content) == len(items)


def replay(pieces: Sequence[bytes], options: dict[str, Any]) -> tuple[Any, int]:
    """The value, and about how many bytes it would take as a whole."""
    if len(pieces) == 1:
        return decode(pieces[0], **options), len(pieces[0])
    allowed = options.get("allowed")
    if OPENING not in {piece[:1] for piece in pieces[1:]}:
        with suppress(UnloadableValueError):  # it may be for a part that was replaced since
            return _Replay(allowed).run(decode_each(pieces, **options))
    # The changes apply to objects as they were stored, whatever has become of their classes.
    value, size = _Replay(allowed).run(decode_closed(pieces, allowed))
    return decode(encode(value), **options), size


class _Text:
    """A string that is being appended to, joined at the end so that the work stays linear."""

    def __init__(self, start: str) -> None:
        self.parts = [start]
        self.length = len(start)

    def __len__(self) -> int:
        return self.length


class _Replay:
    def __init__(self, allowed: frozenset[str] | None) -> None:
        self._allowed = allowed
        self._with_texts: dict[int, Any] = {}  # the lists and dicts that a _Text was put in
        self._opened: dict[Closed, Any] = {}  # the parts of objects, outer ones first

    def run(self, decoded: list[Any]) -> tuple[Any, int]:
        try:
            value, size = decoded[0], 0
            root = [value]
            for piece in decoded[1:]:
                size, action, detail, content = piece if len(piece) == 4 else piece[:-1]
                if action == APPEND and type(value) is type(content) is list and len(value) == detail:
                    value += content  # by far the most common piece
                else:
                    self._apply(root, 0, action, detail, content)
                    value = root[0]
            self._finish()
            return root[0], int.__index__(size)
        except Exception as error:
            raise damaged(error) from error

    def _finish(self) -> None:
        for holder in self._with_texts.values():
            for key, item in holder.items() if type(holder) is dict else enumerate(holder):
                if type(item) is _Text:
                    holder[key] = "".join(item.parts)
        for closed, parts in reversed(self._opened.items()):
            closed.data = encode(list(parts))

    def _apply(self, holder: Any, key: Any, action: int, detail: Any, content: Any) -> None:
        if action == REPLACE:
            holder[key] = content
            return
        target = holder[key]
        cls = type(target)
        if action == ENTRIES and cls is dict:
            for removed in list.copy(detail):
                del target[removed]
            for inner_key, change in list.copy(content):
                self._apply(target, inner_key, *change)
        elif action == ITEMS and cls is list:
            self._apply(holder, key, *detail)
            for position, change in list.copy(content):
                self._apply(target, position, *change)
        elif action == PARTS:
            self._apply([self._open(holder, key, list)], 0, *content)
        elif action == MEMBERS:
            members = self._open(holder, key, set)
            for removed in list.copy(detail):
                members.remove(removed)
            members.update(list.copy(content))
        elif len(target) != detail:
            raise ValueError("a change does not follow from the value before it")
        elif action == APPEND and cls is type(content) is list:
            target += content
        elif action == APPEND and cls in (str, _Text) and type(content) is str:
            if cls is str:
                target = holder[key] = _Text(target)
                self._with_texts[id(holder)] = holder
            target.parts.append(content)
            target.length += len(content)
        elif action == SPLICE and cls is list:
            for start, stop, items in list.copy(content):
                if not 0 <= start <= stop <= len(target):
                    raise ValueError("a splice lies outside its list")
                target[start:stop] = list.copy(items)
        else:
            raise ValueError("a change does not fit the type of its value")

    def _open(self, holder: Any, key: Any, collect: type) -> Any:
        """The parts of the object that lies there, to be changed in place."""
        target = holder[key]
        if type(target) in (tuple, dict):
            form = form_of(target)
            holder[key] = Closed(form.code, b"")
            self._opened[holder[key]] = form.split(target)
        elif target not in self._opened:
            self._opened[target] = collect(list.copy(decode_closed([target.data], self._allowed)[0]))
        return self._opened[holder[key]]
