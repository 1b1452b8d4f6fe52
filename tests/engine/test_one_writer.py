import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.graphs import THREAD, asks, chain, fails, logs, one_node

from rotonda.errors import LeaseLostError, ThreadBusyError, UnknownInterruptError
from rotonda.types import Command


def test_concurrent_inputs_run_one_after_another(saver):
    graph = one_node(lambda state: {"value": len(state["log"])}).compile(saver)

    async def main():
        await asyncio.gather(*(graph.ainvoke({"log": [n]}, THREAD) for n in range(10)))

    with ThreadPoolExecutor(5) as pool:
        threads = pool.map(lambda n: graph.invoke({"log": [n]}, THREAD), range(10, 20))
        asyncio.run(main())
        list(threads)
    assert sorted(graph.get_state(THREAD).values["log"]) == list(range(20))


def test_a_busy_thread_is_refused_on_request_and_a_waiting_answer_is_not_passed_on(saver, monkeypatch):
    inside, go_on, arrived = threading.Event(), threading.Event(), threading.Event()
    builder = chain(
        first=asks("a"), slow=lambda _: inside.set() or (go_on.wait(20) and None), second=asks("b")
    )
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    with ThreadPoolExecutor(2) as pool:
        winner = pool.submit(graph.invoke, Command(resume="yes"), THREAD)
        inside.wait(20)
        with pytest.raises(ThreadBusyError, match="'t-1'"):
            graph.invoke({}, THREAD, busy_timeout=0)
        look = saver._ledger.thread
        monkeypatch.setattr(saver._ledger, "thread", lambda name: (look(name), arrived.set())[0])
        loser = pool.submit(graph.invoke, Command(resume="also yes"), THREAD)
        arrived.wait(20)
        go_on.set()
        assert winner.result()["log"] == ["a=yes"]
        with pytest.raises(UnknownInterruptError, match="someone else"):
            loser.result()


@pytest.mark.parametrize("nested", [False, True])
def test_the_body_of_a_stream_loop_can_resume_its_thread(saver, nested):
    node = chain(ask=asks("ok")).compile() if nested else asks("ok")
    graph = chain(ask=node).compile(saver)
    for _, update in graph.stream({}, THREAD, subgraphs=True):
        if "__interrupt__" in update and graph.get_state(THREAD).next:
            graph.invoke(Command(resume="yes"), THREAD, busy_timeout=0)
    assert graph.get_state(THREAD).values == {"log": ["ok=yes"]}


def test_a_new_call_takes_over_from_a_suspended_stream_which_then_cannot_write(saver):
    graph = chain(a=logs("a"), b=logs("b")).compile(saver)
    left_behind = graph.stream({}, THREAD)
    next(left_behind)
    assert graph.invoke(None, THREAD, busy_timeout=0) == {"log": ["a", "b"]}
    with pytest.raises(LeaseLostError):
        next(left_behind)
    assert graph.get_state(THREAD).values == {"log": ["a", "b"]}


def test_a_new_call_takes_over_from_a_suspended_async_stream(saver):
    graph = chain(a=logs("a"), b=logs("b")).compile(saver)

    async def main():
        left_behind = graph.astream({}, THREAD)
        await anext(left_behind)
        result = await graph.ainvoke(None, THREAD, busy_timeout=0)
        await left_behind.aclose()
        return result

    assert asyncio.run(main()) == {"log": ["a", "b"]}
    assert saver.thread("t-1").status == "done"


def test_a_node_can_call_a_graph_on_its_own_thread(saver, call):
    other = chain(b=logs("b")).compile(saver)
    graph = one_node(lambda _: {"value": other.invoke({}, THREAD, busy_timeout=0)["log"]}).compile(saver)
    assert call.invoke(graph, {}, THREAD)["value"] == ["b"]
    assert graph.get_state(THREAD).values["value"] == ["b"]


def test_an_idempotency_key_makes_a_retry_safe_in_every_state(saver):
    graph = chain(work=fails(ConnectionError()), ask=asks("ok")).compile(saver)

    def submit():
        return graph.invoke({"log": ["filed"]}, THREAD, idempotency_key="request-1")

    with pytest.raises(ConnectionError):
        submit()
    paused = submit()
    assert paused["log"] == ["filed", "ok"]
    assert submit() == paused
    for _ in range(2):
        done = graph.invoke(Command(resume="yes"), THREAD, idempotency_key="request-2")
        assert done == {"log": ["filed", "ok", "ok=yes"]}
    assert submit() == paused
    assert graph.get_state(THREAD).values == done
