"""What a piece of the user's code is made of, as a digest. Two that may behave differently never share one.

Functions count by their code and by what they have captured, and plain data by value, so those are the same in every
process. Any other object counts as itself alone. Globals are not looked at, and none of the user's code runs.
"""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Iterator
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from hashlib import blake2b
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from rotonda._base.optional import loaded

_MOST_PARTS = 2000
_LITERAL = (type(None), type(...), bool, float, complex, str, bytes, range, slice)
_VALUES = ("datetime", "decimal", "fractions", "pathlib", "uuid")  # modules whose objects' reprs say it all

_tokens: dict[int, str] = {}


def makeup(source: Any) -> str:
    digest, queue, seen = blake2b(digest_size=16), [source], dict[int, int]()
    for value in queue:
        if (
            type(value) in (FunctionType, list, dict)
            and seen.setdefault(id(value), count := len(seen)) < count
        ):
            label = f"again {seen[id(value)]}"
        else:
            label, *parts = _parts(value)
            label += f" {len(parts)}"
            queue += parts
        if len(queue) > _MOST_PARTS:
            return unique()
        digest.update(f"{len(label)} {label}".encode(errors="surrogatepass"))
    return digest.hexdigest()


def unique() -> str:
    return os.urandom(16).hex()


def _parts(value: Any) -> tuple[Any, ...]:
    """A label, and the values that it holds."""
    kind = type(value)
    if kind is int:
        return (hex(value),)
    if kind in _LITERAL or kind.__module__.partition(".")[0] in _VALUES:
        return (repr(value),)
    if kind in (tuple, list, dict, set, frozenset):
        if len(value) > _MOST_PARTS:
            return (unique(),)
        if kind is dict:
            return "dict", *value, *value.values()
        if kind in (tuple, list):
            return kind.__name__, *value
        is_plain = all(type(item) in (str, int, bytes) for item in value)
        return kind.__name__, *(sorted(value, key=repr) if is_plain else value)
    if kind is FunctionType:
        code = value.__code__
        home = code.co_filename if value.__module__ == "__main__" else value.__module__
        label = f"{home} {value.__qualname__} {_of_code(code)}"
        return label, value.__defaults__, value.__kwdefaults__, vars(value), *_captured(value)
    if kind is CodeType:
        return (_of_code(value),)
    if kind is partial:
        return "partial", value.func, value.args, value.keywords
    if kind is MethodType:
        return "method", value.__func__, value.__self__
    if kind is loaded("langchain_core.runnables.base", "RunnableLambda"):
        return "runnable", vars(value).get("func"), vars(value).get("afunc")
    if kind is ModuleType:
        return (f"module {value.__name__}",)
    if issubclass(kind, Enum):
        return f"member {value._name_}", kind
    return (_global_name(value) or _token(value),)


@lru_cache(1024)
def _of_code(code: CodeType) -> str:
    return makeup((code.co_code, code.co_names, code.co_consts))


def _captured(function: FunctionType) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # not assigned yet
            yield cell.cell_contents


def _global_name(value: Any) -> str | None:
    """Of a class or a decorated function that its module holds."""
    if issubclass(type(value), type):
        module, name = value.__module__, value.__qualname__
    else:
        try:
            own = object.__getattribute__(value, "__dict__")
            module, name = own["__module__"], own["__qualname__"]
        except (AttributeError, KeyError):
            return None
    is_held = getattr(sys.modules.get(module), "__dict__", {}).get(name) is value
    return f"global {module} {name}" if is_held else None


def _token(value: Any) -> str:
    if id(value) not in _tokens:
        try:
            weakref.finalize(value, _tokens.pop, id(value), None)
        except TypeError:  # nothing would tell when its id passes to another object
            return unique()
    return _tokens.setdefault(id(value), unique())
