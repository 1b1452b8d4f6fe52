"""Checking inputs and updates against the types that a schema declares. Nothing is converted."""

from __future__ import annotations

import inspect
import operator
import re
from collections import abc, deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

from typing_extensions import NotRequired, Required, is_typeddict

from rotonda._base.diagnostics import brief
from rotonda._base.hints import signature, unwrapped
from rotonda._guards.complaints import subject
from rotonda._secrets import mask
from rotonda.channels import BaseChannel, BinaryOperatorAggregate, LastValue
from rotonda.channels._face import overwritten
from rotonda.channels.base import MISSING
from rotonda.errors import StateTypeError

if TYPE_CHECKING:
    from rotonda._records import Write

_SAME_TYPE_REDUCERS = (operator.add, operator.iadd, operator.or_, operator.ior, operator.concat, max, min)
_ALSO_ACCEPTED: dict[Any, tuple[type, ...]] = {float: (float, int), complex: (complex, float, int)}
_DEEPEST = 50  # a recursive type meets a value that holds itself


class _Mismatch(NamedTuple):
    path: tuple[Any, ...]
    expected: Any
    found: Any  # MISSING for a required key that is not there


class TypeChecker:
    def __init__(self, channels: Mapping[str, BaseChannel], conversations: Collection[str]) -> None:
        self._values: dict[str, Any] = {}
        self._updates: dict[str, Any] = {}
        self._hints: dict[Any, dict[str, Any]] = {}
        for key, channel in channels.items():
            if type(channel) in (LastValue, BinaryOperatorAggregate):
                self._values[key] = channel.typ
                reducer = getattr(channel, "operator", None)
                if key not in conversations:
                    self._updates[key] = _taken_by(reducer, channel.typ) if reducer else channel.typ

    def __call__(self, writes: Sequence[Write], who: str, secret: Collection[str]) -> None:
        for key, write in writes:
            value, hint = overwritten(write), self._values.get(key, Any)
            if value is MISSING:
                value, hint = write, self._updates.get(key, Any)
            if mismatch := self._mismatch(value, hint, ()):
                raise StateTypeError(_message(who, key, hint, mismatch, secret))

    def _mismatch(self, value: Any, hint: Any, path: tuple[Any, ...]) -> _Mismatch | None:
        if type(value) is hint or len(path) > _DEEPEST:
            return None
        hint = _bare(hint)
        origin, arguments = get_origin(hint) or hint, get_args(hint)
        if origin in (Union, UnionType):
            tries = [self._mismatch(value, option, path) for option in arguments]
            if None in tries:
                return None
            deepest = max(filter(None, tries), key=lambda mismatch: len(mismatch.path))
            return deepest if deepest.path != path else _Mismatch(path, hint, value)
        if not _is_instance(value, origin, arguments):
            return _Mismatch(path, hint, value)
        for step, part, expected in self._parts(value, origin, arguments):
            if part is MISSING:
                return _Mismatch((*path, step), expected, MISSING)
            if mismatch := self._mismatch(part, expected, (*path, step)):
                return mismatch
        return None

    def _parts(self, value: Any, origin: Any, arguments: tuple[Any, ...]) -> Iterable[tuple[Any, Any, Any]]:
        """Where each part of `value` is, the part, and the type that it should have."""
        if is_typeddict(origin):
            hints = self._hints.get(origin) or self._hints.setdefault(origin, _resolved(origin))
            for key, hint in hints.items():
                # `__required_keys__` misses a marker in an annotation that is a string.
                marker = get_origin(hint)
                is_required = marker is Required or (
                    key in origin.__required_keys__ and marker is not NotRequired
                )
                if key in value or is_required:
                    yield key, value.get(key, MISSING), hint
        elif not arguments or origin is Literal:
            return
        elif origin is tuple and arguments[-1] is not ...:
            yield from zip(range(len(value)), value, arguments, strict=False)
        elif getattr(origin, "__module__", "") not in ("builtins", "collections", abc.__name__):
            return  # nothing says what the arguments of the user's own generic stand for
        elif isinstance(value, Mapping) and len(arguments) == 2:
            for key, item in value.items():
                yield from ((key, key, arguments[0]), (key, item, arguments[1]))
        elif isinstance(value, (list, tuple, set, frozenset, deque)):
            yield from ((index, item, arguments[0]) for index, item in enumerate(value))


def _bare(hint: Any) -> Any:
    hint = unwrapped(hint)[0]
    if hasattr(hint, "__supertype__"):  # a NewType
        return _bare(hint.__supertype__)
    return NoneType if hint is None else hint


def _is_instance(value: Any, origin: Any, arguments: tuple[Any, ...]) -> bool:
    if origin is Literal:
        return any(isinstance(value, type(option)) and value == option for option in arguments)
    if is_typeddict(origin):
        return isinstance(value, dict)
    if origin is tuple and arguments not in ((), ((),)) and arguments[-1] is not ...:
        return isinstance(value, tuple) and len(value) == len(arguments)
    try:
        return isinstance(value, _ALSO_ACCEPTED.get(origin, origin))
    except TypeError:  # Any, a type variable, a protocol
        return True


def _resolved(annotated: Any) -> dict[str, Any]:
    try:
        return get_type_hints(annotated, include_extras=True)
    except (NameError, TypeError):  # what is named only for type checkers is not checked
        return {}


def _taken_by(reducer: Any, declared: Any) -> Any:
    """The type of an update to a reducer key, which need not be that of its value."""
    if reducer in _SAME_TYPE_REDUCERS:
        return declared
    if not inspect.isfunction(reducer):
        return Any
    names = [*signature(reducer).parameters]
    return _resolved(reducer).get(names[1], Any) if len(names) > 1 else Any


def _message(who: str, key: str, hint: Any, mismatch: _Mismatch, secret: Collection[str]) -> str:
    path, expected, found = mismatch
    is_secret = any(step in secret for step in (key, *path))
    if found is MISSING:
        got = "missing"
    else:
        got = (
            f"of type {type(found).__name__}"
            if is_secret or mask(found, secret) is not found
            else brief(found)
        )
    where = key + "".join("[...]" if is_secret else f"[{step!r}]" for step in path)
    problem = (
        f"{where} is {got}, not {_spelled(expected)}" if path else f"it is {'None' if found is None else got}"
    )
    return (
        f"{who} has the wrong type for {subject(key)}: it should be {_spelled(hint)}, and {problem}. "
        "Correct the value, or change the key's type in the schema."
    )


def _spelled(hint: Any) -> str:
    hint = unwrapped(hint)[0]
    if isinstance(hint, type) and not get_args(hint):
        return hint.__name__
    return re.sub(r"""('[^']*')|(?:[\w<>]+\.)+(?=\w)""", lambda match: match[1] or "", repr(hint))
