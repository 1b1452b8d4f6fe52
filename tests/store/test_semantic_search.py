import asyncio
import json
import random

import psycopg
import pytest
from langchain_core.embeddings import Embeddings

from rotonda.errors import StorageError
from rotonda.store.base import PutOp
from rotonda.store.sqlite import SqliteStore

every_kind = pytest.mark.parametrize("kind", ["memory", "sqlite", "postgres", "pgvector"])


def embed(texts):
    return [[text.count("a"), text.count("b"), text.count("c")] for text in texts]


async def aembed(texts):
    return embed(texts)


class Model(Embeddings):
    def embed_documents(self, texts):
        return embed(texts)

    def embed_query(self, text):
        return embed([text])[0]


def index(**more):
    return {"dims": 3, "embed": embed, "fields": ["text"], **more}


def scores(items):
    return [(item.key, None if item.score is None else round(item.score, 3)) for item in items]


@every_kind
def test_the_closest_come_first_each_by_its_best_text(open_store, kind):
    store = open_store(kind, index=index())
    store.put(("s",), "far", {"text": "b"})
    store.put(("s",), "near", {"text": "ab"})
    store.put(("s",), "parts", {"parts": [{"t": "c"}, {"t": "aa"}]}, index=["parts[*].t"])
    store.put(("s",), "zeros", {"text": "x"})
    store.put(("other",), "same", {"text": "a"})
    assert scores(store.search(("s",), query="a")) == [
        ("parts", 1),
        ("near", 0.707),
        ("far", 0),
        ("zeros", 0),
    ]
    assert scores(store.search(("s",), query="a", offset=1, limit=1)) == [("near", 0.707)]


@every_kind
def test_a_narrow_filter_reaches_distant_items(open_store, kind):
    store = open_store(kind, index=index())
    store.batch([PutOp(("s",), str(n), {"text": "a" + "b" * n, "n": n}) for n in range(60)])
    assert [i.key for i in store.search(("s",), query="a", filter={"n": {"$gt": 55}}, limit=2)] == [
        "56",
        "57",
    ]


@every_kind
def test_old_vectors_go_with_the_old_value(open_store, kind):
    store = open_store(kind, index=index())
    for key in ("changed", "unindexed", "deleted", "expired"):
        store.put(("s",), key, {"text": "a"}, ttl=0 if key == "expired" else None)
    store.put(("s",), "changed", {"text": "b"})
    store.put(("s",), "unindexed", {"text": "a"}, index=False)
    store.delete(("s",), "deleted")
    trailing = [("unindexed", None)] if kind == "memory" else []
    assert scores(store.search(("s",), query="a")) == [("changed", 0), *trailing]


@pytest.mark.parametrize("model", [embed, aembed, Model()])
def test_every_kind_of_embedding_serves_sync_and_async_callers(open_store, model):
    store = open_store("memory", index=index(embed=model))

    async def main():
        store.put(("s",), "1", {"text": "b"})
        await store.aput(("s",), "2", {"text": "a"})
        return await store.asearch(("s",), query="a")

    assert scores(asyncio.run(main())) == scores(store.search(("s",), query="a")) == [("2", 1), ("1", 0)]


@pytest.mark.parametrize("vectors", [[], [[]], [[float("nan")]]])
def test_a_bad_embedding_keeps_the_old_item(open_store, vectors):
    store = open_store("sqlite", index=index(embed=lambda texts: vectors))
    store.put(("s",), "k", {"text": "old"}, index=False)
    with pytest.raises(ValueError, match="'embed' returned"):
        store.put(("s",), "k", {"text": "new"})
    assert store.get(("s",), "k").value == {"text": "old"}


