"""One run of one node: who it is, what it is given, and what came of it."""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextvars import Context
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rotonda._base.context import CURRENT_TASK, TASK_KEY
from rotonda._base.optional import langchain_config_var
from rotonda._records import UNNAMED, Step, Target, TaskRecord, Write, interrupt_id, task_id
from rotonda.constants import START
from rotonda.engine._answers import answer_to
from rotonda.engine._failures import own_frames
from rotonda.engine._schedule import path_of
from rotonda.errors import GraphBubbleUp, NodeError
from rotonda.runtime import ExecutionInfo, Runtime
from rotonda.types import Interrupt, Send, TimeoutPolicy
from rotonda.types._face import Question

if TYPE_CHECKING:
    from rotonda.engine._children import Children
    from rotonda.engine._plan import NodePlan
    from rotonda.engine._run import Run
    from rotonda.engine._state import Values

_COUNTING = threading.Lock()
_ENDED = Context()
_ONLY_FOR_THE_RUN = ("run_id", "run_name")


class Task:
    # What a plain step never touches has its default on the class. The rest is set in `__init__`,
    # because Python finds an attribute faster if the class has none of that name.

    # What it is given
    context: Context
    outer_context: Context | None = None  # if it is not the run's
    parent: Task | None = None  # the task that started it with `@task`
    handling: NodeError | None = None  # set once its node's error handler has taken over
    answers: dict[str, Any] | None = None
    callbacks: Any = None  # LangChain's, from an observer
    trunk: Task | None = None  # for a branch, the task that it is part of
    scope = ""  # tells apart the branches of one task
    retrying = False  # an earlier attempt or run may have left subgraph checkpoints behind

    # What came of it
    sent_up: BaseException | None = None  # the signal by which a subgraph gave it its result
    cached = False  # its result comes from an earlier run or the node cache
    cache_key: tuple[tuple[str, ...], str] | None = None
    pauses: Sequence[Interrupt] = ()
    deadlines: Mapping[str, float | None] = {}  # of the questions that it asked in an earlier run, by id
    error: BaseException | None = None  # its latest error in any run, for the history
    refused_answer: Exception | None = None
    announced = False
    last_progress = 0.0
    notes: dict[str, Any] | None = None
    counted_replies: Collection[str] = ()  # the ids of the messages whose usage LangChain reported

    _counts: dict[str, int] | None = None
    _calls = 0
    _config: dict[str, Any] | None = None
    _id: str | None = None

    def __init__(self, run: Run, node: NodePlan, slot: str, send: Send | None) -> None:
        self.run = run
        self.node = node
        self.name = node.name  # as scheduled, even after a handler has taken over
        self.slot = slot
        self.send = send
        self.step: Step | None = run.step
        self.number = run.number + 1
        self.values = run.values
        self.input: Any = None

        self.result: Any = None
        self.writes: Sequence[Write] | None = None
        self.pushed: Sequence[Write] = ()
        self.goto: Sequence[Target] = ()
        self.commanded: Sequence[Target] | None = None  # `goto` as it was, once its routers have added to it
        self.done = self.paused = False
        self.failure: BaseException | None = None  # what stopped it in this run
        self.signal: BaseException | None = None  # a pause that was raised in it, and has not come out
        self.reduced: Values | None = None  # the step's resulting state, if its router already needed it
        self.children: Children | None = None
        self.started = self.seconds = 0.0
        self.attempts = 0

    def __deepcopy__(self, memo: Any) -> Task:
        return self  # programs copy their config

    # Identity

    @property
    def checkpoint_id(self) -> str:
        if self.step:
            return self.step.id
        # A subgraph without checkpoints starts again on resume, and its questions must get the same ids.
        run = self.run
        return task_id(run.parent.id + run.namespace if run.parent else run.id, str(self.number))

    @property
    def id(self) -> str:
        if self._id is None:
            slot = self.slot + "|error" if self.handling else self.slot
            self._id = self.step.task_id(slot) if self.step else task_id(self.checkpoint_id, slot)
        return self._id

    @property
    def namespace(self) -> str:
        outer = self.parent.namespace if self.parent else self.run.namespace
        name = self.step.known_as(self.slot, self.name) if self.step and not self.handling else self.node.name
        own = f"{name}:{self.id}"
        return f"{outer}|{own}" if outer else own

    @property
    def path(self) -> tuple[Any, ...]:
        if self.parent:
            return "__pregel_push", self.parent.path[:3], int(self.slot.rpartition("|")[2]), True
        return (*path_of(self.slot)[:2], "node_error_handler", False) if self.handling else path_of(self.slot)

    @property
    def triggers(self) -> tuple[str, ...]:
        if self.slot == self.run.plan.entry:
            return (START,)
        if self.send or self.handling:
            return ("__pregel_push",)
        return (f"branch:to:{self.name}", *sorted(join.name for join in self.node.awaits))

    @property
    def caller(self) -> Task | None:
        """The task that this one runs inside of, in its own graph or the one around it."""
        return self.parent or self.run.parent

    @property
    def timeout(self) -> TimeoutPolicy | None:
        """That of its `Send`, or else its node's."""
        return (self.send and self.send.timeout) or self.node.timeout

    @property
    def calls_graphs(self) -> bool:
        return bool(self._calls or (self._counts and "subgraphs" in self._counts))

    def count(self, what: str) -> int:
        """0, 1, 2... for each call with `what`, afresh in each attempt."""
        with _COUNTING:
            if self._counts is None:
                self._counts = {}
            self._counts[what] = self._counts.get(what, -1) + 1
            return self._counts[what]

    def number_call(self) -> int:
        """The number of the next call of a subgraph. A retry goes on counting, so its subgraphs start anew."""
        whole = self.trunk or self
        number: int = (whole.notes or {}).get("first_call", 0) + self.count("subgraphs")
        whole._calls = max(whole._calls, number + 1)
        return number

    # What the node sees

    def read_input(self) -> Any:
        if self.send is not None:
            return self.send.arg
        return self.node.view.read(self.values, self.run.last_step - self.number)

    def enter(self) -> Context:
        """A new context in which this is the current task. What the node sets there stays there."""
        context = (self.run.context if self.outer_context is None else self.outer_context).copy()
        context.run(CURRENT_TASK.set, self)
        if variable := self.run.langchain_config:
            context.run(variable.set, _LazyConfig(self))
        return context

    def leave(self) -> None:
        """Its context and its config hold the task, which would leave all three to the garbage collector."""
        self.context, self._config = _ENDED, None

    def branch(self, index: int, outer: Context) -> Context:
        """A context for one of several calls that the node makes side by side, such as tool calls.

        Each has its own pause ids and subgraph namespaces, whatever order they run in.
        """
        branch = copy.copy(self)
        branch.scope, branch._counts, branch._config = f"{self.scope}/{index}", None, None
        branch.trunk = self.trunk or self
        context = outer.copy()
        context.run(CURRENT_TASK.set, branch)
        if variable := langchain_config_var():
            inherited = context.get(variable) or self.config
            context.run(variable.set, branch.claim(inherited))
        return context

    def claim(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """`config`, made to belong to this task."""
        return {**config, "configurable": {**config.get("configurable", {}), TASK_KEY: self}}

    @property
    def config(self) -> dict[str, Any]:
        if self._config is None:
            run = self.run
            config = {key: value for key, value in run.config.items() if key not in _ONLY_FOR_THE_RUN}
            config["callbacks"] = run.callbacks_for(self) if run.callbacks_for else None
            config["metadata"] = self.metadata
            config["configurable"] = {
                **run.configurable,
                "checkpoint_map": {**run.parents, run.namespace: self.checkpoint_id},
                "checkpoint_id": None,
                "checkpoint_ns": self.namespace,
                TASK_KEY: self,
            }
            self._config = config
        return self._config

    def use_callbacks(self, callbacks: Any) -> None:
        """Hand LangChain callbacks to what the task calls from now on."""
        self.callbacks, self._config = callbacks, None

    @property
    def metadata(self) -> dict[str, Any]:
        return {
            **self.run.metadata,
            "langgraph_step": self.number,
            "langgraph_node": self.node.name,
            "langgraph_triggers": self.triggers,
            "langgraph_path": self.path,
            "langgraph_checkpoint_ns": self.namespace,
            **(self.node.metadata or {}),
        }

    @property
    def runtime(self) -> Runtime[Any]:
        run = self.run
        run_id = run.config.get("run_id") or run.metadata.get("run_id")
        return Runtime(
            context=run.user_context,
            store=run.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            previous=self.values.get("__previous__"),
            control=run.control,
            execution_info=ExecutionInfo(
                checkpoint_id=self.checkpoint_id,
                checkpoint_ns=self.namespace,
                task_id=self.id,
                thread_id=run.configurable.get("thread_id"),
                run_id=run_id and str(run_id),
                node_attempt=self.attempts,
                node_first_attempt_time=self.started,
            ),
        )

    # What the node calls

    def ask(self, question: Question) -> Any:
        pause_id = interrupt_id(self.id + self.scope, self.count("asks"))
        imported = self.step.marks.get("pause_ids", {}) if self.step else {}
        try:
            return answer_to(self, imported.get(pause_id, pause_id), question)
        except GraphBubbleUp as signal:
            (self.trunk or self).signal = signal
            raise

    def heartbeat(self) -> None:
        (self.trunk or self).last_progress = time.monotonic()

    def progress(self) -> None:
        """Count an event as a sign of life, here and in the tasks around, unless only heartbeats count."""
        task: Task | None = self
        while task:
            if (timeout := task.timeout) and timeout.refresh_on == "auto":
                task.heartbeat()
            task = task.caller

    def emit(self, mode: str, data: Any) -> None:
        self.progress()
        for observer in self.run.observers:
            observer.sent(self, mode, data)

    def write_custom(self, chunk: Any) -> None:
        self.emit("custom", chunk)

    def push_message(self, message: Any, key: str | None) -> None:
        self.emit("messages", (message, self.metadata))
        if key:
            self.push(key, message)

    def push(self, key: str, value: Any) -> None:
        """Add a write to those of the node's result, from any of its threads."""
        if key in self.run.plan.keys.writable:
            whole = self.trunk or self
            with _COUNTING:
                whole.pushed = [*whole.pushed, (key, value)]

    # Across attempts and runs

    def start_over(self) -> None:
        """Forget an attempt, before the next one."""
        self.retrying = True
        if self._calls:  # stored, so that a resume finds the subgraphs of the latest attempt
            self.notes = {**(self.notes or {}), "first_call": self._calls}
        self.writes, self.goto, self.pushed = None, (), ()
        self.signal = self.commanded = None
        self.cached = False
        self.reduced = self.sent_up = self.children = self._counts = self._config = None

    def hand_to(self, handler: NodePlan, error: BaseException) -> None:
        self._calls = 0
        self.start_over()
        self.node, self.handling = handler, NodeError(self.name, error)
        self.failure = self._id = None
        self.attempts = 0

    def leave_edges(self) -> None:
        """An escalation: what follows the node must not run as if its question had been answered."""
        self.node = replace(self.node, edges=(), routers=(), feeds=(), cache=None)
        self.notes = {**(self.notes or {}), "escalated": True}

    def reject(self, error: BaseException) -> None:
        """Its result cannot be kept, so it has to run again."""
        self.writes, self.goto, self.done = None, (), False
        self.fail(error)

    def fail(self, error: BaseException) -> None:
        """If its handler fails, the node's own error stays on record, for the handler's next try."""
        self.failure = error
        if self.handling:
            self.error = self.handling.error
        else:
            self.keep_error(error)

    def keep_error(self, error: BaseException) -> None:
        """For the history, with where it was raised."""
        self.error, self.notes = error, {**(self.notes or {}), "frames": own_frames(error)}

    @property
    def has_failed(self) -> bool:
        """In this run, and not by a cancellation or a signal."""
        if self.handling and not isinstance(self.failure, GraphBubbleUp):
            return isinstance(self.failure, Exception)
        return self.error is not None and self.error is self.failure

    def record(self) -> TaskRecord:
        return TaskRecord(
            self.slot,
            self.node.name,
            self.writes,
            self.goto,
            self.done,
            self.error,
            self.pauses,
            self.answers,
            self.started,
            self.seconds,
            self.attempts,
            self.notes,
        )

    def restore(self, record: TaskRecord) -> None:
        handler = self.node.handler
        if handler and record.node in (handler.name, UNNAMED) and record.error is not None:
            self.hand_to(handler, record.error)
        self.writes, self.goto, self.error = record.writes, record.goto, record.error
        self.done = self.cached = record.done
        self.pauses, self.answers = record.pauses, dict(record.answers or {}) or None
        self.notes = record.notes
        if record.pauses:
            self.deadlines = {pause.id: pause.deadline for pause in record.pauses}
        if record.done and self.notes and self.notes.get("escalated"):
            self.leave_edges()
        if record.done:
            self.started, self.seconds, self.attempts = record.started, record.seconds, record.attempts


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
