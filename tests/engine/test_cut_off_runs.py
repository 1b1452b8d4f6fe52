"""Runs that are stopped at an awkward moment, and calls that could otherwise wait for ever."""

import asyncio
import subprocess
import sys
import threading

import pytest
from support.graphs import THREAD, chain, fails, logs, one_node, side_by_side

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.engine import _async_driver, _lease, _pool
from rotonda.errors import GraphDrained, ParentCommand, StorageError, ThreadBusyError
from rotonda.func import entrypoint, task
from rotonda.runtime import RunControl
from rotonda.types import Command


def status(saver):
    [thread] = saver.threads()
    return thread.status


@pytest.mark.parametrize(("stop", "expected"), [(None, "done"), (["b"], "interrupted")])
def test_ctrl_c_during_the_last_commit_leaves_nothing_to_recover(saver, monkeypatch, stop, expected):
    backend, commit = saver._ledger.backend, saver._ledger.backend.commit

    def interrupted_once(change):
        if change.fields.get("status") == expected:
            monkeypatch.undo()
            raise KeyboardInterrupt
        return commit(change)

    monkeypatch.setattr(backend, "commit", interrupted_once)
    graph = chain(a=logs("a"), b=logs("b")).compile(saver, interrupt_before=stop)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)
    assert status(saver) == expected
    assert graph.recover() == {}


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
    assert status(saver) == "failed"


def test_a_drained_subgraph_lets_the_nodes_beside_it_finish(saver):
    control, began = RunControl(), asyncio.Event()

    async def drain(state):
        await began.wait()
        control.request_drain()

    async def pay(state):
        began.set()
        await asyncio.sleep(0.2)
        return {"log": ["paid"]}

    graph = side_by_side(inner=chain(drain=drain, then=logs("then")).compile(), pay=pay).compile(saver)
    with pytest.raises(GraphDrained):
        asyncio.run(graph.ainvoke({}, THREAD, control=control))
    assert graph.get_state(THREAD).values == {"log": ["paid"]}


def test_a_task_in_a_thread_is_kept_when_an_async_workflow_fails_beside_it(saver):
    paid, began, failed = [], threading.Event(), threading.Event()

    @task
    def pay():
        began.set()
        failed.wait(10)
        threading.Event().wait(0.1)
        paid.append(1)

    @entrypoint(saver)
    async def workflow(_):
        payment = pay()
        if not failed.is_set():
            await asyncio.to_thread(began.wait, 10)
            failed.set()
            raise ConnectionError
        await payment

    with pytest.raises(ConnectionError):
        asyncio.run(workflow.ainvoke(1, THREAD))
    asyncio.run(workflow.ainvoke(None, THREAD))
    assert paid == [1]


def test_a_stream_of_nodes_that_never_wait_shares_the_loop(monkeypatch):
    turns, steps = [], []
    monkeypatch.setattr(_async_driver, "monotonic", lambda: len(steps) / 1000)

    async def step(state):
        steps.append(1)
        return {"value": len(turns)}

    async def again(state):
        return "__end__" if state["value"] else "work"

    async def main():
        asyncio.get_running_loop().call_soon(turns.append, 1)
        graph = one_node(step).add_conditional_edges("work", again).compile()
        return [event async for event in graph.astream({})]

    assert len(asyncio.run(main())) < 10


def test_a_sync_call_on_the_holders_own_loop_is_refused_instead_of_freezing_it(monkeypatch):
    monkeypatch.setattr(_lease, "_FORGOTTEN_SECONDS", 0.01)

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


def test_a_stream_left_open_does_not_keep_the_process_from_ending(tmp_path):
    (tmp_path / "nodes.py").write_text("import time\ndef talk(state, writer): writer('hi'); time.sleep(1)")
    program = (
        "from nodes import talk; from rotonda.graph import StateGraph\n"
        "graph = StateGraph(dict).add_node(talk).set_entry_point('talk').compile()\n"
        "events = graph.stream({}, stream_mode='custom'); print(next(events))"
    )
    ended = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, timeout=30)
    assert (ended.stdout.strip(), ended.stderr) == (b"hi", b"")


def test_siblings_share_the_threads_that_the_system_allows(monkeypatch):
    start, started = _pool.in_thread, []

    def only_one(work):
        if started:
            raise RuntimeError("can't start new thread")
        started.append(work)
        threading.Timer(0.1, start, [work]).start()

    monkeypatch.setattr(_pool, "in_thread", only_one)
    graph = side_by_side(a=logs("a"), b=logs("b"), c=logs("c")).compile()
    graph.step_timeout = 5
    assert graph.invoke({}) == {"log": ["a", "b", "c"]}
