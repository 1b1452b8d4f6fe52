"""What the engine needs of a saver: a thread's lease, and under it a journal for each namespace."""

from __future__ import annotations

from collections.abc import Callable, Collection, Container, Generator, Hashable, Iterator, Mapping, Sequence
from typing import Any, Protocol, TypeAlias

from rotonda._records.notes import Amounts
from rotonda._records.steps import Saved, Status, Step, TaskRecord, ThreadChange
from rotonda.types import Interrupt

# A write that is ready to be made, by `Ledger.write` or together with others. What it yields is the saver's affair.
Writing: TypeAlias = Generator[Any, None, None]


class Standing(Protocol):
    """Where a thread stands."""

    @property
    def status(self) -> Status: ...
    @property
    def head(self) -> str | None: ...
    @property
    def graph(self) -> str | None: ...
    @property
    def interrupts(self) -> Sequence[Interrupt]: ...
    @property
    def wake_at(self) -> float | None: ...
    @property
    def spend(self) -> Amounts: ...


class Journal(Protocol):
    """One run's reads and writes in one namespace. Values are encoded when they are handed over."""

    @property
    def is_blank(self) -> bool:
        """Nothing is stored, so `load` does no I/O."""

    def load(self, checkpoint_id: str | None = None, *, before: str | None = None) -> Saved | None: ...

    def add(self, step: Step, *, unchanged: Mapping[str, Any] | None = None) -> Collection[str]:
        """Returns the keys whose value changed."""

    def note(self, checkpoint_id: str, records: Sequence[TaskRecord], *, synced: bool = True) -> None: ...

    def flushing(self, change: ThreadChange | None, release: bool) -> Writing:
        """All that was added and noted, atomically, if the lease still holds."""


class Lease(Protocol):
    """The right to write to one thread."""

    input_digest: str | None
    parked: Any
    listener: Any
    loop_thread: int | None
    spend: Callable[[], Amounts] | None

    @property
    def thread(self) -> Standing | None: ...

    def journal(self, namespace: str) -> Journal: ...

    def head_of_run(self, idempotency_key: str) -> str | None: ...

    def release(self) -> None: ...


class Mailbox(Protocol):
    """Answers that callers offer to a thread's holder. An offer's slot is its receipt."""

    def post(self, offer: TaskRecord) -> None: ...

    def withdraw(self, receipt: str) -> None: ...

    def offers(self) -> list[TaskRecord]: ...

    def close(self, journal: Journal, receipt: str, error: Exception | None = None) -> None:
        """With the holder's next write, remove the offer and keep what became of it."""

    def outcome(self, receipt: str) -> TaskRecord | None:
        """It is `done` if the offer was taken, and has an error if its answer did not fit."""


class Ledger(Protocol):
    """A saver's threads."""

    identity: Hashable  # equal for two that reach the same threads
    blocking: bool
    shares_commits: bool
    lease_wait: float

    @property
    def shapes(self) -> Container[str]: ...

    def try_lease(
        self, thread_id: str, *, take_from: Any = None, owner: str | None = None
    ) -> Lease | None: ...

    def local_lease(self, thread_id: str) -> Lease | None: ...

    def thread(self, thread_id: str) -> Standing | None: ...

    def mailbox(self, thread_id: str) -> Mailbox: ...

    def read(
        self,
        thread_id: str,
        namespace: str,
        *,
        checkpoint_id: str | None = None,
        before: str | None = None,
        limit: int | None = None,
        filter: Mapping[str, Any] | None = None,
        lenient: bool = False,
    ) -> Iterator[Saved]: ...

    def write(self, writing: Writing) -> None: ...

    def write_together(self, writings: Sequence[Writing]) -> dict[Writing, BaseException]:
        """Only if it `shares_commits`. Returns the error of each write that failed."""

    def fingerprint(self, value: Any) -> str: ...

    def remember_shape(self, digest: str, shape: bytes) -> None: ...
