"""PostgreSQL: reconnects, and relies on nothing in a session, so a transaction-mode pooler is safe."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from rotonda._base.optional import require
from rotonda._sql.database import Database, Guard, Result, Row, Run, Statement
from rotonda.errors import StorageError

if TYPE_CHECKING:
    import psycopg
else:
    psycopg = require("psycopg", "postgres", "PostgreSQL")

from rotonda._sql.postgres_pool import Connection, OwnConnection, pool_for
from rotonda._sql.postgres_receipts import RECEIPTS, Writers
from rotonda._sql.postgres_waits import Silence, limit_silence

RECONNECT_SECONDS = 30.0
SILENT_SECONDS = 10.0  # short enough to renew a lease on another connection before it runs out

_DEFINITION_LOCK = int.from_bytes(b"rotonda", "big")
# A client that vanishes amid a transaction must not keep its locks.
_BEGIN = "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '20s'"
_UNSYNCED = "SET LOCAL synchronous_commit = off"
_FEW = 8  # rows; each number of them makes a statement of its own to prepare
_REMEDIES = {  # by the start of the SQLSTATE
    "53100": "Free some disk space on the server and try again; everything saved earlier is intact.",
    "25006": "The server is read-only; connect to the primary.",
    "42501": "Grant this user the privilege, or call setup() once as a user who has it.",
    "3F000": "Name a schema with schema=.",
    "54": "Use a shorter id or key, or a smaller value.",
}
# The connection, a conflict, a lack of resources, a shutdown or timeout, a lock, the disk, a standby, idling.
_TRANSIENT = ("08", "40001", "40P01", "53", "57", "55P03", "58030", "25006", "25P03")
_REFUSALS = ("authentication", "password", "pg_hba.conf", "does not exist", "number of parameters")


class PostgresDatabase(Database):
    """`source` is a URL, or a psycopg connection or pool, sync or async."""

    dialect = "postgres"
    find = "strpos"

    def __init__(
        self, source: Any, *, schema: str | None = None, pool_size: int = 10, read_only: bool = False
    ) -> None:
        super().__init__(read_only=read_only)
        if schema is not None and not (0 < len(schema.encode()) < 64 and schema.isprintable()):
            raise ValueError(f"schema must be a name of 1 to 63 bytes, got {schema!r}.")
        self.schema = schema
        self._pool = pool_for(source, pool_size)
        self._writers = Writers()
        self._prefix = '"{}".'.format(schema.replace('"', '""')) if schema else ""
        self._reached = self._wrote = False
        self.name = f"The PostgreSQL database {self._pool.address!r}"
        self.identity = ("postgres", self._pool.identity, schema)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._retrying(lambda connection: self._run(connection, sql, parameters))

    def look_up(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        return self._retrying(
            lambda connection: self._execute(connection, sql, parameters, prepare=True).fetchall()
        )

    def query_with(self, setting: str, sql: str, parameters: Sequence[Any]) -> list[Row]:
        """A `query` under a setting, such as `work_mem = 9`, that lasts no longer."""

        def attempt(connection: Connection) -> list[Row]:
            return self._send_as_text(
                connection, [(f"SET LOCAL {setting}", ()), (sql, parameters)]
            ).fetchall()

        return self._retrying(attempt)

    def transact(
        self, work: Callable[[Run], Result], *, synced: bool = True, repeatable: bool = False
    ) -> Result:
        if self.read_only:
            raise self._refuse_write()
        opening = [] if synced else [_UNSYNCED]
        if repeatable:
            return self._transact(work, opening)
        self.ensure(RECEIPTS)
        with self._writers.receipt() as receipt:
            return self._transact(work, [*opening, *receipt])

    def _transact(self, work: Callable[[Run], Result], opening: list[str], slow: bool = False) -> Result:
        results: list[Result] = []

        def attempt(connection: Connection) -> Result:
            cursor = self._send_as_text(connection, [(sql, ()) for sql in (_BEGIN, *opening)])
            if slow:
                limit_silence(connection, math.inf)
            if not (results and cursor.rowcount == 0):  # or else the receipt is there already
                results[:] = [work(lambda sql, parameters: self._run(connection, sql, parameters))]
            # Even then this COMMIT is needed: it waits for synchronous standbys, as the earlier one may not have.
            if cursor.execute("COMMIT").statusmessage != "COMMIT":
                raise StorageError(f"{self.name} undid a transaction, because one of its statements failed.")
            return results[0]

        return self._retrying(attempt, writes=True)

    def write(
        self,
        statements: Sequence[Statement],
        *,
        guard: Guard | None = None,
        synced: bool = True,
        applied: Callable[[], bool] | None = None,
    ) -> bool:
        if self.read_only:
            raise self._refuse_write()
        calls = [(sql, row) for sql, rows in statements for row in rows]
        whole, values = None, []
        if guard and len(calls) <= _FEW and _only_add(*(additions := [sql for sql, _ in calls])):
            whole, values = _guarded(guard[0], synced, *additions), [*guard[1]]
            for _, row in calls:
                values += row

        attempts = 0

        def attempt(connection: Connection) -> bool:
            nonlocal attempts
            attempts += 1
            try:
                if whole:
                    self._execute(connection, whole, values, prepare=True, is_small=len(calls) <= 1)
                else:
                    first = [(_guarded(guard[0], True), guard[1])] if guard else []
                    self._send_as_text(connection, [*([] if synced else [(_UNSYNCED, ())]), *first, *calls])
            except psycopg.errors.DivisionByZero:
                return False
            return True

        return self._retrying(attempt, writes=True) or bool(attempts > 1 and applied and applied())

    def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = coalesce(?, current_schema())"
        return bool(self.query(sql, (name, self.schema)))

    def table(self, name: str) -> str:
        return self._prefix + name

    def close(self) -> None:
        self._pool.close()

    def define(self, work: Callable[[Run], Result], *, slow: bool = False) -> Result:
        if self.read_only:
            raise self._refuse_write()

        def alone(run: Run) -> Result:
            run("SELECT pg_advisory_xact_lock(?)", (_DEFINITION_LOCK,))
            if self.schema and not run("SELECT 1 FROM pg_namespace WHERE nspname = ?", (self.schema,)):
                run("CREATE SCHEMA @@", ())
            return work(run)

        return self._transact(alone, [], slow)

    def _definition(self, sql: str) -> str:
        return re.sub(r"\bTEXT\b", 'TEXT COLLATE "C"', sql).replace("WITHOUT ROWID", "")

    def _run(self, connection: Connection, sql: str, parameters: Sequence[Any]) -> list[Row]:
        cursor = self._execute(connection, sql, parameters, prepare=False)
        return cursor.fetchall() if cursor.rownumber is not None else []

    def _execute(
        self,
        connection: Connection,
        sql: str,
        parameters: Sequence[Any],
        *,
        prepare: bool,
        is_small: bool = False,
    ) -> psycopg.Cursor[Row]:
        """Only a connection that the pool has found to be direct heeds `prepare`."""
        if is_small and isinstance(connection, OwnConnection):  # a cursor holds on to its last parameters
            cursor = connection.kept_cursor
        else:
            cursor = psycopg.Cursor(connection, row_factory=psycopg.rows.tuple_row)
        return cursor.execute(_translate(sql, self._prefix), parameters, prepare=prepare, binary=True)

    def _send_as_text(
        self, connection: Connection, calls: Sequence[tuple[str, Sequence[Any]]]
    ) -> psycopg.ClientCursor[Row]:
        """Statements sent as one text form one transaction, which only an error can stop.

        The cursor is left at the result of the last.
        """
        cursor = psycopg.ClientCursor(connection, row_factory=psycopg.rows.tuple_row)
        cursor.execute(";".join(cursor.mogrify(_translate(sql, self._prefix), row) for sql, row in calls))
        while cursor.nextset():
            pass
        return cursor

    def _retrying(self, attempt: Callable[[Connection], Result], *, writes: bool = False) -> Result:
        """Go on through a restart, a failover or a connection that has gone silent."""
        deadline, pause, patience = None, 0.0, SILENT_SECONDS
        primary = self._wrote  # a standby may lack what was written
        while True:
            connection, keep = None, True
            try:
                connection = self._pool.take(patience, primary)
                self._reached = True
                result = attempt(connection)
                self._wrote |= writes
                # A standby's address may soon lead elsewhere.
                keep = self.read_only or not _is_own_standby(connection)
                return result
            except psycopg.Error as error:
                keep = not _is_read_only(error)
                deadline = deadline or time.monotonic() + RECONNECT_SECONDS
                left = deadline - time.monotonic()
                if left < 0 or not self._is_worth_retrying(error, connection, primary):
                    raise self._failure(error) from error
                if isinstance(error, Silence):
                    # It may only be slow, so the next attempt gets all that is left.
                    patience = max(SILENT_SECONDS, left)
                primary |= not keep
            finally:
                if connection:
                    self._pool.give_back(connection, keep)
            time.sleep(pause)
            pause = min(pause * 2 + 0.005, 0.5)

    def _is_worth_retrying(self, error: psycopg.Error, connection: Connection | None, primary: bool) -> bool:
        """A server that was never reached, or never took a write, is more likely a mistake: say so at once."""
        if _is_read_only(error):
            return self._wrote or not primary
        if connection is None:
            return self._reached and _is_transient(error)
        conflict = error.sqlstate in ("40001", "40P01")  # rolled back in favour of another
        return connection.closed or conflict or isinstance(error, Silence)

    def _failure(self, error: psycopg.Error) -> StorageError:
        state = "25006" if _is_read_only(error) else error.sqlstate or ""
        remedy = next((text for start, text in _REMEDIES.items() if state.startswith(start)), "")
        if isinstance(error, Silence):
            remedy = "Check the network, the server's load, and whether another transaction holds a lock."
        elif not state and isinstance(error, psycopg.OperationalError):
            remedy = "Check the URL, and that the server is running."
        problem = error.diag.message_primary or str(error).partition("\n")[0]
        message = f"{self.name} cannot be used: {problem}. {remedy}".rstrip()
        return StorageError(message, transient=_is_transient(error))


def _is_read_only(error: psycopg.Error) -> bool:
    return error.sqlstate == "25006" or (not error.sqlstate and "in hot standby mode" in str(error))


def _is_own_standby(connection: Connection) -> bool:
    return (
        isinstance(connection, OwnConnection)
        and connection.pgconn.parameter_status(b"in_hot_standby") == b"on"
    )


def _is_transient(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_TRANSIENT)
    # A failure to connect carries no SQLSTATE.
    refused = type(error).__name__ == "PoolClosed" or any(phrase in str(error) for phrase in _REFUSALS)
    return isinstance(error, psycopg.OperationalError) and not refused


@lru_cache(maxsize=512)
def _only_add(*statements: str) -> bool:
    """Such statements need no order, so they can be parts of one."""
    return all(sql.endswith("ON CONFLICT DO NOTHING") for sql in statements)


@lru_cache(maxsize=512)
def _guarded(guard: str, synced: bool, *additions: str) -> str:
    """One statement that runs `guard` and then `additions`, and divides by zero if `guard` changes no row."""
    parts = "".join(f", added_{number} AS ({sql})" for number, sql in enumerate(additions))
    unsynced = "" if synced else ", set_config('synchronous_commit', 'off', true)"
    return f"WITH guard AS ({guard} RETURNING 1){parts} SELECT 1 / count(*){unsynced} FROM guard"


@lru_cache(maxsize=512)
def _translate(sql: str, prefix: str) -> str:
    prefix = prefix.replace("%", "%%")
    sql = sql.replace("%", "%%").replace("?", "%s")
    return re.sub(r"@@|@(?=\w)", lambda found: prefix[:-1] if found[0] == "@@" else f"{prefix}rotonda_", sql)
