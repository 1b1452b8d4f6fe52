"""The server's own writes to SQLite, which has one writer: all that gather during a commit share the next."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from rotonda import _sql
from rotonda.engine._async_driver import in_lanes
from rotonda.engine._pool import Lanes

T = TypeVar("T")

_LARGEST = 256  # writes in one commit, during which readers wait


class _Write(NamedTuple):
    work: Callable[[_sql.Run], Any]
    synced: bool
    ended: asyncio.Future[Any]


class GroupCommit:
    def __init__(self, db: _sql.Database) -> None:
        self._db = db
        self._lane = Lanes(1)
        self._waiting: list[_Write] = []
        self._committing: asyncio.Task[None] | None = None

    def write(self, work: Callable[[_sql.Run], T], synced: bool) -> asyncio.Future[T]:
        """`work` is undone by itself if it raises. Cancelling the future does not stop it."""
        loop = asyncio.get_running_loop()
        self._waiting.append(write := _Write(work, synced, loop.create_future()))
        if self._committing is None or self._committing.done():
            self._committing = loop.create_task(self._commit_waiting())
        return write.ended

    async def _commit_waiting(self) -> None:
        while self._waiting:
            group, self._waiting = self._waiting[:_LARGEST], self._waiting[_LARGEST:]
            await self._commit(group)

    async def _commit(self, group: list[_Write]) -> None:
        def commit() -> list[tuple[Any, Exception | None]]:
            synced = any(write.synced for write in group)
            return self._db.transact(lambda sql: [_apart(sql, write) for write in group], synced=synced)

        try:
            outcomes = await in_lanes(self._lane, commit)
        except Exception as error:
            outcomes = [(None, error)] * len(group)
        for write, (result, failure) in zip(group, outcomes, strict=True):
            if write.ended.done():
                continue
            if failure:
                write.ended.set_exception(failure)
            else:
                write.ended.set_result(result)


def _apart(sql: _sql.Run, write: _Write) -> tuple[Any, Exception | None]:
    sql("SAVEPOINT apart", ())
    try:
        outcome = write.work(sql), None
    except sqlite3.Error:  # such as a full disk, which ends the whole transaction
        raise
    except Exception as error:
        sql("ROLLBACK TO apart", ())
        outcome = None, error
    sql("RELEASE apart", ())
    return outcome
