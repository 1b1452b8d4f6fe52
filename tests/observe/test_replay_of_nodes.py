"""Chosen nodes run today's code on their recorded state, and nothing else happens."""

import asyncio
import datetime
import json
import operator
import uuid
from typing import Annotated, TypedDict

import pytest
from langchain_core.tools import InjectedToolCallId, tool
from support.histories import on

from rotonda.checkpoint import open_saver
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.errors import BudgetExceededError, StorageError
from rotonda.func import entrypoint, task
from rotonda.graph import START, MessagesState, StateGraph
from rotonda.observe import replay, replay_threads
from rotonda.prebuilt import ToolNode, tools_condition
from rotonda.store.memory import InMemoryStore
from rotonda.testing import scripted_model
from rotonda.types import Command, Secret, Send, interrupt
from rotonda.usage import Budget, set_price


class State(TypedDict, total=False):
    value: object
    iban: Annotated[str, Secret]
    log: Annotated[list, operator.add]


def chain(saver=None, /, **nodes):
    options = {name: nodes.pop(name) for name in ("store", "keep_requests") if name in nodes}
    return (
        StateGraph(State)
        .add_sequence([*nodes.items()])
        .add_edge(START, next(iter(nodes)))
        .compile(saver, **options)
    )


def recorded(*answers, given=None, **nodes):
    graph = chain(InMemorySaver(), **nodes)
    for each in (given or {"value": 1}, *(Command(resume=answer) for answer in answers)):
        graph.invoke(each, on("t"))
    return graph


def again(graph, run=None, options=None, **nodes):
    return replay(chain(graph.checkpointer, **nodes), "t", run=run or [*nodes], **options or {})


def asking(model, prompt="Rate {value}"):
    return lambda state: {"log": [model.invoke(prompt.format(**state)).content]}


def never(state):
    raise AssertionError("It ran.")


def test_only_the_chosen_node_runs_and_nothing_is_written():
    store = InMemoryStore()

    def remember(state, *, store):
        store.put(("notes",), "k", {"n": state["value"]})
        return {"log": [store.get(("notes",), "k").value["n"]]}

    graph = recorded(a=remember, b=lambda state: {"value": 2}, store=store)
    store.delete(("notes",), "k")
    before = graph.checkpointer.export_thread("t")
    result = again(graph, ["a"], a=remember, b=never, store=store)
    assert (result.same, result.ran, store.search(("notes",))) == (True, 1, [])
    assert graph.checkpointer.export_thread("t") == before


def test_a_difference_has_the_old_and_the_new_step():
    found = again(recorded(a=lambda state: {"log": ["x"]}), a=lambda state: {"value": 5}).divergence
    assert (found.kind, found.old.update, found.new.update) == ("state", {"log": ["x"]}, {"value": 5})
    assert {change.path[0] for change in found.changes} == {"log", "value"}


def test_an_unknown_node_or_key_is_refused():
    graph = recorded(review=lambda state: None)
    with pytest.raises(ValueError, match="Did you mean 'review'"):
        replay(graph, "t", run=["reveiw"])
    with pytest.raises(ValueError, match="no key 'lgo'"):
        replay(graph, "t", compare=["lgo"])


def test_fresh_times_and_ids_are_no_difference_and_other_times_are():
    model = scripted_model("7")

    def stamp(state):
        now = datetime.datetime.now()
        return {"log": [now, f"id {uuid.uuid4()}", model.invoke(f"It is {now}.").content]}

    assert again(recorded(a=stamp), a=stamp).same
    graph = recorded(a=lambda state: {"log": [datetime.datetime(2020, 1, 1)]})
    assert not again(graph, a=lambda state: {"log": [datetime.datetime(2020, 1, 2)]}).same

    def due_in(hours):
        return lambda state: {"log": [datetime.datetime.now() + datetime.timedelta(hours=hours)]}

    assert again(graph := recorded(a=due_in(0.4)), a=due_in(0.4)).same
    assert not again(graph, a=due_in(20.75)).same


def test_a_changed_request_stands_whatever_catches_it_and_is_shown_as_a_diff():
    model = scripted_model("7", "8")

    def careless(state):
        try:
            return asking(model, "Pay {iban}\nScore {value}")(state)
        except BaseException:
            return {"log": ["7"]}

    given = {"value": 1, "iban": "ES9121"}
    graph = recorded(given=given, a=asking(model, "Pay {iban}\nRate {value}"), keep_requests=True)
    found = again(graph, a=careless).divergence
    assert (found.kind, model.replies) == ("call", ["8"])
    assert found.request_diff.splitlines()[-3:] == [" Pay ********", "-Rate 1", "+Score 1"]


def test_tasks_get_their_results_by_their_arguments_and_never_run():
    ran = []

    @task
    def fetch(name):
        ran.append(name)
        if name == "gone":
            raise KeyError(name)
        return [name]

    def node(*names):
        def fetching(state):
            found = {name: fetch(name).result() for name in names}
            found["a"].append("changed in place")
            with pytest.raises(KeyError):
                fetch("gone").result()
            return {"value": found}

        return fetching

    graph = recorded(n=node("a", "b"))
    assert again(graph, n=node("b", "a")).divergence is None
    assert "calls the task 'fetch' with other arguments" in again(graph, n=node("a", "c")).divergence.message
    assert ran == ["a", "b", "gone"]


