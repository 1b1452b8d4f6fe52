"""What every saver can do."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Coroutine, Iterable, Iterator, Mapping, Sequence
from datetime import timedelta
from functools import wraps
from itertools import islice
from typing import Any, Concatenate, ParamSpec

from typing_extensions import Self, TypedDict, TypeVar, Unpack

from rotonda._base.waiting import off_loop
from rotonda.checkpoint import _putting
from rotonda.checkpoint._foreign.protocol import AbstractSaver, Version
from rotonda.checkpoint._foreign.shapes import Config
from rotonda.checkpoint._ledger import PROTOCOL, Ledger, ledger_of
from rotonda.checkpoint._listing import Age, Filters, Listing
from rotonda.checkpoint._rows.threads import Thread
from rotonda.checkpoint._tuples import (
    Checkpoint,
    CheckpointMetadata,
    CheckpointTuple,
    get_tuple,
    list_tuples,
)
from rotonda.checkpoint._upkeep.chores import Upkeep, UpkeepReport, set_ttl
from rotonda.checkpoint._upkeep.expiry import Ttl
from rotonda.checkpoint._upkeep.image import copy_thread
from rotonda.checkpoint.backend import Backend

__all__ = [
    "BaseCheckpointSaver",
    "Checkpoint",
    "CheckpointMetadata",
    "CheckpointTuple",
    "Thread",
    "UpkeepReport",
]

Result = TypeVar("Result")
Arguments = ParamSpec("Arguments")


def _awaitable(
    method: Callable[Concatenate[Any, Arguments], Result],
) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Result]]:
    """The async form of a method."""

    @wraps(method, assigned=("__doc__",))
    async def awaitable(saver: Any, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        result: Result = await saver._off_loop(lambda: getattr(saver, method.__name__)(*args, **kwargs))
        return result

    return awaitable


class LeaseOptions(TypedDict, total=False):
    lease_seconds: float
    lease_wait: float
    detect_dead_holders: bool
    ttl: Ttl


class Finished:
    """Lets a call that is already over be awaited, so that `setup()` suits sync and async programs."""

    def __await__(self) -> Iterator[None]:
        return iter(())


class BaseCheckpointSaver(AbstractSaver[Version]):
    """Keeps threads and their checkpoints. Every saver serves sync and async callers, from any thread.

    A subclass may implement `put`, `put_writes`, `get_tuple` and `list`, as one written for LangGraph does.

    Args:
        serde: how values are decoded and encrypted.
        backend: for a database of your own; see `rotonda.checkpoint.backend`.
        lease_seconds: how long a thread stays held after its run's last sign of life. 30 by default.
        lease_wait: how many seconds a second run on a thread waits for its turn. 600 by default.
        detect_dead_holders: take a thread over at once from a process that has ended on this host.
            Turn it off where machines are cloned while they run, and so cannot be told apart.
        ttl: delete a finished thread this long after its last run: seconds, a timedelta, or
            `{"default_ttl": minutes, ...}`.
    """

    _ledger: Ledger | None = None  # a saver that was written for LangGraph has none

    def __init__(
        self, *, serde: Any = None, backend: Backend | None = None, **options: Unpack[LeaseOptions]
    ) -> None:
        if unknown := options.keys() - LeaseOptions.__annotations__.keys():
            raise TypeError(f"{type(self).__name__}() got an unexpected keyword argument {min(unknown)!r}")
        super().__init__(serde=serde)
        if backend is not None:
            self._ledger = Ledger(backend, serde, **options)

    def setup(self) -> Any:
        """Connect, create the tables and check their format. First use does this by itself."""
        if self._ledger:
            self._ledger.backend.setup()
        return Finished()

    def close(self) -> None:
        """Close the connections that this saver opened. Using it again opens new ones."""
        if self._ledger:
            self._ledger.expiry.finish()
            self._ledger.backend.close()

    def get(self, config: Config) -> Checkpoint | None:
        found = self.get_tuple(config)
        return found.checkpoint if found else None

    def get_tuple(self, config: Config) -> CheckpointTuple | None:
        """The checkpoint that `config` names, or else its thread's newest."""
        return get_tuple(ledger_of(self), config)

    def list(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[CheckpointTuple]:
        """A thread's checkpoints, newest first, whose metadata has `filter`'s values. With None, every thread's."""
        yield from list_tuples(ledger_of(self), config, filter, before, limit)

    def put(
        self, config: Config, checkpoint: Mapping[str, Any], metadata: Mapping[str, Any], new_versions: Any
    ) -> dict[str, Any]:
        """Store a checkpoint after the one that `config` names, and return its config. It waits for a run to end."""
        return _putting.put(ledger_of(self), config, checkpoint, metadata)

    def put_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        """Add to a checkpoint's `pending_writes`. No run applies them: to change a state, use `update_state`."""
        _putting.put_writes(ledger_of(self), config, writes, task_id, task_path)

    def thread(self, thread_id: str) -> Thread | None:
        """A thread's status and details, without its state."""
        return ledger_of(self).thread(str(thread_id))

    def threads(
        self,
        *,
        newest_first: bool = False,
        after: Thread | str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> Iterator[Thread]:
        """The threads that pass every filter, read a page at a time, in the order of `changed_at`.

        `graph`, `metadata` and `held` use no index, and nor does `prefix` on Redis. Nested dicts in
        `metadata` match in part. A thread that is damaged, or encrypted with another key, is listed with
        a `problem` in place of its `interrupts`.

        Args:
            status: one or several of "running", "interrupted", "failed" and "done".
            graph: the name of the graph that ran last.
            metadata: entries that the thread's metadata has.
            older_than, newer_than: seconds, a timedelta or a datetime, against `changed_at`.
            due_by: a Unix time that `wake_at` has reached.
            held: whether a live run has the thread.
            prefix: the start of the id.
            after: the last thread of the page before, or its `cursor`.
        """
        return Listing(ledger_of(self), filters).threads(newest_first, after, limit)

    def count_threads(self, **filters: Unpack[Filters]) -> int:
        """How many threads pass the filters of `threads`."""
        return Listing(ledger_of(self), filters).count()

    def delete_thread(self, thread_id: str) -> None:
        """Remove a thread, and a server's records of it. A run that holds it fails at its next write."""
        Upkeep(ledger_of(self)).delete(str(thread_id))

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        """Make a new thread with the same history, which then goes its own way.

        Unlike an export, a copy forgets each `idempotency_key=` that was passed to a run. Waiting tasks keep their own.
        """
        copy_thread(ledger_of(self), str(source_thread_id), str(target_thread_id))

    def export_thread(self, thread_id: str, *, decrypt: bool = False) -> str:
        """A thread and its history as text, for any saver's `import_thread`. Encrypted data stays so by default."""
        from rotonda.checkpoint._upkeep.export import export_thread

        return export_thread(ledger_of(self), str(thread_id), decrypt)

    def import_thread(self, text: str | bytes, *, thread_id: str | None = None) -> str:
        """Make a thread from an export, under its own id or `thread_id`, and return the id. Never overwrites."""
        from rotonda.checkpoint._upkeep.export import import_thread

        return import_thread(ledger_of(self), text, None if thread_id is None else str(thread_id))

    def prune(
        self,
        thread_ids: Iterable[str] | None = None,
        *,
        strategy: str = "keep_latest",
        keep: int | None = None,
        older_than: Age | None = None,
        include_unfinished: bool = False,
        dry_run: bool = False,
    ) -> UpkeepReport:
        """Remove old checkpoints, or with `strategy="delete"` whole threads. A thread that a run holds is skipped.

        Each thread is rewritten in one commit, and one that is damaged is left alone, with the reason in
        `skipped`. The newest checkpoints are counted across forks. Beside them stay the subgraph
        checkpoints that they need, the result of each idempotency key, and the start of an unfinished
        replay. Threads that are deleted by id go whatever their status.

        Args:
            thread_ids: which threads; by default all.
            keep: how many of each thread's newest checkpoints stay; by default 1.
            older_than: remove only what is older than this: seconds, a timedelta or a datetime.
            include_unfinished: when deleting by age, take waiting and unfinished threads too.
        """
        return Upkeep(ledger_of(self), dry_run).prune(
            thread_ids, strategy, keep, older_than, include_unfinished
        )

    def delete_for_runs(
        self, run_ids: Iterable[str], *, thread_ids: Iterable[str] | None = None
    ) -> UpkeepReport:
        """Remove the checkpoints whose metadata has one of these as `run_id`. Reads every thread unless told which.

        A thread that loses its latest checkpoint goes back to the newest one left. If that had work to
        do, `None` runs it again.
        """
        return Upkeep(ledger_of(self)).delete_runs(run_ids, thread_ids)

    def set_ttl(self, thread_id: str, ttl: float | timedelta | None) -> None:
        """Give a thread a TTL of its own, counted from now. `math.inf` keeps it; None goes back to the saver's."""
        set_ttl(ledger_of(self), str(thread_id), ttl)

    def expire(self, *, include_unfinished: bool | None = None, dry_run: bool = False) -> UpkeepReport:
        """Delete the threads whose TTL has run out. Waiting and unfinished ones stay unless asked for.

        An expired thread can be used until then. As a dict, a saver's `ttl` takes `default_ttl` in
        minutes, `refresh_on_read` (off) to let reading restart the time, `sweep_interval_minutes` (1) as
        the least time between background sweeps, and `include_unfinished` (off).
        """
        ledger = ledger_of(self)
        asked = ledger.expiry.include_unfinished if include_unfinished is None else include_unfinished
        return Upkeep(ledger, dry_run).expire(asked)

    def erase(self, *thread_ids: str) -> None:
        """Delete threads, and on SQLite rebuild the file, so that no deleted thread leaves a byte in it."""
        ledger = ledger_of(self)
        if any(isinstance(each, Iterable) and not isinstance(each, str) for each in thread_ids):
            raise TypeError("erase takes each id as an argument. Write saver.erase(*thread_ids).")
        for thread_id in thread_ids:
            Upkeep(ledger).delete(str(thread_id))
        ledger.backend.scrub()

    def reencrypt(self, thread_ids: Iterable[str] | None = None) -> UpkeepReport:
        """Write threads and a server's records under the first key. Keep older keys until none is `skipped`.

        Each thread is one commit, so it can be stopped and run again. It skips threads that a run holds,
        and records that no key opens. On SQLite it ends by rebuilding the file, so that the old bytes are
        gone.
        """
        return Upkeep(ledger_of(self)).reencrypt(thread_ids, getattr(self.serde, "cipher", None))

    async def asetup(self) -> None:
        if self._ledger:
            await self._off_loop(self._ledger.backend.setup)

    async def aclose(self) -> None:
        await self._off_loop(self.close)

    async def aget(self, config: Config) -> Checkpoint | None:
        found = await self.aget_tuple(config)
        return found.checkpoint if found else None

    async def aget_tuple(self, config: Config) -> CheckpointTuple | None:
        return await self._off_loop(self.get_tuple, config)

    async def alist(
        self,
        config: Config | None,
        *,
        filter: dict[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[CheckpointTuple]:
        found = self.list(config, filter=filter, before=before, limit=limit)
        while some := await self._off_loop(lambda: tuple(islice(found, 8))):
            for each in some:
                yield each

    async def athreads(
        self,
        *,
        newest_first: bool = False,
        after: Thread | str | None = None,
        limit: int | None = None,
        **filters: Unpack[Filters],
    ) -> AsyncIterator[Thread]:
        found = self.threads(newest_first=newest_first, after=after, limit=limit, **filters)
        while some := await self._off_loop(lambda: tuple(islice(found, 64))):
            for each in some:
                yield each

    async def aput(
        self, config: Config, checkpoint: Mapping[str, Any], metadata: Mapping[str, Any], new_versions: Any
    ) -> dict[str, Any]:
        return await off_loop(self.put, config, checkpoint, metadata, new_versions)

    async def aput_writes(
        self, config: Config, writes: Sequence[tuple[str, Any]], task_id: str, task_path: str = ""
    ) -> None:
        await off_loop(self.put_writes, config, writes, task_id, *[task_path] * bool(task_path))

    athread = _awaitable(thread)
    acount_threads = _awaitable(count_threads)
    adelete_thread = _awaitable(delete_thread)
    acopy_thread = _awaitable(copy_thread)
    aexport_thread = _awaitable(export_thread)
    aimport_thread = _awaitable(import_thread)
    aprune = _awaitable(prune)
    adelete_for_runs = _awaitable(delete_for_runs)
    aset_ttl = _awaitable(set_ttl)
    aexpire = _awaitable(expire)
    aerase = _awaitable(erase)
    areencrypt = _awaitable(reencrypt)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *failure: object) -> None:
        await self.aclose()

    def _replaces(self, methods: Sequence[str], base: type | None = None) -> bool:
        return super()._replaces(methods, BaseCheckpointSaver)

    async def _off_loop(self, function: Callable[..., Result], *args: Any) -> Result:
        is_instant = self._ledger and not self._ledger.blocking and not self._replaces(PROTOCOL)
        return function(*args) if is_instant else await off_loop(function, *args)


class AsyncSetup(BaseCheckpointSaver[str]):
    """The one method in which a saver named Async... differs."""

    async def setup(self) -> None:
        await self.asetup()
