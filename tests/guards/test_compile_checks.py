import operator
import time
from dataclasses import FrozenInstanceError
from functools import partial
from typing import Annotated, Literal, TypedDict

import pytest
from support.mistakes import chain, source_at, warnings_of

from rotonda.errors import GraphCheckError
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, Send, interrupt, sleep


class State(TypedDict):
    summary: str
    log: Annotated[list, operator.add]


def idle(state):
    return {}


def graph_of(edges, **nodes):
    """`edges` is as in "^a ab b$": ^ is START and $ is END. A node that is not given does nothing."""
    builder = StateGraph(State)
    for name in sorted({*edges, *nodes} - {*"^$ "}):
        builder.add_node(name, nodes.get(name, idle))
    for edge in edges.split():
        builder.add_edge(*({"^": START, "$": END}.get(name, name) for name in edge))
    return builder


def codes(builder):
    return [finding.code for finding in builder.check()]


def warned_of(builder):
    return [finding.code for finding in builder.check() if finding.severity != "note"]


def pick(state) -> Literal["b", "c"]:
    return "b"


def test_an_unreachable_node_warns_at_the_line_that_added_it(snapshot):
    builder = graph_of("^a a$")
    builder.add_node("orphan", idle).add_edge("orphan", END)
    [warning] = warnings_of(builder.compile)
    assert source_at(warning.filename, warning.lineno).startswith('builder.add_node("orphan"')
    [finding] = builder.check()
    assert (finding.node, finding.file, finding.line) == ("orphan", __file__, warning.lineno)
    snapshot(finding)


def jump(state):
    return Command(goto="b")


def jump_with_a_late_import(state):
    from rotonda import types

    return types.Command(goto="b")


@pytest.mark.parametrize("node", [jump, jump_with_a_late_import, lambda state: jump(state)])
def test_a_node_that_a_command_may_reach_gets_no_warning(node):
    assert warned_of(graph_of("^a b$", a=node)) == []


def test_a_node_that_a_router_may_reach_is_not_reported():
    assert codes(graph_of("^a b$").add_conditional_edges("a", lambda state: "b")) == []
    assert warned_of(graph_of("^a b$").add_conditional_edges("a", lambda state: Send("b", {}), [END])) == []


def test_a_subgraph_may_hand_over_to_any_node():
    inner = graph_of("^a", a=lambda state: Command(goto="b", graph=Command.PARENT)).compile()
    assert warned_of(graph_of("^a b$", a=inner)) == []


def test_a_result_that_the_code_does_not_show_makes_it_a_note():
    handlers = {"any": jump}
    builder = graph_of("^a a$ b$", a=lambda state: handlers["any"](state))
    assert [finding.severity for finding in builder.check()] == ["note"]
    assert warnings_of(builder.compile) == []


def test_a_leaf_does_not_warn_and_strict_refuses_it(snapshot):
    builder = graph_of("^a")
    assert warnings_of(builder.compile) == []
    with pytest.raises(GraphCheckError) as refused:
        builder.compile(strict=True)
    assert refused.value.findings == builder.check() == builder.compile().check()
    snapshot(refused.value)


def test_a_cycle_with_no_exit(snapshot):
    [warning] = warnings_of(graph_of("^a ab bc cb").compile)
    snapshot(warning.message)


def test_a_way_to_end_beside_a_plain_edge_back_is_no_exit():
    assert codes(graph_of("^a ab ba b$")) == ["endless-cycle"]
    assert codes(graph_of("^a aa", a=lambda state: Command(goto=END))) == ["endless-cycle"]
    assert codes(graph_of("^a aa", a=lambda state: time.sleep(1))) == ["endless-cycle"]


def test_a_router_is_an_exit_only_if_a_choice_leads_out():
    assert codes(graph_of("^a ba ca").add_conditional_edges("a", pick)) == ["endless-cycle"]
    assert codes(graph_of("^a ba c$").add_conditional_edges("a", pick)) == []


def test_a_cycle_that_waits_or_is_capped_is_fine():
    assert codes(graph_of("^a ab ba", b=lambda state: {"summary": interrupt("?")})) == []
    assert codes(graph_of("^a ab ba", b=lambda state: sleep(60))) == []
    assert graph_of("^a ab ba").compile(interrupt_before=["b"]).check() == []
    assert codes(graph_of("^a").add_node("b", idle, max_visits=2).add_edge("a", "b").add_edge("b", "a")) == []


