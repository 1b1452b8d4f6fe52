"""Kills runs at seeded points. ROTONDA_KILLS says how many times, on each back end."""

import itertools
import os
import random
import signal
import threading
from collections import Counter
from contextlib import suppress

import pytest
from support.orders import NODES, at, order_graph

from rotonda.checkpoint._ledger import ledger_of
from rotonda.errors import UnknownInterruptError
from rotonda.types import Command

KILLS = int(os.environ.get("ROTONDA_KILLS", "24"))
SUPERSTEPS = ["plan 0", "work 0", "plan 1", "work 1", "prepare", "ask", "pay", "count", "ship"]


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def drive(connect, thread_id, diary, fatal_point, delay, keyed):
    """Take a thread to its end, from wherever it is. Every node and both sides of every write are points."""
    saver, points = connect(), itertools.count()

    def point():
        if next(points) == fatal_point:
            threading.Timer(delay, die).start() if delay else die()  # a delay lands inside a write

    def surrounded(write):
        def call(*arguments):
            point()
            result = write(*arguments)
            point()
            return result

        return call

    def visit(node):
        diary.write(f"ran {node}")
        point()

    backend = ledger_of(saver).backend
    backend.commit, backend.acquire = surrounded(backend.commit), surrounded(backend.acquire)
    graph = order_graph(saver, visit)
    while (thread := saver.thread(thread_id)) is None or thread.status != "done":
        answered = "answered" in diary.read()
        if thread and thread.status == "interrupted":
            diary.write("answered")
            input, key = Command(resume="yes"), "answer"
        elif thread and not keyed:
            input, key = None, None
        else:  # the caller sends the same request again
            input, key = (Command(resume="yes"), "answer") if answered else ({"round": 0}, "start")
        with suppress(UnknownInterruptError):  # the last process's answer reached the server after all
            for values in graph.stream(
                input, at(thread_id), stream_mode="values", idempotency_key=key if keyed else None
            ):
                note_finished(diary, values)


def note_finished(diary, values):
    for entry in values.get("log", ()):
        diary.write(f"finished {entry.rstrip('.')}")


def repeated(lines):
    """The nodes that ran after they were seen to have finished, or after a later step had begun."""
    finished, reached = set(), 0
    for what, _, node in (line.partition(" ") for line in lines):
        if what == "finished":
            finished.add(node)
        elif what == "ran":
            step = SUPERSTEPS.index(node.partition(".")[0])
            if node in finished or step < reached:
                yield node
            reached = max(reached, step)


def test_the_check_notices_a_repeat():
    assert list(repeated(["ran work 0.1", "ran work 0.0", "ran work 0.1"])) == []
    assert list(repeated(["ran work 0.1", "finished work 0.1", "ran work 0.1"])) == ["work 0.1"]
    assert list(repeated(["ran ask", "ran pay", "ran ask"])) == ["ask"]


@pytest.mark.timeout(60 + 5 * KILLS)
def test_no_kill_loses_a_thread_or_repeats_a_finished_node(kind, connect, fork, diary):
    chance, counts = random.Random(kind), Counter()
    with connect() as saver:
        drive(connect, "undisturbed", diary, None, 0, False)  # also imports all that the children need
        graph = order_graph(saver)
        wanted = graph.get_state(at("undisturbed")).values
        assert (len(wanted["log"]), wanted["answer"], wanted["shipped"]) == (9, "yes, paid", 1)
        saver.delete_thread("undisturbed")
        while counts["kills"] < KILLS:
            thread_id, keyed = f"order {counts['threads']}", counts["threads"] % 2
            diary.clear()
            while True:
                delay = chance.choice([0, chance.uniform(0, 0.002)])
                child = fork(drive, connect, thread_id, diary, chance.randrange(30), delay, keyed)
                child.join()
                if child.exitcode != -signal.SIGKILL:
                    break
                counts["kills"] += 1
                note_finished(diary, graph.get_state(at(thread_id)).values)
            lines = diary.read()
            ran = [line[4:] for line in lines if line.startswith("ran ")]
            assert child.exitcode == 0
            assert graph.get_state(at(thread_id)).values == wanted
            assert (set(ran), list(repeated(lines))) == (set(NODES), []), lines
            counts.update(threads=1, in_flight_repeats=len(ran) - len(NODES))
        assert saver.count_threads(status="done", held=False) == saver.count_threads() == counts["threads"]
    print(kind, dict(counts))
