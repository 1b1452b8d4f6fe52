import asyncio
import contextvars
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.graphs import THREAD, asks, chain, logs, one_node

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.engine import _recorder
from rotonda.errors import (
    LeaseLostError,
    ThreadBusyError,
    UnknownInterruptError,
)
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


def test_a_stream_that_another_thread_reads_is_taken_over_only_once_it_seems_forgotten(monkeypatch):
    graph = chain(a=logs("a"), b=logs("b")).compile(InMemorySaver())
    stream = graph.stream({}, THREAD)
    next(stream)
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr(_recorder, "_FORGOTTEN_SECONDS", 60)
        with pytest.raises(ThreadBusyError):
            pool.submit(graph.invoke, None, THREAD, busy_timeout=0).result()
        monkeypatch.setattr(_recorder, "_FORGOTTEN_SECONDS", 0.01)
        assert pool.submit(graph.invoke, None, THREAD, busy_timeout=20).result() == {"log": ["a", "b"]}


def test_a_node_can_call_a_graph_on_its_own_thread(saver, call):
    other = chain(b=logs("b")).compile(saver)
    graph = one_node(lambda _: {"value": other.invoke({}, THREAD, busy_timeout=0)["log"]}).compile(saver)
    assert call.invoke(graph, {}, THREAD)["value"] == ["b"]
    assert graph.get_state(THREAD).values["value"] == ["b"]


def test_a_node_can_call_its_own_thread_by_way_of_another_thread():
    saver = InMemorySaver(lease_wait=0)
    inner = chain(b=logs("b")).compile(saver)
    middle = one_node(lambda _: inner.invoke({}, THREAD)).compile(saver)
    graph = one_node(lambda _: middle.invoke({}, {"configurable": {"thread_id": "t-2"}})).compile(saver)
    assert graph.invoke({}, THREAD) == {"log": ["b"]}


def test_a_thread_of_the_same_id_in_another_database_is_another_thread():
    other = chain(b=logs("b")).compile(InMemorySaver())
    graph = one_node(lambda _: {"value": other.invoke({}, THREAD)["log"]}).compile(InMemorySaver())
    assert graph.invoke({}, THREAD) == {"log": [], "value": ["b"]}
    assert other.get_state(THREAD).values == {"log": ["b"]}


def test_work_that_a_node_left_behind_takes_the_thread_for_itself():
    contexts = []
    graph = one_node(lambda _: contexts.append(contextvars.copy_context())).compile(InMemorySaver())
    graph.invoke({}, THREAD)
    contexts[0].run(graph.update_state, THREAD, {"value": 1})
    assert graph.get_state(THREAD).values["value"] == 1


def test_a_sync_call_on_the_holders_own_loop_is_refused_instead_of_freezing_it(monkeypatch):
    monkeypatch.setattr(_recorder, "_FORGOTTEN_SECONDS", 0.01)

    async def main():
        began, go_on = asyncio.Event(), asyncio.Event()

        async def slow(state):
            began.set()
            await go_on.wait()
            return {"log": ["slow"]}

        graph = one_node(slow).compile(InMemorySaver(lease_wait=5))
        running = asyncio.create_task(graph.ainvoke({}, THREAD))
        await began.wait()
        with pytest.raises(ThreadBusyError, match=r"event loop.*aupdate_state"):
            graph.update_state(THREAD, {"value": 1})
        go_on.set()
        return await running

    assert asyncio.run(main()) == {"log": ["slow"]}


def test_a_nodes_own_thread_can_edit_with_the_nodes_config():
    def note(state, config):
        worker = threading.Thread(target=lambda: edits.append(graph.update_state(config, {"value": 1})))
        worker.start()
        worker.join()

    edits, graph = [], one_node(note).compile(InMemorySaver(lease_wait=0))
    graph.invoke({}, THREAD)
    assert len(edits) == 1


class Race:
    """Two calls on a thread. The second arrives while the first is held in the node `slow`."""

    def __init__(self, saver, monkeypatch):
        self.inside, self.arrived, self.is_on = threading.Event(), threading.Event(), False
        look = saver._ledger.thread
        monkeypatch.setattr(saver._ledger, "thread", lambda name: (look(name), self.arrived.set())[0])

    def slow(self, state):
        if self.is_on:
            self.is_on = False
            self.arrived.clear()
            self.inside.set()
            self.arrived.wait(20)

    def run(self, graph, first, second):
        self.is_on = True
        with ThreadPoolExecutor(1) as pool:
            holder = pool.submit(graph.invoke, first, THREAD)
            self.inside.wait(20)
            try:
                return graph.invoke(second, THREAD)
            finally:
                holder.result()


def test_an_answer_that_waited_does_not_pass_the_next_breakpoint(saver, monkeypatch):
    race = Race(saver, monkeypatch)
    graph = chain(slow=race.slow, pay=logs("paid")).compile(saver, interrupt_before="*")
    graph.invoke({}, THREAD)
    with pytest.raises(UnknownInterruptError, match="someone else"):
        race.run(graph, Command(resume="go"), Command(resume="go"))
    assert graph.get_state(THREAD).next == ("pay",)


def test_an_answer_that_waited_is_taken_if_its_question_is_still_open(saver, monkeypatch):
    race = Race(saver, monkeypatch)
    graph = one_node(lambda state: race.slow(state) or asks("ok")(state)).compile(saver)
    graph.invoke({}, THREAD)
    assert race.run(graph, None, Command(resume="yes")) == {"log": ["ok=yes"]}
