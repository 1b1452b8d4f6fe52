"""The rules, the loop and the duplicates, as a user of the commands meets them."""

import re
from pathlib import Path

import pytest
from click import unstyle
from expense_approval.graph import build
from expense_approval.ledger import Ledger
from expense_approval.reading import read_report
from expense_approval.reviewers import RuleReviewer

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.testing import Clock
from rotonda.types import Command


@pytest.mark.parametrize(
    ("row", "status"),
    [
        ("R-1,5000.00,INV-1,Flights", "approved by the rules"),
        ("R-1,5000.01,INV-1,Flights", "waits for a decision (over 5000)"),
        ("R-1,20,,Train", "waits for a decision (no_receipt)"),
        ("R-1,9000,none,Family trip", "(no_receipt, unusual_amount, looks_personal, over 5000)"),
    ],
)
def test_hard_rules_say_who_decides(submit, row, status):
    output = submit(row)
    assert status in output
    assert "rule-based reviewer" in output


@pytest.mark.parametrize(
    ("action", "payment"), [("approve", "6,000.00 will be paid"), ("reject", "nothing will")]
)
def test_a_decision_ends_the_wait_and_sends_one_notice(submit, expenses, action, payment):
    submit("R-1,6000,INV-1,Flights")
    assert "over 5000" in expenses("waiting")
    assert "Notice:" not in expenses("trail", "R-1")
    expenses("decide", "R-1", action, "--by", "F-7", "--note", "Seen")
    assert "Nothing waits" in expenses("waiting")
    assert "by F-7: Seen" in expenses("decide", "R-1", "approve", code=1)
    [notice] = re.findall("Notice: .*", expenses("trail", "R-1"))
    assert payment in notice


def test_a_corrected_report_is_reviewed_again(submit, expenses):
    submit("R-1,20,,Train")
    assert "waits for a correction" in expenses("decide", "R-1", "return")
    assert "approved by the rules" in expenses("correct", "R-1", "--receipt", "INV-1")
    trail = expenses("trail", "R-1")
    assert re.findall(r":\d\d  (\w+)", trail) == [
        *("submit", "screen", "review", "decide"),
        *("correct", "screen", "review", "auto_approve", "notify"),
    ]
    assert "receipt '' -> 'INV-1'" in trail


def test_a_third_round_goes_to_a_person_even_when_clean(submit, expenses):
    submit("R-1,6000,,Flights")
    for change in (["--receipt", "INV-1"], ["--amount", "600"]):
        expenses("decide", "R-1", "return")
        output = expenses("correct", "R-1", *change)
    assert "waits for a decision (round 3)" in output


def test_a_report_that_is_returned_a_fifth_time_is_rejected(submit, expenses):
    submit("R-1,6000,INV-1,Flights")
    for attempt in range(4):
        expenses("decide", "R-1", "return")
        expenses("correct", "R-1", "--description", f"Flights, version {attempt}")
    assert "rejected by the rules: returned again after 4" in expenses("decide", "R-1", "return")
    assert "nothing will be paid" in expenses("trail", "R-1")


@pytest.fixture
def clock():
    with Clock() as clock:
        yield clock


def test_after_72_hours_the_head_of_finance_decides(submit, expenses, clock):
    submit("R-1,6000,INV-1,Flights")
    clock.advance(hours=71.9)
    assert "No decision is overdue" in expenses("escalate")
    clock.advance(hours=0.2)
    assert "(escalated to the head of finance, over 5000)" in expenses("escalate")
    assert "No decision is overdue" in expenses("escalate")
    assert "approved by F-1" in expenses("decide", "R-1", "approve", "--by", "F-1")
    assert "no decision in time" in expenses("trail", "R-1")


def test_a_late_decision_is_refused(submit, expenses, clock):
    submit("R-1,6000,INV-1,Flights")
    clock.advance(hours=73)
    assert "this answer was not used" in expenses("decide", "R-1", "approve", code=1)
    assert "escalated to the head of finance" in expenses("waiting")


def test_the_graph_has_no_mistake_that_a_check_finds():
    assert build(RuleReviewer(), Ledger(Path("ledger.db"))).check() == []


