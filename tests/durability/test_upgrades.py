"""Tables go from one format to the next whole, and once."""

import multiprocessing
import os
import signal
import uuid
from functools import partial

import pytest

from rotonda._sql import Tables
from rotonda._sql.postgres import PostgresDatabase
from rotonda._sql.sqlite import open_sqlite
from rotonda.errors import StorageError

FIRST = Tables("notes", 1, ["CREATE TABLE @notes (n BIGINT)"])


def third(last=lambda run: None):
    upgrades = [["ALTER TABLE @notes ADD COLUMN body BYTEA"], ["UPDATE @notes SET n = n + 1", last]]
    return Tables("notes", 3, ["CREATE TABLE @notes (n BIGINT, body BYTEA)"], upgrades)


@pytest.fixture(params=["sqlite", "postgres"])
def reopen(request, tmp_path):
    """Opens a database that has one note in format 1."""
    if request.param == "sqlite":
        reopen = partial(open_sqlite, tmp_path / "notes.db")
    else:
        url = (
            request.getfixturevalue("postgres").url
            + "?options=-cdefault_transaction_isolation%3Dserializable"
        )
        reopen = partial(PostgresDatabase, url, schema=f"test_{uuid.uuid4().hex}")
    database = reopen()
    database.ensure(FIRST)
    database.write([("INSERT INTO @notes VALUES (?)", [(0,)])])
    database.close()
    return reopen


def test_processes_that_race_upgrade_once_and_an_earlier_release_is_refused(reopen, fork):
    together = multiprocessing.get_context("fork").Barrier(3)

    def upgrade():
        database = reopen()
        define = database.define
        database.define = lambda work, slow: (
            together.wait(30),
            define(work, slow=slow),
        )  # all have seen format 1
        database.ensure(third())

    children = [fork(upgrade) for _ in range(3)]
    assert [child.join() or child.exitcode for child in children] == [0, 0, 0]
    assert reopen().query("SELECT * FROM @notes") == [(1, None)]
    with pytest.raises(StorageError, match=r"format 3.*Upgrade Rotonda"):
        reopen().ensure(FIRST)


def test_a_process_killed_midway_leaves_the_earlier_format(reopen, fork):
    child = fork(lambda: reopen().ensure(third(lambda run: os.kill(os.getpid(), signal.SIGKILL))))
    child.join()
    assert child.exitcode == -signal.SIGKILL
    assert reopen().ensure(FIRST)
    assert reopen().query("SELECT * FROM @notes") == [(0,)]
    assert reopen().ensure(third())
    assert reopen().query("SELECT * FROM @notes") == [(1, None)]


def test_read_only_takes_an_earlier_format_only_if_its_tables_are_the_same(reopen):
    assert reopen(read_only=True).ensure(Tables("notes", 2, FIRST.definitions, [[]]))
    with pytest.raises(StorageError, match="Open it once for writing"):
        reopen(read_only=True).ensure(third())
    assert reopen().query("SELECT version FROM @formats") == [(1,)]


def test_a_format_needs_its_upgrade():
    with pytest.raises(ValueError, match="needs an upgrade"):
        Tables("notes", 2, FIRST.definitions)
