"""The server's own writes to SQLite, which has one writer: all that gather during a commit share the next."""

from __future__ import annotations

import asyncio
import sqlite3
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

from rotonda import _sql
from rotonda.engine.drivers.aio import in_lanes
from rotonda.engine.drivers.pool import Lanes
from rotonda.errors import StorageError

T = TypeVar("T")
_Outcome = tuple[Any, Exception | None]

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
        """`work` may be called twice, and is undone by itself if it raises. A cancel does not stop it."""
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
        try:
            outcomes = await in_lanes(self._lane, lambda: self._transact(group))
        except Exception as error:
            outcomes = [(None, error)] * len(group)
        for write, (result, failure) in zip(group, outcomes, strict=True):
            if write.ended.done():
                continue
            if failure:
                write.ended.set_exception(failure)
            else:
                write.ended.set_result(result)

    def _transact(self, group: list[_Write]) -> list[_Outcome]:
        """Few writes raise, so savepoints are set only on a second try."""
        synced = any(write.synced for write in group)
        try:
            return self._db.transact(lambda sql: [(write.work(sql), None) for write in group], synced=synced)
        except Exception as error:
            if len(group) == 1 or type(error) is StorageError:
                raise
        return self._db.transact(lambda sql: [_apart(sql, write) for write in group], synced=synced)


def _apart(sql: _sql.Run, write: _Write) -> _Outcome:
    sql("SAVEPOINT apart", ())
    try:
        outcome: _Outcome = write.work(sql), None
    except sqlite3.Error:  # such as a full disk, which ends the whole transaction
        raise
    except Exception as error:
        sql("ROLLBACK TO apart", ())
        outcome = None, error
    sql("RELEASE apart", ())
    return outcome
