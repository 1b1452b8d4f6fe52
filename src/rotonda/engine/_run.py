"""One run of a graph: supersteps, until it ends, pauses or fails."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from contextvars import copy_context
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rotonda._diagnostics import add_note, listed
from rotonda._optional import langchain_config_var
from rotonda.checkpoint._ids import checkpoint_id
from rotonda.checkpoint._records import Source, Status, Step, TaskRecord
from rotonda.constants import START
from rotonda.engine import _in_place, _loops
from rotonda.engine._answers import is_refused_answer, waiting
from rotonda.engine._failures import with_short_traceback
from rotonda.engine._jobs import FLUSH, Abandoned, Job
from rotonda.engine._perform import perform
from rotonda.engine._schedule import Schedule, advance, slots
from rotonda.engine._state import Values, View
from rotonda.engine._task import Task
from rotonda.engine._together import run_together
from rotonda.errors import (
    GraphDrained,
    GraphInterrupt,
    LeaseLostError,
    SerializationError,
    StorageError,
    UnknownNodeError,
)
from rotonda.runtime import RunControl
from rotonda.types import Durability, Interrupt

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread
    from rotonda.engine._meter import Meter
    from rotonda.engine._observer import Observer
    from rotonda.engine._plan import Program
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._streams import Outbox

DEFAULT_RECURSION_LIMIT = 10_007

GOTO = ":goto"  # among an input's writes, where its Command goes

_NOTHING: dict[str, Any] = {}


class Run:
    # Settings, which the caller may replace before the run starts
    durability: Durability = "sync"
    user_context: Any = None
    observers: Sequence[Observer] = ()
    meter: Meter | None = None
    attempt_observers: Sequence[Observer] = ()  # those and the meter, which needs no other event
    outbox: Outbox | None = None  # set if the caller streams
    live = False  # the caller wants events while a node is still running
    idempotency_key: str | None = None
    busy_timeout: float | None = None
    lease_owner: str | None = None
    answered_by: str | None = None
    only_if: Callable[[Thread], bool] | None = None  # else the run leaves the thread alone
    callbacks_for: Callable[[Task], Any] | None = None  # makes LangChain's callbacks for a task's config

    # Where it stands
    namespace = ""
    parents: Mapping[str, str] = _NOTHING
    recorder: Recorder | None = None
    step: Step | None = None  # the current checkpoint, if there is a checkpointer
    upgraded: Step | None = None  # a stored checkpoint, as this version of the graph has migrated it
    number = -2  # of the current checkpoint
    last_step = 0  # the highest number that the recursion limit allows
    values: Values
    schedule = Schedule()
    visits: _loops.Visits = _NOTHING
    tasks: Sequence[Task] = ()
    input: Any = None  # until the step that applies it is committed
    command: TaskRecord | None = None  # what the caller's Command added to the current step
    unasked: tuple[str, Any] | None = None
    continuing = False  # the current step was scheduled by an earlier run
    replay: Mapping[str, str] = _NOTHING  # the checkpoints that the caller named, by namespace
    abandoned = False
    ended = False

    # What it returns
    shown: Values | None = None  # the state when a key of the output was last written
    pauses: Sequence[Interrupt] | None = None  # empty at a breakpoint

    def __init__(
        self, graph: Program, config: Mapping[str, Any], parent: Task | None, is_async: bool
    ) -> None:
        self.graph = graph
        self.plan = graph.plan
        self.output: View = graph.plan.output
        self.config = config
        self.configurable: Mapping[str, Any] = config.get("configurable") or _NOTHING
        self.parent = parent
        self.is_async = is_async
        self.context = copy_context()
        self.langchain_config = langchain_config_var()
        self.break_before: Collection[str] = graph.interrupt_before_nodes
        self.break_after: Collection[str] = graph.interrupt_after_nodes
        self.saver = graph.checkpointer
        self.store = graph.store
        self.cache = graph.cache
        self.control = RunControl()
        self.records: dict[str, TaskRecord] = {}  # of the current step's tasks, as far as stored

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

    def execute(self, opening: Job[None]) -> Job[None]:
        """Take the input, as `opening` does, and run the steps."""
        try:
            yield from opening
            recent: list[Schedule] = []
            watched_from = self.last_step - _loops.WATCHED_STEPS
            while self.pauses is None:
                if self.outbox and self.outbox.events and self.input is None:
                    yield FLUSH
                if self.number >= watched_from:
                    self._near_the_limit(recent)
                if not self.schedule.next:
                    break
                yield from self._superstep()
            if self.recorder:
                yield from self.recorder.close("done") if self.recorder.touched else self.recorder.release()
        except GeneratorExit:
            raise
        except BaseException as error:
            self.abandoned |= not isinstance(error, Exception)
            if self.recorder:
                try:
                    yield from self._keep_what_finished(self.recorder, error)
                finally:
                    yield from self.recorder.release()
            self.announce([t for t in self.tasks if t.done or t.paused or t.has_failed])
            if isinstance(error, Exception) and any(task.failure is error for task in self.tasks):
                raise with_short_traceback(error)  # noqa: B904
            raise
        finally:
            self.ended = True
        if self.pauses is not None and self.parent:
            signal = (self.parent.trunk or self.parent).signal = GraphInterrupt(tuple(self.pauses))
            raise signal

    def _superstep(self) -> Job[None]:
        if self.visits:
            _loops.check_visits(self.plan, self.visits, self.schedule)
        tasks = self.tasks = self._make_tasks()
        is_input = tasks[0].name == START
        if self.control.drain_reason is not None and not is_input:
            raise GraphDrained(self.control.drain_reason)
        if self.parent:
            self.check_wanted()
        todo = [task for task in tasks if not task.done] if self.records else tasks
        if self.observers:
            for task in tasks:
                for observer in self.observers:
                    observer.task_scheduled(task)
            self.announce([task for task in tasks if task.done])
            if self.outbox and self.outbox.events and not is_input:
                yield FLUSH

        alone = len(tasks) == 1
        if len(todo) == 1 and (is_input or not (self.live or self.graph.step_timeout)):
            yield from perform(todo[0], alone)
            if todo[0].failure:
                raise todo[0].failure
        elif todo:
            yield from run_together(self, todo, alone)

        if not alone:  # writes apply by node name, then in the order sent
            tasks = sorted(tasks, key=lambda task: task.slot[0] == ":")
        if tasks[0].paused or (not alone and any(task.paused for task in tasks)):
            yield from self._pause(tasks)
        else:
            yield from self._commit(tasks)

    def _make_tasks(self) -> list[Task]:
        scheduled, nodes = self.schedule.next, self.plan.nodes
        if len(scheduled) == 1 and type(name := scheduled[0]) is str:
            tasks = [Task(self, nodes[name], name, None)]
        else:
            tasks = [Task(self, nodes[node], slot, send) for slot, node, send in slots(self.plan, scheduled)]
        if self.continuing:
            for task in tasks:
                task.retrying = True
                if record := self.records.get(task.slot):
                    task.restore(record)
        if (first := tasks[0]).name == START and first.send and first.writes is None:
            first.result = self.input
            first.writes = [write for write in first.send.arg if write[0] != GOTO]
            first.goto = dict(first.send.arg).get(GOTO, ())
        return tasks

    def _commit(self, tasks: Sequence[Task]) -> Job[None]:
        values = tasks[0].reduced
        if values is None:
            values = self._apply(tasks)
        schedule = advance(self.plan, self.schedule, tasks)
        if self.plan.has_caps:
            self.visits = _loops.counted(self.plan, self.visits, tasks)
            schedule = _loops.diverted(self.plan, self.visits, schedule)
        if not schedule.next and self.plan.keys.channels:
            self.plan.keys.finish(values)
        at_breakpoint = (self.break_before or self.break_after) and self.is_breakpoint(tasks, schedule)
        if recorder := self.recorder:
            ran = [task.record() for task in tasks]
            if self.records:
                taken = {task.slot for task in tasks}
                ran += [record for slot, record in self.records.items() if slot not in taken]
            self.move_to("loop", values, schedule, ran, {"breakpoint": True} if at_breakpoint else None)
            if not schedule.next:
                yield from recorder.close("done")
            elif at_breakpoint:
                yield from recorder.close("interrupted")
            else:
                yield from recorder.save()
            if recorder.changed:
                _in_place.check_step(tasks, ran, recorder.changed)
        else:
            self.move_to("loop", values, schedule)
        if self.shows(tasks):
            self.shown = values
        if self.observers:
            self.announce(tasks)
            for observer in self.observers:
                observer.stepped(self, tasks)
        if at_breakpoint:
            self.stop_at_breakpoint()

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
        self.values, self.schedule, self.tasks, self.input = values, schedule, (), None
        if self.continuing or self.records:
            self.records, self.unasked, self.command, self.continuing = {}, None, None, False

    def _apply(self, tasks: Sequence[Task]) -> Values:
        try:
            return self.plan.keys.apply(self.values, tasks)
        except Exception as error:
            if self.recorder:
                add_note(error, f"Thread {self.thread_id!r} is unchanged since step {self.number}.")
            raise

    def shows(self, tasks: Sequence[Task]) -> bool:
        """Whether the tasks wrote a key of the output."""
        for task in tasks:
            for key, _ in task.writes or ():
                if key in self.output.keys:
                    return True
        return False

    # Stopping

    def is_breakpoint(self, ran: Sequence[Task], schedule: Schedule) -> bool:
        return _any_of(self.break_after, [task.name for task in ran]) or _any_of(
            self.break_before, schedule.next_names
        )

    def stop_at_breakpoint(self) -> None:
        self.pauses = ()
        for observer in self.observers:
            observer.paused(self, ())

    def _pause(self, tasks: Sequence[Task]) -> Job[None]:
        finished = [task for task in tasks if task.done]
        pauses = [*{pause.id: pause for task in self.tasks if task.paused for pause in task.pauses}.values()]
        if self.shows(finished):
            self.shown = self.plan.keys.apply(self.values, finished, trial=True)
        elif self.shown is None and pauses and not self.output.bare:
            self.shown = self.values
        if self.recorder:
            self._note([task for task in tasks if task.paused or not task.announced])
            yield from self.recorder.close("interrupted", pauses)
        self.announce(finished)
        self.pauses = pauses
        for observer in self.observers:
            observer.paused(self, [task for task in self.tasks if task.paused])

    def _keep_what_finished(self, recorder: Recorder, error: BaseException) -> Job[None]:
        """Leave the thread so that it goes on from here, without repeating a finished task."""
        is_a_tasks = any(task.failure is error for task in self.tasks)
        if not recorder.touched or (isinstance(error, (StorageError, LeaseLostError)) and not is_a_tasks):
            return
        status: Status = "failed"
        if isinstance(error, GraphDrained) or not isinstance(error, Exception):
            status = self._status_when_cut_off()
        elif any(is_refused_answer(task, error) for task in self.tasks):
            status = "interrupted"
            self._take_back_command()
        try:
            recorder.stage_held_back()
            for task in self.tasks:
                if task.attempts and not (task.done and task.announced):
                    self._note_or_reject(task)
            yield from recorder.close(status, [*waiting([*self.records.values()]).values()])
        except (StorageError, LeaseLostError, SerializationError) as second:
            add_note(error, f"The thread's status could not be saved either: {second}")

    def _status_when_cut_off(self) -> Status:
        """During its last commit, a run has nothing left that `recover()` should continue."""
        if not self.schedule.next:
            return "done"
        at_breakpoint = self.step and self.step.marks.get("breakpoint") and not self.continuing
        return "interrupted" if at_breakpoint else "running"

    def _note_or_reject(self, task: Task) -> None:
        try:
            self._note([task])
        except SerializationError as error:
            task.reject(error)
            task.pauses = ()
            self._note([task])

    def _take_back_command(self) -> None:
        """An answer that did not fit consumes nothing, so the update that came with it goes too."""
        if self.command and self.recorder and self.step:
            self.recorder.note(self.step, [TaskRecord(self.command.slot, self.command.node, (), done=True)])

    def _near_the_limit(self, recent: list[Schedule]) -> None:
        recent.append(self.schedule)
        if self.number >= self.last_step:
            raise _loops.out_of_steps(self.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT), recent)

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
        self._note(tasks)
        if self.recorder:
            yield from self.recorder.save()

    def _note(self, tasks: Sequence[Task]) -> None:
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
