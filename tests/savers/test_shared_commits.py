"""Async runs on one SQLite file commit together, and each still succeeds or fails by itself."""

import asyncio
import gc
import threading
import weakref
from typing import TypedDict

import pytest

from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.engine.drivers import group_commit
from rotonda.errors import LeaseLostError, StorageError
from rotonda.func import entrypoint, task
from rotonda.graph import StateGraph
from rotonda.types import Command, interrupt


class State(TypedDict):
    name: str
    text: str


@pytest.fixture
def saver(tmp_path):
    with SqliteSaver(tmp_path / "runs.db") as saver:
        saver.setup()
        yield saver


def at(name):
    return {"configurable": {"thread_id": name}}


def idle(saver):
    return StateGraph(State).add_node("node", lambda _: None).set_entry_point("node").compile(saver)


def run_in_step(saver, names, meanwhile=lambda: None, text=lambda name: name):
    """All runs are in their node when `meanwhile` is called, and then leave it at once."""

    async def main():
        arrived, go = [], asyncio.Event()

        async def node(state):
            arrived.append(state)
            if len(arrived) == len(names):
                meanwhile()
                go.set()
            await go.wait()
            return {"text": text(state["name"])}

        graph = StateGraph(State).add_node(node).set_entry_point("node").compile(saver)
        runs = [graph.ainvoke({"name": name}, at(name)) for name in names]
        return dict(zip(names, await asyncio.gather(*runs, return_exceptions=True), strict=True))

    return asyncio.run(main())


def test_steps_that_end_together_share_a_commit(saver):
    names, statements = [*map(str, range(200))], []
    results = run_in_step(saver, names, lambda: saver.conn.set_trace_callback(statements.append))
    assert statements.count("COMMIT") == 2  # the first to arrive does not wait for company
    assert results == {name: {"name": name, "text": name} for name in names}
    assert results == {name: saver.get(at(name))["channel_values"] for name in names}
    assert saver.count_threads(status="done", held=False) == 200


def test_a_run_that_has_lost_its_thread_fails_alone(saver):
    results = run_in_step(saver, "abcd", lambda: saver.delete_thread("c"))
    assert isinstance(results.pop("c"), LeaseLostError)
    assert results == {name: {"name": name, "text": name} for name in "abd"}
    assert {thread.thread_id for thread in saver.threads(status="done")} == {*"abd"}


def test_a_run_whose_write_cannot_be_prepared_fails_alone(saver, monkeypatch):
    def fail(*_):
        raise StorageError("spoilt")

    results = run_in_step(
        saver, "abcd", lambda: monkeypatch.setattr(ledger_of(saver).local_lease("c"), "committing", fail)
    )
    assert isinstance(results.pop("c"), StorageError)
    assert results == {name: {"name": name, "text": name} for name in "abd"}
    assert {thread.thread_id for thread in saver.threads(status="done")} == {*"abd"}


def test_no_run_returns_if_the_shared_commit_raises(saver, monkeypatch):
    def fail(commits):
        raise MemoryError

    results = run_in_step(
        saver, "abc", lambda: monkeypatch.setattr(ledger_of(saver).backend, "commit_all", fail)
    )
    assert [type(result) for result in results.values()] == [MemoryError] * 3
    assert saver.count_threads(status="running", held=False) == 3


def test_a_run_that_is_cancelled_amid_its_commit_waits_for_it_and_spares_the_others(saver, monkeypatch):
    backend = ledger_of(saver).backend
    commit_all, inside, go_on = backend.commit_all, threading.Event(), threading.Event()

    def slowly(commits):
        if commits:
            inside.set()
            go_on.wait(20)
        return commit_all(commits)

    async def main():
        graph = idle(saver)
        cancelled = asyncio.create_task(graph.ainvoke({"name": "a"}, at("a")))
        await asyncio.to_thread(inside.wait, 20)
        other = asyncio.create_task(graph.ainvoke({"name": "b"}, at("b")))
        cancelled.cancel()
        await asyncio.sleep(0.01)
        go_on.set()
        await asyncio.wait([cancelled, other], timeout=20)
        assert (cancelled.cancelled(), other.result()) == (True, {"name": "b"})
        assert await graph.ainvoke(None, at("a"), busy_timeout=0) == {"name": "a"}

    monkeypatch.setattr(backend, "commit_all", slowly)
    asyncio.run(main())


def test_a_run_that_is_cancelled_while_it_claims_its_thread_lets_go_of_it(saver, monkeypatch):
    backend = ledger_of(saver).backend
    acquire, inside, go_on = backend.acquire, threading.Event(), threading.Event()

    def slowly(*arguments):
        inside.set()
        go_on.wait(20)
        return acquire(*arguments)

    async def main():
        run = asyncio.create_task(idle(saver).ainvoke({"name": "a"}, at("a")))
        await asyncio.to_thread(inside.wait, 20)
        run.cancel()
        go_on.set()
        with pytest.raises(asyncio.CancelledError):
            await run

    monkeypatch.setattr(backend, "acquire", slowly)
    asyncio.run(main())
    assert backend.thread("a") is None


def test_commits_go_on_when_the_system_has_no_more_threads(saver, monkeypatch):
    def refuse(work):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(group_commit, "in_thread", refuse)
    assert run_in_step(saver, "abc") == {name: {"name": name, "text": name} for name in "abc"}


def test_on_a_full_disk_a_run_is_stored_exactly_if_it_returned(saver):
    results = run_in_step(
        saver,
        "abcdef",
        lambda: saver.conn.execute("PRAGMA max_page_count = 1"),
        lambda name: name * (100_000 if name in "cd" else 1),
    )
    failed = {name for name, result in results.items() if isinstance(result, StorageError)}
    assert failed >= {"c", "d"}
    assert {thread.thread_id for thread in saver.threads(status="running", held=False)} == failed
    assert {thread.thread_id for thread in saver.threads(status="done")} == results.keys() - failed


def test_tasks_of_one_run_that_end_together_are_all_stored(saver):
    @task
    async def double(number):
        return 2 * number

    @entrypoint(checkpointer=saver)
    async def total(count):
        return [sum(await asyncio.gather(*map(double, range(count)))), interrupt("Enough?")]

    asyncio.run(total.ainvoke(50, at("t")))
    assert sum(key != "__interrupt__" for _, key, _ in saver.get_tuple(at("t")).pending_writes) == 50
    assert asyncio.run(total.ainvoke(Command(resume=True), at("t"))) == [2450, True]


def test_the_state_of_a_finished_run_is_freed_without_the_collector(saver):
    graph = StateGraph(State).add_node("node", lambda state: {"text": {"a"}}).set_entry_point("node")
    gc.disable()
    try:
        value = weakref.ref(graph.compile(saver).invoke({}, at("t"))["text"])
        assert value() is None
    finally:
        gc.enable()
