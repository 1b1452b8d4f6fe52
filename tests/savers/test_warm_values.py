"""A saver keeps the large values that recent runs ended with."""

import pytest
from support.journals import Run, save

from rotonda.checkpoint._holding import warm
from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.memory import InMemorySaver

LARGE = "x" * 10_000


def test_a_run_that_was_cut_off_does_not_change_what_an_earlier_checkpoint_holds():
    saver = InMemorySaver()
    [first] = save(saver, {"items": [LARGE]})
    run = Run(saver)
    run.commit({"items": [LARGE, "more"]})
    run.lease.release()
    assert Run(saver, at=first.id).step.values == {"items": [LARGE]}


def test_when_there_is_no_more_room_the_thread_that_ran_longest_ago_is_read_from_the_database(monkeypatch):
    monkeypatch.setattr(warm, "_CAPACITY", 25_000)
    saver = InMemorySaver()
    for name in "abac":
        save(saver, {"text": LARGE}, thread_id=name)
    backend, read = ledger_of(saver).backend, []
    pieces = backend.pieces
    monkeypatch.setattr(backend, "pieces", lambda name, spans: read.append(name) or pieces(name, spans))
    assert [Run(saver, name).step.values for name in "abc"] == [{"text": LARGE}] * 3
    assert read == ["b"]


@pytest.mark.parametrize(("largest", "fetched"), [(25_000, []), (5000, ["a"])])
def test_the_latest_thread_may_take_more_than_all_the_room(monkeypatch, largest, fetched):
    monkeypatch.setattr(warm, "_CAPACITY", 5000)
    monkeypatch.setattr(warm, "_LARGEST", largest)
    save(saver := InMemorySaver(), {"text": LARGE}, thread_id="a")
    backend, read = ledger_of(saver).backend, []
    pieces = backend.pieces
    monkeypatch.setattr(backend, "pieces", lambda name, spans: read.append(name) or pieces(name, spans))
    assert (Run(saver, "a").step.values, read) == ({"text": LARGE}, fetched)
