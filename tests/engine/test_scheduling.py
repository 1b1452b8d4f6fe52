"""Who runs next, and in which order writes apply."""

import pytest
from support.graphs import THREAD, State, asks, chain, logs, side_by_side

from rotonda.errors import GraphRecursionError
from rotonda.graph import END, START, StateGraph
from rotonda.types import Send


def test_a_call_can_name_one_breakpoint_as_compile_can(saver):
    graph = chain(check=logs("checked"), pay=logs("paid"), repay=logs("repaid")).compile(saver)
    assert graph.invoke({}, THREAD, interrupt_before="repay") == {"log": ["checked", "paid"]}


def test_three_nodes_need_a_limit_of_four():
    graph = chain(a=logs(1), b=logs(2), c=logs(3)).compile()
    assert graph.invoke({}, {"recursion_limit": 4}) == {"log": [1, 2, 3]}
    with pytest.raises(GraphRecursionError, match="recursion_limit"):
        graph.invoke({}, {"recursion_limit": 3})


def test_writes_apply_by_node_name_and_then_in_the_order_sent(call):
    builder = StateGraph(State).add_node("a", lambda n: {"log": [n]})
    builder.add_node("c", logs("c")).add_node("b", logs("b"))
    builder.set_conditional_entry_point(lambda _: [Send("a", 2), "c", Send("a", 1), "b"])
    assert call.invoke(builder.compile(), {}) == {"log": ["b", "c", 2, 1]}


def test_a_join_waits_for_all_of_its_sources():
    builder = chain(a=logs("a"), b=logs("b")).add_node("both", logs("both")).add_edge(["a", "b"], "both")
    assert builder.compile().invoke({}) == {"log": ["a", "b", "both"]}


def test_a_deferred_node_runs_when_nothing_else_is_left():
    builder = chain(x=logs("x"), y=logs("y")).add_node("audit", logs("audit"), defer=True)
    assert builder.add_edge(START, "audit").compile().invoke({}) == {"log": ["x", "y", "audit"]}


def test_new_input_keeps_a_deferred_node_waiting(saver):
    builder = side_by_side(quick=logs("quick")).add_node("ask", asks("ok"))
    builder.add_node("audit", logs("audit"), defer=True)
    builder.add_conditional_edges("quick", lambda state: ["ask", "audit"] if state["value"] else END)
    graph = builder.compile(saver)
    graph.invoke({"value": True}, THREAD)
    assert graph.invoke({"value": False}, THREAD)["log"] == ["quick", "quick", "audit"]
