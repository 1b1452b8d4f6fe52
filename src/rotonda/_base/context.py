"""The task that is running here, as the functions that nodes call see it."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from rotonda._base.optional import langchain_config_var

Config = Mapping[str, Any]

# The engine's one key in a node's `config["configurable"]`. A thread that the node starts
# inherits no context variables, so a config that is handed to it has to carry the task.
TASK_KEY = "__rotonda_task"
# Where servers and unit tests that were written for LangGraph put a runtime of their own.
RUNTIME_KEY = "__pregel_runtime"


class RunningTask(Protocol):
    @property
    def config(self) -> dict[str, Any]: ...

    @property
    def runtime(self) -> Any: ...

    def ask(self, question: Any) -> Any: ...

    def answered_by(self) -> str | None: ...

    def push(self, key: str, value: Any) -> None: ...

    def push_message(self, message: Any, key: str | None) -> None: ...


CURRENT_TASK: ContextVar[RunningTask | None] = ContextVar("rotonda_task", default=None)


def ambient_config() -> Config | None:
    """The config of the innermost node or LangChain Runnable that is running here."""
    variable = langchain_config_var()
    config: Config | None = variable.get() if variable else None
    if config is not None:
        return config
    task = CURRENT_TASK.get()
    return task.config if task else None


def task_of(config: Config | None) -> RunningTask | None:
    """The task that `config` was handed to, if any."""
    task: RunningTask | None = (config.get("configurable") or {}).get(TASK_KEY) if config else None
    return task


def current_task(caller: str) -> RunningTask:
    task = CURRENT_TASK.get() or task_of(ambient_config())
    if task is None:
        raise outside_a_run(caller)
    return task


def outside_a_run(caller: str) -> RuntimeError:
    return RuntimeError(
        f"{caller} was called outside of a runnable context. Call it from a node of a running graph; "
        "in a thread of your own, start the work with contextvars.copy_context().run."
    )
