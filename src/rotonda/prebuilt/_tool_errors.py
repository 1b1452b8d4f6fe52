"""Which failures of a tool go back to the model, and in what words."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from types import UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints

from langchain_core.tools import ToolException
from pydantic import ValidationError

from rotonda._base.diagnostics import brief
from rotonda._base.hints import signature

Kinds = tuple[type[Exception], ...]
ErrorHandling = bool | str | Callable[..., Any] | type[Exception] | Kinds


class ToolInvocationError(ToolException):
    """The model called a tool with arguments that do not fit its schema."""

    def __init__(
        self,
        tool_name: str,
        source: ValidationError,
        tool_kwargs: dict[str, Any],
        filtered_errors: Sequence[Any] | None = None,
    ) -> None:
        problems = "\n".join(
            ": ".join(filter(None, [".".join(map(str, error["loc"])), error["msg"]]))
            for error in (source.errors() if filtered_errors is None else filtered_errors)
        )
        self.message = (
            f"Error invoking tool {tool_name!r} with kwargs {tool_kwargs}:\n{problems}\n"
            "Correct the arguments and call it again."
        )
        self.tool_name = tool_name
        self.source = source
        self.tool_kwargs = tool_kwargs
        self.filtered_errors = filtered_errors
        super().__init__(self.message)


def report_bad_arguments(error: ToolInvocationError) -> str:
    """The default: the model hears of its own mistakes, and any other failure is raised."""
    return error.message


def handling(option: ErrorHandling) -> tuple[Kinds, Callable[[Exception], Any]]:
    """The errors that `handle_tool_errors=option` catches, and what turns one into a reply."""
    if not option:
        return (), _report
    if option is True:
        return (Exception,), _report
    if isinstance(option, str):
        return (Exception,), lambda _: option
    if isinstance(option, (type, tuple)) and _are_errors(
        kinds := option if isinstance(option, tuple) else (option,)
    ):
        return kinds, _report
    if callable(option):
        return _accepted_by(option), option
    raise ValueError(
        f"Got unexpected type of handle_tool_errors: {brief(option)}. "
        "Give a bool, a text, one or a tuple of exception classes, or a function."
    )


def _report(error: Exception) -> str:
    return f"Error: {error!r}\n Please fix your mistakes."


def _are_errors(kinds: tuple[Any, ...]) -> bool:
    return all(isinstance(kind, type) and issubclass(kind, Exception) for kind in kinds)


def _accepted_by(handler: Callable[..., Any]) -> Kinds:
    try:
        first = next(iter(signature(handler).parameters.values()))
    except (ValueError, StopIteration):  # built in, such as str
        return (Exception,)
    hint = first.annotation
    if isinstance(hint, str):
        function: Any = getattr(handler, "func", handler)
        hint = get_type_hints(function if inspect.isroutine(function) else function.__call__)[first.name]
    if hint in (first.empty, Any, BaseException):
        return (Exception,)
    kinds = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    if not _are_errors(kinds):
        raise ValueError(
            f"Arbitrary types are not supported as the error of a handle_tool_errors function, and it takes {hint}. "
            "Annotate it with the exceptions that it handles, as in `error: ValueError | KeyError`."
        )
    return kinds
