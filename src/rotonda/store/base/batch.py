"""A base for a store of your own over an async client."""

from __future__ import annotations

import asyncio
from collections.abc import Iterable
from typing import Any

from rotonda.store.base import BaseStore, Op, PutOp, Result

__all__ = ["AsyncBatchedBaseStore"]


class AsyncBatchedBaseStore(BaseStore):
    """Implement `abatch` alone, and make the store on the event loop that its client uses.

    Calls that wait at the same time become one batch. Sync calls work from other threads.
    """

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._task: asyncio.Task[None] | None = None
        self._waiting: list[tuple[Op, asyncio.Future[Any]]] = []

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        if self._is_on_its_loop():
            raise asyncio.InvalidStateError(
                f"A sync call of {type(self).__name__} on its own event loop would wait for ever. "
                "Await the async method instead, as in `await store.aget(...)`."
            )
        return asyncio.run_coroutine_threadsafe(self.abatch(ops), self._loop).result()

    def _is_on_its_loop(self) -> bool:
        try:
            return asyncio.get_running_loop() is self._loop
        except RuntimeError:
            return False

    async def _await_one_op(self, op: Op) -> Any:
        if not self._is_on_its_loop():
            return await asyncio.wrap_future(
                asyncio.run_coroutine_threadsafe(self._await_one_op(op), self._loop)
            )
        self._waiting.append((op, reply := self._loop.create_future()))
        if self._task is None or self._task.done():
            self._task = self._loop.create_task(self._serve())
        return await reply

    async def _serve(self) -> None:
        while self._waiting:
            taken, self._waiting = self._waiting, []
            # A database may refuse to write one row twice in a statement, so the last put of an item stands for all.
            ops: dict[Any, Op] = {}
            replies: dict[Any, list[asyncio.Future[Any]]] = {}
            for op, reply in taken:
                if not reply.cancelled():
                    place = (op.namespace, op.key) if isinstance(op, PutOp) else reply
                    ops[place] = op
                    replies.setdefault(place, []).append(reply)
            try:
                results = await self.abatch([*ops.values()]) if ops else []
                for place, result in zip(ops, results, strict=True):
                    for reply in replies[place]:
                        if not reply.done():
                            reply.set_result(result)
            except Exception as error:
                for _, reply in taken:
                    if not reply.done():
                        reply.set_exception(error)
            except asyncio.CancelledError:
                for _, reply in taken + self._waiting:
                    reply.cancel()
                raise
