import operator
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field, ValidationError, model_validator
from support.graphs import THREAD, chain, side_by_side

from rotonda.graph import END
from rotonda.types import Command, interrupt


class Tally(BaseModel):
    word: str | None = None
    words: Annotated[list[str], operator.add] = []
    low: int = Field(0, alias="from")
    high: int = 10

    @model_validator(mode="after")
    def in_order(self):
        assert self.low <= self.high
        return self


def add(state):
    return {"words": [state.word]}


@pytest.mark.parametrize("is_routed", [False, True])
def test_a_nodes_invalid_update_is_not_stored(saver, call, is_routed):
    builder = chain(Tally, add=add)
    graph = (builder.add_conditional_edges("add", lambda _: END) if is_routed else builder).compile(saver)
    with pytest.raises(ValidationError) as raised:
        call.invoke(graph, {"word": None}, THREAD)
    assert "The update of 'add' gave 'words' a value that Tally refuses." in raised.value.__notes__
    state = graph.get_state(THREAD)
    assert (state.values["words"], state.next) == ([], ("add",))
    assert call.invoke(graph, {"word": "fine"}, THREAD)["words"] == ["fine"]


def test_only_the_invalid_sibling_runs_again(saver):
    good, words = [], [None, "mended"]
    graph = side_by_side(
        Tally, bad=lambda _: {"words": [words.pop(0)]}, good=lambda _: good.append(1) or {"high": 20}
    ).compile(saver)
    with pytest.raises(ValidationError):
        graph.invoke({}, THREAD)
    assert (graph.invoke(None, THREAD), good) == ({"words": ["mended"], "high": 20}, [1])


def test_new_input_drops_an_invalid_update_that_waited_beside_a_pause(saver):
    def ask(state):
        return None if state.word else interrupt("?")

    graph = side_by_side(Tally, add=add, ask=ask, keep=lambda s: None if s.word else {"high": 20}).compile(
        saver
    )
    graph.invoke({}, THREAD)
    assert graph.invoke({"word": "fine"}, THREAD) == {"word": "fine", "words": ["fine"], "high": 20}


@pytest.mark.parametrize("update", [{"words": [None]}, {"from": "x"}, {"low": 11}])
@pytest.mark.parametrize(
    "give",
    [
        lambda graph, update: graph.invoke(update, THREAD),
        lambda graph, update: graph.invoke(Command(update=update), THREAD),
        lambda graph, update: graph.invoke(Command(update=update, resume="no"), THREAD),
        lambda graph, update: graph.update_state(THREAD, update),
        lambda graph, update: graph.update_state(THREAD, update, as_node="ask"),
        lambda graph, update: graph.update_state(THREAD, update, as_node="__input__"),
    ],
)
def test_a_callers_invalid_value_changes_nothing(saver, give, update):
    graph = chain(Tally, ask=lambda _: {"words": [interrupt("?")]}).compile(saver)
    graph.invoke({}, THREAD)
    before = graph.get_state(THREAD)
    with pytest.raises(ValidationError):
        give(graph, update)
    assert (graph.get_state(THREAD), saver.thread("t-1").status) == (before, "interrupted")
    assert graph.invoke(Command(resume="yes"), THREAD)["words"] == ["yes"]


def test_a_required_key_may_come_later(saver):
    class Question(BaseModel):
        text: str

    class Both(Question):
        answer: str

    def reply(state: Question):
        return {"answer": state.text}

    assert chain(Both, reply=reply).compile(saver).invoke({"text": "hi"}, THREAD)["answer"] == "hi"


@pytest.mark.parametrize("is_routed", [False, True])
def test_an_answer_that_the_outer_model_refuses_can_be_given_again(saver, call, is_routed):
    class Inner(TypedDict):
        high: int
        words: Annotated[list[str], operator.add]

    inner = chain(
        Inner, draft=lambda _: {"high": "soon"}, ask=lambda _: {"high": interrupt("?"), "words": ["b"]}
    )
    inner = inner.add_conditional_edges("ask", lambda _: END) if is_routed else inner
    graph = chain(Tally, inner=inner.compile()).compile(saver)
    call.invoke(graph, {"words": ["a"]}, THREAD)
    with pytest.raises(ValidationError):
        call.invoke(graph, Command(resume="many"), THREAD)
    result = call.invoke(graph, Command(resume=20), THREAD)
    assert (result["high"], result["words"]) == (20, ["a", "b"])


def test_a_subgraphs_result_is_checked_as_the_outer_reducer_keeps_it(saver):
    class Window(BaseModel):
        words: Annotated[list[str], lambda old, new: [*old, *new][-2:], Field(max_length=2)] = []

    class Inner(TypedDict):
        words: Annotated[list[str], operator.add]

    inner = chain(Inner, say=lambda _: {"words": ["c"]}).compile()
    graph = chain(Window, inner=inner).compile(saver)
    assert graph.invoke({"words": ["a", "b"]}, THREAD) == {"words": ["b", "c"]}
