"""A configured model reviews through the real client library, and is never trusted."""

import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest


@pytest.fixture
def model(monkeypatch):
    model = SimpleNamespace(answer='{"risks": []}', status=200, requests=[], keys=[])

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            model.requests.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            model.keys.append(self.headers["Authorization"])
            choice = {"index": 0, "message": {"role": "assistant", "content": model.answer}}
            self.send_response(model.status)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [choice]}).encode())

        def log_message(self, *args):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("EXPENSE_MODEL", "tiny")
        monkeypatch.setenv("EXPENSE_MODEL_URL", f"http://127.0.0.1:{server.server_port}/v1")
        yield model
        server.shutdown()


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
    model.status = 401
    assert "waits for a decision (review_failed)" in submit("R-1,20,INV-1,Train")
    assert "401" in expenses("waiting")


def test_another_providers_key_is_not_sent_to_the_address(model, submit, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-openai")
    submit("R-1,20,INV-1,Train")
    monkeypatch.setenv("EXPENSE_MODEL_KEY", "for-this-server")
    submit("R-2,30,INV-2,Train")
    assert model.keys == ["Bearer none", "Bearer for-this-server"]


def test_a_model_with_no_key_and_no_address_is_explained(submit, monkeypatch):
    monkeypatch.setenv("EXPENSE_MODEL", "tiny")
    assert "EXPENSE_MODEL_KEY" in submit("R-1,20,INV-1,Train", code=1)
