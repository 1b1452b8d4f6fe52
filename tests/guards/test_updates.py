import operator
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import pytest
from langchain_core.messages import AIMessage, HumanMessage
from pydantic import BaseModel
from support.mistakes import THREAD, chain, notes_of, warnings_of

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import RotondaWarning, StrictError
from rotonda.graph import END, START, MessagesState, StateGraph
from rotonda.managed import RemainingSteps
from rotonda.types import Command, Overwrite, RetryPolicy


class State(TypedDict):
    answer: str
    items: list
    log: Annotated[list, operator.add]
    total: Annotated[int, operator.add]


def warned(node, given, schema=State):
    graph = chain(schema, work=node).compile(InMemorySaver())
    return [str(warning.message) for warning in warnings_of(graph.invoke, given, THREAD)]


# Lists with no reducer


@pytest.mark.parametrize("said", [HumanMessage("hi"), {"role": "user", "content": "hi"}, ("user", "hi")])
def test_a_conversation_is_known_by_its_messages(said):
    [message] = warned(lambda state: {"items": [AIMessage("hello")]}, {"items": [said]})
    assert "lost its one message" in message
    assert ("add_messages" in message) == isinstance(said, HumanMessage)
    assert warned(lambda state: {"items": [HumanMessage("hi"), AIMessage("hello")]}, {"items": [said]}) == []


def test_trimming_a_conversation_or_overwriting_it_is_silent():
    given = {"items": [("user", "a"), ("ai", "b")]}
    assert warned(lambda state: {"items": state["items"][1:]}, given) == []
    assert warned(lambda state: {"items": Overwrite([])}, given) == []


def test_the_next_turns_input_that_replaces_a_conversation(snapshot):
    graph = chain(State, work=lambda state: {}).compile(InMemorySaver())
    graph.invoke({"items": [HumanMessage("a"), AIMessage("b")]}, THREAD)
    [warning] = warnings_of(lambda: graph.invoke({"items": [HumanMessage("c")]}, THREAD))
    assert warning.filename == __file__
    snapshot(warning.message)


def test_items_lost_from_another_list_are_only_noted():
    graph = chain(State, work=lambda state: {"items": [{"id": 2}, 9]}).compile(InMemorySaver())
    graph.invoke({"items": [{"id": 1}, {"id": 2}, 3]}, THREAD)
    assert notes_of(graph, "work") == [{"lost": {"items": 2}}]


@pytest.mark.parametrize("new", [sorted, lambda old: [*old, 4], lambda old: Overwrite([])])
def test_strict_accepts_a_list_that_loses_nothing_or_says_so(new):
    chain(State, work=lambda state: {"items": new(state["items"])}).compile(strict=True).invoke(
        {"items": [2, 1]}
    )


# Reducers


@pytest.mark.parametrize(
    "node",
    [
        lambda state: {**state, "answer": "a"},
        lambda state: {"log": state["log"]},
        lambda state: {"log": state["log"] + ["new"]},
        lambda state: {"log": [*state.get("log", []), "new"]},
        lambda state: Command(update=dict(state)),
    ],
)
def test_a_reducer_key_handed_its_old_value(node):
    [message] = warned(node, {"log": ["old"]})
    assert "old value of 'log'" in message


def test_a_sum_handed_back_with_the_whole_state(snapshot):
    snapshot(*warned(lambda state: {**state, "answer": "a"}, {"total": 5}))


def test_a_model_or_a_bare_list_handed_back():
    class Model(BaseModel):
        log: Annotated[list[dict], operator.add]

    assert len(warned(lambda state: state, {"log": [{"a": 1}]}, Model)) == 1
    assert len(warned(lambda state: state, ["old"], Annotated[list, operator.add])) == 1


def tick(state):
    return {"log": ["tick"], "total": 1}


@pytest.mark.parametrize(
    "node",
    [
        tick,
        lambda state: tick(state),
        lambda state: {"log": ["tick"], "answer": str(state["log"])},
        lambda state: {"log": [state["log"][-1]]},
        lambda state: {**state, "log": ["tick"], "total": 1},
    ],
)
def test_adding_the_same_thing_again_is_silent(node):
    assert warned(node, {"log": ["tick"], "total": 1}) == []


