"""Each operation is a generator that yields requests and is sent their JSON, so it serves sync and async."""

from __future__ import annotations

import copy
import os
from collections.abc import AsyncIterator, Generator, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import cached_property
from itertools import count
from typing import Any, TypeAlias, TypeVar
from urllib.parse import quote

import httpx
from httpx_sse import EventSource
from typing_extensions import Self, Unpack

from rotonda._base.context import Config
from rotonda.constants import INTERRUPT
from rotonda.graph._drawing import Graph
from rotonda.graph._face import for_run, merge
from rotonda.remote import _wire
from rotonda.remote._options import (
    DrawingOptions,
    HistoryOptions,
    HttpOptions,
    RunOptions,
    StateOptions,
    StreamOptions,
    check_run_options,
)
from rotonda.types import Command, GraphOutput, StateSnapshot, interrupt

T = TypeVar("T")
Request: TypeAlias = dict[str, Any]  # arguments for httpx
Exchange: TypeAlias = Generator[Request, Any, T]

_PAGE = 100


class RemoteGraph:
    """The graph or assistant `assistant_id` of the server at `url`, or behind a `langgraph_sdk` client.

    Every call takes `headers` and `params`. The protocol's other fields of a run, such as `context`,
    `durability` or `multitask_strategy`, go to the server as they are.
    """

    def __init__(
        self,
        assistant_id: str,
        /,
        *,
        url: str | None = None,
        api_key: str | None = None,
        headers: Mapping[str, str] | None = None,
        client: Any = None,
        sync_client: Any = None,
        config: Config | None = None,
        name: str | None = None,
        distributed_tracing: bool = False,
    ) -> None:
        if not (url or client or sync_client):
            raise ValueError(
                "Say where the graph is, as in RemoteGraph('agent', url='http://127.0.0.1:2024')."
            )
        if distributed_tracing:
            raise ValueError("distributed_tracing is not supported. Pass your tracer's headers in headers=.")
        self.assistant_id, self.name, self.config = assistant_id, name or assistant_id, config
        self.client, self.sync_client = client, sync_client
        key = api_key or os.environ.get("ROTONDA_API_KEY") or os.environ.get("LANGGRAPH_API_KEY")
        self._url, self._headers = url, {**({"X-Api-Key": key} if key else {}), **(headers or {})}

    def invoke(self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]) -> Any:
        """As a node, it asks the remote graph's questions as its own, and passes the answers on."""
        return self._drive(self._invoke(input, config, **options))

    async def ainvoke(self, input: Any, config: Config | None = None, **options: Unpack[RunOptions]) -> Any:
        return await self._adrive(self._invoke(input, config, **options))

    def stream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> Iterator[Any]:
        request, reader = self._stream(input, config, **options)
        with self._http.stream(**request) as reply:
            if not reply.is_success:
                reply.read()
            for event in EventSource(_wire.checked(reply)).iter_sse():
                yield from reader.parts(event)

    async def astream(
        self, input: Any, config: Config | None = None, **options: Unpack[StreamOptions]
    ) -> AsyncIterator[Any]:
        request, reader = self._stream(input, config, **options)
        async with self._async_http() as http, http.stream(**request) as reply:
            if not reply.is_success:
                await reply.aread()
            async for event in EventSource(_wire.checked(reply)).aiter_sse():
                for part in reader.parts(event):
                    yield part

    def get_state(self, config: Config, **options: Unpack[StateOptions]) -> StateSnapshot:
        return self._drive(self._state(config, **options))

    async def aget_state(self, config: Config, **options: Unpack[StateOptions]) -> StateSnapshot:
        return await self._adrive(self._state(config, **options))

    def get_state_history(self, config: Config, **options: Unpack[HistoryOptions]) -> Iterator[StateSnapshot]:
        yield from self._drive(self._history(config, **options))

    async def aget_state_history(
        self, config: Config, **options: Unpack[HistoryOptions]
    ) -> AsyncIterator[StateSnapshot]:
        for snapshot in await self._adrive(self._history(config, **options)):
            yield snapshot

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, **options: Unpack[HttpOptions]
    ) -> Config:
        return self._drive(self._update(config, values, as_node, **options))

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, **options: Unpack[HttpOptions]
    ) -> Config:
        return await self._adrive(self._update(config, values, as_node, **options))

    def get_graph(self, config: Config | None = None, **options: Unpack[DrawingOptions]) -> Graph:
        return self._drive(self._drawing(**options))

    async def aget_graph(self, config: Config | None = None, **options: Unpack[DrawingOptions]) -> Graph:
        return await self._adrive(self._drawing(**options))

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return (name or self.name) + (suffix or "")

    def copy(self, update: Mapping[str, Any]) -> Self:
        twin = copy.copy(self)
        vars(twin).update(update)
        return twin

    def with_config(self, config: Config | None = None, **settings: Any) -> Self:
        return self.copy({"config": merge(merge(self.config, config), settings)})

    def _invoke(
        self, input: Any, config: Config | None, *, version: str = "v1", **options: Any
    ) -> Exchange[Any]:
        check_run_options(options)
        _, task = for_run(None, config)
        sent = input
        # A node starts again after each answer. These keys make its earlier calls return what they did then.
        call = task and f"{task.id}{task.scope}.{task.calls.count('remote')}.{task.attempts}"
        if task and task.edits:  # it keeps its id, and has another input
            call = f"{call}+{task.edits}"
        for turn in count():
            request = self._run("wait", input, config, **options)
            if call:
                request["headers"].setdefault("Idempotency-Key", f"{call}.{turn}")
            values = _wire.result((yield request))
            pauses = values.get(INTERRUPT, ()) if isinstance(values, dict) else ()
            if not (task and pauses):
                break
            answers = {
                each.id: interrupt(each.value, response_schema=each.response_schema) for each in pauses
            }
            input = Command(resume=answers)
        if task:
            values = _wire.as_update(values, sent)
        if version == "v2" and pauses:
            del values[INTERRUPT]
        return GraphOutput(values, tuple(pauses)) if version == "v2" else values

    def _stream(
        self,
        input: Any,
        config: Config | None,
        *,
        stream_mode: Any = None,
        subgraphs: bool = False,
        version: str = "v1",
        **options: Any,
    ) -> tuple[Request, _wire.PartReader]:
        check_run_options(options)
        one_mode = not isinstance(stream_mode, list | tuple)
        modes = [stream_mode or "updates"] if one_mode else stream_mode
        options.update(stream_mode=["messages-tuple" if mode == "messages" else mode for mode in modes])
        request = self._run("stream", input, config, stream_subgraphs=subgraphs, **options)
        return request, _wire.PartReader(one_mode, subgraphs, version)

    def _run(
        self,
        how: str,
        input: Any,
        config: Config | None,
        headers: Any = None,
        params: Any = None,
        **options: Any,
    ) -> Request:
        merged, task = for_run(self.config, config)
        if task:  # the thread that this graph was given wins over that of the graph around it
            merged = merge(merged, self.config)
        body = {**_wire.run_body(input, merged), "assistant_id": self.assistant_id, "if_not_exists": "create"}
        body.update(options, checkpoint=None if task else _wire.checkpoint_in(merged))
        has_thread = merged.get("configurable", {}).get("thread_id") is not None
        return _post(f"{_thread_path(merged) if has_thread else ''}/runs/{how}", body, headers, params)

    def _about_thread(self, config: Config, what: str, body: dict[str, Any], options: Any) -> Request:
        merged = merge(self.config, config)
        return _post(
            f"{_thread_path(merged)}/{what}", {**body, "checkpoint": _wire.checkpoint_in(merged)}, **options
        )

    def _state(self, config: Config, *, subgraphs: bool = False, **options: Any) -> Exchange[StateSnapshot]:
        return _wire.snapshot(
            (yield self._about_thread(config, "state/checkpoint", {"subgraphs": subgraphs}, options))
        )

    def _history(
        self,
        config: Config,
        *,
        filter: Any = None,
        before: Any = None,
        limit: int | None = None,
        **options: Any,
    ) -> Exchange[list[StateSnapshot]]:
        found: list[StateSnapshot] = []
        while (size := _PAGE if limit is None else min(_PAGE, limit - len(found))) > 0:
            body = {"limit": size, "metadata": filter, "before": _wire.checkpoint_in(before)}
            page = yield self._about_thread(config, "history", body, options)
            found += map(_wire.snapshot, page)
            if len(page) < size:
                break
            before = found[-1].config
        return found

    def _update(self, config: Config, values: Any, as_node: str | None, **options: Any) -> Exchange[Config]:
        saved = yield self._about_thread(config, "state", {"values": values, "as_node": as_node}, options)
        return {"configurable": saved["checkpoint"]}

    def _drawing(
        self, *, xray: int | bool = False, headers: Any = None, params: Any = None
    ) -> Exchange[Graph]:
        url, query = (
            f"/assistants/{quote(self.assistant_id, safe='')}/graph",
            {"xray": xray, **dict(params or {})},
        )
        return _wire.drawing((yield {"method": "GET", "url": url, "headers": headers, "params": query}))

    def _drive(self, exchange: Exchange[T]) -> T:
        try:
            request = next(exchange)
            while True:
                request = exchange.send(_wire.checked(self._http.request(**request)).json())
        except StopIteration as end:
            return end.value  # type: ignore[no-any-return]

    async def _adrive(self, exchange: Exchange[T]) -> T:
        async with self._async_http() as http:
            try:
                request = next(exchange)
                while True:
                    request = exchange.send(_wire.checked(await http.request(**request)).json())
            except StopIteration as end:
                return end.value  # type: ignore[no-any-return]

    @cached_property
    def _connection(self) -> dict[str, Any]:
        settings = {"timeout": httpx.Timeout(300, connect=10), "verify": httpx.create_ssl_context()}
        if self._url:
            return {**settings, "base_url": self._url, "headers": self._headers}
        theirs = (self.client or self.sync_client).http.client
        return {**settings, "base_url": theirs.base_url, "headers": theirs.headers}

    @cached_property
    def _http(self) -> httpx.Client:
        return self.sync_client.http.client if self.sync_client else httpx.Client(**self._connection)

    def _async_http(self) -> AbstractAsyncContextManager[httpx.AsyncClient]:
        """A new client each time, since one is bound to the loop that first used it."""
        return nullcontext(self.client.http.client) if self.client else httpx.AsyncClient(**self._connection)


def _thread_path(config: Config) -> str:
    if (thread_id := config.get("configurable", {}).get("thread_id")) is None:
        raise ValueError('Say which thread this is about, as in {"configurable": {"thread_id": "1"}}.')
    return f"/threads/{quote(str(thread_id), safe='')}"


def _post(url: str, body: dict[str, Any], headers: Any = None, params: Any = None) -> Request:
    content = _wire.encode({name: value for name, value in body.items() if value is not None})
    sent = {"Content-Type": "application/json", **(headers or {})}
    return {"method": "POST", "url": url, "content": content, "headers": sent, "params": params}
