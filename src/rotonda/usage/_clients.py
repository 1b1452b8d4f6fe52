"""Recording and counting the replies that an `openai` or `anthropic` client gets.

It is done where the client sends a request, so that all its ways of asking and of reading work as before.
"""

from __future__ import annotations

import inspect
import json
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda._base.optional import require
from rotonda.engine.drivers import Job, sync
from rotonda.engine.drivers.futures import drive_on_loop
from rotonda.engine.replies import ModelCall, items_in_state, records_replies
from rotonda.engine.requests import Prompt, message_text, settings_text
from rotonda.usage._calls import Call, read_call
from rotonda.usage._events import EventLog, as_stream, summary_of
from rotonda.usage._reporting import record, running_task

if TYPE_CHECKING:
    from rotonda.engine.task import Task

C = TypeVar("C")

_ENDPOINTS = ("/completions", "/responses", "/messages")
_HEADERS = ("anthropic-beta", "anthropic-version", "openai-beta")  # those that bear on the reply
_STREAM = "text/event-stream"


def recorded(client: C) -> C:
    """Have an `openai` or `anthropic` client, sync or async, record its replies and count their usage.

    A node that runs again is then handed the same reply, as with LangChain's models. Outside a run nothing
    changes. Returns `client` itself.
    """
    http: Any = getattr(client, "_client", None)
    if not (hasattr(http, "send") and hasattr(client, "with_options")):
        raise TypeError(
            f"recorded() takes a client of the openai or anthropic package, as in recorded(OpenAI()), not "
            f"{getattr(client, '__name__', 'a ' + type(client).__name__)}. LangChain's chat models need nothing."
        )
    require("genai_prices", "prices", "Counting the usage of a recorded client")
    ask = http.send

    def send(request: Any, **options: Any) -> Any:
        if not (exchange := _Exchange.of(request)):
            return ask(request, **options)
        if response := exchange.recorded():
            return response
        response = ask(request, **options)
        if exchange.is_to_be_read(response):
            sync.drive(exchange.keep_body(response.read()))
        return response

    async def send_async(request: Any, **options: Any) -> Any:
        if not (exchange := _Exchange.of(request)):
            return await ask(request, **options)
        if response := exchange.recorded():
            return response
        response = await ask(request, **options)
        if exchange.is_to_be_read(response):
            await drive_on_loop(exchange.keep_body(await response.aread()))
        return response

    if getattr(ask, "__module__", None) != __name__:
        http.send = send_async if inspect.iscoroutinefunction(ask) else send
    return client


class _Exchange:
    """One request to a model, and its reply: a JSON object, or the list of a stream's events."""

    def __init__(self, task: Task, request: Any, body: dict[str, Any]) -> None:
        self._request, self._model = request, str(body["model"])
        self._is_stream = bool(body.get("stream"))
        self._call = ModelCall(task, self._prompt(task, body))

    @classmethod
    def of(cls, request: Any) -> _Exchange | None:
        task = running_task()
        if task and request.method == "POST" and request.url.path.endswith(_ENDPOINTS):
            body = json.loads(request.content) if "json" in request.headers.get("content-type", "") else {}
            if "model" in body and records_replies(task):
                return cls(task, request, body)
        return None

    def _prompt(self, task: Task, body: dict[str, Any]) -> Prompt:
        messages: list[Any] = []
        for name in ("system", "instructions", "prompt", "input", "messages"):
            given = body.pop(name, [])
            messages += given if type(given) is list else [{"role": name, "content": given}]
        headers = {name: self._request.headers.get(name) for name in _HEADERS}
        # A stream's record cannot stand for a whole reply, nor the other way round.
        form = {"events": body.get("stream_options", True) if self._is_stream else None}
        settings = settings_text({**body, **headers, **form, "path": self._request.url.path})
        stored = set(map(_content, items_in_state(task))) - {None}
        composed = [place for place, message in enumerate(messages, 1) if _content(message) not in stored]
        return Prompt(self._model, [settings, *map(message_text, messages)], [0, *composed])

    def recorded(self) -> Any:
        response = self._call.recorded(self._response)
        self._count_once()
        return response

    def _response(self, reply: Any) -> Any:
        library = sys.modules[type(self._request).__module__.partition(".")[0]]  # httpx, or its successor
        content = as_stream(reply) if self._is_stream else json.dumps(reply).encode()
        headers = {"content-type": _STREAM if self._is_stream else "application/json"}
        response = library.Response(
            200, headers=headers, stream=library.ByteStream(content), request=self._request
        )
        response.read()
        return response

    def is_to_be_read(self, response: Any) -> bool:
        """A stream is followed instead, as the client reads it. A refusal is no reply."""
        if response.is_success and self._is_stream:
            self._follow(response)
        return response.is_success and not self._is_stream

    def _follow(self, response: Any) -> None:
        """The reply is kept before its last event is handed on, since a client may read no further."""
        log, read, read_async = EventLog(), response.iter_bytes, response.aiter_bytes

        def iter_bytes(*size: Any, **options: Any) -> Iterator[bytes]:
            for data in read(*size, **options):
                if log.is_completed_by(data):
                    sync.drive(self._keep(log.events))
                yield data
            if log.is_completed_by(None):
                sync.drive(self._keep(log.events))

        async def aiter_bytes(*size: Any, **options: Any) -> AsyncIterator[bytes]:
            async for data in read_async(*size, **options):
                if log.is_completed_by(data):
                    await drive_on_loop(self._keep(log.events))
                yield data
            if log.is_completed_by(None):
                await drive_on_loop(self._keep(log.events))

        response.iter_bytes, response.aiter_bytes = iter_bytes, aiter_bytes

    def keep_body(self, body: bytes) -> Job[None]:
        reply = None
        with suppress(ValueError):  # the client says what is wrong with it
            reply = json.loads(body)
        if type(reply) is dict and not reply.get("error"):
            yield from self._keep(reply)

    def _keep(self, reply: Any) -> Job[None]:
        call = self._call
        counts = read_call(summary_of(reply) if self._is_stream else reply) or Call()
        counts.model = counts.model or self._model
        with call.asking():
            record(call.task, counts, finished=True)
        self._count_once()
        yield from call.keep(reply)

    def _count_once(self) -> None:
        """The call is on the account, so the node's own report of the same tokens adds nothing."""
        if usage := self._call.usage:
            self._call.task.whole.calls.counted_tokens.append((usage["input_tokens"], usage["output_tokens"]))


def _content(message: Any) -> str | None:
    content = message.get("content") if type(message) is dict else None
    return content if type(content) is str else None
