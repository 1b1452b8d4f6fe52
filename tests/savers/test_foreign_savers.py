"""Graphs on savers that were written for LangGraph."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import Annotated

import pytest
from support.foreign_savers import AsyncSaver, Stamping, SyncSaver, Tables
from support.graphs import THREAD, Caller, State, asks, chain, logs, side_by_side
from typing_extensions import TypedDict

from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.encrypted import EncryptedSerializer
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import SerializationError, StorageError, ThreadBusyError, UnknownInterruptError
from rotonda.func import task
from rotonda.graph import START, MessagesState
from rotonda.observe import blame
from rotonda.server import create_app
from rotonda.types import Command, interrupt

YES = Command(resume="yes")


@pytest.fixture(params=["sync", "async", "subclass", "published", "published on postgres"])
def restart(request, tmp_path):
    """Makes savers that all reach one empty database."""
    if request.param == "subclass":
        saver = Stamping()
        return lambda: saver
    if request.param in ("sync", "async"):
        tables = Tables()
        return lambda: (SyncSaver if request.param == "sync" else AsyncSaver)(tables)
    if request.param == "published":
        from langgraph.checkpoint.sqlite import SqliteSaver as Published

        url = str(tmp_path / "runs.db")
    else:
        from langgraph.checkpoint.postgres import PostgresSaver as Published

        url = request.getfixturevalue("postgres").url

    def connect():
        opening = Published.from_conn_string(url)
        saver = opening.__enter__()
        request.addfinalizer(lambda: opening.__exit__(None, None, None))
        saver.setup()
        return saver

    connect().delete_thread("t-1")
    return connect


def paying(ran):
    """A finished sibling, and a subgraph that asks after a finished task."""
    quote = task(name="quote")(lambda: ran.append("quote") or "quoted")
    inner = chain(ask=lambda _: {"log": [quote().result(), interrupt("pay?")]}).compile()
    return side_by_side(inner=inner, side=logs("side", ran))


@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
@pytest.mark.parametrize("call", [Caller(False), Caller(True)], ids=["sync", "async"])
def test_a_pause_outlives_a_restart_and_no_work_is_repeated(restart, call, durability):
    ran = []
    call.invoke(paying(ran).compile(restart()), {"log": ["in"]}, THREAD, durability=durability)
    graph = paying(ran).compile(restart())
    assert [pause.value for pause in graph.get_state(THREAD).interrupts] == ["pay?"]
    assert call.invoke(graph, YES, THREAD, durability=durability) == {"log": ["in", "quoted", "yes", "side"]}
    assert sorted(ran) == ["quote", "side"]
    with pytest.raises(UnknownInterruptError):
        call.invoke(graph, YES, THREAD)


def test_edits_forks_and_history_are_as_on_rotondas_own(restart):
    def story(saver):
        graph = chain(first=logs("first"), ask=asks("ok"), last=logs("last")).compile(saver)
        graph.invoke({"value": 1}, THREAD)
        graph.update_state(THREAD, {"value": 2})
        graph.invoke(YES, THREAD)
        before_last = next(each for each in graph.get_state_history(THREAD) if each.next == ("last",))
        graph.invoke(None, graph.update_state(before_last.config, {"value": 3}))
        history = [*graph.get_state_history(THREAD)]
        return [(s.values, s.next, s.metadata["source"], [t.result for t in s.tasks]) for s in history]

    assert story(restart()) == story(InMemorySaver())


def test_an_idempotency_key_outlives_a_restart(restart):
    ran = []
    for key in ("a", "b", "a"):
        result = chain(work=logs("work", ran)).compile(restart()).invoke({}, THREAD, idempotency_key=key)
    assert (result, ran) == ({"log": ["work"]}, ["work", "work"])


def test_a_history_of_several_pages_is_whole():
    builder = chain(work=logs(1)).add_conditional_edges(
        "work", lambda s: "work" if len(s["log"]) < 60 else []
    )
    graph = builder.compile(SyncSaver())
    graph.invoke({}, THREAD)
    assert [each.metadata["step"] for each in graph.get_state_history(THREAD)] == [*range(60, -2, -1)]


class Failing(Tables):
    """From its nth write on, nothing is stored."""

    def __init__(self, nth):
        super().__init__()
        self.left = nth

    def put(self, *args):
        return self._write(super().put, *args)

    def put_writes(self, *args):
        return self._write(super().put_writes, *args)

    def _write(self, write, *args):
        self.left -= 1
        if self.left < 0:
            raise ConnectionError("gone")
        return write(*args)


def test_a_crash_between_any_two_writes_loses_and_doubles_nothing():
    def finish(graph):
        state = graph.get_state(THREAD)
        if not state.values and not state.next:
            graph.invoke({"log": ["in"]}, THREAD)
        elif not state.interrupts:
            graph.invoke(None, THREAD)
        return (
            graph.invoke(YES, THREAD)
            if graph.get_state(THREAD).interrupts
            else graph.get_state(THREAD).values
        )

    for nth in count():
        tables = Failing(nth)
        try:
            finish(paying([]).compile(SyncSaver(tables)))
        except ConnectionError:
            tables.left = float("inf")
            assert finish(paying([]).compile(SyncSaver(tables))) == {
                "log": ["in", "quoted", "yes", "side"]
            }, nth
        else:
            break
    assert nth > 10


def test_runs_that_share_a_saver_take_turns():
    inside, go_on = threading.Event(), threading.Event()
    graph = chain(slow=lambda _: inside.set() or (go_on.wait(20) and None)).compile(SyncSaver())
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(graph.invoke, {"log": ["first"]}, THREAD)
        inside.wait(20)
        with pytest.raises(ThreadBusyError):
            graph.invoke({"log": ["second"]}, THREAD, busy_timeout=0)
        go_on.set()
    assert first.result() == {"log": ["first"]}


def test_a_published_async_saver_works_on_the_callers_loop(tmp_path):
    from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "runs.db")) as saver:
            graph = chain(ask=asks("ok")).compile(saver)
            await graph.ainvoke({}, THREAD)
            await graph.aupdate_state(THREAD, {"value": 1})
            assert [each.next async for each in graph.aget_state_history(THREAD, limit=1)] == [("ask",)]
            return await graph.ainvoke(YES, THREAD)

    assert asyncio.run(main()) == {"value": 1, "log": ["ok=yes"]}


def test_what_an_overridden_put_changes_is_stored_and_the_thread_is_listed():
    saver = Stamping()
    graph = chain(ask=asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    assert {each.metadata["stamped"] for each in graph.get_state_history(THREAD)} == {True}
    assert [(t.thread_id, t.interrupts[0].value) for t in saver.threads(status="interrupted")] == [
        ("t-1", "ok")
    ]


def test_a_subclass_keeps_encryption(tmp_path):
    class Passing(SqliteSaver):
        def put(self, *args):
            return super().put(*args)

    serde = EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 32)
    with Passing(tmp_path / "runs.db", serde=serde) as saver:
        graph = chain(ask=asks("salary")).compile(saver)
        graph.invoke({"value": "salary"}, THREAD)
        assert graph.invoke(YES, THREAD) == {"value": "salary", "log": ["salary=yes"]}
    assert b"salary" not in (tmp_path / "runs.db").read_bytes()


def test_the_server_and_the_viewers_refuse_it():
    graph = chain(work=logs(1)).compile(SyncSaver())
    graph.invoke({}, THREAD)
    with pytest.raises(TypeError, match="written for LangGraph"):
        blame(graph, "t-1", "log")
    with pytest.raises(TypeError, match="written for LangGraph"):
        create_app({"graph": graph}, db=graph.checkpointer)


def test_a_saver_is_told_the_tenant_and_no_credential():
    seen = []

    class Watching(SyncSaver):
        def put(self, config, checkpoint, metadata, new_versions):
            seen.append(repr((config, metadata)))
            return super().put(config, checkpoint, metadata, new_versions)

    config = {"configurable": {"thread_id": "t", "tenant": "acme", "api_key": "hunter2"}}
    chain(work=logs(1)).compile(Watching()).invoke({}, config)
    assert {("acme" in each, "hunter2" in each) for each in seen} == {(True, False)}


@pytest.mark.parametrize("method", ["wake_due", "recover", "check_threads"])
def test_what_needs_a_list_of_threads_is_refused(restart, method):
    graph = chain(work=logs(1)).compile(restart())
    if isinstance(graph.checkpointer, Stamping):
        assert not getattr(graph, method)()
    else:
        with pytest.raises(TypeError, match="written for LangGraph"):
            getattr(graph, method)()


def test_a_saver_that_drops_what_runs_next_is_refused():
    class Forgetful(SyncSaver):
        def get_tuple(self, config):
            if found := super().get_tuple(config):
                del found.checkpoint["channel_values"]["__rotonda__"]
            return found

    graph = chain(ask=asks("ok")).compile(Forgetful())
    graph.invoke({}, THREAD)
    with pytest.raises(StorageError, match="__rotonda__"):
        graph.invoke(YES, THREAD)


# Threads that LangGraph left


@pytest.fixture(params=["its serializer", "ours"])
def left_by_langgraph(request):
    """Runs a node there, and returns the saver. Under the alias, a saver gets Rotonda's serializer."""
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import StateGraph

    def run(state, node, input):
        saver = InMemorySaver()
        StateGraph(state).add_node("work", node).add_edge(START, "work").compile(saver).invoke(input, THREAD)
        if request.param == "ours":
            saver.serde = BaseCheckpointSaver.serde
        return saver

    return run


