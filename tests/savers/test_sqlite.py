import asyncio
import os
import sqlite3
import threading
import time
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import aiosqlite
import pytest
from support.journals import Run, history, save, states, task

from rotonda._sql import sqlite
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.backend import Claim, ThreadQuery
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.checkpoint.sqlite.aio import AsyncSqliteSaver
from rotonda.errors import CorruptCheckpointError, StorageError
from rotonda.store.sqlite import SqliteStore
from rotonda.types import Interrupt


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs ?#%.db"


def in_another_thread(work):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("same_thread", [True, False])
@pytest.mark.parametrize("in_memory", [True, False])
def test_a_users_connection_works_however_it_was_set_up(path, same_thread, in_memory):
    with closing(sqlite3.connect(":memory:" if in_memory else path, check_same_thread=same_thread)) as theirs:
        theirs.row_factory = lambda cursor, row: {"row": row}
        theirs.execute("CREATE TABLE own (n)")
        theirs.execute("INSERT INTO own VALUES (1)")
        theirs.commit()
        with SqliteSaver(theirs) as saver:
            save(saver, {"n": 1})
            in_another_thread(lambda saver=saver: save(saver, {"n": 2}))
            assert saver.conn is theirs
        del saver
        assert states(SqliteSaver(theirs)) == [{"n": 1}, {"n": 2}]
        assert theirs.execute("SELECT n FROM own").fetchall() == [{"row": (1,)}]


@pytest.mark.parametrize("same_thread", [True, False])
@pytest.mark.parametrize("in_memory", [True, False])
@pytest.mark.parametrize("ending", ["commit", "rollback"])
def test_a_users_transaction_is_left_for_them_to_end(path, same_thread, in_memory, ending, monkeypatch):
    monkeypatch.setattr(sqlite, "OWN_TRANSACTION_SECONDS", 0.02)
    with closing(sqlite3.connect(":memory:" if in_memory else path, check_same_thread=same_thread)) as theirs:
        theirs.execute("CREATE TABLE own (n)")
        theirs.execute("INSERT INTO own VALUES (1)")
        with pytest.raises(StorageError, match=r"commit\(\) or rollback"):
            save(SqliteSaver(theirs), {"n": 0})
        getattr(theirs, ending)()
        save(saver := SqliteSaver(theirs), {"n": 1})
        assert states(saver) == [{"n": 1}]
        assert theirs.execute("SELECT count(*) FROM own").fetchone() == (int(ending == "commit"),)


@pytest.mark.parametrize("as_uri", [True, False])
def test_a_new_file_is_private_and_an_existing_one_keeps_its_permissions(path, as_uri):
    with SqliteSaver(path.as_uri() if as_uri else path) as saver:
        save(saver, {})
        assert [file.stat().st_mode & 0o777 for file in path.parent.iterdir()] == [0o600] * 3
    path.chmod(0o660)
    with SqliteSaver(path) as saver:
        save(saver, {})
    assert path.stat().st_mode & 0o777 == 0o660


def test_the_wal_stays_small_and_is_emptied_only_while_no_one_can_write(path, monkeypatch):
    monkeypatch.setattr(sqlite, "_WAL_BYTES", 200_000)
    with SqliteSaver(path) as saver, closing(sqlite3.connect(path, timeout=0)) as other:
        run, could_write = Run(saver), []

        def try_to_write(statement):
            if "wal_checkpoint" in statement:
                with suppress(sqlite3.OperationalError):
                    other.execute("BEGIN IMMEDIATE")
                could_write.append(other.in_transaction)
                other.rollback()

        saver.conn.set_trace_callback(try_to_write)
        for n in range(30):
            run.commit({"text": os.urandom(20_000)})
            assert os.stat(f"{path}-wal").st_size < 400_000, n
        assert could_write and not any(could_write)
        assert saver.conn.execute("PRAGMA wal_autocheckpoint").fetchone() == (0,)
        run.lease.release()


