"""What crosses between a subgraph and the graph around it: Commands, retries, drains and breakpoints."""

import asyncio
import sys

import pytest
from support.graphs import AT_ONCE, THREAD, asks, chain, fails, logs, one_node, pending, side_by_side

from rotonda.errors import GraphDrained, GraphRecursionError, ThreadBusyError
from rotonda.func import task
from rotonda.runtime import RunControl, get_runtime
from rotonda.types import Command, Send, interrupt

YES = Command(resume="yes")


def hands_over(name, calls=None):
    return lambda state: Command(graph=Command.PARENT, goto=name, update=logs(f"to {name}", calls)(state))


def around(inner, saver):
    return chain(inner=inner.compile()).add_node("x", logs("x")).add_node("y", logs("y")).compile(saver)


def drains(name, calls):
    return lambda state: get_runtime().control.request_drain() or logs(name, calls)(state)


def test_all_commands_for_the_parent_go_up_with_what_their_siblings_wrote(saver, call):
    graph = around(side_by_side(a=hands_over("x"), b=hands_over("y"), c=logs("c")), saver)
    assert call.invoke(graph, {"log": ["in"]}, THREAD)["log"] == ["in", "to x", "to y", "c", "x", "y"]


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_question_comes_before_a_command_for_the_parent(saver, call, durability):
    ran = []
    graph = around(side_by_side(a=hands_over("x", ran), b=asks("ok?")), saver)
    call.invoke(graph, {}, THREAD, durability=durability)
    assert [*pending(graph)] == ["ok?"]
    assert (call.invoke(graph, YES, THREAD)["log"], ran) == (["to x", "ok?=yes", "x"], ["to x"])


@pytest.mark.parametrize("checkpointer", [None, True, False])
@pytest.mark.parametrize("is_called", [False, True], ids=["as the node", "called"])
def test_the_nodes_of_a_retried_subgraph_keep_their_keys(saver, call, checkpointer, is_called):
    keys = set()

    def keyed(name, node):
        return lambda state: keys.add((name, get_runtime().execution_info.idempotency_key)) or node(state)

    inner = chain(a=keyed("a", logs("a")), b=keyed("b", fails(ConnectionError()))).compile(checkpointer)
    graph = one_node((lambda state: inner.invoke(state)) if is_called else inner, retry_policy=AT_ONCE)
    assert call.invoke(graph.compile(saver), {}, THREAD)["log"] == ["a", "ok"]
    assert len(keys) == len({key for _, key in keys}) == 2


@pytest.mark.parametrize("through", ["sends", "tasks"])
def test_parallel_calls_of_a_subgraph_with_memory_take_turns(saver, call, through):
    inner, seen = chain(count=logs("counted")).compile(True), []

    def count(_):
        seen.append(len(inner.invoke({})["log"]))

    fan = {
        "sends": lambda _: Command(goto=[Send("count", n) for n in range(3)]),
        "tasks": lambda _: [task(count)(n) for n in range(3)] and None,
    }[through]
    call.invoke(one_node(fan).add_node(count).compile(saver), {}, THREAD)
    assert sorted(seen) == [1, 2, 3]


def test_each_call_in_one_node_has_a_memory_of_its_own(saver):
    inner = chain(count=lambda state: {"log": [state["value"]]}).compile(True)

    async def node(state):
        results = await asyncio.gather(*(inner.ainvoke({"value": name}) for name in "ab"))
        return {"value": [result["log"] for result in results]}

    graph = one_node(node).compile(saver)
    results = [asyncio.run(graph.ainvoke({}, THREAD)) for _ in range(2)]
    assert results[1]["value"] == [["a", "a"], ["b", "b"]]


def test_a_call_is_refused_while_another_has_stopped_halfway_in_the_same_memory(saver, call):
    inner = chain(ask=asks("ok?")).compile(True)
    builder = chain(fan=lambda _: Command(goto=[Send("inner", {})] * 2)).add_node("inner", inner)
    with pytest.raises(ThreadBusyError, match="checkpointer=True"):
        call.invoke(graph := builder.compile(saver), {}, THREAD)
    assert [*pending(graph)] == ["ok?"]


def test_a_subgraph_that_stores_no_steps_finishes_before_a_drain(saver, call):
    ran = []
    inner = chain(a=drains("a", ran), b=logs("b", ran)).compile(False)
    graph = chain(inner=inner, z=logs("z", ran)).compile(saver)
    with pytest.raises(GraphDrained):
        call.invoke(graph, {}, THREAD, control=RunControl())
    assert ran == ["a", "b"]
    assert call.invoke(graph, None, THREAD)["log"] == ran == ["a", "b", "z"]


