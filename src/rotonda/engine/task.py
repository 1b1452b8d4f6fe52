"""One run of one node, or of one call inside it: who it is, what it is given, and what came of it."""

from __future__ import annotations

import copy
import time
from collections.abc import Mapping, Sequence
from contextvars import Context, ContextVar
from dataclasses import replace
from threading import RLock, get_ident
from typing import TYPE_CHECKING, Any, Literal

from rotonda._base.context import CURRENT_TASK, TASK_KEY
from rotonda._base.tracebacks import own_frames
from rotonda._records import UNNAMED, Call, Kind, Notes, Step, Target, TaskRecord, Write, handler_id, id_in
from rotonda.constants import START
from rotonda.engine import questions
from rotonda.engine.calls import Calls
from rotonda.engine.transition import Due
from rotonda.errors import GraphBubbleUp, NodeError
from rotonda.runtime import ExecutionInfo, Runtime, ServerInfo
from rotonda.types import Command, Interrupt, Send, TimeoutPolicy

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan, Program
    from rotonda.engine.run import Run
    from rotonda.engine.state import Values
    from rotonda.types._face import Question

Outcome = Literal["pending", "done", "paused", "failed"]

_SHARED = RLock()  # for what a task's own threads change
_ENDED = Context()
_ATTEMPT: ContextVar[tuple[Task, int, bool]] = ContextVar("rotonda_attempt")
_OF_A_RESULT = ("commanded", "chose", "overruled", "taken_by")
_ONLY_FOR_THE_RUN = ("run_id", "run_name")