def test_an_answer_counts_only_for_the_question_that_was_shown():
    def node(first):
        return lambda state: {"log": [interrupt(first), interrupt("Sure?")]}

    graph = recorded("yes", "very", a=node("Pay 20?"))
    assert again(graph, a=node("Pay 20?")).same
    found = again(graph, a=node("Pay 2000?")).divergence
    assert (found.kind, found.changes[0].new, found.answer.answer) == ("call", "Pay 2000?", "yes")


def agent(model, tools, saver):
    builder = StateGraph(MessagesState).add_node("tools", tools).add_edge("tools", "model")
    builder.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    return builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).compile(saver)


@pytest.fixture
def paid():
    paid = []

    @tool
    def pay(to: str) -> str:
        """Pay."""
        paid.append(to)
        return "paid"

    @tool
    def note(call: Annotated[str, InjectedToolCallId]) -> Command:
        """Note."""
        paid.append("note")
        return Command(update={"messages": [{"role": "tool", "content": "noted", "tool_call_id": call}]})

    model = scripted_model(
        [{"name": "pay", "args": {"to": to}} for to in ("ann", "bob")], {"name": "note"}, "Done"
    )
    graph = agent(model, ToolNode([pay, note]), InMemorySaver())
    graph.invoke({"messages": "Pay both"}, on("t"))
    return graph, pay, paid


def test_an_agent_replays_with_no_tool_called(paid):
    graph, _, log = paid
    result = replay(graph, "t", run=["model", "tools"], live=True)
    assert (result.divergence, result.ran, result.skipped, len(log)) == (None, 4, 1, 3)
    assert result.before.usage == result.after.usage and result.after.usage.calls == 3


def test_a_tool_that_a_node_calls_by_itself_is_not_called(paid):
    graph, pay, log = paid
    changed = agent(scripted_model(), lambda state: pay.invoke({"to": "eve"}), graph.checkpointer)
    assert replay(changed, "t", run=["tools"], live=True).divergence.kind == "call"
    assert "eve" not in log


def test_a_graph_on_another_thread_is_not_run_or_edited():
    other = chain(InMemorySaver(), x=never)
    graph = recorded(a=lambda state: None)
    for use in (
        lambda state: other.invoke({}, on("u")),
        lambda state: other.update_state(on("u"), {"value": 1}),
    ):
        assert again(graph, a=use).divergence.kind == "call"
    assert other.checkpointer.thread("u") is None


def test_nodes_inside_subgraphs_run_with_the_answers_of_the_graph_around():
    def inner(word):
        return chain(ask=lambda state: {"log": [word + interrupt("Go?")]}, rest=lambda state: None)

    graph = recorded("yes", sub=inner("said "))
    for run, count in ((["ask"], 1), (["sub|ask"], 1), (["sub"], 2)):
        result = again(graph, run, sub=inner("said "))
        assert (result.divergence, result.ran) == (None, count)
    assert again(graph, ["ask"], sub=inner("wrote ")).divergence.namespace.startswith("sub:")


def test_a_node_that_calls_a_subgraph_gets_its_recorded_result():
    def calling(inner, add=1):
        return lambda state: {"value": inner.invoke({"value": state["value"] + add})["value"]}

    graph = recorded(a=calling(chain(double=lambda state: {"value": state["value"] * 2})))
    assert again(graph, a=calling(chain(double=never))).divergence is None
    assert "another input" in again(graph, a=calling(chain(double=never), 2)).divergence.message


def test_a_subgraph_that_stores_no_steps_is_part_of_its_node():
    model = scripted_model("7")
    inner = chain(False, rate=asking(model), ask=lambda state: {"log": [interrupt("Go?")]})
    result = again(recorded("yes", a=inner), a=inner)
    assert (result.divergence, result.ran, len(model.requests)) == (None, 1, 1)


def test_async_nodes_sends_and_entrypoints():
    model, saver = scripted_model(otherwise=lambda messages: messages[0].content.upper()), InMemorySaver()

    async def shout(word):
        return {"log": [(await model.ainvoke(word)).content]}

    @task
    async def one(word):
        return await shout(word)

    @entrypoint(saver)
    async def flow(words):
        return await asyncio.gather(*map(one, words))

    builder = StateGraph(State).add_node(shout)
    graph = builder.add_conditional_edges(
        START, lambda state: [Send("shout", word) for word in "ab"]
    ).compile(saver)
    asyncio.run(graph.ainvoke({}, on("t")))
    asyncio.run(flow.ainvoke(["c", "d"], on("u")))
    results = replay(graph, "t", run=["shout"]), replay(flow, "u", run=["flow"])
    assert [(each.divergence, each.ran) for each in results] == [(None, 2), (None, 1)]
    assert len(model.requests) == 4


