"""Applying stored changes to the whole value that they follow."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from rotonda._codec import damaged, decode, decode_each, encode
from rotonda.checkpoint._delta.changes import APPEND, ENTRIES, REPLACE, SPLICE
from rotonda.errors import UnloadableValueError


def rebuild(pieces: Sequence[bytes], **decode_options: Any) -> Any:
    """The value that a whole piece and the changes after it, oldest first, add up to."""
    return replay(pieces, decode_options)[0]


def replay(pieces: Sequence[bytes], options: dict[str, Any]) -> tuple[Any, int]:
    """The value, and about how many bytes it would take as a whole."""
    if len(pieces) == 1:
        return decode(pieces[0], **options), len(pieces[0])
    try:
        decoded = decode_each(pieces, **options)
    except UnloadableValueError:
        # A class that only a replaced part needed must not stand in the way.
        value, size = _apply_all(decode_each(pieces, **{**options, "lenient": True}))
        return decode(encode(value), **options), size
    return _apply_all(decoded)


class _Text:
    """A string that is being appended to, joined at the end so that the work stays linear."""

    def __init__(self, start: str) -> None:
        self.parts = [start]
        self.length = len(start)

    def __len__(self) -> int:
        return self.length


def _apply_all(decoded: list[Any]) -> tuple[Any, int]:
    texts: list[tuple[dict[Any, Any], Any]] = []  # where each _Text was put
    try:
        value, size = decoded[0], 0
        root = {None: value}
        for size, action, detail, content in decoded[1:]:  # noqa: B007
            if action == APPEND and type(value) is type(content) is list and len(value) == detail:
                value += content  # by far the most common piece
            else:
                _apply(root, None, action, detail, content, texts)
                value = root[None]
        for holder, key in texts:
            if type(holder.get(key)) is _Text:
                holder[key] = "".join(holder[key].parts)
        return root[None], int.__index__(size)
    except Exception as error:
        raise damaged(error) from error


def _apply(
    holder: dict[Any, Any], key: Any, action: int, detail: Any, content: Any, texts: list[Any]
) -> None:
    if action == REPLACE:
        holder[key] = content
        return
    target = holder[key]
    cls = type(target)
    if action == ENTRIES and cls is dict:
        for removed in list.copy(detail):
            del target[removed]
        for inner_key, (inner_action, inner_detail, inner_content) in list.copy(content):
            _apply(target, inner_key, inner_action, inner_detail, inner_content, texts)
    elif len(target) != detail:
        raise ValueError("a change does not follow from the value before it")
    elif action == APPEND and cls is type(content) is list:
        target += content
    elif action == APPEND and cls in (str, _Text) and type(content) is str:
        if cls is str:
            target = holder[key] = _Text(target)
            texts.append((holder, key))
        target.parts.append(content)
        target.length += len(content)
    elif action == SPLICE and cls is list:
        for start, stop, items in list.copy(content):
            if not 0 <= start <= stop <= len(target):
                raise ValueError("a splice lies outside its list")
            target[start:stop] = list.copy(items)
    else:
        raise ValueError("a change does not fit the type of its value")
