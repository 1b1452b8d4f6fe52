"""Recorded threads against changed routers, reducers and edges."""

import operator
from typing import Annotated, TypedDict

import pytest
from support.histories import Essay, essay, essay_builder, nested, on

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, MessagesState, StateGraph
from rotonda.observe import Change, replay
from rotonda.testing import replace_nodes
from rotonda.types import Command, Migration, Send


@pytest.fixture
def saver():
    graph = essay()
    graph.invoke({"topic": "owls"}, on("t"))
    graph.invoke(Command(resume="yes", update={"log": ["by hand"]}), on("t"))
    return graph.checkpointer


def test_unchanged_code_matches_and_no_node_runs_and_nothing_is_written(saver):
    before = saver.export_thread("t")
    broken = replace_nodes(essay(saver), dict.fromkeys(["write", "grade", "approve"], AssertionError))
    result = replay(broken, "t")
    assert (result.same, result.steps) == (True, 6)
    assert saver.export_thread("t") == before


def test_a_changed_router_is_caught_at_its_first_other_choice(saver):
    found = replay(essay(good_enough=3), "t", saver=saver).divergence
    assert (found.kind, found.step, found.nodes) == ("route", 4, ("grade",))
    assert found.message == "It went to 'approve', and now goes to 'write'."


def counter(reducer=operator.add, route=lambda state: END, saver=None, node="add", **options):
    class State(TypedDict):
        total: Annotated[int, reducer]

    builder = StateGraph(State).add_node(node, lambda state: {"total": 2}).add_edge(START, node)
    return builder.add_conditional_edges(node, route).compile(saver or InMemorySaver(), **options)


@pytest.fixture
def counted():
    graph = counter()
    graph.invoke({"total": 5}, on("t"))
    return graph.checkpointer


def test_a_changed_reducer_is_caught(counted):
    found = replay(counter(lambda a, b: max(a, b), saver=counted), "t").divergence
    assert (found.kind, found.step, found.changes) == ("state", 1, (Change(("total",), "changed", 7, 5),))


def test_a_router_that_now_raises_is_reported(counted):
    found = replay(counter(route=lambda state: state["sum"], saver=counted), "t").divergence
    assert (found.kind, found.message[:8]) == ("error", "KeyError")


def test_an_async_router_is_awaited(counted):
    async def again(state):
        return "add"

    assert replay(counter(route=again, saver=counted), "t").divergence.replayed_next == ("add",)


def test_a_renamed_node_differs_unless_a_migration_says_so(counted):
    assert not replay(counter(saver=counted, node="plus"), "t").same
    renamed = counter(saver=counted, node="plus", version=2, migrations={2: Migration(nodes={"add": "plus"})})
    assert replay(renamed, "t").divergence is None


def test_a_router_that_became_a_plain_edge_is_caught(tmp_path):
    builder = essay_builder()
    with open_saver(tmp_path / "runs.db") as saver:
        builder.compile(saver).invoke({"topic": "owls"}, on("t"))
        builder = essay_builder()
        del builder.branches["grade"]
        found = replay(builder.add_edge("grade", "approve").compile(saver), "t").divergence
    assert (found.step, found.recorded_next, found.replayed_next) == (2, ("write",), ("approve",))


def test_a_change_inside_a_paused_subgraph_is_caught():
    graph = nested()
    graph.invoke({"topic": "owls"}, on("t"))
    assert replay(graph, "t").same
    found = replay(nested(graph.checkpointer, good_enough=1), "t").divergence
    assert (found.namespace[:6], found.step) == ("essay:", 2)


def fan_out(saver, argument=1, also="c"):
    builder = (
        StateGraph(Essay)
        .add_node("a", lambda state: Command(goto=["b", Send("work", 0)]))
        .add_edge(START, "a")
    )
    for name in ("b", "c", "work"):
        builder.add_node(name, lambda given, name=name: {"log": [name]})
    return builder.add_conditional_edges("a", lambda state: [also, Send("work", argument)]).compile(saver)


def test_commands_are_kept_while_routers_are_asked_again():
    saver = InMemorySaver()
    fan_out(saver).invoke({}, on("t"))
    assert replay(fan_out(saver), "t").same
    assert replay(fan_out(saver, also=END), "t").divergence.replayed_next == ("work", "work", "b")
    assert "Send to 'work'" in replay(fan_out(saver, argument=2), "t").divergence.message


def test_the_ids_that_messages_are_given_are_no_difference():
    builder = StateGraph(MessagesState).add_node("a", lambda state: {"messages": [("ai", "hello")]})
    graph = builder.add_edge(START, "a").compile(InMemorySaver())
    graph.invoke({"messages": "hi"}, on("t"))
    assert replay(graph, "t").divergence is None


def test_steps_that_were_not_stored_are_counted_and_not_judged():
    graph = essay()
    graph.invoke({"topic": "owls"}, on("t"), durability="exit")
    result = replay(graph, "t")
    assert (result.steps, result.skipped) == (0, 1)


def test_an_early_state_that_a_migration_cannot_take_is_skipped(saver):
    def shout(state):
        return {**state, "draft": state["draft"].upper()}

    result = replay(essay_builder().compile(saver, version=2, migrations={2: shout}), "t")
    assert (result.divergence, result.skipped, result.steps) == (None, 1, 5)
