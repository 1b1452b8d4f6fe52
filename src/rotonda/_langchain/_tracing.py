"""Reporting a run, its tasks and their routers to LangChain's callback handlers, as a tree of chain runs."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackManager, CallbackManager
from langchain_core.callbacks.manager import ahandle_event, handle_event
from langchain_core.runnables import Runnable
from langchain_core.runnables.config import set_config_context, var_child_runnable_config
from langchain_core.tracers.base import AsyncBaseTracer, BaseTracer
from langchain_core.utils.uuid import uuid7

from rotonda._base.hints import signature
from rotonda._langchain._runnables import FIRST_STEP, steps_of, takes_chunks
from rotonda._secrets import mask
from rotonda.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from rotonda.constants import START, TAG_HIDDEN
from rotonda.engine.drivers import FLUSH, Action, Job, Request
from rotonda.engine.observer import Observer

if TYPE_CHECKING:
    from rotonda.engine.plan import Router
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

T = TypeVar("T")
Processor = Callable[[Any], Any] | None

INTEGRATION = {"ls_integration": "langgraph"}  # tracers choose their view of a graph by this

_log = logging.getLogger("rotonda")


def _tell(handlers: list[Any], event: str, context: Context | None, *args: Any, **details: Any) -> Request:
    """An async run awaits async handlers on its own loop."""
    unless = "ignore_chain" if event.startswith("on_chain") else None
    action = Action(
        lambda _: handle_event(handlers, event, unless, *args, **details),
        lambda _: ahandle_event(handlers, event, unless, *args, **details),
    )
    return action, None, context


class _Span:
    """One chain run. Its events share the context of the code inside, so a handler can set variables for it."""

    def __init__(
        self, run: Run, manager: BaseCallbackManager, name: str, context: Context, run_id: UUID | None = None
    ) -> None:
        self.id = run_id or uuid7()
        self.manager = manager
        self._name = name
        self._context = context
        self._secret = run.secret_keys | run.graph.secret_keys
        self._place = {"run_id": self.id, "parent_run_id": manager.parent_run_id, "tags": manager.tags}

    def inside(self, *tags: str) -> CallbackManager:
        """The manager for a run within this one."""
        outer = self.manager
        return CallbackManager(
            outer.inheritable_handlers.copy(),
            outer.inheritable_handlers.copy(),
            self.id,
            tags=[*tags, *(tag for tag in outer.inheritable_tags if tag not in tags)],
            inheritable_tags=outer.inheritable_tags.copy(),
            metadata=outer.inheritable_metadata.copy(),
            inheritable_metadata=outer.inheritable_metadata.copy(),
        )

    def start(self, input: Any, processor: Processor = None) -> Job[None]:
        details = {**self._place, "metadata": self.manager.metadata, "name": self._name}
        for handlers, shown in self._audiences(input, processor):
            yield _tell(handlers, "on_chain_start", self._context, None, shown, **details)

    def guard(self, job: Job[T]) -> Job[T]:
        try:
            return (yield from job)
        except GeneratorExit:
            raise
        except BaseException as error:
            yield from self.fail(error)
            raise

    def fail(self, error: BaseException) -> Job[None]:
        # After a cancellation, a node's thread may still be inside the context.
        context = self._context if isinstance(error, Exception) else None
        shown = mask(error, self._secret)
        yield _tell(self.manager.handlers, "on_chain_error", context, shown, **self._place)

    def end(self, output: Any, processor: Processor = None) -> Job[None]:
        for handlers, shown in self._audiences(output, processor):
            yield _tell(handlers, "on_chain_end", self._context, shown, **self._place)

    def stream(self, chunk: Any) -> None:
        for handler in filter(takes_chunks, self.manager.handlers):
            list(handler.tap_output_iter(self.id, iter([chunk])))  # type: ignore[attr-defined]

    def _audiences(self, payload: Any, processor: Processor) -> list[tuple[list[Any], Any]]:
        """A `TracePolicy` rewrites what tracers record. Secret keys reach only the caller's own event stream."""
        if not self._secret:
            return self._by_policy(payload, processor)
        return [
            ([handler], shown if takes_chunks(handler) else mask(shown, self._secret))
            for handlers, shown in self._by_policy(payload, processor)
            for handler in handlers
        ]

    def _by_policy(self, payload: Any, processor: Processor) -> list[tuple[list[Any], Any]]:
        handlers = self.manager.handlers
        tracers = [handler for handler in handlers if _records(handler)] if processor else []
        if not processor or not tracers:
            return [(handlers, payload)]
        try:
            shown = processor(payload)
        except Exception:
            _log.exception("The TracePolicy of node %r failed, so its payload is not traced.", self._name)
            shown = {}
        return [(tracers, shown), ([handler for handler in handlers if not _records(handler)], payload)]


def _records(handler: Any) -> bool:
    return isinstance(handler, (BaseTracer, AsyncBaseTracer)) and not takes_chunks(handler)


