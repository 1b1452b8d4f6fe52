"""PostgreSQL savers that keep no history, and the types of their connections."""

from __future__ import annotations

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any, TypeAlias

from rotonda.checkpoint._face import ledger_of
from rotonda.checkpoint.backend import Commit
from rotonda.checkpoint.postgres import BasePostgresSaver, PostgresSaver
from rotonda.checkpoint.postgres.aio import AsyncPostgresSaver

from psycopg import AsyncConnection, Connection  # isort: skip  (the savers name the extra if it is missing)
from psycopg_pool import AsyncConnectionPool, ConnectionPool  # isort: skip

Conn: TypeAlias = Connection[Any] | ConnectionPool[Any]
AsyncConn: TypeAlias = AsyncConnection[Any] | AsyncConnectionPool[Any]


class _Shallow(BasePostgresSaver):
    """Prunes a thread to its latest checkpoint, in the background, whenever a run or an edit lets go of it."""

    def __init__(self, conn: Any, pipe: Any = None, serde: Any = None, **options: Any) -> None:
        super().__init__(conn, pipe, serde, **options)
        self._here = threading.local()
        self._pruner = ThreadPoolExecutor(1, "rotonda-shallow", setattr, (self._here, "is_pruner", True))
        backend = ledger_of(self).backend
        commit = backend.commit

        def commit_and_prune(change: Commit) -> bool:
            is_stored = commit(change)
            lets_go = change.fields.get("holder", ...) is None
            if is_stored and lets_go and not hasattr(self._here, "is_pruner"):
                with suppress(RuntimeError):  # the interpreter is ending; the thread's next run prunes it
                    self._pruner.submit(self.prune, [change.thread_id])
            return is_stored

        backend.commit = commit_and_prune  # type: ignore[method-assign, assignment]

    def close(self) -> None:
        with suppress(RuntimeError):
            self._pruner.submit(int).result()  # it has one worker, so the pruning is done by then
        super().close()


class ShallowPostgresSaver(_Shallow, PostgresSaver):
    pass


class AsyncShallowPostgresSaver(_Shallow, AsyncPostgresSaver):
    pass
