"""What is added reads back the same, on every back end."""

import copy
import uuid
from dataclasses import replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.journals import Run, history, save, states, step_after, task

from rotonda._records import Saved, TaskRecord
from rotonda.checkpoint._ledger import ledger_of
from rotonda.constants import START
from rotonda.errors import SerializationError
from rotonda.types import Interrupt, Send

LONG = "x" * 400


def test_every_part_of_a_step_reads_back(saver):
    ran = TaskRecord(
        ":0",
        "a",
        [("n", 1), ("other", (1, 2))],
        ["b"],
        True,
        None,
        [Interrupt("?", "i")],
        {"i": 0},
        1.5,
        2.5,
        3,
        {"cost": 1},
    )
    step = replace(
        step_after(None, {"n": 1, "text": "a\0\ud800" + LONG}, source="update", metadata={"user": "\0"}),
        next=[Send("c", {1, 2}, timeout=3), "b"],
        joins={"j": ["a"]},
        deferred=["d"],
        ran=[ran],
        parents={"": "p"},
        marks={"version": "2"},
    )
    run = Run(saver, namespace="sub:1")
    run.journal.add(step)
    run.end()
    assert history(saver, namespace="sub:1") == [Saved("t", "sub:1", step, {}, False)]
    assert history(saver) == []


def test_add_names_the_keys_that_changed(saver):
    run, items = Run(saver), [LONG]
    run.add({"same": 1, "items": items, "gone": 0, "number": 1})
    items.append("in place")
    run.add({"same": 1, "items": items, "new": 0, "number": 1.0})
    assert run.changed == {"items", "gone", "new", "number"}
    run.end()
    run = Run(saver)
    run.add(run.step.values)
    assert run.changed == set()


def test_a_later_change_alters_neither_history_nor_another_read(saver):
    run, items = Run(saver), [[LONG]]
    run.add({"items": items}, ran=[task("a", items=items)])
    run.add({"items": items})
    items[0].append("late")
    run.end()
    newer, older = history(saver)
    newer.step.values["items"][0].clear()
    assert older.step.values == {"items": [[LONG]]}
    assert older.step.ran[0].writes == [("items", [[LONG]])]


