"""What one run writes to one namespace, through `put` and `put_writes`.

Nothing that is stored is ever replaced, since savers differ in whether a second write wins. Each call says all that
belongs together, so a crash between two calls leaves a thread that can go on.
"""

from __future__ import annotations

import threading
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base.copies import detached
from rotonda._codec import encode, encode_as
from rotonda._records import Marks, Saved, Step, TaskRecord, ThreadChange, Write, checkpoint_id, id_in
from rotonda._records.keeping import Writing
from rotonda.checkpoint._foreign.envelopes import KEY, Envelope, Outline, encoded
from rotonda.checkpoint._foreign.reading import Reader
from rotonda.checkpoint._foreign.shapes import (
    LANGGRAPH_FORMAT,
    checkpoint_of,
    is_shown,
    metadata_of,
    refuse_if_unfit,
    writes_of,
)
from rotonda.errors import SerializationError

if TYPE_CHECKING:
    from rotonda.checkpoint._foreign.ledger import Lease

_SIGNALS = ("__resume__", "__interrupt__", "__error__")


class _Put(NamedTuple):
    parent_id: str | None
    checkpoint: dict[str, Any]
    metadata: dict[str, Any]
    new_versions: dict[str, Any]


@dataclass
class _Unsent:
    """Of one checkpoint."""

    put: _Put | None = None
    envelope: Envelope = field(default_factory=Envelope)
    shown: dict[str, list[Write]] = field(default_factory=dict)  # by task id, for the saver's other readers