def test_a_literal_label_with_no_target(snapshot):
    builder = graph_of("^a b$")
    builder.add_conditional_edges("a", pick, {"b": "b", "done": END})
    [warning] = warnings_of(builder.compile)
    assert "add_conditional_edges" in source_at(warning.filename, warning.lineno)
    snapshot(warning.message)


def test_a_join_of_choices_that_exclude_each_other(snapshot):
    builder = graph_of("^a bd c$ e$").add_conditional_edges("a", pick)
    builder.add_edge(["d", "c"], "e")
    [warning] = warnings_of(builder.compile)
    assert source_at(warning.filename, warning.lineno) == 'builder.add_edge(["d", "c"], "e")'
    snapshot(warning.message)


def test_a_join_whose_source_never_runs():
    assert codes(graph_of("^a b$ c$").add_edge(["a", "b"], "c")) == ["unreachable-node", "stuck-join"]


def test_a_join_can_fire_after_a_router_that_picks_several_or_runs_again():
    several = graph_of("^a d$", b=idle, c=idle).add_conditional_edges("a", lambda s: ["b", "c"], ["b", "c"])
    again = graph_of("^a ba d$", c=idle).add_conditional_edges("a", pick)
    assert codes(several.add_edge(["b", "c"], "d")) == codes(again.add_edge(["b", "c"], "d")) == []


def summarise(state):
    if state["log"]:
        return {"log": ["x"], "summary": "long" if len(state["log"]) > 1 else "short"}
    return {"summary": ", ".join(item for item in state["log"])}


async def summarise_async(state):
    return {**state, "summary": "s"}


def test_parallel_nodes_that_write_one_plain_key(snapshot):
    [warning] = warnings_of(graph_of("^a ^b a$ b$", a=summarise, b=summarise_async).compile)
    snapshot(warning.message)


def test_branches_that_meet_in_a_later_step():
    assert codes(graph_of("^a ^b ac bd c$ d$", c=summarise, d=summarise)) == ["parallel-writes"]
    assert codes(graph_of("^a ^b bd a$ d$", a=summarise, d=summarise)) == []


@pytest.mark.parametrize(
    "other",
    [
        lambda state: {"log": [state["summary"]]},
        lambda state: {"log": [{"summary": 1}]},
        lambda state: {"summary": "s"} if state["log"] else {},
        lambda state: {"summary" + state["suffix"]: 1},
    ],
)
def test_parallel_nodes_that_may_not_clash_are_not_reported(other):
    assert codes(graph_of("^a ^b a$ b$", a=summarise, b=other)) == []


def test_check_lists_what_compile_raises_for(snapshot):
    builder = graph_of("^a")
    builder.add_edge("a", "aa")
    [finding] = builder.check()
    assert source_at(finding.file, finding.line) == 'builder.add_edge("a", "aa")'
    with pytest.raises(ValueError, match="unknown node") as raised:
        builder.compile()
    assert raised.value.__notes__ == [f"Added at {finding.file}:{finding.line}"]
    assert codes(graph_of("a$")) == ["no-entry"]
    snapshot(finding)


def test_check_covers_subgraphs_and_leaves_the_builder_open():
    builder = chain(State, outer=graph_of("^a").compile())
    [finding] = builder.check()
    assert (finding.code, finding.node) == ("dead-end", "outer|a")
    builder.add_node("later", idle)
    with pytest.raises(FrozenInstanceError):
        finding.code = "other"


@pytest.mark.parametrize("hide", [lambda node: node, partial])
def test_only_declarations_fail_a_strict_graph(hide):
    clashing = graph_of("^a ^b a$ b$", a=hide(summarise), b=hide(summarise))
    warnings_of(lambda: clashing.compile(strict=True))
    assert not any(finding.fails(strict=True) for finding in clashing.check())
    with pytest.raises(GraphCheckError, match="destinations="):
        graph_of("^a b$", a=hide(jump)).compile(strict=True)
    declared = graph_of("b$").add_node("a", hide(jump), destinations=("b",)).add_edge(START, "a")
    assert declared.compile(strict=True).check() == []
