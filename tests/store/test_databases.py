import asyncio
import json
import sqlite3
from contextlib import closing

import pytest
from psycopg.rows import dict_row

from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer
from rotonda.errors import SerializationError, StorageError
from rotonda.store.base import PutOp
from rotonda.store.postgres import AsyncPostgresStore
from rotonda.store.sqlite import AsyncSqliteStore, SqliteStore


def test_items_outlive_the_store(tmp_path):
    with SqliteStore.from_conn_string(str(tmp_path / "s.db")) as store:
        store.put(("s",), "k", {"n": 1})
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        with SqliteStore(connection, deserializer=lambda data: {"was": json.loads(data)}) as store:
            assert store.get(("s",), "k").value == {"was": {"n": 1}}
        assert connection.execute("SELECT namespace, key FROM rotonda_store").fetchall() == [("s.", "k")]


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_a_value_that_cannot_be_stored_is_named_and_its_batch_is_not_written(open_store, kind):
    store = open_store(kind)
    with pytest.raises(SerializationError, match="key 'bad'"):
        store.batch([PutOp(("s",), "a", {}), PutOp(("s",), "bad", {"f": (n for n in ())})])
    assert store.search(()) == []


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_the_async_classes_are_awaited(request, kind):
    def opened():
        if kind == "sqlite":
            return AsyncSqliteStore.from_conn_string(":memory:")
        pool = {"max_size": 2, "kwargs": {"autocommit": True, "row_factory": dict_row, "connect_timeout": 5}}
        url = request.getfixturevalue("store_server").url
        return AsyncPostgresStore.from_conn_string(url, pool_config=pool)

    async def main():
        async with opened() as store:
            await store.setup()
            await store.aput(("s",), "k", {}, ttl=0)
            assert await store.sweep_ttl() == 1
            sweeping = await store.start_ttl_sweeper()
            assert await store.stop_ttl_sweeper()
            await sweeping

    asyncio.run(main())


def test_encrypted_values_can_be_filtered_and_need_their_key(tmp_path):
    with SqliteStore(tmp_path / "s.db", serde=EncryptedSerializer.from_keys(b"1" * 32)) as store:
        store.put(("s",), "k", {"card": "4111-1111"})
        assert store.search(("s",), filter={"card": "4111-1111"})
    assert not any(b"4111-1111" in file.read_bytes() for file in tmp_path.iterdir())
    with closing(sqlite3.connect(tmp_path / "s.db")) as connection:
        assert connection.execute("SELECT marks FROM rotonda_store").fetchall() == [(None,)]
    for serde in (JsonPlusSerializer(), EncryptedSerializer.from_keys(b"2" * 32)):
        with (
            SqliteStore(tmp_path / "s.db", serde=serde) as store,
            pytest.raises(StorageError, match="key 'k'"),
        ):
            store.get(("s",), "k")


def test_the_store_goes_on_after_postgres_restarts(open_store, store_server):
    store = open_store("postgres")
    store.put(("s",), "before", {})
    store_server.restart()
    store.put(("s",), "after", {})
    assert [item.key for item in store.search(())] == ["after", "before"]