@pytest.mark.parametrize("ann", [{"m": 8}, {"kind": "ivfflat", "nlist": 2}, {"vector_type": "halfvec"}])
def test_an_approximate_index_is_built_and_misses_no_small_namespace(open_store, pgvector_url, ann):
    store = open_store("pgvector", index=index(ann_index_config=ann))
    store.batch(
        [PutOp(("big",), str(n), {"text": "a" * 30 + "b" * (n % 20) + "c" * (n // 20)}) for n in range(300)]
    )
    store.put(("small",), "far", {"text": "c"})
    store.setup()
    assert scores(store.search(("big",), query="a", limit=1)) == [("0", 1)]
    assert scores(store.search(("small",), query="a")) == [("far", 0)]
    with psycopg.connect(pgvector_url) as connection:
        definitions = connection.execute(
            "SELECT indexdef FROM pg_indexes WHERE indexname ~ 'rotonda'"
        ).fetchall()
    assert f"USING {ann.get('kind', 'hnsw')} (((embedding)::{ann.get('vector_type', 'vector')}(3))" in str(
        definitions
    )


def noise(dims):
    def embed(texts):
        return [[source.gauss(0, 1) for _ in range(dims)] for source in map(random.Random, texts)]

    return index(dims=dims, embed=embed)


@pytest.mark.parametrize("capacity", [2**20, 6000])
def test_kept_vectors_follow_every_write_from_elsewhere(open_store, monkeypatch, capacity):
    monkeypatch.setattr("rotonda.store.sqlite._vectors._PAGE", 4)
    monkeypatch.setattr("rotonda.store.sqlite._vectors._CAPACITY", capacity)
    store, exact = open_store("sqlite", index=noise(4)), open_store("memory", index=noise(4))
    source, spaces = random.Random(0), [("a",), ("a", "b"), ("a-",), ("b",)]

    def some_write():
        texts = [str(source.random()) for _ in range(source.choice([1, 1, 1, 2, 11]))]
        value = source.choice([None, {"texts": texts, "n": 0}, {"texts": texts, "n": 1}])
        key = source.choice(["", "\0", "k", "k\0", "k\1", *"0123456789"])
        return PutOp(source.choice(spaces), key, value, index=["texts[*]"])

    with SqliteStore(store.conn, index=noise(4)) as elsewhere:
        for count in [60, *[1] * 40, 60]:
            writes = [some_write() for _ in range(count)]
            elsewhere.batch(writes)
            exact.batch(writes)
            for prefix, filter in [(("a",), None), ((), None), (("a",), {"n": 1})]:
                found, true = (
                    each.search(prefix, query="q", filter=filter, limit=99) for each in (store, exact)
                )
                assert [(i.namespace, i.key) for i in found] == [(i.namespace, i.key) for i in true]
                assert [i.score for i in found] == pytest.approx([i.score for i in true], abs=1e-6)
            assert (
                0 < sum(page.size for _, pages in store._vectors._kept.values() for page in pages) <= capacity
            )


def test_the_newest_vector_is_not_mistaken_for_the_one_that_it_replaced(open_store):
    store = open_store("sqlite", index=index())
    store.batch([PutOp(("s",), f"{n:04}", {"text": "b"}) for n in range(900)])
    for text in "ac":  # the row gets the same rowid each time
        store.put(("s",), "0899", {"text": text})
        assert scores(store.search(("s",), query=text, limit=2)) == [("0899", 1), ("0000", 0)]


@pytest.mark.parametrize("has_numpy", [True, False])
def test_sqlite_scores_tiny_and_huge_vectors_and_skips_other_lengths(open_store, monkeypatch, has_numpy):
    if not has_numpy:
        monkeypatch.setattr("rotonda.store.sqlite.find_spec", lambda name: None)
    store = open_store("sqlite", index=index(embed=lambda texts: [*map(json.loads, texts)]))
    assert store.search(("s",), query="[1, 0]") == []
    for key, vector in {"tiny": [1e-30, 0], "huge": [1e30, 1e30], "long": [1, 0, 0]}.items():
        store.put(("s",), key, {"text": vector})
    assert scores(store.search(("s",), query="[1, 0]")) == [("tiny", 1), ("huge", 0.707)]


def test_an_ivfflat_index_waits_for_vectors_and_grows_with_them(open_store, pgvector_url):
    store = open_store("pgvector", index=noise(8) | {"ann_index_config": {"kind": "ivfflat", "nlist": 10}})
    exact, comments = open_store("memory", index=noise(8)), []
    for numbers in (range(0), range(400), range(400, 600), range(600, 700), range(700, 2400)):
        for each in (store, exact):
            each.batch([PutOp(("s",), str(n), {"text": str(n)}) for n in numbers])
        store.setup()
        comments.append(
            store._database.query(
                "SELECT obj_description(indexrelid, 'pg_class') FROM pg_index"
                " WHERE indrelid = '@store_vectors'::regclass AND NOT indisprimary"
            )
        )
        found, true = (
            {(q, i.key) for q in "abcde" for i in each.search(("s",), query=q)} for each in (store, exact)
        )
        assert len(found & true) >= 0.9 * len(true)
    small, large = [("600 vectors in 10 lists",)], [("2400 vectors in 10 lists",)]
    assert comments == [[], [], small, small, large]


def test_long_vectors_are_indexed_at_half_precision_or_refused_at_once(open_store):
    store = open_store("pgvector", index=noise(3072) | {"ann_index_config": {"kind": "hnsw"}})
    store.batch([PutOp(("s",), text, {"text": text}) for text in "abc"])
    [best] = store.search(("s",), query="b", limit=1)
    assert (best.key, round(best.score, 3)) == ("b", 1)
    for dims, ann in [(3072, {"vector_type": "vector"}), (4096, {"kind": "hnsw"})]:
        with pytest.raises(ValueError, match=f"'dims' is {dims}.*2000.*4000"):
            open_store("pgvector", index=index(dims=dims, ann_index_config=ann))


def test_an_approximate_index_without_pgvector_is_an_error(open_store):
    with pytest.raises(StorageError, match="has no pgvector"):
        open_store("postgres", index=index(ann_index_config={"kind": "hnsw"})).setup()
