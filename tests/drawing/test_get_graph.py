"""`get_graph()` gives LangGraph's nodes and edges."""

from importlib import import_module
from typing import Literal, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rotonda.constants import END, START


class State(TypedDict):
    x: int


def work(state):
    return {}


def build(library, names, edges=(), routers=(), options=None, **compiled):
    """The first name is the entry. `options` holds `add_node` arguments by name."""
    builder = import_module(f"{library}.graph").StateGraph(State)
    for name in names:
        builder.add_node(name, **{"action": work, **(options or {}).get(name, {})})
    for source, target in [(START, names[0]), *edges]:
        builder.add_edge(source, target)
    for source, path_map in routers:
        builder.add_conditional_edges(source, work, path_map)
    return builder.compile(**compiled)


def assert_same(make, xray=False):
    ours, peers = (make(library).get_graph(xray=xray) for library in ("rotonda", "langgraph"))
    assert {id: (n.name, n.metadata) for id, n in ours.nodes.items()} == {
        id: (n.name, n.metadata) for id, n in peers.nodes.items()
    }
    assert list(map(tuple, ours.edges)) == list(map(tuple, peers.edges))


SHAPES = {
    "leaves": {"names": "abcd", "edges": ["ab", "ac", "cd"]},
    "an end beside another edge": {"names": "ab", "edges": ["ab", ("a", END)]},
    "unreachable nodes": {"names": "abc", "edges": ["bc"]},
    "a router with no path map": {"names": "abc", "routers": [("a", None)]},
    "a list as path map": {"names": "abc", "routers": [("a", ["b", "c", END])]},
    "labels": {"names": "abc", "routers": [("a", {True: "b", "again": "a", "x": "c", "y": "c", "no": END})]},
    "a router beside an edge": {"names": "ab", "edges": ["ab"], "routers": [("a", {"x": "b", "y": END})]},
    "a loop": {"names": "ab", "edges": ["ba"], "routers": [("a", ["b", END])]},
    "a loop with no way out": {"names": "ab", "edges": ["ab"], "routers": [("b", ["a"])]},
    "a join": {"names": "abcd", "edges": ["ab", "bc", (["a", "c"], "d")]},
    "a join that cannot fire": {"names": "abcd", "edges": ["ab", (["b", "c"], "d")]},
    "half a join": {"names": "abcd", "edges": ["ac", "cd", (["a", "b"], "d")]},
    "defer beside a leaf": {"names": "abcd", "edges": ["ab", "ac", "cd"], "options": {"d": {"defer": True}}},
    "destinations": {"names": "abc", "options": {"a": {"destinations": ("b", "c", END)}}},
    "labelled destinations": {"names": "ab", "options": {"a": {"destinations": {"b": "on", END: "off"}}}},
    "defer": {"names": "abcd", "edges": ["ab", "ad", "bc"], "options": {"d": {"defer": True}}},
    "an error handler": {"names": "ab", "edges": ["ab"], "options": {"a": {"error_handler": work}}},
    "breakpoints and metadata": {
        "names": "ab",
        "edges": ["ab"],
        "options": {"a": {"metadata": {"team": "ops"}}},
        "interrupt_before": ["b"],
        "interrupt_after": ["a", "b"],
    },
    "breakpoints everywhere": {"names": "ab", "edges": ["ab"], "interrupt_before": "*"},
}
pytestmark = pytest.mark.filterwarnings("ignore::rotonda.errors.RotondaWarning")


@pytest.mark.parametrize("shape", SHAPES)
def test_each_common_shape_is_drawn_as_langgraph_draws_it(shape):
    assert_same(lambda library: build(library, **SHAPES[shape]))


def test_literal_hints_give_the_targets_of_routers_and_commands():
    def make(library):
        def route(state) -> Literal["b", "__end__"]: ...

        def back(state) -> import_module(f"{library}.types").Command[Literal["a", "__end__"]]: ...

        builder = import_module(f"{library}.graph").StateGraph(State).add_node("a", work).add_node("b", back)
        return builder.add_edge(START, "a").add_conditional_edges("a", route).compile()

    assert_same(make)


@pytest.mark.parametrize("xray", [False, True, 1, 2])
@pytest.mark.parametrize("shape", ["leaves", "a loop", "a join", "labels"])
def test_xray_opens_nested_subgraphs_to_its_depth(shape, xray):
    def make(library):
        inner = build(library, **SHAPES[shape])
        middle = build(library, "mk", ["mk"], options={"m": {"action": inner}})
        return build(library, "asz", ["sz"], [("a", {"in": "s"})], {"s": {"action": middle}})

    assert_same(make, xray)


def test_a_graph_that_calls_itself_is_opened_once():
    graph = build("rotonda", "a", options={"a": {"action": lambda state: graph.invoke(state)}})
    assert list(graph.get_graph(xray=True).nodes) == [START, "a", END]


pairs = st.lists(st.sampled_from("abcdef"), min_size=2, max_size=2, unique=True).map(sorted)
routers = st.dictionaries(st.sampled_from("abcdef"), st.lists(st.sampled_from("abcdef"), max_size=2))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(pairs, max_size=8), routers)
def test_generated_graphs_are_drawn_as_langgraph_draws_them(edges, routers):
    # Where a router repeats a plain edge inside a loop, LangGraph shows either one.
    edges = [(source, target) for source, target in edges if target not in routers.get(source, ())]
    maps = [(source, {f"to {t}": t for t in [*targets, END]}) for source, targets in routers.items()]
    assert_same(lambda library: build(library, "abcdef", edges, maps))
