"""Where PostgreSQL connections come from."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from queue import SimpleQueue
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus

Connection: TypeAlias = psycopg.Connection[Any]
Settings: TypeAlias = list[tuple[str, str]]

# Without these, a server that vanished is noticed only after hours.
_DEFAULTS = {"connect_timeout": 10, "keepalives_idle": 30, "keepalives_interval": 5, "keepalives_count": 3}
_ONLY_WHEN_ASKED = 2**62  # uses of a statement before psycopg prepares it by itself
PYTHON_ONLY = ("autocommit", "prepare_threshold", "row_factory", "cursor_factory", "context")
_SESSION_SETTINGS = b"""
    SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'
    UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'"""


class OwnConnection(psycopg.Connection[Any]):
    @cached_property
    def kept_cursor(self) -> psycopg.Cursor[Any]:
        """Given the same statement again, a cursor need not work out anew how to send its parameters."""
        return self.cursor()


def pool_for(source: Any, size: int) -> Pool:
    """A sync pool is borrowed from. Anything else says how to connect, and is then left alone.

    A lone connection could not be replaced after a restart, nor commit while its owner has a transaction
    open, and an async one could serve no sync caller.
    """
    if size < 1:
        raise ValueError(f"pool_size must be at least 1, got {size!r}.")
    if isinstance(source, str):
        return Pool(lambda: source, size)
    if isinstance(source, psycopg.BaseConnection):
        conninfo = _conninfo_like(source)
        return Pool(lambda: conninfo, size, _settings_of(source))
    if not hasattr(source, "getconn"):
        raise TypeError(f"Expected a URL, or a psycopg 3 connection or pool, got {type(source).__name__}.")
    if not inspect.iscoroutinefunction(source.getconn):
        return BorrowedPool(source, size)
    settings = _finish(_configured_settings(source)) if getattr(source, "_configure", None) else []
    return Pool(lambda: _conninfo_of(source), min(size, source.max_size), settings)


class Pool:
    """Connects in the caller's thread, so that a wrong password is an error at once and not a timeout."""

    def __init__(self, conninfo: Callable[[], str], size: int, settings: Settings | None = None) -> None:
        try:
            parts = conninfo_to_dict(conninfo())
        except psycopg.ProgrammingError:  # its message may quote the password
            raise ValueError("This is no PostgreSQL URL. Write postgresql://user@host:5432/name.") from None
        host = str(parts.get("host", "localhost")).partition(",")[0]
        self.address = f"{host}:{parts.get('port', 5432)}/{parts.get('dbname', '')}"
        self._settings = settings or []
        self.identity: Hashable = (self.address, parts.get("user"), parts.get("options"), *self._settings)
        self._conninfo = conninfo
        self._size = size
        self._idle: list[Connection] = []
        self._free = _tickets(size)
        self._pid = os.getpid()
        weakref.finalize(self, _close_all, self._idle, self._pid).atexit = False

    def take(self) -> Connection:
        if self._pid != os.getpid():  # the parent's sockets are not ours to use or to close
            self._idle, self._free, self._pid = [], _tickets(self._size), os.getpid()
        self._free.get()
        try:
            try:
                return self._idle.pop()
            except IndexError:
                pass
            return self._connect()
        except BaseException:
            self._free.put(None)
            raise

    def give_back(self, connection: Connection) -> None:
        try:
            if _made_idle(connection):
                self._idle.append(connection)
            else:
                self.close()  # what ended this connection has probably ended the others
        finally:
            self._free.put(None)

    def close(self) -> None:
        _close_all(self._idle, self._pid)

    def _connect(self) -> Connection:
        parts: dict[str, Any] = {**_DEFAULTS, **conninfo_to_dict(self._conninfo()), "client_encoding": "utf8"}
        connection = OwnConnection.connect(autocommit=True, prepare_threshold=None, **parts)
        for setting in self._settings:
            connection.execute("SELECT set_config(%s, %s, false)", setting)
        # A pooler makes up the process id that it tells its clients, and may move them between sessions.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold = _ONLY_WHEN_ASKED
        return connection


class BorrowedPool(Pool):
    """The user's pool, whose connections go back as they came. A forked child connects by itself."""

    def __init__(self, theirs: Any, size: int) -> None:
        super().__init__(lambda: _conninfo_of(theirs), size)
        self._theirs = theirs
        self._their_pid = os.getpid()
        self._lent: dict[Connection, tuple[bool, int | None]] = {}
        if getattr(theirs, "_configure", None):  # it may choose another schema
            self.identity = (self.identity, id(theirs))

    def take(self) -> Connection:
        if self._their_pid != os.getpid():
            return super().take()
        connection: Connection = self._theirs.getconn()
        self._lent[connection] = connection.autocommit, connection.prepare_threshold
        connection.autocommit, connection.prepare_threshold = True, None
        return connection

    def give_back(self, connection: Connection) -> None:
        if connection not in self._lent:
            super().give_back(connection)
            return
        habits = self._lent.pop(connection)
        if alive := _made_idle(connection):
            connection.autocommit, connection.prepare_threshold = habits
        self._theirs.putconn(connection)
        if not alive:
            self._theirs.check()


def _tickets(count: int) -> SimpleQueue[None]:
    """A semaphore that costs less than the standard one, and that a finalizer may use at any point."""
    tickets: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        tickets.put(None)
    return tickets


def _made_idle(connection: Connection) -> bool:
    if connection.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
        with suppress(psycopg.Error):
            connection.rollback()
    if connection.pgconn.transaction_status != TransactionStatus.IDLE:
        connection.close()
    return not connection.closed


def _close_all(idle: list[Connection], owner: int) -> None:
    with suppress(IndexError):
        while owner == os.getpid():
            idle.pop().close()


def _conninfo_of(pool: Any) -> str:
    """Asked anew for each connection, since a pool may compute short-lived credentials."""
    conninfo, options = (_finish(part()) if callable(part) else part for part in (pool.conninfo, pool.kwargs))
    return make_conninfo(conninfo or "", **{k: v for k, v in (options or {}).items() if k not in PYTHON_ONLY})


def _conninfo_like(connection: psycopg.BaseConnection[Any]) -> str:
    parts = conninfo_to_dict(connection.info.dsn, password=connection.info.password or None)
    host, address = parts.get("host"), parts.get("hostaddr")
    if host and address and host != address:  # after a failover, the name leads to another address
        parts.update(host=f"{host},{host}", hostaddr=f"{address},")
    return make_conninfo("", **parts)


def _settings_of(connection: psycopg.BaseConnection[Any]) -> Settings:
    """What was SET in this session, such as the search path."""
    raw = connection.pgconn
    usable = raw.transaction_status in (TransactionStatus.IDLE, TransactionStatus.INTRANS)
    if not usable or raw.pipeline_status:
        return []
    rows = raw.exec_(_SESSION_SETTINGS)

    def text(row: int, column: int) -> str:
        return (rows.get_value(row, column) or b"").decode(connection.info.encoding)

    return [(text(row, 0), text(row, 1)) for row in range(rows.ntuples)]


async def _configured_settings(pool: Any) -> Settings:
    async with await psycopg.AsyncConnection.connect(_conninfo_of(pool), autocommit=True) as connection:
        await pool._configure(connection)
        return _settings_of(connection)


def _finish(value: Any) -> Any:
    """The result of what may be a coroutine, whether or not this thread is running an event loop."""
    if not inspect.iscoroutine(value):
        return value
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as worker:
        return worker.submit(asyncio.run, value).result()
