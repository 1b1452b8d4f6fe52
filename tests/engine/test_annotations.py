"""Annotations that name what only type checkers import. Python 3.14 allows them without quotes."""

import __future__

import sys
from types import ModuleType

import pytest

from rotonda.checkpoint.memory import InMemorySaver

HEADER = """
from typing import TYPE_CHECKING, Annotated, Literal, TypedDict
from rotonda.func import entrypoint, task
from rotonda.graph import StateGraph
from rotonda.types import Command

if TYPE_CHECKING:
    from decimal import Decimal
    from langchain_core.runnables import RunnableConfig
    from rotonda.runtime import Runtime
"""
UNQUOTED = pytest.param(0, marks=pytest.mark.skipif(sys.version_info < (3, 14), reason="needs Python 3.14"))


@pytest.fixture(params=[__future__.annotations.compiler_flag, UNQUOTED], ids=["as strings", "unquoted"])
def load(request, monkeypatch):
    def load(source):
        monkeypatch.setitem(sys.modules, "annotated", module := ModuleType("annotated"))
        exec(compile(HEADER + source, "annotated.py", "exec", request.param), vars(module))
        return module

    return load


GRAPH = """
def add(total: Decimal, more: Decimal) -> Decimal:
    return total + more

class State(TypedDict):
    total: Annotated[int, add]

def first(state: State, runtime: Runtime[Decimal]) -> Command[Literal["second"]]:
    return Command(update={"total": runtime.context}, goto="second")

class Second:
    def __call__(self, state: Decimal, config: RunnableConfig = None) -> dict[str, Decimal]:
        return {"total": config["configurable"]["more"]}

def route(state: Decimal, config: RunnableConfig) -> Literal["__end__"]:
    return "__end__"

builder = StateGraph(State).add_node(first).add_node("second", Second()).set_entry_point("first")
graph = builder.add_conditional_edges("second", route).compile(strict=True)
"""


def test_nodes_routers_and_reducers_keep_their_other_annotations(load):
    graph = load(GRAPH).graph
    assert graph.invoke({"total": 1}, {"configurable": {"more": 100}}, context=10) == {"total": 111}
    edges = {(edge.source, edge.target) for edge in graph.get_graph().edges}
    assert edges == {("__start__", "first"), ("first", "second"), ("second", "__end__")}


WORKFLOW = """
@task
def double(amount: Decimal, config: RunnableConfig) -> Decimal:
    return amount * config["configurable"]["times"]

def workflow(amount: Decimal, *, previous: Decimal = None) -> Decimal:
    return double(amount).result()
"""


def test_tasks_and_entrypoints(load):
    module = load(WORKFLOW)
    workflow = module.entrypoint(InMemorySaver())(module.workflow)
    assert workflow.invoke(21, {"configurable": {"thread_id": "t", "times": 2}}) == 42


def test_a_state_key_must_be_defined_since_it_may_name_a_reducer(load):
    with pytest.raises(NameError, match=r"State uses the name 'Decimal'.*not under TYPE_CHECKING"):
        load("class State(TypedDict):\n    total: Decimal\nStateGraph(State)")
