"""A run's hold on its thread: taking the lease, and writing under it as early as the durability asks."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from queue import SimpleQueue
from threading import get_ident
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda._base.context import CURRENT_TASK, task_of
from rotonda._base.copies import detached
from rotonda._records import (
    Marks,
    Saved,
    Source,
    Status,
    Step,
    TaskRecord,
    ThreadChange,
    Write,
    checkpoint_id,
    digest,
)
from rotonda._records.keeping import Journal, Lease, Ledger, Mailbox, Standing, Writing
from rotonda._secrets import storable_metadata
from rotonda.checkpoint._face import keeper_of
from rotonda.constants import START
from rotonda.engine.answers import wake_time
from rotonda.engine.drivers import Action, Driver, Job, blocking, sleep
from rotonda.engine.drivers.pool import in_thread
from rotonda.engine.opening import refuse_in_replay
from rotonda.engine.snapshots import thread_id_in
from rotonda.errors import SerializationError, StorageError, ThreadBusyError
from rotonda.types import Interrupt, Send

if TYPE_CHECKING:
    from rotonda.engine.meter import Meter
    from rotonda.engine.offering import Offer
    from rotonda.engine.plan import Program
    from rotonda.engine.run import Run
    from rotonda.engine.transition import Position

T = TypeVar("T")

# A stream that someone else is reading is suspended between any two events. Only after this long does it
# count as left behind.
_FORGOTTEN_SECONDS = 3.0
_LONGEST_POLL = 0.05
# The event loop closes a stream that was dropped, and each wrapper, two turns later.
_TURNS_TO_CLOSE = 32
_OFFER_SECONDS = 1.0  # that a live run has to take an answer, however impatient its caller is


def _write_in_group(given: tuple[Ledger, object, Writing]) -> Awaitable[None]:
    from rotonda.engine.drivers.group_commit import write_in_group  # which imports asyncio

    ledger, writer, writing = given
    return write_in_group(ledger.write_together, writer, writing)


_SHARED_WRITE = Action(lambda given: given[0].write(given[2]), _write_in_group)


class HandedOver(Exception):
    """The run that holds the thread has this call's answer."""


def attach(run: Run, offer: Offer | None = None) -> Job[Recorder]:
    """Get hold of the run's thread, waiting for it if need be."""
    if run.settings.saver is True:
        raise RuntimeError(
            "checkpointer=True cannot be used for root graphs: it means 'keep state in the parent's "
            "checkpointer'. Give this graph a saver, such as InMemorySaver()."
        )
    recorder = run.recorder = Recorder(run)
    yield from recorder.take(run, offer)
    recorder.journal = recorder.lease.journal(run.namespace)
    if recorder.owned:
        recorder.lease.parked = run.outbox
        recorder.sets_status = not run.namespace
        if run.meter and recorder.sets_status:
            run.meter.open_account(recorder.lease)
            recorder.meter = run.meter
    marks: Marks = {}
    if run.plan.versions:
        marks["version"] = run.plan.versions.current
    if secret := run.secret_keys:
        marks["secret"] = sorted(secret)
    if recorder.ledger.blocking and not run.namespace:  # viewers in other processes have no code to draw from
        marks["shape"] = yield from _stored_shape(run.graph, recorder)
    around = next((outer for outer in run.parent.run.chain() if outer.recorder), None) if run.parent else None
    if around and "rewind" in around.marks:
        marks["rewind"] = around.marks["rewind"]
    run.marks = marks
    return recorder


def _stored_shape(graph: Program, recorder: Recorder) -> Job[str]:
    if graph.name not in graph.plan.shapes:
        shape = yield from recorder.call(graph._describe)
        graph.plan.shapes[graph.name] = digest(shape.decode())[:16], shape
    name, shape = graph.plan.shapes[graph.name]
    if name not in recorder.ledger.shapes:
        yield from recorder.call(lambda: recorder.ledger.remember_shape(name, shape))
    return name


def _is_read_here(holder: Lease, driver: Driver) -> bool:
    """Whether the holder's stream cannot go on while this call waits."""
    reader, _ = holder.parked.suspended or (None, 0.0)
    return reader in driver.readers() or (driver.loop_thread() is None and holder.loop_thread == get_ident())


