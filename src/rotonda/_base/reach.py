"""Finding a value that some code is, or reaches through its closure, globals or attributes."""

from __future__ import annotations

import dis
import inspect
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType, MemberDescriptorType, MethodType
from typing import Any

_MOST_OBJECTS = 500
_RUNNABLE_PARTS = ("func", "afunc", "bound", "runnable", "first", "middle", "last", "steps__")
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST")


def find_reached(source: Any, is_wanted: Callable[[Any], bool]) -> Any:
    """The nearest that is wanted. Looking runs none of the user's code."""
    queue, seen = [source], {id(source)}
    for value in queue:
        if is_wanted(value):
            return value
        for reached in _reached_from(value) if len(queue) < _MOST_OBJECTS else ():
            if id(reached) not in seen:
                seen.add(id(reached))
                queue.append(reached)
    return None


def _reached_from(value: Any) -> Iterator[Any]:
    kind = type(value)
    if kind is partial:
        yield from (value.func, *value.args, *value.keywords.values())
    elif kind is MethodType:
        yield from _named_by(value.__func__, value.__self__)
    elif kind is FunctionType:
        yield from _named_by(value)
    elif hasattr(kind, "ainvoke") and hasattr(kind, "InputType"):  # a Runnable that is made of others
        for part in (_attribute(value, name) for name in _RUNNABLE_PARTS):
            yield from part if type(part) is list else part.values() if type(part) is dict else [part]
    elif type(call := inspect.getattr_static(kind, "__call__", None)) is FunctionType:
        yield from _named_by(call, value)


def _named_by(function: Any, instance: Any = None) -> Iterator[Any]:
    """The outer values that a function's code names, and each attribute that it reads from them."""
    if type(function) is not FunctionType:
        return
    if wrapped := function.__dict__.get("__wrapped__"):
        yield wrapped if instance is None else MethodType(wrapped, instance)
    code = function.__code__
    is_library = str(function.__module__).partition(".")[0] in ("rotonda", "langchain_core")
    names = {} if is_library else dict(function.__globals__)
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            names[name] = cell.cell_contents
    parameters = code.co_varnames[: code.co_argcount]
    names.update(dict.fromkeys(code.co_varnames))
    names.update(zip(reversed(parameters), reversed(function.__defaults__ or ()), strict=False))
    if instance is not None and parameters:
        names[parameters[0]] = instance
    yield from _loaded_by(code, names)


def _loaded_by(code: CodeType, names: dict[str, Any]) -> Iterator[Any]:
    current = None
    for instruction in dis.get_instructions(code):
        name = (
            instruction.argval[-1]
            if type(instruction.argval) is tuple and instruction.argval
            else instruction.argval
        )
        if instruction.opname.startswith(_LOADS):
            current = names.get(name)
        elif instruction.opname in ("LOAD_ATTR", "LOAD_METHOD") and current is not None:
            current = _attribute(current, name)
        elif instruction.opname != "EXTENDED_ARG":
            current = None
        if current is not None:
            yield current
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loaded_by(constant, names)


def _attribute(owner: Any, name: str) -> Any:
    found = inspect.getattr_static(owner, name, None)
    if type(found) is MemberDescriptorType:
        return getattr(owner, name, None)
    is_method = type(found) is FunctionType and inspect.getattr_static(type(owner), name, None) is found
    return MethodType(found, owner) if is_method else found
