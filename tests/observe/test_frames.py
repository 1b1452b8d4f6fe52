"""Where a task failed is kept with its record."""

import json
import runpy

import pytest
from support.histories import Essay, on

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import START, StateGraph
from rotonda.observe import trail


def failed(node, **options):
    graph = StateGraph(Essay).add_node("a", node, **options).add_edge(START, "a").compile(InMemorySaver())
    for given in ({}, None):
        with pytest.raises(ValueError):
            graph.invoke(given, on("t"))
    return trail(graph, "t").steps[-1].visits[0]


def parse(state, depth=0):
    return parse(state, depth - 1) if depth else json.loads("hunter2")


def test_only_the_users_last_frames_are_kept():
    here = (__file__, parse.__code__.co_firstlineno + 1, "parse")
    assert failed(parse).frames == (here,)
    assert failed(lambda state: parse(state, 20)).frames == (here,) * 5


def test_the_frames_stay_those_of_the_error_when_its_handler_fails_too():
    visit = failed(parse, error_handler=lambda state: int("x"))
    assert "JSONDecodeError" in visit.error
    assert [function for _, _, function in visit.frames] == ["parse"]


def test_an_installed_package_counts_only_if_the_node_is_in_it(tmp_path):
    (folder := tmp_path / "site-packages").mkdir()
    (folder / "client.py").write_text("def fetch(): raise ValueError")
    (folder / "app.py").write_text("def node(state): fetch()")
    node = runpy.run_path(str(folder / "app.py"), runpy.run_path(str(folder / "client.py")))["node"]
    assert failed(node).frames == ((str(folder / "app.py"), 1, "node"),)
    assert [file for file, _, _ in failed(lambda state: node(state)).frames] == [__file__]
