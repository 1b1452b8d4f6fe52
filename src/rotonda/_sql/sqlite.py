"""SQLite: one connection, shared commits, fair waiting."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from functools import lru_cache, partial
from typing import Any

from rotonda._sql.database import Database, Guard, Result, Row, Run, Statement
from rotonda._sql.sqlite_files import (
    connect,
    copy_of,
    explain,
    file_of,
    is_busy,
    own_transaction,
    works_in_any_thread,
)
from rotonda.errors import StorageError

BUSY_SECONDS = 60.0
OWN_TRANSACTION_SECONDS = 5.0  # another thread may end it, but if it is the caller's, waiting is in vain
_WAL_BYTES = 4 << 20  # beyond this the WAL is emptied into the file, and shrinks again

_files: weakref.WeakSet[SqliteDatabase] = weakref.WeakSet()
_in_memory: weakref.WeakValueDictionary[int, SqliteDatabase] = weakref.WeakValueDictionary()


def open_sqlite(source: Any, *, read_only: bool = False) -> SqliteDatabase:
    """The database at a path, or the one behind a sqlite3 or aiosqlite connection.

    A connection to a file only tells where the file is. Rotonda opens its own, so that the connection's
    settings, and the thread that it is bound to, do not matter.
    """
    if isinstance(source, str | os.PathLike):
        path = os.fsdecode(source)
        return SqliteDatabase(None if path in (":memory:", "") else path, read_only=read_only)
    theirs = source if isinstance(source, sqlite3.Connection) else None
    if file := file_of(source):
        return SqliteDatabase(file, read_only=read_only, neighbour=theirs)
    if read_only:
        raise ValueError("read_only=True needs a database file, and this connection has none.")
    return _behind_memory_connection(source, theirs)


def _behind_memory_connection(source: Any, theirs: sqlite3.Connection | None) -> SqliteDatabase:
    """One object for each connection, so that a saver and a store on it share a lock."""
    always_in_transaction = getattr(theirs, "autocommit", None) is False
    if theirs is None or (works_in_any_thread(theirs) and not always_in_transaction):
        if (database := _in_memory.get(id(source))) is None:
            database = _in_memory[id(source)] = SqliteDatabase(None, connection=theirs)
            database.source = source  # keeps its id from being used again
        return database
    # Runs write from several threads, so a copy stands in. The connection keeps the copy alive.
    with suppress(sqlite3.OperationalError):
        cursor = theirs.cursor()
        cursor.row_factory = None
        return _in_memory[cursor.execute("SELECT rotonda_copy()").fetchone()[0]]
    copy = SqliteDatabase(None)
    copy_of(theirs, copy.connection())
    theirs.create_function("rotonda_copy", 0, lambda: id(copy))
    _in_memory[id(copy)] = copy
    return copy


@lru_cache(maxsize=512)
def _translate(sql: str) -> str:
    if "RETURNING" in sql and sqlite3.sqlite_version_info < (3, 35):
        raise StorageError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and the server and a store's sweep need 3.35. "
            "Use a Python with a newer one, or PostgreSQL."
        )
    return sql.replace("@", "rotonda_")


def _beside(cursor: sqlite3.Cursor) -> sqlite3.Cursor:
    other = cursor.connection.cursor()
    other.row_factory = None
    return other


def _write(statements: Sequence[Statement], guard: Guard | None, cursor: sqlite3.Cursor) -> bool:
    if guard and not cursor.execute(_translate(guard[0]), guard[1]).rowcount:
        return False
    for sql, rows in statements:
        cursor.executemany(_translate(sql), rows)
    return True


class Job:
    """A transaction's work, waiting for whichever thread commits next."""

    __slots__ = ("done", "error", "result", "synced", "work")
    result: Any

    def __init__(self, work: Callable[[sqlite3.Cursor], Any], synced: bool) -> None:
        self.work = work
        self.synced = synced
        self.done = False
        self.error: Exception | None = None


def job_for(work: Callable[[Run], Any], synced: bool) -> Job:
    def on(cursor: sqlite3.Cursor) -> Any:
        return work(lambda sql, parameters: cursor.execute(_translate(sql), parameters).fetchall())

    return Job(on, synced)


