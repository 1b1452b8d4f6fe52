"""Answers for a thread's holder, from callers who do not hold it. They are task rows under ids of their own."""

from __future__ import annotations

import time
from collections.abc import Sequence

from rotonda._records import TaskRecord, keeping
from rotonda.checkpoint._holding.journal import Journal
from rotonda.checkpoint._rows.frames import Frames, task_label, unpack
from rotonda.checkpoint._rows.tasks import decode_task, encode_pending
from rotonda.checkpoint.backend import Backend, Commit, TaskRow

_OFFERED, _TAKEN = "offer-", "taken-"  # before a receipt; both sort after the id of every checkpoint


class Mailbox:
    def __init__(self, backend: Backend, frames: Frames) -> None:
        self._backend = backend
        self._frames = frames
        self._thread_id = frames.thread_id

    def post(self, offer: TaskRecord) -> None:
        at = _OFFERED + offer.slot
        body = self._frames.close(encode_pending(offer), task_label("", at, offer.slot))
        self._write([TaskRow("", at, offer.slot, body)], ())

    def withdraw(self, receipt: str) -> None:
        if self._read(at := _OFFERED + receipt, at):
            self._write((), [("", at)])

    def offers(self) -> list[TaskRecord]:
        return sorted(self._read(_OFFERED, _TAKEN), key=lambda offer: offer.started)

    def close(self, journal: keeping.Journal, receipt: str, error: Exception | None = None) -> None:
        assert isinstance(journal, Journal)
        journal.note(
            _TAKEN + receipt, [TaskRecord(receipt, "", done=error is None, error=error, kind="command")]
        )
        journal.clear(_OFFERED + receipt)

    def outcome(self, receipt: str) -> TaskRecord | None:
        return next(iter(self._read(_TAKEN + receipt, _TAKEN + receipt)), None)

    def _write(self, rows: Sequence[TaskRow], cleared: Sequence[tuple[str, str]]) -> None:
        """Under the token of whoever holds the thread."""
        while thread := self._backend.thread(self._thread_id):
            fields = {"updated_at": time.time()}
            if self._backend.commit(
                Commit(self._thread_id, thread.token, fields, tasks=rows, cleared=cleared)
            ):
                return

    def _read(self, first: str, last: str) -> list[TaskRecord]:
        rows = self._backend.tasks(self._thread_id, "", first, last)
        bodies = (self._frames.open(row.body, task_label("", row.checkpoint_id, row.slot)) for row in rows)
        return [decode_task(unpack(body), self._frames, False, lambda key, at: None) for body in bodies]
