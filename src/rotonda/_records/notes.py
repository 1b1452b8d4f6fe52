"""The plain data that is kept with a checkpoint or a task. A reader ignores names that it does not know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Amounts = Mapping[str, float]


class Marks(TypedDict, total=False):
    """Of a checkpoint. `docs/storage-format.md` says what each one holds."""

    version: str
    shape: str
    secret: Sequence[str]
    task_ids: Mapping[str, str]  # by slot, where the id is not derived from this checkpoint's
    known_as: Mapping[str, str]
    pause_ids: Mapping[str, str]
    by_position: bool  # its writer knew calls by their position alone
    unfit: str  # why no run can go on from it
    amends: str  # an edit that kept the step: the checkpoint whose tasks scheduled it
    carried_from: str  # the first checkpoint of the work that it goes on with
    origin: str
    copy_of: str
    rewind: Sequence[str]
    caller: str
    within: str
    seen: Mapping[str, int]
    delivered: int
    eager: bool
    breakpoint: bool
    escalated: bool
    visits: Mapping[str, int]
    run_began: Amounts
    run_limits: Amounts
    thread_limits: Amounts
    span: str
    requesters: Sequence[str]


class Signature(TypedDict, total=False):
    """How a question was closed."""

    by: str | None
    at: float
    expired: bool
    covers: int  # so many edits of its step, if it came without an id or with an update


class Asked(TypedDict):
    """What recognises a question."""

    unit: str  # the id of the task or call that asked
    position: int
    exact: str
    loose: str
    key: str | None
    shape: str
    edits: int
    at: float
    changes: int  # how many answered questions it has replaced in a row


class Ahead(TypedDict):
    """Where a task stands among the branches that have parted at its checkpoint."""

    node: str
    depth: int
    after: Sequence[str]  # the slots of the tasks that led to it, and "" for the checkpoint
    sent: int | None


class Tried(TypedDict, total=False):
    """An execution of a task that ended without a result."""

    node: str
    status: Literal["failed", "paused", "cancelled"]
    started: float
    seconds: float
    errors: Sequence[str]  # what it raised, and then the causes of that
    frames: Sequence[tuple[str, int, str]]
    usage: Amounts  # the task's, up to its end


class Notes(TypedDict, total=False):
    """Of a task."""

    asked: Mapping[str, Asked]
    answers: Mapping[str, Signature]
    questions: Mapping[str, bytes]  # the encoded values of those that were closed before its latest pause
    replaced: int
    took: str
    escalated: bool
    commanded: int
    chose: Sequence[tuple[str, str]]  # each label of a path map that its routers returned, with its target
    rechosen: Mapping[str, Sequence[tuple[str | None, str]]]  # of an edit: all routes since, by node
    tried: Sequence[Tried]
    began: float  # when its latest attempt did, if that was not its run's first
    ahead: Ahead
    led: Sequence[str]  # its plain edges when it finished
    rerouted: int
    follows: Sequence[str]  # once the branches have met: the ids of the tasks that led to it
    offered: Signature
    overruled: Sequence[str]
    taken_by: Mapping[str, int]  # for each of those keys, which of the step's edits it was
    moved_to: str
    place: Sequence[str]
    paused_at: float
    shown_at: float
    exact: bool
    first_call: int
    labels: Sequence[str]
    delivered: int
    usage: Amounts
    budgets: Mapping[str, Amounts]
    warnings: Sequence[str]
    lost: Mapping[str, int]
    frames: Sequence[tuple[str, int, str]]
    spans: Mapping[str, str | None]
