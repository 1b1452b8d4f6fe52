"""PostgreSQL and Redis: crashes at a commit, failovers, silence, and settings that lose data."""

import threading
from contextlib import ExitStack

import psycopg
import pytest
from psycopg_pool import ConnectionPool
from redis import Redis
from support.journals import Run, save, states
from support.relay import Relay
from support.servers import forgetful_postgres, free_port, postgres_server, redis_server

from rotonda._sql import Tables, postgres_pool
from rotonda._sql import postgres as postgres_module
from rotonda._sql.postgres import PostgresDatabase
from rotonda.cache.redis import RedisCache
from rotonda.checkpoint import open_saver
from rotonda.checkpoint._backends import redis_client
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.postgres import PostgresSaver
from rotonda.checkpoint.redis import RedisSaver
from rotonda.errors import StorageError

NUMBERS = Tables("numbers", 1, ["CREATE TABLE @numbers (n BIGINT)"])


def add(run):
    return run("INSERT INTO @numbers VALUES (1) RETURNING n", ())


@pytest.fixture
def impatient(monkeypatch):
    for module in (postgres_module, redis_client):
        monkeypatch.setattr(module, "SILENT_SECONDS", 1)


@pytest.fixture
def numbers(unique):
    with ExitStack() as stack:

        def open_numbers(url, **options):
            stack.callback((database := PostgresDatabase(url, schema=unique, **options)).close)
            database.ensure(NUMBERS)
            database.transact(lambda run: None)
            return database

        yield open_numbers


def test_a_transaction_is_not_taken_for_another_that_got_its_id_after_a_crash(numbers):
    with forgetful_postgres() as server:
        database, ids = numbers(server.url), []

        def work(run):
            ids.extend(run("SELECT txid_current()", ())[0])
            added = add(run)
            if len(ids) == 1:
                server.restart(crash=True)
                with psycopg.connect(server.url, autocommit=True) as other:
                    ids.extend(other.execute("SELECT txid_current()").fetchone()[0] for _ in range(5))
            return added

        assert database.transact(work) == [(1,)]
        assert ids[0] in ids[1:6]
        assert database.query("SELECT n FROM @numbers") == [(1,)]


def test_receipts_do_not_pile_up(postgres, numbers):
    database = numbers(postgres.url)
    for _ in range(3):
        database.transact(add)
    assert database.query("SELECT count(*) FROM @receipts") == [(1,)]
    database.write([("UPDATE @receipts SET written_at = '2001-01-01'", [()])])
    assert numbers(postgres.url).query("SELECT number FROM @receipts") == [(0,)]


def test_a_commit_that_is_held_up_takes_effect_once(postgres, numbers, impatient):
    with Relay(postgres) as relay:
        database = numbers(relay.url)
        relay.hold(b"COMMIT\0")
        assert database.transact(add) == [(1,)]
        relay.deliver()
        assert database.query("SELECT n FROM @numbers") == [(1,)]


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_step_goes_round_a_silent_connection_and_its_late_copy_undoes_nothing(
    kind, request, unique, impatient
):
    place = {"schema" if kind == "postgres" else "checkpoint_prefix": unique}
    with Relay(request.getfixturevalue(kind)) as relay, open_saver(relay.url, **place) as saver:
        run = Run(saver)
        for n in range(2):  # by then the statement is prepared, and so is one message
            run.commit({"n": n})
        relay.hold(b"")
        run.commit({"n": 2})
        run.commit({"n": 3})
        head = ledger_of(saver).thread("t").head
        relay.deliver()
        assert (ledger_of(saver).thread("t").head, len(states(saver))) == (head, 4)
        run.lease.release()


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_users_pool_or_client_does_not_wait_for_ever(kind, request, unique, impatient):
    with Relay(request.getfixturevalue(kind)) as relay, ExitStack() as stack:
        if kind == "postgres":
            pool = stack.enter_context(ConnectionPool(relay.url, min_size=2, open=False))
            saver = PostgresSaver(pool, schema=unique)
        else:
            client = stack.enter_context(Redis.from_url(relay.url, socket_timeout=None))
            saver = RedisSaver(redis_client=client, checkpoint_prefix=unique)
        stack.enter_context(saver)
        save(saver, {"n": 0})
        relay.hold(b"")
        assert states(saver) == [{"n": 0}]


def test_a_lock_and_a_busy_pool_are_not_waited_for_without_end(postgres, numbers, unique, monkeypatch):
    database = numbers(postgres.url, pool_size=1)
    monkeypatch.setattr(postgres_pool, "WAIT_SECONDS", 0.05)
    monkeypatch.setattr(postgres_module, "RECONNECT_SECONDS", 0.1)
    with pytest.raises(StorageError, match="stayed busy") as busy:
        database.transact(lambda run: database.query("SELECT 1"))
    with psycopg.connect(postgres.url) as other, monkeypatch.context() as patch:
        other.execute(f"LOCK {unique}.rotonda_numbers")
        patch.setattr(postgres_module, "SILENT_SECONDS", 0.3)
        with pytest.raises(StorageError, match=r"no answer.*holds a lock") as locked:
            database.transact(add)
    assert busy.value.transient and locked.value.transient
    assert database.query("SELECT n FROM @numbers") == []


