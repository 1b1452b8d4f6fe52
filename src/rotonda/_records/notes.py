"""The plain data that is kept with a checkpoint or a task. A reader ignores names that it does not know."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Literal, TypedDict

Amounts = Mapping[str, float]


class Marks(TypedDict, total=False):
    """Of a checkpoint."""

    version: str  # the graph's
    shape: str  # the digest of the graph's shape
    secret: Sequence[str]  # the keys to mask
    task_ids: Mapping[str, str]  # by slot, where the id is not derived from this checkpoint's
    known_as: Mapping[str, str]  # namespace names that tasks keep through an edit, retry, migration or import
    pause_ids: Mapping[str, str]  # likewise, the ids that pauses keep
    by_position: bool  # its writer knew calls by their position alone
    unfit: str  # why no run can go on from it
    amends: str  # an edit that kept the step: the checkpoint whose tasks scheduled it
    carried_from: str  # the first checkpoint of the work that it goes on with
    origin: str  # the checkpoint that this branch was replayed from
    copy_of: str  # or copied from
    rewind: Sequence[str]  # in a subgraph with state of its own: the moment it goes back to after a fork
    caller: str  # the call of such a subgraph
    within: str  # the outermost task around that call
    seen: Mapping[str, int]  # in a subgraph that can be retried: each node's runs, for its tasks' ids
    delivered: int  # in a subgraph: how many of its parent's edits it has taken
    replied: Sequence[str]  # the ids of the tool calls that edits have answered since the input
    eager: bool  # the deferred nodes then also list those that were reached and run at a later depth
    breakpoint: bool  # the run stopped here at one
    escalated: bool  # a task of this run left its edges at a deadline
    visits: Mapping[str, int]  # how often each capped node has run in this run
    run_began: Amounts  # the thread's spend at that time
    run_limits: Amounts  # those that a person has raised
    thread_limits: Amounts
    span: str  # the run's trace span, which the next run links to
    requesters: Sequence[str]  # who asked a server for the run, and so may not approve it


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

    asked: Mapping[str, Asked]  # by pause id
    answers: Mapping[str, Signature]  # by pause id
    questions: Mapping[str, bytes]  # the encoded values of those that were closed before its latest pause
    replaced: int  # how often an answer was
    took: str  # the slot of the `Command` whose answer, given at a breakpoint, it took
    escalated: bool  # it left its edges at a deadline
    commanded: int  # how many of its `goto` came from a `Command`, not a router
    cached: bool  # its result came from the node cache
    chose: Sequence[tuple[str, str]]  # each label of a path map that its routers returned, with its target
    rechosen: Mapping[str, Sequence[tuple[str | None, str]]]  # of an edit: all routes since, by node
    tried: Sequence[Tried]  # the latest 100
    began: float  # when its latest attempt did, if that was not its run's first
    ahead: Ahead  # until eager branches meet. Below depth 1 its slot is `::` and its id
    led: Sequence[str]  # its plain edges when it finished
    rerouted: int  # how often an edit asked its routers again
    follows: Sequence[str]  # once the branches have met: the ids of the tasks that led to it
    # An answer for a live run, under the checkpoint id `offer-` and a receipt; then `taken-`.
    offered: Signature
    overruled: Sequence[str]  # the keys of its writes that an edit came after
    taken_by: Mapping[str, int]  # for each of those keys, which of the step's edits it was
    moved_to: str  # the checkpoint that its question was carried to
    place: Sequence[str]  # the checkpoint and slot of a task whose calls are known by position
    paused_at: float  # when it last paused
    shown_at: float  # when a breakpoint inside it was shown
    exact: bool  # a match by position has proved wrong
    first_call: int  # what ends the namespace of its subgraph's latest attempt
    labels: Sequence[str]  # on a subgraph call: that of each attempt
    delivered: int  # on a `Command`: as the mark
    usage: Amounts  # its model calls, tokens and cost
    budgets: Mapping[str, Amounts]  # what its subgraphs with budgets have spent
    warnings: Sequence[str]  # what the guard rails said
    lost: Mapping[str, int]  # how many items it dropped from each list
    frames: Sequence[tuple[str, int, str]]  # the user's last in its error's traceback: file, line, function
    spans: Mapping[str, str | None]  # the trace spans of its attempt and run
