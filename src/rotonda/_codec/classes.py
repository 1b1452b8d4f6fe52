"""The names under which classes are stored, and the way back from a name to a loaded class."""

from __future__ import annotations

import importlib
import sys
import weakref
from collections.abc import Iterator
from typing import Any

from rotonda._base.optional import loaded, require
from rotonda.errors import MissingExtraError, UnloadableValueError

# The only modules that reading may import. Their classes need no place on an allow-list.
_OWN_MODULES = ("rotonda.types", "rotonda.errors", "rotonda.store.base")
_LANGCHAIN_MODULES = frozenset(
    f"langchain_core.{module}"
    for module in (
        *("agents", "documents.base", "prompt_values", "outputs.chat_generation", "outputs.generation"),
        *("messages.ai", "messages.base", "messages.chat", "messages.function", "messages.human"),
        *("messages.modifier", "messages.system", "messages.tool"),
    )
)
_TRUSTED_MODULES = frozenset({"builtins", "pydantic.networks", "pydantic.types", *_OWN_MODULES}).union(
    _LANGCHAIN_MODULES, ["pydantic_core", "pydantic_core._pydantic_core"]
)

_renamed: dict[str, type] = {}
# For a class that its module does not list: the one last seen under its name, and its newest namesake then.
_unlisted: dict[str, tuple[weakref.ref[type], weakref.ref[type]]] = {}
searched: dict[str, type | None] = {}  # saves repeating a search within one read; the reader empties it


def register_former_name(cls: type, name: str) -> None:
    """Load the values that were stored under `name`, such as `"billing.models.Invoice"`, as `cls`."""
    if not isinstance(cls, type) or not isinstance(name, str) or "." not in dotted(name):
        raise TypeError(
            "register_former_name() takes a class and the module and name that it used to have, "
            f"as in register_former_name(Invoice, 'billing.models.Bill'). It got {cls!r} and {name!r}."
        )
    _renamed[dotted(name)] = cls


def dotted(name: str) -> str:
    return name.replace(":", ".")


def name_of(cls: type) -> str:
    """`module:qualified name`. Rotonda's classes go by their public module, which will never move."""
    module = cls.__module__
    if module.startswith("rotonda."):
        module = next((own for own in _OWN_MODULES if loaded(own, cls.__name__) is cls), module)
    elif module == "__mp_main__":  # what a spawned process calls its parent's script
        module = "__main__"
    return f"{module}:{cls.__qualname__}"


def remember(cls: type, name: str) -> str:
    """Note that a value of `cls` is being stored under `name`, so that this process gets `cls` back."""
    known = _unlisted.get(name)
    if known is None or known[0]() is not cls:
        if _listed(name) is cls:
            _unlisted.pop(name, None)
        else:
            _unlisted[name] = weakref.ref(cls), weakref.ref(_newest_namesake(cls))
    return name


def find_class(name: str, allowed: frozenset[str] | None) -> type:
    """The loaded class that `name` stands for."""
    module, qualified = name.split(":", 1)
    cls = _renamed.get(dotted(name)) if _renamed else None
    if cls is None:
        import_known(module)
        cls = _lookup(name)
    if cls is None and "[" in qualified:  # a generic model that has not been given these arguments yet
        return find_class(name.partition("[")[0], allowed)
    if cls is None:
        raise UnloadableValueError(
            f"A stored value needs the class {dotted(name)}, which this program has not loaded. "
            "Import or define it before using the thread. If it was moved or renamed, call "
            f"rotonda.checkpoint.serde.register_former_name(TheClass, {dotted(name)!r})."
        )
    if allowed is not None and not _is_allowed(cls, allowed):
        raise UnloadableValueError(
            f"A stored value needs the class {dotted(name)}, which the serializer does not allow. "
            f"Add {(cls.__module__, cls.__name__)!r} to its allowed_msgpack_modules."
        )
    return cls


def import_known(module: str) -> None:
    if module in _LANGCHAIN_MODULES:
        try:
            require(module, "langchain", "Loading a stored LangChain object")
        except MissingExtraError as error:
            raise UnloadableValueError(str(error)) from error
    elif module in _OWN_MODULES and module not in sys.modules:
        importlib.import_module(module)


def misfit(name: str, why: str, remedy: str) -> UnloadableValueError:
    return UnloadableValueError(
        f"A stored value no longer fits the class {dotted(name)}: {why}. "
        f"{remedy}, or keep the old definition under another name and call "
        f"rotonda.checkpoint.serde.register_former_name(OldClass, {dotted(name)!r})."
    )


def _is_allowed(cls: type, allowed: frozenset[str]) -> bool:
    module, qualified = name_of(cls).partition("[")[0].split(":", 1)
    names = (f"{module}.{qualified}", f"{module}.{qualified.rpartition('.')[2]}")
    return module in _TRUSTED_MODULES or not allowed.isdisjoint(names)


def _lookup(name: str) -> type | None:
    if name not in _unlisted and (cls := _listed(name)):
        return cls
    try:
        return searched[name]
    except KeyError:
        cls = searched[name] = _search(name)
        return cls


def _listed(name: str) -> type | None:
    """Reads namespaces directly, because `getattr` on a lazy module would import."""
    module, qualified = name.split(":", 1)
    found: Any = sys.modules.get(module)
    try:
        for part in qualified.split("."):
            found = object.__getattribute__(found, "__dict__")[part]
    except (AttributeError, KeyError):
        return None
    return found if issubclass(type(found), type) else None


def _search(name: str) -> type | None:
    """Of the classes called `name`: the one last stored, unless the name has been defined again since."""
    if name in _unlisted and (last := _unlisted[name][0]()):
        newest = _newest_namesake(last)
        return last if newest is _unlisted[name][1]() else newest
    if cls := _listed(name):
        return cls
    qualified = name.split(":", 1)[1]
    for cls in _all_classes():
        if cls.__qualname__ == qualified and name_of(cls) == name:
            newest = _newest_namesake(cls)
            remember(newest, name)
            return newest
    return None


def _newest_namesake(cls: type) -> type:
    siblings: list[type] = type.__subclasses__(cls.__base__ or object)
    name, module = cls.__qualname__, cls.__module__
    return next((c for c in reversed(siblings) if c.__qualname__ == name and c.__module__ == module), cls)


def _all_classes() -> Iterator[type]:
    classes: list[type] = [object]
    for base in classes:
        children: list[type] = type.__subclasses__(base)
        classes += [child for child in children if child.__base__ is base]
    return reversed(classes)
