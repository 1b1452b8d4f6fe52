"""A conversation as state. LangChain's message classes are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter, is_
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, overload

from typing_extensions import TypedDict

from rotonda._base.context import current_task
from rotonda.graph._messages import as_messages, give_ids, is_removal, langchain_messages

__all__ = ["REMOVE_ALL_MESSAGES", "MessagesState", "add_messages", "push_message"]

REMOVE_ALL_MESSAGES: Final = "__remove_all__"
"""As the id of a `RemoveMessage`, drops every message before it."""


if TYPE_CHECKING:
    from langchain_core.messages import BaseMessage, MessageLikeRepresentation

    Messages = Sequence[MessageLikeRepresentation] | MessageLikeRepresentation
    Format = Literal["langchain-openai"] | None

_id_of, _type_of = attrgetter("id"), attrgetter("type")


@overload
def add_messages(left: Messages, right: Messages, *, format: Format = None) -> list[BaseMessage]: ...
@overload
def add_messages(*, format: Format = None) -> Callable[[Messages, Messages], list[BaseMessage]]: ...
def add_messages(left: Any = None, right: Any = None, *, format: Any = None) -> Any:
    """The reducer of a conversation: a new list, with `right` merged into `left` by message id.

    A message with a new id is appended, one with a known id takes that message's place, and a
    `RemoveMessage` deletes. Strings, `(role, content)` pairs, dicts and chunks become messages, and
    a message without an id is given one.

    `format="langchain-openai"` rewrites the contents in OpenAI's block format. Called with that
    alone, the function returns a reducer that uses it.
    """
    if format and format != "langchain-openai":
        raise ValueError(f"Unrecognized format={format!r} for add_messages. Use 'langchain-openai' or None.")
    if left is None and right is None:
        return partial(add_messages, format=format)
    if left is None or right is None:
        raise ValueError(
            "Must specify non-null arguments for both 'left' and 'right' of add_messages, but "
            f"{'left' if left is None else 'right'!r} is None. For no messages, write []."
        )
    merged = _merge(as_messages(left), as_messages(right))
    return [part for message in merged for part in _in_openai_format(message)] if format else merged


class MessagesState(TypedDict):
    # Subclass it to add keys. A docstring here would show in the JSON schema of users' graphs.
    messages: Annotated[list[langchain_messages.AnyMessage], add_messages]


def push_message(message: MessageLikeRepresentation, *, state_key: str | None = "messages") -> BaseMessage:
    """From a node, put `message` on the `messages` stream now, and write it to `state_key` unless None."""
    task = current_task("push_message()")
    [pushed] = langchain_messages.convert_to_messages([message])
    if pushed.id is None:
        raise ValueError(
            "Message ID is required by push_message(), so that a reader of the stream can match the "
            "message with the one in the state. Give it an id."
        )
    task.push_message(pushed, state_key)
    return pushed


def _merge(old: list[BaseMessage], new: list[BaseMessage]) -> list[BaseMessage]:
    give_ids(new)
    if "remove" not in map(_type_of, new):
        if len(new) >= len(old) and all(map(is_, old, new)):  # as a subgraph hands it back
            new = new[len(old) :]
        new_ids = {None, *map(_id_of, new)}  # with None, the one pass over `old` also notices a missing id
        if len(new_ids) > len(new) and new_ids.isdisjoint(map(_id_of, old)):
            return old + new
    for index in reversed(range(len(new))):
        if is_removal(new[index]) and new[index].id == REMOVE_ALL_MESSAGES:
            return _merge_by_id([], new[index + 1 :], were_cleared=True)
    give_ids(old)
    return _merge_by_id(old, new)


def _merge_by_id(
    old: list[BaseMessage], new: list[BaseMessage], were_cleared: bool = False
) -> list[BaseMessage]:
    merged = old.copy()
    places = {message.id: place for place, message in enumerate(old)}
    removed = set()
    for message in new:
        place = places.get(message.id)
        if is_removal(message):
            if place is None and not were_cleared:
                raise ValueError(
                    f"Attempting to delete a message with an ID that doesn't exist ({message.id!r}). "
                    "Take the id of a RemoveMessage from a message that is in the state."
                )
            removed.add(message.id)
        elif place is None:
            places[message.id] = len(merged)
            merged.append(message)
            removed.discard(message.id)
        else:
            merged[place] = message
            removed.discard(message.id)
    return [message for message in merged if message.id not in removed] if removed else merged


def _in_openai_format(message: BaseMessage) -> list[BaseMessage]:
    """One message can become several, since each tool result is a message of its own there."""
    converted = langchain_messages.convert_to_openai_messages([message])
    parts = langchain_messages.convert_to_messages(converted)
    if parts and parts[0].type == message.type:
        # Only these change with the format. Status, artifact, usage and the rest stay as they are.
        changed = {
            name: getattr(parts[0], name) for name in ("content", "tool_calls") if hasattr(message, name)
        }
        parts[0] = message.model_copy(update=changed)
    elif parts:
        parts[0].additional_kwargs |= message.additional_kwargs
        parts[0].response_metadata |= message.response_metadata
    failed = [b.get("tool_use_id") for b in message.content if isinstance(b, dict) and b.get("is_error")]
    for number, part in enumerate(parts):
        if isinstance(part, langchain_messages.ToolMessage) and part.tool_call_id in failed:
            part.status = "error"
        # Ids that stay the same keep a later replacement or removal working.
        part.id = f"{message.id}-{number}" if number else message.id
    return [message] if parts == [message] else parts
