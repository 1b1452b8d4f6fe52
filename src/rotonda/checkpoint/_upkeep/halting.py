"""Closing a run that was cut off, so that `recover()` leaves its thread alone."""

from __future__ import annotations

from rotonda._records import Status
from rotonda.checkpoint._ledger import Ledger
from rotonda.checkpoint.backend import Commit


def halt(ledger: Ledger, thread_id: str, run_key: str, status: Status, at: float) -> None:
    """Give the thread this status, if the run with this idempotency key and lease owner left it running."""
    backend = ledger.backend
    row = backend.thread(thread_id)
    if not (row and row.status == "running" and backend.head_of_run(thread_id, run_key)):
        return
    if lease := ledger.try_lease(thread_id, owner=run_key):
        try:
            if lease.thread and lease.thread.status == "running":
                backend.commit(Commit(thread_id, lease.token, {"status": status, "changed_at": at}))
        finally:
            lease.release()
