import multiprocessing
import os
import resource
import signal
import sqlite3
import sys
from contextlib import closing

import pytest
from support.orders import NODES, at, finish, order_graph, start

from rotonda.errors import CorruptCheckpointError, LeaseLostError, StorageError, UnknownInterruptError


def test_a_run_frozen_past_its_lease_cannot_write(connect, fork):
    def freeze_in_pay():
        graph = order_graph(
            connect(lease_seconds=0.3), lambda node: node == "pay" and os.kill(os.getpid(), signal.SIGSTOP)
        )
        with pytest.raises(LeaseLostError):
            finish(graph)

    with connect() as saver:
        start(graph := order_graph(saver))
        child = fork(freeze_in_pay)
        assert os.WIFSTOPPED(os.waitpid(child.pid, os.WUNTRACED)[1])
        assert graph.invoke(None, at())["answer"] == "yes, paid"
        before = saver.export_thread("t")
        os.kill(child.pid, signal.SIGCONT)
        child.join()
        assert (child.exitcode, saver.export_thread("t")) == (0, before)


def test_eight_processes_that_answer_one_pause_pay_once(connect, fork, diary):
    together = multiprocessing.get_context("fork").Barrier(8)

    def answer():
        graph = order_graph(saver := connect(), diary.write)
        saver.setup()
        together.wait()
        try:
            finish(graph)
        except UnknownInterruptError:
            sys.exit(3)

    with connect() as saver:
        start(order_graph(saver))
    children = [fork(answer) for _ in range(8)]
    for child in children:
        child.join()
    assert sorted(child.exitcode for child in children) == [0, *[3] * 7]
    assert diary.read() == ["ask", "pay", "count", "ship"]


def test_a_killed_run_is_listed_as_not_held(connect, fork):
    fork(lambda: start(order_graph(connect(), lambda node: os.kill(os.getpid(), signal.SIGKILL)))).join()
    with connect() as saver:
        assert [thread.thread_id for thread in saver.threads(status="running", held=False)] == ["t"]


@pytest.mark.parametrize("kind", ["postgres", "redis"])
def test_a_run_goes_on_through_restarts_of_its_server(kind, connect, request):
    server, visits = request.getfixturevalue(kind), []

    def visit(node):
        visits.append(node)
        if node in ("work 0.1", "pay"):
            server.restart(crash=node == "work 0.1")

    with connect() as saver:
        start(graph := order_graph(saver, visit))
        result = finish(graph)
    with connect() as saver:
        assert order_graph(saver).get_state(at()).values == result
    assert sorted(visits) == sorted(NODES)


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize("room", [40_000, 80_000, 120_000])
def test_a_full_disk_stops_a_run_which_goes_on_once_there_is_room(connect, fork, room):
    def fill():
        graph, (_, most) = order_graph(saver := connect()), resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, most))  # the kernel refuses the WAL's writes
        with pytest.raises(StorageError, match=r"'t'.*free space"):
            start(graph, idempotency_key="start")
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
        start(graph, idempotency_key="start")
        assert finish(graph) == finish(graph, "earlier")
        assert saver.conn.execute("PRAGMA integrity_check").fetchall() == [("ok",)]

    with connect() as saver:
        start(order_graph(saver), "earlier")
    child = fork(fill)
    child.join()
    assert child.exitcode == 0


def damage_values(kind, connect, request):
    if kind == "redis":
        import redis

        key = f"{connect.keywords['checkpoint_prefix']}:{{t:hurt}}:values"
        with redis.Redis.from_url(request.getfixturevalue(kind).url) as client:
            for member in client.zrange(key, 0, -1):
                client.zrem(key, member)
                client.zadd(key, {member[:-9] + member[-8:]: 0})
        return
    sql = "UPDATE {}rotonda_values SET body = substr(body, 2) WHERE thread_id = 'hurt'"
    if kind == "sqlite":
        with closing(sqlite3.connect(*connect.args)) as database, database:
            database.execute(sql.format(""))
    else:
        import psycopg

        with psycopg.connect(*connect.args) as database:
            database.execute(sql.format(connect.keywords["schema"] + "."))


def test_a_damaged_row_is_named_and_other_threads_work(kind, connect, request):
    with connect() as saver:
        graph = order_graph(saver)
        for thread_id in ("hurt", "fine"):
            start(graph, thread_id)
        damage_values(kind, connect, request)
        for attempt in (lambda: finish(graph, "hurt"), lambda: saver.export_thread("hurt")):
            with pytest.raises(CorruptCheckpointError, match="'hurt'"):
                attempt()
        assert [thread.thread_id for thread in saver.threads(status="interrupted")] == ["hurt", "fine"]
        assert finish(graph, "fine")["answer"] == "yes, paid"
        saver.delete_thread("hurt")
        assert "__interrupt__" in start(graph, "hurt")
