"""LangChain's messages, imported on first use: converting to them, and giving them ids."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rotonda._base.optional import require
from rotonda.channels._face import overwritten
from rotonda.channels.base import MISSING
from rotonda.types import Overwrite

__all__ = ["as_messages", "give_ids", "is_removal", "langchain_messages", "with_ids"]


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
    named = [*map(_named, write)]
    return write if all(new is old for new, old in zip(named, write, strict=True)) else named


def _named(message: Any) -> Any:
    if isinstance(message, dict):
        from uuid import uuid4

        return message if message.get("id") else {**message, "id": str(uuid4())}
    if isinstance(message, (str, tuple)):
        [message] = langchain_messages.convert_to_messages([message])
    if getattr(message, "id", "") is None:  # what is no message is left for the reducer to refuse
        give_ids([message])
    return message
