"""Who is calling, and which records a request of theirs reaches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

from rotonda.server._auth.filters import Filter
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal

Role = Literal["viewer", "approver", "runner", "admin"]
Resource = Literal["threads", "assistants", "crons", "store", "approvals", "server"]
Action = Literal[
    "create", "read", "update", "delete", "search", "create_run", "put", "get", "list_namespaces", "answer"
]
_Right = Literal["read", "write", "see approvals", "answer approvals"]

READING = ("read", "search", "get", "list_namespaces")

_ALL, _OWN = "all", "own"
_EXTENTS: dict[Role, dict[_Right, str]] = {
    "viewer": {"read": _ALL, "see approvals": _ALL},
    "approver": {"read": _OWN, "see approvals": _ALL, "answer approvals": _ALL},
    "runner": dict.fromkeys(get_args(_Right), _OWN),
    "admin": dict.fromkeys(get_args(_Right), _ALL),
}


@dataclass(frozen=True)
class Caller:
    """What authentication yields. Whatever a caller creates belongs to their `identity`.

    Args:
        permissions: nodes see these, and a question's `approvers` may name them as groups.
        user: what an `Auth` said of the caller. Its handlers then decide what is theirs.
    """

    identity: str
    role: Role = "runner"
    permissions: Sequence[str] = field(default=(), kw_only=True)
    user: Mapping[str, Any] | None = field(default=None, kw_only=True, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not (isinstance(self.identity, str) and self.identity):
            raise ValueError(f"A caller's identity is a text that is not empty, not {self.identity!r}.")
        if self.role not in _EXTENTS:
            raise ValueError(f"There is no role {self.role!r}. Choose from {', '.join(_EXTENTS)}.")
        if isinstance(self.permissions, str) or not all(isinstance(each, str) for each in self.permissions):
            raise ValueError(f"A caller's permissions are a list of texts, not {self.permissions!r}.")
        object.__setattr__(self, "permissions", tuple(self.permissions))

    @property
    def is_anonymous(self) -> bool:
        return self is ANYONE_NEAR


ANYONE_NEAR = Caller("local", "admin")  # whoever calls a server that has no keys


@dataclass(frozen=True)
class Reach:
    """The records that one request may touch. Begin every query with one of its methods."""

    identity: str | None  # None for the server itself
    owner: str | None  # None for everyone's
    restricted: bool = False  # it must keep to a graph's edges, input schema and approvals
    filter: Filter | None = None

    @property
    def is_whole(self) -> bool:
        return self.owner is None and self.filter is None

    def covers(self, owner: str | None) -> bool:
        """True if that is certain without the database, which alone checks a filter."""
        return self.filter is None and self.owner in (None, owner)

    def where(self, **equal: Any) -> Where:
        """For threads and crons."""
        return self._filtered(Where(owner=self.owner, **equal))

    def assistants(self, **equal: Any) -> Where:
        """One with no owner is for everyone."""
        where = self._filtered(Where(**equal))
        return where.add("(owner IS NULL OR owner = ?)", self.owner) if self.owner else where

    def runs(self, **equal: Any) -> Where:
        """A run goes with its thread. A temporary one outlives that, and is then its starter's."""
        where = Where(owner=self.owner, **equal)
        if self.filter is None:
            return where
        thread = "SELECT 1 FROM @server_threads s WHERE s.thread_id = @server_runs.thread_id"
        return where.add(
            f"((temporary = 1 AND started_by = ?) OR EXISTS ({thread} AND {self.filter.clause}))",
            self.identity,
            *self.filter.values,
        )

    def _filtered(self, where: Where) -> Where:
        return where.add(self.filter.clause, *self.filter.values) if self.filter else where


def reach_of_role(caller: Caller, resource: Resource, action: Action, runners_may_reroute: bool) -> Reach:
    right: _Right = "read" if action in READING else "write"
    if resource == "approvals":
        right = "see approvals" if action in READING else "answer approvals"
    if (extent := _EXTENTS[caller.role].get(right)) is None:
        raise Refusal(403, f"The role {caller.role!r} may not {right}.")
    by_owner = extent == _OWN and (caller.user is None or caller.role != "runner")
    restricted = caller.role != "admin" and not runners_may_reroute
    return Reach(caller.identity, caller.identity if by_owner else None, restricted)
