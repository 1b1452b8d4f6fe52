import asyncio
import json
import time
from datetime import datetime, timedelta
from hashlib import sha256

import pytest
from support.journals import Run, save
from support.orders import at, everything, finish, order_graph, start

from rotonda.checkpoint._ledger import ledger_of
from rotonda.checkpoint.backend import Commit
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.types import Interrupt


def ids(threads):
    return [thread.thread_id for thread in threads]


def put(saver, name, status="done", *interrupts, **change):
    run = Run(saver, name)
    run.add({"name": name})
    run.end(status, *interrupts, **change)


@pytest.fixture
def filled(saver):
    put(saver, "a1", graph="pay", metadata={"team": "é%", "n": 1, "deep": {"x": 1, "y": 2}})
    put(saver, "b1", "interrupted", Interrupt("Pay?", "q"), graph="pay", wake_at=50.0)
    put(saver, "a2", "failed", graph="chat", metadata={"n": True})
    put(saver, "b2", "interrupted", graph="chat")
    put(saver, "a3", "interrupted", wake_at=70.0)
    return saver


def test_threads_are_found_and_counted_by_each_filter(filled):
    middle = datetime.fromtimestamp((filled.thread("a2").changed_at + filled.thread("b2").changed_at) / 2)
    for filters, wanted in [
        ({}, "a1 b1 a2 b2 a3"),
        ({"status": "interrupted"}, "b1 b2 a3"),
        ({"status": ["failed", "done", "done"]}, "a1 a2"),
        ({"graph": "chat"}, "a2 b2"),
        ({"prefix": "a", "status": "interrupted"}, "a3"),
        ({"prefix": "%"}, ""),
        ({"metadata": {"team": "é%", "deep": {"x": 1}}}, "a1"),
        ({"metadata": {"n": True}}, "a2"),
        ({"due_by": 50}, "b1"),
        ({"older_than": middle}, "a1 b1 a2"),
        ({"newer_than": middle}, "b2 a3"),
        ({"older_than": timedelta(hours=1)}, ""),
        ({"held": True}, ""),
    ]:
        assert ids(filled.threads(**filters)) == wanted.split()
        assert ids(filled.threads(**filters, newest_first=True)) == wanted.split()[::-1]
        assert filled.count_threads(**filters) == len(wanted.split())
    assert filled.thread("b1").interrupts == (Interrupt("Pay?", "q"),)
    assert filled.thread("unknown") is None


@pytest.mark.parametrize("newest_first", [False, True])
def test_pages_follow_a_thread_or_its_cursor(filled, newest_first):
    first = list(filled.threads(limit=2, newest_first=newest_first))
    second = list(filled.threads(limit=2, after=first[-1], newest_first=newest_first))
    rest = list(filled.threads(after=second[-1].cursor, newest_first=newest_first))
    assert first + second + rest == list(filled.threads(newest_first=newest_first))


def test_a_listing_goes_on_past_its_first_page(saver):
    for number in range(70):
        put(saver, f"{number:02}", metadata={"n": number})
    assert len(list(saver.threads())) == 70
    assert ids(saver.threads(metadata={"n": 69}, limit=1)) == ["69"]


@pytest.mark.parametrize("bad", [{"status": "busy"}, {"after": "x"}, {"limit": -1}, {"older_than": -1}])
def test_a_bad_filter_is_refused_before_the_first_thread_is_asked_for(bad):
    with pytest.raises(ValueError, match=next(iter(bad))):
        InMemorySaver().threads(**bad)


def test_a_running_thread_whose_run_is_gone_is_not_held(saver):
    live, dropped = Run(saver, "live"), Run(saver, "dropped")
    live.commit({})
    dropped.commit({})
    del dropped
    assert ids(saver.threads(status="running", held=False)) == ["dropped"]
    assert ids(saver.threads(held=True)) == ["live"]


@pytest.mark.parametrize("damage", [{"interrupts": b"garbage"}, {"metadata": "{"}])
def test_a_damaged_thread_is_listed_with_its_problem(filled, damage):
    backend = ledger_of(filled).backend
    backend.commit(Commit("b1", backend.thread("b1").token, damage))
    problems = {thread.thread_id: thread.problem for thread in filled.threads()}
    assert "'b1'" in problems.pop("b1")
    assert problems == dict.fromkeys(["a1", "a2", "b2", "a3"])


def test_the_async_forms_give_the_same(filled):
    async def main():
        found = [thread async for thread in filled.athreads(status="interrupted", limit=2)]
        return ids(found), await filled.acount_threads(prefix="a"), await filled.athread("a1")

    assert asyncio.run(main()) == (["b1", "b2"], 3, filled.thread("a1"))


def test_a_shape_is_read_by_another_saver(saver, reopen):
    ledger_of(saver).remember_shape("d", b'{"nodes": ["a"]}')
    assert (ledger_of(reopen()).shape("d"), ledger_of(saver).shape("e")) == ({"nodes": ["a"]}, None)


def test_an_export_moves_a_paused_thread_to_another_back_end_and_back(saver):
    source = InMemorySaver()
    result = start(order_graph(source), "t\ud800", idempotency_key="first")
    text = source.export_thread("t\ud800")
    assert text.isascii() and saver.import_thread(text) == "t\ud800"
    assert saver.export_thread("t\ud800") == text
    assert everything(saver, "t\ud800") == everything(source, "t\ud800")
    assert finish(order_graph(saver), "t\ud800") == finish(order_graph(source), "t\ud800")
    assert start(order_graph(saver), "t\ud800", idempotency_key="first") == result


def test_an_export_brings_the_shape_of_its_graph(saver, kind):
    start(order_graph(saver))
    other = InMemorySaver()
    other.import_thread(saver.export_thread("t").replace("\n", "\r\n").encode(), thread_id="copy")
    digest = everything(other, "copy")[""][0].step.marks.get("shape")
    assert kind == "memory" or ledger_of(other).shape(digest) == ledger_of(saver).shape(digest) is not None
    assert order_graph(other).get_state(at("copy")).next == ("review",)


def test_an_import_never_overwrites(saver):
    save(saver, {"n": 1})
    text = saver.export_thread("t")
    save(saver, {"n": 2})
    before = everything(saver)
    with pytest.raises(ValueError, match="exists already"):
        saver.import_thread(text)
    assert everything(saver) == before


def test_an_export_that_is_not_whole_imports_nothing():
    source, target = InMemorySaver(), InMemorySaver()
    save(source, {"text": "x" * 500})
    text = source.export_thread("t")
    lines = text.splitlines(keepends=True)[:-1]

    def signed(lines):
        body = "".join(lines)
        return body + json.dumps({"sha256": sha256(body.encode()).hexdigest()})

    began = time.time()
    for bad, reason in [
        ("", "not an exported"),
        (text[:-30], "cut short"),
        (text.replace("}", "0}", 1), "newer"),
        (signed([*lines, "[1]\n"]), "malformed"),
        *((signed(lines[:gap] + lines[gap + 1 :]), "malformed") for gap in range(1, len(lines))),
    ]:
        with pytest.raises(ValueError, match=reason):
            target.import_thread(bad)
    assert target.count_threads() == 0
    assert target.thread(target.import_thread(signed(lines))).changed_at < began
