"""`rotonda replay` with nodes that run, `save`, and the calls in `show`."""

import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

DESK = """
from rotonda.graph import START, StateGraph
from rotonda.testing import scripted_model
from rotonda.types import interrupt

model = scripted_model(otherwise=lambda messages: messages[0].content.split()[-1])

def desk(prompt="Rate", limit=5):
    builder = StateGraph(dict).add_node("decide", lambda state: {"action": interrupt("Pay?")})
    builder.add_node("review", lambda state: {"risk": int(model.invoke(f"{prompt} {state['n']}").content)})
    builder.add_conditional_edges("review", lambda state: "decide" if state["risk"] > limit else [])
    return builder.add_edge(START, "review").compile(name="desk", keep_requests=True)

old, lenient, reworded = desk(), desk(limit=8), desk("Score")
harsh = lambda old, new: 0.25
"""


@pytest.fixture(autouse=True)
def _threads(rotonda):
    Path("desk.py").write_text(DESK)
    rotonda("""run desk:old '{"n": 1}' --thread a""")
    rotonda("""run desk:old '{"n": 7}' --thread '<b&"' --answer reject""")
    yield
    sys.modules.pop("desk")


def test_the_report_as_a_table_json_and_junit(rotonda):
    printed = rotonda("replay desk:lenient --run review --junit out.xml", 1)
    assert "went to decide, now goes to END" in printed and 'people answered: "reject" x1' in printed
    suite = ElementTree.parse("out.xml").getroot()
    assert (suite.get("tests"), suite.get("failures")) == ("2", "1")
    assert [(case.get("name"), len(case)) for case in suite] == [("a", 0), ('<b&"', 1)]
    [found] = rotonda("replay desk:lenient --run review --json", 1)["differences"]
    assert found["examples"][0]["divergence"]["new"]["next"] == []
    assert "1 of 1 thread" in rotonda("replay desk:old --run review --limit 1 --status done --newer-than 1h")


def test_a_changed_request_is_shown_and_sent_only_when_accepted(rotonda):
    assert "-Rate 1\n+Score 1" in rotonda("replay desk:reworded --run review", 1)
    requests = sys.modules["desk"].model.requests
    assert "To send, by estimate: 2 calls" in rotonda("replay desk:reworded --run review --live", 2)
    assert len(requests) == 2
    assert "Sent:   2 calls" in rotonda("replay desk:reworded --run review --live --max-tokens 99")
    assert "2 of 2" in rotonda("replay desk:reworded --run review --live --key risk")
    assert "mean 0.25" in rotonda("replay desk:reworded --run review --live --scorer desk:harsh", 1)
    assert len(requests) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--run reveiw", "Did you mean 'review'"),
        ("--max-cost 1", "go with --live"),
        ("--route-only --key risk", "one of"),
        ("a --status done", "not both"),
        ("--status failed", "passes the filters"),
        ("--scorer desk:model", "not a function"),
    ],
)
def test_mistakes_are_named(rotonda, flags, message):
    assert message in rotonda(f"replay desk:old {flags}", 2)


def test_show_lists_calls_and_save_overwrites_nothing(rotonda):
    printed = rotonda("show a")
    assert "model scripted" in printed and "3 tok" in printed and "Rate 1" in printed
    rotonda("save a threads/a.json")
    assert "cannot be written" in rotonda("save a threads/a.json", 2)
