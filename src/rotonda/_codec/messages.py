"""LangChain's messages. A conversation is read on every turn, so they have a short form of their own.

The extension code says which class it is, and the parts are `[content, id, other fields, fields set]`.
Fields that have their default are left out, and the fields that were set are a mask over `_FIELDS`.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Callable
from typing import Any, cast

from rotonda._base.optional import loaded
from rotonda._codec.classes import import_known
from rotonda._codec.form import Form
from rotonda._codec.records import Layout, layout_of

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
        self.layout = cast(Layout, layout_of(cls))
        self.form = Form(code, self.split, annotated=True)
        # Every field with its default. The empty lists and dicts in here are never handed out.
        self.blank = {name: make() if make else _REQUIRED for name, make in self.layout.defaults.items()}
        self.blank.update(content=None, id=None)
        self._required = {name for name, default in self.blank.items() if default is _REQUIRED}
        self.build_like = self._builder()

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

    def build(self, parts: list[Any]) -> Any:
        content, identifier, other, mask = parts
        message = self.build_like(self.blank, _GIVEN[mask])
        fields = message.__dict__
        fields["content"], fields["id"] = content, identifier
        if other or self._required:
            fields.update(other or ())
            if len(fields) != len(self.blank) or not self._required.issubset(other or ()):
                return self._adapt(*parts)
        return message

    def _builder(self) -> Callable[[dict[str, Any], set[str]], Any]:
        """A function with all that it needs looked up already."""
        cls, new = self.cls, object.__new__
        dicts = [name for name, default in self.blank.items() if default == {}]
        lists = [name for name, default in self.blank.items() if default == []]
        set_fields, set_given, set_extra, set_private = (
            next(vars(base)[slot] for base in cls.__mro__ if slot in vars(base)).__set__
            for slot in ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
        )

        def build_like(model: dict[str, Any], given: set[str]) -> Any:
            """A message with these fields, but a new, empty container wherever that is the default."""
            fields = model.copy()
            for name in dicts:
                fields[name] = {}
            for name in lists:
                fields[name] = []
            message = new(cls)
            set_fields(message, fields)
            set_given(message, given.copy())
            set_extra(message, {})
            set_private(message, None)
            return message

        return build_like

    def _adapt(self, content: Any, identifier: Any, other: dict[str, Any] | None, mask: int) -> Any:
        """Build a message that another version of LangChain wrote."""
        stored = {"content": content, "id": identifier, **(other or {})}
        return self.layout.build(stored, {}, list(stored.keys() - _GIVEN[mask]))


class _Given(dict[int, set[str]]):
    def __missing__(self, mask: int) -> set[str]:
        if not 0 <= mask < 1 << len(_FIELDS):
            raise ValueError("a message has an unknown field")
        return self.setdefault(mask, {name for name, bit in _BITS.items() if mask & bit})


_GIVEN = _Given()  # the names in each mask


def without_generated_id(value: Any) -> Any:
    """LangChain gives each new message a random id, and ignores such ids when it compares messages."""
    if loaded("langchain_core.messages.base", "BaseMessage") not in type(value).__mro__:
        return value
    generated = type(value.id) is str and re.fullmatch(r"lc_[0-9a-f-]{36}", value.id)
    return value.model_copy(update={"id": None}) if generated else value


class _Kinds(dict[int, MessageKind]):
    def add(self, code: int) -> MessageKind:
        kind = self.get(code) or self.setdefault(code, MessageKind(code))
        return KIND_OF_CLASS.setdefault(kind.cls, kind)

    __missing__ = add


KINDS = _Kinds()  # by code
KIND_OF_CLASS: dict[type, MessageKind] = {}  # those that have been written or read so far
