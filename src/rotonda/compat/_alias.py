"""The import hook. Its modules only hand names on, so nothing is added to Rotonda's own."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from opcode import opmap
from types import FrameType, ModuleType
from typing import Any

from rotonda.compat import _names
from rotonda.compat._borrowed import lender_of
from rotonda.compat._missing import reason_for
from rotonda.compat._names import ROOT

_REMEDY = "`rotonda check --migrate PATH` lists all that a program would miss."


def install_finder() -> None:
    if any(isinstance(finder, _Finder) for finder in sys.meta_path):
        return
    if any(name.partition(".")[0] == ROOT and module for name, module in sys.modules.items()):
        raise RuntimeError(
            "LangGraph has already been imported, and the two engines cannot be mixed. Call "
            "rotonda.compat.install() before any import of langgraph or of a package built on it, such as "
            "langchain.agents, or start the program with `rotonda exec`."
        )
    sys.meta_path.insert(0, _Finder())


class _Finder(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        root, _, module = fullname.partition(".")
        if root != ROOT:
            return None
        if _names.is_add_on(module):  # the alias's own packages have no folders to look in
            folders = path or [os.path.join(entry, *fullname.split(".")[:-1]) for entry in sys.path]
            return PathFinder.find_spec(fullname, folders)
        if not _names.has_module(module):  # returning None would let the next finder supply LangGraph's
            raise ModuleNotFoundError(
                f"Rotonda does not offer the module {fullname}. {reason_for(module) or _REMEDY}",
                name=fullname,
            )
        return ModuleSpec(fullname, self, origin="rotonda", is_package=True)

    def create_module(self, spec: ModuleSpec) -> ModuleType:
        return _Alias(spec.name)

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__all__"] = _names.public_names(module.__name__.partition(".")[2])


class _Alias(ModuleType):
    def __getattr__(self, name: str) -> Any:
        try:
            value = vars(self)[name] = _names.look_up(self.__name__.partition(".")[2], name)
        except KeyError:
            if lender := lender_of(self.__name__.partition(".")[2], name):
                return getattr(import_module(lender), name)
            # `from ... import` would replace an AttributeError's message, and hasattr() needs that error.
            kind = ImportError if _is_importing(sys._getframe(1)) else AttributeError
            why = reason_for(self.__name__.partition(".")[2], name) or _REMEDY
            raise kind(f"Rotonda does not offer {self.__name__}.{name}. {why}") from None
        return value

    def __dir__(self) -> list[str]:
        return [*vars(self), *vars(self).get("__all__", ())]


def _is_importing(frame: FrameType) -> bool:
    return frame.f_code.co_code[frame.f_lasti] == opmap["IMPORT_FROM"]
