"""What equals the stored change takes no more space."""

import operator
from typing import Annotated, TypedDict

import pytest
from support.journals import Run, history, task

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.constants import START
from rotonda.graph import StateGraph
from rotonda.types import Send


def text(name):
    return f"<{name}>".ljust(500, ".")


@pytest.fixture
def saver():
    return SqliteSaver(":memory:")


def copies(saver, name):
    rows = saver.conn.execute(
        "SELECT body FROM rotonda_checkpoints UNION ALL SELECT body FROM rotonda_values"
    )
    return sum(body.count(f"<{name}>".encode()) for (body,) in rows)


def test_a_growing_list_and_the_writes_that_grow_it(saver):
    run, items = Run(saver), []
    for turn in range(20):
        one, two, three = [text(f"a{turn}")], text(f"b{turn}"), [text(f"c{turn}")]
        items = [*items, *one, two, *three]
        run.add({"items": items}, ran=[task("a", items=one), task("b", items=two), task("c", items=three)])
    run.end()
    assert {copies(saver, f"{node}{turn}") for node in "abc" for turn in range(20)} == {1}
    assert [ran.writes[0][1] for ran in history(saver)[0].step.ran] == [one, two, three]


def test_the_entries_of_a_dict(saver):
    run, files = Run(saver), {}
    for name in "abcdef":
        write = {name: text(name)}
        files = files | write
        run.add({"files": files}, ran=[task("a", files=write)])
    run.end()
    assert [copies(saver, name) for name in "abcdef"] == [1] * 6


@pytest.mark.parametrize("value", [text("doc"), "what a reducer made of it"])
def test_an_input_and_the_step_that_applies_it(saver, value):
    run, given = Run(saver), text("doc")
    run.add({}, source="input", next=[Send(START, [("doc", given)])])
    run.add({"doc": value}, ran=[task(START, doc=given)])
    run.end()
    assert copies(saver, "doc") == 1
    assert history(saver)[1].tasks[START].writes == [("doc", given)]


@pytest.mark.parametrize("reducer", [operator.add, lambda old, new: [*old, "more", *new]])
def test_the_items_that_an_input_adds_to_a_list(saver, reducer):
    builder = StateGraph(TypedDict("Chat", {"items": Annotated[list, reducer]}))
    graph = builder.add_node("idle", lambda state: None).set_entry_point("idle").compile(saver)
    config, inputs = {"configurable": {"thread_id": "t"}}, [{"items": [text(turn)]} for turn in range(6)]
    results = [graph.invoke(given, config) for given in inputs]
    assert copies(saver, 5) == (1 if reducer is operator.add else 2)
    received = [*graph.get_state_history(config, filter={"source": "input"})][::-1]
    assert [each.tasks[0].result for each in received] == inputs
    assert [each.values for each in received[1:]] == results[:-1]
    assert [graph.invoke(None, each.config) for each in received] == results


def test_an_input_changed_in_place_keeps_both_forms(saver):
    run, given = Run(saver), [text("doc")]
    run.add({}, source="input", next=[Send(START, [("doc", given)])])
    given.append("more")
    run.add({"doc": given}, ran=[task(START, doc=given)])
    run.end()
    applied, received = history(saver)
    assert (received.step.next[0].arg, applied.step.values) == ([("doc", [text("doc")])], {"doc": given})


def test_the_state_that_is_sent_with_each_tool_call(saver):
    run, values = Run(saver), {"messages": [text("hello")], "n": 1}
    sends = [Send("tools", {"call": n, "state": dict(values)}) for n in range(5)]
    sends += [Send("tools", values["messages"]), Send("tools", {"messages": list(values["messages"])})]
    run.add(values, next=sends)
    run.end()
    assert copies(saver, "hello") == 1
    assert history(saver)[0].step.next == sends


def test_an_input_checkpoint_has_what_a_migration_changed_in_place(saver):
    def migrate(state):
        state["notes"].append("migrated")
        return state

    class State(TypedDict):
        notes: list

    builder, config = (
        StateGraph(State).add_node("idle", lambda state: {}),
        {"configurable": {"thread_id": "t"}},
    )
    builder.set_entry_point("idle").compile(saver).invoke({"notes": [text("old")]}, config)
    builder.compile(saver, version=2, migrations={2: migrate}).invoke({}, config)
    [newest] = history(saver, filter={"source": "input"}, limit=1)
    assert newest.step.values == {"notes": [text("old"), "migrated"]}
