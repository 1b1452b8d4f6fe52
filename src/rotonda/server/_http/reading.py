"""Reading a request's body, within the limits on its size and depth."""

from __future__ import annotations

from collections import deque
from itertools import accumulate
from typing import Any

import msgspec
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import Message, Receive

from rotonda.server._problems import Refusal
from rotonda.server._settings import Settings

_NOT_BRACKETS = bytes(set(range(256)) - set(b"[]{}"))


async def read(request: Request, receive: Receive, settings: Settings) -> Receive:
    """Leaves the body's value in `scope["rotonda.body"]`, and returns a `receive` that has its bytes again."""
    limit, declared = settings.max_body_bytes, request.headers.get("content-length", "")
    if declared.isdecimal() and (len(declared) > 18 or int(declared) > limit):
        raise _too_large(limit)
    body, more = bytearray(), True
    while more:
        message = await receive()
        if message["type"] != "http.request":
            raise Refusal(400, "The request was cut off.")
        body += message.get("body", b"")
        more = message.get("more_body", False)
        if len(body) > limit:
            raise _too_large(limit)
    unread = [bytes(body)]
    if body:
        request.scope["rotonda.body"] = _decoded(unread[0], request.headers, settings.max_json_depth)

    async def replay() -> Message:
        return {"type": "http.request", "body": unread.pop()} if unread else await receive()

    return replay


class Rereadable:
    """Lets an `Auth` look at a body, which is then still there for its route."""

    def __init__(self, receive: Receive, settings: Settings) -> None:
        self._receive, self._limit = receive, settings.max_body_bytes
        self._seen: deque[Message] = deque()
        self._size = 0

    async def peek(self) -> Message:
        self._seen.append(message := await self._receive())
        self._size += len(message.get("body", b""))
        if self._size > self._limit:
            raise _too_large(self._limit)
        return message

    async def receive(self) -> Message:
        return self._seen.popleft() if self._seen else await self._receive()


def _too_large(limit: int) -> Refusal:
    return Refusal(413, f"The request's body is over the limit of {limit} bytes.")


def _decoded(body: bytes, headers: Headers, most: int) -> Any:
    if "json" not in headers.get("content-type", "").partition(";")[0].lower():
        raise Refusal(415, "Send the body as JSON, with Content-Type: application/json.")
    if body.count(b"[") + body.count(b"{") > most:
        outside_text = b"".join(body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"')[::2])
        steps = (1 if bracket in b"[{" else -1 for bracket in outside_text.translate(None, _NOT_BRACKETS))
        if any(depth > most for depth in accumulate(steps)):
            raise Refusal(422, f"The request's JSON is nested more than {most} levels deep.")
    try:
        return msgspec.json.decode(body)  # stricter than the framework: no NaN, no half of a surrogate pair
    except (msgspec.DecodeError, ValueError) as error:
        raise Refusal(422, f"The request's body is not valid JSON: {error}") from None
