"""Several tool calls of one node, side by side. Each has its own pauses, and one that finished stays done."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from contextvars import Context, copy_context
from functools import partial
from typing import Any, cast

from langchain_core.messages import ToolCall
from langchain_core.runnables import RunnableConfig

from rotonda._base.context import CURRENT_TASK
from rotonda.engine import _async_driver, _sync_driver
from rotonda.engine._answers import is_refused_answer
from rotonda.engine._children import RETURN
from rotonda.engine._jobs import Abandoned, Action, Job
from rotonda.engine._pool import Lanes
from rotonda.engine._task import Task
from rotonda.errors import GraphInterrupt, SerializationError

Start = Callable[[ToolCall, RunnableConfig], Job[Any]]

_CALL = "__call__"


class _Call:
    result: Any = None
    error: BaseException | None = None
    done = False

    def __init__(self, request: ToolCall, config: RunnableConfig, task: Task | None) -> None:
        self.request = request
        self.context: Context = copy_context()
        self.config = config
        self.slot = ""
        if task:
            self.context = task.branch(task.count("branches"), self.context)
            branch = cast(Task, self.context[CURRENT_TASK])
            self.config = cast(RunnableConfig, branch.claim(config))
            self.slot = f"{task.slot}{branch.scope}|tool"
            record = task.run.records.get(self.slot)
            if record and (kept := dict(record.writes or ())).get(_CALL) == request:
                self.result, self.done = kept[RETURN], True

    def job(self, start: Start) -> Job[None]:
        try:
            self.result = yield from start(self.request, self.config)
            self.done = True
        except Exception as error:
            self.error = error

    def receipt(self, task: Task) -> Task:
        """The finished call as a child task, which is how a run remembers it until its step is committed."""
        child = Task(task.run, task.node, self.slot, None)
        child.writes, child.done = [(_CALL, self.request), (RETURN, self.result)], True
        return child


def side_by_side(
    start: Start, requests: Sequence[ToolCall], config: RunnableConfig, task: Task | None
) -> Job[list[Any]]:
    """The calls' results, in order. All of them end before a failure or their pauses are raised."""
    shared = cast(RunnableConfig, {key: value for key, value in config.items() if key != "run_id"})
    calls = [_Call(request, shared if index else config, task) for index, request in enumerate(requests)]
    todo = [call for call in calls if not call.done]
    width = config.get("max_concurrency")
    yield Action(partial(_in_threads, start, width), partial(_on_loop, start, width)), todo, None

    errors = [call.error for call in todo if call.error is not None]
    if not errors:
        return [call.result for call in calls]
    finished = [call for call in todo if call.done]
    # What a tool pushed straight into the state is lost with this attempt, so then all must run again.
    if task and finished and not (task.trunk or task).pushed:
        with suppress(SerializationError):
            yield from task.run.record([call.receipt(task) for call in finished])
    if failures := [error for error in errors if not isinstance(error, GraphInterrupt)]:
        raise next((error for error in failures if is_refused_answer(task, error)), failures[0])
    raise GraphInterrupt(tuple(pause for error in errors for pause in error.args[0]))


def _in_threads(start: Start, width: int | None, calls: Sequence[_Call]) -> None:
    def work(call: _Call, ended: Future[None]) -> None:
        try:
            if lanes.closed:
                raise Abandoned
            ended.set_result(call.context.run(_sync_driver.drive, call.job(start)))
        except BaseException as error:
            ended.set_exception(error)

    lanes = Lanes(width)
    futures: list[Future[None]] = [Future() for _ in calls]
    try:
        for call, future in zip(calls, futures, strict=True):
            lanes.submit(partial(work, call, future))
        for future in futures:
            future.result()
    finally:
        lanes.closed = True


async def _on_loop(start: Start, width: int | None, calls: Sequence[_Call]) -> None:
    async def work(call: _Call) -> None:
        async with turns:
            await _async_driver.drive(call.job(start))

    turns = asyncio.Semaphore(width or len(calls))
    tasks = [call.context.run(asyncio.ensure_future, work(call)) for call in calls]
    # With return_exceptions, a cancelled gather waits until each of the calls has stopped.
    for outcome in await asyncio.gather(*tasks, return_exceptions=True):
        if outcome is not None:
            raise outcome
