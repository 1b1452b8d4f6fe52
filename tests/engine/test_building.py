from __future__ import annotations

import dataclasses
import enum
import operator
from typing import Annotated

import pytest
from pydantic import BaseModel
from support.graphs import THREAD, State, chain, logs
from typing_extensions import NotRequired, Required, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import RotondaWarning
from rotonda.graph import END, START, StateGraph
from rotonda.prebuilt import ToolNode, create_react_agent


class Base(TypedDict, total=False):
    años: Required[Annotated[list[int], operator.add]]


class Child(Base):
    total: Annotated[NotRequired[int], operator.add]
    best: NotRequired[Annotated[int, max]]


@dataclasses.dataclass
class Ledger:
    balance: Annotated[int, operator.add] = 100
    note: str = ""


class Account(BaseModel):
    balance: Annotated[int, operator.add] = 100
    note: str = ""


def test_reducers_are_found_through_strings_wrappers_and_inheritance():
    graph = chain(Child, revisión=lambda state: {"años": [2], "total": 5, "best": 1}).compile()
    assert graph.invoke({"años": [1], "total": 1, "best": 3}) == {"años": [1, 2], "total": 6, "best": 3}


def test_a_string_annotation_may_name_a_local_reducer():
    def joined(old, new):
        return f"{old}/{new}"

    class Path(TypedDict):
        path: Annotated[str, joined]

    assert chain(Path, a=lambda state: {"path": "b"}).compile().invoke({"path": "a"}) == {"path": "/a/b"}


@pytest.mark.parametrize("schema", [Ledger, Account])
def test_a_reducer_key_starts_from_its_default_once(schema):
    graph = chain(schema, spend=lambda state: {"balance": -30, "note": type(state).__name__}).compile()
    assert graph.invoke({}) == graph.invoke(schema()) == {"balance": 70, "note": schema.__name__}


def test_state_can_be_a_bare_type():
    graph = chain(Annotated[list, operator.add], a=lambda items: [len(items)]).compile()
    assert graph.invoke(["x"]) == ["x", 1]


def test_nodes_can_be_named_by_a_string_enum():
    class Name(str, enum.Enum):
        FIRST = "first"
        SECOND = "second"

    builder = StateGraph(State).add_node(Name.FIRST, logs(1)).add_node(Name.SECOND, logs(2))
    graph = builder.set_entry_point(Name.FIRST).add_conditional_edges(Name.FIRST, lambda _: Name.SECOND)
    assert graph.compile(InMemorySaver()).invoke({}, THREAD) == {"log": [1, 2]}


def test_checkpoint_is_another_spelling_of_checkpointer():
    graph = chain(a=logs("a")).compile(checkpoint=InMemorySaver())
    graph.invoke({}, THREAD)
    assert graph.get_state(THREAD).values == {"log": ["a"]}


def test_changing_a_builder_warns_and_leaves_the_compiled_graph_alone():
    builder = chain(a=logs("a"))
    graph = builder.compile()
    with pytest.warns(RotondaWarning, match="already been compiled") as caught:
        builder.add_node("b", logs("b")).add_edge("a", "b")
    assert caught[0].filename == __file__
    assert graph.invoke({}) == {"log": ["a"]}
    assert builder.compile().invoke({}) == {"log": ["a", "b"]}


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda b: b.add_edge("review", "reveiw").compile(), "unknown node `reveiw`.*Did you mean 'review'"),
        (lambda b: b.add_edge("nobody", END).compile(), "unknown node 'nobody'.*add_node"),
        (lambda b: b.add_conditional_edges("review", len, {1: "pay"}).compile(), "unknown node `pay`"),
        (lambda b: b.add_edge(["review", "pay"], END), "add_node `pay` first"),
        (lambda b: b.add_edge("review", ["a", "b"]), "once for each"),
        (lambda b: b.add_edge("review", START), "START cannot be an end"),
        (lambda b: b.add_node("review", len), "`review` already present"),
        (lambda b: b.add_node(END, len), "reserved"),
        (lambda b: b.add_node("a:b", len), "reserved character"),
        (lambda b: b.compile(interrupt_before=["pay"]), "`pay` not found"),
        (lambda b: StateGraph(State).add_node("review", len).compile(), r"add_edge\(START, 'review'\)"),
    ],
)
def test_a_mistake_in_the_structure_is_named_with_its_remedy(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake(chain(review=logs("review")))


def test_a_node_can_be_called_by_itself():
    builder = chain(a=lambda state, config: {"value": config["configurable"]["x"]})
    config = {"configurable": {"x": 3}}
    assert builder.nodes["a"].runnable.invoke({}, config) == {"value": 3}
    assert builder.compile().nodes["a"].invoke({}, config) == {"value": 3}


def test_graphs_that_call_each_other_have_a_finite_list_of_subgraphs():
    ping = chain(to_pong=lambda state: pong.invoke(state)).compile()
    pong = chain(to_ping=lambda state: ping.invoke(state)).compile()
    assert [name for name, _ in ping.get_subgraphs(recurse=True)] == ["to_pong", "to_pong|to_ping"]


@pytest.mark.parametrize("name", ["", " "])
def test_a_node_needs_a_name(name):
    with pytest.raises(ValueError, match="needs a name"):
        StateGraph(State).add_node(name, logs("a"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda b: StateGraph(State, input_shema=State), "'input_shema'. Did you mean 'input_schema'"),
        (lambda b: b.add_node("a", logs("a"), retry_polcy=None), "Did you mean 'retry_policy'"),
        (lambda b: b.add_conditional_edges(START, logs("a"), pathmap={}), "'pathmap'"),
        (lambda b: b.set_node_defaults(time_out=1), "'time_out'"),
        (lambda b: b.compile(interupt_before=["a"]), "'interupt_before'"),
        (lambda b: create_react_agent(None, [], interupt_before=["tools"]), "mean 'interrupt_before'"),
        (lambda b: ToolNode([], handle_tool_error=True), "'handle_tool_error'"),
    ],
)
def test_a_misspelt_argument_is_refused(call, message):
    with pytest.raises(TypeError, match=message):
        call(StateGraph(State))
