"""Threads that were saved as files are tests."""

import datetime
import json
import operator
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.histories import on

from rotonda._codec import encode, from_readable, to_readable
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import START, MessagesState, StateGraph
from rotonda.testing import assert_replays, save_thread, scripted_model
from rotonda.types import Command, Secret, interrupt


@dataclass
class Claim:
    amount: Decimal
    day: datetime.date
    iban: str


class State(MessagesState):
    claim: Claim
    iban: Annotated[str, Secret]
    log: Annotated[list, operator.add]


def desk(model, limit=5, read=int, saver=None):
    def review(state):
        reply = model.invoke([*state["messages"], f"Rate {state['claim'].amount} to {state['iban']}"])
        return {"messages": [reply], "log": ["risky" if read(reply.content) > limit else "fine"]}

    inner = StateGraph(State).add_node(review).add_edge(START, "review").compile()
    builder = StateGraph(State).add_node("check", inner).add_edge(START, "check").add_edge("check", "decide")
    builder.add_node("decide", lambda state: {"log": [interrupt({"to": state["iban"]})]})
    return builder.compile(saver, keep_requests=True)


CLAIM = {
    "messages": "Hi",
    "claim": Claim(Decimal("12.50"), datetime.date(2025, 3, 1), "ES77"),
    "iban": "ES9121",
}
RUN = ["review", "decide"]


@pytest.fixture
def file(tmp_path):
    graph = desk(scripted_model("7"), saver=InMemorySaver())
    for each in (CLAIM, Command(resume="yes")):
        graph.invoke(each, on("t"))
    save_thread(graph, "t", file := tmp_path / "threads" / "t.json")
    return file


def test_a_file_is_readable_masked_and_replays(file):
    text = file.read_text("utf-8")
    assert '"12.50"' in text and '"risky"' in text and "ES9121" not in text and "ES77" not in text
    assert_replays(desk(scripted_model()), file.parent, run=RUN)
    with pytest.raises(
        AssertionError, match=r'(?s)t\.json.*check\|review.*log\.0 was "risky", and is "fine"'
    ):
        assert_replays(desk(scripted_model(), limit=8), file.parent, run=RUN)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_that_was_corrected_by_hand_asks_for_the_fix(file, encoding):
    whole = json.loads(file.read_text("utf-8"))
    [place] = [
        at for at, step in enumerate(whole["steps"]) if step.get("tasks", [{}])[0].get("node") == "review"
    ]
    whole["steps"][place]["changed"]["log"] = ["fine"]
    del whole["steps"][place + 1 :]
    file.write_text(json.dumps(whole, indent=1), encoding, newline="\r\n")
    with pytest.raises(AssertionError, match="differs"):
        assert_replays(desk(scripted_model()), file, run=RUN)
    assert_replays(desk(scripted_model(), limit=8), file, run=RUN)


def test_a_failure_must_be_mended_with_the_reply_that_caused_it(tmp_path):
    graph = desk(scripted_model("7.5"), saver=InMemorySaver())
    with pytest.raises(ValueError, match="invalid literal"):
        graph.invoke(CLAIM, on("t"))
    save_thread(graph, "t", tmp_path / "t.json")
    with pytest.raises(AssertionError, match="ValueError: invalid literal"):
        assert_replays(desk(scripted_model()), tmp_path, run=RUN)
    assert_replays(desk(scripted_model(), read=float), tmp_path, run=RUN)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda text: text[:200], "is not JSON"),
        (lambda text: "[]", "not a thread file"),
        (lambda text: text.replace('"source"', '"sauce"'), "a part missing"),
        (lambda text: text.replace(":Claim", ":Gone"), "Gone"),
        (lambda text: text.replace('_file": 1', '_file": 2'), "newer"),
    ],
)
def test_a_bad_file_is_named(file, spoil, message):
    file.write_text(spoil(file.read_text("utf-8")), "utf-8")
    with pytest.raises(ValueError, match=rf"t\.json.*{message}"):
        assert_replays(desk(scripted_model()), file)


def test_a_test_of_nothing_fails(tmp_path):
    with pytest.raises(FileNotFoundError, match="rotonda save"):
        assert_replays(desk(scripted_model()), tmp_path)
    graph = desk(scripted_model("7"), saver=InMemorySaver())
    graph.invoke(CLAIM, on("t"))
    save_thread(graph, "t", tmp_path / "t.json")
    with pytest.raises(AssertionError, match="Nothing was tested"):
        assert_replays(graph, tmp_path, run=["decide"])


_KEYS = st.text(max_size=3) | st.sampled_from(["$class", "$bytes"]) | st.integers()
_LEAVES = st.one_of(
    *(st.none(), st.integers(), st.floats(allow_nan=False), st.text(), st.binary()),
    *(st.datetimes(), st.decimals(), st.uuids(), st.builds(Claim, st.decimals(), st.dates(), st.text())),
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    st.recursive(
        _LEAVES, lambda each: st.lists(each) | st.tuples(each) | st.dictionaries(_KEYS, each), max_leaves=8
    )
)
def test_any_value_comes_back_from_its_readable_form(value):
    data = encode(value)
    assert from_readable(json.loads(json.dumps(to_readable(data), allow_nan=False))) == data


@pytest.mark.parametrize("kind", [list, tuple, set, frozenset])
def test_a_secret_collection_keeps_its_form(tmp_path, kind):
    class Keys(MessagesState):
        keys: Annotated[kind, Secret]

    def look(state):
        return {"messages": [type(state["keys"]).__name__]}

    graph = StateGraph(Keys).add_node(look).add_edge(START, "look").compile(InMemorySaver())
    graph.invoke({"keys": kind(["first-key", "second-key"])}, on("t"))
    save_thread(graph, "t", file := tmp_path / "t.json")
    assert "-key" not in file.read_text("utf-8")
    assert_replays(graph, file, run=["look"])
