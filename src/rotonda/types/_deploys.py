"""What a graph declares about its stored threads: secret keys, and how old threads are upgraded."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple


class Secret:
    """Marks a state key that traces, logs and viewers mask: `iban: Annotated[str, Secret]`."""


@dataclass(frozen=True, kw_only=True)
class Migration:
    """How to upgrade a thread to one version of a graph from the version before it.

    `state` takes and returns the whole state, with the updates of a stopped step's finished tasks
    applied. A plain function in `migrations` means the same. A node that `nodes` renames keeps its pause
    id, its place in joins and its subgraph's progress. `get_state` shows a thread upgraded before it is
    stored so.
    """

    state: Callable[[dict[str, Any]], Mapping[str, Any]] | None = None  # takes and returns the whole state
    nodes: Mapping[str, str] = field(default_factory=dict)  # old name to new name


class ThreadProblem(NamedTuple):
    """Why a graph cannot continue a thread."""

    thread_id: str
    reason: str
