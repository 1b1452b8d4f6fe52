"""What a task keeps for the history beside its result: the attempts that had none, and what its routers returned."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base.tracebacks import chain_of, own_frames
from rotonda._records import Notes, Target, Tried
from rotonda._secrets import without_inputs
from rotonda.constants import END
from rotonda.engine.questions import is_refused_answer
from rotonda.engine.transition import names_of
from rotonda.errors import GraphBubbleUp, GraphInterrupt
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda.engine.task import Task

_MOST_ATTEMPTS = 100
_LONGEST_ERROR = 2000


def note_attempt(task: Task, reason: BaseException) -> None:
    """The one that `reason` has just ended."""
    if not task.run.recorder:
        return
    notes = task.notes or {}
    began = max(task.started, notes.get("began", 0))
    tried = Tried(node=task.node.name, status="cancelled", started=began, seconds=time.time() - began)
    if isinstance(reason, GraphInterrupt) or is_refused_answer(task, reason):
        tried["status"] = "paused"
    elif isinstance(reason, Exception) and not isinstance(reason, GraphBubbleUp):
        tried.update(
            {"status": "failed", "errors": [*map(_short, chain_of(reason))], "frames": own_frames(reason)}
        )
    if "usage" in notes:
        tried["usage"] = notes["usage"]
    task.note({"tried": [*notes.get("tried", ())[1 - _MOST_ATTEMPTS :], tried]})


def _short(error: str) -> str:
    """A reader could not mask a quoted input that the cut has halved."""
    return error if len(error) <= _LONGEST_ERROR else f"{without_inputs(error)[:_LONGEST_ERROR]}…"


def labels_in(choice: Any, labels: Mapping[Hashable, str]) -> list[tuple[str, str]]:
    """What a router returned, as its path map spells it, and where each leads. A node's own name says nothing new."""
    if type(choice) is str:
        return [] if (target := labels[choice]) == choice else [(choice, target)]
    returned = {
        each
        for each in (choice if isinstance(choice, (list, tuple)) else [choice])
        if not isinstance(each, Send)
    }
    return [(str(label), target) for label, target in labels.items() if label in returned and label != target]


def routes_of(goto: Sequence[Target], notes: Notes | None) -> list[tuple[str | None, str]]:
    """Each way on from a task, but for its plain edges, with its label if it has one."""
    labelled = (notes or {}).get("chose", ())
    others = Counter(names_of(goto)) - Counter(target for _, target in labelled)
    return [*((label, target) for label, target in labelled), *((None, name) for name in others.elements())]


def rechosen(tasks: Sequence[Task]) -> Notes:
    """For the edit that has had these tasks' routers choose again."""
    routes: dict[str, list[tuple[str | None, str]]] = {}
    for task in tasks:
        routes.setdefault(task.name, []).extend(routes_of(task.goto, task.notes) or [(None, END)])
    return {"rechosen": routes}
