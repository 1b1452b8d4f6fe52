"""PostgreSQL and Redis: users' own clients, restarts and lost replies."""

import asyncio
import threading

import psycopg
import pytest
import redis.asyncio as async_redis
from psycopg.rows import dict_row
from psycopg_pool import AsyncConnectionPool, ConnectionPool
from redis import Redis
from support.journals import Run, save, states
from support.servers import free_port

from rotonda._sql.postgres import PostgresDatabase
from rotonda.checkpoint import open_saver
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.postgres import PostgresSaver
from rotonda.checkpoint.postgres.aio import AsyncPostgresSaver
from rotonda.checkpoint.redis import RedisSaver
from rotonda.checkpoint.redis.aio import AsyncRedisSaver
from rotonda.errors import CorruptCheckpointError, StorageError


@pytest.fixture
def admin(postgres, unique):
    with psycopg.connect(postgres.url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {unique}")
        yield connection


def drop_other_connections(admin):
    admin.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity"
        " WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()"
    )


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_run_goes_on_through_a_crash_of_the_server(kind, saver, request):
    server, run = request.getfixturevalue(kind), Run(saver)
    run.commit({"n": 0})
    server.stop(crash=True)
    later = threading.Timer(0.1, server.start)
    later.start()
    try:
        run.commit({"n": 1})
    finally:
        later.join()
    assert states(saver) == [{"n": 0}, {"n": 1}]


@pytest.mark.parametrize("scheme", ["postgresql", "redis"])
def test_a_server_that_is_not_there_is_named_without_the_password(scheme):
    with pytest.raises(StorageError, match=r"127\.0\.0\.1.*server is running") as failure:
        open_saver(f"{scheme}://user:hunter2@127.0.0.1:{free_port()}/0").setup()
    assert "hunter2" not in str(failure.value)


def test_a_users_connection_gives_its_search_path_and_keeps_its_transaction(postgres, admin, unique):
    with psycopg.connect(postgres.url, host="localhost", row_factory=dict_row) as theirs:
        theirs.execute(f"SET search_path = {unique}")
        with PostgresSaver(theirs) as saver:
            save(saver, {"n": 0})
            theirs.rollback()
            theirs.close()
            drop_other_connections(admin)
            save(saver, {"n": 1})
    assert states(PostgresSaver(postgres.url, schema=unique)) == [{"n": 0}, {"n": 1}]


def test_a_users_pool_is_borrowed_from_and_left_as_it_was(postgres, admin, unique):
    with ConnectionPool(
        postgres.url, min_size=1, max_size=1, kwargs={"row_factory": dict_row}, open=True
    ) as pool:
        saver = PostgresSaver(pool, schema=unique)
        save(saver, {"n": 0})
        drop_other_connections(admin)
        assert states(saver) == [{"n": 0}]
        with pool.connection() as connection:
            assert (connection.autocommit, connection.prepare_threshold) == (False, 5)


def test_async_connections_and_pools_serve_the_loops_own_thread(postgres, admin, unique):
    async def configure(connection):
        await connection.execute(f"SET search_path = {unique}")

    async def main():
        async with (
            AsyncConnectionPool(
                postgres.url, kwargs={"autocommit": True}, configure=configure, open=False
            ) as pool,
            pool.connection() as connection,
        ):
            for n, source in enumerate([pool, connection]):
                async with AsyncPostgresSaver(source) as saver:
                    await saver.setup()
                    save(saver, {"n": n})
        async with AsyncPostgresSaver.from_conn_string(postgres.url, schema=unique) as saver:
            return states(saver)

    assert asyncio.run(main()) == [{"n": 0}, {"n": 1}]


def test_any_name_is_a_schema_and_read_only_does_not_create_it(postgres, admin):
    name = 'x"; %s ? @y'
    assert states(PostgresSaver(postgres.url, schema=name, read_only=True)) == []
    assert not admin.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", [name]).fetchall()
    with PostgresSaver.from_conn_string(postgres.url, schema=name) as saver:
        save(saver, {"n": 0})
        assert states(saver) == [{"n": 0}]


@pytest.fixture
def sent(monkeypatch):
    """The texts that reach PostgreSQL. The connection is lost before or after one that holds `sent.word`."""

    class Sent(list):
        word, when = None, None

    texts, execute = Sent(), psycopg.Cursor.execute

    def recording(cursor, text, *args, **options):
        lose = texts.word and texts.word in str(text).replace("COMMITTED", "")
        if not lose or texts.when == "after":
            texts.append(text)
            execute(cursor, text, *args, **options)
        if lose:
            texts.word = None
            cursor.connection.close()
            raise psycopg.OperationalError("the connection is lost")
        return cursor

    monkeypatch.setattr(psycopg.Cursor, "execute", recording)
    return texts


@pytest.mark.parametrize("kind", ["postgres"])
def test_a_step_is_one_round_trip(saver, sent):
    run = Run(saver)
    sent.clear()
    run.commit({"small": 1, "large": "x" * 999})
    assert len(sent) == 1