def test_a_statement_that_is_only_slow_gets_more_time(postgres, numbers, monkeypatch):
    database = numbers(postgres.url)
    monkeypatch.setattr(postgres_module, "SILENT_SECONDS", 0.2)
    assert database.query("SELECT 1 FROM pg_sleep(0.5)") == [(1,)]


def test_postgres_is_followed_to_its_new_primary():
    with postgres_server("-c", "fsync=off") as old, postgres_server() as new, Relay(old) as relay:
        saver, reader = open_saver(relay.url), open_saver(relay.url)
        save(saver, {"n": 0})
        for server in (old, new):
            server.stop()
        new.copy_from(old)
        (old.folder / "data" / "standby.signal").touch()
        for server in (old, new):
            server.start()
        assert states(reader) == [{"n": 0}]
        with pytest.raises(StorageError, match="connect to the primary") as failure:
            save(reader, {"n": 9})
        assert failure.value.transient and states(reader) == [{"n": 0}]

        threading.Timer(0.2, setattr, [relay, "port", new.port]).start()
        save(saver, {"n": 1})
        assert states(reader) == [{"n": 0}, {"n": 1}]

        both = f"postgresql://rotonda@127.0.0.1:{old.port},127.0.0.1:{new.port}/postgres"
        with saver, reader, open_saver(both) as either:
            save(either, {"n": 2})
            assert states(either) == [{"n": 0}, {"n": 1}, {"n": 2}]


def test_redis_is_followed_to_its_new_primary(redis, unique):
    with redis_server() as old, Redis.from_url(old.url) as admin, Relay(old) as relay:
        with open_saver(relay.url, checkpoint_prefix=unique) as saver:
            saver.setup()
            admin.replicaof("127.0.0.1", old.port)  # read-only from now on
            threading.Timer(0.2, setattr, [relay, "port", redis.port]).start()
            save(saver, {"n": 0})
        with open_saver(redis.url, checkpoint_prefix=unique) as saver:
            assert states(saver) == [{"n": 0}]


def test_a_redis_cache_is_followed_to_its_new_primary(redis, unique):
    with redis_server() as old, Redis.from_url(old.url) as admin, Relay(old) as relay:
        cache, key = RedisCache(relay.url, prefix=unique), (("node",), "key")
        cache.clear()
        admin.replicaof("127.0.0.1", old.port)
        relay.port = redis.port
        for value in ("refused", "kept"):
            cache.set({key: (value, None)})
        assert cache.get([key]) == {key: "kept"}
        cache.redis.close()


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        (["--appendonly", "no", "--appendfsync", "everysec"], "`appendonly yes`.*`appendfsync always`"),
        (["--maxmemory", "1gb", "--maxmemory-policy", "allkeys-lru"], "`maxmemory-policy noeviction`"),
        (["--rename-command", "CONFIG", ""], "CONFIG GET"),
    ],
)
def test_a_redis_that_can_lose_threads_is_written_to_only_on_request(settings, named):
    with redis_server(*settings) as server, open_saver(server.url) as wary:
        with pytest.raises(StorageError, match=f"{named}.*accept_loss=True") as failure:
            save(wary, {"n": 0})
        assert not failure.value.transient
        with open_saver(server.url, accept_loss=True) as saver:
            save(saver, {"n": 1})
        with open_saver(f"{server.url}?accept_loss=true&client_name=x") as saver:
            save(saver, {"n": 2})
        assert states(wary) == [{"n": 1}, {"n": 2}]


def test_a_policy_that_evicts_only_what_expires_is_safe():
    with (
        redis_server("--maxmemory", "1gb", "--maxmemory-policy", "volatile-lru") as server,
        open_saver(server.url) as saver,
        Redis.from_url(server.url) as client,
    ):
        save(saver, {"n": 0})
        assert {client.ttl(key) for key in client.scan_iter()} == {-1}


def test_only_a_fault_that_may_pass_is_transient(postgres, tmp_path):
    (tmp_path / "notes.txt").write_text("not a database " * 20)
    for url, transient in [
        (f"postgresql://127.0.0.1:{free_port()}/x", True),
        (f"redis://127.0.0.1:{free_port()}/0", True),
        (f"{postgres.url}_missing", False),
        (postgres.url.replace("rotonda@", "nobody@"), False),
        (tmp_path / "notes.txt", False),
    ]:
        with pytest.raises(StorageError) as failure:
            open_saver(url).setup()
        assert failure.value.transient is transient, failure.value
