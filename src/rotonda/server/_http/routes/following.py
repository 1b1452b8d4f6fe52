"""Replies that last as long as a run: its result, or its events."""

import asyncio
import json
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import aclosing
from functools import partial
from urllib.parse import quote, urlencode

from fastapi import Response
from starlette.types import Receive, Scope, Send

from rotonda.errors import StorageError
from rotonda.server._auth.keys import FRESH_SECONDS
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, runs
from rotonda.server._data.table import Where
from rotonda.server._http.callers import is_shut_out
from rotonda.server._http.routes.common import Call
from rotonda.server._problems import Refusal, stopping
from rotonda.server._runs import accepting, views
from rotonda.server._runs.dispatch import Event
from rotonda.server._runs.results import result_of
from rotonda.server._runs.run_events import events_of

_STALE_ANSWER = b'{"__error__":{"error":"UnknownInterruptError"'
_ALWAYS_SENT = ("metadata", "error", "gap")


class LongReply(Response):
    """Sends chunks until they end, the client leaves, or its key is revoked."""

    def __init__(
        self,
        chunks: AsyncGenerator[bytes, None],
        media_type: str,
        headers: Mapping[str, str],
        on_leave: Callable[[], Awaitable[object]] | None = None,
    ) -> None:
        self.status_code, self.media_type, self.background = 200, media_type, None
        self.init_headers({**headers, "Cache-Control": "no-store", "X-Accel-Buffering": "no"})
        self._chunks = chunks
        self._on_leave = on_leave

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        sending, leaving = asyncio.ensure_future(self._send(send)), asyncio.ensure_future(receive())
        try:
            while not sending.done():
                either = asyncio.wait(
                    [sending, leaving], timeout=FRESH_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not (await either)[0] and await is_shut_out(scope):
                    return  # the client that reconnects is told why
                if leaving.done() and not sending.done():
                    if leaving.result()["type"] == "http.disconnect":
                        sending.cancel()
                        await (self._on_leave() if self._on_leave else asyncio.sleep(0))
                        return
                    leaving = asyncio.ensure_future(receive())
            sending.result()
        finally:
            sending.cancel()
            leaving.cancel()

    async def _send(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": 200, "headers": self.raw_headers})
        async with aclosing(self._chunks):
            try:
                async for chunk in self._chunks:
                    await send({"type": "http.response.body", "body": chunk, "more_body": True})
            except (Refusal, StorageError):
                return  # too late for a status: the broken connection tells the client to come back
        await send({"type": "http.response.body"})


def headers(run: Run, rejoin: str = "") -> dict[str, str]:
    """Clients add `Location` to their base URL, so it has no mount prefix."""
    path = f"/threads/{quote(run.thread_id, safe='')}/runs/{run.run_id}"
    return {"Content-Location": path, **({"Location": f"{path}/{rejoin}"} if rejoin else {})}


def with_modes(path: str, modes: Collection[str]) -> str:
    """A client that reconnects asks for `Location` as it is."""
    return f"{path}?{urlencode({'stream_mode': modes}, doseq=True)}" if modes else path


def _canceller(call: Call, run: Run, wanted: bool) -> Callable[[], Awaitable[object]] | None:
    return partial(accepting.cancel, call.services, Where(run_id=run.run_id), "interrupt") if wanted else None


async def result(call: Call, run: Run, cancel_on_disconnect: bool = False) -> Response:
    """A slow run's reply begins early, with blank lines that keep proxies from hanging up.

    One that is cut short breaks off in the same way, since a client would answer a 503 with a second run.
    """
    beat, found = call.services.settings.heartbeat_seconds, headers(run, "join")
    waiting = asyncio.ensure_future(result_of(call.services, run))
    await asyncio.wait([waiting], timeout=min(beat, 1.0))
    if waiting.done() and not isinstance(waiting.exception(), Refusal | StorageError):
        if (body := waiting.result()).startswith(_STALE_ANSWER):
            raise Refusal(409, json.loads(body)["__error__"]["message"])
        return Response(body, 200, found, "application/json")

    async def chunks() -> AsyncGenerator[bytes, None]:
        try:
            while not waiting.done():
                yield b"\n"
                await asyncio.wait([waiting], timeout=beat)
            yield waiting.result()
        finally:
            waiting.cancel()

    return LongReply(chunks(), "application/json", found, _canceller(call, run, cancel_on_disconnect))


def frames(events: Iterable[Event]) -> bytes:
    """Server-sent events; a comment if there are none. A node's name cannot break out of its line."""
    parts = [
        b"event: %s\ndata: %s\n%s\n"
        % (" ".join(name.splitlines()).encode(errors="replace"), data, f"id: {id}\n".encode() if id else b"")
        for name, data, id in events
    ]
    return b"".join(parts) or b": heartbeat\n\n"


def event_stream(
    call: Call,
    batches: AsyncGenerator[list[Event], None],
    found: Mapping[str, str],
    on_leave: Callable[[], Awaitable[object]] | None = None,
) -> Response:
    async def chunks() -> AsyncGenerator[bytes, None]:
        with call.services.metrics.streams.track_inprogress():
            async with aclosing(batches):
                async for batch in batches:
                    yield frames(batch)

    return LongReply(chunks(), "text/event-stream", found, on_leave)


def stream(
    call: Call, run: Run, after: str | None, cancel_on_disconnect: bool = False, modes: Collection[str] = ()
) -> Response:
    services = call.services
    wanted = {*(mode.removesuffix("-tuple") for mode in modes), *_ALWAYS_SENT}

    async def batches() -> AsyncGenerator[list[Event], None]:
        if services.read_only:
            return
        told = False
        async for batch in events_of(services, run, after):
            told = told or any(event.name == "error" for event in batch)
            yield [event for event in batch if not modes or event.name.split("|")[0].split("/")[0] in wanted]
        if services.stopping:
            latest = await services.read(runs.get, run.run_id)
            if latest and latest.is_active:
                raise stopping()
        if run.status == "error" and not told:
            yield [Event("error", jsonify.encode(views.run(run, services.vault)["error"]))]

    found = headers(run, with_modes("stream", modes))
    return event_stream(call, batches(), found, _canceller(call, run, cancel_on_disconnect))
