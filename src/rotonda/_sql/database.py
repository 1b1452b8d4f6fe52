"""What SQLite and PostgreSQL have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias, TypeVar

from rotonda.errors import StorageError

Result = TypeVar("Result")
Row: TypeAlias = tuple[Any, ...]
Run: TypeAlias = Callable[[str, Sequence[Any]], list[Row]]  # one statement, inside a transaction
Statement: TypeAlias = tuple[str, Sequence[Sequence[Any]]]  # run once for each row of parameters
Guard: TypeAlias = tuple[str, Sequence[Any]]  # a statement that must change a row, and its parameters

_FORMATS = "CREATE TABLE IF NOT EXISTS @formats (part TEXT PRIMARY KEY, version BIGINT NOT NULL)"


class Tables(NamedTuple):
    """The tables of one part of Rotonda, and the version of their format."""

    part: str
    version: int
    definitions: Sequence[str]


class Database(ABC):
    dialect: Literal["sqlite", "postgres"]
    find: str  # the SQL function that gives the place of its second argument in its first, or 0
    name: str  # for messages; never holds a password
    identity: Hashable  # equal for two objects that reach the same tables

    def __init__(self, *, read_only: bool) -> None:
        self.read_only = read_only
        self._ensured: set[str] = set()

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """The rows of one statement that changes nothing."""

    def look_up(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        """A `query` by key, whose plan suits all parameters and so can be kept."""
        return self.query(sql, parameters)

    @abstractmethod
    def transact(self, work: Callable[[Run], Result], *, synced: bool = True) -> Result:
        """Call `work` in one write transaction, and commit unless it raises.

        `work` may be called again after a lost connection, or from another thread, so it must only run
        statements. A commit that is not `synced` survives the end of the process, but not a power cut.
        """

    @abstractmethod
    def write(
        self,
        statements: Sequence[Statement],
        *,
        guard: Guard | None = None,
        synced: bool = True,
        applied: Callable[[], bool] | None = None,
    ) -> bool:
        """Commit idempotent statements together, in one round trip.

        `guard` is an INSERT, UPDATE or DELETE that runs first. If it changes no row, nothing is written and
        the result is False. When a lost connection leaves the outcome unknown, the statements are sent
        again, unless `applied()` finds that they took effect.
        """

    @abstractmethod
    def has_table(self, name: str) -> bool:
        """Whether a table of exactly this name exists."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections that this object opened. Later use opens them again."""

    @abstractmethod
    def _begin_definitions(self, run: Run) -> None:
        """Keep out, until the transaction ends, other processes that are creating tables."""

    @abstractmethod
    def _definition(self, sql: str) -> str:
        """A CREATE statement in this dialect."""

    def scrub(self) -> None:  # noqa: B027
        """Remove from the database's files what deleted rows have left there, if that is in a client's power."""

    def table(self, name: str) -> str:
        """How a statement names a table, in the same schema, that is not Rotonda's."""
        return name

    def ensure(self, tables: Tables) -> bool:
        """Create the tables if need be. False if they are missing and the database is read-only."""
        if tables.part in self._ensured:
            return True
        version = self._version(self.query, tables) if self.has_table("rotonda_formats") else None
        if version is None:
            if self.read_only:
                return False
            version = self.transact(lambda run: self._create(run, tables))
        if version > tables.version:
            raise StorageError(
                f"{self.name} holds its {tables.part} in format {version}, which is newer than format "
                f"{tables.version} of this Rotonda. Upgrade Rotonda to open it."
            )
        self._ensured.add(tables.part)
        return True

    def _create(self, run: Run, tables: Tables) -> int:
        self._begin_definitions(run)
        run(self._definition(_FORMATS), ())
        if (version := self._version(run, tables)) is not None:
            return version  # another process was quicker
        for sql in tables.definitions:
            run(self._definition(sql), ())
        run("INSERT INTO @formats (part, version) VALUES (?, ?)", (tables.part, tables.version))
        return tables.version

    @staticmethod
    def _version(run: Run, tables: Tables) -> int | None:
        rows = run("SELECT version FROM @formats WHERE part = ?", (tables.part,))
        return rows[0][0] if rows else None

    def _refuse_write(self) -> StorageError:
        return StorageError(f"{self.name} was opened read-only. Open it without read_only=True to write.")
