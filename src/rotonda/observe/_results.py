"""What a replay says of one thread."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from rotonda.observe._diff import Change
from rotonda.observe._if_eager import IfEager
from rotonda.observe._judging import ReplayedStep
from rotonda.observe._trail import Pause
from rotonda.usage import Usage

Kind = Literal["state", "route", "call", "score", "error"]


@dataclass(frozen=True, slots=True)
class Divergence:
    """The first step that goes otherwise. `old`, here and in `changes`, was recorded, and `new` is today's."""

    namespace: str
    checkpoint_id: str
    step: int
    nodes: tuple[str, ...]
    kind: Kind
    message: str
    recorded_next: tuple[str, ...]
    replayed_next: tuple[str, ...] = ()
    changes: tuple[Change, ...] = ()
    old: ReplayedStep | None = None
    new: ReplayedStep | None = None  # None if the step did not get to its end
    request_diff: str = ""  # of a changed model request, if the graph kept the old one
    answer: Pause | None = None  # the first that a person gave in the recorded thread, in this step or later


@dataclass(frozen=True, slots=True)
class Effort:
    """What the nodes that a replay ran cost, with their calls."""

    usage: Usage = field(default_factory=Usage)
    seconds: float = 0.0

    def __add__(self, other: Effort) -> Effort:
        return Effort(self.usage + other.usage, self.seconds + other.seconds)


@dataclass(frozen=True, slots=True)
class Replay:
    thread_id: str
    steps: int  # how many went the same way, subgraphs included
    skipped: int  # steps, or chosen nodes in them, of which too little is stored
    same: bool
    divergence: Divergence | None  # unless it is the same
    ran: int = 0  # how often a chosen node ran to its end
    scores: tuple[float, ...] = ()
    before: Effort = Effort()
    after: Effort = Effort()
    spent: Usage = field(default_factory=Usage)  # by this replay, if it was live
    if_eager: IfEager = field(default_factory=IfEager)  # of its runs in steps
