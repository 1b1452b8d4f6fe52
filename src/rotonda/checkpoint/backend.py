"""What a back end must do: keep opaque rows, and write them atomically under a fencing token.

Encoding, deltas, checksums, encryption, paging and the life of a lease all happen above it. Any string may
hold NUL or a lone surrogate. Methods are called from any thread, and raise `StorageError` on failure, with
`transient=True` if a later try may succeed.

A back end that passes today keeps working in later releases. `Backend` only ever gains methods that have a
default, and a back end is never required to store or act on a field that it does not know. What a row's `bytes`,
ids, slots, digests and holder contain is opaque, and may change: store, compare and return them as they are.

`BaseCheckpointSaver(backend=MyBackend())` is a saver, and `rotonda.checkpoint.conformance` tests the back end.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

__all__ = [
    "Backend",
    "CheckpointRow",
    "Claim",
    "Commit",
    "PieceRow",
    "Position",
    "Span",
    "TaskRow",
    "ThreadQuery",
    "ThreadRow",
]

FORMAT = 2  # raised whenever an older Rotonda could misread the rows

Span: TypeAlias = tuple[int, int]  # a chain's id, and the id of the last piece that is wanted
# Chain, id, the id of the piece before it (0 for the first), body. Ids grow along a chain.
PieceRow: TypeAlias = tuple[int, int, int, bytes]
Position: TypeAlias = tuple[float, str]  # of a thread in a listing: its `changed_at` and its id


class ThreadRow(Struct, gc=False):
    thread_id: str
    created_at: float
    updated_at: float
    status: str | None = None  # None while the row exists only to be held
    changed_at: float | None = None  # when the status was last written
    head: str | None = None
    graph: str | None = None
    version: str | None = None
    interrupts: bytes | None = None
    input_digest: str | None = None
    metadata: str | None = None  # JSON
    spend: str | None = None  # JSON
    wake_at: float | None = None
    expires_at: float | None = None
    ttl: float | None = None  # its own, in seconds
    token: int = 0  # of the latest lease, even after its release
    holder: str | None = None  # None once released
    owner: str | None = None
    held: bool = False  # there is a holder, and its time has not run out by the database's clock

    def position(self) -> Position:
        return self.changed_at or 0.0, self.thread_id


class ThreadQuery(Struct):
    """Which threads are wanted. `admits` defines it."""

    status: str
    graph: str | None = None
    prefix: str = ""
    since: float | None = None
    until: float | None = None
    due_by: float | None = None
    expired_by: float | None = None
    mentions: Sequence[str] = ()  # ASCII text that the metadata's JSON has
    newest_first: bool = False

    def admits(self, row: ThreadRow) -> bool:
        return (
            row.status == self.status
            and self.graph in (None, row.graph)
            and row.thread_id.startswith(self.prefix)
            and (self.since is None or row.position()[0] >= self.since)
            and (self.until is None or row.position()[0] < self.until)
            and (self.due_by is None or (row.wake_at is not None and row.wake_at <= self.due_by))
            and (
                self.expired_by is None or (row.expires_at is not None and row.expires_at <= self.expired_by)
            )
            and all(text in (row.metadata or "") for text in self.mentions)
        )


class CheckpointRow(Struct, gc=False):
    """Changes only when its thread is written afresh."""

    namespace: str
    id: str
    parent_id: str | None
    source: str
    spans: bytes
    body: bytes


class TaskRow(Struct, gc=False):
    namespace: str
    checkpoint_id: str
    slot: str
    body: bytes


class Claim(Struct, gc=False):
    """A request for a thread's lease."""

    token: int
    holder: str
    owner: str | None
    seconds: float
    replaces: int  # the token of a lease that may be taken over, or 0


class Commit(Struct, gc=False):
    """One atomic write. Applying it twice is the same as applying it once."""

    thread_id: str
    token: int
    fields: dict[str, Any]  # new values for fields of the ThreadRow; never empty
    checkpoints: Sequence[CheckpointRow] = ()
    pieces: Sequence[PieceRow] = ()
    tasks: Sequence[TaskRow] = ()  # each replaces the row in its slot
    cleared: Sequence[tuple[str, str]] = ()  # namespace and checkpoint id whose task rows are then deleted
    runs: Sequence[tuple[str, str]] = ()  # idempotency keys, each with its head
    synced: bool = True  # if False, losing this write in a power cut does no harm
    afresh: bool = False  # first delete all of the thread's checkpoints, pieces, tasks and runs


