import pytest
from support import cache_sample
from support.orders import at, finish, order_graph, start
from support.samples import KEY, SAMPLES, load, stored_format

from rotonda.cache.sqlite import SqliteCache
from rotonda.checkpoint import open_saver
from rotonda.checkpoint.backend import FORMAT
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer

each_set = pytest.mark.parametrize("folder", sorted(SAMPLES.iterdir()), ids=lambda folder: folder.name)


@pytest.fixture(scope="module")
def wanted():
    start(graph := order_graph(InMemorySaver()))
    return finish(graph)


def test_the_current_format_has_a_set():
    assert (SAMPLES / f"format-{FORMAT}").is_dir()


@each_set
def test_every_thread_of_a_sample_database_goes_on_to_its_end(folder, kind, request, tmp_path, wanted):
    url = tmp_path / "runs.db" if kind == "sqlite" else request.getfixturevalue(kind).url
    load(folder, kind, url)
    with open_saver(url, serde=EncryptedSerializer.from_keys(KEY)) as saver:
        assert {thread.thread_id: thread.status for thread in saver.threads()} == {
            "waiting": "interrupted",
            "encrypted": "interrupted",
            "done": "done",
            "failed": "failed",
            "cut off": "running",
        }
        graph = order_graph(saver, (visits := []).append)
        assert "no stock" in graph.get_state(at("failed")).tasks[0].error
        assert len(list(graph.get_state_history(at("waiting")))) == 8
        assert start(graph, "done", idempotency_key="start")["__interrupt__"][0].value == "Pay?"
        assert (graph.get_state(at("done")).values, visits) == (wanted, [])
        for thread_id in ("failed", "cut off"):
            graph.invoke(None, at(thread_id))
        for thread_id in ("waiting", "encrypted", "failed", "cut off"):
            assert finish(graph, thread_id) == wanted
        assert "plan 0" not in visits


@each_set
def test_only_a_write_upgrades_a_sample_database(folder, kind, request, tmp_path):
    url = tmp_path / "runs.db" if kind == "sqlite" else request.getfixturevalue(kind).url
    load(folder, kind, url)
    for read_only in (True, False):
        with open_saver(url, read_only=read_only) as saver:
            assert order_graph(saver).get_state(at("waiting")).interrupts[0].value == "Pay?"
    assert f"format-{stored_format(kind, url)}" == folder.name
    with open_saver(url) as saver:
        finish(order_graph(saver), "waiting")
    assert stored_format(kind, url) == FORMAT


@each_set
def test_a_sample_cache_gives_its_entries_and_takes_more(folder, tmp_path):
    load(folder, "sqlite", tmp_path / "cache.db", "cache.sql")
    cache = SqliteCache(path=tmp_path / "cache.db")
    cache.set({(("new",), "key"): (1, None)})
    wanted = {**cache_sample.ENTRIES, (("new",), "key"): 1}
    assert cache.get(list(wanted)) == wanted


@each_set
def test_a_sample_export_is_imported_and_resumed(folder, wanted):
    saver = InMemorySaver()
    assert finish(order_graph(saver), saver.import_thread((folder / "export.jsonl").read_text())) == wanted
