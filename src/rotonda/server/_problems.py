"""Why a request was refused."""

from __future__ import annotations

from typing import Any


class Refusal(Exception):
    """Becomes a reply with this status, and `{"detail": message, **facts}` as its body."""

    def __init__(self, status: int, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"detail": message, **facts}


def not_found(kind: str, name: object) -> Refusal:
    """Also the answer for what belongs to someone else, so that its existence stays private."""
    return Refusal(404, f"There is no {kind} {name!r}.")


def stopping() -> Refusal:
    return Refusal(503, "The server is stopping. Accepted runs go on after its restart; try again then.")
