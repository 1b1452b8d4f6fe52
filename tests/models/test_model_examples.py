"""The examples that call a model, through the real client libraries."""

import asyncio
import io
import json

import anthropic_client
import openai_client
import pytest
import semantic_search
import supervisor_with_model

from rotonda.usage import Budget

ANSWER = "Late reports are paid next month."


def section(request):
    return request["messages"][0]["content"].partition(": ")[2]


def test_the_openai_example_streams_and_is_priced(model, capsys):
    openai_client.main("gpt-4o")
    assert capsys.readouterr().out == f"{ANSWER}\n1 call, 100 tokens in, 6 out, $0.0003\n"


@pytest.mark.parametrize("fault", ["cut", "ended"])
def test_the_openai_example_repeats_a_broken_stream_and_admits_not_knowing_its_cost(model, capsys, fault):
    model.faults = [fault]
    openai_client.main("gpt-4o")
    total = "2 calls, 100 tokens in, 6 out, $0.0003 and 1 unpriced"
    assert capsys.readouterr().out == f"Late reports\n{ANSWER}\n{total}\n"


def test_the_openai_example_stops_a_model_that_never_gets_it_short(model):
    model.answer = "word " * 100
    with pytest.raises(SystemExit, match="1,000 tokens of 1,000 tokens"):
        openai_client.main("gpt-4o")
    assert len(model.requests) == 5


@pytest.mark.parametrize(("fault", "calls"), [(429, 3), (500, 3), ("cut", 4), ("ended", 4)])
def test_the_anthropic_example_gets_past_a_fault_and_pays_for_what_it_got(model, capsys, fault, calls):
    model.answer, model.faults = section, [fault]
    assert asyncio.run(anthropic_client.main("claude-haiku-4-5")) == [
        f"{s}." for s in anthropic_client.SECTIONS
    ]
    assert (
        f"mistakes.\n{calls} calls, {calls}00 tokens in, {7 + calls} out, $0.000" in capsys.readouterr().out
    )


@pytest.mark.parametrize(("typed", "sections"), [("900", 3), ("0", 1)])
def test_the_anthropic_example_asks_for_a_larger_budget(model, capsys, monkeypatch, typed, sections):
    model.answer = section
    monkeypatch.setattr(anthropic_client, "BUDGET", Budget(tokens=100, on_spent="pause"))
    monkeypatch.setattr("sys.stdin", io.StringIO(f"{typed}\n"))
    assert len(asyncio.run(anthropic_client.main("claude-haiku-4-5"))) == len(model.requests) == sections
    assert "104 tokens of 100 tokens" in capsys.readouterr().out


def test_the_supervisors_specialists_ask_a_model_and_each_has_its_usage(model, capsys):
    def proofread(request):
        brief = request["messages"][0]["content"]
        if "phrases" in brief:
            return "Reads well."
        return json.dumps({"wrong": "te(h", "right": r"the \1"} if "misspelled" in brief else {})

    model.answer, model.faults = proofread, [429, 500]
    supervisor_with_model.main("tiny", "te(h end")
    printed = capsys.readouterr()
    assert printed.out.splitlines() == [
        r"After 2 rounds: the \1 end",
        "spacing|search: 1 call, 100 tokens in, 1 out, cost unknown",
        "spelling|search: 2 calls, 200 tokens in, 10 out, cost unknown",
        "style|search: 1 call, 100 tokens in, 2 out, cost unknown",
    ]
    assert "style specialist's answer is not JSON" in printed.err


def test_semantic_search_finds_the_closest_rule(capsys):
    semantic_search.answer(["my car"], lambda texts: [["car" in text, 0.1] for text in texts])
    assert capsys.readouterr().out == f"my car -> {semantic_search.POLICY['mileage']} (1.00)\n"
