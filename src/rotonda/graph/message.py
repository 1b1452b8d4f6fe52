"""A conversation as state. LangChain's message classes are imported on first use."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Annotated, Any, Final, Literal, overload

from typing_extensions import TypedDict

from rotonda._context import current_task
from rotonda._optional import require

__all__ = ["REMOVE_ALL_MESSAGES", "MessagesState", "add_messages", "push_message"]

REMOVE_ALL_MESSAGES: Final = "__remove_all__"
"""As the id of a `RemoveMessage`, drops every message before it."""


class _LangChainMessages:
    """Stands for `langchain_core.messages`, so that a type hint can name its classes before the import."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that inspect this module must not set off the import
            raise AttributeError(name)
        value = getattr(require("langchain_core.messages", "langchain", "A list of messages"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import langchain_core.messages as _messages
    from langchain_core.messages import BaseMessage, MessageLikeRepresentation

    Messages = Sequence[MessageLikeRepresentation] | MessageLikeRepresentation
    Format = Literal["langchain-openai"] | None
else:
    _messages = _LangChainMessages()

_id_of = attrgetter("id")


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
    merged = _merge(_as_messages(left), _as_messages(right))
    return [part for message in merged for part in _in_openai_format(message)] if format else merged


class MessagesState(TypedDict):
    # Subclass it to add keys. A docstring here would show in the JSON schema of users' graphs.
    messages: Annotated[list[_messages.AnyMessage], add_messages]


def push_message(message: MessageLikeRepresentation, *, state_key: str | None = "messages") -> BaseMessage:
    """From a node, put `message` on the `messages` stream now, and write it to `state_key` unless None."""
    task = current_task("push_message()")
    [pushed] = _messages.convert_to_messages([message])
    if pushed.id is None:
        raise ValueError(
            "Message ID is required by push_message(), so that a reader of the stream can match the "
            "message with the one in the state. Give it an id."
        )
    task.push_message(pushed, state_key)
    return pushed


def _as_messages(value: Any) -> list[BaseMessage]:
    """`value` as whole messages. A list of those comes back itself, so do not change the result."""
    items = value if isinstance(value, list) else [value]
    for kind in set(map(type, items)):
        # Not issubclass(): pydantic's metaclass makes that slow.
        if _messages.BaseMessage not in kind.__mro__ or _messages.BaseMessageChunk in kind.__mro__:
            return list(map(_messages.message_chunk_to_message, _messages.convert_to_messages(items)))
    return items


def _merge(old: list[BaseMessage], new: list[BaseMessage]) -> list[BaseMessage]:
    _give_ids(new)
    new_ids = {None, *map(_id_of, new)}  # with None, the one pass over `old` also notices a missing id
    if len(new_ids) > len(new) and not any(map(_is_removal, new)) and new_ids.isdisjoint(map(_id_of, old)):
        return old + new
    for index in reversed(range(len(new))):
        if _is_removal(new[index]) and new[index].id == REMOVE_ALL_MESSAGES:
            rest = new[index + 1 :]
            removed = {message.id for message in rest if _is_removal(message)}
            return [message for message in rest if message.id not in removed]
    _give_ids(old)
    return _merge_by_id(old, new)


def _merge_by_id(old: list[BaseMessage], new: list[BaseMessage]) -> list[BaseMessage]:
    merged = old.copy()
    places = {message.id: place for place, message in enumerate(old)}
    removed = set()
    for message in new:
        place = places.get(message.id)
        if _is_removal(message):
            if place is None:
                raise ValueError(
                    f"Attempting to delete a message with an ID that doesn't exist ({message.id!r}). "
                    "Take the id of a RemoveMessage from a message that is in the state."
                )
            removed.add(message.id)
        elif place is None:
            places[message.id] = len(merged)
            merged.append(message)
        else:
            merged[place] = message
            removed.discard(message.id)
    return [message for message in merged if message.id not in removed] if removed else merged


def _is_removal(message: BaseMessage) -> bool:
    return message.type == "remove"


def _give_ids(messages: list[BaseMessage]) -> None:
    for message in messages:
        if message.id is None:
            from uuid import uuid4

            message.id = str(uuid4())


def _in_openai_format(message: BaseMessage) -> list[BaseMessage]:
    """One message can become several, since each tool result is a message of its own there."""
    parts = _messages.convert_to_messages(_messages.convert_to_openai_messages([message]))
    # Ids that stay the same keep a later replacement or removal working.
    for number, part in enumerate(parts):
        part.id = f"{message.id}-{number}" if number else message.id
    return [message] if parts == [message] else parts
