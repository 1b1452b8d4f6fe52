"""Which values pass a filter, and which namespaces a listing shows."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from rotonda.store._ops import ListNamespacesOp, MatchCondition, Namespace

Test = Callable[[Any], bool]

_ORDERINGS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


def value_test(wanted: Any) -> Test:
    """A filter as a function. A missing field counts as None."""
    if isinstance(wanted, Mapping):
        tests = [_condition(name, part) for name, part in wanted.items()]
        if not tests:
            return lambda value: isinstance(value, Mapping)
        return lambda value: all(test(value) for test in tests)
    if isinstance(wanted, list | tuple):
        tests = [value_test(part) for part in wanted]
        return lambda value: (
            isinstance(value, list | tuple)
            and len(value) == len(tests)
            and all(test(part) for test, part in zip(tests, value, strict=True))
        )
    return lambda value: bool(value == wanted)


def _condition(name: Any, wanted: Any) -> Test:
    if name == "$eq":
        return lambda value: bool(value == wanted)
    if name == "$ne":
        return lambda value: bool(value != wanted)
    if name in _ORDERINGS:
        return lambda value: _in_order(_ORDERINGS[name], value, wanted)
    if str(name).startswith("$"):
        raise ValueError(f"Unsupported operator: {name}. A filter can use $eq, $ne, {', '.join(_ORDERINGS)}.")
    test = value_test(wanted)
    return lambda value: isinstance(value, Mapping) and test(_field(value, name))


def _field(value: Any, name: Any) -> Any:
    if name in value:
        return value[name]
    for part in str(name).split("."):
        value = value.get(part) if isinstance(value, Mapping) else None
    return value


def _in_order(compare: Callable[[Any, Any], Any], value: Any, wanted: Any) -> bool:
    if isinstance(value, str) or isinstance(wanted, str):
        with suppress(TypeError, ValueError, OverflowError):
            value, wanted = float(value), float(wanted)
    try:
        return bool(compare(value, wanted))
    except (TypeError, ArithmeticError):  # missing, or of a kind that has no order with the other
        return False


def listed(namespaces: Iterable[Namespace], op: ListNamespacesOp) -> list[Namespace]:
    conditions = op.match_conditions or ()
    shown = {each[: op.max_depth] for each in namespaces if all(_fits(each, c) for c in conditions)}
    return sorted(shown)[op.offset : op.offset + op.limit]


def _fits(namespace: Namespace, condition: MatchCondition) -> bool:
    spare = len(namespace) - len(condition.path)
    labels = namespace[spare:] if condition.match_type == "suffix" else namespace
    return spare >= 0 and all(
        want in ("*", label) for want, label in zip(condition.path, labels, strict=False)
    )


def fixed_prefix(op: ListNamespacesOp) -> Namespace:
    """Labels that every listed namespace begins with."""
    path = next((tuple(c.path) for c in op.match_conditions or () if c.match_type == "prefix"), ())
    return path[: path.index("*")] if "*" in path else path
