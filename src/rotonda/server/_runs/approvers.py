"""Who may answer a question that names its approvers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rotonda._base.diagnostics import listed
from rotonda.server._problems import Refusal
from rotonda.types import Interrupt


def objection(pause: Interrupt, user: Mapping[str, Any] | None) -> str | None:
    """With no `user`, the server knows nobody: it has no keys, or the caller has the database itself."""
    if pause.approvers is None or user is None:
        return None
    if user["identity"] in pause.requesters:
        return "You asked for this run, so someone else must answer its question."
    if {user["identity"], *user["permissions"]}.isdisjoint(pause.approvers):
        return f"Only {listed(pause.approvers)} may answer this question."
    return None


def vet(user: Mapping[str, Any] | None, pause: Interrupt) -> None:
    if reason := objection(pause, user):
        raise Refusal(403, f"{reason} Nothing was changed.")