class SqliteDatabase(Database):
    dialect = "sqlite"
    find = "instr"
    source: Any = None

    def __init__(
        self,
        path: str | None,
        *,
        read_only: bool = False,
        connection: sqlite3.Connection | None = None,
        neighbour: sqlite3.Connection | None = None,
    ) -> None:
        super().__init__(read_only=read_only)
        if path is not None and not path.startswith("file:"):
            path = os.path.realpath(os.path.expanduser(path))
        self.path = path
        self.name = f"The SQLite database {path or ':memory:'!r}"
        self.identity = ("sqlite", path) if path else object()
        self._connection = connection
        self._neighbour = neighbour  # the user's connection to the same file
        self._cursor: sqlite3.Cursor | None = None
        self._closer: Callable[[], object] | None = None
        self._synced = True
        self._wal = ""  # the path of the WAL, if the file has one
        self._lock = threading.RLock()
        self._in_use = False  # by the thread that has the lock
        self._waiting: list[list[Job]] = []  # the jobs of each thread
        if path:
            _files.add(self)
            if read_only:
                self.connection()  # a mistyped path is refused at once

    def connection(self) -> sqlite3.Connection:
        """The connection in use, opened if need be."""
        with self._lock:
            try:
                return (self._cursor or self._open()).connection
            except sqlite3.Error as error:
                raise self._failure(error) from error

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        with self._lock:
            nested, self._in_use = self._in_use, True
            try:
                cursor = self._cursor or self._open()
                return self._patiently(_beside(cursor) if nested else cursor, _translate(sql), parameters)
            except sqlite3.Error as error:
                raise self._failure(error) from error
            finally:
                self._in_use = nested

    def transact(
        self, work: Callable[[Run], Result], *, synced: bool = True, repeatable: bool = False
    ) -> Result:
        result: Result = self._result_of(job_for(work, synced))
        return result

    def write(
        self,
        statements: Sequence[Statement],
        *,
        guard: Guard | None = None,
        synced: bool = True,
        applied: Callable[[], bool] | None = None,  # here the outcome of a commit is always known
    ) -> bool:
        return bool(self._result_of(Job(partial(_write, statements, guard), synced)))

    def write_all(self, writes: Sequence[tuple[Sequence[Statement], Guard, bool]]) -> list[bool | Exception]:
        """Several `write`s in one commit. Each gives its result or its error."""
        jobs = [Job(partial(_write, statements, guard), synced) for statements, guard, synced in writes]
        errors = self.commit_together(jobs) if jobs else {}
        return [errors.get(job) or job.result for job in jobs]

    def commit_together(self, jobs: list[Job]) -> dict[Job, Exception]:
        """Returns the error of each job that failed, which is undone by itself."""
        if self.read_only:
            return dict.fromkeys(jobs, self._refuse_write())
        self._submit(jobs)
        return {job: self._error_of(job.error) for job in jobs if job.error}

    def has_table(self, name: str) -> bool:
        return bool(self.query("SELECT 1 FROM sqlite_master WHERE type = 'table' AND name = ?", (name,)))

    def close(self) -> None:
        with self._lock:
            if self.path and self._closer:  # closing a database in memory would destroy it
                self._closer()
                self._connection = self._cursor = self._closer = None
                self._ensured.clear()
                self._readable.clear()

    def scrub(self) -> None:
        """secure_delete would not do: moving rows between pages has left copies in pages still in use."""
        if not self.path:
            return
        with self._lock:
            self.query("VACUUM")
            deadline = time.monotonic() + BUSY_SECONDS
            while not self._truncate_wal():
                if time.monotonic() > deadline:
                    raise StorageError(
                        f"{self.name} still has deleted data in its WAL, because another connection keeps a "
                        "transaction open. End that transaction, and try again.",
                        transient=True,
                    )
                time.sleep(0.005)

    def _truncate_wal(self) -> bool:
        """This holds the write lock, as `_empty_wal` does, if it is allowed to wait for it."""
        self.query(f"PRAGMA busy_timeout = {min(BUSY_SECONDS, 1) * 1000:.0f}")
        try:
            return not self.query("PRAGMA wal_checkpoint(TRUNCATE)")[0][0]
        finally:
            self.query("PRAGMA busy_timeout = 0")

    def _empty_wal(self, cursor: sqlite3.Cursor) -> None:
        """In place of SQLite's own checkpoints, which run beside other writers.

        Before SQLite 3.51.3, a writer that restarts the WAL as a checkpoint begins can corrupt the file (the
        "WAL-reset bug"). So a second connection keeps writers out meanwhile.
        """
        try:
            if os.stat(self._wal).st_size <= _WAL_BYTES:
                return
        except OSError:
            return
        with closing(connect(self.path, read_only=False)) as guard:
            self._patiently(guard.cursor(), "BEGIN IMMEDIATE")
            with suppress(sqlite3.OperationalError):  # the WAL keeps it all until the next try
                cursor.execute("PRAGMA wal_checkpoint(PASSIVE)").fetchall()

    def _definition(self, sql: str) -> str:
        return sql.replace("BYTEA", "BLOB")

    def _open(self) -> sqlite3.Cursor:
        if self._connection is None:
            self._connection = connect(self.path, self.read_only)
            self._closer = weakref.finalize(self, self._connection.close)
            self._closer.atexit = False  # other exit handlers may still have something to save
        cursor = self._connection.cursor()
        cursor.row_factory = None
        if self.path and not self.read_only:
            # On macOS, a plain sync stops at the drive's cache.
            self._patiently(cursor, "PRAGMA fullfsync = ON")
            self._patiently(cursor, "PRAGMA wal_autocheckpoint = 0")
            if self._enter_wal(cursor):
                self._wal = os.fsdecode(self._patiently(cursor, "PRAGMA database_list")[0][2]) + "-wal"
            self._patiently(cursor, "PRAGMA synchronous = FULL")
            self._patiently(cursor, f"PRAGMA journal_size_limit = {_WAL_BYTES}")
            self._synced = True
        self._cursor = cursor
        return cursor

    def _enter_wal(self, cursor: sqlite3.Cursor) -> bool:
        try:
            return self._patiently(cursor, "PRAGMA journal_mode = WAL") == [("wal",)]
        except sqlite3.OperationalError as error:
            if "readonly" in str(error):  # such a file can still be read
                return False
            raise

    def _result_of(self, job: Job) -> Any:
        if errors := self.commit_together([job]):
            raise errors.pop(job)
        return job.result

    def _error_of(self, error: Exception) -> Exception:
        if not isinstance(error, sqlite3.Error):
            return error
        failure = self._failure(error)
        failure.__cause__ = error
        return failure

    def _submit(self, jobs: list[Job]) -> None:
        """Whoever gets the lock commits for all who are waiting, so that they share one sync."""
        self._waiting.append(jobs)
        try:
            with self._lock:
                if self._in_use:
                    for job in jobs:
                        self._slip_in(job)
                elif not jobs[-1].done:
                    try:
                        self._in_use = True
                        self._commit([job for some in self._waiting.copy() for job in some if not job.done])
                    finally:
                        self._in_use = False
        finally:
            self._waiting.remove(jobs)

    def _slip_in(self, job: Job) -> None:
        """A finalizer, such as a dropped stream's, may write while its own thread is amid a transaction."""
        job.done = True
        try:
            self._run_apart(_beside(self._cursor or self._open()), job)
        except sqlite3.Error as error:
            job.error = error

    def _commit(self, jobs: list[Job]) -> None:
        cursor = None  # until any transaction that is open is ours
        try:
            cursor = self._cursor_at_rest()
            if self._wal:
                self._empty_wal(cursor)
            synced = jobs[0].synced or any(job.synced for job in jobs)
            if synced != self._synced and self._wal:
                self._synced = False  # stays safe if this is cut short
                cursor.execute("PRAGMA synchronous = FULL" if synced else "PRAGMA synchronous = NORMAL")
                self._synced = synced
            self._patiently(cursor, "BEGIN IMMEDIATE")
            if len(jobs) == 1:
                jobs[0].result = jobs[0].work(cursor)
            else:
                for job in jobs:
                    self._run_apart(cursor, job)
            self._patiently(cursor, "COMMIT")
        except BaseException as error:
            # If BEGIN was refused, another thread has just begun the user's transaction.
            if cursor and "within a transaction" not in str(error):
                with suppress(sqlite3.Error):
                    cursor.execute("ROLLBACK")
            if not isinstance(error, Exception):
                raise  # Ctrl-C is for this thread; the others then commit for themselves
            for job in jobs:
                job.error = error
        for job in jobs:
            job.done = True

    def _cursor_at_rest(self) -> sqlite3.Cursor:
        """A connection that is shared, or that the user took from the saver, may be amid the user's transaction."""
        cursor, deadline = self._cursor or self._open(), None
        while cursor.connection.in_transaction:
            deadline = deadline or time.monotonic() + OWN_TRANSACTION_SECONDS
            if time.monotonic() > deadline:
                raise own_transaction(self.name)
            time.sleep(0.001)
        return cursor

    @staticmethod
    def _run_apart(cursor: sqlite3.Cursor, job: Job) -> None:
        cursor.execute("SAVEPOINT job")
        try:
            job.result, job.error = job.work(cursor), None
        except Exception as error:
            if not cursor.connection.in_transaction:  # a full disk ends the whole transaction
                raise
            job.error = error
            cursor.execute("ROLLBACK TO job")
        cursor.execute("RELEASE job")

    def _patiently(self, cursor: sqlite3.Cursor, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """SQLite's own waiting backs off ever further, which lets a busy process starve the others."""
        began = own_since = None
        while True:
            try:
                return cursor.execute(sql, parameters).fetchall()
            except sqlite3.OperationalError as error:
                now = time.monotonic()
                began = began or now
                if not is_busy(error) or now > began + BUSY_SECONDS:
                    raise
                own_since = (own_since or now) if self._is_neighbour_busy() else None
                if own_since and now > own_since + OWN_TRANSACTION_SECONDS:
                    raise own_transaction(self.name) from error
            time.sleep(0.0002 + os.urandom(1)[0] / 256_000)

    def _is_neighbour_busy(self) -> bool:
        with suppress(sqlite3.Error):  # it may be closed
            return bool(self._neighbour and self._neighbour.in_transaction)
        return False

    def _failure(self, error: sqlite3.Error) -> StorageError:
        return explain(error, self.name, self.path, self.read_only)


# SQLite's file locks do not survive a fork, so no connection may be open during one.
_forking: list[SqliteDatabase] = []
_fork_lock = threading.Lock()


def _before_fork() -> None:
    _fork_lock.acquire()
    _forking.extend(_files)
    for database in _forking:
        database._lock.acquire()
        database.close()


def _after_fork(in_child: bool) -> None:
    while _forking:
        database = _forking.pop()
        if in_child:
            database._waiting.clear()
        database._lock.release()
    _fork_lock.release()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_before_fork,
        after_in_parent=lambda: _after_fork(in_child=False),
        after_in_child=lambda: _after_fork(in_child=True),
    )
