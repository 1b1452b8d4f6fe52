"""One call of a graph: its settings, where it stands, and what it returns. `_steps` moves it on."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import copy_context
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import listed
from rotonda._base.optional import langchain_config_var
from rotonda._records import Source, Step, TaskRecord, checkpoint_id
from rotonda.constants import START
from rotonda.engine import _loops
from rotonda.engine._jobs import Abandoned, Job
from rotonda.engine._schedule import Schedule, slots
from rotonda.engine._state import Values, View
from rotonda.errors import UnknownNodeError
from rotonda.runtime import RunControl
from rotonda.types import Durability, Interrupt

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread
    from rotonda.engine._meter import Meter
    from rotonda.engine._observer import Observer
    from rotonda.engine._plan import Program
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._streams import Outbox
    from rotonda.engine._task import Task

DEFAULT_RECURSION_LIMIT = 10_007

GOTO = ":goto"  # among an input's writes, where its Command goes

_NOTHING: dict[str, Any] = {}
_IDLE = Schedule()


class Run:
    # As in `Task`, what every step reads is set in `__init__`, and the rest has its default here.

    # Settings, which the caller may replace before the run starts
    durability: Durability = "sync"
    user_context: Any = None
    meter: Meter | None = None
    idempotency_key: str | None = None
    busy_timeout: float | None = None
    lease_owner: str | None = None
    answered_by: str | None = None
    answered_at: float | None = None
    only_if: Callable[[Thread], bool] | None = None  # else the run leaves the thread alone
    callbacks_for: Callable[[Task], Any] | None = None  # makes LangChain's callbacks for a task's config

    # Where it stands
    namespace = ""
    parents: Mapping[str, str] = _NOTHING
    values: Values
    upgraded: Step | None = None  # a stored checkpoint, as this version of the graph has migrated it
    command: TaskRecord | None = None  # what the caller's Command added to the current step
    answered: Collection[str] = ()  # the ids of the pauses that this call answers
    unasked: tuple[str, Any] | None = None
    replay: Mapping[str, str] = _NOTHING  # the checkpoints that the caller named, by namespace
    abandoned = False
    ended = False

    def __init__(
        self, graph: Program, config: Mapping[str, Any], parent: Task | None, is_async: bool
    ) -> None:
        self.graph = graph
        self.plan = graph.plan
        self.config = config
        self.configurable: Mapping[str, Any] = config.get("configurable") or _NOTHING
        self.parent = parent
        self.is_async = is_async
        self.context = copy_context()
        self.langchain_config = langchain_config_var()

        self.output: View = graph.plan.output
        self.break_before: Collection[str] = graph.interrupt_before_nodes
        self.break_after: Collection[str] = graph.interrupt_after_nodes
        self.saver = graph.checkpointer
        self.store = graph.store
        self.cache = graph.cache
        self.control = RunControl()
        self.observers: Sequence[Observer] = ()
        self.attempt_observers: Sequence[Observer] = ()  # those and the meter, which needs no other event
        self.outbox: Outbox | None = None  # set if the caller streams
        self.live = False  # the caller wants events while a node is still running

        self.recorder: Recorder | None = None
        self.step: Step | None = None  # the current checkpoint, if there is a checkpointer
        self.number = -2  # of the current checkpoint
        self.last_step = 0  # the highest number that the recursion limit allows
        self.schedule = _IDLE
        self.visits: _loops.Visits = _NOTHING
        self.tasks: Sequence[Task] = ()
        self.records: dict[str, TaskRecord] = {}  # of the current step's tasks, as far as stored
        self.input: Any = None  # until the step that applies it is committed
        self.continuing = False  # the current step was scheduled by an earlier run

        # What it returns
        self.shown: Values | None = None  # the state when a key of the output was last written
        self.pauses: Sequence[Interrupt] | None = None  # empty at a breakpoint

    @cached_property
    def id(self) -> str:
        return checkpoint_id()

    @property
    def thread_id(self) -> str | None:
        given = self.configurable.get("thread_id")
        return None if given is None else str(given)

    @property
    def secret_keys(self) -> frozenset[str]:
        """A subgraph is handed its parent's keys, so it masks them too."""
        own = self.plan.keys.secret
        return own | self.parent.run.secret_keys if self.parent else own

    @cached_property
    def metadata(self) -> dict[str, Any]:
        """What every task's metadata starts from."""
        shared = ("thread_id", "checkpoint_ns", "checkpoint_id", "run_id", "assistant_id", "graph_id")
        ids = {key: value for key in shared if (value := self.configurable.get(key))}
        return {**ids, **self.config.get("metadata", _NOTHING)}

    @property
    def unfinished(self) -> list[str]:
        """The nodes of the current step that have a task still to do."""
        done = {slot for slot, record in self.records.items() if record.done}
        scheduled = slots(self.plan, self.schedule.next)
        return [*dict.fromkeys(name for slot, name, _ in scheduled if slot not in done)]

    def move_to(
        self,
        source: Source,
        values: Values,
        schedule: Schedule,
        ran: Sequence[TaskRecord] = (),
        marks: Mapping[str, Any] | None = None,
    ) -> None:
        """Make the next checkpoint the current one. If it cannot be stored, nothing changes."""
        if self.visits:
            self.visits = _NOTHING if source == "input" else self.visits
            marks = {**(marks or {}), "visits": self.visits}
        if self.recorder:
            self.step = self.recorder.checkpoint(
                self.step, self.number + 1, source, values, schedule, ran, marks
            )
        self.number += 1
        self.values, self.schedule = values, schedule
        self.tasks, self.input = (), None
        if self.continuing or self.records:
            self.records, self.unasked, self.command, self.continuing = {}, None, None, False

    def shows(self, tasks: Sequence[Task]) -> bool:
        """Whether the tasks wrote a key of the output."""
        for task in tasks:
            for key, _ in task.writes or ():
                if key in self.output.keys:
                    return True
        return False

    def is_breakpoint(self, ran: Sequence[Task], schedule: Schedule) -> bool:
        return _any_of(self.break_after, [task.name for task in ran]) or _any_of(
            self.break_before, schedule.next_names
        )

    def stop_at_breakpoint(self) -> None:
        self.pauses = ()
        for observer in self.observers:
            observer.paused(self, ())

    def check_nodes_exist(self) -> None:
        """A stored thread may have been scheduled by an earlier version of the graph."""
        routed = [target for record in self.records.values() for target in record.goto]
        wanted = Schedule([*self.schedule.next, *self.schedule.deferred, *routed]).next_names
        if missing := [name for name in dict.fromkeys(wanted) if name not in self.plan.nodes]:
            raise UnknownNodeError(
                f"Thread {self.thread_id!r} is to go on at {listed(missing)}, and this graph has no such node. "
                "Add it back, rename it with compile(migrations=...), or move the thread on with update_state()."
            )

    def check_wanted(self) -> None:
        """Stop work in a thread, which cannot be cancelled, once a run around it was."""
        run: Run | None = self
        while run:
            if run.abandoned:
                raise Abandoned
            run = run.parent.run if run.parent else None

    # Tasks that end before their step does

    def record(self, tasks: Sequence[Task]) -> Job[None]:
        if self.ended:
            raise Abandoned
        self.note(tasks)
        if self.recorder:
            yield from self.recorder.save()

    def note(self, tasks: Sequence[Task]) -> None:
        records = [task.record() for task in tasks]
        if self.recorder and self.step:
            self.recorder.note(self.step, records)
        self.records.update((record.slot, record) for record in records)

    def announce(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if not task.announced:
                task.announced = True
                for observer in self.observers:
                    observer.task_ended(task)


def _any_of(wanted: Collection[str], names: Sequence[str]) -> bool:
    return any(name != START and (wanted == "*" or name in wanted) for name in names)
