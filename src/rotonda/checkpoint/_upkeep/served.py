"""The records that a server or a fleet keeps beside a saver's tables, which upkeep must reach with none running.

A package registers its tables in a file `upkeep.json`. That is data, so a program that lacks the package's extra
can read it too.
"""

from __future__ import annotations

import base64
from collections.abc import Iterator
from functools import cache
from graphlib import TopologicalSorter
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from msgspec import Struct
from msgspec.json import decode

from rotonda.errors import DecryptionError

if TYPE_CHECKING:
    from rotonda._sql import Database, Row
    from rotonda.checkpoint._ledger import Ledger

_PAGE = 100


class Records(Struct, forbid_unknown_fields=True):
    table: str
    of_thread: str | None = None  # a condition, in which each `?` is the thread's id
    key: str = ""
    sealed: tuple[str, ...] = ()  # the columns that are encrypted if there is a key
    unfinished: str | None = None  # a condition on a row that keeps its thread from expiring


class _Part(Struct, forbid_unknown_fields=True):
    # Each before those through which its rows are found, or into which they are copied.
    records: list[Records]
    builds_on: tuple[str, ...] = ()  # the parts whose records come after all of these


@cache
def registered() -> dict[str, list[Records]]:
    """By the name of their part in `@formats`, in the order in which to work on them."""
    found = {package.name: package / "upkeep.json" for package in files("rotonda").iterdir()}
    parts = {name: decode(file.read_bytes(), type=_Part) for name, file in found.items() if file.is_file()}
    upwards = TopologicalSorter({name: part.builds_on for name, part in parts.items()}).static_order()
    return {name: parts[name].records for name in reversed([*upwards])}


def seal(cipher: Any, text: str) -> str:
    name, sealed = cipher.encrypt(text.encode())
    return f"{name}:{base64.b64encode(sealed).decode()}"


def is_plain(stored: str) -> bool:
    return stored.startswith("{")


def unseal(cipher: Any, stored: str) -> str:
    name, _, sealed = stored.rpartition(":")
    return str(cipher.decrypt(name, base64.b64decode(sealed)).decode())


class Served:
    """Has nothing in a database that no server has used, or that is not SQL."""

    def __init__(self, ledger: Ledger) -> None:
        self._db: Database = getattr(ledger.backend, "database", None)  # type: ignore[assignment]
        self._records: list[Records] = []
        if self._db and self._db.has_table("rotonda_formats"):
            parts = {part for (part,) in self._db.query("SELECT part FROM @formats")}
            self._records = [
                each for part, records in registered().items() if part in parts for each in records
            ]

    def knows(self, thread_id: str) -> bool:
        """A server's thread need not have a checkpoint."""
        return any(
            self._has(each.table, each.of_thread, thread_id) for each in self._records if each.of_thread
        )

    def has_unfinished_run(self, thread_id: str) -> bool:
        return any(
            self._has(each.table, f"{each.of_thread} AND {each.unfinished}", thread_id)
            for each in self._records
            if each.unfinished
        )

    def forget(self, thread_id: str) -> None:
        """Call it before the thread is deleted, so that work that was cut off can find the thread again."""
        statements = [
            (f"DELETE FROM @{each.table} WHERE {each.of_thread}", [_values(each.of_thread, thread_id)])
            for each in self._records
            if each.of_thread
        ]
        if statements:
            self._db.write(statements, synced=False)  # a later synced commit takes it along

    def reseal(self, cipher: Any, thread_id: str | None, skipped: dict[str, str]) -> bool:
        """Encrypt anew one thread's records, or all that there are. False if there were none."""
        changed = False
        for records in self._records:
            if thread_id is not None and not records.of_thread:
                continue
            for column in records.sealed:
                for page in self._pages(records, column, thread_id):
                    changed |= self._reseal_page(cipher, records, column, page, skipped)
        return changed

    def _pages(self, records: Records, column: str, thread_id: str | None) -> Iterator[list[Row]]:
        """Each row has a text, and then its key."""
        key, where = records.key, f"{column} IS NOT NULL"
        values: list[str] = []
        if thread_id is not None:
            where += f" AND {records.of_thread}"
            values = _values(where, thread_id)
        select, order = f"SELECT {column}, {key} FROM @{records.table} WHERE {where}", f"ORDER BY {key}"
        page = self._db.query(f"{select} {order} LIMIT {_PAGE}", values)
        while page:
            yield page
            following = f"{select} AND ({key}) > ({_marks(key)}) {order} LIMIT {_PAGE}"
            page = self._db.query(following, [*values, *page[-1][1:]])

    def _reseal_page(
        self, cipher: Any, records: Records, column: str, page: list[Row], skipped: dict[str, str]
    ) -> bool:
        changes = []
        for stored, *key in page:
            try:
                text = stored if is_plain(stored) else unseal(cipher, stored)
            except (DecryptionError, ValueError) as error:
                skipped[f"rotonda_{records.table} {key[0]}"] = str(error)
            else:
                changes.append((seal(cipher, text), *key, stored))
        # What a server has written in the meantime stays.
        unchanged = f"({records.key}) = ({_marks(records.key)}) AND {column} = ?"
        if changes:
            self._db.write([(f"UPDATE @{records.table} SET {column} = ? WHERE {unchanged}", changes)])
        return bool(changes)

    def _has(self, table: str, condition: str, thread_id: str) -> bool:
        sql = f"SELECT 1 FROM @{table} WHERE {condition} LIMIT 1"
        return bool(self._db.query(sql, _values(condition, thread_id)))


def _values(condition: str, thread_id: str) -> list[str]:
    from rotonda._sql import to_text

    return [to_text(thread_id)] * condition.count("?")


def _marks(columns: str) -> str:
    return ", ".join("?" for _ in columns.split(","))
