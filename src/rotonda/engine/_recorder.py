"""Writing a run's checkpoints and task records, as early as its durability asks."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any

from rotonda._records import Saved, Source, Status, Step, TaskRecord, ThreadChange, Write, checkpoint_id
from rotonda._secrets import storable_metadata
from rotonda.checkpoint._face import Writing
from rotonda.constants import START
from rotonda.engine._deadlines import wake_time
from rotonda.engine._jobs import Job, blocking
from rotonda.engine._lease import Hold
from rotonda.engine._pool import in_thread
from rotonda.engine._state import detached
from rotonda.errors import StorageError
from rotonda.types import Interrupt, Send

if TYPE_CHECKING:
    from rotonda.checkpoint._face import Journal
    from rotonda.engine._meter import Meter
    from rotonda.engine._run import Run
    from rotonda.engine._schedule import Schedule
    from rotonda.engine._state import Values


class Recorder:
    journal: Journal
    changed: Collection[str] = ()  # the keys whose stored value the latest checkpoint changed
    meter: Meter | None = None  # of the run that keeps the thread's account

    def __init__(self, run: Run, hold: Hold) -> None:
        self.hold = hold
        self.sets_status = False  # only the outermost run on a thread does
        self.metadata = storable_metadata(run.config)
        # Kept with each checkpoint. "origin": the checkpoint that this branch was replayed from. "rewind":
        # the moment that subgraphs with state of their own go back to, and a name for this going back.
        # "caller": the task that such a subgraph ran in.
        self.marks: dict[str, Any] = {}
        if run.plan.versions:
            self.marks["version"] = run.plan.versions.current
        if secret := run.secret_keys:
            self.marks["secret"] = sorted(secret)
        self.opening: ThreadChange | None = None  # what the run's first write also says of the thread
        # It refers to the run, so it is dropped after use: the state is then freed without the collector.
        self.digest_input: Callable[[], str | None] | None = None
        self.touched = False  # the run has something to answer for, so its end sets the thread's status
        self._keys = run.plan.keys
        self.parents = run.parents
        self._durability = run.durability
        self._stored_id: str | None = None
        self._as_loaded: Step | None = None  # no node, reducer or migration has had its values yet
        self._holding = run.durability == "exit"
        self._held_step: Step | None = None
        self._held_notes: list[tuple[Step, Sequence[TaskRecord]]] = []
        self._in_flight: SimpleQueue[BaseException | None] | None = None

    def load(self, checkpoint: str | None = None, before: str | None = None) -> Job[Saved | None]:
        load = partial(self.journal.load, checkpoint, before=before)
        saved = load() if self.journal.is_blank else (yield from self.hold.call(load))
        self._stored_id = saved.step.id if saved else None
        self._as_loaded = saved.step if saved and not saved.tasks else None
        return saved

    def checkpoint(
        self,
        parent: Step | None,
        number: int,
        source: Source,
        values: Values,
        schedule: Schedule,
        ran: Sequence[TaskRecord],
        marks: Mapping[str, Any] | None,
    ) -> Step:
        """Make the next checkpoint. It is written by the next `save`."""
        thread = self.hold.lease.thread
        parent_id = parent.id if parent else None
        newest = (thread and thread.head) or ""
        scheduled = schedule.next
        if self._keys.untracked:
            ran = [self._tracked(record) for record in ran]
            scheduled = [self._tracked_target(target) for target in scheduled]
        step = Step(
            checkpoint_id(parent_id if parent_id and parent_id > newest else newest),
            parent_id,
            number,
            source,
            time.time(),
            self._keys.stored(values) if self._keys.channels else values,
            scheduled,
            schedule.joins,
            schedule.deferred,
            ran,
            self.metadata,
            self.parents,
            {**self.marks, **marks} if marks else self.marks,
        )
        if self._holding:
            self._held_step, self._held_notes = self._set_aside(step), []
        elif source == "input" and parent and parent is self._as_loaded:
            self.changed = self.journal.add(step, unchanged=parent.values)
        else:
            self.changed = self.journal.add(step)
        self._as_loaded = None
        self.touched = True
        return step

    def _set_aside(self, step: Step) -> Step:
        """A reducer that works in place must not reach a held step, or a failed step's writes count twice."""
        keys, values = self._keys, step.values
        copies = {
            key: value.copy() if _is_conversation(value) else detached(value)
            for key, value in values.items()
            if key in keys.reducers and key not in keys.pure
        }
        return replace(step, values=values | copies) if copies else step

    def note(self, step: Step, records: Sequence[TaskRecord]) -> None:
        if self._holding:
            self._held_notes.append((step, records))
        else:
            self.journal.note(
                step.id, [self._tracked(r) for r in records] if self._keys.untracked else records
            )
        self.touched = True

    def save(self, pauses: Sequence[Interrupt] = ()) -> Job[None]:
        """Write what is new, while the run goes on."""
        if self._holding:
            return
        change = self._change("running", pauses) if self.opening and self.sets_status else None
        if not self.hold.ledger.blocking:
            self.journal.flush(change)
        elif self._durability == "sync":
            yield from self.hold.write(self.journal.flushing(change, False))
        else:
            yield from self._catch_up()
            outcome: SimpleQueue[BaseException | None] = SimpleQueue()
            self._in_flight = outcome
            in_thread(lambda: outcome.put(self._flush_or_error(change)))

    def close(self, status: Status, pauses: Sequence[Interrupt] = ()) -> Job[None]:
        """Write what is left, and let go of the thread."""
        yield from self._catch_up()
        self.stage_held_back()
        change = self._change(status, pauses) if self.sets_status else None
        if change and self.meter:
            change.spend = self.meter.of_thread()

        def closing() -> Writing:
            yield from self.journal.flushing(change, self.hold.owned)
            self.hold.owned = self.touched = False  # here, since a cancellation is raised after the write

        yield from self.hold.write(closing())

    def release(self) -> Job[None]:
        """Let go of the thread, and leave it as it is."""
        self.digest_input = None
        if self.hold.owned:
            self.hold.owned = False
            yield from self.hold.call(self.hold.lease.release)

    def stage_held_back(self) -> None:
        """With `durability="exit"`, only the last checkpoint is stored."""
        if self._holding:
            self._holding = False
            if self._held_step:
                self.journal.add(replace(self._held_step, parent_id=self._stored_id))
            for step, records in self._held_notes:
                self.note(step, records)

    def _change(self, status: Status, pauses: Sequence[Interrupt]) -> ThreadChange:
        change, self.opening = self.opening or ThreadChange(status), None
        change.status, change.interrupts = status, pauses
        change.wake_at = wake_time(pauses) or change.wake_at
        # A reducer may have changed the caller's own objects, as add_messages does when it gives ids.
        digest_input, self.digest_input = self.digest_input, None
        if change.input_digest and digest_input and (now := digest_input()) != change.input_digest:
            change.input_digest += f" {now}"
        return change

    def _flush_or_error(self, change: ThreadChange | None) -> BaseException | None:
        try:
            self.journal.flush(change)
        except BaseException as error:
            return error
        return None

    def _catch_up(self) -> Job[None]:
        outcome, self._in_flight = self._in_flight, None
        if outcome and (error := (yield blocking(outcome.get))):
            raise error if isinstance(error, Exception) else StorageError(repr(error))

    def _tracked(self, record: TaskRecord) -> TaskRecord:
        writes = record.writes and self._tracked_writes(record.writes)
        return replace(record, writes=writes, goto=[self._tracked_target(target) for target in record.goto])

    def _tracked_writes(self, writes: Sequence[Write]) -> list[Write]:
        return [(key, value) for key, value in writes if key not in self._keys.untracked]

    def _tracked_target(self, target: Any) -> Any:
        if not isinstance(target, Send):
            return target
        if target.node == START:
            return Send(target.node, self._tracked_writes(target.arg))
        if not isinstance(target.arg, dict):
            return target
        return Send(target.node, dict(self._tracked_writes([*target.arg.items()])), timeout=target.timeout)


def _is_conversation(value: Any) -> bool:
    """Reducers replace messages and do not add to them, and copying each would cost more than a commit."""
    return type(value) is list and all(hasattr(kind, "lc_id") for kind in set(map(type, value)))
