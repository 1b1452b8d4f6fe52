"""Exceptions. Any of them can be stored and loaded, so that a failure is never hidden by a second one.

The stored form is `[class, repr, str, arguments, attributes]`. Each argument and attribute is encoded by
itself, so that one which cannot be stored or loaded does not take the others with it.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import Any

from rotonda._codec.classes import dotted, name_of, remember
from rotonda.errors import SerializationError

EXCEPTION = 44

_BUILTIN_STATE = {ImportError: ("name", "path"), AttributeError: ("name",), NameError: ("name",)}
_underway: set[tuple[int, int]] = set()  # by thread and exception: an exception may refer to itself


class StoredError(Exception):
    """Stands in for an exception that cannot be rebuilt. It has that one's class name, `repr` and `str`."""

    def __init__(self, *parts: Any) -> None:
        _, self._repr, text, _, _ = self._parts = parts
        super().__init__(text)

    def __repr__(self) -> str:
        return str(self._repr)

    def __reduce__(self) -> tuple[Any, ...]:
        return stand_in, self._parts


def stand_in(name: str, *parts: Any) -> StoredError:
    return _stand_in_class(dotted(name).rpartition(".")[2])(name, *parts)


@lru_cache(maxsize=256)
def _stand_in_class(name: str) -> type[StoredError]:
    return type(name, (StoredError,), {})


def split_exception(error: BaseException, encode: Callable[[Any], bytes]) -> list[Any]:
    if isinstance(error, StoredError):
        return list(error._parts)
    cls = type(error)
    label = [remember(cls, name_of(cls)), *_texts(error)]
    mark = (threading.get_ident(), id(error))
    if mark in _underway:
        return [*label, None, None]
    _underway.add(mark)
    try:
        arguments, attributes = _state(error)
        stored = {}
        for name, item in attributes.items():
            with suppress(SerializationError):
                stored[name] = encode(item)
        # Keep the class only if what can be stored is enough to give the same error again.
        if _texts(_assemble(cls, arguments, {name: attributes[name] for name in stored})) == label[1:]:
            return [*label, encode(arguments), stored]
    except Exception:
        pass
    finally:
        _underway.discard(mark)
    return [*label, None, None]


def build_exception(parts: list[Any], find: Callable[[str], type], decode: Callable[[bytes], Any]) -> Any:
    name, _, _, arguments, attributes = parts
    if arguments is not None:
        with suppress(Exception):
            cls = find(name)
            if issubclass(cls, BaseException):
                return _assemble(
                    cls, decode(arguments), {key: decode(data) for key, data in attributes.items()}
                )
    return stand_in(*parts)


def _texts(error: BaseException) -> list[str]:
    texts = []
    for show in (repr, str):
        try:
            texts.append(show(error))
        except Exception:
            texts.append(f"<unprintable {type(error).__name__}>")
    return texts


def _builtin_base(cls: type) -> Any:
    base: Any = cls
    while base.__module__ != "builtins":
        base = base.__base__
    return base


def _state(error: BaseException) -> tuple[list[Any], dict[str, Any]]:
    base = _builtin_base(type(error))
    attributes = dict(vars(error))
    for name in _builtin_names(base):
        if (item := getattr(error, name)) is not None:
            attributes[name] = item
    return list(base.__reduce__(error)[1]), attributes  # unlike `args`, this has an OSError's file names


def _builtin_names(base: type) -> list[str]:
    return [name for owner, names in _BUILTIN_STATE.items() if issubclass(base, owner) for name in names]


def _assemble(cls: type, arguments: list[Any], attributes: dict[str, Any]) -> BaseException:
    """Runs the constructor of the built-in base only."""
    base = _builtin_base(cls)
    error: BaseException = base.__new__(cls, *list.copy(arguments))
    base.__init__(error, *arguments)
    special = _builtin_names(base)
    for name, item in attributes.items():
        if name in special:
            object.__setattr__(error, name, item)
        else:
            vars(error)[name] = item
    return error
