"""Encoded values as JSON that a person can read and edit, and back. No object is built on the way.

An object is `{"$class": name, field: value, ...}`, a message likewise, and any other type `{"$decimal": [parts]}`.
"""

from __future__ import annotations

import math
from base64 import b64decode, b64encode
from typing import Any

from msgspec import msgpack

from rotonda._codec import messages, named
from rotonda._codec.records import RECORD
from rotonda._codec.standard import FORMS

_CLASS, _OTHER, _UNSET, _SET = "$class", "$other", "$unset", "$given"
_NAMES = {form.code: name.lower() for (_, name), form in reversed(FORMS.items())}
_NAMES |= {named.ENUM: "enum", named.SUBCLASS: "subclass", named.URL: "url"}
_CODES = {f"${name}": code for code, name in _NAMES.items()}
_MESSAGES = {name.rpartition(":")[2]: code for code, name in messages.NAMES.items()}


def to_readable(data: bytes) -> Any:
    return _shown(msgpack.decode(data))


def from_readable(plain: Any) -> bytes:
    return msgpack.encode(_packed(plain))


def _shown(value: Any) -> Any:
    if type(value) is list:
        return [*map(_shown, value)]
    if type(value) is dict:
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: _shown(item) for key, item in value.items()}
        return {"$entries": [[_shown(key), _shown(item)] for key, item in value.items()]}
    if type(value) is bytes:
        return {"$bytes": b64encode(value).decode()}
    if type(value) is float and not math.isfinite(value):
        return {"$float": str(value)}
    return _object(value.code, _shown(msgpack.decode(value.data))) if type(value) is msgpack.Ext else value


def _object(code: int, parts: list[Any]) -> dict[str, Any]:
    if code in messages.NAMES:
        name = messages.NAMES[code].rpartition(":")[2]
        return {_CLASS: name, "content": parts[0], "id": parts[1], **(parts[2] or {}), _SET: parts[3]}
    if code == RECORD and "$entries" not in parts[1]:
        rest = {key: part for key, part in zip((_OTHER, _UNSET), parts[2:], strict=True) if part}
        return {_CLASS: parts[0], **parts[1], **rest}
    return {f"${_NAMES.get(code, code)}": parts}


def _packed(plain: Any) -> Any:
    if type(plain) is list:
        return [*map(_packed, plain)]
    if type(plain) is not dict:
        return plain
    fields = {key: _packed(item) for key, item in plain.items()}
    if _CLASS in fields:
        name = fields.pop(_CLASS)
        if name in _MESSAGES:
            content, identifier, given = fields.pop("content"), fields.pop("id", None), fields.pop(_SET, 1)
            return _extension(_MESSAGES[name], [content, identifier, fields or None, given])
        other, unset = fields.pop(_OTHER, None), fields.pop(_UNSET, None)
        return _extension(RECORD, [name, fields, other, unset])
    if not any(key.startswith("$") for key in fields):
        return fields
    [(kind, parts)] = fields.items()
    if kind in ("$entries", "$bytes", "$float"):
        return dict(parts) if kind == "$entries" else b64decode(parts) if kind == "$bytes" else float(parts)
    return _extension(_CODES[kind] if kind in _CODES else int(kind[1:]), parts)


def _extension(code: int, parts: Any) -> msgpack.Ext:
    return msgpack.Ext(code, msgpack.encode(parts))
