"""Work over many threads: pruning, expiry and encrypting anew. Each thread changes whole or not at all."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from rotonda.checkpoint._listing import Age, Listing, moment, seconds
from rotonda.checkpoint._upkeep.expiry import FOREVER
from rotonda.checkpoint._upkeep.image import Image, NoSuchThreadError, holding, read_image, write_image
from rotonda.checkpoint._upkeep.served import Served
from rotonda.checkpoint._upkeep.thinning import Address, History
from rotonda.checkpoint.backend import ThreadRow
from rotonda.errors import CorruptCheckpointError, DecryptionError, StorageError, ThreadBusyError

if TYPE_CHECKING:
    from rotonda.checkpoint._ledger import Ledger


@dataclass
class UpkeepReport:
    """What was done, or what a dry run would have done."""

    dry_run: bool = False
    rewritten: list[str] = field(default_factory=list)  # ids of threads
    deleted: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)  # the reason, by id
    checkpoints: int = 0  # removed from the rewritten threads
    bytes: int = 0  # likewise


class Upkeep:
    def __init__(self, ledger: Ledger, dry_run: bool = False) -> None:
        self._ledger = ledger
        self._report = UpkeepReport(dry_run)

    @cached_property
    def _served(self) -> Served:
        return Served(self._ledger)

    def delete(self, thread_id: str) -> None:
        """Whatever its state, and whoever holds it."""
        self._served.forget(thread_id)
        self._ledger.delete(thread_id)

    def prune(
        self,
        thread_ids: Iterable[str] | None,
        strategy: str,
        keep: int | None,
        older_than: Age | None,
        include_unfinished: bool,
    ) -> UpkeepReport:
        if strategy not in ("keep_latest", "delete"):
            raise ValueError(f"strategy must be 'keep_latest' or 'delete', got {strategy!r}.")
        if keep is not None and (strategy == "delete" or type(keep) is not int or keep < 1):
            raise ValueError(f"keep must be 1 or more, and goes with strategy='keep_latest'; got {keep!r}.")
        if thread_ids is None and keep is None and older_than is None:
            raise ValueError("Say what to prune: give thread_ids, keep= or older_than=.")
        cut = moment(older_than, "older_than")
        if strategy == "keep_latest":
            return self._each(thread_ids, lambda id: self._thin(id, lambda past: past.needed(keep or 1, cut)))

        def is_due(row: ThreadRow) -> bool:
            return cut is None or row.updated_at < cut

        named = thread_ids is not None and cut is None
        if thread_ids is None:
            thread_ids = (row.thread_id for row in Listing(self._ledger, {"older_than": older_than}).rows())
        return self._each(thread_ids, lambda id: self._delete(id, is_due, include_unfinished or named))

    def expire(self, include_unfinished: bool) -> UpkeepReport:
        now = time.time()

        def is_due(row: ThreadRow) -> bool:
            return row.expires_at is not None and row.expires_at <= now

        statuses = None if include_unfinished else ("done", "failed")
        due = (row.thread_id for row in Listing(self._ledger, {"status": statuses}, expired_by=now).rows())
        return self._each(due, lambda id: self._delete(id, is_due, include_unfinished))

    def delete_runs(self, run_ids: Iterable[str], thread_ids: Iterable[str] | None) -> UpkeepReport:
        runs = set(_ids(run_ids, "run_ids"))

        def of_other_runs(past: History) -> set[Address]:
            decode = past.frames.decode
            return {
                at
                for at, stored in past.stored.items()
                if not stored.metadata or decode(stored.metadata, lenient=True).get("run_id") not in runs
            }

        return self._each(thread_ids if runs else (), lambda id: self._thin(id, of_other_runs))

    def reencrypt(self, thread_ids: Iterable[str] | None, cipher: Any) -> UpkeepReport:
        ledger = self._ledger
        if ledger.storage.seal is None:
            raise ValueError("This saver has no key. Give it serde=EncryptedSerializer.from_keys(new, old).")

        def rewrite(thread_id: str) -> None:
            with holding(ledger, thread_id) as lease:
                write_image(lease, read_image(ledger, thread_id).reframed(lease.frames, lease.frames))
            self._report.rewritten.append(thread_id)

        report = self._each(thread_ids, rewrite)
        scopes: list[str | None] = [None] if thread_ids is None else [*report.rewritten, *report.skipped]
        resealed = [self._served.reseal(cipher, scope, report.skipped) for scope in scopes if cipher]
        if report.rewritten or any(resealed):
            ledger.backend.scrub()
        return report

    def _each(self, thread_ids: Iterable[str] | None, work: Callable[[str], None]) -> UpkeepReport:
        if thread_ids is None:
            thread_ids = (row.thread_id for row in Listing(self._ledger, {}).rows())
        seen: set[str] = set()  # a busy thread keeps moving to the end of a listing
        for thread_id in _ids(thread_ids, "thread_ids"):
            if thread_id not in seen:
                seen.add(thread_id)
                try:
                    work(thread_id)
                except (NoSuchThreadError, ThreadBusyError, CorruptCheckpointError, DecryptionError) as error:
                    self._report.skipped[thread_id] = str(error)
        return self._report

    def _delete(self, thread_id: str, is_due: Callable[[ThreadRow], bool], unfinished_too: bool) -> None:
        ledger = self._ledger

        def may_go() -> bool:
            row = ledger.backend.thread(thread_id)
            if row is None or row.status is None:
                raise NoSuchThreadError(thread_id)
            if not is_due(row):
                return False
            waits = row.status in ("running", "interrupted") or row.interrupts
            if not unfinished_too and (waits or self._served.has_unfinished_run(thread_id)):
                raise ThreadBusyError(f"Thread {thread_id!r} is unfinished. Pass include_unfinished=True.")
            return True

        if not may_go():
            return
        if self._report.dry_run:
            self._refuse_if_held(thread_id)
        else:
            with holding(ledger, thread_id) as lease:
                if not may_go():  # a run was quicker
                    return
                self._served.forget(thread_id)
                ledger.backend.delete(thread_id, lease.token)
                ledger.warm.forget(thread_id)
        self._report.deleted.append(thread_id)

    def _thin(self, thread_id: str, choose: Callable[[History], set[Address]]) -> None:
        ledger, report = self._ledger, self._report

        def plan() -> tuple[Image, Image]:
            past = History(read_image(ledger, thread_id), ledger.frames(thread_id))
            kept = choose(past)
            return past.image, past.image if len(kept) == len(past.stored) else _rolled_back(past, kept)

        before, after = plan()  # most threads have nothing to lose, and are never held up
        if after is before:
            return
        if report.dry_run:
            self._refuse_if_held(thread_id)
        else:
            with holding(ledger, thread_id) as lease:
                before, after = plan()
                if after.checkpoints:
                    write_image(lease, after)
                else:
                    ledger.backend.delete(thread_id, lease.token)
                    ledger.warm.forget(thread_id)
        (report.rewritten if after.checkpoints else report.deleted).append(thread_id)
        if after.checkpoints:
            report.checkpoints += len(before.checkpoints) - len(after.checkpoints)
            report.bytes += before.size() - after.size()

    def _refuse_if_held(self, thread_id: str) -> None:
        if (row := self._ledger.backend.thread(thread_id)) and self._ledger.is_held(row):
            raise ThreadBusyError(f"A run holds thread {thread_id!r}.")


def sweep(ledger: Ledger) -> None:
    try:
        Upkeep(ledger).expire(ledger.expiry.include_unfinished)
    except StorageError as error:
        import logging

        logging.getLogger("rotonda").warning("Expired threads were not deleted this time: %s", error)


def set_ttl(ledger: Ledger, thread_id: str, ttl: float | timedelta | None) -> None:
    own = None if ttl is None else min(seconds(ttl, "ttl"), FOREVER)
    if lease := ledger.local_lease(thread_id):  # a node may set its own thread's
        lease.set_ttl(own)
        return
    with holding(ledger, thread_id) as lease:
        if lease.thread is None:
            raise NoSuchThreadError(thread_id)
        lease.set_ttl(own)


def _rolled_back(past: History, kept: set[Address]) -> Image:
    """If the head has gone, the thread stands at the newest checkpoint that is left."""
    image = past.only(kept)
    row = image.row
    if row.head and ("", row.head) not in kept:
        row.head = max((id for namespace, id in kept if not namespace), default=None)
        row.status = "interrupted" if row.head and past.stored["", row.head].schedule[0] else "done"
        row.interrupts = row.input_digest = row.wake_at = None
    return image


def _ids(ids: Iterable[str], name: str) -> Iterable[str]:
    if isinstance(ids, str):
        raise TypeError(f"{name} is a list of ids. Write [{ids!r}].")
    return map(str, ids)