def test_a_finished_conversation_goes_on(left_by_langgraph):
    from langgraph.graph import MessagesState as Theirs

    saver = left_by_langgraph(Theirs, lambda _: {"messages": ("ai", "hello")}, {"messages": "hi"})
    graph = chain(MessagesState, work=lambda _: {"messages": ("ai", "bye")}).compile(saver)
    graph.invoke({"messages": "more"}, THREAD)
    said = [(message.type, message.content) for message in graph.get_state(THREAD).values["messages"]]
    assert said == [("human", "hi"), ("ai", "hello"), ("human", "more"), ("ai", "bye")]


def test_a_paused_thread_is_refused(left_by_langgraph):
    from langgraph.types import interrupt

    graph = chain(work=logs(1)).compile(left_by_langgraph(State, lambda _: interrupt("ok?"), {"value": 1}))
    for use in (graph.get_state, lambda c: graph.invoke(YES, c), lambda c: graph.invoke({}, c)):
        with pytest.raises(StorageError, match="middle of a run"):
            use(THREAD)


@pytest.mark.parametrize("frequency", [1, 100])
def test_a_thread_whose_value_langgraph_keeps_elsewhere_is_refused(left_by_langgraph, frequency):
    from langgraph.channels import DeltaChannel

    channel = DeltaChannel(lambda old, new: sum(new, old), snapshot_frequency=frequency)
    saver = left_by_langgraph(TypedDict("Theirs", {"log": Annotated[list, channel]}), logs(1), {"log": [0]})
    with pytest.raises(StorageError, match="DeltaChannel"):
        chain(work=logs(2)).compile(saver).invoke({}, THREAD)


@pytest.mark.parametrize("stored", [("pickle", b"."), ("msgpack", b"\xc1"), ("msgpack", b"\xd4\x00\x01")])
def test_bytes_that_are_pickled_or_damaged_are_refused(stored):
    with pytest.raises(SerializationError):
        BaseCheckpointSaver.serde.loads_typed(stored)
