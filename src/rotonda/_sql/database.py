"""What SQLite and PostgreSQL have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, TypeVar

from rotonda.errors import StorageError

Result = TypeVar("Result")
Row: TypeAlias = tuple[Any, ...]
Run: TypeAlias = Callable[[str, Sequence[Any]], list[Row]]  # one statement, inside a transaction
Statement: TypeAlias = tuple[str, Sequence[Sequence[Any]]]  # run once for each row of parameters
Guard: TypeAlias = tuple[str, Sequence[Any]]  # a statement that must change a row, and its parameters
Upgrade: TypeAlias = Sequence[str | Callable[[Run], object]]  # statements, or functions that run some

_FORMATS = "CREATE TABLE IF NOT EXISTS @formats (part TEXT PRIMARY KEY, version BIGINT NOT NULL)"
_SET_FORMAT = """
    INSERT INTO @formats (part, version) VALUES (?, ?) ON CONFLICT (part) DO UPDATE SET version = excluded.version"""


@dataclass(frozen=True)
class Tables:
    """The tables of one part of Rotonda, and the version of their format.

    `definitions` create that version. `upgrades` lead to it: the first from format 1 to 2, and so on. An empty
    one only keeps older releases out, which would misread what this one writes.
    """

    part: str
    version: int
    definitions: Sequence[str]
    upgrades: Sequence[Upgrade] = ()

    def __post_init__(self) -> None:
        if len(self.upgrades) != self.version - 1:
            raise ValueError(
                f"Format {self.version} of {self.part!r} needs an upgrade from each earlier one."
            )

    def changes_since(self, version: int | None) -> Upgrade:
        if version is None:
            return self.definitions
        return [change for upgrade in self.upgrades[version - 1 :] for change in upgrade]


def newer_format(database: str, part: str, found: object, known: int) -> StorageError:
    return StorageError(
        f"{database} holds its {part} in format {found}, which is newer than format {known} of this Rotonda. "
        "Upgrade Rotonda to open it."
    )


class Database(ABC):
    dialect: Literal["sqlite", "postgres"]
    find: str  # the SQL function that gives the place of its second argument in its first, or 0
    name: str  # for messages; never holds a password
    identity: Hashable  # equal for two objects that reach the same tables

    def __init__(self, *, read_only: bool) -> None:
        self.read_only = read_only
        self._ensured: set[str] = set()  # the parts that are in the current format
        self._readable: set[str] = set()  # and those that read as if they were

    @abstractmethod
    def query(self, sql: str, parameters: Sequence[Any] = ()) -> list[Row]:
        """The rows of one statement that changes nothing."""

    def look_up(self, sql: str, parameters: Sequence[Any]) -> list[Row]:
        """A `query` by key, whose plan suits all parameters and so can be kept."""
        return self.query(sql, parameters)

    @abstractmethod
    def transact(
        self, work: Callable[[Run], Result], *, synced: bool = True, repeatable: bool = False
    ) -> Result:
        """Call `work` in one write transaction, and commit unless it raises.

        `work` may be called again after a lost connection, or from another thread, so it must only run
        statements. It is committed once, unless it is `repeatable`: twice would do no harm. A commit that is not
        `synced` survives the end of the process, but not a power cut.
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
        again. If the guard then stops them, `applied()` says whether they took effect the first time.
        """

    @abstractmethod
    def has_table(self, name: str) -> bool:
        """Whether a table of exactly this name exists."""

    @abstractmethod
    def close(self) -> None:
        """Close the connections that this object opened. Later use opens them again."""

    def define(self, work: Callable[[Run], Result], *, slow: bool = False) -> Result:
        """A repeatable `transact` that changes tables, one process at a time.

        `slow` work, which goes through all rows, may take as long as it needs.
        """
        return self.transact(work)

    @abstractmethod
    def _definition(self, sql: str) -> str:
        """A CREATE or ALTER statement in this dialect."""

    def scrub(self) -> None:  # noqa: B027
        """Remove from the database's files what deleted rows have left there, if that is in a client's power."""

    def table(self, name: str) -> str:
        """How a statement names a table, in the same schema, that is not Rotonda's."""
        return name

    def ensure(self, tables: Tables, *, to_read: bool = False) -> bool:
        """Create or upgrade the tables if need be. False if they are missing and the database is read-only.

        An older format that can be read as it is stays so while it is only read.
        """
        to_read = to_read or self.read_only
        if tables.part in self._ensured or (to_read and tables.part in self._readable):
            return True
        has_formats = self.has_table("rotonda_formats")
        version = self._version(self.query, tables) if has_formats else None
        if version != tables.version:
            if to_read and not tables.changes_since(version):
                self._readable.add(tables.part)
                return True
            if self.read_only and version is None:
                return False
            if self.read_only:
                raise StorageError(
                    f"{self.name} holds its {tables.part} in format {version}, and was opened read-only. "
                    f"Open it once for writing, which upgrades it to format {tables.version}."
                )
            slow = version is not None and bool(tables.changes_since(version))
            self.define(lambda run: self._bring_up_to_date(run, tables, has_formats), slow=slow)
        self._ensured.add(tables.part)
        return True

    def _bring_up_to_date(self, run: Run, tables: Tables, has_formats: bool) -> None:
        """All in one transaction, so a process that is killed leaves the format that it found."""
        if not has_formats:  # even IF NOT EXISTS takes the privilege to create
            run(self._definition(_FORMATS), ())
        version = self._version(run, tables)  # another process may have been quicker
        for change in tables.changes_since(version):
            if callable(change):
                change(run)
            else:
                run(
                    self._definition(change) if change.lstrip().startswith(("CREATE", "ALTER")) else change,
                    (),
                )
        run(_SET_FORMAT, (tables.part, tables.version))

    def _version(self, run: Run, tables: Tables) -> int | None:
        rows = run("SELECT version FROM @formats WHERE part = ?", (tables.part,))
        if rows and rows[0][0] > tables.version:
            raise newer_format(self.name, tables.part, rows[0][0], tables.version)
        return rows[0][0] if rows else None

    def _refuse_write(self) -> StorageError:
        return StorageError(f"{self.name} was opened read-only. Open it without read_only=True to write.")