def test_a_drain_stands_when_the_node_catches_it(saver, call):
    inner = chain(a=drains("a", ran := []), b=logs("b", ran)).compile()

    def node(state):
        try:
            return inner.invoke(state)
        except Exception:
            return {"log": ["gave up"]}

    with pytest.raises(GraphDrained):
        call.invoke(graph := one_node(node).compile(saver), {}, THREAD)
    assert call.invoke(graph, None, THREAD)["log"] == ran == ["a", "b"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_drain_beside_a_breakpoint_stops_at_the_breakpoint(saver, call, is_nested):
    builder = chain(a=drains("a", ran := []), pay=logs("pay", ran))
    graph = builder.compile(None if is_nested else saver, interrupt_before=["pay"])
    graph = chain(inner=graph).compile(saver) if is_nested else graph
    call.invoke(graph, {}, THREAD)
    assert (saver.thread("t-1").status, graph.recover(), ran) == ("interrupted", {}, ["a"])
    assert call.invoke(graph, None, THREAD)["log"] == ["a", "pay"]


def test_a_breakpoint_that_nobody_was_shown_stops_again(saver, call):
    inner = chain(a=logs("a"), pay=logs("pay", ran := [])).compile(interrupt_before=["pay"])
    graph = side_by_side(a=inner, b=fails(ConnectionError())).compile(saver)
    with pytest.raises(ConnectionError):
        call.invoke(graph, {}, THREAD | {"max_concurrency": 1})
    call.invoke(graph, None, THREAD)
    assert not ran
    assert call.invoke(graph, None, THREAD)["log"] == ["a", "pay", "ok"]


def nested(depth, saver):
    builder = chain(work=logs("bottom"))
    for _ in range(depth):
        builder = chain(inner=builder.compile())
    return builder.compile(saver)


def test_nesting_past_the_limit_is_refused_before_it_is_stored(saver, call):
    with pytest.raises(GraphRecursionError, match=f"room for {sys.getrecursionlimit() // 8} levels"):
        call.invoke(nested(400, saver), {}, THREAD)
    assert len(saver.export_thread("t-1")) < 10_000


def test_nesting_just_below_the_limit_works(call):
    assert call.invoke(nested(sys.getrecursionlimit() // 8 - 1, None), {}) == {"log": ["bottom"]}


@pytest.mark.parametrize("checkpointer", [None, True])
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("where", ["as the node", "called", "after the call", "two deep"])
def test_a_retry_keeps_what_was_edited_and_approved_in_a_subgraph(
    saver, call, checkpointer, durability, where
):
    ran, pay = [], fails(ConnectionError(), ConnectionError(), then=lambda state: {"log": [state["value"]]})
    last = {} if where == "after the call" else {"pay": pay}
    inner = chain(draft=logs("draft", ran), ask=asks("ok?"), **last).compile(checkpointer)
    node = {
        "as the node": inner,
        "called": lambda state: inner.invoke(state),
        "after the call": lambda state: pay(inner.invoke(state)),
        "two deep": chain(middle=inner).compile(),
    }[where]
    graph = one_node(node, retry_policy=AT_ONCE).compile(saver)
    call.invoke(graph, {"value": 2000}, THREAD, durability=durability)
    inside = graph.get_state(THREAD, subgraphs=True)
    while inside.tasks[0].state:
        inside = inside.tasks[0].state
    graph.update_state(inside.config, {"value": 20})
    result = call.invoke(graph, Command(resume={pending(graph)["ok?"]: "yes"}), THREAD, durability=durability)
    assert (result["log"][-1], ran) == (20, ["draft"])


@pytest.mark.parametrize("checkpointer", [None, True])
def test_an_attempt_that_fails_before_its_paused_subgraph_does_not_start_it_again(saver, call, checkpointer):
    ran, errors = [], []
    inner = chain(draft=logs("draft", ran), ask=asks("ok?")).compile(checkpointer)

    def node(state):
        if errors:
            raise errors.pop()
        return inner.invoke(state)

    graph = one_node(node, retry_policy=AT_ONCE).compile(saver)
    call.invoke(graph, {"value": 2000}, THREAD)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, {"value": 20})
    errors.append(ConnectionError())
    assert call.invoke(graph, Command(resume="yes"), THREAD) == {"value": 20, "log": ["draft", "ok?=yes"]}
    assert ran == ["draft"]


@pytest.mark.parametrize("checkpointer", [None, True])
@pytest.mark.parametrize("differs", ["input", "input, two deep", "graph"])
def test_a_retry_of_other_work_does_not_get_the_answer_for_the_first(saver, call, checkpointer, differs):
    prices, pay = [10, 10, 9000, 9000], fails(ConnectionError(), then=lambda result: result)

    def approval(price=None):
        return chain(ask=lambda s: {"value": interrupt(price or s["value"])}).compile(checkpointer)

    fixed = approval()

    def node(state):
        price = prices.pop(0)
        return pay(approval(price).invoke({}) if differs == "graph" else fixed.invoke({"value": price}))

    work = chain(middle=node).compile() if differs.endswith("deep") else node
    call.invoke(graph := one_node(work, retry_policy=AT_ONCE).compile(saver), {}, THREAD)
    call.invoke(graph, Command(resume="yes"), THREAD)
    assert [*pending(graph)] == [9000]
    assert call.invoke(graph, Command(resume="no"), THREAD)["value"] == "no"