class Backend(ABC):
    name: str  # starts a sentence in messages
    identity: Hashable  # equal for two back ends in this process that reach the same rows
    blocking: bool = True  # whether calls wait for a disk or a socket

    @abstractmethod
    def acquire(self, thread_id: str, claim: Claim) -> ThreadRow | None:
        """Grant the claim if it may be granted, and return the row as it is afterwards.

        It is granted if there is no row yet, if the row is not held, if its token is `claim.replaces`, or if
        both have the same owner and that is not None.
        """

    @abstractmethod
    def renew(self, thread_id: str, token: int, seconds: float) -> bool:
        """Extend the lease, if the row has this token and a holder."""

    def renew_all(self, leases: Sequence[tuple[str, int]], seconds: float) -> list[int]:
        """`renew` for each thread id and token. Returns the tokens that were not renewed."""
        return [token for thread_id, token in leases if not self.renew(thread_id, token, seconds)]

    @abstractmethod
    def commit(self, commit: Commit) -> bool:
        """Write all of it if the row has its token, and otherwise none of it."""

    @abstractmethod
    def delete(self, thread_id: str, token: int | None = None) -> None:
        """Remove everything of a thread at once; with a token, only if the row has it."""

    @abstractmethod
    def thread(self, thread_id: str) -> ThreadRow | None: ...

    @abstractmethod
    def threads(self, query: ThreadQuery, after: Position | None, limit: int) -> list[ThreadRow]:
        """A page in the order of positions, or its reverse. Only the last page is short."""

    def count_threads(self, query: ThreadQuery) -> int:
        count, after = 0, None
        while rows := self.threads(query, after, 1000):
            count, after = count + len(rows), rows[-1].position()
        return count

    @abstractmethod
    def namespaces(self, thread_id: str) -> list[str]:
        """Those that have a checkpoint, sorted."""

    @abstractmethod
    def older(self, thread_id: str, namespace: str, before: str | None, limit: int) -> list[CheckpointRow]:
        """Checkpoints with an id below `before`, newest first."""

    @abstractmethod
    def newer(self, thread_id: str, namespace: str, start: str, limit: int) -> list[CheckpointRow]:
        """Checkpoints with an id of `start` or above, oldest first."""

    @abstractmethod
    def tasks(self, thread_id: str, namespace: str, first: str, last: str) -> list[TaskRow]:
        """The rows whose checkpoint id lies between these two, inclusive, in any order."""

    @abstractmethod
    def pieces(self, thread_id: str, spans: Sequence[Span]) -> list[PieceRow]:
        """At least the pieces of each chain up to the given id, in any order."""

    @abstractmethod
    def head_of_run(self, thread_id: str, key: str) -> str | None: ...

    @abstractmethod
    def runs(self, thread_id: str) -> dict[str, str]:
        """Every idempotency key, with its head."""

    @abstractmethod
    def add_shape(self, digest: str, shape: bytes) -> None:
        """Keep a graph's shape, which belongs to no thread, unless this digest has one."""

    @abstractmethod
    def shape(self, digest: str) -> bytes | None: ...

    def scrub(self) -> None:  # noqa: B027
        """Remove from the database's files what deleted rows have left there, if that is in a client's power."""

    def has_applied(self, commit: Commit) -> bool:
        """Whether a commit whose reply was lost certainly took effect."""
        return not commit.afresh and any(
            self.newer(commit.thread_id, row.namespace, row.id, 1) == [row] for row in commit.checkpoints[-1:]
        )

    def is_foreign(self, thread_id: str) -> bool:
        """Whether LangGraph keeps a thread of this id in the same database."""
        return False

    def setup(self) -> None:  # noqa: B027
        """Do now what first use would do: connect, create tables, check the format."""

    def close(self) -> None:  # noqa: B027
        """Give up connections. Later use opens them again."""
