"""What a function's `return` statements are seen to give, read from its bytecode. Nothing is run."""

from __future__ import annotations

import dis
from collections.abc import Iterator
from functools import lru_cache
from types import CodeType, FunctionType, MethodType
from typing import Any, NamedTuple

from rotonda.constants import END


class Returned(NamedTuple):
    """A constant, or a dict display with at least these keys."""

    constant: Any = None
    keys: frozenset[str] | None = None


_Stack = tuple[Returned | None, ...]  # None: some other value

_JUMPS = {*dis.hasjrel, *dis.hasjabs}
_NO_NEXT = ("JUMP_FORWARD", "JUMP_BACKWARD", "JUMP_ABSOLUTE", "RAISE_VARARGS", "RERAISE")
_LEAVE_THE_TOP = ("POP_", "JUMP_", "STORE_", "NOP", "NOT_TAKEN", "EXTENDED_ARG", "DICT_UPDATE", "MAP_ADD")
_MOST_STATES = 5000


def returns_of(source: Any) -> frozenset[Returned | None]:
    """One entry for each kind of result. None stands for any that only running the code would tell."""
    function = source.__func__ if type(source) is MethodType else source
    return _returns(function.__code__) if type(function) is FunctionType else frozenset([None])


def keys_always_returned(source: Any) -> frozenset[str]:
    each = [(returned and returned.keys) or frozenset() for returned in returns_of(source)]
    return frozenset.intersection(*each) if each else frozenset()


@lru_cache(maxsize=1024)
def _returns(code: CodeType) -> frozenset[Returned | None]:
    instructions = [*dis.get_instructions(code)]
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
        top = _display(key and key.constant for key in stack[depth - 1 :: 2])
    elif name == "BUILD_CONST_KEY_MAP":
        top = _display(stack[-1].constant if stack[-1] else ())
    return (*after[:-1], top)


def _display(keys: Any) -> Returned:
    return Returned(keys=frozenset(key for key in keys if isinstance(key, str)))
