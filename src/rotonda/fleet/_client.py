"""Starting runs on a fleet without a server."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Mapping
from typing import Any

from typing_extensions import Self

from rotonda.errors import ThreadBusyError, UnknownInterruptError
from rotonda.fleet._dispatcher import TemporalDispatcher
from rotonda.fleet._tables import require_postgres
from rotonda.fleet._workflows import TASK_QUEUE
from rotonda.remote._face import RemoteException, encode
from rotonda.server import Settings
from rotonda.server._runs import (
    Reach,
    Refusal,
    Run,
    RunCreate,
    Services,
    Where,
    accepting,
    assistants,
    default_assistant_id,
    from_environment,
    result_of,
    runs,
)
from rotonda.types import Command

_OPTIONS = (
    *("config", "context", "metadata", "multitask_strategy", "after_seconds", "checkpoint_id"),
    *("interrupt_before", "interrupt_after", "durability", "stream_mode", "stream_subgraphs"),
)


class Fleet:
    """Submits runs to a fleet's workers. Use it in `async with`; it needs no server, and no graph's code."""

    def __init__(
        self, *, temporal: str, db: str, task_queue: str = TASK_QUEUE, schema: str | None = None
    ) -> None:
        require_postgres(db)
        self._db, self._schema = db, schema
        self._dispatcher = TemporalDispatcher(temporal, task_queue)
        self._opened: Services | None = None

    async def __aenter__(self) -> Self:
        settings = Settings(**from_environment())
        services = await asyncio.to_thread(Services, {}, self._db, settings, schema=self._schema)
        services.dispatcher = self._dispatcher
        try:
            await self._dispatcher.start(services)
        except BaseException:
            services.close()
            raise
        self._opened = services
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._dispatcher.stop()
        self._services.close()
        self._opened = None

    async def submit(
        self, graph: str, input: Any, *, thread_id: str, idempotency_key: str | None = None, **options: Any
    ) -> str:
        """Store a run, and return its id. `input` is JSON or a `Command`, and `options` are a server run's.

        They are `config`, `context`, `metadata`, `multitask_strategy`, `after_seconds`, `checkpoint_id`,
        `interrupt_before`, `interrupt_after`, `durability`, `stream_mode` and `stream_subgraphs`.
        """
        if unknown := [name for name in options if name not in _OPTIONS]:
            raise TypeError(f"submit() takes no argument {unknown[0]!r}. It takes {', '.join(_OPTIONS)}.")
        if isinstance(input, Command):
            options["command"] = {"resume": input.resume, "update": input.update, "goto": input.goto}
        else:
            options["input"] = input
        body = json.loads(encode({**options, "assistant_id": graph}))
        try:
            return (await start_run(self._services, thread_id, body, idempotency_key)).run_id
        except Refusal as refusal:
            if refusal.status == 409:
                kind = ThreadBusyError if "has a run already" in str(refusal) else UnknownInterruptError
                raise kind(str(refusal)) from None
            raise (RuntimeError if refusal.status == 429 else ValueError)(str(refusal)) from None

    async def result(self, run_id: str) -> Any:
        """Wait for a run to end or pause, and return its state as JSON. Raises `RemoteException` if it failed."""
        values = json.loads(await result_of(self._services, await self._find(run_id)))
        if isinstance(values, dict) and "__error__" in values:
            raise RemoteException(values["__error__"])
        return values

    async def cancel(self, run_id: str) -> None:
        """Stop a run, unless it has ended, and wait for that. Its finished steps stay."""
        run = await self._find(run_id)
        await accepting.cancel(self._services, Where(run_id=run_id), "interrupt")
        await self._dispatcher.wait(run)

    @property
    def _services(self) -> Services:
        if self._opened is None:
            raise RuntimeError("This Fleet is not open. Write `async with Fleet(...) as fleet:`.")
        return self._opened

    async def _find(self, run_id: str) -> Run:
        if (run := await self._services.read(runs.get, run_id)) is None:
            raise LookupError(f"There is no run {run_id!r}.")
        return run


async def start_run(services: Services, thread_id: str, body: Mapping[str, Any], key: str | None) -> Run:
    """Accept a run of any graph that a worker or a server of this fleet has had."""
    if not (isinstance(thread_id, str) and 0 < len(thread_id) <= 256):
        raise ValueError(f"A thread_id is a text of 1 to 256 characters, not {thread_id!r:.80}.")
    given = RunCreate.model_validate({**body, "if_not_exists": "create"}).given()
    graph_id, graphs = given["assistant_id"], services.graphs
    if graph_id not in graphs and graph_id not in graphs.elsewhere:
        graphs.elsewhere.update(await services.read(assistants.distinct, "graph_id", Where()))
        if graph_id not in graphs.elsewhere:
            known = ", ".join(sorted(graphs.elsewhere)) or "none yet: start a worker"
            raise ValueError(f"This fleet has no graph {graph_id!r}. It has {known}.")
    given["assistant_id"] = default_assistant_id(graph_id)
    return await accepting.accept(services, accepting.Order(Reach(None, None), thread_id, given, key))
