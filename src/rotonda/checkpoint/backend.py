"""What a back end must do: keep opaque rows, and write them atomically under a fencing token.

Encoding, deltas, checksums, encryption, paging and the life of a lease all happen above it. Any string may
hold NUL or a lone surrogate. Methods are called from any thread, and raise `StorageError` on failure.

`BaseCheckpointSaver(backend=MyBackend())` is a saver, and `rotonda.checkpoint.conformance` tests the back end.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, TypeAlias

from msgspec import Struct

__all__ = ["Backend", "CheckpointRow", "Claim", "Commit", "PieceRow", "Span", "TaskRow", "ThreadRow"]

FORMAT = 1  # raised whenever an older Rotonda could misread the rows

Span: TypeAlias = tuple[int, int]  # a chain's id, and the id of the last piece that is wanted
# Chain, id, the id of the piece before it (0 for the first), body. Ids grow along a chain.
PieceRow: TypeAlias = tuple[int, int, int, bytes]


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
    token: int = 0  # of the latest lease, even after its release
    holder: str | None = None  # None once released
    owner: str | None = None
    held: bool = False  # there is a holder, and its time has not run out by the database's clock


class CheckpointRow(Struct, gc=False):
    """Never changes once written."""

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
    run: tuple[str, str] | None = None  # an idempotency key and its head
    synced: bool = True  # if False, losing this write in a power cut does no harm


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

    @abstractmethod
    def commit(self, commit: Commit) -> bool:
        """Write all of it if the row has its token, and otherwise none of it."""

    @abstractmethod
    def delete(self, thread_id: str, token: int | None = None) -> None:
        """Remove everything of a thread at once; with a token, only if the row has it."""

    @abstractmethod
    def thread(self, thread_id: str) -> ThreadRow | None: ...

    @abstractmethod
    def threads(self, status: str, after: tuple[float, str] | None, limit: int) -> list[ThreadRow]:
        """A page in the order of `(changed_at, thread_id)`."""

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

    def is_foreign(self, thread_id: str) -> bool:
        """Whether LangGraph keeps a thread of this id in the same database."""
        return False

    def setup(self) -> None:  # noqa: B027
        """Do now what first use would do: connect, create tables, check the format."""

    def close(self) -> None:  # noqa: B027
        """Give up connections. Later use opens them again."""
