"""How a step's writes become its state."""

import operator
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from support.graphs import AT_ONCE, THREAD, State, asks, chain, fails, logs, one_node, side_by_side
from typing_extensions import TypedDict

from rotonda.channels import BinaryOperatorAggregate, EphemeralValue, LastValue
from rotonda.errors import InvalidUpdateError
from rotonda.graph import END, MessagesState, add_messages
from rotonda.types import Command, Overwrite, interrupt


class InPlace(TypedDict):
    log: Annotated[list, operator.iadd]


@pytest.mark.parametrize("last", [AIMessage("again", id="1"), RemoveMessage("1"), "plain"])
def test_many_writes_at_once_give_what_the_reducer_gives_one_by_one(last):
    class Work(TypedDict):
        messages: Annotated[list, add_messages]
        files: Annotated[dict, operator.or_]

    writes = [AIMessage("one", id="1"), [AIMessage("two", id="2")], last]
    nodes = {
        f"n{i}": lambda state, i=i: {"messages": writes[i], "files": {i: i, "last": i}} for i in range(3)
    }
    result = side_by_side(Work, **nodes).compile().invoke({})
    expected = add_messages(add_messages(writes[0], writes[1]), last)
    assert [m.content for m in result["messages"]] == [m.content for m in expected]
    assert result["files"] == {0: 0, 1: 1, 2: 2, "last": 2}


def test_a_reducer_that_works_in_place_counts_once_when_only_the_exit_is_stored(saver):
    router = fails(ConnectionError(), then=lambda state: END)
    graph = one_node(logs("a"), InPlace).add_conditional_edges("work", router).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD, durability="exit")
    assert graph.invoke(None, THREAD) == {"log": ["a"]}


def extend(old, new):
    for key, items in new.items():
        old.setdefault(key, []).extend(items)
    return old


class Tags(TypedDict):
    tags: Annotated[dict, extend]


def test_so_does_one_that_changes_what_its_value_holds(saver):
    router = fails(ConnectionError(), then=lambda state: END)
    builder = one_node(lambda _: {"tags": {"seen": ["a"]}}, Tags).add_conditional_edges("work", router)
    graph = builder.compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({"tags": {"seen": ["in"]}}, THREAD, durability="exit")
    assert graph.invoke(None, THREAD) == {"tags": {"seen": ["in", "a"]}}


@pytest.mark.parametrize("siblings", [{}, {"b": lambda _: {"tags": {"seen": ["b"]}}}])
def test_each_write_counts_once_with_a_reducer_that_works_in_place(siblings, call):
    builder = side_by_side(Tags, a=lambda _: {"tags": {"seen": ["a"]}}, **siblings)
    graph = builder.add_conditional_edges("a", lambda _: END).compile()
    assert call.invoke(graph, {"tags": {"seen": ["in"]}}) == {"tags": {"seen": ["in", "a", *siblings]}}


def test_two_writes_to_a_plain_key_name_both_nodes_and_leave_the_thread_usable(saver, call):
    updates = [{"value": 1}, {"value": 2}]
    graph = side_by_side(weather=lambda _: updates[0], news=lambda _: updates[1]).compile(saver)
    with pytest.raises(InvalidUpdateError, match=r"(?s)'value'.*'news' and 'weather'.*Annotated"):
        call.invoke(graph, {"value": 0}, THREAD)
    assert graph.get_state(THREAD).values["value"] == 0
    graph.update_state(THREAD, {"value": 3}, as_node="news")
    assert graph.invoke(None, THREAD)["value"] == 3


@pytest.mark.parametrize("message", ["hello", ("ai", "hello"), {"role": "ai", "content": "hello"}])
def test_a_message_has_one_id_in_the_update_the_router_and_the_state(message):
    routed = []
    builder = side_by_side(MessagesState, a=lambda _: {"messages": [message]}, b=lambda _: None)
    builder.add_conditional_edges("a", lambda state: routed.append(state["messages"][-1].id) or END)
    *events, (_, state) = builder.compile().stream({}, stream_mode=["updates", "values"])
    [[written]] = [event["a"]["messages"] for _, event in events if "a" in event]
    assert [dict(written)["id"]] == routed == [state["messages"][-1].id]


def test_overwrite_replaces_the_value_of_any_key():
    graph = one_node(lambda _: {"log": Overwrite(["new"])}).compile()
    assert graph.invoke({"log": ["old"]}) == {"log": ["new"]}
    assert one_node(lambda _: {"value": Overwrite(2)}).compile().invoke({"value": 1})["value"] == 2


def test_two_overwrites_of_a_key_in_one_step_are_refused():
    graph = side_by_side(a=lambda _: {"log": Overwrite(["a"])}, b=lambda _: {"log": Overwrite(["b"])})
    with pytest.raises(InvalidUpdateError, match=r"'log'.*only one Overwrite"):
        graph.compile().invoke({})


def test_a_retry_after_a_failed_route_counts_its_write_once():
    builder = one_node(logs("a"), InPlace, retry_policy=AT_ONCE)
    builder.add_conditional_edges("work", fails(ConnectionError(), then=lambda _: END))
    assert builder.compile().invoke({}) == {"log": ["a"]}


def test_showing_a_paused_step_does_not_change_the_state_that_the_question_saw():
    graph = side_by_side(InPlace, a=logs("a"), ask=asks("ok")).compile()
    shown = [event["log"].copy() for event in graph.stream({"log": ["in"]}, stream_mode="values")]
    assert shown == [["in"], ["in"], ["in", "a"]]


def test_the_first_write_is_not_changed_by_a_reducer_that_works_in_place():
    class Work(TypedDict):
        log: Annotated[list | None, operator.iadd]

    first = ["a"]
    graph = side_by_side(Work, a=lambda _: {"log": first}, b=logs("b")).compile()
    assert (graph.invoke({}), first) == ({"log": ["a", "b"]}, ["a"])


def test_each_write_counts_once_with_a_channel_that_works_in_place():
    class Log(BinaryOperatorAggregate):
        pass

    class Work(TypedDict):
        log: Annotated[list, Log(list, operator.iadd)]

    builder = side_by_side(Work, a=logs("a"), b=logs("b")).add_conditional_edges("a", lambda _: END)
    assert builder.compile().invoke({}) == {"log": ["a", "b"]}


def test_a_channel_is_told_when_the_run_finishes():
    class Draft(LastValue):
        def finish(self):
            return self.update([self.get() + ", final"])

    class Work(TypedDict):
        text: Annotated[str, Draft(str)]

    graph = chain(Work, a=lambda _: {"text": "a"}, b=lambda state: {"text": state["text"] + "b"})
    assert graph.compile().invoke({}) == {"text": "ab, final"}


def test_an_update_that_comes_with_an_answer_does_not_expire_an_ephemeral_key(saver):
    class Work(State):
        hint: Annotated[str, EphemeralValue]

    def ask(state):
        return {"log": [interrupt("ok?"), state.get("hint")]}

    graph = chain(Work, give=lambda _: {"hint": "x"}, ask=ask).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes", update={"value": 1}), THREAD)["log"] == ["yes", "x"]
