"""A call's arguments, and when its steps are stored and shown."""

import threading

import pytest
from support.graphs import THREAD, chain, logs, one_node

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.config import get_stream_writer
from rotonda.errors import EmptyInputError, InvalidUpdateError


def test_a_sync_stream_delivers_events_while_the_node_runs():
    seen = threading.Event()

    def work(state):
        get_stream_writer()("half way")
        return {"value": seen.wait(20)}

    events = one_node(work).compile().stream({}, stream_mode=["custom", "updates"])
    assert next(events) == ("custom", "half way")
    seen.set()
    assert list(events) == [("updates", {"work": {"value": True}})]


@pytest.mark.parametrize(("durability", "checkpoints"), [("sync", 4), ("async", 4), ("exit", 1)])
def test_each_durability_ends_with_the_same_state(saver, call, durability, checkpoints):
    graph = chain(a=logs("a"), b=logs("b")).compile(saver)
    call.invoke(graph, {}, THREAD, durability=durability)
    history = list(graph.get_state_history(THREAD))
    assert (history[0].values, len(history)) == ({"log": ["a", "b"]}, checkpoints)


def test_what_a_stream_shows_is_already_stored(saver):
    graph = chain(a=logs("a"), b=logs("b")).compile(saver)
    stored = [graph.get_state(THREAD).values["log"] for _ in graph.stream({}, THREAD)]
    assert stored == [["a"], ["a", "b"]]


def test_wrong_calls_say_what_to_pass():
    graph = chain(a=logs("a")).compile(InMemorySaver())
    with pytest.raises(ValueError, match="thread_id"):
        graph.invoke({})
    with pytest.raises(EmptyInputError, match="'t-1' has no run"):
        graph.invoke(None, THREAD)
    with pytest.raises(InvalidUpdateError, match="as the input"):
        graph.invoke("hello", THREAD)
    with pytest.raises(ValueError, match="Did you mean 'updates'"):
        next(graph.stream({}, THREAD, stream_mode="update"))
    assert graph.checkpointer.thread("t-1") is None


def test_a_database_made_anew_at_the_same_path_gets_the_graphs_shape(tmp_path):
    graph = one_node(logs("a")).compile()
    for _ in range(2):
        with SqliteSaver(tmp_path / "runs.db") as graph.checkpointer:
            graph.invoke({}, THREAD)
            ledger = graph.checkpointer._ledger
            assert ledger.backend.shape(next(ledger.read("t-1", "")).step.marks["shape"])
        (tmp_path / "runs.db").unlink()


@pytest.mark.parametrize(
    ("config", "options"),
    [({"max_concurrency": -1}, {}), ({}, {"version": "v3"}), ({}, {"busy_timeout": float("nan")})],
)
def test_a_bad_setting_is_refused_before_any_node_runs(call, config, options):
    calls = []
    with pytest.raises(ValueError, match=next(iter(config | options))):
        call.invoke(one_node(logs("a", calls)).compile(), {}, config, **options)
    assert calls == []
