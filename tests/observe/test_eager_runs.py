"""Eager runs in the trail, in blame and in a replay; and what that schedule would make of runs in steps."""

import pytest
from support.graphs import THREAD, asks, wired

from rotonda import observe
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.engine import perform
from rotonda.graph import END
from rotonda.types import Command, Send

TWO = ">a1 a1>a2 a2>a3 >b1 b1>b2 a3+b2>join"
UNEVEN = ">a1 a1>a2 a2>end >b1 b1>b2 b2>b3 b3>end"


def seeing(state):
    return {"log": [f"saw {state['log']}"]}


def eager(builder, saver=None):
    return builder.compile(saver or InMemorySaver(), schedule="eager")


def test_the_trail_has_branches_that_got_ahead_of_a_pause_once():
    graph = eager(wired(TWO, b1=asks("b1"), a3=lambda _: {"value": 3}))
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["remark"]})
    assert observe.trail(graph, "t-1").path == ["a1", "a2", "a3"]
    graph.invoke(Command(resume="yes"), THREAD)
    assert observe.trail(graph, "t-1").path == ["a1", "b1", "a2", "b2", "a3", "join"]
    assert observe.blame(graph, "t-1", "value").nodes == ("a3",)
    found = observe.replay(graph, "t-1")
    assert (found.same, found.skipped) == (True, 3)


def test_a_replay_hands_nodes_and_routers_the_state_that_they_had():
    def built(goes_on):
        builder = wired(UNEVEN + " >c", a2=seeing, b3=seeing, end=seeing)
        return builder.add_conditional_edges("c", lambda s: "end" if goes_on(s) else END, ["end", END])

    graph = eager(built(lambda s: s["log"] == ["c"]))
    graph.invoke({}, THREAD)
    found = observe.replay(graph, "t-1", run=["a2", "b3", "end"])
    assert (found.same, found.ran, found.skipped) == (True, 3, 0)
    changed = observe.replay(eager(built(lambda s: False), graph.checkpointer), "t-1").divergence
    assert (changed.kind, changed.step) == ("route", 1)


@pytest.fixture
def takes(monkeypatch):
    """Nodes that take their time on a clock of their own, when they run one after another."""
    now = [0.0]
    monkeypatch.setattr(perform, "time", type("Clock", (), {"time": staticmethod(lambda: now[0])}))
    return lambda seconds, **update: lambda _: now.__setitem__(0, now[0] + seconds) or update


def test_a_replay_says_what_the_eager_schedule_would_save_and_change(takes):
    nodes = {
        "a1": takes(1),
        "a2": takes(5),
        "b1": takes(4, value=1),
        "b2": takes(1),
        "b3": takes(1),
        "end": takes(2),
    }
    graph = wired(UNEVEN, **nodes).compile(InMemorySaver())
    graph.invoke({}, THREAD | {"max_concurrency": 1})
    assert observe.replay_threads(graph).if_eager == observe.IfEager(13, 5, {"a2": ("value",)}, ("end",))


def test_it_follows_each_item_of_a_pipeline(takes):
    builder = wired(
        "",
        first=lambda item: takes(item)(0) or Command(goto=Send("second", 4 - item)),
        second=lambda n: takes(n)(0),
    )
    builder.add_conditional_edges("__start__", lambda _: [Send("first", 1), Send("first", 3)], ["first"])
    graph = builder.compile(InMemorySaver())
    graph.invoke({}, THREAD | {"max_concurrency": 1})
    assert observe.replay(graph, "t-1").if_eager == observe.IfEager(6, 2)
