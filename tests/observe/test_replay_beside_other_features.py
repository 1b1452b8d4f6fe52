"""Replay and thread files, together with the node cache, several subgraphs and copied secrets."""

from decimal import Decimal
from typing import Annotated, Any, TypedDict

import pytest
from support.graphs import THREAD, chain, logs, one_node

from rotonda import observe
from rotonda.cache.memory import InMemoryCache
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.testing import save_thread
from rotonda.types import CachePolicy, Secret

OTHER = {"configurable": {"thread_id": "t-2"}}


def test_a_task_that_the_cache_answered_is_skipped():
    graph = one_node(logs("a"), cache_policy=CachePolicy()).compile(InMemorySaver(), cache=InMemoryCache())
    graph.invoke({}, THREAD), graph.invoke({}, OTHER)
    found = [observe.replay(graph, thread, run=["work"]) for thread in ("t-1", "t-2")]
    assert [(each.same, each.ran, each.skipped) for each in found] == [(True, 1, 0), (True, 0, 1)]


def test_a_node_that_calls_two_graphs_is_the_same():
    one, two = chain(a=logs("a")).compile(), chain(b=logs("b")).compile()
    graph = one_node(lambda state: two.invoke(one.invoke(state))).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    assert observe.replay(graph, "t-1").same


@pytest.mark.parametrize(
    ("secret", "copy", "text"),
    [("hunter22", str.encode, "aHVudGVyMjI"), (Decimal("98765.4"), Decimal, "98765")],
)
def test_a_saved_thread_is_private_and_has_no_secret_in_another_form(tmp_path, secret, copy, text):
    class State(TypedDict, total=False):
        key: Annotated[Any, Secret]
        value: Any

    graph = one_node(lambda state: {"value": copy(state["key"])}, State).compile(InMemorySaver())
    graph.invoke({"key": secret}, THREAD)
    save_thread(graph, "t-1", path := tmp_path / "thread.json")
    assert (text in path.read_text(), path.stat().st_mode & 0o077) == (False, 0)
