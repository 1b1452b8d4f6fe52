"""A cached result is one node's, a thread is one graph's, and an idempotency key is one input's."""

from functools import partial

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableLambda
from support.graphs import THREAD, asks, chain, fails, logs, one_node

from rotonda.cache.memory import InMemoryCache
from rotonda.errors import KeyReusedError
from rotonda.func import entrypoint, task
from rotonda.graph import MessagesState
from rotonda.types import CachePolicy, Command, interrupt

RAN = []


def greet(state, word):
    RAN.append(word)
    return {"value": word}


class Greeter:
    def __init__(self, word):
        self.word = word

    def __call__(self, state):
        return greet(state, self.word)


BY_VALUE = {
    "closure": lambda word: lambda state: greet(state, word),
    "default": lambda word: lambda state, word=word: greet(state, word),
    "partial": lambda word: partial(greet, word=word),
    "runnable": lambda word: RunnableLambda(lambda state: greet(state, word)),
    "code": {"hola": lambda state: greet(state, "hola"), "salut": lambda state: greet(state, "salut")}.get,
}
BY_OBJECT = {
    "instance": Greeter,
    "method": lambda word: Greeter(word).__call__,
    "subgraph": lambda word: chain(inner=Greeter(word)).compile(),
}


def cached(node, cache):
    return one_node(node, cache_policy=CachePolicy()).compile(cache=cache)


@pytest.mark.parametrize("kind", [*BY_VALUE, *BY_OBJECT])
def test_nodes_share_cached_results_only_if_they_are_made_of_the_same(kind):
    make, cache = (BY_VALUE | BY_OBJECT)[kind], InMemoryCache()
    RAN.clear()
    for word in ("hola", "salut", "hola"):
        node = make(word)
        assert [cached(node, cache).invoke({})["value"] for _ in range(2)] == [word, word]
    assert RAN == (["hola", "salut"] if kind in BY_VALUE else ["hola", "salut", "hola"])  # noqa: SIM300


def test_a_node_whose_captured_data_changes_shares_no_more():
    def reader(words):
        return lambda state: {"log": [*words]}

    cache, words = InMemoryCache(), ["old"]
    graph = cached(reader(words), cache)
    graph.invoke({"value": 1})
    words.append("new")
    graph.invoke({"value": 2})
    assert cached(reader(["old"]), cache).invoke({"value": 2})["log"] == ["old"]


def test_tasks_of_one_make_do_not_share_cached_results():
    def make(word):
        return task(cache_policy=CachePolicy())(lambda: word)

    flow = entrypoint(cache=InMemoryCache())(lambda words: [make(word)().result() for word in words])
    assert flow.invoke(["hola", "salut"]) == ["hola", "salut"]


def reviewer(saver, default, name=None):
    return chain(review=lambda state: {"value": interrupt("?", deadline=0, default=default)}).compile(
        saver, name=name
    )


def test_an_unnamed_graph_wakes_only_the_threads_of_its_own_code(saver):
    reviewer(saver, "rejected").invoke({}, THREAD)
    assert saver.thread("t-1").graph.startswith("review~")
    assert reviewer(saver, "approved", "posts").wake_due() == {}
    [refusal] = reviewer(saver, "approved").wake_due().values()
    assert "compile(name=...)" in str(refusal)
    assert saver.thread("t-1").status == "interrupted"
    assert reviewer(saver, "rejected").wake_due()["t-1"]["value"] == "rejected"


def test_an_unnamed_graph_does_not_recover_anothers_thread(saver):
    with pytest.raises(KeyboardInterrupt):
        (own := chain(work=fails(KeyboardInterrupt())).compile(saver)).invoke({}, THREAD)
    assert isinstance(chain(work=logs("other")).compile(saver).recover()["t-1"], ValueError)
    assert own.recover() == {"t-1": {"log": ["ok"]}}


@pytest.mark.parametrize("is_latest", [True, False])
def test_a_key_with_other_input_is_refused(saver, is_latest):
    graph = chain(pay=lambda state: {"log": [state["value"]]}).compile(saver)
    first = graph.invoke({"value": 1}, THREAD, idempotency_key="k")
    if not is_latest:
        graph.invoke({"value": 2}, THREAD)
    before = graph.get_state(THREAD)
    with pytest.raises(KeyReusedError, match="'k'"):
        graph.invoke({"value": 999}, THREAD, idempotency_key="k")
    assert graph.get_state(THREAD) == before
    assert graph.invoke({"value": 1}, THREAD, idempotency_key="k") == first
    assert graph.invoke(None, THREAD, idempotency_key="k") == first


def test_a_key_with_another_answer_is_refused(saver):
    graph = chain(ask=lambda state: {"log": [interrupt("one"), interrupt("two")]}).compile(saver)
    graph.invoke({}, THREAD)
    graph.invoke(Command(resume="yes"), THREAD, idempotency_key="k")
    with pytest.raises(KeyReusedError):
        graph.invoke(Command(resume="no"), THREAD, idempotency_key="k")


def test_the_ids_that_messages_were_given_make_no_other_input(saver):
    graph, given = chain(MessagesState, ask=asks("?")).compile(saver), {"messages": [HumanMessage("hi")]}
    for input in (given, given, {"messages": [HumanMessage("hi")]}):
        assert len(graph.invoke(input, THREAD, idempotency_key="k")["messages"]) == 1


def test_the_cache_keeps_no_result_that_a_person_saw_past_a_breakpoint(saver):
    inner = chain(a=lambda _: {"value": 1}, pay=lambda _: None).compile(interrupt_before=["pay"])
    graph = one_node(inner, cache_policy=CachePolicy()).compile(saver, cache=InMemoryCache())
    graph.invoke({}, THREAD), graph.invoke(None, THREAD)
    graph.invoke({}, other := {"configurable": {"thread_id": "t-2"}})
    assert graph.get_state(other).next == ("work",)


def test_the_cache_tells_functions_apart_by_their_attributes():
    def priced(rate):
        def node(state):
            return {"value": node.rate}

        node.rate = rate
        return one_node(node, cache_policy=CachePolicy())

    cache = InMemoryCache()
    assert [priced(rate).compile(cache=cache).invoke({})["value"] for rate in (1, 2)] == [1, 2]
