"""Real processes that share a database, and die or freeze."""

import multiprocessing
import os
import signal
import sys
import time

import pytest
from support.journals import Run, save, states

from rotonda.checkpoint._holding.process import is_dead, this_process
from rotonda.checkpoint._ledger import ledger_of
from rotonda.errors import LeaseLostError

pytestmark = [
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


@pytest.fixture(params=["sqlite", "postgres", "redis"])
def kind(request):
    return request.param


@pytest.fixture
def fork():
    """Starts `work(pipe)` in a child, and returns the child and the other end of its pipe."""
    context, children = multiprocessing.get_context("fork"), []

    def start(work):
        ours, theirs = context.Pipe()
        children.append(context.Process(target=work, args=(theirs,)))
        children[-1].start()
        theirs.close()
        return children[-1], ours

    yield start
    for child in children:
        child.kill()
        child.join()


def wait_for_lease(saver):
    while not (lease := ledger_of(saver).try_lease("t")):
        time.sleep(0.002)
    return lease


def holder(saver):
    def work(pipe):
        run = Run(saver)
        run.commit({"by": "child"})
        pipe.send("holding")
        pipe.recv()
        try:
            run.commit({"by": "child, late"})
        except LeaseLostError:
            pipe.send("refused")

    return work


def test_a_killed_holder_is_noticed_at_once_unless_that_is_turned_off(reopen, fork):
    saver, wary = reopen(), reopen(detect_dead_holders=False)
    child, pipe = fork(holder(saver))
    pipe.recv()
    assert ledger_of(saver).try_lease("t") is None
    child.kill()
    child.join()
    assert ledger_of(wary).try_lease("t") is None
    assert ledger_of(saver).try_lease("t").thread.status == "running"


def test_a_holder_frozen_past_its_lease_cannot_write(reopen, fork):
    saver = reopen()
    child, pipe = fork(holder(reopen(lease_seconds=0.9)))
    pipe.recv()
    os.kill(child.pid, signal.SIGSTOP)
    run = Run(saver, lease=wait_for_lease(saver))
    run.commit({"by": "parent"})
    os.kill(child.pid, signal.SIGCONT)
    pipe.send("go on")
    assert pipe.recv() == "refused"
    assert states(saver) == [{"by": "child"}, {"by": "parent"}]


def test_processes_that_race_to_create_the_tables_all_take_their_turns(saver, fork):
    def count(pipe):
        pipe.recv()
        for _ in range(10):
            run = Run(saver, lease=wait_for_lease(saver))
            run.add({"n": run.step.values["n"] + 1 if run.step else 0})
            run.end()
        pipe.send("done")

    pipes = [fork(count)[1] for _ in range(4)]
    for pipe in pipes:
        pipe.send("start")
    assert [pipe.recv() for pipe in pipes] == ["done"] * 4
    assert states(saver) == [{"n": n} for n in range(40)]


def test_a_child_uses_an_open_saver_and_leaves_its_parents_lease_alone(saver, fork):
    run = Run(saver)
    run.commit({"n": 0})

    def work(pipe):
        run.lease.release()
        pipe.send(ledger_of(saver).try_lease("t") is None)
        pipe.recv()
        save(saver, {"n": 2}, thread_id="child")
        pipe.send("saved")

    _, pipe = fork(work)
    assert pipe.recv()
    run.commit({"n": 1})
    saver.close()  # on SQLite, the last connection to close deletes the log
    pipe.send("go on")
    pipe.recv()
    assert (states(saver), states(saver, "child")) == ([{"n": 0}, {"n": 1}], [{"n": 2}])


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_zombie_and_a_reused_pid_are_dead_but_a_pid_elsewhere_is_not(fork):
    child, pipe = fork(lambda pipe: pipe.send(this_process()))
    ended = pipe.recv()
    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
    place, pid, start = this_process().split()
    assert is_dead(ended)
    assert is_dead(f"{place} {pid} {int(start) - 1}")
    assert not is_dead(this_process())
    assert not is_dead(ended.replace(place, "another-container"))


def test_another_users_process_is_not_taken_for_dead(monkeypatch):
    def refuse(pid, signal):
        raise PermissionError

    monkeypatch.setattr(os, "kill", refuse)
    assert not is_dead(this_process())
