import pytest
from pydantic import BaseModel, ValidationError
from support.graphs import THREAD, asks, chain, fails, logs, one_node, pending, side_by_side

from rotonda.errors import EmptyInputError, RotondaWarning, SerializationError, UnknownInterruptError
from rotonda.graph import END
from rotonda.types import Command, RetryPolicy, interrupt


def ask_twice(state):
    return {"log": [interrupt("amount?"), interrupt("account?")]}


@pytest.mark.parametrize("answer", [False, 0, "", {}, []])
def test_an_empty_value_is_an_answer(saver, call, answer):
    graph = one_node(lambda _: {"value": interrupt("ok?")}).compile(saver)
    call.invoke(graph, {}, THREAD)
    assert call.invoke(graph, Command(resume=answer), THREAD)["value"] == answer


def test_none_is_no_answer(saver):
    graph = chain(ask=asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    with pytest.raises(EmptyInputError, match="None is not an answer"):
        graph.invoke(Command(resume=None), THREAD)


def test_an_id_answers_its_own_question_once(saver):
    graph = chain(form=ask_twice).compile(saver)
    graph.invoke({}, THREAD)
    answer = Command(resume={pending(graph)["amount?"]: 120})
    graph.invoke(answer, THREAD)
    with pytest.raises(UnknownInterruptError):
        graph.invoke(answer, THREAD)
    assert [pause.value for pause in graph.invoke(None, THREAD)["__interrupt__"]] == ["account?"]
    assert graph.get_state(THREAD).next == ("form",)
    assert graph.invoke(Command(resume="A-1"), THREAD) == {"log": [120, "A-1"]}


def test_parallel_questions_are_answered_one_by_one(saver, call):
    graph = side_by_side(legal=asks("legal"), finance=asks("finance")).compile(saver)
    call.invoke(graph, {}, THREAD)
    with pytest.raises(RuntimeError, match="multiple pending interrupts"):
        call.invoke(graph, Command(resume="ok"), THREAD)
    call.invoke(graph, Command(resume={pending(graph)["legal"]: "ok"}), THREAD)
    assert list(pending(graph)) == [pause.value for pause in saver.thread("t-1").interrupts] == ["finance"]
    assert call.invoke(graph, Command(resume="no"), THREAD) == {"log": ["finance=no", "legal=ok"]}


def test_a_resume_needs_a_thread_that_waits(saver):
    graph = chain(a=logs("a")).compile(saver)
    with pytest.raises(UnknownInterruptError, match="'t-1' is unknown"):
        graph.invoke(Command(resume="yes"), THREAD)
    graph.invoke({}, THREAD)
    with pytest.raises(UnknownInterruptError, match="'t-1' has finished"):
        graph.invoke(Command(resume="yes"), THREAD)
    assert saver.thread("t-1").status == "done"


def test_an_answer_that_does_not_fit_consumes_nothing(saver):
    class Decision(BaseModel):
        amount: int

    def ask(state):
        return {"value": interrupt("?", response_schema=Decision).amount}

    builder = one_node(ask, retry_policy=RetryPolicy(retry_on=ValueError), error_handler=logs("handled"))
    graph = builder.compile(saver)
    graph.invoke({}, THREAD)
    asked = pending(graph)
    with pytest.raises(ValidationError):
        graph.invoke(Command(resume={"amount": "many"}, update={"log": ["note"]}), THREAD)
    assert (pending(graph), saver.thread("t-1").status) == (asked, "interrupted")
    assert graph.invoke(Command(resume={"amount": "7"}, update={"log": ["note"]}), THREAD) == {
        "value": 7,
        "log": ["note"],
    }


def test_a_new_answer_replaces_the_one_that_made_the_node_fail(saver):
    graph = one_node(lambda _: {"log": [int(interrupt("amount?")), interrupt("sure?")]}).compile(saver)
    graph.invoke({}, THREAD)
    with pytest.raises(ValueError, match="twelve"):
        graph.invoke(Command(resume="twelve"), THREAD)
    graph.invoke(Command(resume="12"), THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": [12, "yes"]}


def test_a_paused_thread_can_be_edited_and_then_answered(saver):
    graph = one_node(lambda state: {"log": [state["value"], interrupt("ok?")]}).compile(saver)
    graph.invoke({"value": "old"}, THREAD)
    graph.update_state(THREAD, {"value": "new"})
    assert graph.invoke(Command(resume="yes"), THREAD)["log"] == ["new", "yes"]


def test_answering_for_a_node_by_hand_keeps_its_finished_sibling(saver):
    builder = side_by_side(a=logs("a"), ask=asks("ok")).add_node("after_a", logs("after a"))
    graph = builder.add_edge("a", "after_a").compile(saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["by hand"]}, as_node="ask")
    assert graph.invoke(None, THREAD) == {"log": ["a", "by hand", "after a"]}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_an_answer_that_cannot_be_stored_changes_nothing(saver, durability):
    graph = one_node(asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    before = graph.get_state(THREAD)
    with pytest.raises(SerializationError, match="answer"):
        graph.invoke(Command(resume=object(), update={"value": 1}), THREAD, durability=durability)
    assert graph.get_state(THREAD) == before
    assert [thread.status for thread in saver.threads()] == ["interrupted"]


def test_an_answer_is_stored_before_the_node_acts_on_it(saver):
    def ask(state):
        interrupt("ok?")
        return {"log": [saver.thread("t-1").status, *pending(graph)]}

    graph = one_node(ask).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume="yes"), THREAD) == {"log": ["running"]}


def test_a_thread_that_was_cut_off_takes_no_answer(saver):
    graph = one_node(fails(KeyboardInterrupt(), then=asks("ok"))).compile(saver)
    with pytest.raises(KeyboardInterrupt):
        graph.invoke({}, THREAD)
    with pytest.raises(UnknownInterruptError, match="cut off"):
        graph.invoke(Command(resume="yes"), THREAD)


def test_an_answer_given_at_a_breakpoint_answers_one_question(saver):
    graph = one_node(ask_twice).compile(saver, interrupt_before=["work"])
    for given in ({}, Command(resume=120), None):
        graph.invoke(given, THREAD)
    assert list(pending(graph)) == ["account?"]


def test_of_several_answers_one_that_is_not_awaited_is_warned_of(saver):
    graph = one_node(asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    answers = {pending(graph)["ok"]: "yes", "0" * 32: "no"}
    with pytest.warns(RotondaWarning, match="not waiting for '0+'"):
        assert graph.invoke(Command(resume=answers), THREAD) == {"log": ["ok=yes"]}


def test_a_router_that_asks_starts_its_node_again(saver):
    def route(state):
        return interrupt("where?")

    calls = []
    graph = one_node(logs("a", calls)).add_conditional_edges("work", route).compile(saver)
    graph.invoke({}, THREAD)
    assert (graph.invoke(Command(resume=END), THREAD), calls) == ({"log": ["a"]}, ["a", "a"])