def test_a_reducer_that_ignores_what_it_has_is_silent():
    class Unique(MessagesState):
        tags: Annotated[list, lambda old, new: sorted({*old, *new})]
        best: Annotated[int, max]

    assert warned(lambda state: state, {"messages": ["hi"], "tags": ["a"], "best": 3}, Unique) == []


def test_a_subgraph_with_no_reducer_that_hands_a_shared_key_back(snapshot):
    class Plain(TypedDict):
        log: list

    inner = chain(Plain, tick=lambda state: {"log": [*state["log"], "inner"]}).compile()
    snapshot(*warned(inner, {"log": ["outer"]}))


def test_a_subgraph_that_shares_a_reducer_is_silent():
    inner = chain(State, tick=lambda state: {"log": ["outer"]}).compile()
    assert (
        warned(inner, {"log": ["outer"]})
        == warned(lambda state: inner.invoke(state), {"log": ["outer"]})
        == []
    )


def test_a_subgraph_that_is_not_given_the_key_is_silent():
    class Question(TypedDict):
        answer: str

    inner = StateGraph(State, input_schema=Question).add_node(tick).add_edge(START, "tick").compile()
    assert warned(inner, {"log": ["tick"], "total": 1}) == []


# Keys outside the schema


def test_an_update_key_that_is_not_in_the_schema(snapshot):
    snapshot(*warned(lambda state: {"anwser": "a"}, {}))
    assert len(warned(lambda state: [Command(update=[("anwser", "a")])], {})) == 1


def test_extra_keys_that_have_a_use_are_silent():
    class Private(State):
        scratch: str

    class Counted(TypedDict):
        answer: str
        left: RemainingSteps

    assert warned(chain(Private, a=lambda state: {"scratch": "s"}).compile(), {}) == []
    assert warned(lambda state: state, {}, Counted) == []
    routed = StateGraph(State).add_node("a", lambda state: {"next": END}).add_edge(START, "a")
    routed.add_conditional_edges("a", lambda state: state["next"]).compile().invoke({})


def test_a_named_tuple_is_no_list_of_updates():
    class Pair(NamedTuple):
        options: dict
        items: list

    assert warned(lambda state: Pair({"x": 1}, [1]), {"options": {}, "items": []}, Pair) == []


# Changes in place


def assign(state):
    state["answer"] = "lost"


def append(state):
    state["items"][0]["tags"].append("x")
    return {"answer": "a"}


def test_an_assignment_that_is_not_returned(snapshot):
    snapshot(*warned(assign, {}))


def test_a_change_inside_a_value_that_is_not_returned(snapshot):
    snapshot(*warned(append, {"items": [{"tags": []}]}))


def test_an_assignment_to_a_dataclass_state():
    @dataclass
    class Record:
        answer: str = ""

    assert len(warned(lambda state: setattr(state, "answer", "lost"), {}, Record)) == 1


@pytest.mark.parametrize("node", [assign, append])
def test_with_no_checkpointer_only_strict_looks_for_changes_in_place(node):
    builder = chain(State, work=node)
    assert warnings_of(builder.compile().invoke, {"items": [{"tags": []}]}) == []
    with pytest.raises(StrictError, match="did not return"):
        builder.compile(strict=True).invoke({"items": [{"tags": []}]})


def test_strict_refuses_a_router_that_changes_the_state(snapshot):
    def route(state):
        state["answer"] = "lost"
        return END

    graph = StateGraph(State).add_conditional_edges(START, route).compile(strict=True)
    with pytest.raises(StrictError) as raised:
        graph.invoke({})
    snapshot(raised.value)


@pytest.mark.parametrize("strict", [False, True])
def test_a_change_that_is_returned_or_made_by_a_reducer_is_silent(strict):
    class Chat(MessagesState):
        question: HumanMessage
        items: list

    def work(state):
        state["items"].append(2)
        state["scratch"] = "its own"
        return {"items": state["items"], "messages": [state["question"]]}

    graph = chain(Chat, work=work).compile(InMemorySaver(), strict=strict)
    assert graph.invoke({"question": HumanMessage("hi"), "items": [1]}, THREAD)["items"] == [1, 2]


# How mistakes are reported


