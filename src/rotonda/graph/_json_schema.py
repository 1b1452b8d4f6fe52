"""A graph's input, output and context as JSON schemas and pydantic models."""

from __future__ import annotations

import sys
import typing
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from enum import EnumMeta
from functools import reduce
from importlib.util import find_spec
from operator import or_
from types import UnionType
from typing import TYPE_CHECKING, Annotated, Any, Literal, cast, get_args, get_origin, get_type_hints
from uuid import UUID

import typing_extensions
from typing_extensions import NotRequired, Required, is_typeddict

from rotonda._base.hints import signature
from rotonda._base.optional import is_model_class, require
from rotonda.graph._schema import has_keys, resolve_hints

if TYPE_CHECKING:
    from pydantic import BaseModel

Side = Literal["Input", "Output"]

_CONFIG_KEYS = {
    "tags": list[str],
    "metadata": dict[str, Any],
    "run_name": str,
    "max_concurrency": int | None,
    "recursion_limit": int,
    "run_id": UUID | None,
}


def declared(graph: Any, side: Side) -> Any:
    """The type that the builder was given, or that the entrypoint's function is annotated with."""
    if builder := getattr(graph, "builder", None):
        return builder.input_schema if side == "Input" else builder.output_schema
    if graph.plan.subscribers:
        return graph._declared(side)
    return _annotation(graph.plan.nodes[graph.plan.entry].source, side)


def _annotation(function: Any, side: Side) -> Any:
    name = next(iter(signature(function).parameters)) if side == "Input" else "return"
    hint = get_type_hints(function).get(name, Any)
    if getattr(get_origin(hint) or hint, "__qualname__", None) == "entrypoint.final":
        return next(iter(get_args(hint)), Any)
    return hint


def of_graph(graph: Any, side: Side) -> dict[str, Any]:
    kind = declared(graph, side)
    schema = json_schema(kind, by_alias=side == "Input")
    if not (is_typeddict(kind) or is_model_class(kind)):
        schema["title"] = graph.name + side
    for key in [*schema.get("required", ())] if is_dataclass(kind) else ():
        if {"type": "null"} in schema["properties"][key].get("anyOf", ()):
            schema["properties"][key]["default"] = None
            schema["required"].remove(key)
    return {name: part for name, part in schema.items() if name != "required" or part}


def json_schema(kind: Any, by_alias: bool = False) -> dict[str, Any]:
    """By pydantic, as in LangGraph, or else by msgspec, which leaves out the titles of fields.

    What a caller gives is described `by_alias`. The state and the output have their fields' names.
    """
    if find_spec("pydantic"):
        adapter = _pydantic().TypeAdapter(_for_pydantic(kind))
        options = {} if by_alias else {"by_alias": True, "schema_generator": _as_dumped(kind)}
        return adapter.json_schema(**options)  # type: ignore[no-any-return]
    import msgspec

    schema = msgspec.json.schema(_as_record(kind))
    if "$ref" not in schema:
        return schema
    name = schema.pop("$ref").rpartition("/")[2]
    is_recursive = f"#/$defs/{name}'" in repr(schema)
    top = schema["$defs"][name] if is_recursive else schema["$defs"].pop(name)
    return {**top, **schema} if schema["$defs"] else top


def key_adapters(kind: Any) -> dict[str | None, Any]:
    """Pydantic's adapter for each key of `kind` whose type it knows. A type without keys is under None."""
    pydantic, adapters = _pydantic(), {}
    hints: dict[Any, Any] = {None: kind}
    if is_model_class(kind):
        hints = {name: info.rebuild_annotation() for name, info in kind.model_fields.items()}
    elif has_keys(kind) and not isinstance(kind, EnumMeta):
        hints = _plain_hints(kind)
    for key, hint in hints.items() if kind is not None else ():
        with suppress(pydantic.PydanticUserError):
            adapters[key] = pydantic.TypeAdapter(_for_pydantic(hint))
    return adapters


def _as_dumped(top: Any) -> type:
    from pydantic.json_schema import GenerateJsonSchema

    class AsDumped(GenerateJsonSchema):
        """A model within the state may ask to be shown by its aliases."""

        def generate(self, schema: Any, mode: Any = "validation") -> dict[str, Any]:
            self.by_alias = False
            return super().generate(schema, mode)

        def model_schema(self, schema: Any) -> dict[str, Any]:
            kind, outer = schema["cls"], self.by_alias
            self.by_alias = kind is not top and bool(kind.model_config.get("serialize_by_alias"))
            described = super().model_schema(schema)
            self.by_alias = outer
            return described

    return AsDumped


