"""Putting, getting, filtering, listing and expiry, the same on every store."""

import asyncio
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from decimal import Decimal

import pytest

from rotonda.store.base import GetOp, InvalidNamespaceError, Item, PutOp, SearchOp

pytestmark = pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres"])


@pytest.fixture
def store(open_store, kind):
    return open_store(kind)


@pytest.fixture
def wait(monkeypatch):
    """Moves the clock on by some minutes."""
    clock = [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])
    monkeypatch.setattr(time, "time_ns", lambda: int(clock[0] * 1e9))
    return lambda minutes: clock.__setitem__(0, clock[0] + minutes * 60)


def keys(items):
    return sorted(item.key for item in items)


def test_a_value_and_any_name_come_back_exactly(store):
    namespace, key = ("a\x00%_'", "\ud800/é"), "?@k\x00."
    value = {"pair": (1, 2), "day": date(2030, 1, 2), "sum": Decimal("1.10"), "text": "\x00\udfff"}
    store.put(namespace, key, value)
    item = store.get(namespace, key)
    assert (item.namespace, item.key, item.value) == (namespace, key, value)
    assert store.search(namespace[:1]) == [item] == [Item(**item.dict())]
    assert store.list_namespaces() == [namespace]


def test_replacing_an_item_keeps_its_creation_time(store):
    store.put(("a",), "k", {"n": 1})
    first = store.get(("a",), "k")
    store.put(("a",), "k", {"n": 2})
    second = store.get(("a",), "k")
    assert second.value == {"n": 2} and first.created_at == second.created_at < second.updated_at


def test_a_prefix_matches_whole_labels(store):
    for namespace in [("u",), ("u", "a"), ("u1",), ("u-",), ("u/",), ("U",), ("%",)]:
        store.put(namespace, "+".join(namespace), {})
    assert keys(store.search(("u",))) == ["u", "u+a"]
    assert keys(store.search(("%",))) == ["%"]


@pytest.mark.parametrize(
    ("filter", "expected"),
    [
        ({"who": {"team": "ops"}}, "a"),
        ({"who.team": "ops"}, "a"),
        ({"n": {"$gt": 9}}, "b"),
        ({"n": {"$gte": 9, "$lt": "10"}}, "a"),
        ({"day": {"$lte": "2030-01-31"}}, "a"),
        ({"tags": ["x", "y"]}, "b"),
        ({"tags": ["x"]}, ""),
        ({"n": None}, "c"),
    ],
)
def test_a_filter(store, filter, expected):
    store.put(("s",), "a", {"n": 9, "who": {"team": "ops", "id": 1}, "day": "2030-01-02"})
    store.put(("s",), "b", {"n": 10, "tags": ["x", "y"], "day": "2030-02-01"})
    store.put(("s",), "c", {"who": "nobody"})
    assert keys(store.search(("s",), filter=filter)) == list(expected)


def test_a_filter_finds_equal_values_of_other_types(store):
    for number, value in enumerate([1, 1.0, True, Decimal(1), "1", 1.5, [1]]):
        store.put(("s",), str(number), {"n": value})
    for one in (1, 1.0, True, Decimal(1), {"$eq": 1}):
        assert keys(store.search(("s",), filter={"n": one})) == ["0", "1", "2", "3"]
    store.put(("s",), "0", {"n": 1.5})
    assert keys(store.search(("s",), filter={"n": 1.5})) == ["0", "5"]


def test_pages_of_a_narrow_filter_cover_every_match_once(store):
    store.batch([PutOp(("s",), str(n), {"rest": n % 100}) for n in range(1000)])
    pages = [store.search(("s",), filter={"rest": 7}, limit=4, offset=start) for start in (0, 4, 8)]
    assert keys(item for page in pages for item in page) == sorted(map(str, range(7, 1000, 100)))


def test_a_batch_reads_first_and_its_last_write_wins(store):
    ops = [PutOp(("s",), "k", {"n": 1}), GetOp(("s",), "k"), SearchOp(("s",)), PutOp(("s",), "k", {"n": 2})]
    assert store.batch(iter(ops)) == [None, None, [], None]
    assert store.get(("s",), "k").value == {"n": 2}


