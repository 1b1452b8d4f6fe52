"""Bytes to values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from msgspec.msgpack import Decoder

from rotonda._codec import classes, messages, named
from rotonda._codec.exceptions import EXCEPTION, build_exception
from rotonda._codec.form import Unloaded
from rotonda._codec.records import RECORD, build_record
from rotonda._codec.sealed import is_sealed, unopenable
from rotonda._codec.standard import BUILDERS, FORMS
from rotonda.errors import CorruptCheckpointError, UnloadableValueError

_NAMED: dict[int, Callable[..., Any]] = {
    RECORD: build_record,
    named.ENUM: named.build_enum,
    named.SUBCLASS: named.build_subclass,
    named.URL: named.build_url,
}


def decode(data: bytes, *, lenient: bool = False, allowed: frozenset[str] | None = None) -> Any:
    """The value that `data` holds.

    An object whose class is missing, has changed too much, or is not among the dotted names in `allowed`
    raises `UnloadableValueError`, or with `lenient` becomes an `Unloaded`.
    """
    try:
        return (_reader(lenient, allowed) if lenient or allowed is not None else _USUAL)(data)
    except UnloadableValueError:
        raise
    except Exception as error:
        raise (unopenable(data) if is_sealed(data) else damaged(error)) from error
    finally:
        classes.searched.clear()


def decode_each(
    blobs: Sequence[bytes], *, lenient: bool = False, allowed: frozenset[str] | None = None
) -> list[Any]:
    """`decode` for many blobs, with less overhead."""
    try:
        return list(map(_reader(lenient, allowed), blobs))
    except UnloadableValueError:
        raise
    except Exception as error:
        raise next(map(unopenable, filter(is_sealed, blobs)), damaged(error)) from error
    finally:
        classes.searched.clear()


def damaged(error: Exception) -> CorruptCheckpointError:
    return CorruptCheckpointError(
        f"A stored value is damaged ({type(error).__name__}: {str(error)[:200]}). "
        "Restore it from a backup, or continue from an earlier checkpoint."
    )


@lru_cache(maxsize=64)
def _reader(lenient: bool, allowed: frozenset[str] | None) -> Callable[[Any], Any]:
    kinds, message_names = messages.KINDS, messages.NAMES

    def find(name: str) -> type:
        return classes.find_class(name, allowed)

    def build(code: int, data: memoryview) -> Any:
        parts = read(data)
        try:
            if code in message_names:
                return kinds[code].build(parts)
            if type(parts) is not list:
                raise ValueError("an extension holds no list")
            if code in BUILDERS:
                return BUILDERS[code](*parts)
            if code in _NAMED:
                return _NAMED[code](find(parts[0]), *parts[1:])
            if code == EXCEPTION:
                return build_exception(parts, find, _reader(False, allowed))
        except UnloadableValueError as error:
            if not lenient:
                raise
            return Unloaded(*label_of(code, parts), str(error), code, bytes(data))
        except Exception as error:
            if not lenient or code not in BUILDERS or not any(type(part) is Unloaded for part in parts):
                raise
            return Unloaded(*label_of(code, parts), str(error), code, bytes(data))  # a time without its zone
        raise ValueError(f"unknown extension {code}")

    read = Decoder(ext_hook=build).decode
    return read


def label_of(code: int, parts: list[Any]) -> tuple[str, dict[str, Any]]:
    """The class name and the fields that a person is shown."""
    if code in messages.NAMES:
        return classes.dotted(messages.NAMES[code]), {"content": parts[0], "id": parts[1], **(parts[2] or {})}
    if code in BUILDERS:
        return next(".".join(name) for name, form in FORMS.items() if form.code == code), {"parts": parts}
    name = classes.dotted(parts[0])
    if code == RECORD:
        other = parts[2] or {}
        return name, {**parts[1], **other.get("extra", {}), **other.get("attributes", {})}
    return name, {"name": parts[1], "value": parts[2]} if code == named.ENUM else {"value": parts[1]}


_USUAL = _reader(False, None)
