"""Workflows written as plain functions, on the same engine as graphs."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, Generic, ParamSpec, TypeVar, overload

from rotonda._base.context import CURRENT_TASK, current_task
from rotonda._base.hints import signature
from rotonda.constants import END
from rotonda.engine.call_book import RETURN
from rotonda.engine.children import start_task
from rotonda.engine.drivers import Action
from rotonda.engine.plan import NodePlan, Plan
from rotonda.engine.policies import cache_namespace, sync_timeout_error
from rotonda.engine.state import Keys, View
from rotonda.errors import InvalidUpdateError
from rotonda.graph._face import (
    Callee,
    CompiledGraph,
    NodeSpec,
    arguments,
    injected_parameters,
    is_async,
    name_of,
    renamed_arguments,
    retry_policies,
    sync_call_error,
)
from rotonda.types import CachePolicy, Checkpointer, Command, RetryPolicy, TimeoutPolicy
from rotonda.typing import ContextT

__all__ = ["entrypoint", "task"]

P = ParamSpec("P")
R = TypeVar("R")
S = TypeVar("S")

Retry = RetryPolicy | Sequence[RetryPolicy] | None
Timeout = float | timedelta | TimeoutPolicy | None

_PREVIOUS = "__previous__"
_OUTPUT = View((END,), bare=True)


class TaskFunction(Generic[P, R]):
    """Calling it starts a task and returns a future: `.result()` in sync code, `await` in async code."""

    def __init__(
        self,
        function: Callable[P, Any],
        name: str | None,
        retry: Retry,
        cache: CachePolicy | None,
        timeout: Timeout,
    ) -> None:
        functools.update_wrapper(self, function)
        self.func = function
        name = name or name_of(function.func if isinstance(function, functools.partial) else function)
        self._wants = injected_parameters(function, skip=0)
        self._positions = [*signature(function).parameters] if self._wants else []
        action = Action(self._refuse_sync, self._call) if is_async(function) else Action(self._call)
        self._node = _node(
            name, action, lambda result, _: ([(RETURN, result)], ()), function, retry, cache, timeout
        )

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> Future[R]:
        caller: Any = current_task(f"The task {self._node.name!r}")
        node, run = self._node, caller.run
        if not node.retry and run.plan.has_child_tasks:
            node = replace(node, retry=run.plan.nodes[run.plan.entry].retry)
        return start_task(caller, node, (args, kwargs))  # type: ignore[no-any-return]

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def clear_cache(self, cache: Any) -> None:
        """Forget this task's cached results."""
        cache.clear([cache_namespace(self._node)])

    async def aclear_cache(self, cache: Any) -> None:
        await cache.aclear([cache_namespace(self._node)])

    def _call(self, given: tuple[Any, Any]) -> Any:
        args, kwargs = given
        passed = {*self._positions[: len(args)], *kwargs}
        wants = {name: has_default for name, has_default in self._wants.items() if name not in passed}
        return self.func(*args, **kwargs, **arguments(wants, CURRENT_TASK.get()))

    def _refuse_sync(self, _: Any) -> Any:
        raise sync_call_error(self._node.name)


@overload
def task(function: Callable[P, Awaitable[R]], /) -> Callable[P, Awaitable[R]]: ...  # type: ignore[overload-overlap]
@overload
def task(function: Callable[P, R], /) -> TaskFunction[P, R]: ...
@overload
def task(
    *,
    name: str | None = None,
    retry_policy: Retry = None,
    cache_policy: CachePolicy | None = None,
    timeout: Timeout = None,
) -> Callable[[Callable[P, R]], TaskFunction[P, R]]: ...
def task(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    retry_policy: Retry = None,
    cache_policy: CachePolicy | None = None,
    timeout: Timeout = None,
    **former_names: Any,
) -> Any:
    """Make a function a unit of work whose result is stored, so that a resumed run does not repeat it."""
    retry = retry_policy or renamed_arguments("task", former_names, retry="retry_policy").get("retry_policy")

    def decorate(function: Callable[P, R]) -> TaskFunction[P, R]:
        return TaskFunction(function, name, retry, cache_policy, timeout)

    return decorate if function is None else decorate(function)


class entrypoint(Generic[ContextT]):
    """Make a function of one argument a workflow, with the methods of a compiled graph."""

    @dataclass(frozen=True, kw_only=True)
    class final(Generic[R, S]):
        """Return `value` to the caller, and hand `save` to the thread's next run as `previous`."""

        value: R
        save: S

    def __init__(
        self,
        checkpointer: Checkpointer = None,
        store: Any = None,
        cache: Any = None,
        context_schema: type[ContextT] | None = None,
        cache_policy: CachePolicy | None = None,
        retry_policy: Retry = None,
        timeout: Timeout = None,
        **former_names: Any,
    ) -> None:
        renamed = renamed_arguments(
            "entrypoint", former_names, config_schema="context_schema", retry="retry_policy"
        )
        self.checkpointer = checkpointer
        self.store = store
        self.cache = cache
        self.context_schema = context_schema or renamed.get("context_schema")
        self.cache_policy = cache_policy
        self.retry_policy = retry_policy or renamed.get("retry_policy")
        self.timeout = timeout

    def __call__(self, func: Callable[..., Any]) -> CompiledGraph[Any, ContextT, Any, Any]:
        name = name_of(func)
        if inspect.isgeneratorfunction(func) or inspect.isasyncgenfunction(func):
            raise NotImplementedError(
                f"Generators are not supported in the Functional API: {name} yields. "
                "Send its chunks with get_stream_writer(), and read them with stream_mode='custom'."
            )
        if not signature(func).parameters:
            raise ValueError(
                f"Entrypoint function must have at least one parameter, for its input: {name} has none."
            )
        callee = Callee(func, name)
        node = _node(
            name, callee.action, _parse_result, func, self.retry_policy, self.cache_policy, self.timeout
        )
        node.ends = True
        keys = Keys((END, _PREVIOUS))
        plan = Plan({name: node}, keys, _OUTPUT, _OUTPUT, _parse_command, entry=name, has_child_tasks=True)
        return CompiledGraph(
            plan,
            nodes={name: NodeSpec(callee, None)},
            checkpointer=self.checkpointer,
            store=self.store,
            cache=self.cache,
            context_schema=self.context_schema,
        )


def _node(
    name: str,
    action: Action,
    parse: Any,
    source: Any,
    retry: Retry,
    cache: CachePolicy | None,
    timeout: Timeout,
) -> NodePlan:
    policy = TimeoutPolicy.coerce(timeout)
    if policy and action.async_ is None:
        raise sync_timeout_error(name)
    return NodePlan(
        name, action, _OUTPUT, parse, source, retry=retry_policies(retry), cache=cache, timeout=policy
    )


def _parse_result(result: Any, node: NodePlan) -> tuple[list[tuple[str, Any]], tuple[()]]:
    if isinstance(result, entrypoint.final):
        return [(END, result.value), (_PREVIOUS, result.save)], ()
    return [(END, result), (_PREVIOUS, result)], ()


def _parse_command(command: Command[Any]) -> tuple[list[tuple[str, Any]], tuple[()]]:
    if command.update is not None or command.goto:
        raise InvalidUpdateError(
            "An entrypoint has no state keys or nodes, so its Command can only have resume=."
        )
    return [], ()
