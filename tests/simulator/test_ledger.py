"""Each check of the ledger fires on its fault, and on nothing that the promise allows."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from simulator import ledger as checks
from simulator.ledger import Ledger, check, read

PAY = {"unit": "/pay/ask", "amount": 20}
MORE = {**PAY, "amount": 2000}


def approve_reply(book):
    book.acted(PAY, book.answered(PAY), [book.finished("/pay/model", reply=True)])


STORIES = {
    checks.RAN_AGAIN: [
        lambda book: (book.finished("/a"), book.began("/a")),
        lambda book: (book.began("/a"), book.began("/a"), book.finished("/a"), book.finished("/a")),
        lambda book: (book.saw([book.finished("/a")]), book.cut(), book.began("/a")),
        lambda book: (book.finished("/a"), book.returned(stopped=True), book.cut(), book.began("/a")),
        lambda book: (book.finished("/ab/c"), book.retried("/a"), book.began("/ab/c")),
        lambda book: (book.finished("/a/task"), book.failed("/a"), book.began("/a/task")),
        lambda book: (approve_reply(book), book.failed("/pay"), book.began("/pay/model")),
    ],
    checks.WOKEN: [lambda book: (book.left_waiting(["/a"]), book.began("/a"))],
    checks.KEY_CHANGED: [lambda book: (book.began("/a", "1"), book.cut(), book.began("/a", "2"))],
    checks.KEY_SHARED: [lambda book: (book.began("/a", "1"), book.began("/b", "1"))],
    checks.MISDELIVERED: [
        lambda book: book.received("/a", [book.finished("/b")]),
        lambda book: book.received("/a", []),
        lambda book: book.acted({"unit": "/other"}, book.answered(PAY)),
        lambda book: book.acted(PAY, {"id": "an answer"}),
    ],
    checks.UNAPPROVED: [
        lambda book: book.acted(MORE, book.answered(PAY)),
        lambda book: book.acted(MORE, book.answered(PAY, covers={"amount": 30})),
        lambda book: book.shown([book.gave_up("/a")]),
    ],
    checks.ASKED_AGAIN: [lambda book: (approve_reply(book), book.shown([], questions={"2": PAY}))],
    checks.LOST: [
        lambda book: (book.shown([book.finished("/a")]), book.shown([])),
        lambda book: (book.edited({"remark": "new"}), book.saw([], {"remark": "old"})),
        lambda book: (book.shown([], {}, {"1": PAY}), book.edited({}), book.shown([], {}, {"2": PAY})),
    ],
    checks.DOUBLED: [lambda book: book.shown([book.finished("/a")] * 2)],
    checks.OTHER_END: [lambda book: book.ended(["/a"], ["/a", "/b"])],
    None: [
        lambda book: (book.began("/a", "1"), book.finished("/a"), book.cut(), book.began("/a", "1")),
        lambda book: (book.finished("/a", fragile=True), book.returned(stopped=True), book.began("/a")),
        lambda book: (book.saw([book.finished("/a/b")]), book.retried("/a"), book.began("/a/b")),
        lambda book: (book.finished("/a/model", reply=True), book.failed("/a"), book.began("/a/model")),
        lambda book: book.acted(MORE, book.answered(PAY, covers={"amount": 2000})),
        lambda book: (approve_reply(book), book.shown([], questions={"2": MORE})),
        lambda book: (book.left_waiting(["/a"]), book.returned(), book.began("/a")),
    ],
}


@pytest.mark.parametrize(("kind", "story"), [(kind, story) for kind in STORIES for story in STORIES[kind]])
def test_a_story_gets_its_verdict(kind, story, tmp_path):
    story(Ledger.in_file(tmp_path / "ledger", "thread"))
    found = check(read(tmp_path / "ledger")["thread"])
    assert [violation.kind for violation in found] == ([kind] if kind else [])


def test_writers_share_a_file(tmp_path):
    def work(number):
        Ledger.in_file(tmp_path / "ledger", f"thread {number % 2}").began(f"/unit{number}", "x" * 20_000)

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(work, range(100)))
    assert [len(entries) for entries in read(tmp_path / "ledger").values()] == [50, 50]
