"""The arguments that a tool gets from its graph, and that the model neither sees nor can supply."""

from __future__ import annotations

import inspect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from types import UnionType
from typing import Annotated, Any, ForwardRef, Generic, Union, get_args, get_origin, get_type_hints

from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolArg
from langchain_core.tools.base import _DirectlyInjectedToolArg, get_all_basemodel_annotations
from pydantic_core import CoreSchema, core_schema
from typing_extensions import TypeVar

from rotonda._base.context import CURRENT_TASK, task_of
from rotonda._base.hints import signature
from rotonda.runtime import ExecutionInfo
from rotonda.store.base import BaseStore
from rotonda.types import StreamWriter

ContextT = TypeVar("ContextT", default=None)
StateT = TypeVar("StateT", default=dict[str, Any])

_ABSENT = object()


class InjectedState(InjectedToolArg):
    """`Annotated[dict, InjectedState]` is given the graph's state, and `InjectedState("key")` one key."""

    def __init__(self, field: str | None = None) -> None:
        self.field = field


class InjectedStore(InjectedToolArg):
    """`Annotated[BaseStore, InjectedStore]` is given the store that the graph was compiled with."""


@dataclass
class ToolRuntime(_DirectlyInjectedToolArg, Generic[ContextT, StateT]):
    """All that a tool can know of its run. Declare it as a parameter: `runtime: ToolRuntime`."""

    state: StateT
    context: ContextT
    config: RunnableConfig
    stream_writer: StreamWriter
    tool_call_id: str | None
    store: BaseStore | None
    tools: list[BaseTool] = field(default_factory=list)
    execution_info: ExecutionInfo | None = None
    server_info: Any = None

    def emit_output_delta(self, delta: Any) -> None:
        """Send a piece of the tool's output to the `tools` stream, if anyone listens to it."""
        task: Any = task_of(self.config) or CURRENT_TASK.get()
        if task:
            task.emit(
                "tools", {"event": "tool-output-delta", "tool_call_id": self.tool_call_id, "delta": delta}
            )

    @classmethod
    def __get_pydantic_core_schema__(cls, *_: Any) -> CoreSchema:
        # LangChain dumps a tool's arguments on each call, which would walk the whole conversation.
        return core_schema.any_schema(
            serialization=core_schema.plain_serializer_function_ser_schema(lambda _: None)
        )


class Injection:
    """What one tool wants. Reading that is slow, so it is done once for each tool."""

    def __init__(self, tool: BaseTool) -> None:
        self.tool = tool
        self.hidden: set[str] = set()
        self.state: dict[str, str | None] = {}
        self.stores: list[str] = []
        self.runtimes: list[str] = []
        self._optional: set[str] = set()
        for name, hint, has_default in _parameters(tool):
            marks = list(_marks(hint))
            if state := next((mark for mark in marks if _is(mark, InjectedState)), None):
                self.state[name] = getattr(state, "field", None)
            elif any(_is(mark, InjectedStore) for mark in marks):
                self.stores.append(name)
            elif any(_is(mark, ToolRuntime) for mark in marks) or (name == "runtime" and hint is Any):
                self.runtimes.append(name)
            elif not any(_is(mark, (InjectedToolArg, _DirectlyInjectedToolArg)) for mark in marks):
                continue
            self.hidden.add(name)
            if has_default:
                self._optional.add(name)

    def arguments(
        self, given: Mapping[str, Any], state: Any, runtime: ToolRuntime[Any, Any], messages_key: str
    ) -> dict[str, Any]:
        filled = {name: value for name, value in given.items() if name not in self.hidden}
        if isinstance(state, list):
            state = {messages_key: state}
        for name, key in self.state.items():
            value = state if key is None else read(state, key, _ABSENT)
            if value is not _ABSENT:
                filled[name] = value
            elif name not in self._optional:
                raise (KeyError if isinstance(state, Mapping) else AttributeError)(
                    f"Tool {self.tool.name!r} wants the state's key {key!r} as {name!r}, and the state has no "
                    "value for it. Write the key first, or give the parameter a default."
                )
        if self.stores and runtime.store is None:
            raise ValueError(
                f"Cannot inject store into tool {self.tool.name!r}: there is none. "
                "Give the graph one, as in compile(store=InMemoryStore())."
            )
        return filled | dict.fromkeys(self.stores, runtime.store) | dict.fromkeys(self.runtimes, runtime)


def read(state: Any, key: str, default: Any = None) -> Any:
    """A key of a state that is a dict, a dataclass or a model."""
    return state.get(key, default) if isinstance(state, Mapping) else getattr(state, key, default)


def _parameters(tool: BaseTool) -> Iterator[tuple[str, Any, bool]]:
    """Each name, hint and whether it has a default. A schema of the user's own may leave injected ones out."""
    if not isinstance(tool.args_schema, dict):
        schema = tool.get_input_schema()
        declared = signature(schema).parameters
        for name, hint in get_all_basemodel_annotations(schema).items():
            yield name, hint, name in declared and declared[name].default is not inspect.Parameter.empty
    function = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool._run
    try:
        parameters = signature(function).parameters
    except ValueError:  # built in
        return
    scope = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    for name, parameter in parameters.items():
        yield name, _resolved(parameter, scope), parameter.default is not parameter.empty


def _resolved(parameter: inspect.Parameter, scope: dict[str, Any]) -> Any:
    """One annotation by itself, so that another that cannot be resolved does not hide it."""
    hint = Any if parameter.annotation is parameter.empty else parameter.annotation
    if isinstance(hint, ForwardRef):
        hint = hint.__forward_arg__
    if isinstance(hint, str):
        holder = type("Holder", (), {"__annotations__": {"it": hint}})
        with suppress(NameError, TypeError, AttributeError, SyntaxError):
            return get_type_hints(holder, scope, include_extras=True)["it"]
        if hint.startswith("ToolRuntime"):
            return ToolRuntime
    return hint


def _marks(hint: Any) -> Iterator[Any]:
    """The classes that a hint allows, and what it is annotated with."""
    origin = get_origin(hint)
    if origin is Annotated:
        yield from get_args(hint)[1:]
        yield from _marks(get_args(hint)[0])
    elif origin in (Union, UnionType):
        for option in get_args(hint):
            yield from _marks(option)
    else:
        yield origin or hint


def _is(mark: Any, kind: type | tuple[type, ...]) -> bool:
    return issubclass(mark, kind) if isinstance(mark, type) else isinstance(mark, kind)
