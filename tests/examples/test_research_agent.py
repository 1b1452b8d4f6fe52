from pathlib import Path

import pytest
import research_agent
from research_agent import BUDGET, StandIn, build, graph

from rotonda import testing
from rotonda.usage import Budget, BudgetExceededError, track_usage


def test_a_report_is_researched_revised_and_published_once():
    answers = [{"decision": "revise", "comment": "Name the sources."}, {"decision": "publish"}]
    with track_usage() as usage:
        outcome = testing.run(graph, {"topic": "owls"}, answers=answers)
    outcome.assert_path("web", "web", "papers", "papers", "write", "review", "write", "review", "publish")
    [report] = Path().glob("report-*.md")
    assert report.read_text("utf-8").splitlines()[-2:] == [
        "A paper on the safety of owls.",
        "Name the sources.",
    ]
    assert str(usage.total) == "10 calls, 10,000 tokens in, 2,000 out, $0.0600"
    assert graph.check() == []


def test_a_dropped_report_is_not_published():
    assert testing.run(graph, {"topic": "owls"}, answers=[{"decision": "drop"}]).next == ()
    assert [*Path().glob("report-*.md")] == []


def test_agents_that_never_stop_ask_once_for_more_and_end_at_the_ceiling(monkeypatch):
    class Tireless(StandIn):
        def _generate(self, messages, *arguments, **options):
            return super()._generate([messages[0]] * len(messages))

    monkeypatch.setattr(research_agent, "ANGLES", ["history"])
    runaway = build(Tireless()).compile(budget=[BUDGET[0], Budget(cost=0.3)])
    [pause] = testing.run(runaway, {"topic": "owls"}).interrupts
    assert (pause.value["budget"], pause.value["limit"]) == ("cost", 0.25)
    with pytest.raises(BudgetExceededError):
        testing.run(runaway, {"topic": "owls"}, answers=[100])
