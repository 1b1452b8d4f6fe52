import inspect
from importlib import import_module

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from langgraph.store.base import get_text_at_path
from langgraph.store.memory import InMemoryStore as PeerMemoryStore
from langgraph.store.postgres import PostgresStore as PeerPostgresStore

from rotonda.store._semantic import texts_at
from rotonda.store.base import PutOp

CLASSES = """
    store.base:BaseStore store.memory:InMemoryStore store.sqlite:SqliteStore store.sqlite.aio:AsyncSqliteStore
    store.postgres:PostgresStore store.postgres.aio:AsyncPostgresStore
    cache.base:BaseCache cache.sqlite:SqliteCache cache.redis:RedisCache"""


@pytest.mark.parametrize("path", CLASSES.split())
def test_every_method_takes_langgraphs_parameters(path):
    module, name = path.split(":")
    ours, peers = (
        getattr(import_module(f"{library}.{module}"), name) for library in ("rotonda", "langgraph")
    )
    for method, theirs in inspect.getmembers(peers, inspect.isroutine):
        if not method.startswith("_") or (method == "__init__" and name != "BaseStore"):
            expected = [(p.name, p.kind) for p in inspect.signature(theirs).parameters.values()]
            offered = [(p.name, p.kind) for p in inspect.signature(getattr(ours, method)).parameters.values()]
            assert [each for each in offered if each in expected] == expected, method
            assert inspect.iscoroutinefunction(getattr(ours, method)) == inspect.iscoroutinefunction(theirs)


PATHS = (
    "$ a a.b n t l l[*] l[*].t l[-1].t l[9] l[1].u[0] * a.* l.*.t {t,a.b} l[*].{t,u} zz a.b.c l.t l[x] a[*]"
)


@pytest.mark.parametrize("path", PATHS.split())
def test_a_field_path_gives_the_same_texts(path):
    value = {"a": {"c": 1, "b": "é"}, "l": [{"t": "p"}, {"t": "q", "u": [1, 2]}], "n": None, "t": True}
    assert texts_at(value, path) == get_text_at_path(value, path)


def embed(texts):
    return [[text.count("a") / 2, text.count("b") / 2, 1.0] for text in texts]


labels = st.lists(st.sampled_from(["a", "b", "ab"]), min_size=1, max_size=3).map(tuple)
patterns = st.lists(st.sampled_from(["a", "b", "*"]), max_size=2).map(tuple)
small = st.integers(0, 3)
values = st.fixed_dictionaries({"n": small}, optional={"d": st.fixed_dictionaries({"x": small, "y": small})})
comparisons = st.dictionaries(
    st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), small, max_size=2
)
filters = st.fixed_dictionaries(
    {}, optional={"n": small | comparisons, "d": st.fixed_dictionaries({"x": small})}
)
writes = st.lists(st.tuples(labels, st.sampled_from("xyz"), values), max_size=12)


@pytest.mark.parametrize("kind", ["memory", "sqlite"])
@settings(derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck))
@given(writes, patterns, patterns, filters, st.none() | st.integers(1, 2), small)
def test_searches_and_listings_agree(open_store, kind, writes, prefix, suffix, filter, depth, offset):
    def observe(store):
        for write in writes:
            store.put(*write)
        found = [(i.namespace, i.key, i.value) for i in store.search(prefix, filter=filter, limit=99)]
        listed = store.list_namespaces(prefix=prefix, suffix=suffix, max_depth=depth, offset=offset, limit=3)
        return found if kind == "memory" else sorted(found), listed

    assert observe(open_store(kind)) == observe(PeerMemoryStore())


@pytest.mark.parametrize("kind", ["postgres", "pgvector"])
@pytest.mark.parametrize("distance", ["cosine", "l2", "inner_product"])
def test_postgres_gives_the_same_order_and_scores(open_store, pgvector_url, kind, distance):
    def observe(store):
        for text in ["aab", "b", "aaaabbb", "a"]:
            store.put((distance,), text, {"text": text, **({"long": len(text)} if len(text) > 1 else {})})
        searches = [{}, {"offset": 1, "limit": 2}, {"filter": {"long": {"$gt": 3}}}, {"query": "aaa"}]
        found = [store.search((distance,), **search) for search in searches]
        return [[(i.key, i.score and round(i.score, 4)) for i in items] for items in found]

    index = {"dims": 3, "embed": embed, "fields": ["text"], "distance_type": distance}
    with PeerPostgresStore.from_conn_string(pgvector_url, index=index) as peer:
        peer.setup()
        assert observe(open_store(kind, index=index)) == observe(peer)


@pytest.mark.parametrize("library", ["rotonda", "langgraph"])
def test_a_store_of_your_own_is_handed_these_operations(library):
    class Recorder(import_module(f"{library}.store.base").BaseStore):
        def batch(self, ops):
            seen.extend(ops)
            return [None]

        async def abatch(self, ops): ...

    seen, store = [], Recorder()
    store.put(("a",), 1, {"n": 1}, index=False)
    store.get(("a",), "k", refresh_ttl=False)
    store.search(("a",), query="q", limit=2)
    store.delete(("a",), "k")
    store.list_namespaces(suffix=("*",))
    assert seen == [
        PutOp(("a",), "1", {"n": 1}, False),
        (("a",), "k", False),
        (("a",), None, 2, 0, "q", True),
        PutOp(("a",), "k", None),
        ((("suffix", ("*",)),), None, 100, 0),
    ]
    with pytest.raises(NotImplementedError, match="TTL is not supported by Recorder"):
        store.put(("a",), "k", {}, ttl=1)
