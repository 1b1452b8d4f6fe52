"""Where PostgreSQL connections come from."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable, Hashable
from contextlib import suppress
from functools import cached_property
from queue import Empty, SimpleQueue
from typing import Any, TypeAlias

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.pq import TransactionStatus

from rotonda._base.waiting import finish
from rotonda._sql.postgres_waits import lift_limit, limit_silence

Connection: TypeAlias = psycopg.Connection[Any]
Settings: TypeAlias = list[tuple[str, str]]

Session: TypeAlias = tuple[int, Any]  # a server's process id, and when that process began

WAIT_SECONDS = 30.0  # for a free connection

# Without these, a server that vanished is noticed only after hours, and may yet be sent what was given up.
_DEFAULTS = {
    "connect_timeout": 10,
    "keepalives_idle": 30,
    "keepalives_interval": 5,
    "keepalives_count": 3,
    "tcp_user_timeout": 10_000,
}
_ONLY_WHEN_ASKED = 2**62  # uses of a statement before psycopg prepares it by itself
PYTHON_ONLY = ("autocommit", "prepare_threshold", "row_factory", "cursor_factory", "context")
_SESSION_SETTINGS = b"""
    SELECT name, setting FROM pg_settings WHERE source = 'session' AND name NOT LIKE 'transaction%'
    UNION ALL SELECT 'role', current_setting('role') WHERE current_setting('role') <> 'none'"""
_BEGIN_SESSION = """
    SELECT pid, backend_start, set_config('default_transaction_isolation', 'read committed', false)
    FROM pg_stat_get_activity(pg_backend_pid())"""
_END_SESSION = "SELECT pg_terminate_backend(pid) FROM pg_stat_get_activity(%s) WHERE backend_start = %s"


class OwnConnection(psycopg.Connection[Any]):
    session: Session | None = None  # unknown behind a pooler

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
    settings = _result(_configured_settings(source)) if getattr(source, "_configure", None) else []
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
        self._abandoned: set[Session] = set()
        self._free = _tickets(size)
        self._pid = os.getpid()
        weakref.finalize(self, _close_all, self._idle, self._pid).atexit = False

    def take(self, patience: float, primary: bool) -> Connection:
        """A connection that may be silent for `patience` seconds. A new one must lead to a `primary`."""
        if self._pid != os.getpid():  # the parent's sockets are not ours to use or to close
            self._idle, self._free, self._pid = [], _tickets(self._size), os.getpid()
        try:
            self._free.get(timeout=WAIT_SECONDS)
        except Empty:
            raise psycopg.OperationalError(f"all {self._size} connections of the pool stayed busy") from None
        connection = None
        try:
            with suppress(IndexError):
                connection = self._idle.pop()
            is_new = connection is None
            connection = connection or self._connect(primary)
            limit_silence(connection, patience)
            if is_new:
                self._prepare(connection)
            if self._abandoned:
                self._end_abandoned(connection)
            return connection
        except BaseException:
            if connection:
                lift_limit(connection)
                connection.close()
            self._free.put(None)
            raise

    def give_back(self, connection: Connection, keep: bool) -> None:
        try:
            if _made_idle(connection, keep):
                self._idle.append(connection)
                return
            if keep and (session := getattr(connection, "session", None)):
                self._abandoned.add(session)
            self.close()  # what ended this connection has probably ended the others
        finally:
            self._free.put(None)

    def close(self) -> None:
        _close_all(self._idle, self._pid)

    def _connect(self, primary: bool) -> Connection:
        wanted = {"target_session_attrs": "primary"} if primary else {}
        parts: dict[str, Any] = {**_DEFAULTS, **wanted, **conninfo_to_dict(self._conninfo())}
        parts["client_encoding"] = "utf8"
        return OwnConnection.connect(autocommit=True, prepare_threshold=None, **parts)

    def _prepare(self, connection: Any) -> None:
        for setting in self._settings:
            connection.execute("SELECT set_config(%s, %s, false)", setting)
        # A pooler makes up the process id that it tells its clients, and may move them between sessions.
        if connection.execute("SELECT pg_backend_pid()").fetchone() == (connection.info.backend_pid,):
            connection.prepare_threshold = _ONLY_WHEN_ASKED
            connection.session = connection.execute(_BEGIN_SESSION).fetchone()[:2]

    def _end_abandoned(self, connection: Connection) -> None:
        """Such a session may hold locks, or get its statement late and then undo a newer write."""
        for session in self._abandoned.copy():
            with suppress(psycopg.errors.InsufficientPrivilege):
                connection.execute(_END_SESSION, session)
            self._abandoned.discard(session)


class BorrowedPool(Pool):
    """The user's pool, whose connections go back as they came. A forked child connects by itself."""

    def __init__(self, theirs: Any, size: int) -> None:
        super().__init__(lambda: _conninfo_of(theirs), size)
        self._theirs = theirs
        self._their_pid = os.getpid()
        self._lent: dict[Connection, tuple[bool, int | None]] = {}
        if getattr(theirs, "_configure", None):  # it may choose another schema
            self.identity = (self.identity, id(theirs))

    def take(self, patience: float, primary: bool) -> Connection:
        if self._their_pid != os.getpid():
            return super().take(patience, primary)
        connection: Connection = self._theirs.getconn()
        self._lent[connection] = connection.autocommit, connection.prepare_threshold
        connection.autocommit, connection.prepare_threshold = True, None
        limit_silence(connection, patience)
        return connection

    def give_back(self, connection: Connection, keep: bool) -> None:
        if connection not in self._lent:
            super().give_back(connection, keep)
            return
        habits = self._lent.pop(connection)
        if alive := _made_idle(connection, keep):
            connection.autocommit, connection.prepare_threshold = habits
        self._theirs.putconn(connection)
        if not alive:
            self._replace_idle()

    def _replace_idle(self) -> None:
        """The pool's own check would wait for ever on a silent connection, and pass one to a standby."""
        with suppress(psycopg.Error):
            for _ in range(self._theirs.get_stats()["pool_available"]):
                other = self._theirs.getconn(timeout=0.1)
                other.pgconn.finish()
                self._theirs.putconn(other)


def _tickets(count: int) -> SimpleQueue[None]:
    """A semaphore that costs less than the standard one, and that a finalizer may use at any point."""
    tickets: SimpleQueue[None] = SimpleQueue()
    for _ in range(count):
        tickets.put(None)
    return tickets


def _made_idle(connection: Connection, keep: bool) -> bool:
    if connection.pgconn.transaction_status in (TransactionStatus.INTRANS, TransactionStatus.INERROR):
        with suppress(psycopg.Error):
            connection.rollback()
    lift_limit(connection)
    if not keep or connection.pgconn.transaction_status != TransactionStatus.IDLE:
        connection.pgconn.finish()
    return not connection.closed


def _close_all(idle: list[Connection], owner: int) -> None:
    with suppress(IndexError):
        while owner == os.getpid():
            idle.pop().close()


def _conninfo_of(pool: Any) -> str:
    """Asked anew for each connection, since a pool may compute short-lived credentials."""
    conninfo, options = (_result(part()) if callable(part) else part for part in (pool.conninfo, pool.kwargs))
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


def _result(value: Any) -> Any:
    """Of what may be a coroutine."""
    return finish(value) if inspect.iscoroutine(value) else value
