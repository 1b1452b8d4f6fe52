"""Who is calling, and what their role lets them reach."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

from rotonda.server._problems import Refusal

Role = Literal["viewer", "approver", "runner", "admin"]
Action = Literal["read", "write", "see approvals", "answer approvals"]

_ALL, _OWN = "all", "own"
_REACH: dict[Role, dict[Action, str]] = {
    "viewer": {"read": _ALL, "see approvals": _ALL},
    "approver": {"read": _OWN, "see approvals": _ALL, "answer approvals": _ALL},
    "runner": dict.fromkeys(get_args(Action), _OWN),
    "admin": dict.fromkeys(get_args(Action), _ALL),
}


@dataclass(frozen=True)
class Caller:
    """What authentication yields. Whatever a caller creates belongs to their `identity`."""

    identity: str
    role: Role = "runner"

    def __post_init__(self) -> None:
        if not (isinstance(self.identity, str) and self.identity):
            raise ValueError(f"A caller's identity is a text that is not empty, not {self.identity!r}.")
        if self.role not in _REACH:
            raise ValueError(f"There is no role {self.role!r}. Choose from {', '.join(_REACH)}.")


@dataclass(frozen=True)
class Reach:
    """The records that one request may touch."""

    identity: str | None  # None for the server itself
    owner: str | None  # None for everyone's
    restricted: bool = False  # it must keep to a graph's edges, input schema and approvals

    def covers(self, owner: str | None) -> bool:
        return self.owner is None or self.owner == owner


def reach_of(caller: Caller, action: Action, runners_may_reroute: bool = False) -> Reach:
    if (extent := _REACH[caller.role].get(action)) is None:
        raise Refusal(403, f"The role {caller.role!r} may not {action}.")
    restricted = caller.role != "admin" and not runners_may_reroute
    return Reach(caller.identity, caller.identity if extent == _OWN else None, restricted)
