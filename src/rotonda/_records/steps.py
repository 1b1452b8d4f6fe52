"""What the engine hands to a saver and gets back, as live Python values."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

from rotonda._records.ids import task_id
from rotonda.types import Interrupt, Send

Source: TypeAlias = Literal["input", "loop", "update", "fork"]
Status: TypeAlias = Literal["running", "interrupted", "failed", "done"]
Write: TypeAlias = tuple[str, Any]
Target: TypeAlias = str | Send

UNNAMED = ""  # the node of an imported child task or error handler, whose name LangGraph does not store


@dataclass(slots=True)
class TaskRecord:
    """What is known of one task. Its slot names it within its step.

    | slot               | task                                                |
    |--------------------|-----------------------------------------------------|
    | `name`             | the node of that name, reached by an edge           |
    | `:3`               | the step's fourth `Send`                            |
    | `:command0`        | the first `Command` that a caller gave at this step |
    | `<slot>|<child>`   | a task that the one in `<slot>` started             |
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
    notes: dict[str, Any] | None = None  # small plain data from observers, such as usage

    @property
    def name(self) -> str:
        return self.node

    def reject(self, error: BaseException) -> None:
        """Its result cannot be kept, so it has to run again."""
        self.writes, self.goto, self.done, self.error = None, (), False, error

    @property
    def waiting(self) -> list[Interrupt]:
        """The questions that still have no answer."""
        return [] if self.done else [pause for pause in self.pauses if pause.id not in (self.answers or ())]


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
    # Small plain data that the engine keeps, such as the graph's version. `task_ids` maps a slot to
    # an id that it keeps from an earlier checkpoint, and `pause_ids` a pause's id to the one that it was
    # imported with.
    marks: Mapping[str, Any]

    def task_id(self, slot: str) -> str:
        kept: str | None = self.marks.get("task_ids", {}).get(slot)
        return kept or task_id(self.id, slot)

    def known_as(self, slot: str, node: str) -> str:
        """The name in the namespace of this task's subgraph, which a migration does not rename."""
        former: str | None = self.marks.get("known_as", {}).get(slot)
        return former or node


class Saved(NamedTuple):
    """A checkpoint as read back, with the records of the tasks that were started from it."""

    thread_id: str
    namespace: str
    step: Step
    tasks: dict[str, TaskRecord]  # by slot
    closed: bool  # a "loop" checkpoint follows it, and `tasks` is that one's `ran`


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
    wake_at: float | None = field(default=None, kw_only=True)  # replaced on every change, like the status
    spend: Mapping[str, float] | None = field(default=None, kw_only=True)
