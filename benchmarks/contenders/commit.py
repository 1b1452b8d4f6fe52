"""The floor of a durable step: one small row, inserted and synced in one statement, into a table with no index."""

import sqlite3
from contextlib import closing
from typing import Any

from harness import Library, Setup, expect, postgres


def inserts(cursor: Any, mark: str, steps: int) -> Setup:
    cursor.execute("CREATE TABLE steps (run integer, state text)")

    def run(number: int) -> None:
        for count in range(steps):
            cursor.execute(f"INSERT INTO steps VALUES ({mark}, {mark})", (number, f'{{"count": {count}}}'))
            expect(cursor.rowcount, 1)

    yield run


def sqlite_step(lib: Library) -> Setup:
    with closing(sqlite3.connect(lib.database, isolation_level=None)) as connection:
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
        yield from inserts(connection.cursor(), "?", lib.size)


def postgres_step(lib: Library) -> Setup:
    import psycopg

    with postgres() as url, psycopg.connect(url, autocommit=True) as connection:
        yield from inserts(connection.cursor(), "%s", lib.size)
