"""Which call is which: recognising a task, tool, model or subgraph call that an earlier attempt made.

A call is known by its callee and arguments. While nothing that it may depend on has changed, fresh times and
UUIDs in them are no difference, and a task or subgraph call with no match takes the record in its position.
"""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rotonda._base.cached import cached
from rotonda._base.copies import ATOMS, Snapshot, detached, equal
from rotonda._base.likeness import Likeness, Settled, likeness
from rotonda._records import UNNAMED, Call, Kind, TaskRecord, Write, id_in, task_id
from rotonda.engine.call_book import CallBook, Earlier, call_of
from rotonda.engine.drivers import Abandoned, Job
from rotonda.errors import GraphBubbleUp, GraphDrained, GraphInterrupt, NodeTimeoutError, SerializationError

if TYPE_CHECKING:
    from rotonda.engine.drivers.futures import Futures
    from rotonda.engine.subgraphs import Returned
    from rotonda.engine.task import Task


_LABELLING = threading.Lock()
_PATIENCE = 0.5  # seconds that a recorded result waits for those that first came before it


class Calls:
    """What one attempt of a task has called and asked. Any of its threads may use it."""

    signal: GraphBubbleUp | None = None  # a pause or drain that was raised in it, whether caught or not
    newest_reply = 0.0  # when the latest of the model replies that it has had was asked for
    has_fresh_reply = False  # a model was asked in it, at any depth
    has_answer = False  # a question was answered in it, at any depth
    answered_by: str | None = None  # of its latest question
    futures: Futures | None = None
    undo: Snapshot | None = None  # of the results that it was handed, which its next attempt gets too
    last_request: Mapping[str, Sequence[str]] = {}  # that was kept, by its slot
    is_closed = False
    _is_in_step = True  # so far it has done as its records say, so their positions hold

    def __init__(self, task: Task) -> None:
        self.pushed: list[Write] = []
        self.asked: set[str] = set()  # the ids of its questions
        self.returned: list[Returned] = []
        self.unlike: set[str] = set()  # the slots of the records that it took by their position alone
        self.counted: set[str] = set()  # the ids of the replies whose usage has been counted
        self.counted_tokens: list[tuple[float, float]] = []  # in and out, of those that have no such id
        self._task = task
        self._lock = threading.RLock()
        self._counts: dict[str, int] = {}
        self._stopped: list[BaseException] = []  # what its tasks ended with, other than a result

    @classmethod
    def stray(cls, task: Task, is_closed: bool) -> Calls:
        """For code that an attempt left running. Unless that attempt succeeded, it may start nothing."""
        calls = cls(task)
        calls.remembers, calls.is_closed = False, is_closed
        return calls

    def count(self, what: str) -> int:
        """0, 1, 2... for each call with `what`."""
        with self._lock:
            self._counts[what] = (count := self._counts.get(what, 0)) + 1
        return count

    def close(self) -> None:
        """What the attempt left running starts nothing more."""
        self.is_closed = True
        if "_records" in vars(self):
            self._give_up_order()
        self.signal, self.futures, self._stopped = None, None, []

    # A pause stands, whatever catches it

    def stand(self, signal: GraphBubbleUp) -> None:
        with self._lock:
            before = self.signal
            if isinstance(before, GraphInterrupt) and isinstance(signal, GraphInterrupt):
                pauses = {pause.id: pause for each in (before, signal) for pause in each.args[0]}
                self.signal = GraphInterrupt(tuple(pauses.values()))
            elif before is None or _weight(signal) > _weight(before):
                self.signal = signal

    def check_open(self) -> None:
        """Nothing new begins after a pause."""
        if self.is_closed:
            raise Abandoned
        if self.signal:
            raise self.signal.with_traceback(None)

    def settle(self, error: BaseException | None, is_refusal: bool = False) -> Job[None]:
        """Wait for its tasks, after the node returned or raised `error`. Raises the pause that stands, if any."""
        if error is None and not (self.futures or self.signal):
            return
        is_own = isinstance(error, Exception) and not isinstance(error, NodeTimeoutError)
        is_a_tasks = any(error is each for each in self._stopped) and not _stands(error)
        is_failure = error is not None and (not is_own or is_a_tasks or not (self.signal or _stands(error)))
        if self.futures:
            if is_failure and not is_refusal:
                self.is_closed = True
                self.futures.stop(abandon=not is_own)
            while self.futures.are_running:
                yield self.futures.wait()
        if not (is_failure or is_refusal):
            for signal in [*self._stopped, error]:
                if isinstance(signal, GraphBubbleUp) and _stands(signal):
                    self.stand(signal)
            if self.signal:
                raise self.signal

    # Where its records are

    @cached
    def _keeper(self) -> Task:
        """The scheduled task that stores them: the nearest around that has a checkpoint."""
        scheduled = [task for task in self._task.around() if not task.parent]
        return next((task for task in scheduled if task.run.recorder), scheduled[0])

    @cached
    def is_retried(self) -> bool:
        return any(task.node.retry for task in self._task.around())

    @cached
    def remembers(self) -> bool:
        """Whether it can run again with the records of this attempt."""
        run = self._keeper.run
        return self._keeper.kind == "node" and bool(run.recorder or run.is_visit or self.is_retried)

    @property
    def root(self) -> str:
        return self._keeper.slot

    @property
    def book(self) -> CallBook:
        return self._keeper.run.book(self._keeper.slot)

    @cached
    def _name(self) -> str:
        return "" if self._task is self._keeper and not self._task.handling else self._task.id

    @cached
    def _records(self) -> Earlier:
        return Earlier([*self.book.by_caller.get(self._name, {}).values()], self.edits)

    @cached
    def edits(self) -> int:
        return self._task.edits

    @cached
    def began(self) -> float:
        """Later than all that it has on record, whatever the clocks of other machines said."""
        return max(
            time.time(), max(self._records.latest, (self._keeper.notes or {}).get("paused_at", 0)) + 1e-3
        )

    @cached
    def settled(self) -> Settled:
        return Settled(self._task.input, self._task.values)

    def is_unchanged(self, edits: int, since: float) -> bool:
        """Whether nothing has changed that a call or question of that time may have depended on."""
        return edits == self.edits and self.newest_reply <= since

    # Recognising a call

    def begin(
        self, kind: Kind, callee: str, arguments: Any, *, like: Likeness | None = None, scope: str = ""
    ) -> TaskRecord:
        """The record of this call from an earlier attempt, or a new one. `like` stands for its arguments."""
        if self.is_closed:
            raise Abandoned
        if like is None:
            like = likeness([kind, callee, arguments], self.settled) if self.remembers else Likeness("", "")
        with self._lock:
            position, rank = self.count(kind), self.count(like.loose)
            basis: Any = ()
            if self.remembers:
                (threads := self._records.threads).add(threading.get_ident())
                # A recorded reply comes at once, so a call that overtook the model would then be behind.
                overtakes = kind != "model" and self._counts.get("model", 0) > self._counts.get("replied", 0)
                basis = self.edits, self.began, len(threads) == 1 and not overtakes and self._is_own_thread
            call = Call("", self._keeper.slot, self._name, *like, position, rank, *basis)
            if script := self._task.run.settings.script:
                found = script.match(self._task, kind, callee, like, self._name)
                return found or TaskRecord(
                    os.urandom(6).hex(),
                    callee,
                    kind=kind,
                    call=call._replace(id=self._new_id(like.loose, rank)),
                )
            if self.remembers and self._records.ids and (found := self._match(kind, callee, call)):
                return found if found.done else replace(found, call=call._replace(id=call_of(found).id))
            place = self._place(kind, position, scope)
            record = place and self._by_position(kind, callee, arguments, call, place)
            if not (record and record.done):
                self.check_open()
            call = call._replace(id=self._new_id(like.loose, rank))
            return record or TaskRecord(
                os.urandom(6).hex(), callee, started=time.time(), kind=kind, call=call
            )

    @property
    def _is_own_thread(self) -> bool:
        """Of the threads that a node starts, any may come first. An async run hands a plain function to a pool."""
        return threading.get_ident() == self._task.thread or (
            threading.current_thread().name.startswith(("rotonda", "asyncio_"))
        )

    def _match(self, kind: Kind, callee: str, call: Call) -> TaskRecord | None:
        earlier = self._records
        if found := earlier.take(earlier.by_exact.get(call.exact, ())):
            return found
        if call.exact in earlier.guessed:
            self._keeper.note({"exact": True})
            raise RuntimeError(
                f"Node {self._task.name!r} now makes its calls of {callee!r} in another order than before, and one "
                "of them was given the result of another. Continue the thread with None: each call is then "
                "recognised by its arguments alone."
            )
        if (self._keeper.notes or {}).get("exact"):
            return None
        candidates = earlier.by_loose.get((call.loose, call.rank), [])
        if kind == "model":
            candidates = [record for record in candidates if call_of(record).position == call.position]
        elif kind != "tool" and self._is_in_step and call.in_step and earlier.are_in_step:
            candidates = [*candidates, *earlier.by_position.get((kind, callee, call.position), ())]
        found = earlier.take(
            each for each in candidates if self.is_unchanged(call_of(each).edits, call_of(each).at)
        )
        if found:
            earlier.guessed.add(call_of(found).exact)
            if call_of(found).loose != call.loose:
                self.unlike.add(found.slot)
        return found

    def _new_id(self, loose: str, rank: int) -> str:
        """It is derived, so that a call which was cut off before it had a record gets the same one again."""
        if not self.remembers:
            return task_id(self._task.id, str(rank))
        taken = self._records.ids
        while (new := task_id(self._task.id, f"{loose} {self.count(f'id {loose}')}")) in taken:
            pass
        return new

    def claim_label(self, label: str) -> bool:
        """Whether no other subgraph call has had this namespace."""
        with _LABELLING:
            is_free = label not in self.book.labels
            self.book.labels.add(label)
        return is_free

    # Format 1 and imported threads know a call by its position alone

    @property
    def place(self) -> Sequence[str] | None:
        """The checkpoint and slot that such a call's own are derived from."""
        place = (self._task.notes or {}).get("place")
        return (
            [place[0], f"{place[1]}|error"]
            if place and self._task.handling and not self._task.trunk
            else place
        )

    def _place(self, kind: Kind, position: int, scope: str) -> Sequence[str] | None:
        if kind == "model" or not (place := self.place):
            return None
        return [place[0], place[1] + (scope if kind == "tool" else f"|{position}")]

    def _by_position(
        self, kind: Kind, callee: str, arguments: Any, call: Call, place: Sequence[str]
    ) -> TaskRecord | None:
        task = self._task
        if kind == "task":
            own = id_in(place[0], task.step.marks if task.step else {}, place[1])
        else:
            own = task.id + (
                place[1].removeprefix((self.place or place)[1]) if kind == "tool" else f"#{call.position}"
            )
        if self.remembers and own in self._records.ids:
            return None
        slot = f"{place[1]}|tool" if kind == "tool" else place[1]
        record = task.run.records.pop(slot, None) if kind != "graph" else None
        if record and kind == "tool":
            record = record if equal((record.writes or [("", None)])[0][1], arguments) else None
        elif record and (record.node not in (callee, UNNAMED, "partial") or self.edits):
            record = None  # format 1 named every task that was made from a partial "partial"
        record = record or TaskRecord(os.urandom(6).hex(), callee, started=time.time(), kind=kind)
        record = replace(record, call=call._replace(id=own), notes={**(record.notes or {}), "place": place})
        if record.done:
            self.book.add(record)
        return record

    # Results

    def take(self, record: TaskRecord) -> Any:
        """The result of a call, as it is handed to the task."""
        result = (record.writes or [("", None)])[-1][1]
        if self.is_closed:
            return result
        if record.kind == "model":
            self.count("replied")
            self.newest_reply = max(self.newest_reply, call_of(record).at)
        if self.remembers:
            self.settled.add(result)
            if record.kind == "task" and type(result) not in ATOMS and self._is_current:
                # The caller may change its own.
                self.book.add(replace(record, writes=detached(record.writes)))
            if self.is_retried:
                self.undo = self.undo or Snapshot()
                self.undo.add(result)
        return result

    def in_turn(self, record: TaskRecord, hand_back: Callable[[], None]) -> None:
        """Recorded results come in the order in which they first came, so that concurrent callers go as before."""
        with self._lock:
            earlier = self._records
            if record.slot in earlier.in_order:
                earlier.ready[record.slot] = hand_back
            else:
                hand_back()
            if not self._is_in_step or self.newest_reply == math.inf:
                self._give_up_order()
        self.hand_back()

    def hand_back(self) -> None:
        """Called whenever a task has begun."""
        if not (self.remembers and self._records.ready):
            return
        with self._lock:
            earlier = self._records
            while earlier.queue and (first := earlier.queue[0]).slot in earlier.ready:
                if call_of(first).after > self._counts.get("task", 0):
                    break
                earlier.queue.popleft()
                earlier.ready.pop(first.slot)()
            if earlier.ready and not earlier.timer:
                earlier.timer = threading.Timer(_PATIENCE, self._lose_patience, [len(earlier.queue)])
                earlier.timer.daemon = True
                earlier.timer.start()

    def _lose_patience(self, waiting: int) -> None:
        with self._lock:
            self._records.timer = None
            if len(self._records.queue) == waiting and self._records.ready:
                self._give_up_order()
            elif not self.is_closed:
                self.hand_back()

    def _give_up_order(self) -> None:
        with self._lock:
            earlier, self._is_in_step = self._records, False
            if earlier.timer:
                earlier.timer.cancel()
            while earlier.ready:
                earlier.ready.pop(next(iter(earlier.ready)))()

    def delivered(self, error: BaseException | None) -> None:
        """The task has been given what came of a call that ran in this attempt."""
        if error is None:
            self._is_in_step = False  # what follows from this result is new
        elif isinstance(error, GraphBubbleUp) and _stands(error) and not self.is_closed:
            self.stand(error)

    def ended(self, unit: Task) -> TaskRecord:
        """The record of a call that has just run."""
        with self._lock:
            if unit.done:
                unit.pauses = ()
                if self.remembers and unit.call and unit.kind == "task":
                    order = self._records.last_order + 1 + self.count("finished")
                    unit.call = unit.call._replace(order=order, after=self._counts.get("task", 0))
            else:
                self._stopped.append(GraphInterrupt(unit.pauses) if unit.failure is None else unit.failure)
        return unit.record()

    def keep(self, record: TaskRecord, *, synced: bool = True) -> Job[None]:
        """Store a call's record now. Those of the calls around it go too, since it hangs from their ids."""
        if self._is_current:
            yield from self._keeper.run.record([*self._unrecorded_callers(), record], synced)

    def keep_later(self, record: TaskRecord) -> None:
        """With the next write, if it can be stored."""
        if self._is_current and not self._keeper.run.ended:
            with suppress(SerializationError):
                self._keeper.run.note([*self._unrecorded_callers(), record])

    def keep_with_step(self, record: TaskRecord) -> None:
        """For a result that the task is about to return."""
        if self._is_current:
            self.book.add(record)
            self.book.unstored.add(record.slot)

    @property
    def _is_current(self) -> bool:
        """A thread that was left behind may end when its step is long over."""
        return self.remembers and self._keeper.number > self._keeper.run.number

    def _unrecorded_callers(self) -> list[TaskRecord]:
        if self._task is self._keeper:
            return []
        units = [self._task, *self._task.around()]
        known = self.book.by_caller
        return [
            unit.record()
            for unit in dict.fromkeys(units)
            if unit.call and unit.run is self._keeper.run and unit.slot not in known.get(unit.call.caller, ())
        ]

    def forget_replies(self) -> None:
        """After a failure the model is asked afresh, but not for what a question may have shown."""
        if not self.remembers:
            return
        keeper, book = self._keeper, self.book
        finished = {call_of(record).id for record in book if record.done}
        since = (keeper.notes or {}).get("paused_at", 0)
        dropped = [
            replace(record, done=False)  # its reply stays on record, for whoever looks for the cause
            for record in (book if self._task is keeper else [*book.by_caller.get(self._name, {}).values()])
            if record.kind == "model" and record.done and call_of(record).at > since
            if call_of(record).caller not in finished
        ]
        if dropped and not keeper.run.ended:
            keeper.run.note(dropped)


class Escalation(GraphBubbleUp):
    """Ends a task whose question ran out of time. The run goes to `args[0]`, and not along the node's edges."""


_STANDING = (GraphDrained, GraphInterrupt, Escalation)  # the weakest first


def _stands(error: BaseException | None) -> bool:
    return isinstance(error, _STANDING)


def _weight(signal: GraphBubbleUp) -> int:
    return next(weight for weight, kind in enumerate(_STANDING) if isinstance(signal, kind))
