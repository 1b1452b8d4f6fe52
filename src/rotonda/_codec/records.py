"""Objects that are their named fields: dataclasses, models, named tuples, Structs and attrs classes.

They share one stored form, `[class, fields, other state, unset fields]`, so a class may change from one
kind to another. No constructor or validator runs on loading: the value was complete when it was stored.
The exception is a pydantic model that was imported as a dump, which only validation makes whole.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import cached_property, lru_cache
from types import MemberDescriptorType
from typing import Any, TypeAlias, cast

import msgspec

from rotonda._base.optional import is_model_class, loaded
from rotonda._codec.classes import misfit, name_of, remember
from rotonda._codec.form import Form
from rotonda.types import Send

RECORD = 40
# In the other state of an imported model, whose inner models and tuples are dicts and lists.
DUMPED = "dumped"

Defaults: TypeAlias = dict[str, Callable[[], Any] | None]  # for each field, what makes its default
_COLLECTED = 1 << 14  # the bit of `type.__flags__` for the types that the garbage collector looks into
_ABSENT: Any = object()
_set = object.__setattr__


def _default(value: Any, factory: Any, missing: Any) -> Callable[[], Any] | None:
    if factory is not missing and factory is not None:
        return factory  # type: ignore[no-any-return]
    return None if value is missing else lambda: deepcopy(value)


def _is_live(value: Any) -> bool:
    from rotonda._codec.forms import has_form  # which imports this module

    return not has_form(value)


class Layout:
    """The fields of a class that keeps them as ordinary attributes."""

    def __init__(self, cls: Any, defaults: Defaults) -> None:
        self.cls = cls
        self.name = name_of(cls)
        self.defaults = defaults
        members = {name: member for base in cls.__mro__[-2::-1] for name, member in vars(base).items()}
        self.slots = {
            name: member
            for name, member in members.items()
            if type(member) is MemberDescriptorType and not name.endswith("__")
        }
        caches = [name for name, member in members.items() if isinstance(member, cached_property)]
        self.not_other = {*defaults, *caches, "__orig_class__", "_attrs_cached_hash"}
        # A field behind a property may lie anywhere, and a Struct with gc=False shows nothing of its own.
        computed = any(hasattr(type(members.get(n)), "__get__") for n in defaults if n not in self.slots)
        self.is_open = bool(cls.__flags__ & _COLLECTED) and (issubclass(cls, tuple) or not computed)

    def refers_to_all(self, value: Any) -> bool:
        """Whether any change to the fields of `value` changes what it, or its `__dict__`, refers to."""
        getattr(value, "__dict__", None)  # which Python makes only on demand
        return self.is_open and all(hasattr(value, name) for name in self.slots)

    def split(self, value: Any) -> list[Any]:
        held = dict(getattr(value, "__dict__", ()))
        if not self.slots and [*held] == [*self.defaults]:  # as nearly always
            return [remember(self.cls, self.name), held, None, None]
        for name in self.slots:
            if (item := getattr(value, name, _ABSENT)) is not _ABSENT:
                held[name] = item
        fields, unset = {}, []
        for name in self.defaults:
            if (item := held[name] if name in held else getattr(value, name, _ABSENT)) is _ABSENT:
                unset.append(name)
            else:
                fields[name] = item
        return [remember(self.cls, self.name), fields, self.other_state(held) or None, unset or None]

    def other_state(self, held: dict[str, Any]) -> dict[str, Any]:
        if self.not_other.issuperset(held):
            return {}
        return {"attributes": {name: item for name, item in held.items() if name not in self.not_other}}

    def build(self, fields: dict[str, Any], other: dict[str, Any], unset: list[str]) -> Any:
        value = object.__new__(self.cls)
        absent = [name for name in unset if name not in fields]
        self.fill(value, {**other.get("attributes", {}), **self.complete(fields, absent)}, other)
        return value

    def fill(self, value: Any, attributes: dict[str, Any], other: dict[str, Any]) -> None:
        for name, item in attributes.items():
            if name in self.slots:
                self.slots[name].__set__(value, item)
            elif hasattr(value, "__dict__"):
                value.__dict__[name] = item
            else:
                raise misfit(self.name, f"it has no place for the attribute {name!r}", "Add it as a field")

    def complete(self, fields: dict[str, Any], absent: Any = ()) -> dict[str, Any]:
        """The stored fields in the class's order, with defaults for those that it has gained."""
        if list(fields) == list(self.defaults):
            return fields
        if lost := [name for name in fields if name not in self.defaults]:
            raise misfit(self.name, f"it has no field {lost[0]!r}", "Put the field back")
        completed = {}
        for name, default in self.defaults.items():
            if name in fields:
                completed[name] = fields[name]
            elif name not in absent:
                if default is None:
                    raise misfit(self.name, f"its field {name!r} was not stored", "Give the field a default")
                completed[name] = self.make_default(name, default, completed)
        return completed

    def make_default(self, name: str, default: Callable[[], Any], earlier: dict[str, Any]) -> Any:
        return default()


