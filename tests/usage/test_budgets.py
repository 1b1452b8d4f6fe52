"""A spent budget stops a run, and the thread can go on."""

import asyncio
import os
import subprocess
import sys
import time
from datetime import timedelta

import pytest
from langchain_core.messages import AIMessage
from support.spending import THREAD, fan, loop, once, pay, spend

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import BudgetExceededError, RotondaWarning
from rotonda.graph import START, MessagesState, StateGraph
from rotonda.observe import trail
from rotonda.prebuilt import ToolNode
from rotonda.types import Command, RetryPolicy, interrupt
from rotonda.usage import Budget, check_budget, report_usage, set_price, track_usage


@pytest.fixture(params=["sync", "async"])
def call(request):
    def run(graph, input, **options):
        if request.param == "sync":
            return graph.invoke(input, THREAD, **options)
        return asyncio.run(graph.ainvoke(input, THREAD, **options))

    return run


def question(result):
    [pause] = result["__interrupt__"]
    return pause.value


@pytest.mark.parametrize("limit", [{"steps": 8}, {"tokens": 880}, {"cost": 0.8}])
def test_a_spent_budget_raises_and_a_larger_one_goes_on(call, limit):
    graph = loop(10).compile(InMemorySaver(), budget=Budget(**limit))
    for input in ({"n": 0}, None):  # to continue is not to start counting again
        with pytest.raises(BudgetExceededError) as caught:
            call(graph, input)
        assert {caught.value.budget: caught.value.limit} == {caught.value.budget: caught.value.spent} == limit
        assert graph.get_state(THREAD).values == {"n": 8}
    assert graph.checkpointer.thread("t").status == "failed"
    assert call(graph, None, budget=Budget(steps=10)) == {"n": 10}


def test_the_error_says_what_was_spent_and_how_to_go_on():
    with pytest.raises(BudgetExceededError) as caught:
        loop(9).compile(InMemorySaver()).invoke({"n": 0}, THREAD, budget=Budget(cost=0.255))
    assert str(caught.value) == (
        "This run has spent its budget: $0.30 of $0.255. The run stopped at node 'work'. "
        "Thread 't' goes on with invoke(None, config, budget=<a larger one>)."
    )


def test_a_budget_needs_no_checkpointer_and_may_be_used_up_exactly():
    assert loop(3).compile(budget=Budget(steps=3)).invoke({"n": 0}) == {"n": 3}
    with pytest.raises(BudgetExceededError, match="3 steps of 3 steps"):
        loop(4).compile(budget=Budget(steps=3)).invoke({"n": 0})


def test_new_input_starts_a_runs_count_again_and_not_the_threads(call):
    graph = once().compile(InMemorySaver(), budget=[Budget(steps=1), Budget(cost=0.3, per="thread")])
    assert [call(graph, {"n": 0})["n"] for _ in range(3)] == [1, 2, 3]
    with pytest.raises(BudgetExceededError, match="This thread has spent"):
        call(graph, {"n": 0})


def test_a_replay_is_a_new_run_and_an_edit_is_not():
    graph = loop(3).compile(InMemorySaver(), budget=Budget(steps=3))
    graph.invoke({"n": 0}, THREAD)
    assert graph.invoke(None, [*graph.get_state_history(THREAD)][2].config) == {"n": 3}
    with pytest.raises(BudgetExceededError):
        graph.invoke(None, graph.update_state(THREAD, {"n": -3}))
    assert spend(graph)["steps"] == 6


def test_time_counts_while_running_and_not_while_paused():
    graph = loop(2, lambda _: {"n": interrupt("?")}).compile(InMemorySaver())
    graph.invoke({"n": 0}, THREAD)
    paused = spend(graph)["seconds"]
    time.sleep(0.05)
    began = time.monotonic()
    graph.invoke(Command(resume=2), THREAD)
    assert 0 < spend(graph)["seconds"] - paused <= time.monotonic() - began
    endless = loop(1, lambda _: time.sleep(0.01)).compile(budget=Budget(seconds=timedelta(seconds=0.03)))
    with pytest.raises(BudgetExceededError, match=r"of 0\.03 s"):
        endless.invoke({"n": 0})


def test_retries_count_and_neither_they_nor_a_handler_get_past_the_budget():
    def fails(state):
        pay(state)
        raise ConnectionError

    policy = RetryPolicy(initial_interval=0, jitter=False, max_attempts=99, retry_on=Exception)
    inner = once(fails, retry_policy=policy).compile()
    graph = once(inner, retry_policy=policy, error_handler=lambda _: {"n": -1}).compile()
    with track_usage() as tracked, pytest.raises(BudgetExceededError):
        graph.invoke({"n": 0}, budget=Budget(cost=0.3))
    assert tracked.total.calls == 3