def test_history_is_paged_filtered_and_limited(saver):
    run = Run(saver)
    ids = [run.add({"n": n}, ran=[task("a", n=n)], metadata={"tens": n // 10}).id for n in range(70)]
    run.end()

    def numbers(**options):
        return [saved.step.values["n"] for saved in history(saver, **options)]

    assert numbers() == list(range(69, -1, -1))
    assert numbers(before=ids[40], limit=20) == list(range(39, 19, -1))
    assert numbers(filter={"tens": 1}, limit=3) == [19, 18, 17]
    assert numbers(filter={"step": 5, "source": "loop"}) == numbers(checkpoint_id=ids[5]) == [5]
    assert numbers(limit=0) == numbers(checkpoint_id="none") == numbers(before=ids[0]) == []
    assert [saved.tasks["a"].writes for saved in history(saver, before=ids[69])] == [
        [("n", n)] for n in range(69, 0, -1)
    ]


def test_a_thread_can_be_written_while_its_history_is_being_read(saver):
    save(saver, *({"n": n} for n in range(20)))
    assert len([save(saver, {"n": -1}) for _ in ledger_of(saver).read("t", "")]) == 20


def test_reading_the_newest_steps_fetches_no_more_rows_on_a_long_thread(saver, monkeypatch):
    save(saver, *({"n": n} for n in range(300)))
    backend, fetched = ledger_of(saver).backend, []
    older = backend.older
    monkeypatch.setattr(backend, "older", lambda *where: fetched.append(older(*where)) or fetched[-1])
    history(saver, limit=10)
    assert list(map(len, fetched)) == [10]


def test_pending_records_are_replaced_by_slot_and_then_by_the_next_step(saver):
    run = Run(saver)
    first = run.commit({"n": 0})
    run.journal.note(
        first.id, [TaskRecord("a", "a", error=ValueError("no")), TaskRecord("b", "b", attempts=1)]
    )
    run.journal.flush()
    done = TaskRecord("b", "b", [("n", 1)], [Send("c", [1]), "d"], done=True)
    run.journal.note(first.id, [done])
    run.end("failed")

    run = Run(saver)
    assert (run.saved.tasks["b"], repr(run.saved.tasks["a"].error)) == (done, "ValueError('no')")
    run.add({"n": 1}, ran=[done])
    run.end()
    closed = history(saver)[1]
    assert (closed.closed, closed.tasks) == (True, {"b": replace(done, goto=[Send("c", None), "d"])})
    assert ledger_of(saver).backend.tasks("t", "", "", "z") == []


def test_an_update_leaves_its_parent_open(saver):
    run = Run(saver)
    run.journal.note(run.add({}).id, [task("a")])
    run.add({}, source="update")
    run.end()
    assert [(saved.closed, list(saved.tasks)) for saved in history(saver)] == [(False, []), (False, ["a"])]


def test_the_first_loop_child_is_found_beyond_other_branches(saver):
    [root] = save(saver, {})
    for source, node in [("update", "edit"), ("loop", "first"), ("loop", "second")]:
        run = Run(saver, at=root.id)
        run.add({}, source=source, ran=[task(node)])
        run.end()
    assert list(history(saver)[-1].tasks) == list(Run(saver, at=root.id).saved.tasks) == ["first"]


def test_notes_on_a_step_that_was_never_added_are_not_kept(saver):
    run = Run(saver)
    run.journal.note(step_after(None, {}).id, [task("a")])
    run.add({})
    run.end()
    assert ledger_of(saver).backend.tasks("t", "", "", "z") == []


def test_load_finds_the_newest_step_before_another(saver):
    steps = save(saver, {"n": 0}, {"n": 1}, {"n": 2})
    journal = Run(saver).journal
    assert journal.load(before=steps[2].id).step.values == {"n": 1}
    assert journal.load(before=steps[0].id) is journal.load("none") is None


def test_any_error_can_be_noted(saver):
    class Awkward(Exception):
        def __repr__(self):
            raise TypeError

    run = Run(saver)
    run.journal.note(run.add({}).id, [TaskRecord("a", "a", error=Awkward(lambda: 0))])
    run.end("failed")
    assert "Awkward" in repr(history(saver)[0].tasks["a"].error)


@pytest.mark.parametrize(
    ("extra", "fields", "words", "key"),
    [
        ({"bad": object()}, {}, "state key 'bad'", "bad"),
        ({}, {"ran": [task("maker", items=object())]}, "node 'maker' wrote to state key 'items'", "items"),
        ({}, {"next": [Send("worker", object())]}, "Send to node 'worker'", None),
        ({}, {"next": [Send(START, [("doc", object())])]}, "input's value for state key 'doc'", "doc"),
        ({}, {"ran": [TaskRecord("a", "a", pauses=[Interrupt(object())])]}, "pause of node 'a'", None),
    ],
)
def test_a_refused_step_leaves_the_journal_as_it_was(saver, extra, fields, words, key):
    run = Run(saver)
    run.add({"items": [LONG], "same": [LONG], "n": 0})
    with pytest.raises(SerializationError, match=words) as refusal:
        run.add({"items": [LONG, "lost"], "same": [LONG, "lost"], "n": 1, **extra}, **fields)
    assert refusal.value.key == key
    run.add({"items": [LONG, "kept"], "same": [LONG], "n": 0})
    assert run.changed == {"items"}
    run.end()
    assert [values["items"] for values in states(saver)] == [[LONG], [LONG, "kept"]]


texts = st.builds(str.__mul__, st.sampled_from("abc"), st.sampled_from([1, 30, 300]))
edits = st.tuples(
    st.sampled_from(["append", "poke", "drop", "file", "reopen", "fork", "input"]), texts, st.integers(0, 99)
)


@settings(derandomize=True, max_examples=20, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(edits, min_size=5, max_size=25))
def test_any_tree_of_edits_reads_back(saver, edits):
    thread, expected = uuid.uuid4().hex, {}
    run = Run(saver, thread)
    for action, text, number in edits:
        if action in ("reopen", "fork") and expected:
            run.end()
            run = Run(saver, thread, at=list(expected)[number % len(expected)] if action == "fork" else None)
        values = {"items": [], "files": {}} | (run.step.values if run.step else {})
        write, scheduled = {}, [Send("tool", {"state": values, "call": number})]
        if action == "append":
            write = {"items": [[text]]}
            values["items"] = values["items"] + write["items"]
        elif action == "poke" and values["items"]:
            values["items"][number % len(values["items"])].append(text)
        elif action == "drop":
            values["items"] = values["items"][1:]
        elif action == "file":
            write = {"files": {f"f{number % 4}": text}, "doc": text}
            values.update(files=values["files"] | write["files"], doc=text)
        elif action == "input":
            scheduled = [Send(START, [("doc", text)])]
        step = run.add(values, ran=[task("a", **write)], next=scheduled)
        expected[step.id] = copy.deepcopy((step.parent_id, values, step.ran, scheduled))
    run.end()
    steps = [saved.step for saved in history(saver, thread)]
    assert {step.id: (step.parent_id, step.values, step.ran, step.next) for step in steps} == expected
