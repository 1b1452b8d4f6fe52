import pytest
from pydantic import BaseModel, ValidationError
from support.graphs import THREAD, asks, chain, logs, one_node, pending, side_by_side

from rotonda.errors import EmptyInputError, UnknownInterruptError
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


def test_each_node_of_a_subgraph_gets_its_own_answer(saver, call):
    graph = chain(inner=chain(first=asks("a"), second=asks("b")).compile()).compile(saver)
    for given in ({}, Command(resume=1)):
        call.invoke(graph, given, THREAD)
    assert call.invoke(graph, Command(resume=2), THREAD) == {"log": ["a=1", "b=2"]}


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


def test_a_fork_inside_a_subgraph_keeps_its_edit(saver):
    calls = []
    graph = chain(inner=chain(a=logs("a", calls), ask=asks("ok")).compile()).compile(saver)
    graph.invoke({}, THREAD)
    inside = graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    graph.invoke(Command(resume=1), THREAD)
    fork = graph.update_state(inside, {"log": ["edit"]})
    graph.invoke(None, fork)
    assert graph.invoke(Command(resume=2), fork) == {"log": ["a", "edit", "ok=2"]}
    assert calls == ["a"]


def test_an_answered_checkpoint_takes_another_answer_only_after_a_replay(saver):
    graph = chain(ask=asks("ok")).compile(saver)
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke(Command(resume=1), paused)
    with pytest.raises(UnknownInterruptError, match="replay it with None"):
        graph.invoke(Command(resume=2), paused)
    graph.invoke(None, paused)
    assert graph.invoke(Command(resume=2), paused) == {"log": ["ok=2"]}
