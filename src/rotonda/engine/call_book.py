"""The records of the calls inside a task: what a checkpoint keeps of them, and how a later attempt finds them."""

from __future__ import annotations

import copy
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from rotonda._base.copies import equal
from rotonda._records import Call, Kind, TaskRecord, Write

RETURN = "__return__"  # the key of a call's result among its writes
REQUEST = "__request__"  # of a model call, if the graph keeps them
_WAS = "__was__"  # before a reply that the state has too: the fields that the node changed, as they came


class CallBook:
    """The records of all calls inside one scheduled task."""

    def __init__(self) -> None:
        self.by_caller: dict[str, dict[str, TaskRecord]] = {}
        self.labels: set[str] = set()  # that subgraph calls have taken, each after its task's id
        self.unstored: set[str] = set()  # the slots of those that are only remembered

    def add(self, record: TaskRecord) -> None:
        assert record.call is not None
        self.by_caller.setdefault(record.call.caller, {})[record.slot] = record
        self.labels.update((record.notes or {}).get("labels", ()))

    @property
    def latest(self) -> float:
        return max((call_of(record).at for record in self), default=0.0)

    def __iter__(self) -> Iterator[TaskRecord]:
        return iter([record for records in [*self.by_caller.values()] for record in [*records.values()]])

    def committed(self, writes: Sequence[Write]) -> Iterator[TaskRecord]:
        """What a checkpoint keeps. A reply that the task wrote to the state names that key, and is stored once."""
        items = [(key, item) for key, value in writes for item in (value if type(value) is list else [value])]
        by_identity = {id(item): (key, item) for key, item in items}
        by_name = {name: (key, item) for key, item in items if (name := _name_of(item))}
        for record in sorted(self, key=lambda record: record.started):
            *before, (_, result) = record.writes or [(RETURN, None)]
            if record.kind == "model" and not record.done:
                continue
            if record.kind in ("model", "tool"):  # where it stood matters only to a task that runs again
                call, record = call_of(record), record.copy()
                record.call = Call(*call[:4], call.loose * (call.loose != call.exact))
            if record.kind == "model" and record.writes:
                result, before = reply_in(record), [write for write in before if write[0] == REQUEST]
            if record.kind == "model" and (write := by_name.get(_name_of(result))):
                now, came = vars(write[1]), vars(result)
                was = {name: value for name, value in came.items() if not equal(value, now.get(name))}
                record.writes = [*before, *[(_WAS, was)] * bool(was), write]
                yield record
            elif record.kind == "tool" and record.writes and (write := by_identity.get(id(result))):
                record.writes = [*before, write]
                yield record
            elif record.slot in self.unstored:  # such as a tool's Command, whose update is among the writes
                yield replace(record, writes=None)
            elif record.done or record.error is not None:
                yield record


def _name_of(message: Any) -> Any:
    """A record holds its own copy of a reply, which has the same class and id as the node's."""
    name = getattr(message, "__dict__", {}).get("id")
    return (type(message), name) if type(name) is str else None


def reply_in(record: TaskRecord) -> Any:
    """A model's reply as it came."""
    *before, (_, reply) = record.writes or ()
    if before and before[-1][0] == _WAS:
        reply = copy.copy(reply)
        reply.__dict__.update(before[-1][1])
    return reply


class Earlier:
    """One caller's records from before this attempt. Each is given to one call at most."""

    def __init__(self, records: Sequence[TaskRecord], edits: int) -> None:
        self.by_exact: dict[str, deque[TaskRecord]] = {}
        self.by_loose: dict[tuple[str, int], list[TaskRecord]] = {}
        self.by_position: dict[tuple[Kind, str, int], list[TaskRecord]] = {}
        for record in sorted(records, key=lambda record: (-call_of(record).at, call_of(record).position)):
            call = call_of(record)
            self.by_exact.setdefault(call.exact, deque()).append(record)
            self.by_loose.setdefault((call.loose, call.rank), []).append(record)
            self.by_position.setdefault((record.kind, record.node, call.position), []).append(record)
        for exact, alike in self.by_exact.items():
            self.by_exact[exact] = deque(
                sorted(alike, key=lambda record: (call_of(record).rank, not record.done))
            )
        calls = [*map(call_of, records)]
        self.ids = {call.id for call in calls}
        self.latest = max((call.at for call in calls), default=0.0)
        self.last_order = max((call.order for call in calls), default=0)
        self.are_in_step = all(call.in_step for call in calls)
        self.guessed: set[str] = set()  # the digests of those that were given to a call with other arguments
        self.threads: set[int] = set()
        self._taken: set[str] = set()

        finished = [r for r in records if r.done and call_of(r).order and call_of(r).edits == edits]
        self.queue = deque(sorted(finished, key=lambda record: call_of(record).order))
        self.in_order = {record.slot for record in finished}
        self.ready: dict[str, Callable[[], None]] = {}
        self.timer: threading.Timer | None = None

    def take(self, candidates: Iterable[TaskRecord]) -> TaskRecord | None:
        while isinstance(candidates, deque) and candidates and candidates[0].slot in self._taken:
            candidates.popleft()
        found = next((record for record in candidates if record.slot not in self._taken), None)
        if found:
            self._taken.add(found.slot)
        return found


def call_of(record: TaskRecord) -> Call:
    assert record.call is not None
    return record.call