class Task:
    # What a plain step never touches has its default on the class. The rest is set in `__init__`,
    # because Python finds an attribute faster if the class has none of that name.

    # Who it is
    kind: Kind = "node"
    call: Call | None = None
    parent: Task | None = None  # the task that started it with `@task`
    trunk: Task | None = None  # for a tool call, the task that it is part of
    scope = ""  # tells apart the tool calls of one task
    handling: NodeError | None = None  # set once its node's error handler has taken over

    # What it is given
    context: Context
    thread: int  # that began its attempt
    outer_context: Context | None = None  # if it is not the run's
    answers: dict[str, Any] | None = None
    earlier: Mapping[str, Interrupt] = {}  # what it asked in an earlier run, by id
    callbacks: Any = None  # the bridge's, for its config

    # What came of it
    pauses: Sequence[Interrupt] = ()
    error: BaseException | None = None  # its latest error in any run, for the history
    notes: Notes | None = None
    refused: Sequence[Exception] = ()  # the errors of the answers that did not fit
    cached = False  # its result comes from an earlier run or the node cache
    announced = False
    last_progress = 0.0
    has_graphs = False  # it has called a subgraph in this run
    called: Mapping[str, Program] = {}  # the graph that each of its subgraph calls last was, if it is retried
    restartable: frozenset[str] = frozenset()  # the subgraph calls that its next attempt begins anew

    _config: dict[str, Any] | None = None
    _id: str | None = None

    def __init__(
        self, run: Run, node: NodePlan, slot: str, send: Send | None, index: int | None = None
    ) -> None:
        self.run = run
        self.node = node
        self.name = node.name  # as scheduled, even after a handler has taken over
        self.slot = slot
        self.send = send
        self.index = index
        self.step: Step | None = run.step
        self.number = run.number + 1
        self.values = run.at.values
        self.input: Any = None

        self.outcome: Outcome = "pending"
        self.failure: BaseException | None = None  # if it has failed: what stopped it in this run
        self.sent_up: BaseException | None = None  # by which its result came from, or goes to, another graph
        self.result: Any = None
        self.writes: Sequence[Write] | None = None
        self.goto: Sequence[Target] = ()
        self.reduced: Values | None = None  # the step's resulting state, if its router already needed it
        self.inside: Calls | None = None  # once this attempt has called or asked anything
        self.started = self.seconds = 0.0
        self.attempts = 0

    def __deepcopy__(self, memo: Any) -> Task:
        return self  # programs copy their config

    # Identity

    @property
    def checkpoint_id(self) -> str:
        return self.step.id if self.step else self.run.unstored_id(self.number)

    @property
    def id(self) -> str:
        if self._id is None:
            marks = self.step.marks if self.step else {"task_ids": self.run.ids}
            if self.handling:
                self._id = handler_id(self.checkpoint_id, marks, self.slot, (self.notes or {}).get("place"))
            else:
                self._id = id_in(self.checkpoint_id, marks, self.slot)
        return self._id

    @property
    def whole(self) -> Task:
        """To its config and to observers, a tool call is its node."""
        return self.trunk or self

    @property
    def caller(self) -> Task | None:
        """The task that this one runs inside of, in its own graph or the one around it."""
        return self.parent or self.run.parent

    def around(self) -> list[Task]:
        """This task, and those of its thread that it runs inside of, from the inside out."""
        around = [self.whole]
        while caller := around[-1].caller:
            around.append(caller.whole)
        return around

    @property
    def namespace(self) -> str:
        if self.trunk:
            return self.trunk.namespace
        outer = self.parent.namespace if self.parent else self.run.namespace
        name = self.step.known_as(self.slot, self.name) if self.step and not self.handling else self.node.name
        own = f"{name}:{self.id}"
        return f"{outer}|{own}" if outer else own

    @property
    def path(self) -> tuple[Any, ...]:
        whole = self.whole
        if whole.parent and whole.call:
            return "__pregel_push", whole.parent.path[:3], whole.call.position, True
        path = Due(self.slot, self.name, self.send, self.index).path
        return (*path[:2], "node_error_handler", False) if self.handling else path

    @property
    def triggers(self) -> tuple[str, ...]:
        if self.whole.slot == self.run.plan.entry:
            return (START,)
        if self.send or self.handling:
            return ("__pregel_push",)
        return self.node.triggers or (
            f"branch:to:{self.name}",
            *sorted(join.name for join in self.node.awaits),
        )

    @property
    def timeout(self) -> TimeoutPolicy | None:
        """That of its `Send`, or else its node's."""
        return (self.send and self.send.timeout) or self.node.timeout

    @property
    def edits(self) -> int:
        """How often its state, or an answer that it had, was changed from outside."""
        replaced = (self.around()[-1].notes or {}).get("replaced", 0)
        return replaced + sum(len(run.edits) for run in self.run.chain() if run.continuing)

    # What the node sees

    def read_input(self) -> Any:
        if self.send is not None:
            return self.send.arg
        return self.node.view.read(self.values, self.run.last_step - self.number)

    def read_state(self) -> Any:
        return self.node.view.read(self.values, self.run.last_step - self.number)

    def enter(self) -> Context:
        """A new context in which this is the current task. What the node sets there stays there."""
        context = (self.run.context if self.outer_context is None else self.outer_context).copy()
        context.run(CURRENT_TASK.set, self)
        self.thread = get_ident()
        if bridge := self.run.settings.bridge:
            bridge.enter(self, context)
        return context

    def mark_attempt(self) -> None:
        """For a task that may have several attempts: what one of them leaves running is no part of the next."""
        self.context.run(_ATTEMPT.set, (self, self.attempts, bool(self.handling)))

    def leave(self) -> None:
        """Its context, config and calls hold the task, which would leave them all to the garbage collector."""
        self.context, self._config = _ENDED, None
        if self.inside:
            self.inside.close()
            self.inside = None

    def run_in(self, context: Context, callbacks: Any) -> None:
        """For a tracer: what the task calls from now on gets this context, and these callbacks in its config."""
        self.context, self.callbacks, self._config = context, callbacks, None

    def claim(self, config: Mapping[str, Any]) -> dict[str, Any]:
        """`config`, made to belong to this task."""
        return {**config, "configurable": {**config.get("configurable", {}), TASK_KEY: self}}

    @property
    def config(self) -> dict[str, Any]:
        if self._config is None:
            run = self.run
            config = {key: value for key, value in run.config.items() if key not in _ONLY_FOR_THE_RUN}
            config["callbacks"] = run.settings.bridge.callbacks_for(self) if run.settings.bridge else None
            config["metadata"] = self.metadata
            if self.node.tags:
                config["tags"] = [*(config.get("tags") or ()), *self.node.tags]
            config["configurable"] = {
                **run.configurable,
                "checkpoint_map": {**run.parents, run.namespace: self.checkpoint_id},
                "checkpoint_id": None,
                "checkpoint_ns": self.namespace,
                TASK_KEY: self,
            }
            self._config = config
        return self._config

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
        run, settings = self.run, self.run.settings
        run_id = run.config.get("run_id") or run.metadata.get("run_id")
        return Runtime(
            context=settings.context,
            store=settings.store,
            stream_writer=self.write_custom,
            heartbeat=self.heartbeat,
            previous=self.values.get("__previous__"),
            control=settings.control,
            server_info=settings.server_info or _server_info(run.configurable),
            execution_info=ExecutionInfo(
                checkpoint_id=self.checkpoint_id,
                checkpoint_ns=self.namespace,
                task_id=self.whole.id,
                thread_id=run.configurable.get("thread_id"),
                run_id=run_id and str(run_id),
                node_attempt=self.whole.attempts,
                node_first_attempt_time=self.whole.started,
                call_id=self.id if self.trunk else None,
            ),
        )

    # What the node calls

    @property
    def calls(self) -> Calls:
        if (
            (attempt := _ATTEMPT.get(None))
            and attempt[0] is self
            and attempt[1:] != (self.attempts, bool(self.handling))
        ):
            return Calls.stray(self, is_closed=True)
        if self.inside is None:
            if getattr(self, "context", None) is _ENDED:
                return Calls.stray(self, is_closed=not self.done)
            with _SHARED:
                self.inside = self.inside or Calls(self)
        return self.inside

    def child(self, node: NodePlan, record: TaskRecord, argument: Any, context: Context) -> Task:
        """The task for a call of a `@task`."""
        child = Task(self.run, node, record.slot, Send(node.name, argument))
        child.parent, child.outer_context = self.whole, context
        child.step, child.number, child.values = self.step, self.number, self.values
        child.restore(record)
        return child

    def branch(self, record: TaskRecord, scope: str) -> Task:
        """The task for a tool call, which has its own key, questions and calls."""
        branch = copy.copy(self)
        branch.trunk, branch.scope, branch.slot = self.whole, scope, record.slot
        branch.inside = branch._config = branch.failure = None
        branch.outcome, branch.cached = "pending", False
        branch.restore(record)
        return branch

    def ask(self, question: Question) -> Any:
        return questions.ask(self, question)

    def answered_by(self) -> str | None:
        return self.calls.answered_by

    def heartbeat(self) -> None:
        self.whole.last_progress = time.monotonic()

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
            for task in {self, self.whole}:
                task.calls.pushed.append((key, value))

    def allow_restart(self, call: str) -> None:
        with _SHARED:
            self.restartable |= {call}

    def keep_graphs(self) -> None:
        """All that it has called so far, since one's result may be another's input."""
        with _SHARED:
            self.restartable = frozenset()

    def swap_graph(self, call: str, graph: Program) -> Program:
        """Note which graph that call is. Returns the one that it was in the attempt before."""
        with _SHARED:
            before = self.called
            self.called = {**before, call: graph}
        return before.get(call, graph)

    def restarts(self, call: str) -> bool:
        """Whether this attempt begins that subgraph call anew."""
        return self.attempts > 1 and call in self.restartable

    def note(self, notes: Notes) -> None:
        """Keep something with the task's record."""
        with _SHARED:
            self.notes = self.notes | notes if self.notes else notes

    # Its outcome

    @property
    def done(self) -> bool:
        return self.outcome == "done"

    @property
    def paused(self) -> bool:
        return self.outcome == "paused"

    @property
    def has_failed(self) -> bool:
        """In this run, and not by a cancellation or a signal."""
        if self.handling and not isinstance(self.failure, GraphBubbleUp):
            return isinstance(self.failure, Exception)
        return self.error is not None and self.error is self.failure

    @property
    def sends_up(self) -> list[Command[Any]]:
        """Its Commands for a graph around this one."""
        return [to.arg for to in self.goto if isinstance(to, Send) and to.node == Command.PARENT]

    @property
    def commanded(self) -> Sequence[Target]:
        """Its targets start with those of its Commands, and go on with those of its routers."""
        count = (self.notes or {}).get("commanded")
        return self.goto if count is None and not self.node.routers else self.goto[: count or 0]

    def pause_on(self, pauses: Sequence[Interrupt]) -> None:
        """The history keeps the questions that it has had answers to."""
        left = (self.answers or {}).keys() - {pause.id for pause in pauses}
        if closed := [pause for pause in self.pauses if pause.id in left]:
            from rotonda._codec import encode

            known = (self.notes or {}).get("questions", {})
            self.note({"questions": {**known, **{pause.id: encode(pause.value) for pause in closed}}})
        self.outcome, self.pauses = "paused", pauses

    def stop(self, reason: BaseException) -> None:
        self.outcome, self.failure = "failed", reason

    def fail(self, error: BaseException) -> None:
        """If its handler fails, the node's own error stays on record, for the handler's next try."""
        self.stop(error)
        if self.handling:
            self.error = self.handling.error
        else:
            self.keep_error(error)

    def reject(self, error: BaseException) -> None:
        """Its result cannot be kept, so it has to run again."""
        self.writes, self.goto = None, ()
        self.fail(error)

    def keep_error(self, error: BaseException) -> None:
        """For the history, with where it was raised."""
        self.error = error
        self.note({"frames": own_frames(error)})

    def start_over(self) -> None:
        """Forget an attempt, before the next one."""
        self.leave()
        self.outcome, self.writes, self.goto, self.cached = "pending", None, (), False
        self.failure = self.reduced = self.sent_up = None
        if self.notes:
            self.notes = {name: note for name, note in self.notes.items() if name not in _OF_A_RESULT}  # type: ignore[assignment]

    def hand_to(self, handler: NodePlan, error: BaseException) -> None:
        self.start_over()
        self.node, self.handling = handler, NodeError(self.name, error)
        self._id, self.attempts = None, 0

    def leave_edges(self) -> None:
        """An escalation: what follows the node must not run as if its question had been answered."""
        self.node = replace(self.node, edges=(), routers=(), feeds=(), cache=None)
        self.note({"escalated": True})

    def record(self) -> TaskRecord:
        return TaskRecord(
            self.slot,
            self.node.name,
            self.writes,
            self.goto,
            self.outcome == "done",
            self.error,
            self.pauses,
            self.answers,
            self.started,
            self.seconds,
            self.attempts,
            self.notes,
            self.kind,
            self.call,
        )

    def restore(self, record: TaskRecord) -> None:
        handler = self.node.handler
        if handler and record.node in (handler.name, UNNAMED) and record.error is not None and not self.trunk:
            self.hand_to(handler, record.error)
        self.kind, self.call, self.notes = record.kind, record.call, record.notes
        self.writes, self.goto, self.error = record.writes, record.goto, record.error
        self.pauses, self.answers = record.pauses, dict(record.answers or {}) or None
        self.earlier = {pause.id: pause for pause in record.pauses}
        if record.call:
            self._id = record.call.id
        if record.done:
            self.outcome, self.cached = "done", True
            self.started, self.seconds, self.attempts = record.started, record.seconds, record.attempts
            if self.notes and self.notes.get("escalated"):
                self.leave_edges()


def _server_info(configurable: Mapping[str, Any]) -> ServerInfo | None:
    """What a server has put in the config. Plain data is no user, since a client could have sent that."""
    assistant, graph = configurable.get("assistant_id"), configurable.get("graph_id")
    user = configurable.get("langgraph_auth_user")
    if not hasattr(user, "identity"):
        user = None
    if assistant is None and graph is None and user is None:
        return None
    return ServerInfo(str(assistant or ""), str(graph or ""), user)
