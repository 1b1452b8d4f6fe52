import asyncio
import json
import random
import sqlite3
import threading
from contextlib import closing
from datetime import date
from decimal import Decimal

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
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


def test_a_key_too_long_for_postgres_is_named_and_its_batch_is_not_written(open_store):
    store, noise = open_store("postgres"), random.Random(0).randbytes(5000).hex()
    store.put(("s",), noise[:2600], {})
    for size in (4000, 10_000):  # PostgreSQL has an error for each
        with pytest.raises(StorageError, match=f"key '{noise[:9]}.*too long.*digest") as failure:
            store.batch([PutOp(("s",), "short", {}), PutOp(("s",), noise[:size], {})])
        assert not failure.value.transient
    assert [len(item.key) for item in store.search(("s",))] == [2600]


def test_memory_shares_only_what_cannot_be_copied(open_store):
    store, lock = open_store("memory"), threading.Lock()
    store.put(("s",), "k", {"locks": [lock]})
    store.get(("s",), "k").value["locks"].clear()
    assert store.get(("s",), "k").value == {"locks": [lock]}


names = st.sampled_from(["a", "b", "a.b"])
scalars = st.sampled_from([None, 0, 1, True, 1.5, "", "1", "x", "é", b"x", Decimal(1), date(2026, 1, 2)])
parts = (
    scalars | st.lists(scalars, max_size=2) | st.tuples(scalars) | st.dictionaries(names, scalars, max_size=2)
)
operators = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), scalars, max_size=2
)
filters = st.dictionaries(
    names, parts | operators | st.dictionaries(names, operators, max_size=1), max_size=2
)


def test_one_filter_matches_the_same_items_in_every_store(open_store):
    sealed = EncryptedSerializer.from_keys("a key for this test only")
    stores = [*map(open_store, ["memory", "sqlite", "postgres"]), open_store("sqlite", serde=sealed)]

    @settings(derandomize=True, max_examples=60, deadline=None, suppress_health_check=list(HealthCheck))
    @given(
        st.lists(st.dictionaries(names, parts), min_size=8, max_size=8),
        st.lists(filters, min_size=4, max_size=4),
    )
    def agree(values, filters):
        for store in stores:
            store.batch([PutOp(("s",), str(number), value) for number, value in enumerate(values)])
        for filter in filters:
            found = [{item.key for item in store.search(("s",), filter=filter)} for store in stores]
            assert found == [found[0]] * len(stores)

    agree()


def test_a_store_opens_with_the_new_key_alone_once_it_is_reencrypted(tmp_path):
    old, new = b"1" * 32, b"2" * 32
    with SqliteStore(tmp_path / "s.db", serde=EncryptedSerializer.from_keys(old)) as store:
        store.put(("a",), "sealed", {"n": 1})
    with SqliteStore(tmp_path / "s.db") as store:
        store.put(("a",), "plain", {"n": 2})
    with SqliteStore(tmp_path / "s.db", serde=EncryptedSerializer.from_keys(new, old)) as store:
        assert store.reencrypt() == 2
    with SqliteStore(tmp_path / "s.db", serde=EncryptedSerializer.from_keys(new)) as store:
        assert {item.key: item.value["n"] for item in store.search(("a",))} == {"sealed": 1, "plain": 2}
