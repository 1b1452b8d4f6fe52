"""What packages built on LangGraph use of its insides, in terms of Rotonda's."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Any, Literal, cast

from typing_extensions import TypedDict

from rotonda import config as _config
from rotonda import graph as _graph
from rotonda._base.context import CURRENT_TASK, task_of
from rotonda._records import TaskRecord, Write
from rotonda.engine._task import Task
from rotonda.graph.state import CompiledStateGraph
from rotonda.typing import ContextT, InputT, OutputT, StateT

CONFIG_KEY_READ = "__pregel_read"
CONFIG_KEY_SEND = "__pregel_send"


class DeprecatedKwargs(TypedDict):
    """The type of a `**kwargs` that takes only former names."""


ToolCallWithContext = TypedDict(
    "ToolCallWithContext", {"__type": Literal["tool_call_with_context"], "tool_call": Any, "state": Any}
)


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
    """The running node's config, with the two functions through which deepagents keeps files in the state."""
    config = _config.get_config()
    task = cast("Task | None", task_of(config) or CURRENT_TASK.get())
    if task is None:
        return config
    return patch_configurable(
        config, {CONFIG_KEY_READ: partial(_read, task), CONFIG_KEY_SEND: partial(_send, task)}
    )


def _read(task: Task, select: str | Sequence[str], fresh: bool = False) -> Any:
    """One key or several. If `fresh`, with what the task has written to them so far."""
    task = task.trunk or task
    keys = [select] if isinstance(select, str) else select
    values = task.values
    if fresh and (writes := [write for write in task.writes or task.pushed if write[0] in keys]):
        so_far: Any = TaskRecord(task.slot, task.name, writes)
        values = task.run.plan.keys.apply(values, [so_far], trial=True, is_step=False)
    return (
        values.get(select) if isinstance(select, str) else {key: values[key] for key in keys if key in values}
    )


def _send(task: Task, writes: Iterable[Write]) -> None:
    for key, value in writes:
        task.push(key, value)
