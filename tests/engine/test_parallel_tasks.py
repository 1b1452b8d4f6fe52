"""The tasks of one step: how many run at once, and what a failure does to the others."""

import asyncio
import threading
import time

import pytest
from support.graphs import THREAD, State, fails, logs, side_by_side

from rotonda.engine.drivers import pool
from rotonda.graph import StateGraph
from rotonda.types import Send


def fan_out(node, count):
    builder = StateGraph(State).add_node("work", node)
    return builder.set_conditional_entry_point(lambda _: [Send("work", n) for n in range(count)])


def test_siblings_share_the_threads_that_the_system_allows(monkeypatch):
    start, started = pool.in_thread, []

    def only_one(work):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(work)
        threading.Timer(0.1, start, [work]).start()

    monkeypatch.setattr(pool, "in_thread", only_one)
    graph = side_by_side(a=logs("a"), b=logs("b"), c=logs("c")).compile()
    graph.step_timeout = 5
    assert graph.invoke({}) == {"log": ["a", "b", "c"]}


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


def test_max_concurrency_bounds_async_branches_too():
    running, peak = set(), []

    async def work(n):
        running.add(n)
        await asyncio.sleep(0)
        peak.append(len(running))
        running.remove(n)

    asyncio.run(fan_out(work, 10).compile().ainvoke({}, {"max_concurrency": 2}))
    assert max(peak) == 2


def test_a_failure_cancels_its_async_siblings_and_those_in_line_never_begin():
    begun, cancelled = [], []

    async def work(n):
        begun.append(n)
        if n == 1:
            raise ConnectionError
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            cancelled.append(n)
            raise

    with pytest.raises(ConnectionError):
        asyncio.run(fan_out(work, 4).compile().ainvoke({}, {"max_concurrency": 2}))
    assert (begun, cancelled) == ([0, 1], [0])


def test_after_a_failure_a_branch_that_waits_for_a_thread_never_begins(call, monkeypatch):
    monkeypatch.setattr(pool, "DEFAULT_WIDTH", 1)
    begun = []

    def work(n):
        begun.append(n)
        if n == 0:
            raise ConnectionError
        time.sleep(0.02)

    with pytest.raises(ConnectionError):
        call.invoke(fan_out(work, 200).compile(), {})
    assert len(begun) < 200


def test_a_sync_sibling_that_has_begun_is_waited_for_and_kept(saver, call):
    both = threading.Barrier(2, timeout=20)

    def pay(state):
        both.wait()
        time.sleep(0.05)
        return {"log": ["paid"]}

    def fail(state):
        both.wait()
        raise ConnectionError

    graph = side_by_side(pay=pay, fail=fail).compile(saver)
    with pytest.raises(ConnectionError):
        call.invoke(graph, {}, THREAD)
    assert graph.get_state(THREAD).values == {"log": ["paid"]}
