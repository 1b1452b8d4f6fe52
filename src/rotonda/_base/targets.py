"""The object that a `module:name` or `file.py:name` stands for."""

from __future__ import annotations

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import Any

from rotonda._base.diagnostics import did_you_mean


class TargetError(ValueError):
    """A target names nothing."""


def load_object(target: str, folder: Path) -> Any:
    place, _, name = target.rpartition(":")
    if not (place and name) or (place.startswith(".") and not place.endswith(".py")):
        raise TargetError(f"{target!r} should look like package.module:name or ./file.py:name.")
    look_in(folder)
    module = _from_file(folder / place) if place.endswith(".py") else _from_name(place, folder)
    if not hasattr(module, name):
        raise TargetError(f"{place} has no {name!r}.{did_you_mean(name, vars(module))}")
    return getattr(module, name)


def look_in(folder: Path) -> None:
    if str(folder := folder.resolve()) not in sys.path:
        sys.path.insert(0, str(folder))


def _from_name(name: str, folder: Path) -> ModuleType:
    try:
        return import_module(name)
    except ModuleNotFoundError as error:
        if f"{name}.".startswith(f"{error.name}."):  # and not something that it imports
            raise TargetError(f"There is no module {name!r} in {folder}, and none is installed.") from None
        raise


def _from_file(path: Path) -> ModuleType:
    """Stored values name their classes' modules, so a file gets the name that `import` would give it."""
    if not (path := path.resolve()).is_file():
        raise TargetError(f"There is no file {path}.")
    root = next(folder for folder in path.parents if not (folder / "__init__.py").exists())
    look_in(root)
    name = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
    found = None if "." in path.stem else find_spec(name)
    if found and found.origin and Path(found.origin).resolve() == path:
        return import_module(name)
    name = "_".join([*path.parts[-3:-1], path.stem]).replace(".", "_")  # its own is taken
    if name not in sys.modules:
        spec = spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]
