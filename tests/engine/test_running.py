import asyncio
import contextvars
import threading
from typing import Annotated

import pytest
from support.graphs import THREAD, State, chain, fails, logs, one_node, side_by_side
from typing_extensions import TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.config import get_stream_writer
from rotonda.errors import (
    EmptyInputError,
    GraphRecursionError,
    InvalidUpdateError,
    SerializationError,
    UnknownNodeError,
)
from rotonda.graph import END, MessagesState, StateGraph
from rotonda.types import Command, Send


def fan_out(node, count):
    builder = StateGraph(State).add_node("work", node)
    return builder.set_conditional_entry_point(lambda _: [Send("work", n) for n in range(count)])


def test_dozens_of_sync_branches_run_at_once(call):
    everyone = threading.Barrier(30, timeout=20)
    graph = fan_out(lambda n: {"log": [n, everyone.wait()][:1]}, 30).compile()
    assert call.invoke(graph, {}) == {"log": list(range(30))}


def test_max_concurrency_bounds_the_branches(call):
    two, running, peak = threading.Barrier(2, timeout=20), set(), []

    def work(n):
        running.add(n)
        two.wait()
        peak.append(len(running))
        running.remove(n)

    call.invoke(fan_out(work, 10).compile(), {}, {"max_concurrency": 2})
    assert max(peak) == 2


def test_more_parallel_subgraphs_than_threads_do_not_starve(call):
    inner = fan_out(lambda n: {"log": [n]}, 3).compile()
    graph = fan_out(lambda _: inner.invoke({}), 120).compile()
    assert call.invoke(graph, {})["log"] == [0, 1, 2] * 120


def test_a_context_variable_does_not_leak_to_the_next_node_or_the_caller():
    user = contextvars.ContextVar("user", default="caller")

    async def sets(state):
        user.set("node")
        await asyncio.sleep(0)
        return {"log": [user.get()]}

    async def reads(state):
        return {"log": [user.get()]}

    async def main():
        return await chain(sets=sets, reads=reads).compile().ainvoke({}), user.get()

    assert asyncio.run(main()) == ({"log": ["node", "caller"]}, "caller")
    assert (
        chain(sets=lambda _: user.set("node") and None, reads=lambda _: {"value": user.get()})
        .compile()
        .invoke({})["value"]
        == "caller"
    )


def test_plain_functions_run_off_the_event_loop():
    threads = []
    builder = chain(a=lambda _: threads.append(threading.get_ident()))
    builder.add_conditional_edges("a", lambda _: threads.append(threading.get_ident()) or END)
    asyncio.run(builder.compile().ainvoke({}))
    assert len(threads) == 2
    assert threading.get_ident() not in threads


def test_a_loop_of_async_nodes_that_never_wait_lets_others_run():
    async def main():
        other = asyncio.create_task(asyncio.sleep(0))

        async def spin(state):
            return Command(goto=END if other.done() else "work")

        await one_node(spin).compile().ainvoke({}, {"recursion_limit": 10**6})
        return other.done()

    assert asyncio.run(main())


def test_a_sync_stream_delivers_events_while_the_node_runs():
    seen = threading.Event()

    def work(state):
        get_stream_writer()("half way")
        return {"value": seen.wait(20)}

    events = one_node(work).compile().stream({}, stream_mode=["custom", "updates"])
    assert next(events) == ("custom", "half way")
    seen.set()
    assert list(events) == [("updates", {"work": {"value": True}})]


@pytest.mark.parametrize("siblings", [{}, {"b": lambda _: {"tags": {"seen": ["b"]}}}])
def test_each_write_counts_once_with_a_reducer_that_works_in_place(siblings, call):
    def extend(old, new):
        for key, items in new.items():
            old.setdefault(key, []).extend(items)
        return old

    class Tags(TypedDict):
        tags: Annotated[dict, extend]

    builder = side_by_side(Tags, a=lambda _: {"tags": {"seen": ["a"]}}, **siblings)
    graph = builder.add_conditional_edges("a", lambda _: END).compile()
    assert call.invoke(graph, {"tags": {"seen": ["in"]}}) == {"tags": {"seen": ["in", "a", *siblings]}}


def test_three_nodes_need_a_limit_of_four():
    graph = chain(a=logs(1), b=logs(2), c=logs(3)).compile()
    assert graph.invoke({}, {"recursion_limit": 4}) == {"log": [1, 2, 3]}
    with pytest.raises(GraphRecursionError, match="recursion_limit"):
        graph.invoke({}, {"recursion_limit": 3})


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


def test_two_writes_to_a_plain_key_name_both_nodes_and_leave_the_thread_usable(saver, call):
    updates = [{"value": 1}, {"value": 2}]
    graph = side_by_side(weather=lambda _: updates[0], news=lambda _: updates[1]).compile(saver)
    with pytest.raises(InvalidUpdateError, match=r"(?s)'value'.*'news' and 'weather'.*Annotated"):
        call.invoke(graph, {"value": 0}, THREAD)
    assert graph.get_state(THREAD).values["value"] == 0
    graph.update_state(THREAD, {"value": 3}, as_node="news")
    assert graph.invoke(None, THREAD)["value"] == 3


def test_finished_siblings_of_a_failed_task_are_not_run_again(saver, call):
    calls, finished = [], threading.Event()
    flaky = fails(ConnectionError("down"))
    builder = side_by_side(
        a=lambda s: finished.set() or logs("a", calls)(s), b=lambda s: finished.wait(20) and flaky(s)
    )
    graph = builder.compile(saver)
    with pytest.raises(ConnectionError) as caught:
        call.invoke(graph, {}, THREAD)
    assert "'b'" in caught.value.__notes__[0]
    assert graph.get_state(THREAD).values == {"log": ["a"]}
    assert call.invoke(graph, None, THREAD) == {"log": ["a", "ok"]}
    assert calls == ["a"]


def test_history_is_not_altered_by_a_later_change_in_place(saver):
    def appends(state):
        state["value"].append("more")
        return {"value": state["value"]}

    graph = chain(a=appends, b=appends).compile(saver)
    graph.invoke({"value": []}, THREAD)
    sizes = [
        len(snapshot.values["value"])
        for snapshot in graph.get_state_history(THREAD)
        if "value" in snapshot.values
    ]
    assert sizes == [2, 1, 0]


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


@pytest.mark.parametrize("message", ["hello", ("ai", "hello"), {"role": "ai", "content": "hello"}])
def test_a_message_has_one_id_in_the_update_the_router_and_the_state(message):
    routed = []
    builder = side_by_side(MessagesState, a=lambda _: {"messages": [message]}, b=lambda _: None)
    builder.add_conditional_edges("a", lambda state: routed.append(state["messages"][-1].id) or END)
    *events, (_, state) = builder.compile().stream({}, stream_mode=["updates", "values"])
    [[written]] = [event["a"]["messages"] for _, event in events if "a" in event]
    assert [dict(written)["id"]] == routed == [state["messages"][-1].id]