class NamedTupleLayout(Layout):
    def split(self, value: Any) -> list[Any]:
        other = self.other_state(getattr(value, "__dict__", {}))
        return [
            remember(self.cls, self.name),
            dict(zip(self.defaults, value, strict=True)),
            other or None,
            None,
        ]

    def build(self, fields: dict[str, Any], other: dict[str, Any], unset: list[str]) -> Any:
        value = tuple.__new__(self.cls, self.complete(fields).values())
        self.fill(value, other.get("attributes", {}), other)
        return value


class StructLayout(Layout):
    def build(self, fields: dict[str, Any], other: dict[str, Any], unset: list[str]) -> Any:
        fields = self.complete(fields)
        value = self.cls(**fields)  # the only way to make one; what __post_init__ changes is undone below
        self.fill(value, {**other.get("attributes", {}), **fields}, other)
        return value


class ModelLayout(Layout):
    """A pydantic model. A live object that it declares not to be data is left out, and made anew."""

    @cached_property
    def excluded(self) -> list[str]:
        return [
            name for name, field in self.cls.model_fields.items() if field.exclude and self.defaults[name]
        ]

    def is_remade(self, name: str, item: Any) -> bool:
        declared = self.cls.__private_attributes__.get(name)
        return bool(declared and (declared.default_factory or declared.default is item)) and _is_live(item)

    def split(self, value: Any) -> list[Any]:
        held, given = value.__dict__, value.__pydantic_fields_set__
        other = self.other_state(held)
        if value.__pydantic_extra__:
            other["extra"] = value.__pydantic_extra__
        if value.__pydantic_private__:
            private = value.__pydantic_private__.items()
            other["private"] = {name: item for name, item in private if not self.is_remade(name, item)}
        if self.excluded:
            live = [name for name in self.excluded if _is_live(held.get(name))]
            held, given = {name: item for name, item in held.items() if name not in live}, given.union(live)
        return self.parts(held, other, given)

    def parts(self, held: dict[str, Any], other: dict[str, Any], given: set[str]) -> list[Any]:
        fields = {name: held[name] for name in self.defaults if name in held}
        unset = [name for name in self.defaults if name not in given]
        return [remember(self.cls, self.name), fields, other or None, unset or None]

    def build(self, fields: dict[str, Any], other: dict[str, Any], unset: list[str]) -> Any:
        cls = self.cls
        stored = {**fields, **other["extra"]} if "extra" in other else fields
        given, extra = set(stored).difference(unset), None
        if cls.model_config.get("extra") == "allow":
            extra = {name: item for name, item in stored.items() if name not in self.defaults}
            stored = {name: item for name, item in stored.items() if name in self.defaults}
        value = object.__new__(cls)
        held = self.complete(stored, [name for name in unset if name not in stored])
        _set(value, "__dict__", {**held, **other.get("attributes", {})})
        _set(value, "__pydantic_fields_set__", given)
        if not cls.__pydantic_root_model__:
            _set(value, "__pydantic_extra__", extra)
        if (private := self.private(other.get("private", {}))) or not cls.__pydantic_root_model__:
            _set(value, "__pydantic_private__", private)
        return value

    def private(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        declared = self.cls.__private_attributes__
        if not declared and not stored:
            return None
        missing = loaded("pydantic_core", "PydanticUndefined")
        gained = {name: declared[name] for name in declared if name not in stored}
        defaults = {name: _default(a.default, a.default_factory, missing) for name, a in gained.items()}
        return {**stored, **{name: default() for name, default in defaults.items() if default}}

    def make_default(self, name: str, default: Callable[[], Any], earlier: dict[str, Any]) -> Any:
        field = self.cls.model_fields[name]
        takes_data = getattr(field, "default_factory_takes_validated_data", False)
        return field.default_factory(earlier) if takes_data else default()


class OldModelLayout(ModelLayout):
    """A pydantic 1 model, which keeps extra fields among the others and private ones in slots."""

    def split(self, value: Any) -> list[Any]:
        other = self.other_state(value.__dict__)
        if private := {name: getattr(value, name) for name in self.slots if hasattr(value, name)}:
            other["private"] = private
        return self.parts(value.__dict__, other, value.__fields_set__)

    def build(self, fields: dict[str, Any], other: dict[str, Any], unset: list[str]) -> Any:
        value = object.__new__(self.cls)
        extra = other.get("attributes", {})
        self.fill(value, {**self.complete(fields), **extra, **other.get("private", {})}, other)
        _set(value, "__fields_set__", {*fields, *extra}.difference(unset))
        return value


@lru_cache(maxsize=1024)
def layout_of(cls: Any) -> Layout | None:
    """How `cls` keeps its fields, or None if it is not a class of this sort."""
    if is_model_class(cls):
        missing = loaded("pydantic_core", "PydanticUndefined")
        fields = cls.model_fields.items()
        return ModelLayout(cls, {name: _default(f.default, f.default_factory, missing) for name, f in fields})
    if any(loaded(module, "BaseModel") in cls.__mro__ for module in ("pydantic.v1.main", "pydantic.main")):
        return OldModelLayout(
            cls, {n: None if f.required else f.get_default for n, f in cls.__fields__.items()}
        )
    if issubclass(cls, msgspec.Struct):
        return StructLayout(cls, _struct_defaults(cls))
    if issubclass(cls, tuple) and hasattr(cls, "_field_defaults"):
        given = cls._field_defaults
        names = cls._fields
        return NamedTupleLayout(
            cls, {name: _default(given.get(name, _ABSENT), None, _ABSENT) for name in names}
        )
    defaults = _attribute_defaults(cls)
    return Layout(cls, defaults) if defaults is not None and _is_plain_object(cls) else None


def _attribute_defaults(cls: Any) -> Defaults | None:
    if dataclasses.is_dataclass(cls):
        missing = dataclasses.MISSING
        return {f.name: _default(f.default, f.default_factory, missing) for f in dataclasses.fields(cls)}
    if hasattr(cls, "__attrs_attrs__"):
        return {field.name: _attrs_default(field.default) for field in cls.__attrs_attrs__}
    if issubclass(cls, Send):
        return {"node": None, "arg": None, "timeout": lambda: None}
    if hasattr(cls, "_asdict") or hasattr(cls, "model_dump"):  # it says that it is data
        return {}
    # Pydantic's value types are thin wrappers.
    for module, base, names in _WRAPPERS:
        if loaded(module, base) in cls.__mro__:
            return dict.fromkeys(names)
    return None


_WRAPPERS = (
    ("pydantic.types", "_SecretBase", ["_secret_value"]),
    ("pydantic.networks", "_BaseUrl", ["_url"]),
    ("pydantic.networks", "_BaseMultiHostUrl", ["_url"]),
    ("pydantic.networks", "NameEmail", ["name", "email"]),
    ("pydantic.v1.types", "SecretField", ["_secret_value"]),
)


def _attrs_default(default: Any) -> Callable[[], Any] | None:
    if isinstance(default, loaded("attr", "Factory")):
        return None if default.takes_self else default.factory
    return _default(default, None, loaded("attr", "NOTHING"))


def _struct_defaults(cls: Any) -> Defaults:
    """Not from `msgspec.structs.fields`, which needs every annotation to resolve."""
    given = dict(zip(reversed(cls.__struct_fields__), reversed(cls.__struct_defaults__), strict=False))
    defaults = {name: given.get(name, msgspec.NODEFAULT) for name in cls.__struct_fields__}
    return {n: _default(d, getattr(d, "factory", None), msgspec.NODEFAULT) for n, d in defaults.items()}


def _is_plain_object(cls: type) -> bool:
    """False if a base written in C holds state that the attributes do not show."""
    base: Any = cls
    while not isinstance(vars(base).get("__new__"), type(len)):
        base = base.__base__
    return base is object


def record_form(cls: type) -> Form | None:
    layout = layout_of(cls)
    if layout is None:
        return None
    frozen = isinstance(layout, NamedTupleLayout) and not cls.__dictoffset__
    return Form(RECORD, layout.split, frozen=frozen, annotated=True, container=True)


def build_record(cls: type, fields: dict[str, Any], other: Any, unset: Any) -> Any:
    layout = layout_of(cls)
    if layout is None:
        raise misfit(name_of(cls), "it is not a dataclass, a model or a named tuple", "Make it one again")
    if other and DUMPED in other and isinstance(layout, ModelLayout):
        fields = {n: item for n, item in fields.items() if n not in getattr(cls, "model_computed_fields", ())}
        with suppress(Exception):  # it was changed after validation, so it is taken as it stands
            return _validated(cls, fields)
    return layout.build(fields, other or {}, unset or [])


def check_unadapted(value: Any, parts: list[Any]) -> None:
    """Raise unless `value` has just the class name and the attributes of the `parts` that it was built from."""

    def outline(name: str, fields: dict[str, Any], other: dict[str, Any] | None, unset: Any) -> Any:
        kinds = {kind: kind == DUMPED or list(held) for kind, held in (other or {}).items()}
        return name, list(fields), kinds, unset

    layout = cast(Layout, layout_of(value.__class__))
    if outline(*layout.split(value)) != outline(*parts):
        raise misfit(parts[0], "it has changed", "Load it without `unadapted`")


def _validated(cls: Any, fields: dict[str, Any]) -> Any:
    """A dump goes by the fields' names, and validation by their aliases."""
    if not is_model_class(cls):
        declared = cls.__fields__
        return cls.parse_obj({declared[n].alias if n in declared else n: item for n, item in fields.items()})
    options = {"by_alias": False, "by_name": True} if "by_name" in cls.model_validate.__kwdefaults__ else {}
    return cls.model_validate(
        fields.get("root", fields) if cls.__pydantic_root_model__ else fields, strict=False, **options
    )
