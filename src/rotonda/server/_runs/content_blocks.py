"""A model's message as the thread protocol's `messages` events: a start, blocks that grow, and a finish."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

Json = dict[str, Any]

# The field of a block that grows, and the type of its deltas.
_GROWING = {
    "text": ("text", "text-delta"),
    "reasoning": ("reasoning", "reasoning-delta"),
    "tool_call_chunk": ("args", "tool-call-delta"),
    "server_tool_call_chunk": ("args", "tool-call-delta"),
}


class StreamedMessage:
    def __init__(self, id: str) -> None:
        self._id = id
        self._blocks: list[tuple[Json, list[str]]] = []  # each as it began, and the pieces that it grew by
        self._places: dict[tuple[str, Any], int] = {}
        self._usage: Any = None

    def start(self) -> Json:
        return {"event": "message-start", "role": "ai", "id": self._id}

    def add(self, message: Any) -> Iterator[Json]:
        """A chunk, or a whole message."""
        from langchain_core.messages.ai import add_usage

        if message.usage_metadata:
            self._usage = add_usage(self._usage, message.usage_metadata)
        blocks = message.content_blocks
        if calls := getattr(message, "tool_call_chunks", None):  # their content may hold guesses at the calls
            blocks = [block for block in blocks if "tool_call" not in block["type"]] + calls
        for block in blocks:
            yield from self._add(dict(block))

    def finish(self) -> Iterator[Json]:
        for index, (block, pieces) in enumerate(self._blocks):
            yield {"event": "content-block-finish", "index": index, "content": _whole(block, pieces)}
        yield {"event": "message-finish", **({"usage": self._usage} if self._usage else {})}

    def _add(self, block: Json) -> Iterator[Json]:
        field, delta = _GROWING.get(block["type"], ("", ""))
        piece, place = block.get(field), (block["type"], block.pop("index", None))
        is_another_call = field == "args" and place[1] is None and block.get("id")
        if not field or is_another_call or place not in self._places:
            self._places[place] = len(self._blocks)
            self._blocks.append((block := {**block, field: ""} if field else block, []))
            yield {"event": "content-block-start", "index": self._places[place], "content": block}
        begun, pieces = self._blocks[index := self._places[place]]
        begun.update(
            (name, value) for name, value in block.items() if value and not begun.get(name) and name != field
        )
        if piece:
            pieces.append(piece)
            yield {"event": "content-block-delta", "index": index, "delta": {"type": delta, field: piece}}


def _whole(block: Json, pieces: list[str]) -> Json:
    if block["type"] not in _GROWING:
        return block
    field, text = _GROWING[block["type"]][0], "".join(pieces)
    if field != "args":
        return {**block, field: text}
    try:
        if isinstance(arguments := json.loads(text or "{}"), dict):
            return {**block, "type": block["type"].removesuffix("_chunk"), "args": arguments}
    except (ValueError, RecursionError):
        pass
    return {
        **block,
        "type": "invalid_tool_call",
        "args": text,
        "error": "The arguments are not a JSON object.",
    }
