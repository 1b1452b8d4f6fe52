"""LangChain's messages. A conversation is read on every turn, so they have a short form of their own.

The extension code says which class it is, and the parts are `[content, id, other fields, fields set]`.
Fields that have their default are left out, and the fields that were set are a mask over `_FIELDS`.
"""

from __future__ import annotations

import sys
from typing import Any

from rotonda.checkpoint._codec.classes import import_known
from rotonda.checkpoint._codec.form import Form
from rotonda.checkpoint._codec.records import layout_of

# The order of both tables is part of the stored format: only append.
_CLASSES = (
    *("human:HumanMessage", "ai:AIMessage", "system:SystemMessage", "tool:ToolMessage"),
    *("chat:ChatMessage", "function:FunctionMessage", "modifier:RemoveMessage"),
    *("human:HumanMessageChunk", "ai:AIMessageChunk", "system:SystemMessageChunk", "tool:ToolMessageChunk"),
    *("chat:ChatMessageChunk", "function:FunctionMessageChunk"),
)
_FIELDS = (
    *("content", "id", "name", "additional_kwargs", "response_metadata", "tool_calls", "tool_call_id"),
    *("invalid_tool_calls", "usage_metadata", "type", "status", "artifact", "role", "tool_call_chunks"),
    "chunk_position",
)
_BITS = {name: 1 << position for position, name in enumerate(_FIELDS)}
NAMES = {code: f"langchain_core.messages.{name}" for code, name in enumerate(_CLASSES, 64)}
CODES = {name: code for code, name in NAMES.items()}
_REQUIRED: Any = object()


class MessageKind:
    """One of LangChain's message classes."""

    def __init__(self, code: int) -> None:
        module, name = NAMES[code].split(":")
        import_known(module)
        self.cls = cls = getattr(sys.modules[module], name)
        self.layout: Any = layout_of(cls)
        self.form = Form(code, self.split, annotated=True)
        # Every field with its default. The empty lists and dicts in here are never handed out.
        self.blank = {name: make() if make else _REQUIRED for name, make in self.layout.defaults.items()}
        self.blank.update(content=None, id=None)
        self.lists = [name for name, default in self.blank.items() if default == []]
        self.dicts = [name for name, default in self.blank.items() if default == {}]
        self.required = {name for name, default in self.blank.items() if default is _REQUIRED}
        self.given: dict[int, set[str]] = {}
        self.setters = [
            next(vars(base)[slot] for base in cls.__mro__ if slot in vars(base)).__set__
            for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
        ]

    def is_usual(self, message: Any) -> bool:
        """Whether the short form holds all of `message`. If not, it is stored like any other model."""
        return (
            message.__pydantic_extra__ == {}
            and message.__pydantic_private__ is None
            and message.__dict__.keys() == self.blank.keys()
            and message.__pydantic_fields_set__ <= _BITS.keys()
        )

    def split(self, message: Any) -> list[Any]:
        other = message.__dict__.copy()
        content, identifier = other.pop("content"), other.pop("id")
        blank = self.blank
        other = {k: v for k, v in other.items() if type(v) is not type(blank[k]) or v != blank[k]}
        return [
            content,
            identifier,
            other or None,
            sum(map(_BITS.__getitem__, message.__pydantic_fields_set__)),
        ]

    def build(self, content: Any, identifier: Any, other: dict[str, Any] | None, mask: int) -> Any:
        try:
            given = self.given[mask]
        except KeyError:
            given = self.given[mask] = {name for name, bit in _BITS.items() if mask & bit}
        fields = self.blank.copy()
        fields["content"] = content
        fields["id"] = identifier
        for name in self.dicts:
            fields[name] = {}
        for name in self.lists:
            fields[name] = []
        if other or self.required:
            fields.update(other or ())
            if len(fields) != len(self.blank) or not self.required.issubset(other or ()):
                # Written by another version of LangChain.
                stored = {"content": content, "id": identifier, **(other or {})}
                return self.layout.build(stored, {}, [name for name in stored if name not in given])
        set_fields, set_given, set_extra, set_private = self.setters
        message = object.__new__(self.cls)
        set_fields(message, fields)
        set_given(message, given.copy())
        set_extra(message, {})
        set_private(message, None)
        return message


class _Kinds(dict[int, MessageKind]):
    def __missing__(self, code: int) -> MessageKind:
        kind = self[code] = MessageKind(code)
        KIND_OF_CLASS[kind.cls] = kind
        return kind


KINDS = _Kinds()  # by code
KIND_OF_CLASS: dict[type, MessageKind] = {}  # those that have been written or read so far