@pytest.mark.parametrize("kind", ["postgres"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_step_whose_outcome_is_unknown_is_stored_once(saver, sent, when):
    run = Run(saver)
    sent.word, sent.when = "INSERT", when
    run.commit({"n": 0})
    assert (sent.word, states(saver)) == (None, [{"n": 0}])


@pytest.mark.parametrize("applied", [True, False])
def test_a_write_whose_guard_fails_the_second_time_asks_about_the_first(
    postgres, admin, unique, sent, applied
):
    admin.execute(f"CREATE TABLE {unique}.rotonda_t AS SELECT 0 AS n")
    database, guard = PostgresDatabase(postgres.url, schema=unique), ("UPDATE @t SET n = 1 WHERE n = 0", ())
    sent.word, sent.when = "UPDATE", "after"
    assert database.write((), guard=guard, applied=lambda: applied) is applied


def test_a_step_is_planned_once_on_a_direct_connection(postgres, unique):
    with PostgresSaver(postgres.url, schema=unique) as saver:
        run = Run(saver)
        for n in range(4):
            run.commit({"n": n})
        uses = "SELECT generic_plans + custom_plans FROM pg_prepared_statements WHERE statement ~ 'added_0'"
        assert sorted(ledger_of(saver).backend.database.query(uses)) == [(1,), (3,)]


def test_a_read_only_postgres_refuses_a_whole_step_and_the_thread_goes_on_later(
    postgres, admin, unique, monkeypatch
):
    monkeypatch.setattr("rotonda._sql.postgres.RECONNECT_SECONDS", 0.5)

    def set_read_only(setting):
        admin.execute(f"ALTER DATABASE postgres SET default_transaction_read_only = {setting}")
        drop_other_connections(admin)

    with PostgresSaver(postgres.url, schema=unique) as saver:
        run = Run(saver)
        run.commit({"n": 0})
        try:
            set_read_only("on")
            with pytest.raises(StorageError, match=r"Thread 't'.*connect to the primary"):
                run.commit({"n": 1, "large": "x" * 999})
            run.lease.release()
            assert states(saver) == [{"n": 0}]
        finally:
            set_read_only("off")
        save(saver, {"n": 2})
        assert states(saver) == [{"n": 0}, {"n": 2}]


@pytest.mark.parametrize("when", ["before", "after"])
def test_a_transaction_whose_outcome_is_unknown_takes_effect_once(postgres, admin, unique, sent, when):
    admin.execute(f"CREATE TABLE {unique}.rotonda_t (n int)")
    database = PostgresDatabase(postgres.url, schema=unique)
    database.transact(lambda run: None)
    sent.word, sent.when = "COMMIT", when
    assert database.transact(lambda run: run("INSERT INTO @t VALUES (1) RETURNING n", ())) == [(1,)]
    assert database.query("SELECT n FROM @t") == [(1,)]


def test_a_users_redis_client_may_decode_or_be_async(redis, unique):
    clients = [Redis.from_url(redis.url, decode_responses=True), async_redis.Redis.from_url(redis.url)]
    for client in clients:
        with RedisSaver.from_conn_string(redis_client=client, checkpoint_prefix=unique) as saver:
            save(saver, {"data": b"\xff" * 200})

    async def main():
        async with AsyncRedisSaver.from_conn_string(redis.url, checkpoint_prefix=unique) as saver:
            await saver.asetup()
            return [each.checkpoint["channel_values"] async for each in saver.alist(None)]

    assert asyncio.run(main()) == [{"data": b"\xff" * 200}] * 2
    assert len(list(RedisSaver(redis_client=clients[0], checkpoint_prefix=unique).list(None))) == 2


@pytest.mark.parametrize("kind", ["redis"])
def test_a_full_redis_refuses_a_whole_step_and_can_still_delete(saver, redis):
    save(saver, {}, thread_id="old")
    run = Run(saver)
    run.commit({"n": 0})
    with Redis.from_url(redis.url) as client:
        client.config_set("maxmemory", 1)
        try:
            with pytest.raises(StorageError, match="Raise maxmemory"):
                run.commit({"n": 1})
            saver.delete_thread("old")
        finally:
            client.config_set("maxmemory", 0)
    assert (states(saver), ledger_of(saver).thread("old")) == ([{"n": 0}], None)


@pytest.mark.parametrize("kind", ["redis"])
def test_redis_notices_damage_and_a_newer_format(saver, reopen, redis, unique):
    save(saver, {"n": 0})
    with Redis.from_url(redis.url) as client:
        [(member, _)] = client.zpopmin(key := f"{unique}:{{t:t}}:checkpoints")
        client.zadd(key, {member[:-1]: 0})
        client.set(f"{unique}:format", 99)
    with pytest.raises(CorruptCheckpointError, match="thread 't'"):
        states(saver)
    with pytest.raises(StorageError, match="Upgrade Rotonda"):
        states(reopen())
