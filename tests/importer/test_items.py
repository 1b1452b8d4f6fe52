"""Long-term memory."""

import os
import sqlite3
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import numpy
import pytest
from langgraph.store.postgres import PostgresStore as TheirPostgresStore
from langgraph.store.sqlite import SqliteStore as TheirSqliteStore

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.importer import import_langgraph
from rotonda.store.postgres import PostgresStore
from rotonda.store.sqlite import SqliteStore

INDEX = {
    "dims": 2,
    "embed": lambda texts: [[text.count("a") + 0.25, text.count("b") + 0.5] for text in texts],
}


@pytest.fixture
def stores(database):
    """Opens LangGraph's store and Rotonda's, on one database."""
    is_file = os.path.isabs(database.location)

    def open_both(**options):
        kinds = (TheirSqliteStore, SqliteStore) if is_file else (TheirPostgresStore, PostgresStore)
        theirs, ours = (
            opened.enter_context(kind.from_conn_string(database.location, **options)) for kind in kinds
        )
        theirs.setup()
        return SimpleNamespace(theirs=theirs, ours=ours)

    with ExitStack() as opened:
        yield open_both


def test_items_keep_their_values_and_times_across_pages(database, stores, monkeypatch):
    both = stores()
    monkeypatch.setattr("rotonda.importer._items.PAGE", 4)
    for n in range(10):
        both.theirs.put(("users", f"E-{n % 3}"), f"key {n}", {"n": n, "tags": ["é", None, 0.5]})

    assert import_langgraph(database.location, database.location, dry_run=True).items_imported == 10
    assert import_langgraph(database.location, database.location).items_imported == 10

    old, [new] = both.theirs.get(("users", "E-1"), "key 7"), both.ours.search(("users",), filter={"n": 7})
    assert (new.namespace, new.key, new.value) == (old.namespace, old.key, old.value)
    assert new.created_at.replace(tzinfo=None) == old.created_at.replace(tzinfo=None)
    assert len(both.ours.search(("users",), limit=1000)) == 10


def test_an_item_of_rotondas_is_not_overwritten(database, stores):
    both = stores()
    both.theirs.put(("a",), "k", {"from": "LangGraph"})
    both.ours.put(("a",), "k", {"from": "Rotonda"})
    for dry_run in (True, False):
        assert import_langgraph(database.location, database.location, dry_run=dry_run).items_present == 1
    assert both.ours.get(("a",), "k").value == {"from": "Rotonda"}


def test_an_item_expires_when_it_would_have_and_a_read_renews_it(database, stores, monkeypatch):
    both = stores()
    for key, minutes in {"read": 10, "unread": 10, "lasting": None}.items():
        both.theirs.put(("a",), key, {"n": 1}, ttl=minutes)
    import_langgraph(database.location, database.location)
    start = time.time_ns()

    def keys_after(minutes):
        monkeypatch.setattr(time, "time_ns", lambda: start + minutes * 60 * 10**9)
        return {item.key for item in both.ours.search(("a",), refresh_ttl=False)}

    assert keys_after(9) == {"read", "unread", "lasting"}
    both.ours.get(("a",), "read", refresh_ttl=True)
    assert keys_after(11) == {"read", "lasting"}
    assert keys_after(20) == {"lasting"}


class WithoutExtensions(sqlite3.Connection):
    """Not every Python's sqlite3 loads sqlite-vec. LangGraph writes vectors without it, and searches with this."""

    def enable_load_extension(self, enabled):
        pass

    def load_extension(self, path):
        def cosine_distance(*vectors):
            one, other = (numpy.frombuffer(vector, "<f4") for vector in vectors)
            return float(1 - one @ other / numpy.linalg.norm(one) / numpy.linalg.norm(other))

        self.create_function("vec_distance_cosine", 2, cosine_distance)


def test_vectors_are_carried_so_that_nothing_is_embedded_again(database, stores, monkeypatch):
    monkeypatch.setattr(sqlite3, "connect", partial(sqlite3.connect, factory=WithoutExtensions))
    has_pgvector = "SELECT 1 FROM pg_available_extensions WHERE name = 'vector'"
    if not os.path.isabs(database.location) and not database.connection.execute(has_pgvector).fetchall():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("pgvector is not installed")
    both = stores(index=INDEX)
    for text in ("aaaaaaaa", "bbbbbbbb", "aaaabbbb"):
        both.theirs.put(("notes",), text, {"text": text})
    import_langgraph(database.location, database.location)

    old, new = (store.search(("notes",), query="aaaa") for store in (both.theirs, both.ours))
    assert [hit.key for hit in new] == [hit.key for hit in old] == ["aaaaaaaa", "aaaabbbb", "bbbbbbbb"]
    assert [hit.score for hit in new] == pytest.approx([hit.score for hit in old], abs=1e-5)


def test_items_are_named_if_they_are_damaged_or_have_no_store_to_go_to(sqlite_database):
    source = sqlite_database.location
    with TheirSqliteStore.from_conn_string(source) as theirs:
        theirs.setup()
        for key in "ab":
            theirs.put(("x",), key, {"n": 1})
        theirs.conn.execute("UPDATE store SET value = '{' WHERE key = 'a'")

    assert "has no store" in import_langgraph(source, InMemorySaver()).items_left[("x",), "b"]
    with SqliteStore(":memory:") as store:
        report = import_langgraph(source, InMemorySaver(), store=store)
        assert ([*report.items_left], store.get(("x",), "b").value) == ([(("x",), "a")], {"n": 1})
