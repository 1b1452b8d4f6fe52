import copy
import subprocess
import sys
from typing import Annotated, get_type_hints

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    AnyMessage,
    HumanMessage,
    RemoveMessage,
    ToolMessage,
)
from langgraph.graph.message import add_messages as peer_add_messages
from pydantic import TypeAdapter

from rotonda.graph.message import REMOVE_ALL_MESSAGES, MessagesState, add_messages, push_message

IDS = ["1", "2", "3", "4", ""]
ids, texts = st.sampled_from([*IDS, None]), st.sampled_from("abc")
kinds = st.sampled_from([HumanMessage, AIMessage, AIMessageChunk])
messages = st.one_of(
    texts,
    st.tuples(st.sampled_from(["user", "ai", "system"]), texts),
    st.fixed_dictionaries({"role": st.just("assistant"), "content": texts, "id": ids}),
    st.builds(lambda kind, text, id: kind(text, id=id), kinds, texts, ids),
)
removals = st.sampled_from(IDS).map(lambda id: RemoveMessage(id=id))

updates = st.one_of(
    messages,
    st.lists(messages | removals, max_size=5),
    st.builds(
        lambda before, after: [*before, RemoveMessage(id=REMOVE_ALL_MESSAGES), *after],
        st.lists(messages | removals, max_size=2),
        st.lists(messages, max_size=3),
    ),
)


def outcome(reducer, *arguments):
    try:
        merged = reducer(*copy.deepcopy(arguments))
    except ValueError as error:
        return str(error)[:50]
    assert all(message.id is not None for message in merged)
    return [(type(m), m.content, m.id if m.id in IDS else "new") for m in merged]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(messages, max_size=5) | messages, updates)
def test_merges_as_langgraph_does(left, right):
    assert outcome(add_messages, left, right) == outcome(peer_add_messages, left, right)


@pytest.mark.parametrize("update", [[], "new", AIMessage("edit", id="2"), RemoveMessage(id="2")])
def test_the_left_list_is_unchanged_and_its_messages_are_not_copied(update):
    first, second = HumanMessage("a", id="1"), AIMessage("b", id="2")
    left = [first, second]
    merged = add_messages(left, update)
    assert merged is not left and merged[0] is first
    assert left == [HumanMessage("a", id="1"), AIMessage("b", id="2")]


def test_a_removal_after_remove_all_never_enters_the_conversation():
    update = [RemoveMessage(id=REMOVE_ALL_MESSAGES), RemoveMessage(id="1"), HumanMessage("b", id="2")]
    assert add_messages([HumanMessage("a", id="1")], update) == [HumanMessage("b", id="2")]


def test_what_follows_remove_all_is_merged_by_id():
    update = [RemoveMessage(id=REMOVE_ALL_MESSAGES), AIMessage("a", id="1"), AIMessage("b", id="1")]
    assert add_messages([HumanMessage("old", id="1")], update) == [AIMessage("b", id="1")]


def test_the_openai_format_changes_only_the_content():
    usage = {"input_tokens": 1, "output_tokens": 1, "total_tokens": 2}
    blocks, extras = [{"type": "text", "text": "x"}], {"additional_kwargs": {"card": 1}, "name": "n"}
    given = [
        AIMessage(blocks, id="1", usage_metadata=usage, response_metadata={"model": "m"}, **extras),
        ToolMessage(blocks, id="2", tool_call_id="t", status="error", artifact=[1], **extras),
    ]
    expected = [message.model_copy(update={"content": "x"}) for message in given]
    assert add_messages([], given, format="langchain-openai") == expected


def test_a_failed_tool_result_in_anthropics_form_stays_a_failure():
    results = [{"type": "tool_result", "tool_use_id": n, "content": "", "is_error": n == "b"} for n in "ab"]
    replies = add_messages([], HumanMessage(results), format="langchain-openai")
    assert [reply.status for reply in replies] == ["success", "error"]


def anthropic_turn():
    call = {"type": "tool_use", "id": "t", "name": "find", "input": {"q": 1}}
    result = {"type": "tool_result", "tool_use_id": "t", "content": "found"}
    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AA=="}}
    return [AIMessage([{"type": "text", "text": "x"}, call], id="1"), HumanMessage([result, image], id="2")]


def test_the_openai_format_has_langgraphs_contents():
    ours, peers = (
        [m.model_dump(exclude={"id"}) for m in reducer(format="langchain-openai")([], anthropic_turn())]
        for reducer in (add_messages, peer_add_messages)
    )
    assert ours == peers


def test_the_openai_format_keeps_ids_so_that_a_repeated_message_is_not_doubled():
    reducer = add_messages(format="langchain-openai")
    once = reducer([], anthropic_turn())
    assert [message.id for message in once] == ["1", "2", "2-1"]
    assert reducer(once, once) == once


@pytest.mark.parametrize(
    ("call", "phrase"),
    [
        (lambda: add_messages([], None), "'right' is None"),
        (lambda: add_messages(None, []), "'left' is None"),
        (lambda: add_messages(format="xml"), "Unrecognized format='xml'"),
        (lambda: add_messages([], RemoveMessage(id="7")), "doesn't exist \\('7'\\)"),
    ],
)
def test_a_mistake_is_named(call, phrase):
    with pytest.raises(ValueError, match=phrase):
        call()


def test_push_message_needs_a_running_node():
    with pytest.raises(RuntimeError, match="push_message"):
        push_message(AIMessage("a", id="1"))


@pytest.mark.parametrize("count", [int, "int"])
def test_a_subclass_of_messages_state_has_real_hints_and_a_json_schema(count):
    class State(MessagesState):
        turns: count

    assert get_type_hints(State, {}, {}, include_extras=True) == {
        "messages": Annotated[list[AnyMessage], add_messages],
        "turns": int,
    }
    assert "ToolMessage" in TypeAdapter(State).json_schema()["$defs"]


def test_langchain_is_needed_only_on_first_use():
    program = """
import sys
sys.modules["langchain_core"] = None
from rotonda.graph.message import *
class State(MessagesState): turns: int
add_messages([], "hello")
"""
    error = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True).stderr
    assert "line 6" in error and "MissingExtraError" in error and "'langchain' extra" in error
