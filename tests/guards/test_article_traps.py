"""The mistakes that introductions to state graphs warn of, as a beginner makes them."""

import operator
import pickle
import traceback
from typing import Annotated, TypedDict

import pytest
from support.mistakes import chain, source_at, warnings_of

from rotonda.errors import StrictError


class Text(TypedDict):
    text: str
    steps: list[str]


def shout(state):
    return {"text": state["text"].upper(), "steps": ["shout"]}


def mirror(state):
    return {"text": state["text"][::-1], "steps": state["steps"] + ["mirror"]}


def test_a_list_that_only_seemed_to_accumulate_because_it_started_empty(snapshot):
    graph = chain(Text, shout=shout, mirror=mirror).compile(strict=True)
    assert graph.invoke({"text": "ab", "steps": []}) == {"text": "BA", "steps": ["shout", "mirror"]}
    with pytest.raises(StrictError) as raised:
        graph.invoke({"text": "ab", "steps": ["read"]})
    assert str(raised.value).startswith(f"{__file__}:{shout.__code__.co_firstlineno + 1}: ")
    snapshot(raised.value)


def test_a_key_that_the_typed_dict_promised_and_the_input_left_out(snapshot):
    graph = chain(Text, shout=lambda state: {"text": state["text"].upper()}, mirror=mirror).compile()
    with pytest.raises(KeyError) as raised:
        graph.invoke({"text": "ab"})
    error = raised.value
    assert (type(error), error.args) == (KeyError, ("steps",))
    assert str(error) in "".join(traceback.format_exception(error))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
    snapshot(error)


def test_a_conversation_with_no_reducer(snapshot):
    class Chat(TypedDict):
        messages: list

    def answer(state):
        return {"messages": ["fine"]}

    [warning] = warnings_of(chain(Chat, answer=answer).compile().invoke, {"messages": ["hi", "how are you?"]})
    assert source_at(warning.filename, warning.lineno) == 'return {"messages": ["fine"]}'
    snapshot(warning.message)


def test_the_whole_state_handed_back_to_a_reducer(snapshot):
    class Work(TypedDict):
        messages: Annotated[list, operator.add]
        attempts: int

    def act(state):
        state["attempts"] += 1
        return state

    [warning] = warnings_of(chain(Work, act=act).compile().invoke, {"messages": ["plan"], "attempts": 0})
    assert source_at(warning.filename, warning.lineno) == "return state"
    snapshot(warning.message)