@pytest.mark.parametrize("nested", [False, True])
def test_parallel_branches_share_the_steps_and_one_question(call, nested):
    builder = once(fan(30).compile(), "team") if nested else fan(30)
    graph = builder.compile(InMemorySaver(), budget=Budget(steps=10, on_spent="pause"))
    assert question(call(graph, {"n": 0}))["spent"] == 10
    assert len(graph.get_state(THREAD).interrupts) == 1
    assert question(call(graph, Command(resume=20)))["spent"] == 20
    assert call(graph, Command(resume=40)) == {"n": 30}
    assert spend(graph)["calls"] == 30


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_a_person_raises_the_limit_for_the_rest_of_the_run(call, durability):
    def node(state):
        return pay(state) if state["n"] != 3 or interrupt("Sure?") else None

    graph = loop(5, node).compile(InMemorySaver(), budget=Budget(cost=0.2, on_spent="pause"))
    assert question(call(graph, {"n": 0}, durability=durability)) == {
        "question": "This run has spent its budget: $0.20 of $0.20. Answer with a higher limit to go on, or 'stop'.",
        "budget": "cost",
        "per": "run",
        "limit": 0.2,
        "spent": 0.2,
    }
    assert question(call(graph, Command(resume=1), durability=durability)) == "Sure?"
    assert call(graph, Command(resume=True), durability=durability) == {"n": 5}
    assert question(call(graph, {"n": -9}, durability=durability))["limit"] == 0.2


def test_a_threads_raised_limit_lasts_and_a_hard_limit_stands_above_it():
    budgets = [Budget(steps=1, per="thread", on_spent="pause"), Budget(steps=3, per="thread")]
    graph = once().compile(InMemorySaver(), budget=budgets)
    graph.invoke({"n": 0}, THREAD)
    assert question(graph.invoke({"n": 0}, THREAD))["per"] == "thread"
    assert graph.invoke(Command(resume=100), THREAD) == {"n": 2}
    assert graph.invoke({"n": 0}, THREAD) == {"n": 3}
    with pytest.raises(BudgetExceededError):
        graph.invoke({"n": 0}, THREAD)


@pytest.mark.parametrize("answer", ["yes", True, 1, float("nan"), float("inf")])
def test_an_answer_that_raises_nothing_is_asked_for_again(answer):
    graph = loop(3).compile(InMemorySaver(), budget=Budget(steps=2, on_spent="pause"))
    graph.invoke({"n": 0}, THREAD)
    again = question(graph.invoke(Command(resume=answer), THREAD))
    assert "is not a number above the limit" in again["question"]
    assert graph.invoke(Command(resume=3), THREAD) == {"n": 3}


@pytest.mark.parametrize("durability", ["sync", "exit"])
@pytest.mark.parametrize("shape", ["loop", "branches", "subgraph", "subgraph's own"])
def test_the_answer_stop_ends_the_run_and_the_thread_can_go_on(call, shape, durability):
    budget = Budget(steps=3, on_spent="pause")
    if shape == "subgraph's own":
        graph = once(loop(6).compile(budget=budget)).compile(InMemorySaver())
    else:
        builder = {"loop": loop(6), "branches": fan(6), "subgraph": once(loop(6).compile())}[shape]
        graph = builder.compile(InMemorySaver(), budget=budget)
    asked = question(call(graph, {"n": 0}, durability=durability))
    for _ in range(2):
        with pytest.raises(BudgetExceededError, match="3 steps of 3 steps"):
            call(graph, Command(resume="stop"), durability=durability)
        thread = graph.checkpointer.thread(THREAD["configurable"]["thread_id"])
        assert (thread.status, [*thread.interrupts]) == ("failed", [])
        assert question(call(graph, None, durability=durability)) == asked
    assert call(graph, Command(resume=20), durability=durability) == {"n": 6}
    assert spend(graph)["calls"] == 6


def test_a_subgraph_has_a_budget_for_each_call_that_lasts_through_a_pause(call):
    inner = loop(5).compile(budget=Budget(steps=2, on_spent="pause"))
    graph = loop(10, lambda _: inner.invoke({"n": 0})).compile(InMemorySaver())
    assert question(call(graph, {"n": 0}))["spent"] == 2
    assert question(call(graph, Command(resume=4)))["spent"] == 4
    assert question(call(graph, Command(resume=5)))["spent"] == 2
    assert call(graph, Command(resume=5)) == {"n": 10}


def test_a_graph_on_another_thread_spends_its_callers_budget_and_cannot_pause_it():
    inner = loop(9).compile(InMemorySaver())
    outer = once(lambda _: inner.invoke({"n": 0}, {"thread_id": "inner"})).compile(InMemorySaver())
    with pytest.raises(BudgetExceededError):
        outer.invoke({"n": 0}, THREAD, budget=Budget(cost=0.2, on_spent="pause"))
    assert spend(inner, "inner")["calls"] == 2


