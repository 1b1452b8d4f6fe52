"""PostgreSQL: reconnects, and relies on nothing in a session, so a transaction-mode pooler is safe."""

from __future__ import annotations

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

RECONNECT_SECONDS = 30.0

_DEFINITION_LOCK = int.from_bytes(b"rotonda", "big")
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
        self._prefix = '"{}".'.format(schema.replace('"', '""')) if schema else ""
        self._reached = False
        self.name = f"The PostgreSQL database {self._pool.address!r}"
        self.identity = ("postgres", self._pool.identity, schema)

    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        return self._retrying(lambda connection: self._run(connection, sql, parameters))

    def look_up(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        return self._retrying(
            lambda connection: self._execute(connection, sql, parameters, prepare=True).fetchall()
        )

    def transact(self, work: Callable[[Run], Result], *, synced: bool = True) -> Result:
        if self.read_only:
            raise self._refuse_write()
        in_doubt: list[tuple[int, Result]] = []

        def attempt(connection: Connection) -> Result:
            if in_doubt and self._committed(connection, in_doubt[0][0]):
                return in_doubt[0][1]
            in_doubt.clear()
            cursor = _batch_cursor(connection)
            cursor.execute(
                f"BEGIN ISOLATION LEVEL READ COMMITTED; SELECT txid_current(); {'' if synced else _UNSYNCED}"
            ).nextset()
            [(transaction,)] = cursor.fetchall()
            result = work(lambda sql, parameters: self._run(connection, sql, parameters))
            in_doubt.append((transaction, result))
            cursor.execute("COMMIT")
            return result

        return self._retrying(attempt)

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

        def attempt(connection: Connection) -> bool:
            try:
                if whole:
                    self._execute(connection, whole, values, prepare=True, is_small=len(calls) <= 1)
                else:
                    first = [(_guarded(guard[0], True), guard[1])] if guard else []
                    self._send_as_text(connection, [*([] if synced else [(_UNSYNCED, ())]), *first, *calls])
            except psycopg.errors.DivisionByZero:
                return False
            return True

        return self._retrying(attempt, instead=applied)

    def has_table(self, name: str) -> bool:
        sql = "SELECT 1 FROM pg_tables WHERE tablename = ? AND schemaname = coalesce(?, current_schema())"
        return bool(self.query(sql, (name, self.schema)))

    def table(self, name: str) -> str:
        return self._prefix + name

    def close(self) -> None:
        self._pool.close()

    def define(self, work: Callable[[Run], Result]) -> Result:
        def alone(run: Run) -> Result:
            run("SELECT pg_advisory_xact_lock(?)", (_DEFINITION_LOCK,))
            if self.schema and not run("SELECT 1 FROM pg_namespace WHERE nspname = ?", (self.schema,)):
                run("CREATE SCHEMA @@", ())
            return work(run)

        return self.transact(alone)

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

    def _send_as_text(self, connection: Connection, calls: Sequence[tuple[str, Sequence[Any]]]) -> None:
        """Statements sent as one text form one transaction, which only an error can stop."""
        cursor = _batch_cursor(connection)
        cursor.execute(";".join(cursor.mogrify(_translate(sql, self._prefix), row) for sql, row in calls))

    def _committed(self, connection: Connection, transaction: int) -> bool:
        deadline = time.monotonic() + RECONNECT_SECONDS
        while time.monotonic() < deadline:
            try:
                [(status,)] = self._run(connection, "SELECT txid_status(?)", (transaction,))
            except psycopg.errors.InvalidParameterValue:  # the server crashed before it recorded the id
                return False
            if status != "in progress":
                return bool(status == "committed")
            time.sleep(0.05)
        raise StorageError(f"{self.name} has not said whether a write was committed. Read to find out.")

    def _retrying(
        self, attempt: Callable[[Connection], Result], instead: Callable[[], Result] | None = None
    ) -> Result:
        """Go on through a restart. A server that was never reached is more likely a mistake: say so."""
        deadline, pause = None, 0.0
        while True:
            connection = None
            try:
                connection = self._pool.take()
                self._reached = True
                return attempt(connection)
            except psycopg.Error as error:
                lost = connection.closed if connection else self._reached and _is_transient(error)
                conflict = error.sqlstate in ("40001", "40P01")  # rolled back in favour of another
                deadline = deadline or time.monotonic() + RECONNECT_SECONDS
                if not (lost or conflict) or time.monotonic() > deadline:
                    raise self._failure(error) from error
            finally:
                if connection:
                    self._pool.give_back(connection)
            time.sleep(pause)
            pause = min(pause * 2 + 0.005, 0.5)
            if connection and instead and (result := instead()):
                return result

    def _failure(self, error: psycopg.Error) -> StorageError:
        state = error.sqlstate or ""
        remedy = next((text for start, text in _REMEDIES.items() if state.startswith(start)), "")
        if not state and isinstance(error, psycopg.OperationalError):
            remedy = "Check the URL, and that the server is running."
        problem = error.diag.message_primary or str(error).partition("\n")[0]
        return StorageError(
            f"{self.name} cannot be used: {problem}. {remedy}".rstrip(), transient=_is_transient(error)
        )


def _is_transient(error: psycopg.Error) -> bool:
    if error.sqlstate:
        return error.sqlstate.startswith(_TRANSIENT)
    # A failure to connect carries no SQLSTATE.
    refused = type(error).__name__ == "PoolClosed" or any(phrase in str(error) for phrase in _REFUSALS)
    return isinstance(error, psycopg.OperationalError) and not refused


def _batch_cursor(connection: Connection) -> psycopg.ClientCursor[Row]:
    return psycopg.ClientCursor(connection, row_factory=psycopg.rows.tuple_row)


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
