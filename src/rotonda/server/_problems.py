"""Why a request was refused, and the reply that says so."""

from __future__ import annotations

import logging
from typing import Any

from fastapi.exceptions import RequestValidationError
from starlette.responses import JSONResponse

from rotonda.errors import StorageError, ThreadBusyError

_RETRY = {"Retry-After": "1"}
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: _RETRY, 503: _RETRY}


class Refusal(Exception):
    """Becomes a reply with this status, and `{"detail": message, **facts}` as its body."""

    def __init__(self, status: int, message: str, **facts: Any) -> None:
        super().__init__(message)
        self.status = status
        self.body = {"detail": message, **facts}
        self.headers = {**_HEADERS.get(status, {})}


def not_found(kind: str, name: object) -> Refusal:
    """Also the answer for what belongs to someone else, so that its existence stays private."""
    return Refusal(404, f"There is no {kind} {name!r}.")


def stopping() -> Refusal:
    return Refusal(503, "The server is stopping. Accepted runs go on after its restart; try again then.")


def unauthenticated() -> Refusal:
    return Refusal(
        401,
        "Send a valid key, as X-Api-Key or as a bearer token. "
        "The server's operator makes one with `rotonda keys create`.",
    )


def reply_to(error: Exception) -> JSONResponse:
    refusal = refusal_for(error)
    return JSONResponse(refusal.body, refusal.status, refusal.headers)


def refusal_for(error: Exception) -> Refusal:
    if isinstance(error, Refusal):
        return error
    if isinstance(error, RequestValidationError):  # without the values, which may be secret
        problems = [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors()[:5]]
        return Refusal(422, "; ".join(problems))
    if isinstance(error, ThreadBusyError):
        return Refusal(409, str(error))
    if isinstance(error, StorageError):
        logging.getLogger("rotonda.server").error("A request failed.", exc_info=error)
        return Refusal(
            503, f"The database could not be used ({type(error).__name__}). The server's log says why."
        )
    return Refusal(500, "The server failed. Its log has the traceback.")
