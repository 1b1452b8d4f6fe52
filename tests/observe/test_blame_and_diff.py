"""Who set a key, and what differs between two states."""

import json
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Any, TypedDict

import numpy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage
from pydantic import SecretStr
from support.histories import Essay, essay, nested, on

from rotonda._codec import decode, encode
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer
from rotonda.graph import START, StateGraph
from rotonda.observe import Change, blame, diff, to_json, trail
from rotonda.types import Command, Secret, interrupt


@dataclass
class Invoice:
    net: Decimal
    iban: str = ""


@pytest.fixture
def graph():
    graph = essay()
    graph.invoke({"topic": "owls"}, on("t"))
    return graph


def test_blame_names_the_last_writer_with_the_values(graph):
    found = blame(graph, "t", "draft")
    assert (found.node, found.step, found.previous, found.value) == ("write", 3, "owls v1", "owls v2")
    assert blame(graph, "t", "log").writes == (["grade"],)


def test_blame_goes_further_back(graph):
    second = blame(graph, "t", "draft")
    first = blame(graph, "t", "draft", before=second.checkpoint_id)
    assert first == blame(graph, "t", "draft", 2)
    assert (first.step, blame(graph, "t", "draft", before=first.checkpoint_id)) == (1, None)


def test_blame_tells_input_and_updates_from_nodes(graph):
    assert blame(graph, "t", "topic").how == "input"
    graph.invoke(Command(resume="yes", update={"topic": "bats"}), on("t"))
    graph.update_state(on("t"), {"score": 9}, as_node="grade")
    assert [blame(graph, "t", key).how for key in ("topic", "score", "verdict")] == [
        "update",
        "update",
        "node",
    ]


def test_a_starting_value_is_nobodys(graph):
    assert blame(graph, "t", "log", 0) is None


def test_parallel_writers_are_all_named():
    builder = StateGraph(Essay)
    for name in "ab":
        builder.add_node(name, lambda state, name=name: {"log": [name]}).add_edge(START, name)
    graph = builder.compile(InMemorySaver())
    graph.invoke({}, on("t"))
    assert blame(graph, "t", "log").nodes == ("a", "b")


@pytest.mark.filterwarnings("ignore::rotonda.errors.RotondaWarning")
def test_a_change_in_place_is_found_though_nothing_wrote_it():
    builder = StateGraph(Essay).add_node("sneak", lambda state: state["log"].append("x"))
    graph = builder.add_edge(START, "sneak").compile(InMemorySaver())
    graph.invoke({}, on("t"))
    found = blame(graph, "t", "log")
    assert (found.node, found.how) == ("sneak", "in place")


@pytest.mark.parametrize("keeps_state", [None, True])
def test_blame_looks_into_a_subgraph_and_past_what_it_only_handed_back(keeps_state):
    graph = nested(keeps_state=keeps_state)
    graph.invoke({"topic": "owls"}, on("t"))
    assert blame(graph, "t", "log").inner.value == ["write", "grade", "write", "grade"]
    graph.invoke(Command(resume="yes"), on("t"))
    assert [blame(graph, "t", key).node for key in ("topic", "draft", "log")] == [
        "prepare",
        "essay|write",
        "essay|grade",
    ]


def test_diff_is_by_default_of_the_last_step(graph):
    assert set(diff(graph, "t").changes) == {
        Change(("score",), "changed", 1, 2),
        Change(("log", 3), "added", None, "grade"),
    }


def test_diff_of_two_threads(graph):
    graph.invoke({"topic": "bats"}, on("u"))
    assert {change.path for change in diff(graph, "t", "u").changes} == {("topic",), ("draft",)}
    assert diff(graph, "t", "u", old=0, new=0).changes == (Change(("topic",), "changed", "owls", "bats"),)


class Box(TypedDict):
    value: Any
    iban: Annotated[str, Secret]


def between(old, new, **saver):
    graph = StateGraph(Box).add_node("a", lambda state: {"value": new}).add_edge(START, "a")
    graph = graph.compile(InMemorySaver(**saver))
    graph.invoke({"value": old}, on("t"))
    return [(change.path[1:], change.kind, change.old, change.new) for change in diff(graph, "t").changes]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ([1, 2, 3], [1, 3], [((1,), "removed", 2, None)]),
        ([1, 3], [0, 1, 3], [((0,), "added", None, 0)]),
        ({"a": {"b": 1, "c": 2}}, {"a": {"c": 2, "b": 5}}, [(("a", "b"), "changed", 1, 5)]),
        (1, True, [((), "changed", 1, True)]),
        ([1], (1,), [((), "changed", [1], (1,))]),
        ([float("nan")], [float("nan")], []),
        (numpy.arange(3), numpy.arange(3), []),
        (Invoice(Decimal(1)), Invoice(Decimal(2)), [(("net",), "changed", Decimal(1), Decimal(2))]),
        (AIMessage("a", id="1"), AIMessage("b", id="1"), [(("content",), "changed", "a", "b")]),
        ({"iban": "ES91"}, {"iban": "DE89"}, [(("iban",), "changed", "********", "********")]),
    ],
)
def test_diff_finds_the_smallest_part(old, new, expected):
    assert between(old, new) == expected


def test_the_inside_of_a_pydantic_secret_is_never_shown():
    assert "ES91" not in str(to_json(between(SecretStr("ES91"), SecretStr("DE89"))))


def test_a_secret_field_is_hidden_in_an_object_whose_class_is_not_loaded():
    builder = StateGraph(Box).add_node("a", lambda state: interrupt([Invoice(Decimal(1), "ES91")]))
    graph = builder.add_edge(START, "a").compile(
        InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    )
    graph.invoke({}, on("t"))
    [pause] = trail(graph, "t").steps[-1].visits[0].pauses
    assert to_json(pause.question) == [{"net": "1", "iban": "********"}]


def test_an_object_looks_the_same_with_and_without_its_class():
    value = [Invoice(Decimal("1.50"))]
    unloaded = decode(encode(value), lenient=True, allowed=frozenset())
    assert to_json(value) == to_json(unloaded) == [{"$type": "Invoice", "net": "1.50", "iban": ""}]


_leaves = st.one_of(
    *(st.none(), st.integers(), st.floats(), st.binary(), st.decimals(allow_nan=False), st.datetimes()),
    *(st.text(st.characters(exclude_categories=())), st.uuids(), st.timedeltas()),
    st.just("$type"),
)
_values = st.recursive(
    _leaves,
    lambda inner: (
        st.lists(inner) | st.tuples(inner) | st.frozensets(_leaves) | st.dictionaries(_leaves, inner)
    ),
    max_leaves=8,
)


def test_a_number_that_javascript_would_round_is_labelled():
    assert to_json([2**53, 2**53 + 1]) == [2**53, {"$type": "int", "value": "9007199254740993"}]
    assert int(to_json(10**5000)["value"], 16) - 10**5000 == 0


@given(_values)
@settings(derandomize=True, max_examples=150, deadline=None)
def test_any_value_becomes_strict_json_and_no_entry_is_lost(value):
    shown = to_json(value)
    assert json.loads(json.dumps(shown, allow_nan=False, ensure_ascii=False).encode()) == shown
    if type(value) is dict:
        assert len(shown["items"] if "$type" in shown else shown) == len(value)
