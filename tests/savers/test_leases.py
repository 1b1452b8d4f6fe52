"""One writer at a time, on every back end."""

import gc
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.journals import Run, history, save, states, task
from support.serving import until

from rotonda._records import ThreadChange
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import LeaseLostError, StorageError
from rotonda.types import Interrupt


def test_savers_of_one_database_see_each_others_leases(reopen):
    one, other = ledger_of(reopen()), ledger_of(reopen())
    lease = one.try_lease("t")
    assert (other.try_lease("t"), other.local_lease("t"), other.identity) == (None, lease, one.identity)
    lease.release()
    lease.release()
    assert other.local_lease("t") is None
    assert other.try_lease("t")


def test_a_thread_with_no_checkpoint_leaves_no_row(saver):
    run = Run(saver)
    assert run.lease.thread is ledger_of(saver).thread("t") is None
    run.end("failed")
    assert ledger_of(saver).backend.thread("t") is None


@pytest.mark.parametrize("how", ["take_from", "owner", "delete"])
def test_a_replaced_holder_can_neither_write_nor_release(saver, how):
    ledger = ledger_of(saver)
    old = Run(saver, lease=ledger.try_lease("t", owner="job"))
    old.commit({"n": 0})
    if how == "delete":
        saver.delete_thread("t")
    new = ledger.try_lease(
        "t", **{"take_from": {"take_from": old.lease}, "owner": {"owner": "job"}}.get(how, {})
    )
    with pytest.raises(LeaseLostError, match="thread 't'"):
        old.commit({"n": 1})
    old.lease.release()
    assert states(saver) == ([] if how == "delete" else [{"n": 0}])
    assert (ledger.try_lease("t"), ledger.local_lease("t")) == (None, new)


def test_a_replaced_holder_that_wrote_nothing_does_not_remove_the_thread(saver):
    old = ledger_of(saver).try_lease("t")
    Run(saver, lease=ledger_of(saver).try_lease("t", take_from=old)).commit({"n": 0})
    old.release()
    assert states(saver) == [{"n": 0}]


def test_a_released_lease_cannot_write(saver):
    run = Run(saver)
    run.add({})
    run.end()
    with pytest.raises(LeaseLostError):
        run.commit({"n": 1})


def test_the_heartbeat_keeps_a_lease_but_not_one_that_was_dropped(reopen):
    saver = reopen(lease_seconds=0.3)
    kept, dropped = Run(saver, "kept"), Run(saver, "dropped")
    kept.commit({})
    dropped.commit({})
    del dropped
    gc.collect()
    ledger = ledger_of(saver)
    until(lambda: not ledger.backend.thread("dropped").held)  # by now the older one's first term is over too
    until(lambda: ledger.thread("kept").held)
    assert not ledger.thread("dropped").held


@pytest.mark.parametrize(("error", "is_reported"), [(StorageError("down"), False), (KeyError("a bug"), True)])
def test_a_lease_is_renewed_after_a_renewal_that_failed(monkeypatch, error, is_reported):
    ledger, renewed = ledger_of(InMemorySaver(lease_seconds=0.06)), threading.Event()
    failures, reported = [error], threading.Event()

    def renew(*_):
        if failures:
            raise failures.pop()
        renewed.set()
        return True

    monkeypatch.setattr(ledger.backend, "renew", renew)
    monkeypatch.setattr(threading, "excepthook", lambda _: reported.set())
    lease = ledger.try_lease("t")
    assert renewed.wait(20)
    lease.release()
    assert reported.wait(20 if is_reported else 0) == is_reported


def test_a_lease_that_falls_due_during_a_slow_renewal_is_renewed_right_after_it(monkeypatch):
    ledger, asked, go_on = ledger_of(InMemorySaver(lease_seconds=0.06)), [], threading.Event()
    monkeypatch.setattr(ledger.backend, "renew", lambda name, *_: asked.append(name) or go_on.wait(60))
    slow = ledger.try_lease("slow")
    until(lambda: asked)
    later = ledger.try_lease("next")
    later.interval = 3600  # so its next turn is its last
    until(lambda: later.due > time.monotonic() + 1800)
    assert asked == ["slow"]
    go_on.set()
    until(lambda: "next" in asked)
    slow.release()
    later.release()


