"""Finding one's way in a thread: its head, a named checkpoint, the subgraphs of a task."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import dropwhile, takewhile
from typing import Any, NamedTuple, TypeAlias

from rotonda._records import TaskRecord, handler_id, id_in
from rotonda._secrets import mask
from rotonda.checkpoint._face import Stored, ledger_of
from rotonda.checkpoint.base import Thread
from rotonda.engine.subgraphs import lasting
from rotonda.errors import NotInHistoryError, StorageError
from rotonda.observe._rows import Rows, scheduled
from rotonda.types import Send

At: TypeAlias = str | int | None  # a checkpoint's id, a step's number, or the latest


@dataclass(frozen=True, slots=True)
class StoredState:
    """A thread at one checkpoint."""

    thread_id: str
    namespace: str
    checkpoint_id: str
    step: int
    values: Mapping[str, Any]
    next: tuple[str, ...]
    sends: Mapping[str, Send]  # those of the next tasks that have an input of their own, by task id


def state_at(
    source: Any, thread_id: str, at: At = None, *, namespace: str = "", reveal: bool = False
) -> StoredState:
    """The stored state at a checkpoint's id or a step's number; by default the latest."""
    history = History(source, thread_id, reveal)
    return history.state(*history.find(at, namespace))


def stored_shape(source: Any, thread_id: str, at: At = None) -> dict[str, Any] | None:
    """The `name`, `version` and drawing (`graph`) that were stored with a checkpoint, if any were."""
    history = History(source, thread_id)
    return history.shape(history.find(at)[1])


def in_full(shape: dict[str, Any] | None) -> dict[str, Any] | None:
    """A shape whose drawing has an edge for each label, and those of nodes that no declared edge reaches."""
    return shape and {
        "name": shape["name"],
        "version": shape["version"],
        "graph": shape.get("whole", shape["graph"]),
    }


def masked_thread(source: Any, thread: Thread) -> Thread:
    """A row of `saver.threads()`, with secret keys hidden in its questions."""
    if not thread.interrupts:
        return thread
    try:
        history = History(source, thread.thread_id)
        secret = history.secret(history.find(None)[1])
    except (NotInHistoryError, StorageError) as error:
        return replace(thread, interrupts=(), problem=str(error))
    pauses = (replace(pause, value=mask(pause.value, secret)) for pause in thread.interrupts)
    return replace(thread, interrupts=tuple(pauses))


class Call(NamedTuple):
    """One call of a subgraph."""

    rows: Rows
    last: Stored
    caller: str | None  # tells its checkpoints from those of other calls, if they share the namespace

    def lineage(self) -> Iterator[Stored]:
        walk = self.rows.lineage(self.last)
        return takewhile(lambda s: s.marks.get("caller") == self.caller, walk) if self.caller else walk


class History:
    def __init__(self, source: Any, thread_id: str, reveal: bool = False) -> None:
        saver = getattr(source, "checkpointer", source)
        if saver is None or isinstance(saver, bool):
            raise ValueError(
                "No checkpointer set, so there is no history. Compile the graph with "
                "checkpointer=InMemorySaver() or a SqliteSaver, or pass the saver itself."
            )
        if isinstance(thread_id, Mapping):
            raise TypeError("Pass the thread's id, config['configurable']['thread_id'], and not the config.")
        self.ledger, self.thread_id, self._reveal = ledger_of(saver), str(thread_id), reveal
        thread = self.ledger.thread(self.thread_id)
        if thread is None or thread.head is None:
            raise NotInHistoryError(f"{self.ledger.backend.name} has no thread {self.thread_id!r}.")
        self.saver = saver
        self.root = self.rows("")
        self._head = self.root.get(thread.head)

    def rows(self, namespace: str) -> Rows:
        return Rows(self.ledger, self.thread_id, namespace)

    def find(self, at: At, namespace: str = "") -> tuple[Rows, Stored]:
        """An id is found in whichever namespace has it. A number counts along the latest branch."""
        rows = self.rows(namespace) if namespace else self.root
        if isinstance(at, str):
            if stored := rows.get(at):
                return rows, stored
            for other in map(self.rows, () if namespace else filter(None, self.namespaces)):
                if stored := other.get(at):
                    return other, stored
            raise self._lacks(f"checkpoint {at!r}")
        tip = next(rows.newest_first(), None) if namespace else self._head
        if tip is None:
            raise self._lacks(f"namespace {namespace!r}")
        if at is None:
            return rows, tip
        stored = next(dropwhile(lambda each: each.number > at, rows.lineage(tip)), None)
        if at == tip.number + 1 and scheduled(tip):
            raise self._lacks(f"state after step {at}, which has not finished. It began at step {tip.number}")
        if stored is None or stored.number != at:
            raise self._lacks(f"step {at} on its latest branch, which ends at step {tip.number}")
        return rows, stored

    def state(self, rows: Rows, stored: Stored, *, masked: bool = True) -> StoredState:
        saved = rows.load(stored)
        if saved is None:
            raise self._lacks(f"checkpoint {stored.row.id!r}")
        secret, tasks = self.secret(stored) if masked else (), scheduled(stored)
        sends = {
            id_in(stored.row.id, stored.marks, slot): mask(target, secret)
            for (slot, node), target in zip(tasks, saved.step.next, strict=True)
            if isinstance(target, Send) and slot != node
        }
        values, upcoming = mask(saved.step.values, secret), tuple(node for _, node in tasks)
        return StoredState(
            self.thread_id, rows.namespace, stored.row.id, stored.number, values, upcoming, sends
        )

    def secret(self, stored: Stored) -> frozenset[str]:
        """A key that the graph calls secret today is hidden in older steps and in subgraphs too."""
        return frozenset() if self._reveal else self._secret_today.union(stored.marks.get("secret", ()))

    @cached_property
    def _secret_today(self) -> frozenset[str]:
        if self._head is None:
            return frozenset()
        return frozenset(
            [*self._head.marks.get("secret", ()), *(self.shape(self._head) or {}).get("secret", ())]
        )

    def shape(self, stored: Stored) -> dict[str, Any] | None:
        digest = stored.marks.get("shape")
        return ledger_of(self.saver).shape(digest) if digest else None

    def calls(self, namespace: str, start: Stored, end: Stored | None, task: TaskRecord) -> Iterator[Call]:
        """The subgraphs that a task ran between two checkpoints."""
        if not self.has_subgraphs:
            return
        ids = (id_of(start, task), handler_id(start.row.id, start.marks, task.slot, _place(start, task)))
        before = end.row.id if end else None
        for name in (name for each in ids for name in self._by_caller.get(each, ())):
            rows = self.rows(name)
            if last := next(rows.newest_first(before), None):
                yield Call(rows, last, None)
        for name in self._by_caller.get(f"{lasting(namespace)}|{task.node}".removeprefix("|"), ()):
            rows = self.rows(name)
            during = takewhile(lambda each: each.row.id > start.row.id, rows.newest_first(before))
            if last := next((each for each in during if each.marks.get("caller", "").startswith(ids)), None):
                yield Call(rows, last, last.marks["caller"])

    @property
    def has_subgraphs(self) -> bool:
        return len(self.namespaces) > 1

    @cached_property
    def namespaces(self) -> list[str]:
        return self.ledger.backend.namespaces(self.thread_id)

    @cached_property
    def _by_caller(self) -> dict[str, list[str]]:
        """Namespaces by their task's id or, for a subgraph that keeps its state, by its node's path."""
        found: dict[str, list[str]] = {}
        for name in sorted(filter(None, self.namespaces), key=lambda name: (len(name), name)):
            rest, _, last = name.rpartition("|")
            is_numbered = rest and last.replace(".", "").replace("/", "").isdigit()
            caller = rest if is_numbered else name
            found.setdefault(caller.rpartition(":")[2], []).append(name)
        return found

    def _lacks(self, what: str) -> NotInHistoryError:
        return NotInHistoryError(f"Thread {self.thread_id!r} has no {what}.")


def id_of(start: Stored, record: TaskRecord) -> str:
    """The id of a task that was started from a checkpoint."""
    return record.call.id if record.call else id_in(start.row.id, start.marks, record.slot)


def _place(start: Stored, record: TaskRecord) -> Sequence[str] | None:
    by_position = [start.row.id, record.slot] if start.marks.get("by_position") else None
    return (record.notes or {}).get("place", by_position)
