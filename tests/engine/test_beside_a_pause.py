"""What finished or stopped beside a paused task outlives its answer, an edit and a migration."""

import operator
from typing import Annotated, TypedDict

import pytest
from langchain_core.messages import RemoveMessage
from support.graphs import THREAD, asks, fails, side_by_side, wired

from rotonda.graph import START, MessagesState, StateGraph
from rotonda.types import Command, Overwrite, interrupt
from rotonda.usage import Budget

YES = Command(resume="yes")
both_schedules = pytest.mark.parametrize("schedule", ["steps", "eager"])


def beside_a_subgraph():
    return wired(">x x>inner >y y>y2 y2>y3", inner=wired(">i1 i1>i2", i2=asks("i2")).compile())


def test_edits_of_a_paused_subgraph_keep_what_other_branches_added(saver):
    graph = beside_a_subgraph().compile(saver, schedule="eager")
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["remark"]})
    log = graph.invoke(Command(resume="yes", update={"log": ["more"]}), THREAD)["log"]
    assert log == ["x", "y", "y2", "y3", "remark", "more", "i1", "i2=yes"]


def test_so_does_a_sum(saver):
    class Total(TypedDict):
        total: Annotated[int, operator.add]

    inner = StateGraph(Total).add_sequence(
        [("add", lambda _: {"total": 1}), ("ask", lambda _: interrupt("?") and {"total": 10})]
    )
    builder = StateGraph(Total).add_node("inner", inner.add_edge(START, "add").compile())
    builder.add_node("other", lambda _: {"total": 100}).add_edge(START, "inner").add_edge(START, "other")
    graph = builder.compile(saver, schedule="eager")
    graph.invoke({"total": 1000}, THREAD)
    graph.update_state(THREAD, {"total": 10_000})
    assert graph.invoke(YES, THREAD) == {"total": 11_111}


@both_schedules
def test_a_migration_of_other_keys_changes_nothing_that_branches_add(saver, schedule):
    builder, other = beside_a_subgraph(), {"configurable": {"thread_id": "t-2"}}
    old = builder.compile(saver, schedule=schedule)
    old.batch([{}, {}], [THREAD, other])
    new = builder.compile(saver, schedule=schedule, version=1, migrations={1: lambda s: s | {"value": 1}})
    assert new.invoke(YES, THREAD) == old.invoke(YES, other) | {"value": 1}


def test_the_history_does_not_bring_back_what_an_edit_replaced(saver):
    graph = wired(">a >b b>b2 b2>b3", b=asks("b")).compile(saver, schedule="eager")
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": Overwrite(["clean"])})
    result = graph.invoke(YES, THREAD)
    assert result["log"] == ["clean", "b=yes", "b2", "b3"]
    [before_b3] = [each for each in graph.get_state_history(THREAD) if each.next == ("b3",)]
    assert graph.invoke(None, before_b3.config) == result


@both_schedules
def test_the_answer_to_a_budget_counts_after_an_edit(saver, schedule):
    budget = Budget(steps=2, on_spent="pause")
    graph = wired(">a a>a2 >b b>b2").compile(saver, schedule=schedule, budget=budget)
    [question] = graph.invoke({}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"value": 1})
    assert "__interrupt__" not in graph.invoke(Command(resume={question.id: 10}), THREAD)


@both_schedules
def test_an_answer_does_not_open_a_breakpoint_in_a_subgraph_beside_it(saver, schedule):
    ran = []
    inner = wired(">draft draft>pay", ran).compile(interrupt_before=["pay"])
    graph = wired(">inner >ask", inner=inner, ask=asks("ok?")).compile(saver, schedule=schedule)
    graph.invoke({}, THREAD)
    graph.invoke(YES, THREAD)
    assert (ran, graph.get_state(THREAD).next) == (["draft"], ("inner",))
    assert graph.invoke(None, THREAD)["log"] == ["ok?=yes", "draft", "pay"]


def test_nor_does_the_same_answer_again_after_its_run_was_cut_off(saver):
    builder = wired(">ask ask>cut >draft draft>pay", ask=asks("ok?"), cut=fails(KeyboardInterrupt()))
    graph = builder.compile(saver, schedule="eager", interrupt_before=["pay"])
    graph.invoke({}, THREAD)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(YES, THREAD)
    assert graph.invoke(YES, THREAD)["log"] == ["ok?=yes", "draft", "ok"]
    assert graph.get_state(THREAD).next == ("pay",)


def test_a_message_that_an_edit_removes_from_another_branch_stays_removed(saver):
    inner = side_by_side(MessagesState, ask=lambda _: {"messages": [("ai", interrupt("?"))]}).compile()
    said = [{"role": "ai", "content": text, "id": text} for text in ("kept", "removed")]
    graph = side_by_side(MessagesState, inner=inner, say=lambda _: {"messages": said})
    graph = graph.compile(saver, schedule="eager")
    graph.invoke({"messages": [("user", "hi")]}, THREAD)
    graph.update_state(THREAD, {"messages": [RemoveMessage(id="removed")]})
    assert [message.content for message in graph.invoke(YES, THREAD)["messages"]] == ["hi", "kept", "yes"]
