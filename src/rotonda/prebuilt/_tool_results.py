"""What tools return: checked one by one, then put together as a node's update."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import fields, is_dataclass, replace
from typing import Any

from langchain_core.messages import RemoveMessage, ToolCall, ToolMessage, convert_to_messages
from langchain_core.tools.base import TOOL_MESSAGE_BLOCK_TYPES

from rotonda._base.diagnostics import brief
from rotonda._base.printable import json_text
from rotonda.graph.message import REMOVE_ALL_MESSAGES
from rotonda.types import Command, Send

# In this module `key` is where the state keeps its messages, or None if the state is that list itself.


def checked(result: Any, call: ToolCall, key: str | None) -> Any:
    """`result`, once it is known to answer `call`. Models refuse a conversation with an unanswered call."""
    if isinstance(result, ToolMessage):
        return _sendable(result)
    if isinstance(result, Command):
        messages = _messages_in(result, call, key)
        if messages is not None and result.graph is None and not _settles(messages, call):
            reply = "[ToolMessage('done', tool_call_id=runtime.tool_call_id)]"
            raise ValueError(
                f"Expected to have a matching ToolMessage in the Command of tool {call['name']!r}, for its call "
                f"{call['id']!r}. Add one: Command(update={f'{{{key!r}: {reply}}}' if key else reply})."
            )
        return _signed(result, call, key)
    if (
        isinstance(result, list)
        and result
        and all(isinstance(part, (Command, ToolMessage)) for part in result)
    ):
        found = [
            _messages_in(part, call, key) or () if isinstance(part, Command) else [part] for part in result
        ]
        replies = sum(_answers(message, call) for messages in found for message in messages)
        if replies != 1:
            raise ValueError(
                f"Tool {call['name']!r} returned a list with {replies} replies to its call {call['id']!r}; "
                "expected exactly one terminating ToolMessage, by itself or in a Command's update."
            )
        return [_signed(part, call, key) if isinstance(part, Command) else _sendable(part) for part in result]
    raise TypeError(
        f"Tool {call['name']!r} returned unexpected type: {brief(result)}. "
        + (
            "Give its call an id."
            if call["id"] is None
            else "Return a ToolMessage, a Command or a plain value."
        )
    )


def combined(results: Sequence[Any], key: str | None) -> Any:
    parts = [part for result in results for part in (result if isinstance(result, list) else [result])]
    if not any(isinstance(part, Command) for part in parts):
        return {key: parts} if key else parts
    fan_outs = [part for part in parts if _fans_out_in_parent(part)]
    updates = [
        part if isinstance(part, Command) else {key: [part]} if key else [part]
        for part in parts
        if not _fans_out_in_parent(part)
    ]
    if len(fan_outs) < 2:
        return updates + fan_outs
    # Programs that call a ToolNode themselves expect hand-offs to several agents as one Command.
    sends = [send for command in fan_outs for send in command.goto]
    writes = [write for command in fan_outs for write in _pairs(command.update)]
    return [*updates, Command(graph=Command.PARENT, goto=sends, update=writes or None)]


def _fans_out_in_parent(part: Any) -> bool:
    return (
        isinstance(part, Command)
        and part.graph == Command.PARENT
        and isinstance(part.goto, list)
        and all(isinstance(target, Send) for target in part.goto)
    )


def _pairs(update: Any) -> list[tuple[str, Any]]:
    if is_dataclass(update):
        return [(field.name, getattr(update, field.name)) for field in fields(update)]
    return list(update.items() if isinstance(update, Mapping) else update or ())


def _sendable(message: ToolMessage) -> ToolMessage:
    """Providers take text or content blocks. Any other list goes as JSON."""
    content = message.content
    if isinstance(content, str) or all(
        isinstance(block, dict) and block.get("type") in TOOL_MESSAGE_BLOCK_TYPES for block in content
    ):
        return message
    return message.model_copy(update={"content": json_text(content)})


def _messages_in(command: Command[Any], call: ToolCall, key: str | None) -> list[Any] | None:
    """None if the update is of a kind that cannot be looked into."""
    update = command.update
    if not isinstance(update, (dict, list)):
        return None
    if isinstance(update, dict) != bool(key):
        raise ValueError(
            f"Tool {call['name']!r} gave {brief(update)} as Command.update, which does not fit this state. "
            + (f"Give a dict, as in {{{key!r}: [...]}}." if key else "Give a list of messages.")
        )
    messages = update.get(key, []) if isinstance(update, dict) else update
    messages = getattr(messages, "value", messages)  # an Overwrite
    return convert_to_messages(messages if isinstance(messages, (list, tuple)) else [messages])


def _answers(message: Any, call: ToolCall) -> bool:
    return isinstance(message, ToolMessage) and message.tool_call_id == call["id"]


def _settles(messages: list[Any], call: ToolCall) -> bool:
    """Whether the messages answer the call, or take it away with all the rest."""
    return any(
        _answers(message, call) or (isinstance(message, RemoveMessage) and message.id == REMOVE_ALL_MESSAGES)
        for message in messages
    )


def _signed(command: Command[Any], call: ToolCall, key: str | None) -> Command[Any]:
    """The command, with the tool's name on its reply."""
    update = command.update
    messages = update.get(key) if isinstance(update, dict) else update
    if not isinstance(messages, list):
        return command
    named = [m.model_copy(update={"name": call["name"]}) if _answers(m, call) else m for m in messages]
    return replace(command, update={**update, key: named} if key else named)
