import asyncio
import sqlite3
import time
from contextlib import closing

import pytest
import redis
from support.servers import redis_server

from rotonda.cache.memory import InMemoryCache
from rotonda.cache.redis import RedisCache
from rotonda.cache.sqlite import SqliteCache
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.errors import StorageError

A, B = (("a",), "k"), (("a", "b"), "k")


@pytest.fixture(scope="module")
def server():
    with redis_server() as server:
        yield server


@pytest.fixture(params=["memory", "sqlite", "redis", "decoding redis client"])
def cache(request, tmp_path):
    if request.param == "memory":
        return InMemoryCache()
    if request.param == "sqlite":
        return SqliteCache(path=tmp_path / "cache.db")
    url = request.getfixturevalue("server").url
    client = url if request.param == "redis" else redis.Redis.from_url(url, decode_responses=True)
    return RedisCache(client, prefix=f"{request.node.name}:")


def test_a_value_comes_back_exactly_and_as_a_copy(cache):
    cache.set({A: ([("key", b"\xff")], None), B: (None, None)})
    cache.get([A])[A].clear()
    assert cache.get([A, B, (("a",), "other")]) == {A: [("key", b"\xff")], B: None}
    assert cache.get([]) == {}


def test_similar_names_stay_apart(cache):
    keys = [
        (("a,b",), "k"),
        (("a:b",), "k"),
        (("a",), "b:k"),
        (("a", "b"), "k"),
        (("\x00",), "\ud800"),
        ((), ""),
    ]
    cache.set({key: (number, None) for number, key in enumerate(keys)})
    assert list(cache.get(keys).values()) == list(range(len(keys)))
    cache.clear()
    assert cache.get(keys) == {}


def test_an_entry_expires(cache):
    cache.set({A: (1, 0.01), B: (2, 600)})
    time.sleep(0.03)
    assert cache.get([A, B]) == {B: 2}
    cache.set({B: (3, 0)})
    assert cache.get([B]) == {}


def test_clear_takes_exact_namespaces(cache):
    cache.set({A: (1, None), B: (2, None)})
    cache.clear([])
    cache.clear([("*",)])
    assert cache.get([A, B]) == {A: 1, B: 2}
    cache.clear([("a",)])
    assert cache.get([A, B]) == {B: 2}


def test_async_callers_share_the_cache(cache):
    async def main():
        await cache.aset({A: (1, None), B: (2, None)})
        await cache.aclear([B[0]])
        return await cache.aget([A, B])

    assert asyncio.run(main()) == cache.get([A, B]) == {A: 1}


def test_a_file_keeps_entries_encrypted_and_one_that_cannot_be_read_is_a_miss(tmp_path):
    def opened(key):
        return SqliteCache(path=tmp_path / "cache.db", serde=EncryptedSerializer.from_keys(key * 32))

    opened(b"1").set({A: ("4111-1111", None), B: ("expired", 0)})
    assert opened(b"1").get([A]) == {A: "4111-1111"}
    assert opened(b"2").get([A]) == {}
    with closing(sqlite3.connect(tmp_path / "cache.db")) as connection:
        [(blob,)] = connection.execute("SELECT value FROM rotonda_cache")
    assert b"4111" not in blob


def test_clearing_redis_spares_other_keys(server):
    cache = RedisCache(server.url, prefix="")
    cache.redis.set("theirs", 1)
    cache.set({A: (1, None)})
    cache.clear()
    assert cache.get([A]) == {} and cache.redis.get("theirs") == b"1"


def test_without_redis_reads_miss_but_a_failed_clear_is_an_error(caplog):
    with redis_server() as server:
        cache = RedisCache(redis.Redis.from_url(server.url, retry=None))
        cache.set({A: (1, None)})
        server.stop()
        cache.set({B: (2, None)})
        assert cache.get([A]) == {} and "could not be read" in caplog.text
        with pytest.raises(StorageError, match="not cleared"):
            cache.clear()


def test_an_async_redis_client_is_refused(server):
    with pytest.raises(TypeError, match=r"URL or a redis\.Redis"):
        RedisCache(redis.asyncio.Redis.from_url(server.url))