def test_a_warning_comes_once_per_place_and_is_noted_every_time():
    graph = chain(State, a=lambda state: {"typo": 1}, b=lambda state: {"typo": 1}).compile(InMemorySaver())
    first, second = warnings_of(graph.invoke, {}, THREAD), warnings_of(graph.invoke, {}, THREAD)
    assert (len(first), second) == (2, [])
    assert notes_of(graph, "a") == [{"warnings": [str(first[0].message)]}] * 2


def test_a_change_inside_a_value_is_noted_once_the_node_is_known_for_it():
    graph = chain(State, work=append).compile(InMemorySaver())
    [warning] = warnings_of(graph.invoke, {"items": [{"tags": []}]}, THREAD)
    graph.invoke({}, THREAD)
    assert notes_of(graph, "work")[-1] == {"warnings": [str(warning.message)]}


def test_a_filter_that_makes_warnings_errors_does_so_every_time():
    graph = chain(State, work=lambda state: {"typo": 1}).compile()
    for _ in range(2):
        with pytest.raises(RotondaWarning):
            graph.invoke({})


@pytest.mark.parametrize("wrong", [append, lambda s: {"typo": 1}, lambda s: s, lambda s: {"items": []}])
def test_after_a_strict_error_the_thread_goes_on_with_the_mended_node(wrong):
    saver, given = InMemorySaver(), {"items": [{"tags": []}], "log": ["old"]}
    with pytest.raises(StrictError):
        chain(State, work=wrong).compile(saver, strict=True).invoke(given, THREAD)
    mended = chain(State, work=lambda state: {"answer": "right"}).compile(saver, strict=True)
    assert mended.get_state(THREAD).next == ("work",)
    assert mended.invoke(None, THREAD) == {
        "answer": "right",
        "items": [{"tags": []}],
        "log": ["old"],
        "total": 0,
    }


def test_a_strict_error_is_neither_retried_nor_handled():
    calls = []
    builder = chain(State, work=lambda state: calls.append("work") or {"typo": 1})
    builder.set_node_defaults(
        retry_policy=RetryPolicy(retry_on=Exception), error_handler=lambda state: calls.append("handler")
    )
    with pytest.raises(StrictError):
        builder.compile(strict=True).invoke({})
    assert calls == ["work"]


def test_a_strict_graph_makes_errors_of_its_subgraphs_warnings():
    inner = chain(State, work=lambda state: {"typo": 1}).compile()
    with pytest.raises(StrictError, match="typo"):
        chain(State, inner=inner).compile(strict=True).invoke({})


def test_strict_only_warns_of_what_just_the_code_suggests():
    graph = chain(State, work=lambda state: {"log": state["log"] + ["new"]}).compile(strict=True)
    assert len(warnings_of(graph.invoke, {"log": ["old"]})) == 1
    graph = chain(State, work=lambda state: {"log": state["log"] + [{}]}).compile(
        strict=True, check_types=False
    )
    with pytest.raises(StrictError, match="counted twice"):
        graph.invoke({"log": [{"old": 1}]})


@pytest.mark.parametrize(
    "give",
    [
        lambda graph, update: graph.invoke(update, THREAD),
        lambda graph, update: graph.invoke(Command(update=update), THREAD),
        lambda graph, update: graph.update_state(THREAD, update),
        lambda graph, update: graph.update_state(THREAD, update, as_node="work"),
        lambda graph, update: graph.update_state(THREAD, update, as_node="__input__"),
    ],
)
def test_an_unknown_key_in_an_input_or_an_edit(give):
    builder, saver = chain(State, work=lambda state: None), InMemorySaver()
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    before = graph.get_state(THREAD)
    with pytest.raises(StrictError, match="anwser"):
        give(builder.compile(saver, strict=True), {"anwser": "x"})
    assert graph.get_state(THREAD) == before
    [warning] = warnings_of(give, graph, {"anwser": "x"})
    assert "Did you mean 'answer'?" in str(warning.message)
    assert warning.filename == __file__


def test_a_key_that_only_the_first_router_reads_is_no_mistake():
    builder = StateGraph(State).add_conditional_edges(START, lambda state: state["way"])
    assert warnings_of(builder.compile(strict=True).invoke, {"way": END}) == []
