import asyncio
import traceback
from typing import TypedDict

import pytest
from support.mistakes import THREAD, chain

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import RotondaWarning
from rotonda.graph import START, StateGraph
from rotonda.types import Send


class State(TypedDict):
    topic: str
    draft: str


def key_error_of(builder):
    with pytest.raises(KeyError) as raised:
        builder.compile().invoke({"topic": "t"})
    return raised.value


def test_a_misspelt_key(snapshot):
    snapshot(key_error_of(chain(State, write=lambda state: {"draft": state["topci"]})))


def test_a_key_that_a_router_reads(snapshot):
    builder = chain(State, write=lambda state: {})
    snapshot(key_error_of(builder.add_conditional_edges("write", lambda state: state["draft"])))


def test_a_key_that_a_send_left_out(snapshot):
    builder = StateGraph(State).add_node("write", lambda state: {"draft": state["topic"]})
    snapshot(key_error_of(builder.add_conditional_edges(START, lambda state: Send("write", {"n": 1}))))


def test_a_key_outside_the_nodes_own_schema(snapshot):
    class Narrow(TypedDict):
        draft: str

    def write(state: Narrow):
        return {"draft": state["topic"]}

    snapshot(key_error_of(chain(State, write=write)))


@pytest.mark.parametrize(("dropped", "is_named"), [("darft", True), ("colour", False)])
def test_a_similar_key_that_was_dropped_is_named_in_every_run(dropped, is_named):
    graph = chain(State, write=lambda state: {dropped: "d"}, send=lambda state: state["draft"]).compile()
    with pytest.warns(RotondaWarning), pytest.raises(KeyError) as first:
        graph.invoke({"topic": "t"})
    with pytest.raises(KeyError) as second:
        graph.invoke({"topic": "t"})
    assert (f"Node 'write' has returned the key {dropped!r}" in str(first.value)) == is_named
    assert str(second.value) == str(first.value)


def read(mapping, key):
    return mapping[key]


@pytest.mark.parametrize(
    "node", [lambda state: read(state, "draft"), lambda state: "{draft}".format(**state)]
)
def test_a_key_that_is_read_on_the_nodes_behalf(node):
    assert "Node 'write' read state['draft']" in str(key_error_of(chain(State, write=node)))


@pytest.mark.parametrize("node", [lambda state: read({}, "draft"), lambda state: {"a": state}["draft"]])
def test_a_key_error_from_another_dict_is_left_alone(node):
    assert str(key_error_of(chain(State, write=node))) == "'draft'"


def test_the_explanation_is_stored_with_the_failed_task():
    graph = chain(State, write=lambda state: state["draft"]).compile(InMemorySaver())
    with pytest.raises(KeyError):
        graph.invoke({}, THREAD)
    assert "state.get(" in str(graph.get_state(THREAD).tasks[0].error)


def helper():
    raise ValueError("boom")


def failing(state):
    helper()


@pytest.mark.parametrize("call", ["invoke", "ainvoke", "stream"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_traceback_has_the_users_frames_and_few_others(call, nested):
    graph = chain(State, failing=failing).compile()
    if nested:
        graph = chain(State, inner=graph).compile(InMemorySaver())
    with pytest.raises(ValueError, match="boom") as raised:
        result = getattr(graph, call)({}, THREAD)
        asyncio.run(result) if call == "ainvoke" else list(result)
    frames = traceback.extract_tb(raised.value.__traceback__)
    assert [frame.name for frame in frames[-2:]] == ["failing", "helper"]
    assert sum("rotonda" in frame.filename.split("/")[-3:] for frame in frames) <= 5
