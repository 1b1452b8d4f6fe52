"""The expense example, tested as a user would test a graph of their own."""

import datetime
from decimal import Decimal

import pytest
from expense_approval.graph import MOST_CORRECTIONS, budget, build
from expense_approval.ledger import Ledger
from expense_approval.report import Filed, Report, Review
from expense_approval.reviewers import RuleReviewer

from rotonda import testing
from rotonda.observe import blame, replay

APPROVE, RETURN = {"action": "approve"}, {"action": "return", "note": "too much"}


def submission(amount, id="R-1"):
    report = Report(id, "E-1042", datetime.date(2025, 3, 14), Decimal(amount), "EUR", "travel", "scan.pdf")
    return {"report": report, "filed": Filed("first", report.fingerprint)}


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger.db")


@pytest.fixture
def graph(ledger):
    return build(RuleReviewer(), ledger).compile()


def test_a_small_report_asks_nobody(graph):
    testing.run(graph, submission(40)).assert_path("screen", "review", "auto_approve", "notify")


def test_a_large_report_goes_to_a_person_whatever_the_reviewer_says(graph):
    trusting = testing.replace_nodes(graph, {"review": {"review": Review("a model", ())}})
    assert testing.run_node(trusting, "review", {**submission(6000), "round": 1}).next == ("decide",)


def test_a_returned_report_is_corrected_and_screened_again(graph):
    outcome = testing.run(graph, submission(6000), answers=[RETURN, {"amount": "60"}])
    outcome.assert_path(..., "decide", "correct", "screen", "review", "auto_approve", "notify")
    assert blame(outcome.graph, outcome.thread_id, "report").node == "correct"


def test_after_72_hours_the_head_of_finance_is_asked(graph):
    outcome = testing.run(graph, submission(6000), answers=[testing.NO_ANSWER, APPROVE])
    outcome.assert_path(..., "decide", "escalate", "notify")
    assert "escalated to the head of finance" in outcome.questions[1]["why"]


def returns_for_ever(question):
    return RETURN if question["needs"] == "decision" else {"receipt": "another.pdf"}


def test_corrections_are_capped_before_the_budget_is_spent(ledger):
    graph = build(RuleReviewer(), ledger).compile(budget=budget(RuleReviewer()))
    outcome = testing.run(graph, submission(6000), answers=returns_for_ever)
    assert outcome.path.count("correct") == MOST_CORRECTIONS
    assert outcome.values["verdict"].outcome == "rejected"


def test_six_stories_take_every_edge_and_each_replays_the_same(graph):
    stories = [
        (submission(40), []),
        (submission(40, "R-2"), []),
        (submission(6000, "R-3"), [APPROVE]),
        (submission(6001, "R-4"), [testing.NO_ANSWER, APPROVE]),
        (submission(6002, "R-5"), [testing.NO_ANSWER, RETURN, {"amount": "61"}]),
        (submission(6003, "R-6"), returns_for_ever),
    ]
    with testing.EdgeCoverage(graph) as coverage:
        outcomes = [testing.run(graph, input, answers=answers) for input, answers in stories]
    coverage.assert_complete()
    assert [replay(each.graph, each.thread_id).divergence for each in outcomes] == [None] * 6


def test_no_crash_loses_or_doubles_the_notice(graph, ledger, tmp_path):
    crashes = testing.crash_at_every_step(
        graph,
        submission(6000),
        answers=[testing.NO_ANSWER, RETURN, {"amount": "5500"}, APPROVE],
        reset=lambda: (tmp_path / "ledger.db").unlink(missing_ok=True),
        effects=lambda: ledger.notices("R-1"),
    )
    assert crashes > 10
    assert len(ledger.notices("R-1")) == 1
