"""How a transaction whose COMMIT got no reply finds out whether it took effect.

It first writes a receipt, and so does its next attempt. That write waits while the earlier attempt is still open,
and changes nothing if that committed. A transaction's id would not do: after a crash or a failover, another
transaction can get the same one.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

from rotonda._sql.database import Tables

RECEIPTS = Tables(
    "receipts",
    1,
    [
        """CREATE TABLE @receipts (
            writer TEXT NOT NULL PRIMARY KEY, number BIGINT NOT NULL, written_at TIMESTAMPTZ NOT NULL)"""
    ],
)

_WRITE = """
    INSERT INTO @receipts AS earlier (writer, number, written_at) VALUES ('{}', {}, now())
    ON CONFLICT (writer) DO UPDATE SET number = excluded.number, written_at = excluded.written_at
    WHERE earlier.number < excluded.number"""
_FORGET = """
    DELETE FROM @receipts WHERE writer IN (
        SELECT writer FROM @receipts WHERE written_at < now() - interval '7 days' FOR UPDATE SKIP LOCKED)"""


class Writers:
    """A writer has one row and one transaction at a time, so the table does not grow with the work."""

    def __init__(self) -> None:
        self._idle: list[tuple[str, int]] = []
        self._pid = os.getpid()

    @contextmanager
    def receipt(self) -> Iterator[list[str]]:
        """Statements, the last of which changes a row unless it has been committed before."""
        if self._pid != os.getpid():
            self._idle, self._pid = [], os.getpid()
        try:
            writer, number = self._idle.pop()
        except IndexError:
            writer, number = os.urandom(16).hex(), 0
        try:
            yield [*([] if number else [_FORGET]), _WRITE.format(writer, number)]
        finally:
            self._idle.append((writer, number + 1))
