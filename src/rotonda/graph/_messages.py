"""LangChain's messages, imported on first use: converting to them, and giving them ids."""

from __future__ import annotations

from importlib.util import find_spec
from itertools import repeat
from operator import is_
from typing import TYPE_CHECKING, Any

from rotonda._base.optional import loaded, require
from rotonda.channels._face import overwritten
from rotonda.channels.base import MISSING
from rotonda.types import Overwrite

__all__ = ["as_messages", "give_ids", "is_removal", "langchain_messages", "with_ids", "with_whole_messages"]

_ROLES = frozenset({"user", "human", "assistant", "ai", "system", "developer", "tool", "function"})


class _LangChainMessages:
    """Stands for `langchain_core.messages`, so that a type hint can name its classes before the import."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # tools that inspect this module must not set off the import
            raise AttributeError(name)
        value = getattr(require("langchain_core.messages", "langchain", "A list of messages"), name)
        setattr(self, name, value)
        return value


if TYPE_CHECKING:
    import langchain_core.messages as langchain_messages
    from langchain_core.messages import BaseMessage
else:
    langchain_messages = _LangChainMessages()


def as_messages(value: Any) -> list[BaseMessage]:
    """`value` as whole messages. A list of those comes back itself, so do not change the result."""
    items = value if isinstance(value, list) else [value]
    for kind in set(map(type, items)):
        # Not issubclass(): pydantic's metaclass makes that slow.
        if (
            langchain_messages.BaseMessage not in kind.__mro__
            or langchain_messages.BaseMessageChunk in kind.__mro__
        ):
            return list(
                map(
                    langchain_messages.message_chunk_to_message, langchain_messages.convert_to_messages(items)
                )
            )
    return items


def is_removal(message: BaseMessage) -> bool:
    return message.type == "remove"


def give_ids(messages: list[BaseMessage]) -> None:
    for message in messages:
        if message.id is None:
            from uuid import uuid4

            message.id = str(uuid4())


def with_ids(write: Any) -> Any:
    """A write to a conversation, named now so that a router, a stream and the state all see the same ids.

    It keeps its shape: a string or pair becomes a message, and a dict stays one.
    """
    if (replacement := overwritten(write)) is not MISSING:
        return Overwrite(with_ids(replacement))
    if not isinstance(write, list):
        return _named(write)
    if all(map(getattr, write, repeat("id"), repeat(None))):  # messages that have theirs
        return write
    named = [*map(_named, write)]
    return write if all(map(is_, named, write)) else named


def with_whole_messages(write: Any) -> Any:
    """A write to a `DeltaChannel`, whose reducers count on ids. What is no message stays as it is.

    In a list, a dict with a message's role and content becomes that message, if there is a LangChain to make one.
    """
    if (replacement := overwritten(write)) is not MISSING:
        return Overwrite(with_whole_messages(replacement))
    if not isinstance(write, list):
        return _named(write) if _is_message(write) else write
    if not any(map(_is_message, write)):
        return write
    return [_whole(_named(item)) if _is_message(item) else item for item in write]


def _is_message(value: Any) -> bool:
    if not isinstance(value, dict):
        return loaded("langchain_core.messages.base", "BaseMessage") in type(value).__mro__
    role = value.get("role") or value.get("type")
    return "content" in value and isinstance(role, str) and role in _ROLES


def _whole(message: Any) -> Any:
    if isinstance(message, dict) and find_spec("langchain_core"):
        [message] = langchain_messages.convert_to_messages([message])
    return message


def _named(message: Any) -> Any:
    if isinstance(message, dict):
        from uuid import uuid4

        return message if message.get("id") else {**message, "id": str(uuid4())}
    if isinstance(message, (str, tuple)):
        [message] = langchain_messages.convert_to_messages([message])
    if getattr(message, "id", "") is None:  # what is no message is left for the reducer to refuse
        give_ids([message])
    return message
