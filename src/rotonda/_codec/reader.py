"""Bytes to values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

from msgspec.msgpack import Decoder

from rotonda._codec import classes, messages, named
from rotonda._codec.exceptions import EXCEPTION, build_exception
from rotonda._codec.form import Closed, Unloaded
from rotonda._codec.records import RECORD, build_record, check_unadapted
from rotonda._codec.sealed import is_sealed, unopenable
from rotonda._codec.standard import BUILDERS, FORMS
from rotonda.errors import CorruptCheckpointError, UnloadableValueError

_NAMED: dict[int, Callable[..., Any]] = {
    RECORD: build_record,
    named.ENUM: named.build_enum,
    named.SUBCLASS: named.build_subclass,
    named.URL: named.build_url,
}


_KEYS = {  # the types by which a dict's entry or a set's member is found again
    named.ENUM,
    *(FORMS["builtins", name].code for name in ("int", "str", "dict", "tuple")),
    *(FORMS[name].code for name in (("datetime", "date"), ("uuid", "UUID"))),
}


def decode(
    data: bytes, *, lenient: bool = False, allowed: frozenset[str] | None = None, unadapted: bool = False
) -> Any:
    """The value that `data` holds.

    An object whose class is missing, has changed too much, or is not among the dotted names in `allowed`
    raises `UnloadableValueError`, or with `lenient` becomes an `Unloaded`. With `unadapted`, any change to
    its class is too much.
    """
    try:
        usual = not (lenient or unadapted) and allowed is None
        return (_USUAL if usual else _reader(lenient, allowed, unadapted))(data)
    except UnloadableValueError:
        raise
    except Exception as error:
        raise (unopenable(data) if is_sealed(data) else damaged(error)) from error
    finally:
        classes.searched.clear()


def decode_each(
    blobs: Sequence[bytes],
    *,
    lenient: bool = False,
    allowed: frozenset[str] | None = None,
    unadapted: bool = False,
) -> list[Any]:
    """`decode` for many blobs, with less overhead."""
    return _read_each(blobs, _reader(lenient, allowed, unadapted))


def decode_closed(blobs: Sequence[bytes], allowed: frozenset[str] | None) -> list[Any]:
    """Plain data and what may be a key. Any other object stays `Closed`, so its class plays no role."""
    return _read_each(blobs, _reader(True, allowed, closed=True))


def _read_each(blobs: Sequence[bytes], read: Callable[[Any], Any]) -> list[Any]:
    try:
        return list(map(read, blobs))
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
def _reader(
    lenient: bool, allowed: frozenset[str] | None, unadapted: bool = False, closed: bool = False
) -> Callable[[Any], Any]:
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
                value = _NAMED[code](find(parts[0]), *parts[1:])
                if unadapted and code == RECORD:
                    check_unadapted(value, parts)
                return value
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

    def build_keys(code: int, data: memoryview) -> Any:
        return build(code, data) if code in _KEYS else Closed(code, bytes(data))

    read = Decoder(ext_hook=build_keys if closed else build).decode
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