class Tracing(Observer):
    def __init__(self, run: Run, input: Any, manager: BaseCallbackManager) -> None:
        manager.add_metadata({**INTEGRATION, **run.metadata})
        name = run.config.get("run_name") or run.graph.name
        self._root = _Span(run, manager, name, run.context, run.config.get("run_id"))
        self._input = input
        self._spans: dict[Task, _Span] = {}
        self._listeners = [each for each in manager.handlers if isinstance(each, GraphCallbackHandler)]
        self._is_resumed = False
        self._last_ran: Sequence[Task] = ()

    def around_run(self, run: Run, job: Job[T]) -> Job[T]:
        yield from self._root.start(self._input)
        outcome = yield from self._root.guard(job)
        if run.pauses is not None and self._listeners:
            event = GraphInterruptEvent(self._root.id, self._why_paused(run), *_where(run), tuple(run.pauses))
            yield from self._root.guard(self._announce("on_interrupt", event))
        try:
            if run.outbox and run.outbox.events:
                yield FLUSH  # a run's last chunk comes before its end
        except GeneratorExit:
            raise
        except BaseException:  # the reader left at that chunk, and the run has succeeded all the same
            yield from self._end(run)
            raise
        yield from self._end(run)
        return outcome

    def _end(self, run: Run) -> Job[None]:
        return self._root.end(run.settings.output.plain(run.at.values if run.shown is None else run.shown))

    def around_opening(self, run: Run, job: Job[T]) -> Job[T]:
        outcome = yield from job
        if self._is_resumed and self._listeners:
            yield from self._announce("on_resume", GraphResumeEvent(self._root.id, "pending", *_where(run)))
        return outcome

    def resumed(self, run: Run) -> None:
        self._is_resumed = True

    def stepped(self, run: Run, ran: Sequence[Task]) -> None:
        self._last_ran = ran

    def _why_paused(self, run: Run) -> Any:
        if run.pauses:
            return "pending"
        names = [task.name for task in self._last_ran if task.name != START]
        is_after = any(run.settings.break_after == "*" or name in run.settings.break_after for name in names)
        return "interrupt_after" if is_after else "interrupt_before"

    def _announce(self, hook: str, event: Any) -> Job[None]:
        yield _tell(self._listeners, hook, None, event)

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        if task.cached or (task.name == START and not task.node.routers):
            return job
        return self._traced_attempt(task, job)

    def _traced_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        policy = task.node.trace
        span = _Span(task.run, self._manager_of(task), task.node.name, task.context)
        input = _named_arguments(task) if task.parent else task.result if task.name == START else task.input
        yield from span.start(input, policy.process_inputs if policy else None)
        self._spans[task] = span
        try:
            outcome = yield from span.guard(_under(task, span.inside(FIRST_STEP), job))
        finally:
            del self._spans[task]
        if task.sent_up:  # the runs between the subgraph's node and this one ended in the same way
            yield from span.fail(task.sent_up)
            return outcome
        if task.run.driver.IS_ASYNC:
            span.stream(task.result)
        yield from span.end(task.result, policy.process_outputs if policy else None)
        return outcome

    def _manager_of(self, task: Task) -> BaseCallbackManager:
        if task.parent:
            manager = self._manager_of_caller(task, task.parent)
        else:
            manager = self._root.inside(f"graph:step:{task.number}")
        if task.name == START:
            manager.add_tags([TAG_HIDDEN])
        manager.add_metadata(task.metadata)
        return manager

    def _manager_of_caller(self, child: Task, parent: Task) -> BaseCallbackManager:
        """A `@task` is traced under whatever called it, which may be a tool or a chain inside the node."""
        manager = self._spans.get(parent, self._root).inside(FIRST_STEP)
        config = child.outer_context.get(var_child_runnable_config) if child.outer_context else None
        if (around := config and config.get("callbacks")) and isinstance(around, BaseCallbackManager):
            manager.parent_run_id, manager.tags = around.parent_run_id, around.tags.copy()
        return manager

    def around_router(self, task: Task, router: Router, state: Any, job: Job[T]) -> Job[T]:
        node = self._spans.get(task, self._root)
        place = next(index for index, other in enumerate(task.node.routers) if other is router)
        # LangGraph's numbering: the node's own steps, of which START has none, then its writes, then routers.
        before = 1 if task.name == START else len(steps_of(task.node.source)) + 1
        manager = node.inside(f"seq:step:{before + place + 1}")
        if isinstance(router.source, Runnable):  # it reports itself
            return (yield from _under(task, manager, job))
        span = _Span(task.run, manager, router.name, task.context)
        yield from span.start(state)
        choice = yield from span.guard(_under(task, span.inside(), job))
        yield from span.end(choice)
        return choice


def _under(task: Task, manager: BaseCallbackManager, job: Job[T]) -> Job[T]:
    """Run `job` so that the Runnables and `@traceable` functions that it calls report to `manager`."""
    context, callbacks = task.context, task.callbacks
    task.run_in(context, manager)
    task.run_in(context.run(_context_with, task.config), manager)
    try:
        return (yield from job)
    finally:
        task.run_in(context, callbacks)


def _context_with(config: Any) -> Context:
    with set_config_context(config) as context:
        return context.copy()


def _named_arguments(child: Task) -> Any:
    args, kwargs = child.input
    try:
        return dict(signature(child.node.source).bind_partial(*args, **kwargs).arguments)
    except TypeError:  # the call itself is about to say what is wrong
        return {"args": args, **kwargs}


def _where(run: Run) -> tuple[str, tuple[str, ...]]:
    return run.step.id if run.step else run.id, tuple(run.namespace.split("|")) if run.namespace else ()
