"""LangGraph's blobs as values that Rotonda's codec can store.

No class that a blob names is looked up. An object becomes `Unloaded`, which holds the bytes that the codec
turns into the real class in a program that has it.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Callable, Mapping
from datetime import date, datetime, time, timedelta, timezone
from typing import Any, NamedTuple
from uuid import UUID

from msgspec.msgpack import Decoder

from rotonda._base.optional import require
from rotonda._codec import BUILDERS, DUMPED, ENUM, FORMS, RECORD, Unloaded, dotted, encode, messages, stand_in
from rotonda.types import Command, Interrupt, Overwrite, Send, TimeoutPolicy

# LangGraph's extension codes. The first six hold a module, a class name and then:
_ARGUMENT, _ARGUMENTS, _KEYWORDS, _TEXT, _OLD_MODEL, _MODEL, _ARRAY, _SNAPSHOT = range(8)

_KNOWN: dict[str, Callable[..., Any]] = {
    "builtins:set": set,
    "builtins:frozenset": frozenset,
    "collections:deque": deque,
    "datetime:date": date,
    "datetime:datetime": datetime.fromisoformat,
    "datetime:time": time,
    "datetime:timedelta": timedelta,
    "datetime:timezone": timezone,
    "re:compile": BUILDERS[FORMS["re", "Pattern"].code],
    "uuid:UUID": UUID,
    "langgraph.types:Command": Command,
    "langgraph.types:Interrupt": Interrupt,
    "langgraph.types:Overwrite": Overwrite,
    "langgraph.types:Send": lambda node, arg, timeout=None: Send(node, arg, timeout=timeout),
    "langgraph.types:TimeoutPolicy": TimeoutPolicy,
}
_MADE_FROM_TEXT = ("decimal", "ipaddress", "pathlib", "zoneinfo")
_SECRETS = ("SecretStr", "SecretBytes")
_EMPTY_BY_DEFAULT: dict[str, Any] = {
    **dict.fromkeys(("name", "usage_metadata", "artifact", "chunk_position")),
    **{name: {} for name in ("additional_kwargs", "response_metadata")},
    **{name: [] for name in ("tool_calls", "invalid_tool_calls", "tool_call_chunks")},
}


class CannotCarry(Exception):
    """The reason, with its remedy, why one thread or item is left behind."""


class Snapshot(NamedTuple):
    """The whole value of a `DeltaChannel` key."""

    value: Any


class Blobs:
    """Reads the blobs of one thread. An object that recurs is the same object, so that it is stored once."""

    def __init__(
        self, key: bytes | None = None, also_known: Mapping[str, Callable[..., Any]] | None = None
    ) -> None:
        self._key = key
        self._known = {**_KNOWN, **(also_known or {})}
        self._objects: dict[tuple[int, bytes], Unloaded] = {}

    def read(self, kind: str, data: bytes | None) -> Any:
        kind, _, cipher = kind.partition("+")
        data = data or b""
        if cipher:
            data = self._decrypt(cipher, data)
        if kind == "msgpack":
            return Decoder(ext_hook=self._extension).decode(data)
        if kind in ("null", "bytes", "bytearray"):
            return None if kind == "null" else data if kind == "bytes" else bytearray(data)
        if kind == "pickle":
            raise CannotCarry(
                "It holds a pickled value, and unpickling would run code from the database. "
                "Finish it in LangGraph, or copy its state over with get_state and update_state."
            )
        raise CannotCarry(f"It holds a value in the unknown format {kind!r}. Finish it in LangGraph.")

    def _extension(self, code: int, view: memoryview) -> Any:
        data = bytes(view)
        if known := self._objects.get((code, data)):
            return known
        value = _build(code, self.read("msgpack", data), self._known)
        if type(value) is Unloaded:
            self._objects[code, data] = value
        return value

    def _decrypt(self, cipher: str, data: bytes) -> bytes:
        if cipher != "aes":
            raise CannotCarry(f"It is encrypted with the unknown cipher {cipher!r}. Finish it in LangGraph.")
        if self._key is None:
            raise CannotCarry("It is encrypted. Give the key: set LANGGRAPH_AES_KEY, or pass key=.")
        require("cryptography", "crypto", "Importing an encrypted thread")
        from rotonda._blobs.eax import decrypt

        return decrypt(self._key, data)


def _build(code: int, parts: Any, known: Mapping[str, Callable[..., Any]]) -> Any:
    if code == _SNAPSHOT:
        return Snapshot(parts)
    if code == _ARRAY:
        return _array(*parts)
    module, cls, content = parts[:3]
    name, package = module + ":" + cls, module.partition(".")[0]
    if build := known.get(name):
        if code in (_ARGUMENT, _TEXT):
            return build(content)
        return build(*content) if code == _ARGUMENTS else build(**content)
    if package in _MADE_FROM_TEXT and (form := FORMS.get((package, cls))):
        if code == _ARGUMENTS:  # a path's parts, of which only the root ends with a separator
            content = "".join(part if part[-1] in "/\\" else part + "/" for part in content)
        return BUILDERS[form.code](content)
    if code == _ARGUMENT and cls in _SECRETS:
        return _record(name, {"_secret_value": content})
    if code == _ARGUMENT:
        value = tuple(content) if type(content) is list else content
        return _object(ENUM, name, {"value": value}, [name, None, value])
    if code == _KEYWORDS:
        return _record(name, content)
    if code == _MODEL and name in messages.CODES:
        return _message(name, content)
    if code in (_MODEL, _OLD_MODEL):
        return _record(name, content if type(content) is dict else {"root": content}, {DUMPED: True})
    raise CannotCarry(f"It holds a {dotted(name)}, which Rotonda cannot store. Finish it in LangGraph.")


def _object(code: int, name: str, fields: dict[str, Any], parts: list[Any]) -> Unloaded:
    return Unloaded(dotted(name), fields, "It is being imported.", code, encode(parts))


def _record(name: str, fields: dict[str, Any], other: dict[str, Any] | None = None) -> Unloaded:
    return _object(RECORD, name, fields, [name, dict(**fields), other, None])


def _message(name: str, fields: dict[str, Any]) -> Unloaded:
    other = {
        field: value
        for field, value in fields.items()
        if field not in ("content", "id", "type") and value != _EMPTY_BY_DEFAULT.get(field, ...)
    }
    given = sum(messages._BITS.get(field, 0) for field in fields)
    parts = [fields["content"], fields.get("id"), dict(**other) or None, given]
    return _object(messages.CODES[name], name, fields, parts)


def _array(dtype: str, shape: list[int], order: Any, data: bytes) -> Any:
    try:
        import numpy
    except ImportError:
        raise CannotCarry("It holds a numpy array. Install numpy, and import again.") from None
    return numpy.frombuffer(data, dtype).reshape(shape, order=order)  # which refuses Python objects


def error_from(text: str) -> BaseException:
    """LangGraph keeps only an exception's `repr`."""
    found = re.fullmatch(r"(\w+)\((?:(['\"])([^\\]*)\2|.*)\)", text, re.DOTALL)
    return stand_in(f":{found[1] if found else 'Exception'}", text, (found and found[3]) or text, None, None)
