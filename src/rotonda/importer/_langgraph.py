"""The import of a whole database, a thread at a time."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from typing import Any

from rotonda._blobs import CannotCarry
from rotonda.checkpoint._face import Ledger
from rotonda.checkpoint.backend import Commit
from rotonda.engine.plan import Plan
from rotonda.importer._items import import_items
from rotonda.importer._report import ImportReport, contained
from rotonda.importer._source import Location, Source
from rotonda.importer._target import open_target
from rotonda.importer._thread import SourceThread


def import_langgraph(
    source: Location,
    target: Any,
    *,
    store: Any = None,
    graph: Any = None,
    threads: Iterable[str] | None = None,
    key: bytes | str | None = None,
    serde: Any = None,
    source_schema: str | None = None,
    schema: str | None = None,
    dry_run: bool = False,
    progress: Callable[[ImportReport], object] | None = None,
) -> ImportReport:
    """Copy LangGraph's threads and store items. The source is only read, and nothing is overwritten.

    Each thread is one commit, and one is held in memory at a time. An object becomes its class in a
    program that has loaded that; a pydantic model is then validated, and an error is a stand-in with the
    same name and `repr`. A saver as the target needs `store` for the items, and must encrypt if the
    source does.

    Args:
        source: the path of LangGraph's SQLite file, or the URL of its PostgreSQL database.
        target: a saver, or a path or URL, which may be the source's own.
        store: where the items go. By default, into the database that `target` names.
        graph: the threads' graph, compiled with Rotonda. The report says when it is needed.
        threads: import only these, and no items.
        key: the AES key of encrypted threads.
        serde: for a target that is a path or URL. By default its threads are encrypted with `key`, if given.
        source_schema, schema: the PostgreSQL schemas of the source and of the target.
        dry_run: read and convert everything, and write nothing.
        progress: called with the report so far, after each thread and each page of items.
    """
    if graph is not None and not isinstance(getattr(graph, "plan", None), Plan):
        raise TypeError(f"graph must be compiled with Rotonda, and this is a {_kind(graph)}.")
    if isinstance(threads, str):
        raise TypeError(f"threads takes several ids. Write threads=[{threads!r}].")
    key = key.encode() if isinstance(key, str) else key
    if key is not None and len(key) not in (16, 24, 32):
        raise ValueError(f"An AES key has 16, 24 or 32 bytes, and this one has {len(key)}.")
    chosen = None if threads is None else [*dict.fromkeys(map(str, threads))]
    with ExitStack() as opened:
        tables = Source(source, source_schema)
        opened.callback(tables.database.close)
        if not tables.has_threads and not tables.has_store:
            raise ValueError(
                f"{tables.database.name} has none of LangGraph's tables. Check the path, or the URL and schema."
            )
        ledger, store = open_target(target, store, schema, key, serde, dry_run, opened)
        report = ImportReport(threads_found=tables.thread_count() if chosen is None else len(chosen))
        for thread_id in tables.thread_ids() if chosen is None else chosen:
            try:
                with contained():
                    thread = SourceThread(tables, thread_id, key, graph, chosen is not None)
                _import_thread(thread, ledger, report, dry_run)
            except CannotCarry as reason:
                report.threads_left[str(thread_id)] = str(reason)
            if progress:
                progress(report)
        if tables.has_store and chosen is None:
            for _ in import_items(tables, store, report, dry_run):
                if progress:
                    progress(report)
    return report


def _kind(value: Any) -> str:
    return f"{type(value).__module__}.{type(value).__name__}"


def _import_thread(thread: SourceThread, ledger: Ledger, report: ImportReport, dry_run: bool) -> None:
    row = ledger.backend.thread(thread.id)
    if not (row and row.status):
        with contained():
            commit = thread.as_commit(ledger.frames(thread.id))
        if dry_run or _write(ledger, commit):
            report.threads_imported += 1
            report.threads_waiting += commit.fields["status"] != "done"
            report.checkpoints += len(commit.checkpoints)
            if thread.note:
                report.notes[thread.id] = thread.note
            return
    newest = thread.outline[""][-1]
    if [row.id for row in ledger.backend.newer(thread.id, "", newest, 1)] != [newest]:
        raise CannotCarry(
            "Rotonda has a thread of this id that lacks LangGraph's newest checkpoint: another thread, or one "
            "that went on in LangGraph after its import. To replace it, delete it in Rotonda and import again."
        )
    report.threads_present += 1


def _write(ledger: Ledger, commit: Commit) -> bool:
    """False if the thread has appeared meanwhile."""
    if (lease := ledger.try_lease(commit.thread_id, importing=True)) is None:
        raise CannotCarry(
            "A run or another import holds a thread of this id. Import again when it has ended."
        )
    try:
        if lease.thread:
            return False
        commit.token = lease.token
        commit.fields["expires_at"] = ledger.expiry.deadline(None, time.time())  # an import counts as a use
        if not ledger.backend.commit(commit):
            raise CannotCarry("It was taken over or deleted during the import. Import again.")
        lease.written.add("")
        return True
    finally:
        lease.release()
