"""The user's functions and Runnables, as nodes and routers: what they are called, want and declare."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable, Container, Mapping
from functools import partial
from types import FunctionType, MethodType
from typing import Any, Literal, get_args, get_origin

from rotonda._base.context import CURRENT_TASK
from rotonda._base.diagnostics import brief
from rotonda._base.hints import annotations_of, signature
from rotonda._base.waiting import off_loop
from rotonda._langchain import as_runnable, call, call_async
from rotonda.engine.drivers import Action
from rotonda.graph._schema import has_keys
from rotonda.runtime import Runtime
from rotonda.types import Command

# The parameters that are filled in by name, each with a word that its annotation would hold.
_INJECTED = {
    "config": "RunnableConfig",
    "runtime": "Runtime",
    "store": "Store",
    "writer": "",
    "previous": "",
    "error": "NodeError",
}


_YIELDS = inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR


def is_runnable(source: Any) -> bool:
    return hasattr(source, "invoke") and hasattr(source, "ainvoke") and not isinstance(source, type)


def name_of(source: Any) -> str:
    if is_runnable(source) and hasattr(source, "get_name"):
        return str(source.get_name())
    return str(getattr(source, "__name__", None) or type(source).__name__)


class Callee:
    """A node's or router's code. `invoke` and `ainvoke` call it by itself, as a unit test does."""

    __slots__ = ("_wants", "action", "function", "is_runnable", "name", "source")

    def __init__(self, source: Any, name: str) -> None:
        self.name = name
        self._wants: Mapping[str, bool] = {}
        is_plain = (
            type(source) is FunctionType and not source.__dict__ and not source.__code__.co_flags & _YIELDS
        )
        if is_plain:
            self.source = self.function = source
        else:
            if not callable(source) and not is_runnable(source):
                source = _coerced(source, name)
            elif inspect.isgeneratorfunction(source) or inspect.isasyncgenfunction(source):
                source = as_runnable(source, name)
            self.source, self.function = source, _function_behind(source)
        self.is_runnable = not is_plain and is_runnable(source)
        if self.is_runnable:
            self.action = Action(_with_config(call, source), _with_config(call_async, source))
            return
        self._wants = injected_parameters(source)
        function = self._injecting if self._wants else source
        self.action = Action(self._refuse_sync, function) if is_async(source) else Action(function)

    @property
    def func(self) -> Any:
        """The function, unless it is `async def`."""
        return None if self.action.async_ else self.source

    @property
    def afunc(self) -> Any:
        """The function, to be awaited."""
        return self.source if self.action.async_ else self._in_a_thread

    async def _in_a_thread(self, *args: Any, **kwargs: Any) -> Any:
        return await off_loop(partial(self.source, *args, **kwargs))

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if self.is_runnable:
            return self.source.invoke(input, config, **kwargs)
        if self.action.async_:
            self._refuse_sync(input)
        return self.source(input, **arguments(self._wants, CURRENT_TASK.get(), config) | kwargs)

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        if self.is_runnable:
            return await self.source.ainvoke(input, config, **kwargs)
        result = self.source(input, **arguments(self._wants, CURRENT_TASK.get(), config) | kwargs)
        return await result if self.action.async_ else result

    def _injecting(self, state: Any) -> Any:
        return self.source(state, **arguments(self._wants, CURRENT_TASK.get()))

    def _refuse_sync(self, _: Any) -> Any:
        raise sync_call_error(self.name)

    # What its annotations declare

    def input_schema(self, known: Container[Any] = ()) -> Any:
        """The schema that its first parameter is annotated with, if any. Those `known` need no closer look."""
        function = self.function
        if function is None or not annotations_of(function):
            return None
        code = function.__code__
        first = type(function) is MethodType
        hint = self._hint(code.co_varnames[first]) if first < code.co_argcount else None
        if isinstance(hint, type) and hint in known:
            return hint
        return hint if has_keys(hint) and not hasattr(hint, "lc_id") else None

    def returned_labels(self) -> tuple[Any, ...] | None:
        """The values of a `Literal` return annotation."""
        return _literals(self._hint("return"))

    def command_destinations(self) -> tuple[str, ...]:
        """The names in a `Command[Literal[...]]` return annotation."""
        hint = self._hint("return")
        if hint is None or getattr(hint, "__origin__", hint) is dict:
            return ()
        for option in (hint, *get_args(hint)):
            if get_origin(option) is Command:
                return _literals(get_args(option)[0]) or ()
        return ()

    def _hint(self, name: str) -> Any:
        function = self.function
        hint = annotations_of(function).get(name) if function else None
        while function and isinstance(hint, str):
            try:  # the user's own annotation, as typing.get_type_hints evaluates it, without needing the others
                hint = eval(hint, function.__globals__)
            except Exception:
                return None
        return hint


def sync_call_error(name: str) -> TypeError:
    return TypeError(
        f'No synchronous function provided to "{name}": it is `async def`. '
        "Run the graph with ainvoke() or astream(), or make the function a plain `def`."
    )


def _literals(hint: Any) -> tuple[Any, ...] | None:
    return get_args(hint) if get_origin(hint) is Literal else None


def _coerced(source: Any, name: str) -> Any:
    if isinstance(source, dict) and "langchain_core.runnables" in sys.modules:
        return sys.modules["langchain_core.runnables"].RunnableParallel(source)
    raise TypeError(
        f"Expected a Runnable, callable or dict for {name!r}, and got {brief(source)}. "
        "Pass the function itself, without calling it."
    )


def _with_config(caller: Callable[[Any, Any, Any], Any], runnable: Any) -> Callable[[Any], Any]:
    return lambda state: caller(runnable, state, CURRENT_TASK.get().config)  # type: ignore[union-attr]


def _function_behind(source: Any) -> Any:
    """The plain function or method whose annotations describe `source`."""
    if type(source) is FunctionType and not hasattr(source, "__wrapped__"):
        return source
    if is_runnable(source):
        source = getattr(source, "func", None) or getattr(source, "afunc", None)
    elif not isinstance(source, (FunctionType, MethodType, partial, type)) and not hasattr(
        source, "__wrapped__"
    ):
        source = source.__call__
    if not isinstance(source, MethodType):
        source = inspect.unwrap(source) if source else None
    return source if hasattr(source, "__code__") else None


def is_async(source: Any) -> bool:
    if type(source) is FunctionType and not source.__dict__:
        return bool(source.__code__.co_flags & inspect.CO_COROUTINE)
    while isinstance(source, partial):
        source = source.func
    return inspect.iscoroutinefunction(source) or inspect.iscoroutinefunction(type(source).__call__)


def injected_parameters(source: Any, skip: int = 1) -> Mapping[str, bool]:
    """The names that `source` wants filled in, after its first `skip`, and whether each has a default."""
    if type(source) is FunctionType and not source.__dict__:  # inspect.signature costs more than a step
        code = source.__code__
        if _INJECTED.keys().isdisjoint(code.co_varnames[skip : code.co_argcount + code.co_kwonlyargcount]):
            return {}
    try:
        parameters = [*signature(source).parameters.values()][skip:]
    except ValueError:  # built in
        return {}
    return {
        parameter.name: parameter.default is not parameter.empty
        for parameter in parameters
        if parameter.name in _INJECTED
        and parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
        and not _is_the_users_own(parameter)
    }


def _is_the_users_own(parameter: inspect.Parameter) -> bool:
    """`config: Settings = DEFAULTS` only shares a name with what the engine hands out."""
    if (
        parameter.default is parameter.empty
        or parameter.default is None
        or parameter.annotation is parameter.empty
    ):
        return False
    return _INJECTED[parameter.name] not in str(parameter.annotation)


def arguments(wants: Mapping[str, bool], task: Any, config: Any = None) -> dict[str, Any]:
    runtime: Runtime[Any] | None = None
    filled = {}
    for name, has_default in wants.items():
        if name == "config":
            value = config or (task.config if task else {"configurable": {}, "metadata": {}})
        elif name == "error":
            value = task and task.handling
        else:
            runtime = runtime or (task.runtime if task else Runtime())
            value = (
                runtime
                if name == "runtime"
                else getattr(runtime, "stream_writer" if name == "writer" else name)
            )
        if value is not None or not has_default:
            filled[name] = value
    return filled