def test_neither_a_tool_node_nor_its_parallel_calls_swallow_the_stop():
    def research(topic: str) -> str:
        """Runs a graph."""
        return str(loop(3).compile().invoke({"n": 0}))

    builder = StateGraph(MessagesState).add_node("tools", ToolNode([research], handle_tool_errors=True))
    graph = builder.add_edge(START, "tools").compile(InMemorySaver())
    calls = [{"name": "research", "args": {"topic": topic}, "id": topic} for topic in "ab"]
    with pytest.raises(BudgetExceededError):
        graph.invoke({"messages": [AIMessage("", tool_calls=calls)]}, THREAD, budget=Budget(steps=2))
    assert question(graph.invoke(None, THREAD, budget=Budget(steps=4, on_spent="pause")))["spent"] == 4
    result = graph.invoke(Command(resume=20), THREAD, budget=Budget(steps=4, on_spent="pause"))
    assert [message.content for message in result["messages"][1:]] == ["{'n': 3}"] * 2
    assert spend(graph)["calls"] == 6


def test_a_node_that_loops_by_itself_can_check():
    def node(state):
        while pay(state):
            check_budget()

    with pytest.raises(BudgetExceededError, match=r"\$0.50 of \$0.50"):
        once(node).compile(budget=Budget(steps=1, cost=0.5)).invoke({"n": 0})


def test_a_budget_in_dollars_stops_at_an_unknown_price():
    def node(state):
        return {"n": report_usage(model="house", input_tokens=5).calls}

    graph = loop(3, node).compile(InMemorySaver(), budget=Budget(cost=1))
    with pytest.raises(BudgetExceededError, match=r"set_price\('house'"):
        graph.invoke({"n": 0}, THREAD)
    set_price("house", input=0, output=0)
    assert graph.invoke(None, THREAD) == {"n": 3}
    assert spend(graph)["unpriced_calls"] == 1


def test_a_model_that_hides_its_usage_from_a_budget_is_pointed_out():
    graph = once(lambda _: {"n": report_usage({"usage": None}).calls}).compile()
    graph.invoke({"n": 0}, budget=Budget(steps=1))
    with pytest.warns(RotondaWarning, match="stream_usage=True"):
        graph.invoke({"n": 0}, budget=Budget(tokens=9))


KILLED = """
import os, sys
from support.spending import THREAD, loop, once, pay
from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.usage import Budget

inner = loop(9, lambda state: os._exit(9) if state["n"] == 3 else pay(state)).compile()
with SqliteSaver.from_conn_string(sys.argv[1]) as saver:
    once(inner).compile(saver, budget=Budget(cost=0.5)).invoke({"n": 0}, THREAD)
"""


def test_what_a_killed_process_spent_inside_a_subgraph_still_counts(tmp_path):
    path = str(tmp_path / "threads.db")
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", KILLED, path], env=environment).returncode == 9
    with SqliteSaver.from_conn_string(path) as saver, track_usage() as tracked:
        graph = once(loop(9).compile()).compile(saver, budget=Budget(cost=0.5))
        with pytest.raises(BudgetExceededError):
            graph.invoke(None, THREAD)
        assert (tracked.total.calls, spend(graph)["calls"]) == (2, 5)


@pytest.mark.parametrize(
    "given", [{"steps": 1.5}, {"cost": -1}, {"cost": "2"}, {"per": "day"}, {"on_spent": "ignore"}]
)
def test_a_budget_that_makes_no_sense_is_refused(given):
    with pytest.raises(ValueError, match=repr(*given.values())):
        Budget(**given)


def test_a_budget_that_could_not_be_kept_is_refused():
    with pytest.raises(TypeError, match=r"Budget\(cost=2.0\), not int 5"):
        once().compile(budget=5)
    for budget in (Budget(steps=1, per="thread"), Budget(steps=1, on_spent="pause")):
        with pytest.raises(ValueError, match="needs a checkpointer"):
            once().compile().invoke({"n": 0}, budget=budget)


def two_agents_that_never_stop():
    agent = StateGraph(dict).add_node("think", lambda state: state).add_edge(START, "think")
    agent = agent.add_conditional_edges("think", lambda state: "think").compile()
    builder = StateGraph(dict).add_node("a", agent).add_node("b", agent)
    builder.add_edge(START, "a").add_edge(START, "b")
    return builder.compile(InMemorySaver(), budget=Budget(steps=6, on_spent="pause"))


@pytest.mark.parametrize("mode", ["values", "updates"])
def test_the_question_that_branches_share_is_streamed_once(mode):
    events = two_agents_that_never_stop().stream({}, {"configurable": {"thread_id": "t"}}, stream_mode=mode)
    assert len([pause for event in events for pause in event.get("__interrupt__", ())]) == 1


def test_the_trail_shows_a_raised_limit_where_a_subgraph_asked_for_it():
    graph, config = two_agents_that_never_stop(), {"configurable": {"thread_id": "t"}}
    [asked] = graph.invoke({}, config)["__interrupt__"]
    graph.invoke(Command(resume=20), config, answered_by="finance")
    calls = [call for visit in trail(graph, "t").steps[-1].visits for call in visit.subgraphs]
    pauses = [
        pause for call in calls for step in call.steps for visit in step.visits for pause in visit.pauses
    ]
    assert {(pause.answer, pause.answered_by) for pause in pauses if pause.id == asked.id} == {
        (20, "finance")
    }
