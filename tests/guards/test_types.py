import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NewType, Protocol

import pytest
from pydantic import BaseModel
from support.mistakes import THREAD, chain
from typing_extensions import NotRequired, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import StateTypeError
from rotonda.graph import MessagesState
from rotonda.types import Command, Overwrite, Secret, interrupt


class Line(TypedDict):
    cents: int
    memo: NotRequired[str]


class Tree(TypedDict):
    children: "list[Tree]"


class Client(Protocol):
    def call(self): ...


def add_one(old: list[int], new: int):
    return [*old, new]


class State(MessagesState):
    count: int
    lines: Annotated[list[Line], operator.add]
    marks: Annotated[list[int], add_one]
    token: Annotated[dict[str, str], Secret]


def checked(update, schema=State, **options):
    return chain(schema, work=lambda state: update).compile(check_types=True, **options)


def refusal(call, *args):
    with pytest.raises(StateTypeError) as raised:
        call(*args)
    return str(raised.value)


@pytest.mark.parametrize(
    ("hint", "right", "wrong"),
    [
        (float, 1, "1"),
        (str | None, None, 1),
        (Literal["a", 1], "a", 1.0),
        (NewType("Id", str), "a", 1),
        (list[int], [1], (1,)),
        (Sequence[int], (1,), ["1"]),
        (set[str], {"a"}, {1}),
        (tuple[int, str], (1, "a"), (1, "a", 2)),
        (tuple[int, ...], (1, 2), (1, "a")),
        (Mapping[str, Any], {"a": None}, {1: None}),
        (list[int] | list[str], ["a"], [1, "a"]),
        (Line, {"cents": 1}, {"memo": "m"}),
        (Tree, {"children": [{"children": []}]}, {"children": [{"children": [1]}]}),
        (Callable[[], int], int, 1),
        (list[Client], [object()], None),
    ],
)
def test_a_value_is_held_to_its_type(hint, right, wrong):
    graph = checked({}, TypedDict("Schema", {"key": hint}))
    assert graph.invoke({"key": right}) == {"key": right}
    assert "wrong type for 'key'" in refusal(graph.invoke, {"key": wrong})


def test_a_wrong_input_is_refused_before_the_thread_takes_it(snapshot):
    graph = checked({}, checkpointer=InMemorySaver())
    snapshot(refusal(graph.invoke, {"count": "3"}, THREAD))
    assert list(graph.get_state_history(THREAD)) == []


def test_a_wrong_update_names_the_node_and_the_part(snapshot):
    snapshot(refusal(checked({"lines": [{"cents": 1}, {"cents": 2.5}]}).invoke, {}))


def test_a_secret_value_is_not_shown(snapshot):
    snapshot(refusal(checked({"token": {"hunter2": b"hunter2"}}).invoke, {}))
    assert "hunter2" not in refusal(checked({"token": "hunter2"}).invoke, {})
    assert "hunter2" not in refusal(checked({"count": {"token": "hunter2"}}).invoke, {})


def test_an_update_to_a_reducer_has_the_type_that_the_reducer_takes():
    assert checked({"marks": 1, "messages": "hi"}).invoke({})["marks"] == [1]
    assert checked({"marks": Overwrite([2])}).invoke({})["marks"] == [2]
    refusal(checked({"marks": [1]}).invoke, {})
    refusal(checked({"marks": Overwrite(2)}).invoke, {})


def test_edits_and_commands_are_checked_and_the_pause_stays():
    builder = chain(State, ask=lambda state: {"count": interrupt("?")})
    graph = builder.compile(InMemorySaver(), check_types=True)
    graph.invoke({}, THREAD)
    refusal(graph.update_state, THREAD, {"count": "1"})
    refusal(graph.invoke, Command(resume=1, update={"count": "1"}), THREAD)
    assert graph.invoke(Command(resume=2), THREAD)["count"] == 2


def test_it_is_off_by_default_and_on_under_strict():
    builder = chain(State, work=lambda state: {"count": "1"})
    assert builder.compile().invoke({}) == builder.compile(strict=True, check_types=False).invoke({})
    refusal(builder.compile(strict=True).invoke, {})


def test_a_model_keeps_its_own_rules():
    class Model(BaseModel):
        count: int

    assert checked({}, Model).invoke({"count": "3"}) == {"count": "3"}
