"""Pydantic's aliases. The state is kept under its fields' names, and an alias is another way to give one."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING, Any

from rotonda._base.optional import is_model_class, loaded
from rotonda.channels.base import MISSING
from rotonda.errors import InvalidUpdateError
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan

Path = Sequence[Any]  # a key, and then keys or indexes within its value
Aliases = Mapping[str, Sequence[Path]]


def paths_of(kind: Any, key: str, extras: Sequence[Any]) -> list[Path]:
    """Where else a dict may hold `key`, in the order in which pydantic looks."""
    settings = getattr(kind, "model_config", None) or getattr(kind, "__pydantic_config__", {})
    if settings.get("validate_by_alias") is False:
        return []
    default = getattr(getattr(kind, "__dataclass_fields__", {}).get(key), "default", None)
    for info in (_fields(kind).get(key), default, *reversed(extras)):
        if (alias := getattr(info, "validation_alias", None)) is not None:
            choices = getattr(alias, "choices", [alias])
            paths = [getattr(choice, "path", [choice]) for choice in choices]
            return [] if paths == [[key]] else paths
    return []


def _fields(kind: Any) -> Mapping[str, Any]:
    if is_model_class(kind):
        kind.model_rebuild(raise_errors=False)  # a field that names a later class has no generated alias yet
    return getattr(kind, "model_fields" if is_model_class(kind) else "__pydantic_fields__", {})


def constructor(kind: Any, aliases: Aliases) -> Callable[..., Any]:
    """What builds a `kind` from values under its fields' names. Pydantic's own would ignore an aliased one."""
    if is_model_class(kind):
        return _model_constructor(kind, aliases)
    if aliases and _fields(kind):  # a pydantic dataclass
        clash = any(path[0] in _fields(kind) for paths in aliases.values() for path in paths)
        options = {"by_name": True, "by_alias": not clash}
        return lambda **values: kind.__pydantic_validator__.validate_python(values, **options)
    return kind  # type: ignore[no-any-return]


def _model_constructor(kind: Any, aliases: Aliases) -> Callable[..., Any]:
    # A server shows nested models by name too, and what it shows must be good to send back.
    options = (
        {"by_name": True}
        if "by_name" in loaded("pydantic.main", "BaseModel").model_validate.__kwdefaults__
        else {}
    )
    if not aliases:
        return lambda **values: kind.model_validate(values, **options)

    @cache
    def by_name() -> Any:
        """Set on a subclass, this reaches a custom __init__, and leaves nested models their aliases."""
        kind.model_rebuild()
        settings = {"populate_by_name": True, "validate_by_name": True, "validate_by_alias": False}
        body = {"model_config": {"title": kind.__name__, **kind.model_config, **settings}}
        return type(kind)(f"{kind.__name__}ByName", (kind,), {**body, "__module__": kind.__module__})

    def build(**values: Any) -> Any:
        record = by_name().model_validate(values, **options)
        object.__setattr__(record, "__class__", kind)
        return record

    return build


def accept_aliases(plan: Plan, of_input: Aliases, of_schemas: Iterable[Aliases]) -> None:
    """Have the plan take aliases in input and updates.

    Where one field's alias is another's name, input goes by the alias, as its JSON schema says. An update
    goes by the name, as the state that its author read does.
    """
    names = plan.keys.writable
    of_updates: dict[str, list[Path]] = {}
    for aliases in of_schemas:
        for key, paths in aliases.items():
            of_updates.setdefault(key, []).extend(path for path in paths if path[0] not in names)
    if not of_updates:
        return
    plan.aliases = {path[0] for paths in of_updates.values() for path in paths}
    parse_input, parse = plan.parse_input, plan.nodes[plan.entry].parse
    plan.parse_input = lambda given: parse_input(
        _renamed(given, of_updates if isinstance(given, Command) else of_input, plan)
    )
    for node in plan.nodes.values():
        node.parse = lambda result, node: parse(_renamed(result, of_updates, plan), node)


def _renamed(update: Any, aliases: Aliases, plan: Plan) -> Any:
    if isinstance(update, Command):
        return update if update.graph else replace(update, update=_renamed(update.update, aliases, plan))
    if type(update) in (list, tuple):
        if update and all(type(part) is tuple and len(part) == 2 for part in update):  # a Command's pairs
            return [pair for part in update for pair in _renamed(dict([part]), aliases, plan).items()]
        return [_renamed(part, aliases, plan) for part in update]
    if not isinstance(update, Mapping):
        return update
    found, used = {}, set()
    for key, paths in aliases.items():
        for path in paths:
            if (value := _at(update, path)) is not MISSING:
                found[key] = value
                used.add(path[0])
                break
    # A key without an alias keeps its value, though another field's path leads into it.
    rest = {
        k: v for k, v in update.items() if k not in used or (k in plan.keys.writable and k not in aliases)
    }
    for key in found.keys() & rest.keys():
        if found[key] is not rest[key] and found[key] != rest[key]:
            raise InvalidUpdateError(
                f"The key {key!r} was given two values, by its name and by its alias. Give one of them."
            )
    return found | rest


def _at(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(value, Mapping):
            value = value.get(step, MISSING)
        elif isinstance(value, (list, tuple)) and isinstance(step, int) and -len(value) <= step < len(value):
            value = value[step]
        else:
            return MISSING
    return value
