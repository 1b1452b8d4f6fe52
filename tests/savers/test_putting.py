"""`put` and `put_writes` on Rotonda's own savers."""

import subprocess
import sys

import pytest
from support.graphs import THREAD, asks, chain, logs, side_by_side
from support.peer import needs_langgraph

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.compat._checkpoints import empty_checkpoint
from rotonda.errors import StorageError, ThreadBusyError
from rotonda.types import Command

CONFORMANCE = """
import asyncio, sys, uuid
import rotonda.compat

rotonda.compat.install()
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from rotonda.checkpoint import open_saver

kind, url = sys.argv[1:]
place = {"postgres": "schema", "redis": "checkpoint_prefix"}.get(kind)

@checkpointer_test(name=kind)
async def fresh():
    unique = {place: f"test_{uuid.uuid4().hex}"} if place else {}
    with InMemorySaver() if kind == "memory" else open_saver(url, **unique) as saver:
        yield saver

for name, result in asyncio.run(validate(fresh)).results.items():
    print(name, result.tests_passed > 0, *result.failures)
"""


@needs_langgraph
def test_the_published_conformance_suite_passes(kind, request):
    url = request.getfixturevalue(kind).url if kind in ("postgres", "redis") else ":memory:"
    lines = subprocess.check_output([sys.executable, "-c", CONFORMANCE, kind, url], text=True).splitlines()
    methods = "put put_writes get_tuple list delete_thread delete_for_runs copy_thread prune"
    assert lines == [f"{name} True" for name in methods.split()]


def test_a_run_goes_on_from_a_seeded_thread(saver):
    saver.put(THREAD, {**empty_checkpoint(), "channel_values": {"log": ["seed"]}}, {"title": "New chat"}, {})
    assert [thread.metadata for thread in saver.threads(status="done")] == [{"title": "New chat"}]
    assert chain(work=logs("ran")).compile(saver).invoke({}, THREAD) == {"log": ["seed", "ran"]}


def test_a_paused_thread_that_is_copied_through_put_keeps_its_work(saver):
    ran, source = [], InMemorySaver()
    builder = side_by_side(inner=chain(ask=asks("ok")).compile(), side=logs("side", ran))
    builder.compile(source).invoke({}, THREAD)
    for each in reversed([*source.list(THREAD)]):
        parent = each.parent_config or {
            "configurable": {**each.config["configurable"], "checkpoint_id": None}
        }
        config = saver.put(parent, each.checkpoint, each.metadata, {})
        for task_id, channel, value in each.pending_writes:
            saver.put_writes(config, [(channel, value)], task_id)
    assert saver.thread("t-1").status == "interrupted"
    assert builder.compile(saver).invoke(Command(resume="yes"), THREAD) == {"log": ["ok=yes", "side"]}
    assert ran == ["side"]


def test_putting_a_checkpoint_again_replaces_it(saver):
    graph = chain(ask=asks("ok")).compile(saver)
    graph.invoke({"value": 1}, THREAD)
    found = saver.get_tuple(THREAD)
    found.checkpoint["channel_values"]["value"] = 2
    saver.put(found.config, found.checkpoint, {**found.metadata, "title": "Renamed"}, {})
    assert graph.get_state(THREAD).metadata["title"] == "Renamed"
    assert graph.invoke(Command(resume="yes"), THREAD) == {"value": 2, "log": ["ok=yes"]}


def test_a_node_cannot_put_under_its_own_run():
    saver = InMemorySaver()
    graph = chain(work=lambda _: saver.put(THREAD, empty_checkpoint(), {}, {})).compile(saver)
    with pytest.raises(ThreadBusyError, match="nothing was put"):
        graph.invoke({}, THREAD)


@pytest.mark.parametrize("checkpoint", [{}, {**empty_checkpoint(), "id": "first"}])
def test_a_checkpoint_needs_an_id_that_sorts(checkpoint):
    saver = InMemorySaver()
    with pytest.raises(StorageError, match="empty_checkpoint"):
        saver.put(THREAD, checkpoint, {}, {})
    assert saver.thread("t-1") is None
