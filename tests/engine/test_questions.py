"""An answer counts for the question that was shown, and a pause stands whatever catches it."""

import asyncio
import itertools
import uuid
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

import pytest
from langchain_core.messages import AIMessage
from pydantic import ValidationError
from support.graphs import AT_ONCE, THREAD, asks, chain, logs, one_node, pending, side_by_side
from support.stored_values import EXAMPLES

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import UnknownInterruptError, UnsteadyQuestionError
from rotonda.func import entrypoint, task
from rotonda.graph import StateGraph
from rotonda.types import Command, interrupt

YES = Command(resume="yes")


def refunds(saver):
    def refund(state):
        return {"log": [f"{state['value']}={interrupt({'refund': state['value']})}"]}

    graph = one_node(refund).compile(saver)
    return graph, graph.invoke({"value": 20}, THREAD)["__interrupt__"][0]


def deployed(saver, *questions):
    return one_node(lambda state: {"log": [f"{each}={interrupt(each)}" for each in questions]}).compile(saver)


def test_an_answer_by_id_does_not_cover_an_edit_that_changed_the_question(saver, call):
    graph, shown = refunds(saver)
    graph.update_state(THREAD, {"value": 2000})
    [again] = call.invoke(graph, Command(resume={shown.id: "yes"}), THREAD)["__interrupt__"]
    assert (again.value, again.replaces) == ({"refund": 2000}, shown.id)
    assert graph.get_state(THREAD).interrupts == (again,)
    with pytest.raises(UnknownInterruptError):
        call.invoke(graph, Command(resume={shown.id: "yes"}), THREAD)
    assert call.invoke(graph, Command(resume={again.id: "no"}), THREAD)["log"] == ["2000=no"]


def test_a_bare_answer_covers_the_edits_so_far(saver, call):
    graph, _ = refunds(saver)
    graph.update_state(THREAD, {"value": 15})
    assert call.invoke(graph, YES, THREAD)["log"] == ["15=yes"]


def test_a_bare_answer_covers_an_edit_inside_a_subgraph(saver, call):
    inner = StateGraph(dict).add_node("ask", lambda state: {**state, "answer": interrupt(state["value"])})
    outer = StateGraph(dict).add_node("inner", inner.set_entry_point("ask").compile())
    graph = outer.set_entry_point("inner").compile(saver)
    call.invoke(graph, {"value": 20}, THREAD)
    graph.update_state(graph.get_state(THREAD, subgraphs=True).tasks[0].state.config, {"value": 15})
    assert call.invoke(graph, YES, THREAD) == {"value": 15, "answer": "yes"}


def test_an_answer_covers_the_update_that_comes_with_it(saver, call):
    graph, shown = refunds(saver)
    answer = Command(resume={shown.id: "yes"}, update={"value": 15})
    assert call.invoke(graph, answer, THREAD)["log"] == ["15=yes"]


def test_an_edit_that_leaves_the_question_alone_leaves_its_id(saver, call):
    graph, shown = refunds(saver)
    graph.update_state(THREAD, {"log": ["remark"]})
    assert graph.get_state(THREAD).interrupts == (shown,)
    assert call.invoke(graph, Command(resume={shown.id: "yes"}), THREAD)["log"] == ["remark", "20=yes"]


def test_a_question_that_a_deploy_puts_first_does_not_take_the_answer(saver, call):
    call.invoke(deployed(saver, "pay?"), {}, THREAD)
    graph = deployed(saver, "delete?", "pay?")
    assert [pause.value for pause in call.invoke(graph, YES, THREAD)["__interrupt__"]] == ["delete?"]
    assert call.invoke(graph, Command(resume="no"), THREAD)["log"] == ["delete?=no", "pay?=yes"]


def test_questions_that_a_deploy_reorders_keep_their_answers(saver, call):
    for given in ({}, Command(resume=1)):
        call.invoke(deployed(saver, "a", "b"), given, THREAD)
    assert call.invoke(deployed(saver, "b", "a"), Command(resume=2), THREAD)["log"] == ["b=2", "a=1"]


def test_equal_questions_are_each_asked(saver, call):
    graph = deployed(saver, "sure?", "sure?")
    results = [call.invoke(graph, given, THREAD) for given in ({}, Command(resume=1), Command(resume=2))]
    assert results[0]["__interrupt__"][0].id != results[1]["__interrupt__"][0].id
    assert results[2] == {"log": ["sure?=1", "sure?=2"]}


def test_a_fresh_time_or_uuid_is_no_change(saver, call):
    graph = one_node(lambda _: {"value": interrupt([uuid.uuid4(), f"at {datetime.now()}"])}).compile(saver)
    call.invoke(graph, {}, THREAD)
    assert call.invoke(graph, YES, THREAD)["value"] == "yes"


def test_another_uuid_from_the_state_is_a_change(saver, call):
    graph = one_node(lambda state: {"log": [interrupt(f"delete {state['value']}?")]}).compile(saver)
    [shown] = call.invoke(graph, {"value": uuid.uuid4()}, THREAD)["__interrupt__"]
    graph.update_state(THREAD, {"value": uuid.uuid4()})
    assert call.invoke(graph, Command(resume={shown.id: "yes"}), THREAD)["__interrupt__"][0].replaces


