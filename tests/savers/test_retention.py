import math
import time
from datetime import timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.journals import Run, history, save, states
from support.orders import at, everything, finish, order_graph, start

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import UnknownInterruptError
from rotonda.types import Command


def left(saver):
    return sorted(thread.thread_id for thread in saver.threads())


def one_of_each_status(saver):
    for status in ("done", "failed", "interrupted", "running"):
        save(saver, {"n": 1}, thread_id=status, status=status)


def test_pruning_keeps_the_newest_and_a_dry_run_reports_the_same(saver):
    lists = [{"items": ["x" * 200] * length} for length in range(1, 7)]
    save(saver, *lists)
    planned = saver.prune(keep=2, dry_run=True)
    assert states(saver) == lists
    before, report = saver.thread("t"), saver.prune(keep=2)
    assert vars(planned) == vars(report) | {"dry_run": True}
    assert (report.rewritten, report.checkpoints, report.bytes > 0) == (["t"], 4, True)
    assert (states(saver), saver.thread("t")) == (lists[-2:], before)
    assert saver.prune(keep=2).rewritten == []


def test_pruning_by_age_spares_what_is_newer_and_the_head(saver):
    save(saver, {"n": 1}, {"n": 2})
    assert saver.prune(older_than=timedelta(hours=1)).checkpoints == 0
    saver.prune(older_than=0)
    assert states(saver) == [{"n": 2}]


def test_a_thread_paused_in_a_subgraph_goes_on_after_pruning(saver):
    visits = []
    graph = order_graph(saver, visits.append)
    start(graph)
    saver.prune(["t"], strategy="keep_latest")
    assert [len(steps) for steps in everything(saver).values()] == [1, 1]
    assert finish(graph)["answer"] == "yes, paid"
    assert visits.count("prepare") == 1
    saver.prune(["t"])
    assert list(everything(saver)) == ["", "tally"]


def test_a_pause_that_was_answered_stays_answered_when_its_child_is_pruned(saver):
    graph = order_graph(saver)
    first = start(graph, idempotency_key="first")
    paused = graph.get_state(at()).config
    finish(graph)
    saver.prune(keep=1)
    assert start(graph, idempotency_key="first") == first
    with pytest.raises(UnknownInterruptError, match="already gone on"):
        graph.invoke(Command(resume="again"), paused)


def test_a_held_thread_is_skipped_and_its_run_goes_on(saver):
    run = Run(saver)
    for n in range(3):
        run.commit({"n": n})
    for options in ({}, {"strategy": "delete"}, {"dry_run": True}):
        assert "holds" in saver.prune(["t"], **options).skipped["t"]
    run.commit({"n": 3})
    assert len(states(saver)) == 4


def test_deleting_by_age_spares_unfinished_threads_unless_asked(saver):
    one_of_each_status(saver)
    assert saver.prune(strategy="delete", older_than=60).deleted == []
    report = saver.prune(strategy="delete", older_than=0)
    assert (report.deleted, sorted(report.skipped)) == (["done", "failed"], ["interrupted", "running"])
    saver.prune(["running"], strategy="delete")
    assert left(saver) == ["interrupted"]
    saver.prune(strategy="delete", older_than=0, include_unfinished=True)
    assert left(saver) == []


@pytest.mark.parametrize(
    "bad", [{}, {"strategy": "delete"}, {"keep": 0}, {"keep": 1, "strategy": "x"}, {"thread_ids": "t"}]
)
def test_an_unclear_request_prunes_nothing(bad):
    save(saver := InMemorySaver(), {"n": 1}, {"n": 2})
    with pytest.raises((ValueError, TypeError)):
        saver.prune(**bad)
    assert len(states(saver)) == 2


def test_deleting_a_run_takes_its_thread_back_to_before_it(saver):
    graph = order_graph(saver)
    start(graph)
    done = finish(graph)
    for thread_id in ("t", "new"):
        graph.invoke({"round": 0}, at(thread_id, run_id="regretted"))
    report = saver.delete_for_runs(["regretted"])
    assert (report.rewritten, report.deleted) == (["t"], ["new"])
    assert (saver.thread("t").status, saver.thread("t").interrupts) == ("done", ())
    assert graph.get_state(at()).values == done
    assert left(saver) == [thread.thread_id for thread in saver.threads(status="done")] == ["t"]


