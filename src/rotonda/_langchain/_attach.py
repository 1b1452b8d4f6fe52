"""Which observers a run gets, and which callback handlers a task hands to the Runnables that it calls."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextvars import Context
from typing import TYPE_CHECKING, Any
from uuid import UUID

from langchain_core.callbacks import (
    AsyncCallbackManager,
    BaseCallbackHandler,
    BaseCallbackManager,
    CallbackManager,
)
from langchain_core.runnables.config import get_callback_manager_for_config, var_child_runnable_config

from rotonda._langchain._live import LiveStreams, Tap
from rotonda._langchain._runnables import FIRST_STEP
from rotonda._langchain._tracing import Tracing
from rotonda._langchain._usage import UsageTap
from rotonda.engine.meter import ASKING
from rotonda.engine.streams import Streamer

if TYPE_CHECKING:
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task


def watch_streams(run: Run) -> None:
    streams = [observer for observer in run.observers if isinstance(observer, Streamer)]
    if live := [stream for stream in streams if "messages" in stream.modes or "tools" in stream.modes]:
        run.watch(LiveStreams(live))


def is_instrumented() -> bool:
    """OpenInference, MLflow and their like patch the constructor of every manager to add their tracer."""
    return bool(BaseCallbackManager([]).handlers)


def trace(run: Run, input: Any) -> None:
    config: Any = {**run.config, "metadata": run.metadata}
    manager = get_callback_manager_for_config(config)
    for tap in [handler for handler in manager.handlers if isinstance(handler, (Tap, UsageTap))]:
        manager.remove_handler(tap)  # callbacks_for chooses each task's
    if manager.handlers:
        run.watch(Tracing(run, input, manager))


def enter(task: Task, context: Context) -> None:
    context.run(var_child_runnable_config.set, _LazyConfig(task))  # type: ignore[arg-type]


def callbacks_for(task: Task) -> Any:
    """Even when nothing is traced, the manager has a parent run, since `dispatch_custom_event` insists on one."""
    kind = AsyncCallbackManager if task.run.driver.IS_ASYNC else CallbackManager
    around = getattr(task.run.config.get("callbacks"), "handlers", ())
    own: list[BaseCallbackHandler] = [
        tap.lent() for tap in around if isinstance(tap, Tap) and tap.also_serves(task)
    ]
    live = next((observer for observer in task.run.observers if isinstance(observer, LiveStreams)), None)
    own += live.taps(task) if live else [UsageTap(task)]
    if task.run.settings.script:
        own.append(_NothingUnrecorded(task))
    if (timeout := task.timeout) and timeout.idle_timeout and timeout.refresh_on == "auto":
        own.append(_SignsOfLife(task))
    if (traced := task.callbacks) is None:
        return kind(own, own.copy(), UUID(task.whole.id), tags=[FIRST_STEP])
    handlers = [*traced.handlers, *own]
    return kind(
        handlers,
        handlers.copy(),
        traced.parent_run_id,
        tags=traced.tags,
        inheritable_tags=traced.inheritable_tags,
        metadata=traced.metadata,
        inheritable_metadata=traced.inheritable_metadata,
    )


class _NothingUnrecorded(BaseCallbackHandler):
    """In a replay, stops the calls of which no run keeps a record."""

    run_inline = raise_error = is_rotondas_own = True

    def __init__(self, task: Task) -> None:
        self._task = task

    def _refuse(self, what: str) -> None:
        if script := self._task.run.settings.script:
            script.refuse(self._task, what)

    def on_tool_start(self, serialized: Any, *_: Any, **__: Any) -> None:
        self._refuse(
            f"calls the tool {serialized.get('name')!r} by itself, and not through a ToolNode or a @task"
        )

    def on_llm_start(self, *_: Any, **__: Any) -> None:
        self._refuse("calls a text-only LLM outside a @task")

    def on_chat_model_start(self, *_: Any, **__: Any) -> None:
        if not ASKING.get():
            self._refuse("calls a model in a way that is not recorded")


class _SignsOfLife(BaseCallbackHandler):
    """Restarts a task's idle timeout at each event of the Runnables that it calls."""

    run_inline = True

    def __init__(self, task: Task) -> None:
        self._task = task

    def _note(self, *_: Any, **__: Any) -> None:
        self._task.progress()

    on_chain_start = on_chain_end = on_chain_error = _note
    on_llm_start = on_chat_model_start = on_llm_new_token = on_llm_end = on_llm_error = _note
    on_tool_start = on_tool_end = on_tool_error = _note
    on_retriever_start = on_retriever_end = on_retriever_error = _note
    on_agent_action = on_agent_finish = on_text = on_retry = on_custom_event = _note


class _LazyConfig(Mapping[str, Any]):
    """A task's config for LangChain's context variable. It is built only if a Runnable reads it."""

    __slots__ = ("_task",)

    def __init__(self, task: Task) -> None:
        self._task = task

    def __getitem__(self, key: str) -> Any:
        return self._task.config[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._task.config)

    def __len__(self) -> int:
        return len(self._task.config)

    def items(self) -> Any:
        return self._task.config.items()

    def copy(self) -> dict[str, Any]:
        return self._task.config.copy()