@pytest.mark.parametrize(
    ("call", "error", "phrase"),
    [
        (lambda s: s.put((), "k", {}), InvalidNamespaceError, "cannot be empty"),
        (lambda s: s.put("users", "k", {}), InvalidNamespaceError, r"Write \('users',\)"),
        (lambda s: s.put(("langgraph",), "k", {}), InvalidNamespaceError, "Root label"),
        (lambda s: s.get(("a", 1), "k"), InvalidNamespaceError, "must be strings"),
        (lambda s: s.search(("a", "")), InvalidNamespaceError, "empty strings"),
        (lambda s: s.batch([PutOp(("a",), "k", {}), GetOp(("a.b",), "k")]), InvalidNamespaceError, "periods"),
        (lambda s: s.put(("a",), "k", "text"), ValueError, "key 'k' .* must be a dict"),
        (lambda s: s.search((), filter={"n": {"$in": []}}), ValueError, r"Unsupported operator: \$in"),
        (lambda s: s.search((), limit=-1), ValueError, "negative"),
        (lambda s: s.batch([3]), ValueError, "Unknown operation"),
    ],
)
def test_a_mistake_is_named_and_writes_nothing(store, call, error, phrase):
    with pytest.raises(error, match=phrase):
        call(store)
    assert store.search(()) == []


def test_an_item_expires_unless_it_is_read(open_store, kind, wait):
    store = open_store(kind, ttl={"default_ttl": 10})
    for key in ("got", "found", "peeked", "idle"):
        store.put((key,), key, {})
    store.put(("kept",), "kept", {}, ttl=None)
    wait(6)
    assert store.get(("got",), "got") and store.search(("found",))
    assert store.get(("peeked",), "peeked", refresh_ttl=False)
    wait(6)
    assert store.get(("idle",), "idle") is None
    assert store.list_namespaces() == [("found",), ("got",), ("kept",)]
    assert (store.sweep_ttl(), store.sweep_ttl()) == (2, 0)
    assert keys(store.search(())) == ["found", "got", "kept"]


def test_expired_items_can_stay_until_swept_and_reads_need_not_refresh(open_store, kind, wait):
    store = open_store(kind, ttl={"omit_expired": False, "refresh_on_read": False})
    store.put(("s",), "k", {}, ttl=1)
    wait(2)
    assert store.get(("s",), "k")
    assert store.sweep_ttl() == 1


def test_the_sweeper_runs_until_stopped(open_store, kind):
    store = open_store(kind, ttl={"omit_expired": False, "sweep_interval_minutes": 0.0002})
    store.put(("s",), "k", {}, ttl=0)
    sweeping = store.start_ttl_sweeper()
    while store.get(("s",), "k", refresh_ttl=False):
        time.sleep(0.01)
    assert not sweeping.done() and store.stop_ttl_sweeper() and sweeping.result(0) is None


def test_async_callers_share_the_store(store):
    async def main():
        await asyncio.gather(*(store.aput(("s",), key, {"key": key}) for key in "abc"))
        await store.adelete(("s",), "a")
        assert (await store.aget(("s",), "b")).value == {"key": "b"}
        assert await store.alist_namespaces(prefix=("s",)) == [("s",)]
        return await store.asearch(("s",))

    assert keys(asyncio.run(main())) == keys(store.search(())) == ["b", "c"]


def test_threads_can_race_from_the_first_use(store):
    def use(number):
        store.put(("s", str(number % 3)), str(number), {})
        return store.search(("s",))

    with ThreadPoolExecutor(8) as pool:
        assert all(pool.map(use, range(40)))
    assert len(store.search((), limit=99)) == 40


def test_a_value_is_shared_with_neither_its_writer_nor_its_readers(store):
    store.put(("s",), "k", value := {"likes": ["tea"], "tags": ({"a"},)})
    for held in (value, store.get(("s",), "k").value, store.search(("s",))[0].value):
        held["likes"].append("unsaved")
        held["tags"][0].add("unsaved")
    assert store.get(("s",), "k").value == {"likes": ["tea"], "tags": ({"a"},)}


def test_a_missing_field_differs_from_any_value_but_none(store):
    store.batch([PutOp(("s",), str(n), value) for n, value in enumerate([{}, {"n": None}, {"n": 2}])])
    assert {item.key for item in store.search(("s",), filter={"n": {"$ne": 2}})} == {"0", "1"}
    assert {item.key for item in store.search(("s",), filter={"n": {"$ne": None}})} == {"2"}
