import runpy
import threading

import critique_loop
import parallel_lookups
import pytest
import retry_loop
import supervisor

OUTPUTS = {
    "retry_loop": "try Faro, failed, try Vigo, failed, try Porto, worked -> Porto",
    "text_pipeline": "{'split': {'words': ['round', 'and', 'round', 'again']}}\n"
    "{'join': {'slug': 'round-and-round-again'}}",
    "research_branches": "Found while waiting: 9 articles, 4 papers, prices fall, cells last\n"
    "Buy the market survey on sodium batteries for 400 EUR? Yes.\n"
    "sodium batteries: survey bought, 9 articles, 4 papers, prices fall, cells last, demand grows",
    "parallel_lookups": "Lisbon: fare 140 EUR; hotel 95 EUR a night; weather 21 degrees and sunny",
    "critique_loop": "After 3 rounds: A good graph is easy to read",
    "supervisor": "After 3 rounds: We receive the reports to pay them",
}


@pytest.mark.parametrize("example", OUTPUTS)
def test_an_example_runs_as_a_script(example, capsys):
    runpy.run_module(example, run_name="__main__")
    assert capsys.readouterr().out.strip() == OUTPUTS[example]


@pytest.mark.parametrize("example", OUTPUTS)
def test_a_check_finds_nothing_in_an_example(example):
    assert runpy.run_module(example)["graph"].check() == []


def test_the_retry_loop_gives_up_when_no_plan_is_left():
    result = retry_loop.graph.invoke({"item": "saffron"}, {"configurable": {"thread_id": "hopeless"}})
    assert result["attempts"] == 3
    assert not result["reserved"]


def test_the_lookups_are_in_flight_together(monkeypatch):
    all_three = threading.Barrier(3, timeout=10)
    monkeypatch.setattr(parallel_lookups, "fetch", lambda city, topic: str(all_three.wait()))
    assert sorted(parallel_lookups.graph.invoke({"city": "Oslo"})["facts"]) == ["0", "1", "2"]


def test_the_critique_loop_stops_at_its_cap():
    result = critique_loop.graph.invoke({"brief": "just really very quite good"})
    assert (result["rounds"], result["draft"], result["objection"]) == (3, "very quite good", "very")


def test_the_supervisor_recalls_only_the_specialists_that_found_something():
    updates = supervisor.graph.stream({"text": "teh end"}, stream_mode="updates")
    nodes = sorted(node for update in updates for node in update if node != "supervise")
    assert nodes == ["spacing", "spelling", "spelling", "style"]


def test_the_supervisor_stops_at_its_cap(monkeypatch):
    monkeypatch.setattr(supervisor, "MAX_ROUNDS", 1)
    result = supervisor.graph.invoke({"text": "recieve teh end"})
    assert (result["rounds"], result["text"], result["unfinished"]) == (1, "recieve the end", ["spelling"])
    assert "candidates" not in result