def test_a_sqlite_without_returning_keeps_threads_and_refuses_what_needs_it(monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    sqlite._translate.cache_clear()
    save(saver := SqliteSaver(":memory:"), {"n": 0})
    assert states(saver) == [{"n": 0}]
    with pytest.raises(StorageError, match=r"need 3\.35"):
        SqliteStore(":memory:").sweep_ttl()


def test_an_aiosqlite_connection_works_from_the_loops_own_thread(path):
    async def main():
        async with aiosqlite.connect(path) as theirs:
            saver = AsyncSqliteSaver(theirs)
            await saver.setup()
            save(saver, {"n": 1})
        async with AsyncSqliteSaver.from_conn_string(path) as saver:
            return await saver.aget({"configurable": {"thread_id": "t"}})

    assert asyncio.run(main())["channel_values"] == {"n": 1}


def test_a_step_is_fully_synced_and_a_lease_is_not(path):
    saver = SqliteSaver(path)
    run = Run(saver)
    assert saver.conn.execute("PRAGMA synchronous").fetchone() == (1,)
    run.commit({})
    assert saver.conn.execute("PRAGMA synchronous").fetchone() == (2,)
    assert saver.conn.execute("PRAGMA fullfsync").fetchone() == (1,)
    assert saver.conn.execute("PRAGMA journal_mode").fetchone() == ("wal",)


def test_a_release_is_fully_synced_only_if_it_stores_something(path):
    saver = SqliteSaver(path)
    save(saver, {})
    assert saver.conn.execute("PRAGMA synchronous").fetchone() == (2,)
    Run(saver).lease.release()
    assert saver.conn.execute("PRAGMA synchronous").fetchone() == (1,)


def test_more_leases_than_one_statement_can_name_are_all_renewed():
    backend = ledger_of(SqliteSaver(":memory:")).backend
    leases = [(str(token), token) for token in range(1, 1001)]
    for name, token in leases[:-1]:
        backend.acquire(name, Claim(token, "holder", None, 0, 0))
    assert backend.renew_all(leases, 60) == [1000]
    assert all(backend.thread(name).held for name, _ in leases[:-1])


def test_waiting_writers_share_a_commit_and_one_failure_spares_the_rest(path):
    database, statements = sqlite.open_sqlite(path), []
    database.transact(lambda run: run("CREATE TABLE t (n UNIQUE)", ()))
    database.connection().set_trace_callback(statements.append)

    def insert(n):
        return database.write([("INSERT INTO t VALUES (?)", [(n,), (min(n, 4) + 10,)])])

    with ThreadPoolExecutor(6) as pool, database._lock:
        writes = [pool.submit(insert, n) for n in range(6)]
        while len(database._waiting) < 6:
            time.sleep(0.001)
    assert sum(write.exception() is not None for write in writes) == 1
    assert (statements.count("COMMIT"), database.query("SELECT count(*) FROM t")) == (1, [(10,)])


def test_a_finalizer_that_writes_amid_a_transaction_does_not_disturb_it(path):
    saver = SqliteSaver(path)
    dropped, database = Run(saver), ledger_of(saver).backend.database
    dropped.commit({})

    def work(run):
        run("CREATE TABLE own (n)", ())
        dropped.end("running")  # as the garbage collector might, at any point
        run("INSERT INTO own VALUES (1)", ())

    database.transact(work)
    assert (database.query("SELECT n FROM own"), ledger_of(saver).thread("t").held) == ([(1,)], False)


def test_a_busy_file_is_waited_for_but_not_for_ever(path, monkeypatch):
    saver = SqliteSaver(path)
    saver.setup()
    with closing(sqlite3.connect(path, check_same_thread=False)) as other:
        other.execute("BEGIN IMMEDIATE")
        with monkeypatch.context() as patch, pytest.raises(StorageError, match=r"locked.*Commit or close"):
            patch.setattr(sqlite, "BUSY_SECONDS", 0.02)
            Run(saver)
        threading.Timer(0.05, other.commit).start()
        save(saver, {"n": 1})
    assert states(saver) == [{"n": 1}]


def test_a_path_that_cannot_be_used_is_explained(tmp_path):
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    for name, remedy in [
        ("notes.txt", "something else"),
        ("no/runs.db", "does not exist"),
        ("", "is a folder"),
    ]:
        with pytest.raises(StorageError, match=remedy) as failure:
            Run(SqliteSaver(tmp_path / name))
        assert str(tmp_path / name) in str(failure.value)


def test_a_full_disk_is_explained_and_loses_nothing_earlier(path):
    saver = SqliteSaver(path)
    run = Run(saver)
    run.commit({"n": 0})
    saver.conn.execute("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match=r"Thread 't'.*runs.*Free some disk space"):
        run.commit({"n": "x" * 100_000})
    run.end("failed")
    save(saver, {"n": 1})
    assert states(saver) == [{"n": 0}, {"n": 1}]


def test_read_only_creates_neither_a_file_nor_tables(path):
    with pytest.raises(StorageError, match="does not exist"):
        SqliteSaver(path, read_only=True)
    assert not path.exists()
    with closing(sqlite3.connect(path)) as other:
        other.execute("CREATE TABLE own (n)")
    before = path.read_bytes()
    assert list(SqliteSaver(path, read_only=True).list(None)) == []
    assert path.read_bytes() == before


def test_a_column_that_a_later_release_adds_does_not_stop_this_one(path):
    with SqliteSaver(path) as saver:
        saver.setup()
        for table in ("threads", "checkpoints", "values", "tasks", "runs", "shapes"):
            saver.conn.execute(f"ALTER TABLE rotonda_{table} ADD COLUMN later TEXT")
        run = Run(saver)
        run.journal.note(run.add({"text": "x" * 500}).id, [task("a")])
        run.end("interrupted", idempotency_key="k")
        ledger_of(saver).remember_shape("digest", b"{}")
        assert states(saver) == [{"text": "x" * 500}]


def test_a_blob_of_an_unknown_kind_is_refused_as_newer():
    frames, body = ledger_of(SqliteSaver(":memory:")).frames("t"), b"payload\x02"
    with pytest.raises(StorageError, match=r"'t'.*newer format"):
        frames.open(body + zlib.crc32(body).to_bytes(4, "little"), b"")


def test_a_newer_format_is_refused(path):
    with SqliteSaver(path) as saver:
        saver.setup()
        saver.conn.execute("UPDATE rotonda_formats SET version = 99")
    with pytest.raises(StorageError, match=r"format 99.*Upgrade Rotonda"):
        states(SqliteSaver(path))


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE rotonda_checkpoints SET body = substr(body, 2)",
        "UPDATE rotonda_checkpoints SET body = 7",
        "UPDATE rotonda_checkpoints SET source = 'fork'",
        "UPDATE rotonda_checkpoints SET spans = x'80'",
        "UPDATE rotonda_values SET body = zeroblob(length(body))",
        "UPDATE rotonda_values SET previous = id",
        "DELETE FROM rotonda_values",
        "UPDATE rotonda_tasks SET slot = 'b'",
        "UPDATE rotonda_threads SET interrupts = x''",
        "UPDATE rotonda_threads SET metadata = '{'",
    ],
)
def test_a_damaged_row_names_its_thread_and_spares_the_others(damage):
    saver = SqliteSaver(":memory:")
    for name in ("t", "other"):
        run = Run(saver, name)
        run.journal.note(run.add({"text": "x" * 500}).id, [task("a")])
        run.end("interrupted", Interrupt("?"))
    saver.conn.execute(f"{damage} WHERE thread_id = 't'")
    with pytest.raises(CorruptCheckpointError, match="thread 't'"):
        history(saver)
        ledger_of(saver).thread("t")
    assert states(saver, "other") == [{"text": "x" * 500}]


def test_a_run_can_go_on_from_before_the_damage():
    saver = SqliteSaver(":memory:")
    good, bad = save(saver, {"n": 0}, {"n": 1})
    saver.conn.execute("UPDATE rotonda_checkpoints SET body = x'00' WHERE id = ?", (bad.id,))
    run = Run(saver, at=good.id)
    run.commit({"n": 2}, source="fork")
    assert states(saver, limit=1) == [{"n": 2}]


def test_waiting_threads_are_paged_through_the_index():
    saver, statements = SqliteSaver(":memory:"), []
    saver.setup()
    saver.conn.set_trace_callback(statements.append)
    ledger_of(saver).backend.threads(ThreadQuery("interrupted"), (1.0, "t"), 10)
    [plan] = saver.conn.execute(f"EXPLAIN QUERY PLAN {statements[0]}").fetchall()
    assert "rotonda_threads_by_status (status=? AND (changed_at,thread_id)>(?,?))" in plan[-1]
