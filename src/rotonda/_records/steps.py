"""What the engine hands to a saver and gets back, as live Python values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, Literal, NamedTuple, TypeAlias

from rotonda._records.ids import task_id
from rotonda._records.notes import Marks, Notes
from rotonda.types import Interrupt, Send

Source: TypeAlias = Literal["input", "loop", "update", "fork"]
Status: TypeAlias = Literal["running", "interrupted", "failed", "done"]
Write: TypeAlias = tuple[str, Any]
Target: TypeAlias = str | Send

Kind: TypeAlias = Literal["node", "command", "update", "edit", "edited", "task", "tool", "model", "graph"]

UNNAMED = ""  # the node of an imported child task or error handler, whose name LangGraph does not store
CALLS: frozenset[Kind] = frozenset({"task", "tool", "model", "graph"})


class Call(NamedTuple):
    """What recognises a call that was made inside a task."""

    id: str
    root: str  # the slot of the scheduled task that it was made in
    caller: str  # the id of what made it, or empty if that task itself did
    exact: str = ""  # digests of its arguments, with and without their fresh values
    loose: str = ""
    position: int = 0  # among its caller's calls of its kind
    rank: int = 0  # among those with its loose digest
    edits: int = 0  # how many edits its task had seen
    at: float = 0.0  # when the caller's attempt began
    in_step: bool = True  # until then all the caller's calls came from one thread, so in a known order
    order: int = 0  # in which its caller's tasks finished
    after: int = 0  # how many of them had begun by then


@dataclass(slots=True)
class TaskRecord:
    """What is known of one unit of work. Its slot names it within its step, and says nothing more.

    | kind                             | what it is                                                         |
    |----------------------------------|--------------------------------------------------------------------|
    | `node`                           | a scheduled task                                                   |
    | `command`                        | a `Command` that a caller gave at this checkpoint                  |
    | `update`                         | the `update_state` that made a checkpoint                          |
    | `edit`                           | an earlier one of those two, which this step's state already holds |
    | `edited`                         | the values that edits made of finished tasks' writes               |
    | `task`, `tool`, `model`, `graph` | a call inside a task; its result is its last write                 |
    """

    slot: str
    node: str
    writes: Sequence[Write] | None = None  # None until the node has returned
    goto: Sequence[Target] = ()  # from its Command, then from its routers once `done`
    done: bool = False
    error: BaseException | None = None
    pauses: Sequence[Interrupt] = ()  # the latest questions; kept after they are answered
    answers: Mapping[str, Any] | None = None  # by interrupt id
    started: float = 0.0  # Unix time
    seconds: float = 0.0
    attempts: int = 0
    notes: Notes | None = None
    kind: Kind = "node"
    call: Call | None = None  # a call has one, unless it is known by its position alone

    @property
    def name(self) -> str:
        return self.node

    def copy(self) -> TaskRecord:
        """Several times quicker than `dataclasses.replace`."""
        return TaskRecord(*_fields_of_record(self))

    def reject(self, error: BaseException) -> None:
        """Its result cannot be kept, so it has to run again."""
        self.writes, self.goto, self.done, self.error = None, (), False, error

    @property
    def waiting(self) -> list[Interrupt]:
        """The questions that still have no answer."""
        return [] if self.done else [pause for pause in self.pauses if pause.id not in (self.answers or ())]


_fields_of_record = attrgetter(*TaskRecord.__dataclass_fields__)


@dataclass(slots=True)
class Step:
    """One checkpoint: the state between two supersteps, and what runs next."""

    id: str
    parent_id: str | None
    number: int
    source: Source
    created: float  # Unix time
    values: dict[str, Any]
    next: Sequence[Target]  # Sends first. An input checkpoint has [Send(START, the input's writes)]
    joins: Mapping[str, Sequence[str]]  # for each join under way, the nodes that have arrived
    deferred: Sequence[str]  # nodes that run once nothing else is scheduled
    ran: Sequence[TaskRecord]  # the tasks that led here from the parent
    metadata: Mapping[str, Any]  # the caller's plain values; the same object for a whole run
    parents: Mapping[str, str]  # in a subgraph: the checkpoint of each enclosing namespace
    marks: Marks

    def task_id(self, slot: str) -> str:
        return id_in(self.id, self.marks, slot)

    def known_as(self, slot: str, node: str) -> str:
        """The name in the namespace of this task's subgraph, which a migration does not rename."""
        return self.marks.get("known_as", {}).get(slot, node)


def id_in(checkpoint: str, marks: Marks, slot: str) -> str:
    """The id of the task in this slot of a checkpoint."""
    if slot.startswith("::"):
        return slot[2:]
    return marks.get("task_ids", {}).get(slot) or task_id(checkpoint, slot)


def slot_with_id(task: str) -> str:
    """That of a task which runs ahead of its checkpoint's step."""
    return f"::{task}"


def handler_id(checkpoint: str, marks: Marks, slot: str, place: Sequence[str] | None) -> str:
    """The id of the error handler that takes that task over. `place` is the note of one known by position."""
    if place is None:
        return task_id(id_in(checkpoint, marks, slot), "error")
    return id_in(place[0], marks, f"{place[1]}|error")


def send_slot(index: int) -> str:
    """A node that an edge leads to has its name as its slot, and no name has a colon."""
    return f":{index}"


class Saved(NamedTuple):
    """A checkpoint as read back, with the records of the tasks that were started from it."""

    thread_id: str
    namespace: str
    step: Step
    tasks: dict[str, TaskRecord]  # by slot
    closed: bool  # a "loop" checkpoint follows it, and `tasks` is that one's `ran`
    is_newest: bool = False  # of its namespace; known only of one that was loaded to go on from


@dataclass(slots=True)
class ThreadChange:
    """What a write changes in the thread's row. The head follows the root namespace by itself."""

    status: Status
    interrupts: Sequence[Interrupt] = ()
    graph: str | None = None  # from here on, None leaves the stored value alone
    version: str | None = None
    input_digest: str | None = None  # of the input that started the latest run
    metadata: Mapping[str, Any] | None = None  # merged into the thread's
    idempotency_key: str | None = None  # remembered together with the head, now and at release
    keys_of_input: Sequence[str] = field(default=(), kw_only=True)  # likewise: that key, with digests
    wake_at: float | None = field(default=None, kw_only=True)  # replaced on every change, like the status
    spend: Mapping[str, float] | None = field(default=None, kw_only=True)