def test_a_dropped_lease_is_free_at_once(saver):
    assert ledger_of(saver).try_lease("t")
    gc.collect()  # older Redis clients keep the caller's frame in a cycle
    assert ledger_of(saver).try_lease("t")


def test_the_thread_row_follows_the_changes(saver):
    run = Run(saver)
    run.commit({})
    assert (ledger_of(saver).thread("t").status, ledger_of(saver).thread("t").held) == ("running", True)
    run.journal.flush(
        ThreadChange("running", graph="g", version="1", input_digest="d", metadata={"a": 1, "b": 1})
    )
    head = run.add({}).id
    Run(saver, namespace="sub", lease=run.lease).commit({})
    run.end("interrupted", Interrupt("ok?", "i"), metadata={"b": "\0"}, wake_at=5.0, spend={"usd": 0.5})
    thread = ledger_of(saver).thread("t")
    assert (thread.status, thread.head, thread.held) == ("interrupted", head, False)
    assert (thread.graph, thread.version) == ("g", "1")
    assert (thread.interrupts, thread.wake_at) == ((Interrupt("ok?", "i"),), 5.0)
    assert list(ledger_of(saver).thread_ids("interrupted")) == ["t"]

    run = Run(saver)
    assert run.lease.input_digest == "d"
    run.end()
    thread = ledger_of(saver).thread("t")
    assert (thread.interrupts, thread.wake_at) == ((), None)
    assert (thread.metadata, thread.spend) == ({"a": 1, "b": "\0"}, {"usd": 0.5})


def test_an_idempotency_key_remembers_where_its_run_ended(saver):
    run = Run(saver)
    first = run.add({})
    run.journal.flush(ThreadChange("running", idempotency_key="k"))
    assert run.lease.head_of_run("k") == first.id
    last = run.commit({})
    run.lease.release()
    save(saver, {})
    lease = Run(saver).lease
    assert (lease.head_of_run("k"), lease.head_of_run("other")) == (last.id, None)


def test_journals_in_many_threads_share_a_lease(saver):
    root = Run(saver)
    first = root.commit({})

    def child(name):
        run = Run(saver, namespace=name, lease=root.lease)
        for n in range(5):
            run.commit({"n": n})
        root.journal.note(first.id, [task(name)])
        root.journal.flush()
        return states(saver, namespace=name)

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(child, "abcdefgh")) == [[{"n": n} for n in range(5)]] * 8
    assert list(history(saver)[0].tasks) == list("abcdefgh")


def failing(error):
    def commit(_):
        raise error

    return commit


def test_after_a_failed_write_the_thread_goes_on_from_its_last_good_checkpoint(saver, monkeypatch):
    run = Run(saver)
    good = run.commit({"n": 0})
    with monkeypatch.context() as patch:
        patch.setattr(run.lease.backend, "commit", failing(StorageError("full")))
        with pytest.raises(StorageError, match="Thread 't': full"):
            run.commit({"n": 1})
    for builds_on_the_lost_step in (lambda: run.add({"n": 2}), run.end):
        with pytest.raises(StorageError):
            builds_on_the_lost_step()
    run.journal.note(good.id, [task("a")])
    run.end("failed")
    assert (states(saver), list(Run(saver).saved.tasks)) == ([{"n": 0}], ["a"])


def test_a_failed_release_frees_the_thread_for_this_process(saver, monkeypatch):
    run = Run(saver)
    run.commit({})
    with monkeypatch.context() as patch:
        patch.setattr(run.lease.backend, "commit", failing(StorageError("full")))
        run.lease.release()
    assert ledger_of(saver).try_lease("t")


def test_ctrl_c_during_a_write_loses_no_step(saver, monkeypatch):
    run = Run(saver)
    with monkeypatch.context() as patch:
        patch.setattr(run.lease.backend, "commit", failing(KeyboardInterrupt()))
        with pytest.raises(KeyboardInterrupt):
            run.commit({"n": 0})
    run.end("running")
    assert states(saver) == [{"n": 0}]