def test_a_router_gets_its_models_recorded_reply():
    model = scripted_model("__end__")
    builder = StateGraph(State).add_node("a", lambda state: None).add_edge(START, "a")
    graph = builder.add_conditional_edges("a", lambda state: model.invoke("Where?").content).compile(
        InMemorySaver()
    )
    graph.invoke({}, on("t"))
    assert replay(graph, "t").divergence is None


# Live


def test_the_user_chooses_what_must_stay_the_same():
    graph = recorded(a=asking(scripted_model("a fine day")))
    node = asking(scripted_model(otherwise="a nice day"), "Score {value}")

    def kind(compare, **more):
        found = again(graph, options={"live": True, "compare": compare, **more}, a=node).divergence
        return found and found.kind

    def shared_words(old, new):
        return len({*old.update["log"][0].split()} & {*new.update["log"][0].split()}) / 3

    async def evaluator(*, outputs, reference_outputs, **_):
        return {"key": "equal", "score": outputs == reference_outputs, "comment": None}

    assert [kind("state"), kind("route"), kind(["value"]), kind(["log"])] == ["state", None, None, "state"]
    assert [kind(shared_words), kind(shared_words, min_score=0.7), kind(evaluator)] == [
        None,
        "score",
        "score",
    ]


@pytest.fixture
def month(tmp_path):
    """Ten threads, of which those over 5 went to a person."""
    set_price("scripted-priced", input=1e6, output=1e6)
    model = scripted_model(
        otherwise=lambda messages: messages[0].content.split()[-1], model="scripted-priced"
    )

    def desk(prompt="Rate {value}", limit=5):
        builder = StateGraph(State).add_node("review", asking(model, prompt)).add_edge(START, "review")
        builder.add_node("decide", lambda state: {"log": [interrupt("Pay?")]})
        builder.add_conditional_edges(
            "review", lambda state: "decide" if int(state["log"][0]) > limit else []
        )
        return builder.compile(saver)

    with open_saver(tmp_path / "runs.db") as saver:
        for number in range(10):
            config = {**on(f"t{number}"), "metadata": {"odd": number % 2}}
            if "__interrupt__" in desk().invoke({"value": number}, config):
                desk().invoke(Command(resume={"action": "reject" if number < 8 else "approve"}), config)
        model.requests.clear()
        yield desk, model


@pytest.mark.parametrize("workers", [1, 3])
def test_a_report_groups_differences_with_what_people_answered(month, workers):
    desk, _ = month
    seen = []
    report = replay_threads(desk(limit=8), run=["review"], examples=1, workers=workers, each=seen.append)
    [found] = report.differences
    assert (report.threads, report.same, report.passed, len(seen)) == (10, 7, False, 10)
    assert (found.node, found.kind, found.route, found.count) == ("review", "route", (("decide",), ()), 3)
    assert found.answers == {"action": {'"reject"': 2, '"approve"': 1}}
    assert [each.thread_id for each in found.examples] == ["t6"]
    assert replay_threads(desk(limit=8), where={"metadata": {"odd": 1}}).same == 4


def test_a_live_replay_is_estimated_first_and_free_the_second_time(month, tmp_path):
    desk, model = month
    options = {"run": ["review"], "live": True, "cache": tmp_path / "replies.db"}
    graph = desk("Now please rate {value}")
    declined = replay_threads(graph, confirm=lambda estimate: False, **options)
    assert (declined.estimate.calls, declined.passed, model.requests) == (10, False, [])
    first = replay_threads(graph, **options)
    assert (first.passed, first.before.usage.cost, first.after.usage.cost, first.spent.cost) == (
        True,
        30,
        50,
        50,
    )
    second = replay_threads(graph, confirm=lambda estimate: not estimate.calls, **options)
    assert (second.passed, second.after.usage.cost, second.spent.calls, len(model.requests)) == (
        True,
        50,
        0,
        10,
    )


def test_a_live_replay_stops_at_its_budget(month):
    desk, model = month
    options = {"run": ["review"], "live": True}
    report = replay_threads(desk("Score {value}"), budget=Budget(cost=9), workers=1, **options)
    assert (report.threads, report.passed, len(model.requests), "budget" in report.stopped) == (
        3,
        False,
        3,
        True,
    )
    with pytest.raises(BudgetExceededError):
        replay(desk("Score {value}"), "t1", budget=Budget(tokens=0), **options)


def test_an_evaluator_gets_json_with_messages_in_openais_form(paid):
    seen = []

    def evaluator(*, inputs, outputs, reference_outputs):
        seen.append(json.loads(json.dumps(outputs)))
        return [{"score": True}, {"score": 0.75}]

    assert replay(paid[0], "t", run=["model"], compare=evaluator).scores == (0.75,) * 3
    assert seen[-1]["messages"][-1] == {"role": "assistant", "content": "Done"}


def test_a_cache_that_cannot_be_used_is_refused_before_anything_is_sent(month, tmp_path):
    desk, model = month
    (tmp_path / "notes.txt").write_text("no database" * 100)
    with pytest.raises(StorageError, match=r"notes\.txt"):
        replay_threads(desk("Score {value}"), run=["review"], live=True, cache=tmp_path / "notes.txt")
    assert model.requests == []