ACTIONS = st.tuples(
    st.sampled_from(["start", "keyed", "finish", "replay", "edit", "prune"]), st.integers(0, 5)
)


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(ACTIONS, min_size=3, max_size=14), st.sampled_from(["sync", "exit"]))
def test_a_pruned_thread_behaves_as_its_unpruned_twin(actions, durability):
    visits = [[], []]
    pruned, twin = savers = InMemorySaver(), InMemorySaver()
    graphs = [order_graph(saver, seen.append) for saver, seen in zip(savers, visits, strict=True)]
    for graph in graphs:
        start(graph, durability=durability)
    ordinals = {}  # of each checkpoint that the pruned thread ever had

    def act(graph, action, number, config):
        if action == "edit":
            return graph.get_state(
                graph.update_state(config, {"log": ["edited"], "round": 2}, as_node="gather")
            ).values
        input = {"finish": Command(resume="yes"), "replay": None}.get(action, {"round": 0})
        key = f"key {number % 2}" if action == "keyed" else None
        try:
            result = graph.invoke(
                input, config if action == "replay" else at(), idempotency_key=key, durability=durability
            )
        except UnknownInterruptError as error:
            return type(error)
        return result | {"__interrupt__": len(result.get("__interrupt__", ()))}

    for action, number in [*actions, ("prune", 0), ("finish", 0), ("start", 0), ("finish", 0)]:
        ours, theirs = history(pruned)[::-1], history(twin)[::-1]
        for saved in ours:
            place = ordinals.setdefault(saved.step.id, len(ordinals))
            assert (saved.step.values, saved.closed) == (theirs[place].step.values, theirs[place].closed)
        if action == "prune":
            assert not pruned.prune(keep=number + 1).skipped
            continue
        chosen = ours[number % len(ours)].step.id
        configs = [
            at(checkpoint_id=id, checkpoint_ns="") for id in (chosen, theirs[ordinals[chosen]].step.id)
        ]
        assert act(graphs[0], action, number, configs[0]) == act(graphs[1], action, number, configs[1])
        assert sorted(visits[0]) == sorted(visits[1])


def test_only_finished_threads_expire_unless_asked(reopen):
    with reopen(ttl=0) as saver:
        one_of_each_status(saver)
    saver.expire()
    assert left(saver) == ["interrupted", "running"]
    assert saver.expire(include_unfinished=True, dry_run=True).deleted == ["interrupted", "running"]
    assert saver.count_threads() == 2
    saver.expire(include_unfinished=True)
    assert left(saver) == []


def test_a_saver_with_a_ttl_sweeps_by_itself(reopen):
    plain = reopen()
    save(plain, {}, thread_id="old")
    plain.set_ttl("old", 0)
    with reopen(ttl=timedelta(days=1)) as saver:
        save(saver, {}, thread_id="new")
    assert left(plain) == ["new"]


def test_a_threads_own_ttl_outlasts_its_runs(reopen):
    saver = reopen(ttl={"default_ttl": 60})

    def lifetime():
        save(saver, {})
        thread = saver.thread("t")
        return thread.expires_at and round(thread.expires_at - thread.changed_at)

    assert lifetime() == 3600
    for own, wanted in [(timedelta(days=1), 86400), (math.inf, None), (None, 3600)]:
        saver.set_ttl("t", own)
        assert lifetime() == wanted
    with pytest.raises(ValueError, match="no thread 'unknown'"):
        saver.set_ttl("unknown", 1)


def test_a_node_can_set_its_own_threads_ttl(saver):
    start(order_graph(saver, lambda node: saver.set_ttl("t", 500)))
    assert saver.thread("t").expires_at == pytest.approx(time.time() + 500, abs=60)


@pytest.mark.parametrize("refresh", [False, True])
def test_reading_puts_off_expiry_if_asked(reopen, refresh):
    saver = reopen(ttl={"default_ttl": 60, "refresh_on_read": refresh})
    save(saver, {})
    before = saver.thread("t").expires_at
    saver.get_tuple(at())
    assert (saver.thread("t").expires_at > before) == refresh


@pytest.mark.parametrize("bad", [-1, "1h", {"default": 1}, {"default_ttl": "1"}])
def test_a_bad_ttl_is_refused(bad):
    with pytest.raises(ValueError, match="ttl"):
        InMemorySaver(ttl=bad)


def test_erasing_leaves_no_byte_in_the_file_or_the_wal(tmp_path):
    def on_disk():
        return b"".join(file.read_bytes() for file in tmp_path.iterdir())

    with open_saver(tmp_path / "runs.db") as saver, open_saver(tmp_path / "runs.db") as viewer:
        for turn in range(30):
            for name in ("FORGET-ME", f"other-{turn % 3}"):
                run = Run(saver, name)
                run.add({"text": f"{name} " * (turn * 40 + 1)})
                run.end(metadata={"who": name}, idempotency_key=f"{name} {turn}")
        kept = states(viewer, "other-1")
        saver.delete_thread("other-0")
        assert b"FORGET-ME" in on_disk() and b"other-0" in on_disk()
        saver.erase("FORGET-ME")
        assert b"FORGET-ME" not in on_disk() and b"other-0" not in on_disk()
        assert states(viewer, "other-1") == kept
