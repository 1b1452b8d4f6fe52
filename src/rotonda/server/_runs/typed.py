"""What a form sends is JSON. The graph gets it as the types that it declares: an enum, a Decimal, a model."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from pydantic import BaseModel, ValidationError

from rotonda.graph._face import declared, key_adapters
from rotonda.server._runs import fitting
from rotonda.server._runs.bodies import Json
from rotonda.server._runs.fitting import Misfit, Path
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.masks import has_mask

_MESSAGES = "messages"  # its reducer takes more forms than its type names


def request_for(graph: Graph, request: Json) -> Json:
    """What does not fit is left as it is: a context may have been carried over from any run."""
    kinds = {"input": declared(graph, "Input"), "context": graph.context_schema}
    return request | {
        name: _converted(kind, request[name]) for name, kind in kinds.items() if name in request
    }


def _converted(kind: Any, given: Any) -> Any:
    adapters = key_adapters(kind)

    def convert(key: str | None, value: Any) -> Any:
        with suppress(ValidationError):
            if key in adapters and key != _MESSAGES:
                return _with_extras(adapters[key].validate_json(json.dumps(value)), value)
        return value

    if None in adapters or not isinstance(given, dict):
        return convert(None, given)
    return {key: convert(key, value) for key, value in given.items()}


def _with_extras(converted: Any, given: Any) -> Any:
    """Pydantic drops the keys that a TypedDict does not declare."""
    if type(converted) is type(given) is dict and converted.keys() <= given.keys():
        return {key: _with_extras(converted.get(key, part), part) for key, part in given.items()}
    if type(converted) is type(given) is list and len(converted) == len(given):
        return [*map(_with_extras, converted, given)]
    return converted


def is_record(kind: Any) -> bool:
    """Whether a run fails without the keys that `kind` requires."""
    return isinstance(kind, type) and (is_dataclass(kind) or issubclass(kind, BaseModel))


def misfits(kind: Any, given: Any, known: Json, at: Path) -> list[Misfit]:
    """`known` is what the thread has already, which a model's validators may look at too."""
    adapters, found = key_adapters(kind), []
    parts = {None: given} if None in adapters or not isinstance(given, dict) else given
    for key, value in parts.items():
        try:
            if key in adapters and key != _MESSAGES and not has_mask(value):
                adapters[key].validate_json(json.dumps(value))
        except ValidationError as error:
            found += fitting.of_error(error, at if key is None else [*at, key])
    if is_record(kind) and issubclass(kind, BaseModel) and isinstance(given, dict):
        plain = {key: value for key, value in given.items() if key != _MESSAGES and not has_mask(value)}
        try:
            kind.model_validate({**known, **_converted(kind, plain)}, by_name=True)
        except ValidationError as error:
            found += [each for each in fitting.of_error(error, at) if each["rule"] != "required"]
    return found


def edited(graph: Graph, key: str, old: Any, new: Any, at: Path) -> Any:
    """`new` as the state's type for `key`. A value that was not of that type before stays in its form."""
    builder = getattr(graph, "builder", None)
    adapter = key_adapters(builder.state_schema).get(key) if builder and key != _MESSAGES else None
    if adapter is None:
        return new
    before, faults = _validated(adapter, old, at) if old is not None else (None, [])
    after, found = _validated(adapter, new, at)
    fitting.refuse([each for each in found if each not in faults])
    return _with_extras(after, new) if not (faults or found) and _same_classes(before, old) else new


def _validated(adapter: Any, value: Any, at: Path) -> tuple[Any, list[Misfit]]:
    try:
        return adapter.validate_python(value), []
    except ValidationError as error:
        return value, fitting.of_error(error, at)


def _same_classes(one: Any, other: Any) -> bool:
    if type(one) is type(other) is list:
        return all(map(_same_classes, one, other))
    if type(one) is type(other) is dict:
        return all(_same_classes(one[key], other[key]) for key in one.keys() & other.keys())
    return type(one) is type(other)
