"""A call that is made again, with an idempotency key or with the same input."""

import uuid

import pytest
from langchain_core.messages import HumanMessage
from support.graphs import THREAD, asks, chain, fails, logs, one_node, pending, side_by_side

from rotonda.errors import RotondaWarning
from rotonda.graph import MessagesState
from rotonda.types import Command, interrupt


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


def test_an_idempotency_key_makes_a_retry_safe_in_every_state(saver):
    graph = chain(work=fails(ConnectionError()), ask=asks("ok")).compile(saver)

    def submit():
        return graph.invoke({"log": ["filed"]}, THREAD, idempotency_key="request-1")

    with pytest.raises(ConnectionError):
        submit()
    paused = submit()
    assert paused["log"] == ["filed", "ok"]
    assert submit() == paused
    for _ in range(2):
        done = graph.invoke(Command(resume="yes"), THREAD, idempotency_key="request-2")
        assert done == {"log": ["filed", "ok", "ok=yes"]}
    assert submit() == paused
    assert graph.get_state(THREAD).values == done


def test_after_ctrl_c_the_same_input_continues_and_other_input_warns(saver):
    graph = chain(a=logs("a"), b=fails(KeyboardInterrupt(), KeyboardInterrupt())).compile(saver)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            graph.invoke({"log": ["in"]}, THREAD)
    with pytest.warns(RotondaWarning, match="cut off before 'b'"):
        assert graph.invoke({"log": ["other"]}, THREAD) == {"log": ["in", "a", "other", "a", "ok"]}


def test_the_same_input_is_recognised_after_its_message_was_given_an_id(saver):
    graph = chain(MessagesState, a=fails(KeyboardInterrupt(), then=lambda _: None)).compile(saver)
    given = {"messages": [HumanMessage("hello")]}
    with pytest.raises(KeyboardInterrupt):
        graph.invoke(given, THREAD)
    assert len(graph.invoke(given, THREAD)["messages"]) == 1


def test_a_key_whose_run_is_paused_does_not_run_the_node_again(saver):
    calls = []
    graph = one_node(lambda _: calls.append(1) or interrupt("ok?")).compile(saver)
    first = graph.invoke({}, THREAD, idempotency_key="order 7")
    assert (graph.invoke({}, THREAD, idempotency_key="order 7"), calls) == (first, [1])


@pytest.mark.filterwarnings("ignore:The input has the key")
def test_a_key_outside_the_state_does_not_make_an_input_another_one(saver):
    graph = one_node(fails(KeyboardInterrupt())).compile(saver)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({"log": ["in"], "sent_at": 1}, THREAD)
    assert graph.invoke({"log": ["in"], "sent_at": 2}, THREAD) == {"log": ["in", "ok"]}


def test_a_repeated_stream_shows_what_has_finished_and_what_waits(saver):
    graph = side_by_side(a=logs("a"), b=asks("b")).compile(saver)
    result = graph.invoke({}, THREAD, idempotency_key="once")
    question = {"__interrupt__": tuple(result["__interrupt__"])}
    again = graph.stream({}, THREAD, idempotency_key="once", stream_mode=["values", "updates"])
    assert [*again] == [("values", {"log": ["a"], **question}), ("updates", question)]