def test_a_question_that_always_changes_names_the_part_and_a_key_mends_it(saver, call):
    tickets = itertools.count()

    def asking(**options):
        return one_node(lambda _: {"value": interrupt({"pay": 20, "ticket": next(tickets)}, **options)})

    graph = asking().compile(saver)
    for given in ({}, YES, YES):
        assert "__interrupt__" in call.invoke(graph, given, THREAD)
    with pytest.raises(UnsteadyQuestionError, match=r"\['ticket'\].*key="):
        call.invoke(graph, YES, THREAD)
    graph = asking(key="pay 20").compile(saver)
    call.invoke(graph, None, THREAD)
    assert call.invoke(graph, YES, THREAD)["value"] == "yes"


def test_the_deadline_passes_to_the_question_that_replaces_an_unanswered_one(saver, call, wait_hours):
    graph = one_node(lambda state: {"log": [interrupt(state["value"], deadline=7200)]}).compile(saver)
    [shown] = call.invoke(graph, {"value": 1}, THREAD)["__interrupt__"]
    wait_hours(1)
    graph.update_state(THREAD, {"value": 2})
    [again] = call.invoke(graph, None, THREAD)["__interrupt__"]
    assert (again.value, again.deadline) == (2, shown.deadline)


@pytest.mark.parametrize("then", ["returns", "raises", "asks", "calls"])
@pytest.mark.parametrize("where", ["node", "task", "subgraph"])
def test_a_pause_stands_whatever_catches_it(saver, call, where, then):
    paid, inner = [], chain(ask=lambda _: {"value": interrupt("pay?")}).compile()
    ask = {
        "node": lambda: interrupt("pay?"),
        "task": lambda: task(name="ask")(lambda: interrupt("pay?"))().result(),
        "subgraph": lambda: inner.invoke({})["value"],
    }[where]

    def node(state):
        try:
            return {"log": [ask()]}
        except Exception as error:
            if then == "raises":
                raise ConnectionError from error
            if then == "asks":
                interrupt("other?")
            if then == "calls":
                task(name="pay")(lambda: paid.append(1))().result()
            return {"log": ["unapproved"]}

    graph = one_node(node, retry_policy=AT_ONCE, error_handler=logs("handled")).compile(saver)
    result = call.invoke(graph, {}, THREAD)
    assert ([pause.value for pause in result["__interrupt__"]], result["log"], paid) == (["pay?"], [], [])
    assert call.invoke(graph, YES, THREAD) == {"log": ["yes"]}


def test_pauses_stand_when_gather_returns_them_as_exceptions(saver):
    @task
    async def ask(name):
        return interrupt(name)

    @entrypoint(saver)
    async def flow(names):
        return await asyncio.gather(*map(ask, names), return_exceptions=True)

    pauses = asyncio.run(flow.ainvoke("ab", THREAD))["__interrupt__"]
    answers = {pause.id: pause.value.upper() for pause in pauses}
    assert asyncio.run(flow.ainvoke(Command(resume=answers), THREAD)) == ["A", "B"]


@pytest.mark.parametrize("is_nested", [False, True])
def test_an_answer_runs_only_the_task_that_asked_and_none_runs_all(saver, call, is_nested):
    ran = []
    builder = side_by_side(**{name: lambda s, name=name: ran.append(name) or asks(name)(s) for name in "abc"})
    graph = (chain(inner=builder.compile()) if is_nested else builder).compile(saver)
    call.invoke(graph, {}, THREAD)
    call.invoke(graph, None, THREAD)
    assert sorted(ran) == [*"aabbcc"]
    ids = pending(graph)
    result = call.invoke(graph, Command(resume={ids.pop("b"): 1}), THREAD)
    assert ran[6:] == ["b"]
    assert {pause.value: pause.id for pause in result["__interrupt__"]} == pending(graph) == ids


def test_an_unfit_answer_does_not_cut_off_an_answered_sibling(saver):
    async def pay(state):
        answer = interrupt("pay")
        for _ in range(50):
            await asyncio.sleep(0)
        return {"log": [answer]}

    async def count(state):
        return {"log": [interrupt("count", response_schema=int)]}

    graph = side_by_side(pay=pay, count=count).compile(saver)
    asyncio.run(graph.ainvoke({}, THREAD))
    ids = pending(graph)
    with suppress(ValidationError):
        asyncio.run(graph.ainvoke(Command(resume={ids["pay"]: "yes", ids["count"]: "many"}), THREAD))
    assert (graph.get_state(THREAD).values, pending(graph)) == ({"log": ["yes"]}, {"count": ids["count"]})


@dataclass
class Invoice:
    net: int

    @cached_property
    def gross(self):
        return self.net * 2


@pytest.mark.parametrize("name", ["text", "cached", *EXAMPLES])
def test_a_value_that_was_stored_in_between_is_no_change(name):
    invoice = Invoice(1)
    assert invoice.gross
    value = {"text": AIMessage("draft").text, "cached": invoice, **EXAMPLES}[name]
    graph = chain(write=lambda _: {"value": value}, ask=lambda state: {"log": [interrupt([state["value"]])]})
    graph = graph.compile(InMemorySaver())
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD)["log"] == ["yes"]
