"""A streamed reply of OpenAI's or Anthropic's API as a short list of events, with its tokens joined."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

Event = list[Any]  # its name or None, and its data

_DONE = "[DONE]"
_LAST = ("message_stop", "response.completed", "response.incomplete")
_GROWING = {"delta", "content", "text", "arguments", "partial_json", "thinking", "refusal"}
_GROWING |= {"reasoning", "reasoning_content"}
_OF_ONE_EVENT = ("obfuscation", "sequence_number", "created")


class EventLog:
    def __init__(self) -> None:
        self.events: list[Event] = []
        self._rest = b""
        self._name: str | None = None
        self._data: list[bytes] = []
        self._is_over = self._has_finished = False

    def is_completed_by(self, data: bytes | None) -> bool:
        """True once, when the whole reply has come with no error. None is the end of the response."""
        *lines, self._rest = (self._rest + (b"\n\n" if data is None else data)).split(b"\n")
        for line in lines:
            field, _, value = line.removesuffix(b"\r").partition(b":")
            if field == b"event":
                self._name = value.strip().decode(errors="replace")
            elif field == b"data":
                self._data.append(value.strip())
            elif not line.strip() and self._data and not self._is_over and self._is_last():
                self._is_over = True
                return True
        return data is None and self._has_finished and not self._is_over  # not every server says [DONE]

    def _is_last(self) -> bool:
        name, text, self._name, self._data = self._name, b"\n".join(self._data), None, []
        if text == _DONE.encode():
            self.events.append([name, _DONE])
            return self._has_finished
        try:
            data = json.loads(text)
            self._has_finished |= any(choice.get("finish_reason") for choice in data.get("choices") or ())
        except (ValueError, AttributeError):
            data = {"error": True}
        if data.get("error") or data.get("type") == "error":
            self._is_over = True
            return False
        before = self.events[-1] if self.events else None
        if before and before[0] == name and (joined := _joined(before[1], data, False)) is not _APART:
            before[1] = joined
        elif name != "ping":
            self.events.append([name, data])
        return data.get("type") in _LAST


_APART: Any = object()


def _joined(old: Any, new: Any, in_delta: bool, name: str = "") -> Any:
    """Two events as one, if they differ only in the text that they add."""
    if type(old) is str and type(new) is str and in_delta and name in _GROWING:
        return old + new
    if type(old) is dict and type(new) is dict and old.keys() == new.keys():
        parts = {key: _joined(old[key], new[key], in_delta or key == "delta", key) for key in old}
        return _APART if any(part is _APART for part in parts.values()) else parts
    if type(old) is list and type(new) is list and len(old) == len(new) == 1:
        adds_up = name in ("choices", "tool_calls")
        item = _joined(old[0], new[0], in_delta) if adds_up else _APART
        return _APART if item is _APART else [item]
    is_more_text = bool(old) and name in ("text", "logprobs")
    return new if name in _OF_ONE_EVENT or (old == new and not is_more_text) else _APART


def as_stream(events: Sequence[Event]) -> bytes:
    lines = (
        (f"event: {name}\n" if name else "") + f"data: {data if data == _DONE else json.dumps(data)}\n\n"
        for name, data in events
    )
    return "".join(lines).encode()


def summary_of(events: Sequence[Event]) -> dict[str, Any]:
    """The model and the usage, as a whole reply would have them."""
    summary: dict[str, Any] = {}
    usage: dict[str, Any] = {}
    for _, data in events:
        if data != _DONE:
            part = data.get("response") or data.get("message") or data
            usage |= {name: count for name, count in (part.get("usage") or {}).items() if count is not None}
            summary |= part
    return summary | {"usage": usage or None}