def test_a_wrong_request_is_explained_and_changes_nothing(submit, expenses):
    submit("R-1,6000,INV-1,Flights")
    assert "waits for a decision" in expenses("correct", "R-1", "--amount", "5", code=1)
    expenses("decide", "R-1", "return")
    before = expenses("trail", "R-1")
    assert "waits for a correction" in expenses("decide", "R-1", "approve", code=1)
    assert "ambiguous" in expenses("correct", "R-1", "--amount", "1.234", code=1)
    assert "one or more of" in expenses("correct", "R-1", code=1)
    assert "no report 'R-2'" in expenses("decide", "R-2", "approve", code=1)
    assert expenses("trail", "R-1") == before


def test_an_answer_that_makes_no_sense_is_asked_for_again():
    graph = build(RuleReviewer(), Ledger(Path("ledger.db"))).compile(checkpointer=InMemorySaver())
    thread = {"configurable": {"thread_id": "R-1"}}
    report = read_report({"id": "R-1", "employee": "E-1", "date": "2025-03-14", "amount": "20"})
    graph.invoke({"report": report}, thread)
    [pause] = graph.invoke(Command(resume="yes"), thread)["__interrupt__"]
    assert "needs an action" in pause.value["problem"]
    assert graph.invoke(Command(resume={"action": "reject"}), thread)["verdict"].outcome == "rejected"


def test_the_same_report_again_is_not_paid_again(submit, expenses):
    assert submit("R-1,20,INV-1,Train", "R-1,20.00,INV-1,Train").count("already filed") == 1
    assert "already filed: approved" in submit("R-1,20,INV-1,Train")
    assert expenses("trail", "R-1").count("Notice:") == 1


def test_filing_again_disturbs_neither_a_pause_nor_a_correction(submit, expenses):
    submit("R-1,20,,Train")
    expenses("decide", "R-1", "return")
    assert "already filed: waits for a correction" in submit("R-1,20,,Train")
    expenses("correct", "R-1", "--receipt", "INV-1")
    assert submit("R-1,20,,Train", "R-1,20,INV-1,Train").count("already filed: approved") == 2


def test_the_same_id_with_other_content_is_refused_by_line(submit, expenses):
    output = submit("R-1,20,INV-1,Train", "R-1,2000,INV-1,Train", "R-2,30,INV-2,Train", code=1)
    assert "line 3: R-1 is already filed with other content" in output
    assert "20.00 will be paid" in expenses("trail", "R-1")
    assert "30.00 will be paid" in expenses("trail", "R-2")


def test_the_same_content_under_a_new_id_is_closed(submit, expenses):
    assert "the same expense as R-1" in submit("R-1,20,INV-1,Train", "R-2,€20,inv-1,TRAIN")
    assert "nothing will be paid" in expenses("trail", "R-2")


def test_a_correction_cannot_turn_a_report_into_a_paid_one(submit, expenses):
    submit("R-1,20,INV-1,Train", "R-2,20,,Train")
    expenses("decide", "R-2", "return")
    assert "the same expense as R-1" in expenses("correct", "R-2", "--receipt", "INV-1")


def test_a_bad_row_does_not_hold_up_the_others(submit):
    output = submit("R-1,1.234,INV-1,Train", "R-2,20,INV-2,Train", code=1)
    assert "line 2: the amount '1.234' is ambiguous" in output
    assert re.search("R-2 .* approved", output)


def test_control_characters_never_reach_the_terminal(submit, expenses):
    nasty = "\x1b]0;title\x07\x9b2J\u202e"
    outputs = [
        submit(f"R-1,20,,{nasty}", f"R-2,{nasty},,Train", code=1),
        expenses("submit", "--dry-run", "reports.csv", code=1),
        expenses("submit", nasty, code=1),
        expenses("waiting"),
        expenses("decide", "R-1", "reject", "--note", nasty, "--by", nasty),
        expenses("decide", "R-1", "reject", code=1),
        expenses("trail", "R-1"),
    ]
    for output in outputs:
        assert r"\x1b]0;title\x07" in output
        assert unstyle(output).replace("\n", "").isprintable()


def test_a_mistyped_database_is_an_error_and_is_not_created(expenses):
    assert "no database at typo.db" in expenses("waiting", "--db", "typo.db", code=1)
    assert not Path("typo.db").exists()


def test_a_file_that_is_no_database_is_named_and_left_alone(expenses):
    Path("notes.txt").write_text("not a database\n" * 20)
    assert "notes.txt" in expenses("waiting", "--db", "notes.txt", code=1)
    assert Path("notes.txt").read_text() == "not a database\n" * 20
