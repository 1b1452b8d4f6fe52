"""What packages built on LangGraph use of its insides, in terms of Rotonda's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial, reduce
from typing import Any, Literal, cast

from typing_extensions import NotRequired, TypedDict

from rotonda import config as _config
from rotonda import graph as _graph
from rotonda import runtime as _runtime
from rotonda._base.context import CURRENT_TASK, ambient_config, task_of
from rotonda._records import Write
from rotonda.compat._constants import CONFIG_KEY_READ, CONFIG_KEY_RUNTIME, CONFIG_KEY_SEND
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT
from rotonda.engine.state import Writes
from rotonda.engine.task import Task
from rotonda.graph._face import merge
from rotonda.graph.state import CompiledStateGraph
from rotonda.types import RetryPolicy
from rotonda.typing import ContextT, InputT, OutputT, StateT


class DeprecatedKwargs(TypedDict):
    """The type of a `**kwargs` that takes only former names."""


ToolCallWithContext = TypedDict(
    "ToolCallWithContext", {"__type": Literal["tool_call_with_context"], "tool_call": Any, "state": Any}
)


class CheckpointTask(TypedDict):
    id: str
    name: str
    error: NotRequired[str]
    result: NotRequired[Any]
    interrupts: NotRequired[list[dict[str, Any]]]
    state: Any


default_retry_on = RetryPolicy().retry_on


class StateGraph(_graph.StateGraph[StateT, ContextT, InputT, OutputT]):
    def compile(
        self, *args: Any, transformers: Sequence[Any] | None = None, **options: Any
    ) -> CompiledStateGraph[StateT, ContextT, InputT, OutputT]:
        """`create_agent` always names transformers. Only version 3 streams run them, and those are refused."""
        return super().compile(*args, **options)


def patch_configurable(config: Mapping[str, Any] | None, patch: Mapping[str, Any]) -> dict[str, Any]:
    config = config or {}
    return {**config, "configurable": {**config.get("configurable", {}), **patch}}


def get_config() -> dict[str, Any]:
    """The running node's config, with its runtime and the two functions through which deepagents keeps files."""
    config = _config.get_config()
    task = cast("Task | None", task_of(config) or CURRENT_TASK.get())
    if task is None:
        return config
    added = {CONFIG_KEY_READ: partial(_read, task), CONFIG_KEY_SEND: partial(_send, task)}
    return patch_configurable(config, {**added, CONFIG_KEY_RUNTIME: _CurrentRuntime(get_runtime())})


class _CurrentRuntime:
    """A config is often handed on to a subgraph, whose tools must get their own runtime and not its caller's."""

    def __init__(self, outside_a_node: Any) -> None:
        self._outside_a_node = outside_a_node

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # copying looks for its hooks before __init__ has run
            raise AttributeError(name)
        task = CURRENT_TASK.get()
        return getattr(task.runtime if task else self._outside_a_node, name)


def get_runtime(context_schema: Any = None) -> Any:
    """Outside a node, also the runtime that was put in the config, as langmem does for its background work."""
    if CURRENT_TASK.get() is None and (
        given := (ambient_config() or {}).get("configurable", {}).get(CONFIG_KEY_RUNTIME)
    ):
        return given
    return _runtime.get_runtime()


def get_store() -> Any:
    return get_runtime().store


def ensure_config(*configs: Mapping[str, Any] | None) -> dict[str, Any]:
    """The config of the code around the call, with these laid over it, and no key missing."""
    config = merge(ambient_config(), reduce(merge, configs, None))
    return {
        "tags": [],
        "metadata": {},
        "callbacks": None,
        "recursion_limit": DEFAULT_RECURSION_LIMIT,
        "configurable": {},
        **config,
    }


def _read(task: Task, select: str | Sequence[str], fresh: bool = False) -> Any:
    """One key or several. If `fresh`, with what the task has written to them so far."""
    task = task.whole
    keys = [select] if isinstance(select, str) else select
    values = task.values
    if fresh and (writes := [write for write in task.writes or task.calls.pushed if write[0] in keys]):
        values = task.run.plan.keys.apply(values, [Writes(task.name, writes)], trial=True, is_step=False)
    return (
        values.get(select) if isinstance(select, str) else {key: values[key] for key in keys if key in values}
    )


def _send(task: Task, writes: Iterable[Write]) -> None:
    for key, value in writes:
        task.push(key, value)