class Journal:
    def __init__(self, lease: Lease, namespace: str) -> None:
        self._lease = lease
        self._calls = lease.calls
        self._namespace = namespace
        self._reader = Reader(lease.calls, lease.frames, namespace)
        self._encoded: dict[str, bytes] = {}  # the latest step's values
        self._versions: dict[str, Any] = {}  # and theirs
        self._version: Any = None  # the highest in the namespace, so that a fork reuses none
        self._marks: dict[str, Marks] = {}  # by checkpoint, for the ids of its tasks
        self._unsent: dict[str, _Unsent] = {}
        self._buffering = threading.Lock()  # never held during I/O
        self._flushing = threading.Lock()
        self._failure: Exception | None = None  # why steps that were added are not stored
        self._dropped: set[str] = set()

    @property
    def is_blank(self) -> bool:
        return not (self._lease.thread or self._namespace in self._lease.written or self._unsent)

    def load(self, checkpoint_id: str | None = None, *, before: str | None = None) -> Saved | None:
        if self.is_blank:
            return None
        self._flush(None)
        found = newest = (not self._namespace and self._lease.take_head()) or self._reader.get(None)
        if newest and checkpoint_id not in (None, newest.id):
            found = self._reader.get(checkpoint_id)
        elif before:
            found = next(self._reader.older(before), None)
        self._failure, self._encoded, self._versions = None, {}, {}
        if newest:
            self._version = max(
                (newest.given.checkpoint.get("channel_versions") or {}).values(), default=None
            )
        if found is None:
            return None
        saved = self._reader.saved(found)._replace(is_newest=found is newest)
        refuse_if_unfit(saved.thread_id, saved.step)
        self._versions = dict(found.given.checkpoint.get("channel_versions") or {})
        for key, value in saved.step.values.items():
            with suppress(SerializationError):  # the next step names the key, if it still has the value
                self._encoded[key] = encode(value)
        self._marks = {found.id: saved.step.marks}
        return saved

    def add(self, step: Step, *, unchanged: Mapping[str, Any] | None = None) -> Collection[str]:
        now = {key: encode_as(value, f"The value of state key {key!r}") for key, value in step.values.items()}
        changed = [key for key in {**now, **self._encoded} if now.get(key) != self._encoded.get(key)]
        envelope = Envelope(Outline.of(step))
        checkpoint = detached(checkpoint_of(step, LANGGRAPH_FORMAT))
        channels = {*checkpoint["channel_values"], KEY}
        self._version = self._calls.next_version(self._version)
        same = (now.keys() - changed) & self._versions.keys()
        new_versions = dict.fromkeys(sorted(channels - same), self._version)
        self._versions = {key: self._versions.get(key) for key in channels} | new_versions
        checkpoint["channel_versions"], self._encoded = dict(self._versions), now
        with self._buffering:
            if self._failure:
                raise self._failure  # it would build on a step that was lost
            if step.parent_id and step.source == "loop":
                self._show(step.parent_id, step.ran).envelope.children.append(step.id)
            put = _Put(step.parent_id, checkpoint, metadata_of(step), new_versions)
            self._unsent[step.id] = _Unsent(put, envelope)
            self._marks = {step.id: step.marks}
        return changed

    def note(self, checkpoint_id: str, records: Sequence[TaskRecord], *, synced: bool = True) -> None:
        tasks = encoded(records)
        with self._buffering:
            if tasks and checkpoint_id not in self._dropped:
                self._show(checkpoint_id, records).envelope.tasks.extend(tasks)

    def _show(self, at: str, records: Sequence[TaskRecord]) -> _Unsent:
        unsent = self._unsent.setdefault(at, _Unsent())
        for task in filter(is_shown, records):
            if writes := [*writes_of(task)]:
                id = task.call.id if task.call else id_in(at, self._marks.get(at, {}), task.slot)
                unsent.shown[id] = detached(writes)
        return unsent

    def flushing(self, change: ThreadChange | None, release: bool) -> Writing:
        self._flush(change)
        if release:
            self._lease.release()
        yield from ()

    def _flush(self, change: ThreadChange | None) -> None:
        lease, failure_before = self._lease, self._failure
        with self._flushing:
            claims_success = change and change.status in ("done", "interrupted")
            if self._failure and (self._failure is not failure_before or claims_success):
                raise self._failure
            with self._buffering:
                unsent, self._unsent = self._unsent, {}
            try:
                if not self._namespace:
                    lease.summarise(change, {id: each.envelope for id, each in unsent.items() if each.put})
                    head = lease.head
                    if head and not any(each.put for each in unsent.values()) and (change or lease.spend):
                        unsent.setdefault(head, _Unsent()).envelope.summary = lease.summary_at(head)
                for id in sorted(unsent):
                    self._send(id, unsent[id])
                    del unsent[id]
            except BaseException as error:
                self._keep_or_drop(unsent, error)
                raise

    def _send(self, id: str, unsent: _Unsent) -> None:
        lease, envelope = self._lease, unsent.envelope
        at = lease.frames.thread_id, self._namespace
        lease.check()
        if unsent.put:
            parent_id, checkpoint, metadata, new_versions = unsent.put
            checkpoint["channel_values"][KEY] = envelope.sealed()
            self._calls.call("put", self._calls.config(*at, parent_id), checkpoint, metadata, new_versions)
            unsent.put = None
            lease.has_put(self._namespace, id)
        elif envelope != Envelope():
            writes = [(KEY, envelope.sealed())]
            self._calls.call("put_writes", self._calls.config(*at, id), writes, checkpoint_id())
        unsent.envelope = Envelope()
        for task_id, shown in unsent.shown.items():
            # Savers replace a signal only if its call has nothing else.
            for is_signal in (True, False):
                if writes := [write for write in shown if (write[0] in _SIGNALS) is is_signal]:
                    self._calls.call("put_writes", self._calls.config(*at, id), writes, task_id)

    def _keep_or_drop(self, unsent: dict[str, _Unsent], error: BaseException) -> None:
        """After Ctrl-C it can all be sent again. After an error, the run stores how it ended and no more steps."""
        with self._buffering:
            for id, later in self._unsent.items():
                if (earlier := unsent.setdefault(id, later)) is not later:
                    earlier.envelope.tasks += later.envelope.tasks
                    earlier.envelope.children += later.envelope.children
            self._unsent = unsent
            if isinstance(error, Exception):
                lost = {id for id, each in unsent.items() if each.put}
                self._failure = error if lost else self._failure
                self._dropped |= lost
                self._unsent = {
                    id: _Unsent(None, each.envelope) for id, each in unsent.items() if id not in lost
                }