def input_model(kind: Any, name: str) -> type[BaseModel]:
    if is_model_class(kind):
        return cast("type[BaseModel]", kind)
    return _created(name, _pydantic().RootModel, root=(_for_pydantic(kind), ...))


def output_model(graph: Any) -> type[BaseModel]:
    """Unlike the input's, it has a field for each key, since a run returns a dict whatever its schema."""
    kind, name = declared(graph, "Output"), graph.name + "Output"
    if graph.plan.output.bare or is_model_class(kind):
        return input_model(kind, name)
    hints = get_type_hints(kind) if is_dataclass(kind) else _plain_hints(kind)
    return _model(name, {key: hints[key] for key in graph.plan.output.keys})


def config_model(context: Any, include: Sequence[str], name: str) -> type[BaseModel]:
    fields = {} if context is None else {"configurable": context}
    return _model(name, fields | {key: hint for key, hint in _CONFIG_KEYS.items() if key in include})


def _model(name: str, hints: dict[str, Any]) -> type[BaseModel]:
    fields = {key: (_for_pydantic(hint), None) for key, hint in hints.items() if not key.startswith("_")}
    return _created(name, _pydantic().BaseModel, **fields)


def _pydantic() -> Any:
    return require("pydantic", "langchain", "A model of a graph's input or output")


def _created(name: str, base: Any, /, **fields: Any) -> type[BaseModel]:
    """A model whose fields may hold objects which pydantic does not know."""
    settings = {"arbitrary_types_allowed": True, "protected_namespaces": ()}
    lenient = type(base.__name__, (base,), {"model_config": settings})
    return cast("type[BaseModel]", _pydantic().create_model(name, __base__=lenient, **fields))


def _as_record(kind: Any) -> Any:
    """A plain class that only annotates its keys, as a TypedDict."""
    is_plain = (
        type(kind) is type and has_keys(kind) and not is_dataclass(kind) and not issubclass(kind, tuple)
    )
    return _typed_dict(kind.__name__, resolve_hints(kind)) if is_plain else kind


def _for_pydantic(kind: Any) -> Any:
    kind = _as_record(kind)
    return kind if sys.version_info >= (3, 12) else _backported(kind, ())


def _backported(hint: Any, around: tuple[Any, ...]) -> Any:
    """`hint`, with each `typing.TypedDict` in it replaced: pydantic refuses those before Python 3.12."""
    if is_typeddict(hint):
        if hint in around:  # it holds itself, and the class that replaces it does not exist yet
            return dict[str, Any]
        hints = _plain_hints(hint)
        inner = {key: _backported(value, (*around, hint)) for key, value in hints.items()}
        if inner == hints and not _is_from_typing(hint):
            return hint
        marked = {
            key: value if _is_required(hint, key) else NotRequired[value] for key, value in inner.items()
        }
        twin = _typed_dict(hint.__name__, marked)
        twin.__doc__, twin.__module__ = hint.__doc__, hint.__module__
        return twin
    origin, args = get_origin(hint), get_args(hint)
    inner_args = args if origin is Literal else tuple(_backported(arg, around) for arg in args)
    if inner_args == args:
        return hint
    return reduce(or_, inner_args) if origin is UnionType else origin[inner_args]


def _is_from_typing(kind: Any) -> bool:
    return type(kind).__module__ == typing.__name__


def _typed_dict(name: str, hints: dict[str, Any]) -> Any:
    return typing_extensions.TypedDict(name, hints)  # type: ignore[operator]


def _plain_hints(kind: Any) -> dict[str, Any]:
    return {key: _unmarked(hint)[0] for key, hint in resolve_hints(get_origin(kind) or kind).items()}


def _is_required(kind: Any, key: str) -> bool:
    """`__required_keys__` misses a mark that is inside a string or, on Python 3.10, any mark."""
    mark = _unmarked(resolve_hints(kind)[key])[1]
    return key in kind.__required_keys__ if mark is None else mark is Required


def _unmarked(hint: Any) -> tuple[Any, Any]:
    """The hint without `Required` or `NotRequired`, and which of them it had."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Required, NotRequired):
        return args[0], origin
    if origin is Annotated:
        inner, mark = _unmarked(args[0])
        return Annotated[(inner, *args[1:])], mark
    return hint, None
