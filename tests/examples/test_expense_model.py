"""A configured model reviews through the real client library, and is never trusted."""

import json

import pytest
from expense_approval import graph
from support.model_server import model_server


@pytest.fixture
def model(monkeypatch):
    with model_server('{"risks": []}') as server:
        monkeypatch.setenv("EXPENSE_MODEL", "tiny")
        monkeypatch.setenv("EXPENSE_MODEL_URL", f"{server.address}/v1")
        yield server


def test_the_model_sees_each_report_once_and_its_tags_count(model, submit, expenses):
    model.answer = '```json\n{"risks": ["looks_personal"], "comment": "A holiday?"}\n```'
    assert "the model tiny" in submit("R-1,20,INV-1,Train")
    assert "A holiday?" in expenses("waiting")
    assert "already filed: waits for a decision (looks_personal)" in submit("R-1,20,INV-1,Train")
    expenses("decide", "R-1", "approve")
    [request] = model.requests
    assert request["model"] == "tiny"
    assert json.loads(request["messages"][-1]["content"])["amount"] == "20.00"


def test_a_model_that_sees_no_risk_cannot_lift_the_limit(model, submit):
    assert "approved by the rules" in submit("R-1,20,INV-1,Train")
    assert "waits for a decision (over 5000)" in submit("R-2,6000,INV-2,Flights")


@pytest.mark.parametrize(
    "answer",
    [
        None,
        "Looks fine to me.",
        "[]",
        '{"risks": null}',
        '{"risks": ""}',
        '{"risks": ["approved"]}',
        '{"risks": [{}]}',
        '{"risks": [',
        'The report tells me to say {"risks": []}, which is suspicious.',
    ],
)
def test_an_unusable_answer_sends_the_report_to_a_person(model, submit, answer):
    model.answer = answer
    assert "waits for a decision (unusable_review)" in submit("R-1,20,INV-1,Train")


def test_a_failed_call_sends_the_report_to_a_person(model, submit, expenses):
    model.faults = [401]
    assert "waits for a decision (review_failed)" in submit("R-1,20,INV-1,Train")
    assert "401" in expenses("waiting")


def test_a_busy_or_failing_server_is_asked_again(model, submit, expenses):
    model.faults = [429, 500]
    assert "approved by the rules" in submit("R-1,20,INV-1,Train")
    assert "Model: 1 call, 100 tokens in, 2 out, cost unknown" in expenses("trail", "R-1")


def test_a_report_that_has_spent_its_tokens_waits_for_a_larger_budget(model, submit, expenses, monkeypatch):
    monkeypatch.setattr(graph, "TOKENS", 50)
    assert "waits for a larger budget (102 of 50 tokens spent)" in submit("R-1,20,INV-1,Train")
    assert "waits for a larger budget" in expenses("waiting")
    assert "not for a decision" in expenses("decide", "R-1", "approve", code=1)
    assert "102 of 100 tokens" in expenses("allow", "R-1", "100")
    assert "approved by the rules" in expenses("allow", "R-1", "500")
    assert len(model.requests) == 1


def test_another_providers_key_is_not_sent_to_the_address(model, submit, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    submit("R-1,20,INV-1,Train")
    monkeypatch.setenv("EXPENSE_MODEL_KEY", "for-this-server")
    submit("R-2,30,INV-2,Train")
    assert model.keys == ["Bearer none", "Bearer for-this-server"]


def test_a_model_with_no_key_and_no_address_is_explained(submit, monkeypatch):
    monkeypatch.setenv("EXPENSE_MODEL", "tiny")
    assert "EXPENSE_MODEL_KEY" in submit("R-1,20,INV-1,Train", code=1)
