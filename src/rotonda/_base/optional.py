"""Packages that Rotonda supports and does not require."""

import importlib
import sys
from types import ModuleType
from typing import Any

from rotonda.errors import MissingExtraError


def require(module: str, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say which extra provides it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"{purpose} needs the package {module.partition('.')[0]!r}. "
            f"Install Rotonda with its {extra!r} extra, for example from a clone: pip install '.[{extra}]'"
        ) from error


def loaded(module: str, name: str) -> Any:
    """`module.name` if the program has imported the module, else None. Never imports."""
    return getattr(sys.modules.get(module), name, None)


def is_model_class(kind: Any) -> bool:
    """Whether `kind` is a pydantic model class."""
    base = loaded("pydantic.main", "BaseModel")
    return base is not None and isinstance(kind, type) and base in kind.__mro__


def langchain_config_var() -> Any:
    """The context variable through which LangChain hands a config to nested calls, once it is imported."""
    if "langchain_core.runnables.config" not in sys.modules:
        if "langchain_core.callbacks.base" not in sys.modules:
            return None
        # A tracer may be on before any Runnable exists.
        importlib.import_module("langchain_core.runnables.config")
    return loaded("langchain_core.runnables.config", "var_child_runnable_config")
