"""What routes, dispatchers and workers share: the database, the graphs and the settings."""

from __future__ import annotations

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakValueDictionary

from rotonda import _sql
from rotonda._sql.sqlite import SqliteDatabase, job_for
from rotonda.checkpoint._face import ledger_of
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.engine.drivers.aio import in_lanes
from rotonda.engine.drivers.group_commit import write_in_group
from rotonda.engine.drivers.pool import Lanes
from rotonda.errors import StorageError
from rotonda.server._auth.policy import Policy
from rotonda.server._data.schema import TABLES
from rotonda.server._data.storage import database_of, open_at, store_beside
from rotonda.server._data.threads import all_threads, library_threads
from rotonda.server._data.vault import Vault
from rotonda.server._limits import Limits
from rotonda.server._runs.graphs import Graphs
from rotonda.server._runs.metrics import Metrics
from rotonda.server._settings import Settings

if TYPE_CHECKING:
    from rotonda.server._runs.dispatch import Dispatcher

T = TypeVar("T")
Location = str | os.PathLike[str] | BaseCheckpointSaver[Any]

log = logging.getLogger("rotonda.server")


class Services:
    """`db` is a SQLite path, a PostgreSQL URL, or a saver for either."""

    dispatcher: Dispatcher  # set by whoever puts the process together
    stopping = False  # no new work is taken
    transaction_preamble = ""  # a statement
    relays_webhooks = False  # a worker only stores them; a server checks each when it takes and sends it

    def __init__(
        self,
        graphs: Mapping[str, Any],
        db: Location,
        settings: Settings,
        store: Any = None,
        schema: str | None = None,
    ) -> None:
        self.settings = settings
        self.limits = Limits(settings.run_limits, graphs)
        self.vault = Vault(settings.encryption_keys, getattr(db, "serde", None))
        self.saver = open_at(db, schema, serde=self.vault.serde) if isinstance(db, str | os.PathLike) else db
        self.ledger = ledger_of(self.saver)
        self.db = database_of(self.saver)
        self.read_only = self.db.read_only
        # Its crash can then undo an unsynced write, with no restart here to make up for that.
        self.db_crashes_alone = not isinstance(self.db, SqliteDatabase)
        self.policy = Policy(settings, self.db.dialect)
        self._closers = [] if self.saver is db else [self.saver.close]
        if store is None and not self.read_only:
            store = store_beside(
                self.saver,
                self.db,
                index=settings.store_index,
                ttl=settings.store_ttl,
                serde=self.vault.serde,
            )
            self._closers.append(store.close)
        self.store = store
        self.graphs = Graphs(graphs, self.saver, store)
        # Set when this process accepts a run on a thread, for those who follow it.
        self.arrivals: WeakValueDictionary[str, asyncio.Event] = WeakValueDictionary()
        self._seen_shapes: set[str] = set()
        self.metrics = Metrics()
        self._has_tables = self.db.ensure(TABLES)
        self.threads = all_threads if self._has_tables else library_threads
        self.learn_secret_keys()
        self._lanes = Lanes(16)  # of its own, so that nodes that block can never use them up

    def query(self, text: str, values: Sequence[Any]) -> list[_sql.Row]:
        """One statement that reads. Server tables that a read-only database lacks count as empty."""
        if self._has_tables or "@server_" not in text:
            return self.db.query(text, values)
        return [(0,)] if text.startswith("SELECT count") else []

    def learn_secret_keys(self) -> None:
        """For a graph that is not served here, only its stored shapes tell what to mask."""
        for (digest,) in self.db.query("SELECT digest FROM @shapes", ()):
            if digest not in self._seen_shapes:
                shape = self.ledger.shape(digest) or {}
                if shape.get("name") not in self.graphs:
                    self.graphs.add_secret_keys(shape.get("secret", ()))
                self._seen_shapes.add(digest)

    async def call(self, work: Callable[..., T], *arguments: Any) -> T:
        """Something that blocks."""
        return await in_lanes(self._lanes, partial(work, *arguments))

    async def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Call `work(sql, *arguments)`, where `sql` runs statements that change nothing."""
        return await self.call(work, self.query, *arguments)

    async def write(self, work: Callable[[_sql.Run], T], *, synced: bool = True) -> T:
        """Call `work(sql)` in one transaction."""
        if isinstance(self.db, SqliteDatabase):
            job = job_for(work, synced)
            await write_in_group(self.db.commit_together, job, job)
            result: T = job.result
            return result

        def whole(sql: _sql.Run) -> T:
            if self.transaction_preamble:
                sql(self.transaction_preamble, ())
            return work(sql)

        return await self.call(lambda: self.db.transact(whole, synced=synced))

    async def persist(self, work: Callable[[], Awaitable[T]]) -> T:
        """Try until the database is back, or this process stops."""
        pause = 0.1
        while True:
            try:
                return await work()
            except StorageError as error:
                if self.stopping:
                    raise
                log.warning("%s Trying again in %g s.", error, pause)
                await asyncio.sleep(pause)
                pause = min(pause * 2, 30)

    def close(self) -> None:
        for close in self._closers:
            close()
