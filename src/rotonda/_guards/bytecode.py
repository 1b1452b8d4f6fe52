"""What a function is seen to read and return, from its bytecode. Nothing is run, and no file is opened."""

from __future__ import annotations

import dis
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple, TypeVar

from rotonda._base.places import Place
from rotonda.constants import END

T = TypeVar("T")


class Returned(NamedTuple):
    """A constant, or a dict display with at least these keys."""

    constant: Any = None
    keys: frozenset[str] | None = None
    new_lists: frozenset[str] = frozenset()  # the keys whose value is a list display


_Stack = tuple[Returned | None, ...]  # None: some other value

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RAISE_VARARGS", "RERAISE")
_LEAVE_THE_TOP = ("POP_", "JUMP_", "STORE_", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "DICT_UPDATE", "MAP_ADD")
_MOST_STATES = 5000
_NEW_LIST = Returned(())


def returns_of(source: Any) -> frozenset[Returned | None]:
    """One entry for each kind of result. None stands for any that only running the code would tell."""
    code = _code_of(source)
    return _returns(code) if code else frozenset([None])


def keys_always_returned(source: Any) -> frozenset[str]:
    each = [(returned and returned.keys) or frozenset() for returned in returns_of(source)]
    return frozenset.intersection(*each) if each else frozenset()


def may_name(source: Any, key: str) -> bool:
    """False only for a function in which `key` is neither a string nor an attribute."""
    return _code_of(source) is None or any(_names(each, key) for _, each in _all_instructions(source))


def reads(source: Any, key: str) -> bool:
    """Whether a function has `x[key]`, `x.get(key)` or `x.key`."""
    return any(
        (each.opname == "LOAD_ATTR" and each.argval == key)
        or (_names(each, key) and (before.argval == "get" or _is_subscript(after)))
        for (_, before), (_, each), (_, after) in _triples([*_all_instructions(source)])
    )


def place_in(source: Any, key: str) -> Place | None:
    """Where a function last names `key`, or else where it last returns."""
    found = [*_all_instructions(source)]
    naming = [(code, each.offset) for code, each in found if _names(each, key)]
    returning = [(code, each.offset) for code, each in found if each.opname.startswith("RETURN_")]
    return next(reversed(naming or returning), None)


def subscripted_name(code: CodeType, offset: int) -> str | None:
    """The `x` of the `x[key]` at `offset`. Empty if that is no plain variable, and None if it is no subscript."""
    *before, failed = [each for each in _instructions(code) if each.offset <= offset]
    if not _is_subscript(failed):
        return None
    loaded: list[Any] = []
    for each in before[-2:]:  # one instruction can load two variables
        is_variable = "LOAD_FAST" in each.opname or each.opname == "LOAD_DEREF"
        names = each.argval if type(each.argval) is tuple else [each.argval]
        loaded += names if is_variable else [""]
    return str(loaded[-2]) if len(loaded) > 1 else ""


def _code_of(source: Any) -> CodeType | None:
    function = source.__func__ if type(source) is MethodType else source
    return function.__code__ if type(function) is FunctionType else None


@lru_cache(maxsize=256)
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return [*dis.get_instructions(code)]


def _all_instructions(source: Any) -> Iterator[tuple[CodeType, dis.Instruction]]:
    """Those of its comprehensions and inner functions first, then its own."""
    codes = [code] if (code := _code_of(source)) else []
    for outer in codes:
        codes += [constant for constant in outer.co_consts if type(constant) is CodeType]
    return ((code, each) for code in reversed(codes) for each in _instructions(code))


def _triples(items: list[T]) -> Iterator[tuple[T, T, T]]:
    return zip(items, items[1:], items[2:], strict=False)


def _names(instruction: dis.Instruction, key: str) -> bool:
    if instruction.opname not in ("LOAD_CONST", "LOAD_ATTR", "STORE_ATTR"):
        return False
    return key in (instruction.argval if type(instruction.argval) is tuple else [instruction.argval])


def _is_subscript(instruction: dis.Instruction) -> bool:
    return instruction.opname == "BINARY_SUBSCR" or instruction.argrepr == "[]"


@lru_cache(maxsize=1024)
def _returns(code: CodeType) -> frozenset[Returned | None]:
    instructions = _instructions(code)
    index_of = {instruction.offset: index for index, instruction in enumerate(instructions)}
    found: set[Returned | None] = set()
    todo: list[tuple[int, _Stack]] = [(0, ())]
    seen = set(todo)
    while todo and len(seen) < _MOST_STATES:
        index, stack = todo.pop()
        instruction = instructions[index]
        if instruction.opname == "RETURN_CONST":
            found.add(Returned(instruction.argval))
        elif instruction.opname == "RETURN_VALUE":
            found.add(stack[-1] if stack else None)
        else:
            for jumps in _ways(instruction):
                following = index_of[instruction.argval] if jumps else index + 1
                state = following, _after(instruction, stack, jumps)
                if state not in seen and following < len(instructions):
                    seen.add(state)
                    todo.append(state)
    visited = {index for index, _ in seen}
    returning = (i for i, each in enumerate(instructions) if each.opname in ("RETURN_CONST", "RETURN_VALUE"))
    if todo or not visited.issuperset(returning):  # no jump leads into an `except` block
        found.add(None)
    return frozenset(found)


def _ways(instruction: dis.Instruction) -> Iterator[bool]:
    if instruction.opcode in _JUMPS:
        yield True
    if not instruction.opname.startswith(_NO_NEXT):
        yield False


def _after(instruction: dis.Instruction, stack: _Stack, jumps: bool) -> _Stack:
    name, argument = instruction.opname, instruction.argval
    depth = max(len(stack) + dis.stack_effect(instruction.opcode, instruction.arg, jump=jumps), 0)
    after = (stack + (None,) * depth)[:depth]
    if name == "DICT_UPDATE" and len(stack) > 1 and stack[-1] and stack[-2]:  # {**other, "key": value}
        (_, keys, lists), (_, more_keys, more_lists) = stack[-2], stack[-1]
        return (
            *after[:-1],
            Returned(None, (keys or frozenset()) | (more_keys or frozenset()), lists | more_lists),
        )
    if name.startswith(_LEAVE_THE_TOP) or not after:
        return after
    if name.startswith(("SWAP", "ROT_")):
        return (None,) * depth
    top = None
    if name == "LOAD_CONST":
        top = Returned(argument)
    elif name == "LOAD_GLOBAL" and argument == "END":
        top = Returned(END)
    elif name == "BUILD_MAP":
        top = _display((key and key.constant for key in stack[depth - 1 :: 2]), stack[depth::2])
    elif name == "BUILD_CONST_KEY_MAP":
        top = _display(stack[-1].constant if stack[-1] else (), stack[depth - 1 :])
    elif name == "BUILD_LIST" or (name == "LIST_EXTEND" and stack[-1]):  # extended by constants only
        top = _NEW_LIST if name == "BUILD_LIST" else after[-1]
    return (*after[:-1], top)


def _display(keys: Iterable[Any], values: _Stack) -> Returned:
    entries = {key: value for key, value in zip(keys, values, strict=False) if isinstance(key, str)}
    return Returned(None, frozenset(entries), frozenset(key for key in entries if entries[key] is _NEW_LIST))
