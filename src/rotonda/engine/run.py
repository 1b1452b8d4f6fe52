"""One call of a graph: its settings, where it stands, and what it returns. Only the engine assigns to it."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextvars import Context, copy_context
from functools import partial
from typing import TYPE_CHECKING, Any, Protocol

from rotonda._base.cached import cached
from rotonda._base.context import CURRENT_TASK
from rotonda._base.diagnostics import listed
from rotonda._base.likeness import Settled, likeness
from rotonda._records import Marks, Source, Step, TaskRecord, checkpoint_id, id_in, task_id
from rotonda.constants import START
from rotonda.engine.call_book import CallBook
from rotonda.engine.drivers import Abandoned, Action, Driver, Job
from rotonda.engine.meter import Meter
from rotonda.engine.state import Values
from rotonda.engine.transition import NONE, Due, Position, due, names_of, runs_ahead
from rotonda.errors import UnknownNodeError
from rotonda.runtime import RunControl
from rotonda.types import Command, Durability, Interrupt

if TYPE_CHECKING:
    from rotonda._records.keeping import Standing
    from rotonda.engine._recorder import Recorder
    from rotonda.engine.eager.flow import Flow
    from rotonda.engine.observer import Observer
    from rotonda.engine.plan import Program
    from rotonda.engine.script import Script
    from rotonda.engine.streams import Outbox
    from rotonda.engine.subgraphs import Nesting
    from rotonda.engine.task import Task

DEFAULT_RECURSION_LIMIT = 10_007


class Bridge(Protocol):
    """How another framework's calls inside a node find that node's config."""

    def enter(self, task: Task, context: Context) -> None: ...

    def callbacks_for(self, task: Task) -> Any: ...


class Settings:
    """What the caller chooses before a run. A subgraph starts from those of the run around it."""

    # As in `Task`, what every run reads is set in `__init__`, and the rest has its default here.
    durability: Durability = "sync"
    context: Any = None
    server_info: Any = None
    inherited: Any = None  # the nearest saver around it
    idempotency_key: str | None = None
    busy_timeout: float | None = None
    lease_owner: str | None = None
    answered_by: str | None = None
    answered_at: float | None = None
    requesters: Sequence[str] = ()  # who asks for the run, and so may not approve it
    vet_answer: Callable[[Any], None] | None = None  # raises if the caller may not answer that pause
    only_if: Callable[[Standing], bool] | None = None  # else the run leaves the thread alone
    placement: Callable[[Task], Action] | None = None  # runs a node that has a queue somewhere else
    breakpoints: Collection[str] = ()  # a debugger's, beside the graph's own; `outer:inner` in a subgraph
    # A debugger's: it passes no breakpoint, and repeats nothing beside the subgraph that it is in.
    is_fork = False
    script: Script | None = None  # in a replay, what stands in for calls

    def __init__(self, graph: Program, outer: Run | None = None) -> None:
        self.output = graph.plan.output
        self.break_before: Collection[str] = graph.interrupt_before_nodes
        self.break_after: Collection[str] = graph.interrupt_after_nodes
        self.saver, self.store, self.cache = graph.checkpointer, graph.store, graph.cache
        self.bridge: Bridge | None = None
        self.control: RunControl = outer.settings.control if outer else RunControl()
        if outer:
            around = outer.settings
            self.script, self.is_fork = around.script, around.is_fork
            # `checkpointer=False` holds for one graph, and not for the subgraphs that it calls.
            self.inherited = around.saver or around.inherited
            self.saver = None if self.saver is False else self.inherited
            self.store = self.store if around.store is None else around.store
            self.cache = self.cache if around.cache is None else around.cache
            self.context, self.server_info = around.context, around.server_info
            self.durability, self.placement = around.durability, around.placement

    def add_breakpoints(self, paths: Collection[str], within: str = "") -> None:
        """Those of `paths` that begin with `within`. A graph that stores nothing could not go on from one."""
        self.breakpoints = [path.removeprefix(within) for path in paths if path.startswith(within)]
        if self.breakpoints and self.saver and self.break_before != "*":
            self.break_before = {*self.break_before, *self.breakpoints}


class Resumption:
    """What the call that goes on from a stored checkpoint brought with it."""

    named: Mapping[str, str] = NONE  # the checkpoints that it named, by namespace
    answered: Collection[str] = ()  # the ids of the pauses that it answers
    answered_live: Collection[str] = ()  # and of those that others have answered since, amid eager branches
    repeats_answer = False  # an earlier run took its answer, and did not end
    covering: Collection[str] = ()  # the pauses whose answers cover all the edits so far
    is_selective = False  # some question is closed, so a task whose questions are all open stays put
    unasked: tuple[str, Any] | None = None  # the slot and value of an answer that was given at a breakpoint
    replaced: Sequence[TaskRecord] = ()  # the records as they were before its Command
    dropped_tools: Sequence[TaskRecord] = ()  # the tool calls of steps that edits have dropped since they ran
    upgraded: Step | None = None  # a stored checkpoint, as this version of the graph has migrated it


class Run:
    at: Position
    namespace = ""
    parents: Mapping[str, str] = NONE  # the checkpoint of each enclosing namespace
    ids: Mapping[str, str] = NONE  # of the scheduled tasks, where they are not derived from the checkpoint
    is_visit = False  # its tasks belong to another run: on another machine, or a recorded one
    ended = False

    def __init__(
        self,
        graph: Program,
        config: Mapping[str, Any],
        parent: Task | None,
        driver: Driver,
        settings: Settings,
    ) -> None:
        self.graph = graph
        self.plan = graph.plan
        self.config = config
        self.configurable: Mapping[str, Any] = config.get("configurable") or NONE
        self.parent = parent
        # The ids of those in this tree of runs.
        self._abandoned: set[str] = parent.run._abandoned if parent else set()
        self.driver = driver
        self.settings = settings
        self.context = copy_context()
        self.nesting: Nesting | None = None
        self.meter: Meter | None = None
        self.marks: Marks = {}  # kept with each checkpoint; replaced, never changed
        self.observers: Sequence[Observer] = ()
        self.outbox: Outbox | None = None  # set if the caller streams

        self.recorder: Recorder | None = None
        self.step: Step | None = None  # the current checkpoint, if there is a checkpointer
        self.number = -2  # of the current checkpoint
        self.last_step = 0  # the highest number that the recursion limit allows
        self.tasks: Sequence[Task] = ()
        self.records: dict[str, TaskRecord] = {}  # of the current step, as far as stored, without its calls
        self.calls: dict[str, CallBook] = {}  # those, by the slot of the task that they were made in
        self.input: Any = None  # until the step that applies it is committed
        self.is_eager = False  # the schedule of the run that is under way, whatever the graph's is now
        self.continuing = False  # the current step was scheduled by an earlier run

        self.shown: Values | None = None  # the state when a key of the output was last written
        self.pauses: Sequence[Interrupt] | None = None  # empty at a breakpoint

    # Before it starts

    def watch(self, observer: Observer) -> None:
        self.observers = [*self.observers, observer]

    def stream_to(self, outbox: Outbox) -> None:
        self.outbox = outbox

    def count_spend(self, own: bool = False) -> None:
        """Give it the meter of the code around it, or its `own` within that."""
        around: Any = self.parent or self.context.get(CURRENT_TASK)
        outer = around.run.meter if around and not around.run.ended else None
        self.meter = Meter(outer) if own or (self.settings.saver and not self.parent) else outer

    # What it is

    @cached
    def id(self) -> str:
        return checkpoint_id()

    @cached
    def resumption(self) -> Resumption:
        return Resumption()

    @cached
    def turns(self) -> dict[str, Run]:
        """In the outermost run: who is running each subgraph that keeps its state across calls."""
        return {}

    @property
    def thread_id(self) -> str | None:
        given = self.configurable.get("thread_id")
        return None if given is None else str(given)

    def chain(self) -> Iterator[Run]:
        """This run, and those that it is a subgraph of, from the inside out."""
        run: Run | None = self
        while run:
            yield run
            run = run.parent.run if run.parent else None

    @property
    def outermost(self) -> Run:
        *_, last = self.chain()
        return last

    @property
    def secret_keys(self) -> frozenset[str]:
        """A subgraph is handed its parent's keys, so it masks them too."""
        own = self.plan.keys.secret
        return own | self.nesting.secret if self.nesting else own

    @cached
    def metadata(self) -> dict[str, Any]:
        """What every task's metadata starts from."""
        shared = ("thread_id", "checkpoint_ns", "checkpoint_id", "run_id", "assistant_id", "graph_id")
        ids = {key: value for key in shared if (value := self.configurable.get(key))}
        return {**ids, **self.config.get("metadata", NONE)}

    # Where it stands

    def unstored_id(self, number: int) -> str:
        """A subgraph without checkpoints starts again on resume, and its questions must get the same ids."""
        return task_id(self.parent.whole.id + self.namespace if self.parent else self.id, str(number))

    def set_schedule(self, is_eager: bool) -> None:
        if is_eager != self.is_eager:
            self.is_eager = is_eager
            self.mark({"eager": True}, without=() if is_eager else ["eager"])

    @property
    def has_branches(self) -> bool:
        """Whether the current step's tasks may run ahead of each other."""
        return self.is_eager and runs_ahead(self.plan, self.at)

    def flow(self) -> Flow:
        from rotonda.engine.eager.flow import Flow

        step = self.step
        checkpoint, marks = (
            (step.id, step.marks) if step else (self.unstored_id(self.number), Marks(task_ids=self.ids))
        )
        return Flow(self.plan, self.at, self.records, partial(id_in, checkpoint, marks))

    @property
    def scheduled(self) -> list[Due]:
        return self.flow().scheduled() if self.has_branches else due(self.plan, self.at.next)

    @property
    def unfinished(self) -> list[str]:
        """The nodes of the current step that have a task still to do."""
        done = {slot for slot, record in self.records.items() if record.done}
        return [*dict.fromkeys(task.node for task in self.scheduled if task.slot not in done)]

    @property
    def edits(self) -> list[TaskRecord]:
        return edits_in(self.records)

    def mark(self, marks: Marks, without: Collection[str] = ()) -> None:
        """Change what is kept with the checkpoints from now on."""
        merged: Any = {name: mark for name, mark in (self.marks | marks).items() if name not in without}
        self.marks = merged

    def move_to(
        self,
        source: Source,
        at: Position,
        ran: Sequence[TaskRecord] = (),
        marks: Marks | None = None,
        carried: Sequence[TaskRecord] | None = None,
    ) -> None:
        """Make the next checkpoint the current one. If it cannot be stored, nothing changes.

        `carried` is given if it goes on with the same work, and holds the records of that.
        """
        if self.recorder or self.nesting:
            if at.visits:
                marks = {**(marks or {}), "visits": at.visits}
            if (self.nesting and self.nesting.seed) or "seen" in self.marks:
                marks = self._seeded(source, at, carried is not None) | (marks or {})
            if self.recorder:
                kept = self.marks | marks if marks else self.marks
                self.step = self.recorder.checkpoint(self.step, self.number + 1, source, at, ran, kept)
            elif marks:
                self.ids = marks.get("task_ids", NONE)
        self.number += 1
        self.at, self.tasks, self.input = at, (), None
        if self.continuing or self.records or self.calls:
            self.records, self.calls = {}, {}
            if self.continuing:
                self.continuing, self.resumption.unasked, self.resumption.replaced = False, None, ()
        if carried:
            self.note(carried)

    def _seeded(self, source: Source, at: Position, is_same_work: bool) -> Marks:
        """A retry starts a subgraph again. Its tasks keep their ids, so those come from what they are."""
        seen = {} if source == "input" else dict(self.marks.get("seen", {}))
        ids = {}
        if source in ("update", "fork") and not is_same_work:
            seen = {"": time.time_ns()}
        elif source in ("input", "loop") and self.nesting:
            seen.update({name: seen.get(name, 0) + 1 for name in at.next_names})
            alike, settled = Counter[str](), Settled(at.values)
            for task in due(self.plan, at.next):
                is_sent = task.send and task.index is not None
                given = likeness(task.send.arg, settled).loose if task.send and is_sent else ""
                alike[what := f"{task.node} {seen[task.node]} {given}"] += 1
                ids[task.slot] = task_id(f"{self.nesting.seed} {seen.get('')}", f"{what} {alike[what]}")
        self.mark({"seen": seen})
        return {"task_ids": ids} if ids else {}

    def shows(self, tasks: Sequence[Task]) -> bool:
        """Whether the tasks wrote a key of the output."""
        keys = self.settings.output.keys
        for task in tasks:
            for key, _ in task.writes or ():
                if key in keys:
                    return True
        return False

    def stops_between(self, ran: Sequence[str], coming: Sequence[str]) -> bool:
        return _any_of(self.settings.break_after, ran) or _any_of(self.settings.break_before, coming)

    def is_breakpoint(self, ran: Sequence[str], at: Position) -> bool:
        """Among eager branches, one that stops before a node stops no other."""
        return self.stops_between(ran, () if self.is_eager and runs_ahead(self.plan, at) else at.next_names)

    @property
    def opens_breakpoints(self) -> bool:
        """An answer is for its question alone, and a run that is woken, recovered or forked has nobody's word."""
        root = self.outermost
        given, settings = root.resumption, root.settings
        return not (given.answered or given.repeats_answer or settings.only_if or settings.is_fork)

    def stop_at_breakpoint(self) -> None:
        self.pauses = ()
        for observer in self.observers:
            observer.paused(self, ())

    def check_nodes_exist(self) -> None:
        """A stored thread may have been scheduled by an earlier version of the graph."""
        routed = [
            target for record in self.records.values() if record.kind == "node" for target in record.goto
        ]
        coming = [*self.at.next, *self.at.deferred, *routed]
        if self.has_branches:
            coming = [*(flow := self.flow()).upcoming, *flow.waiting]
        wanted = dict.fromkeys(names_of(coming))
        if missing := [name for name in wanted if name not in self.plan.nodes and name != Command.PARENT]:
            raise UnknownNodeError(
                f"Thread {self.thread_id!r} is to go on at {listed(missing)}, and this graph has no such node. "
                "Add it back, rename it with compile(migrations=...), or move the thread on with update_state()."
            )

    def check_wanted(self) -> None:
        """Stop work in a thread, which cannot be cancelled, once a run around it was."""
        if self._abandoned and any(run.id in self._abandoned for run in self.chain()):
            raise Abandoned

    def abandon(self) -> None:
        self._abandoned.add(self.id)

    # Work that ends before its step does

    def book(self, slot: str) -> CallBook:
        return self.calls.get(slot) or self.calls.setdefault(slot, CallBook())

    def remember(self, records: Sequence[TaskRecord]) -> None:
        for record in records:
            if record.call:
                self.book(record.call.root).add(record)
            else:
                self.records[record.slot] = record

    def note(self, records: Sequence[TaskRecord], synced: bool = True) -> None:
        """Remember them, and have the next write store them."""
        if self.recorder and self.step:
            self.recorder.note(self.step, records, synced)
        self.remember(records)

    def record(self, records: Sequence[TaskRecord], synced: bool = True) -> Job[None]:
        """Store them now."""
        if self.ended:
            raise Abandoned
        self.note(records, synced)
        if self.recorder:
            yield from self.recorder.save()

    def take_answers(self, answered: Sequence[TaskRecord], questions: Collection[str]) -> None:
        """While other branches run. Those tasks go on as they would in a later run."""
        self.note(answered)
        self.continuing = self.resumption.is_selective = True
        self.resumption.answered_live = questions
        for observer in self.observers:
            observer.took_answers(self)

    def announce(self, tasks: Sequence[Task]) -> None:
        for task in tasks:
            if not task.announced:
                task.announced = True
                for observer in self.observers:
                    observer.task_ended(task)


def edits_in(records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    """Those that changed the state since the step was first scheduled, in order."""
    given = [r for r in [*records.values()] if r.kind in ("edit", "command") and r.writes]
    return sorted(given, key=lambda record: (record.kind == "command", len(record.slot), record.slot))


def _any_of(wanted: Collection[str], names: Sequence[str]) -> bool:
    return any(name != START and (wanted == "*" or name in wanted) for name in names)
