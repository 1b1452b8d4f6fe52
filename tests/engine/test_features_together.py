"""Features that each work alone, where they meet."""

import operator
import uuid
from datetime import timedelta
from typing import Annotated

import pytest
from langchain_core.messages import AIMessage, RemoveMessage
from support.graphs import THREAD, State, asks, chain, fails, logs, one_node, pending, side_by_side
from typing_extensions import TypedDict

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import LateAnswerError, NodeError, RotondaWarning, SerializationError
from rotonda.graph import END, StateGraph, add_messages
from rotonda.types import Command, Send

DAY = timedelta(days=1)


def test_a_handler_that_failed_is_given_the_nodes_error_again(saver):
    seen = []

    def handler(state, error: NodeError):
        seen.append(repr(error.error))
        if len(seen) == 1:
            raise ConnectionError("handler")

    graph = one_node(fails(ValueError("node")), error_handler=handler).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    graph.invoke(None, THREAD)
    assert seen == ["ValueError('node')"] * 2


def test_a_key_gets_the_result_of_its_run_whoever_finished_it(saver):
    graph, key = one_node(fails(ConnectionError())).compile(saver), uuid.uuid4()
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD, idempotency_key=key)
    graph.invoke(None, THREAD)
    graph.invoke({}, THREAD)
    assert graph.invoke({}, THREAD, idempotency_key=key) == {"log": ["ok"]}


def test_a_key_whose_unfinished_run_was_dropped_says_so(saver):
    graph = one_node(fails(ConnectionError())).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD, idempotency_key="first")
    graph.invoke({}, THREAD)
    with pytest.warns(RotondaWarning, match="'first'.*before 'work' finished"):
        graph.invoke({}, THREAD, idempotency_key="first")


@pytest.mark.parametrize("is_edited", [False, True])
def test_a_key_does_not_take_a_later_fork_for_its_own_run(saver, is_edited):
    calls = []
    graph = one_node(lambda state: calls.append(1) or {"value": len(calls)}).compile(saver)
    first = graph.invoke({}, THREAD, idempotency_key="order 7")
    before = next(state.config for state in graph.get_state_history(THREAD) if state.next == ("work",))
    assert graph.invoke(None, graph.update_state(before, {"log": ["x"]}) if is_edited else before) != first
    assert graph.invoke({}, THREAD, idempotency_key="order 7") == first


def test_a_repeated_answer_gets_the_same_result_while_another_question_waits(saver):
    graph = side_by_side(a=asks("a"), b=asks("b")).compile(saver)
    graph.invoke({}, THREAD)
    answer = Command(resume={pending(graph)["a"]: "yes"})
    first = graph.invoke(answer, THREAD, idempotency_key="answer")
    assert graph.invoke(answer, THREAD, idempotency_key="answer") == first


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_answer_that_cannot_be_stored_changes_nothing(saver, durability):
    graph = one_node(asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    before = graph.get_state(THREAD)
    with pytest.raises(SerializationError, match="answer"):
        graph.invoke(Command(resume=object(), update={"value": 1}), THREAD, durability=durability)
    assert graph.get_state(THREAD) == before
    assert [thread.status for thread in saver.threads()] == ["interrupted"]


def test_an_edit_does_not_move_a_deadline(saver, wait_hours):
    graph = one_node(asks("ok", deadline=DAY, default="expired")).compile(saver)
    graph.invoke({}, THREAD)
    for value in (1, 2):
        graph.update_state(THREAD, {"value": value})
    wait_hours(25)
    with pytest.raises(LateAnswerError):
        graph.invoke(Command(resume="yes"), THREAD)
    assert graph.wake_due() == {"t-1": {"value": 2, "log": ["ok=expired"]}}


def test_an_edit_restarts_a_subgraph_whose_deadline_then_wakes_it_to_ask_again(saver, wait_hours):
    graph = one_node(one_node(asks("ok", deadline=DAY, default="expired")).compile()).compile(saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"value": 1})
    wait_hours(25)
    assert "__interrupt__" in graph.wake_due()["t-1"]


def test_the_deadline_of_a_skipped_question_does_not_carry_a_thread_past_a_breakpoint(saver, wait_hours):
    builder = chain(approve=asks("ok", deadline=DAY, default="no"), pay=logs("paid"))
    graph = builder.compile(saver, interrupt_before=["pay"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node="approve")
    wait_hours(25)
    assert graph.wake_due() == {}


def test_a_database_made_anew_at_the_same_path_gets_the_graphs_shape(tmp_path):
    graph = one_node(logs("a")).compile()
    for _ in range(2):
        with SqliteSaver(tmp_path / "runs.db") as graph.checkpointer:
            graph.invoke({}, THREAD)
            ledger = graph.checkpointer._ledger
            assert ledger.backend.shape(next(ledger.read("t-1", "")).step.marks["shape"])
        (tmp_path / "runs.db").unlink()


@pytest.mark.parametrize(
    "value",
    [
        "host=db user=app password=hunter2",
        "https://api.example.com/v1?api_key=abc123",
        "Server=db;Pwd=hunter2;",
        "Basic YXBwOmh1bnRlcjI=",
        "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.c2ln",
    ],
)
def test_a_credential_under_an_innocent_name_is_not_stored(saver, value):
    graph = one_node(logs("a")).compile(saver)
    graph.invoke({}, {"configurable": {"thread_id": "t-1", "backend": value, "plan": "Basic subscription"}})
    assert graph.get_state(THREAD).metadata.keys() - {"source", "step", "parents"} == {"plan"}


@pytest.mark.parametrize(
    ("config", "options"),
    [({"max_concurrency": -1}, {}), ({}, {"version": "v3"}), ({}, {"busy_timeout": float("nan")})],
)
def test_a_bad_setting_is_refused_before_any_node_runs(call, config, options):
    calls = []
    with pytest.raises(ValueError, match=next(iter(config | options))):
        call.invoke(one_node(logs("a", calls)).compile(), {}, config, **options)
    assert calls == []


def test_a_call_can_name_one_breakpoint_as_compile_can(saver):
    graph = chain(check=logs("checked"), pay=logs("paid"), repay=logs("repaid")).compile(saver)
    assert graph.invoke({}, THREAD, interrupt_before="repay") == {"log": ["checked", "paid"]}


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
    class Work(TypedDict):
        log: Annotated[list, operator.iadd]

    router = fails(ConnectionError(), then=lambda state: END)
    graph = one_node(logs("a"), Work).add_conditional_edges("work", router).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD, durability="exit")
    assert graph.invoke(None, THREAD) == {"log": ["a"]}


def test_sends_that_share_a_subgraphs_lasting_state_are_warned_of(saver):
    builder = StateGraph(State).add_node("work", one_node(lambda state: None).compile(checkpointer=True))
    graph = builder.set_conditional_entry_point(lambda state: [Send("work", {})] * state["value"])
    graph = graph.compile(saver)
    graph.invoke({"value": 1}, THREAD)
    with pytest.warns(RotondaWarning, match="'work'.*checkpointer=True"):
        graph.invoke({"value": 2}, THREAD)