class Recorder:
    lease: Lease
    journal: Journal
    owned = False  # else the lease is an enclosing run's
    waited = False
    found: Standing | None = None  # the thread when this run arrived, if it had to wait
    changed: Collection[str] = ()  # the keys whose stored value the latest checkpoint changed
    meter: Meter | None = None  # of the run that keeps the thread's account

    def __init__(self, run: Run) -> None:
        self.ledger: Ledger = keeper_of(run.settings.saver, run.config)
        self.thread_id = thread_id_in(run.configurable)
        if run.graph.is_eager:  # a saver that has none is refused before anything runs
            self.ledger.mailbox(self.thread_id)
        self.sets_status = False  # only the outermost run on a thread does
        self.metadata = storable_metadata(run.config)
        self.opening: ThreadChange | None = None  # what the run's first write also says of the thread
        # It refers to the run, so it is dropped after use: the state is then freed without the collector.
        self.digest_input: Callable[[], str | None] | None = None
        self.keys_of_input: Callable[[], list[str]] | None = None  # likewise
        self.touched = False  # the run has something to answer for, so its end sets the thread's status
        self.parents = run.parents
        self._keys = keys = run.plan.keys
        self._untracked = keys.untracked | run.nesting.untracked if run.nesting else keys.untracked
        self._durability = run.settings.durability
        self._stored_id: str | None = None
        self._as_loaded: Step | None = None  # no node, reducer or migration has had its values yet
        self._holding = self._durability == "exit"
        self._held_step: Step | None = None
        self._held_notes: list[tuple[Step, Sequence[TaskRecord]]] = []
        self._in_flight: SimpleQueue[BaseException | None] | None = None

    @property
    def mailbox(self) -> Mailbox:
        return self.ledger.mailbox(self.thread_id)

    def call(self, work: Callable[[], T]) -> Job[T]:
        """Something that may touch the database."""
        if not self.ledger.blocking:
            return work()
        return (yield blocking(work))  # type: ignore[no-any-return]

    def _write(self, writing: Writing) -> Job[None]:
        """Like `call`, for a write that an async run may make together with other runs'."""
        if self.ledger.shares_commits:
            yield _SHARED_WRITE, (self.ledger, self, writing), None
        else:
            yield from self.call(partial(self.ledger.write, writing))

    # The lease

    def take(self, run: Run, offer: Offer | None) -> Job[None]:
        """Wait for the thread, unless a task that this call runs inside of already holds it."""
        task: Any = run.parent or task_of(run.config) or CURRENT_TASK.get()
        thread = self.thread_id, self.ledger.identity
        while task:
            refuse_in_replay(task)
            outer = task.run.recorder
            if outer and not task.run.ended and (outer.thread_id, outer.ledger.identity) == thread:
                self.lease = outer.lease
                return
            task = task.run.parent or task.run.context.get(CURRENT_TASK)

        settings, driver = run.settings, run.driver
        patience = self.ledger.lease_wait if settings.busy_timeout is None else settings.busy_timeout
        began, nap, loop_thread = time.monotonic(), 0.001, driver.loop_thread()
        while True:
            holder = self._left_behind(driver)
            if holder and holder.listener and (offer or _is_read_here(holder, driver)):
                yield from self._hand_over(run, holder, offer)
                continue
            yield from self._write(self._claiming(holder, settings.lease_owner, loop_thread))
            if self.owned:
                return
            if not self.waited:
                self.found = yield from self.call(lambda: self.ledger.thread(self.thread_id))
                self.waited = True
                if offer and run.graph.is_eager and offer.fits(self.found, settings.vet_answer):
                    yield from self.call(partial(offer.post, self.mailbox))
                    patience = max(patience, _OFFER_SECONDS)
            elif offer and offer.is_posted:
                yield from self.call(partial(offer.look, self.mailbox))
            if loop_thread is None and time.monotonic() - began > _FORGOTTEN_SECONDS:
                self._refuse_if_blocking_the_holder(driver)
            if time.monotonic() - began >= patience:
                if offer and offer.is_posted and (yield from self.call(partial(offer.settle, self.mailbox))):
                    raise HandedOver
                raise ThreadBusyError(
                    f"Thread {self.thread_id!r} is held by another run, and was not free within {patience:g} s. "
                    "Nothing was changed. Try again later, or wait longer with busy_timeout=."
                )
            yield sleep(nap)
            nap = min(nap * 1.5, _LONGEST_POLL)

    def _hand_over(self, run: Run, holder: Lease, offer: Offer | None) -> Job[None]:
        """To take the thread from branches that are running would make them run twice. Returns if they are ending."""
        for _ in range(_TURNS_TO_CLOSE if run.driver.IS_ASYNC else 0):
            yield sleep(0)
        if self._left_behind(run.driver) is not holder or not holder.listener:
            return
        if offer is None:
            raise ThreadBusyError(
                f"Other branches of thread {self.thread_id!r} are still running, in a stream that this code is "
                "reading. Nothing was changed. Answer by id, as in Command(resume={interrupt.id: answer}), with no "
                "update or goto, or first read the stream to its end."
            )
        yield from holder.listener.hand(offer, run.settings.vet_answer)
        raise HandedOver

    def _claiming(self, take_from: Lease | None, owner: str | None, loop_thread: int | None) -> Writing:
        """A claim commits by itself. It queues with the writes, lest many threads contend for one connection."""
        # Kept on self, so that a caller who is cancelled at this very moment still releases it.
        if lease := self.ledger.try_lease(self.thread_id, take_from=take_from, owner=owner):
            self.lease, self.owned, lease.loop_thread = lease, True, loop_thread
        yield from ()

    def _refuse_if_blocking_the_holder(self, driver: Driver) -> None:
        holder = self.ledger.local_lease(self.thread_id)
        if holder and holder.loop_thread == get_ident() and not self._left_behind(driver):
            raise ThreadBusyError(
                f"Thread {self.thread_id!r} is held by an async run on the event loop that this call blocks, so "
                "it would never be free. Nothing was changed. Await ainvoke(), astream() or aupdate_state()."
            )

    def _left_behind(self, driver: Driver) -> Lease | None:
        """The holder, if it is a stream of this process that will not go on while this call waits."""
        holder = self.ledger.local_lease(self.thread_id)
        reader, since = getattr(holder and holder.parked, "suspended", None) or (None, 0.0)
        if reader is None:
            return None
        is_forgotten = time.monotonic() - since > _FORGOTTEN_SECONDS
        return holder if holder and (is_forgotten or _is_read_here(holder, driver)) else None

    # Checkpoints and records

    def load(self, checkpoint: str | None = None, before: str | None = None) -> Job[Saved | None]:
        load = partial(self.journal.load, checkpoint, before=before)
        saved = load() if self.journal.is_blank else (yield from self.call(load))
        self._stored_id = saved.step.id if saved else None
        self._as_loaded = saved.step if saved and not saved.tasks else None
        return saved

    def peek(self, namespace: str, checkpoint: str) -> Job[Saved | None]:
        """A stored checkpoint, read leniently. Unlike `load`, the run does not go on from it."""
        found = partial(self.ledger.read, self.thread_id, namespace, checkpoint_id=checkpoint, lenient=True)
        return (yield from self.call(lambda: next(found(), None)))

    def checkpoint(
        self,
        parent: Step | None,
        number: int,
        source: Source,
        at: Position,
        ran: Sequence[TaskRecord],
        marks: Marks,
    ) -> Step:
        """Make the next checkpoint. It is written by the next `save`."""
        thread = self.lease.thread
        parent_id = parent.id if parent else None
        newest = (thread and thread.head) or ""
        values, scheduled = self._keys.stored(at.values) if self._keys.channels else at.values, at.next
        if self._untracked:
            values = {key: value for key, value in values.items() if key not in self._untracked}
            ran = [self._tracked(record) for record in ran]
            scheduled = [self._tracked_target(target) for target in scheduled]
        step = Step(
            checkpoint_id(parent_id if parent_id and parent_id > newest else newest),
            parent_id,
            number,
            source,
            time.time(),
            values,
            scheduled,
            at.joins,
            at.deferred,
            ran,
            self.metadata,
            self.parents,
            marks,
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
        copies = {key: detached(value) for key, value in values.items() if keys.may_change(key)}
        return replace(step, values=values | copies) if copies else step

    def note(self, step: Step, records: Sequence[TaskRecord], synced: bool = True) -> None:
        if self._holding:  # the task that is handed a result may change it
            records = [replace(each, writes=detached(each.writes)) if each.call else each for each in records]
            self._held_notes.append((step, records))
        else:
            self.journal.note(
                step.id, [*map(self._tracked, records)] if self._untracked else records, synced=synced
            )
        self.touched = True

    def save(self, pauses: Sequence[Interrupt] = (), restates: bool = False) -> Job[None]:
        """Write what is new, while the run goes on. The thread's row gets `pauses` at first, or if it `restates`."""
        if self._holding:
            return
        change = self._change("running", pauses) if (self.opening or restates) and self.sets_status else None
        if not self.ledger.blocking:
            self.ledger.write(self.journal.flushing(change, False))
        elif self._durability == "sync":
            yield from self._write(self.journal.flushing(change, False))
        else:
            yield from self._catch_up()
            outcome: SimpleQueue[BaseException | None] = SimpleQueue()
            self._in_flight = outcome
            in_thread(lambda: outcome.put(self._flush_or_error(change)))

    def close(self, status: Status, pauses: Sequence[Interrupt] = (), is_left: bool = False) -> Job[None]:
        """Write what is left, and let go of the thread. `is_left` if the reader of its stream has gone."""
        yield from self._catch_up()
        self.stage_held_back()
        change = self._change(status, pauses) if self.sets_status else None
        if change and self.meter:
            change.spend = self.meter.of_thread()
        if change and is_left:
            change.input_digest = ""  # the same input again is a new message

        def closing() -> Writing:
            yield from self.journal.flushing(change, self.owned)
            self.owned = self.touched = False  # here, since a cancellation is raised after the write

        yield from self._write(closing())

    def release(self) -> Job[None]:
        """Let go of the thread, and leave it as it is."""
        self.digest_input = self.keys_of_input = None
        if self.owned:
            self.owned = False
            yield from self.call(self.lease.release)

    def stage_held_back(self) -> None:
        """With `durability="exit"`, only the last checkpoint is stored."""
        if self._holding:
            self._holding = False
            if self._held_step:
                self.journal.add(replace(self._held_step, parent_id=self._stored_id))
            for step, records in self._held_notes:
                for record in records:
                    with suppress(*[SerializationError] * (record.kind in ("model", "tool", "graph"))):
                        self.note(step, [record])

    def _change(self, status: Status, pauses: Sequence[Interrupt]) -> ThreadChange:
        change, self.opening = self.opening or ThreadChange(status), None
        change.status, change.interrupts = status, pauses
        change.wake_at = wake_time(pauses)
        # A reducer may have changed the caller's own objects, as add_messages does when it gives ids.
        digest_input, self.digest_input = self.digest_input, None
        if change.input_digest and digest_input and (now := digest_input()) != change.input_digest:
            change.input_digest += f" {now}"
        if self.keys_of_input:
            change.keys_of_input = [*dict.fromkeys([*change.keys_of_input, *self.keys_of_input()])]
            self.keys_of_input = None
        return change

    def _flush_or_error(self, change: ThreadChange | None) -> BaseException | None:
        try:
            self.ledger.write(self.journal.flushing(change, False))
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
        return [(key, value) for key, value in writes if key not in self._untracked]

    def _tracked_target(self, target: Any) -> Any:
        if not isinstance(target, Send):
            return target
        if target.node == START:
            return Send(target.node, self._tracked_writes(target.arg))
        if not isinstance(target.arg, dict):
            return target
        return Send(target.node, dict(self._tracked_writes([*target.arg.items()])), timeout=target.timeout)
