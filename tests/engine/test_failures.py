"""What a failure tells the caller, and what it leaves on the thread."""

import asyncio
import threading

import pytest
from support.graphs import THREAD, asks, chain, fails, logs, one_node, side_by_side

from rotonda.cache.memory import InMemoryCache
from rotonda.errors import (
    InvalidUpdateError,
    NodeCancelledError,
    ParentCommand,
    SerializationError,
    StorageError,
    UnknownNodeError,
)
from rotonda.func import entrypoint, task
from rotonda.graph import END
from rotonda.types import CachePolicy, Command, Send


class NoProblems(Exception):
    """Falsy, as an error that is an empty collection is."""

    def __len__(self):
        return 0


@pytest.mark.parametrize(
    ("node", "error"),
    [
        (lambda state: fails(StorageError("the store is down"))(state), StorageError),
        (lambda state: Command(graph=Command.PARENT), ParentCommand),
    ],
)
def test_whatever_a_node_raises_its_thread_has_failed(saver, node, error):
    with pytest.raises(error):
        one_node(node).compile(saver).invoke({}, THREAD)
    assert saver.thread("t-1").status == "failed"


@pytest.mark.parametrize(
    ("result", "error", "message"),
    [
        ("text", InvalidUpdateError, "got str 'text' from node 'work'.*Return the keys"),
        ("work", InvalidUpdateError, r"Command\(goto='work'\)"),
        ([Send("work", 1)], InvalidUpdateError, "To fan out"),
        (Command(goto="wrok"), UnknownNodeError, "Command of 'work'.*Did you mean 'work'"),
        (Command(goto=Send("nobody", 1)), UnknownNodeError, "'nobody', which is not a node"),
        ({"value": threading.Lock()}, SerializationError, "'value'.*lock"),
    ],
)
def test_a_bad_result_is_named_and_the_thread_goes_on_once_it_is_fixed(saver, call, result, error, message):
    results = [{"value": "fixed"}, result]
    graph = chain(first=logs("first"), work=lambda _: results.pop()).compile(saver)
    with pytest.raises(error, match=message):
        call.invoke(graph, {}, THREAD)
    assert graph.get_state(THREAD).next == ("work",)
    assert saver.thread("t-1").status == "failed"
    assert call.invoke(graph, None, THREAD) == {"value": "fixed", "log": ["first"]}


@pytest.mark.parametrize(
    ("labels", "choice"), [({"again": "a", "stop": END}, "agian"), (None, "nobody"), (None, None)]
)
def test_after_a_wrong_route_only_the_router_runs_again(saver, labels, choice):
    calls, choices = [], [[], choice]
    graph = (
        chain(a=logs("a", calls)).add_conditional_edges("a", lambda _: choices.pop(), labels).compile(saver)
    )
    with pytest.raises(UnknownNodeError, match=f"after 'a'.*{choice!r}"):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"log": ["a"]}
    assert calls == ["a"]


def test_a_node_that_cancels_itself_is_a_failure():
    async def work(state):
        raise asyncio.CancelledError

    with pytest.raises(NodeCancelledError, match="'work'"):
        asyncio.run(one_node(work).compile().ainvoke({}))


@pytest.mark.parametrize("siblings", [{}, {"b": logs("b")}], ids=["alone", "with a sibling"])
def test_an_exception_that_is_falsy_is_still_a_failure(saver, call, siblings):
    graph = side_by_side(a=fails(NoProblems()), **siblings).compile(saver)
    with pytest.raises(NoProblems):
        call.invoke(graph, {}, THREAD)
    assert "NoProblems" in graph.get_state(THREAD).tasks[0].error


def test_an_exception_that_is_falsy_comes_out_of_a_task(call):
    check = task(fails(NoProblems()))
    with pytest.raises(NoProblems):
        call.invoke(entrypoint()(lambda _: check({}).result()), {})


def test_a_node_that_raises_stop_iteration_has_failed(call):
    with pytest.raises(RuntimeError, match="StopIteration"):
        call.invoke(one_node(lambda _: next(iter([]))).compile(), {})


def test_a_task_that_fails_after_its_routers_sends_once_when_it_is_continued(saver):
    class Down(InMemoryCache):
        def set(self, pairs):
            raise ConnectionError

    builder = one_node(lambda _: Command(goto=Send("pay", "fee")), cache_policy=CachePolicy())
    builder.add_node("pay", lambda what: {"log": [what]})
    graph = builder.add_conditional_edges("work", lambda _: Send("pay", "price")).compile(saver, cache=Down())
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    assert graph.invoke(None, THREAD) == {"log": ["fee", "price"]}


def test_a_failed_thread_still_lists_the_question_beside_the_failure(saver):
    graph = side_by_side(ask=asks("ok"), fail=fails(ConnectionError())).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, {**THREAD, "max_concurrency": 1})
    assert [pause.value for pause in saver.thread("t-1").interrupts] == ["ok"]
