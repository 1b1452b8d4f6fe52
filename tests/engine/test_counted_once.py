"""Each write counts once, whatever changes a value in place, and through subgraphs."""

import operator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, NamedTuple, TypedDict

import msgspec
import pytest
from support.graphs import AT_ONCE, THREAD, asks, chain, fails, logs, one_node, side_by_side

from rotonda.graph import END, MessagesState
from rotonda.types import Command, interrupt


class Tupled(NamedTuple):
    items: list


class Structured(msgspec.Struct):
    items: list


@dataclass(slots=True)
class Slotted:
    items: list


def extend(basket, more):
    basket.items.extend(more.items)
    return basket


@pytest.mark.parametrize("kind", [Tupled, Structured, Slotted])
@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("then", ["routes", "router fails", "router is retried", "sibling pauses"])
def test_a_reducer_that_changes_a_record_in_place(saver, call, kind, durability, then):
    flaky = fails(*[ConnectionError()] * then.startswith("router"))

    def other(state):
        return {"basket": kind(["b" if then != "sibling pauses" else interrupt("which?")])}

    builder = side_by_side(TypedDict("State", {"basket": Annotated[kind | None, extend]}), b=other)
    policy = AT_ONCE if then == "router is retried" else None
    builder.add_node("a", lambda _: {"basket": kind(["a"])}, retry_policy=policy).set_entry_point("a")
    graph = builder.add_conditional_edges("a", lambda state: flaky(state) and END).compile(saver)
    with suppress(ConnectionError):
        call.invoke(graph, {"basket": kind(["in"])}, THREAD, durability=durability)
    onward = Command(resume="b") if then == "sibling pauses" else None
    assert call.invoke(graph, onward, THREAD, durability=durability)["basket"] == kind(["in", "a", "b"])
    assert graph.get_state(THREAD).values["basket"] == kind(["in", "a", "b"])


@pytest.mark.filterwarnings("ignore::rotonda.errors.RotondaWarning")
@pytest.mark.parametrize("kind", [Tupled, Structured, Slotted])
@pytest.mark.parametrize("policy", ["retry_policy", "error_handler"])
def test_the_next_attempt_starts_from_the_state_before_the_failed_one(saver, call, kind, policy):
    flaky = fails(ConnectionError())

    def node(state):
        state["value"].items.append("added")
        return flaky(state) and {"value": state["value"]}

    options = {policy: AT_ONCE if policy == "retry_policy" else node}
    graph = one_node(node, **options).compile(saver)
    assert call.invoke(graph, {"value": kind([])}, THREAD)["value"] == kind(["added"])


@pytest.mark.parametrize("checkpointer", [None, True, False])
@pytest.mark.parametrize("is_called", [False, True], ids=["as the node", "called"])
@pytest.mark.parametrize(
    ("kind", "reducer", "write", "wanted"),
    [
        (list, operator.add, ["x"], ["x"] * 8),
        (str, operator.add, "x", "x" * 8),
        (int, operator.add, 1, 8),
        (dict, lambda old, new: old | {k: old.get(k, 0) + n for k, n in new.items()}, {"x": 1}, {"x": 8}),
    ],
    ids=["list", "str", "int", "dict"],
)
def test_a_subgraph_hands_back_only_what_it_added(
    saver, call, checkpointer, is_called, kind, reducer, write, wanted
):
    State = TypedDict("State", {"total": Annotated[kind, reducer]})  # noqa: UP013
    inner = chain(State, add=lambda _: {"total": write}).compile(checkpointer)
    graph = one_node((lambda state: inner.invoke(state)) if is_called else inner, State).compile(saver)
    results = [call.invoke(graph, {"total": write}, THREAD) for _ in range(4)]
    assert results[-1] == {"total": wanted}


def test_subgraphs_side_by_side_each_add_their_own(saver, call):
    inner = {name: chain(work=logs(name), ask=asks(name)).compile() for name in "ab"}
    graph = side_by_side(**inner).compile(saver)
    pauses = call.invoke(graph, {"log": ["in"]}, THREAD)["__interrupt__"]
    answers = Command(resume={pause.id: 1 for pause in pauses})
    assert call.invoke(graph, answers, THREAD)["log"] == ["in", "a", "a=1", "b", "b=1"]


def test_a_subgraph_does_not_undo_the_message_that_its_sibling_replaced(call):
    def says(text, id):
        return lambda _: {"messages": [{"role": "ai", "content": text, "id": id}]}

    inner = chain(MessagesState, reply=says("reply", "2")).compile()
    graph = side_by_side(MessagesState, a=says("redacted", "1"), b=inner).compile()
    messages = call.invoke(graph, says("secret", "1")({}))["messages"]
    assert [message.content for message in messages] == ["redacted", "reply"]
