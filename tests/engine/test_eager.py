"""Under the eager schedule a task waits only for what leads to it, and sees only that."""

import asyncio
import threading
from typing import Literal

import pytest
from pydantic import BaseModel, ValidationError
from support.graphs import THREAD, State, asks, fails, logs, pending, wired

from rotonda.errors import (
    GraphDrained,
    GraphRecursionError,
    InvalidUpdateError,
    MaxVisitsError,
)
from rotonda.graph import END, START, MessagesState, StateGraph
from rotonda.runtime import RunControl, get_runtime
from rotonda.types import Command, Migration, Send, interrupt
from rotonda.usage import Budget

TWO = ">a1 a1>a2 a2>a3 >b1 b1>b2 a3+b2>join"
WHOLE = ["a1", "b1", "a2", "b2", "a3", "join"]
YES = Command(resume="yes")
PATIENCE = 30


def eager(builder, saver=None, **options):
    return builder.compile(saver, schedule="eager", **options)


def after(event, node):
    return lambda state: event.wait(PATIENCE) and node(state)


def setting(event, node):
    return lambda state: event.set() or node(state)


def test_a_branch_waits_for_no_other_and_sees_none(saver, call):
    ahead = threading.Event()
    nodes = {"a3": setting(ahead, logs("a3")), "b1": after(ahead, logs("b1"))}
    graph = eager(wired(TWO, **nodes, b2=lambda s: {"log": ["b2"], "value": s["log"]}), saver)
    assert call.invoke(graph, {}, THREAD) == {"log": WHOLE, "value": ["b1"]}


def test_each_depth_gets_a_checkpoint_that_can_be_forked(saver):
    ran = []
    graph = eager(wired(">a1 a1>a2 a2>end >b1 b1>end", ran), saver)
    assert graph.invoke({}, THREAD)["log"] == ["a1", "b1", "a2", "end"]
    history = [*graph.get_state_history(THREAD)][::-1]
    assert [(each.metadata["step"], each.next) for each in history] == [
        (-1, (START,)), (0, ("a1", "b1")), (1, ("a2",)), (2, ("end",)), (3, ()),
    ]  # fmt: skip
    assert history[2].tasks[0].result == {"log": ["a2"]}
    ran.clear()
    assert graph.invoke(None, history[2].config)["log"] == ["a1", "b1", "a2", "end"]
    assert ran == ["a2", "end"]


def test_a_task_has_in_the_history_the_id_that_it_ran_with(saver):
    def own_id(state):
        return {"log": [get_runtime().execution_info.task_id]}

    graph = eager(wired(">a1 a1>a2 >b1", a1=own_id, a2=own_id, b1=own_id), saver)
    ids = graph.invoke({}, THREAD)["log"]
    assert [task.id for each in [*graph.get_state_history(THREAD)][-2::-1] for task in each.tasks] == ids


def test_sends_that_send_on_make_a_pipeline(call):
    last_stage = threading.Event()

    def first(item) -> Command[Literal["second"]]:
        assert item == 1 or last_stage.wait(PATIENCE)
        return Command(update={"log": [f"first {item}"]}, goto=Send("second", item))

    builder = wired("second>sum", second=setting(last_stage, lambda item: {"log": [f"second {item}"]}))
    builder.add_node(first).add_conditional_edges(
        START, lambda _: [Send("first", n) for n in (0, 1)], ["first"]
    )
    assert call.invoke(eager(builder), {})["log"] == ["first 0", "first 1", "second 0", "second 1", "sum"]


def test_branches_inside_a_loop_do_not_wait_for_each_other(saver):
    ahead = threading.Event()
    nodes = {"a2": setting(ahead, logs("a2")), "b": after(ahead, lambda _: ahead.clear() or {"log": ["b"]})}
    builder = wired(">top top>a1 a1>a2 top>b a2>end b>end", **nodes)
    builder.add_conditional_edges("end", lambda s: "top" if len(s["log"]) < 6 else END, ["top", END])
    assert eager(builder, saver).invoke({}, THREAD)["log"] == ["top", "a1", "b", "a2", "end"] * 2


def test_a_deferred_node_runs_last_and_sees_everything(saver):
    builder = wired(">a1 a1>a2 >b")
    builder.add_node("last", lambda s: {"value": s["log"]}, defer=True).add_edge("b", "last")
    assert eager(builder, saver).invoke({}, THREAD)["value"] == ["a1", "b", "a2"]


def test_plain_keys_conflict_only_at_equal_depth(saver):
    writes = {name: lambda _, name=name: {"value": name} for name in ("a2", "b1")}
    assert eager(wired(TWO, **writes)).invoke({})["value"] == "a2"
    clashing = wired(">a1 a1>a2 >b1 b1>b2 a2+b2>join", a2=writes["a2"], b2=lambda _: dict.fromkeys(["value"]))
    with pytest.raises(InvalidUpdateError, match="'a2' and 'b2' each wrote it"):
        eager(clashing, saver).invoke({}, THREAD)
    ran = []
    mended = eager(wired(">a1 a1>a2 >b1 b1>b2 a2+b2>join", ran, a2=writes["a2"]), saver)
    assert mended.invoke(None, THREAD) == {"log": ["a1", "b1", "b2", "join"], "value": "a2"}
    assert ran == ["b2", "join"]


def test_an_invalid_value_is_refused_before_anything_builds_on_it(saver):
    class Order(BaseModel):
        amount: int = 0

    builder = StateGraph(Order).add_node("a1", lambda _: {"amount": "many"}).add_node("b", lambda _: None)
    builder.add_node("a2", lambda _: None).add_edge(START, "a1").add_edge(START, "b").add_edge("a1", "a2")
    graph = eager(builder, saver)
    with pytest.raises(ValidationError):
        graph.invoke({"amount": 1}, THREAD)
    assert (graph.get_state(THREAD).values, graph.get_state(THREAD).next) == ({"amount": 1}, ("a1",))


def test_messages_keep_their_ids_across_a_pause(saver):
    builder = StateGraph(MessagesState).add_node("say", lambda _: {"messages": [("ai", "hello")]})
    builder.add_node("ask", lambda s: interrupt(s["messages"][-1].id) and None).add_node(
        "other", lambda _: None
    )
    graph = eager(builder.add_edge(START, "say").add_edge("say", "ask").add_edge(START, "other"), saver)
    [question] = graph.invoke({"messages": []}, THREAD)["__interrupt__"]
    assert [message.id for message in graph.invoke(YES, THREAD)["messages"]] == [question.value]


# Routes


def test_undeclared_routes_are_refused(saver):
    with pytest.raises(ValueError, match="after 'a' does not say where it may go"):
        eager(wired(">a >b").add_conditional_edges("a", lambda _: "b"))
    with pytest.raises(InvalidUpdateError, match=r"destinations=\('b',\)"):
        eager(wired(">a >b", a=lambda _: Command(goto="b")), saver).invoke({}, THREAD)
    assert eager(wired(">a >b"), saver).invoke(None, THREAD)["log"] == ["a", "b"]
    with pytest.raises(ValueError, match="'steps' or 'eager'"):
        wired(">a").compile(schedule="fast")


# What holds a branch


def test_a_pause_or_a_failure_holds_only_what_follows_it(saver, call):
    ran = []
    graph = eager(wired(TWO + " >c", ran, b1=asks("b1"), c=fails(OSError("down"))), saver)
    with pytest.raises(OSError, match="down"):
        call.invoke(graph, {}, THREAD)
    state = graph.get_state(THREAD)
    assert (state.values["log"], state.next) == (["a1", "a2", "a3"], ("b1", "c"))
    assert call.invoke(graph, YES, THREAD)["log"] == ["a1", "b1=yes", "ok", "a2", "b2", "a3", "join"]
    assert ran == ["a1", "a2", "a3", "b2", "join"]


@pytest.mark.parametrize("stop", [{"interrupt_before": ["b2"]}, {"interrupt_after": ["b1"]}])
def test_a_breakpoint_holds_only_its_branch_and_no_answer_opens_it(saver, stop):
    graph = eager(wired(TWO, a2=asks("a2")), saver, **stop)
    assert graph.invoke({}, THREAD)["log"] == ["a1", "b1"]
    assert graph.invoke(YES, THREAD)["log"] == ["a1", "b1", "a2=yes", "a3"]
    assert graph.get_state(THREAD).next == ("b2",)
    graph.update_state(THREAD, {"value": 1})
    assert graph.invoke(None, THREAD)["log"] == ["a1", "b1", "a2=yes", "b2", "a3", "join"]


def test_a_breakpoint_where_branches_meet_stops_once(saver):
    graph = eager(wired(TWO), saver, interrupt_before=["b1", "join"])
    assert graph.invoke({}, THREAD)["log"] == ["a1", "a2", "a3"]
    assert graph.invoke(None, THREAD)["log"] == WHOLE[:-1]
    assert graph.invoke(None, THREAD)["log"] == WHOLE


def test_limits_count_by_depth(saver):
    graph = eager(wired(TWO), saver)
    with pytest.raises(GraphRecursionError, match="'a3' still to run"):
        graph.invoke({}, THREAD | {"recursion_limit": 2})
    assert graph.get_state(THREAD).values["log"] == ["a1", "b1", "a2", "b2"]
    assert graph.invoke(None, THREAD | {"recursion_limit": 2})["log"] == WHOLE
    looping = wired(">b").add_node("a", logs("a"), max_visits=2).add_edge(START, "a").add_edge("a", "a")
    with pytest.raises(MaxVisitsError):
        eager(looping).invoke({})


@pytest.mark.parametrize("instead", ["out", None])
def test_visits_count_on_all_the_ways_into_a_loop(saver, instead):
    ran = []
    builder = wired(">check", ran).add_node("draft", logs("draft", ran), max_visits=2, on_max_visits=instead)
    builder.add_edge(START, "draft").add_edge("draft", "check").add_edge("check", "draft")
    if instead:
        assert eager(builder.add_node("out", logs("out")), saver).invoke({}, THREAD)["log"][-1] == "out"
    else:
        with pytest.raises(MaxVisitsError):
            eager(builder, saver).invoke({}, THREAD)
    assert ran.count("draft") == 2


def test_a_spent_budget_asks_once_for_all_branches(saver):
    graph = eager(wired(TWO), saver, budget=Budget(steps=2, on_spent="pause"))
    [question] = graph.invoke({}, THREAD)["__interrupt__"]
    assert graph.invoke(Command(resume={question.id: 10}), THREAD)["log"] == WHOLE


def test_a_drain_lets_running_tasks_end_and_starts_none(saver):
    control, ran = RunControl(), []
    graph = eager(wired(TWO, ran, a1=lambda _: control.request_drain() or {"log": ["a1"]}), saver)
    with pytest.raises(GraphDrained):
        graph.invoke({}, THREAD, control=control)
    assert "a2" not in ran
    assert graph.invoke(None, THREAD)["log"] == WHOLE
    assert sorted(ran) == ["a2", "a3", "b1", "b2", "join"]


def test_the_step_timeout_holds_for_each_task(saver):
    async def never(state):
        await asyncio.Event().wait()

    graph = eager(wired(TWO, b1=never), saver)
    graph.step_timeout = 0.05
    with pytest.raises(asyncio.TimeoutError, match="'b1' had not finished"):
        asyncio.run(graph.ainvoke({}, THREAD))


def test_max_concurrency_bounds_all_branches_together():
    alone = threading.Lock()

    def node(state):
        assert alone.acquire(blocking=False)
        threading.Event().wait(0.002)
        alone.release()

    graph = eager(wired(TWO, **dict.fromkeys(WHOLE[:-1], node)))
    assert graph.invoke({}, {"max_concurrency": 1})["log"] == ["join"]


# Edits


def test_an_edit_comes_after_all_finished_writes_and_keeps_the_work(saver):
    ran = []
    graph = eager(wired(TWO, ran, b2=lambda s: {"value": [interrupt("b2"), *s["log"]]}), saver)
    graph.invoke({}, THREAD)
    before = pending(graph)
    graph.update_state(THREAD, {"log": ["remark"]})
    assert pending(graph) == before
    so_far = ["a1", "b1", "a2", "a3", "remark"]
    assert graph.get_state(THREAD).values["log"] == so_far
    result = graph.invoke(Command(resume="yes", update={"log": ["more"]}), THREAD)
    assert result == {"log": [*so_far, "more", "join"], "value": ["yes", *so_far, "more"]}
    assert sorted(ran) == ["a1", "a2", "a3", "b1", "join"]


def test_an_edit_asks_again_the_routers_that_nothing_has_followed(saver):
    builder = wired(
        ">a1 a1>a2 >check", work=lambda item: {"log": [f"{item}={interrupt(item)}"]}, auto=logs("auto")
    )
    builder.add_conditional_edges(
        "check", lambda s: [Send("work", item) for item in s["value"]] or "auto", ["work", "auto"]
    )
    graph = eager(builder, saver)
    graph.invoke({"value": ["x", "y"]}, THREAD)
    before = pending(graph)
    graph.update_state(THREAD, {"value": ["y", "z"]})
    assert pending(graph) == {"y": before["y"]}
    graph.invoke(Command(resume={before["y"]: 1}), THREAD)
    assert pending(graph).keys() == {"z"}
    assert pending(graph)["z"] not in before.values()
    assert graph.invoke(YES, THREAD)["log"] == ["a1", "check", "a2", "y=1", "z=yes"]

    other = {"configurable": {"thread_id": "t-2"}}
    graph.invoke({"value": ["x"]}, other)
    graph.update_state(other, {"value": []})
    assert graph.invoke(None, other)["log"] == ["a1", "check", "a2", "auto"]


def test_an_edit_as_a_waiting_node_is_its_result(saver):
    graph = eager(wired(TWO, b1=asks("b1")), saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["by hand"]}, as_node="b1")
    assert graph.get_state(THREAD).next == ("b2",)
    assert graph.invoke(None, THREAD)["log"] == ["a1", "a2", "a3", "by hand", "b2", "join"]


@pytest.mark.parametrize(("as_node", "following"), [("b2", ("join",)), (END, ())])
def test_an_edit_that_moves_the_run_keeps_all_that_had_finished(saver, as_node, following):
    graph = eager(wired(TWO, b1=asks("b1")), saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node=as_node)
    state = graph.get_state(THREAD)
    assert (state.values["log"], state.next, state.interrupts) == (["a1", "a2", "a3"], following, ())


@pytest.mark.parametrize(("as_node", "following"), [("pay", ("mail",)), ("mail", ()), (END, ())])
def test_an_edit_can_pass_over_the_node_where_branches_met(saver, as_node, following):
    graph = eager(wired(">a1 a1>a2 a2>pay >b b>pay pay>mail", pay=asks("pay")), saver)
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node=as_node)
    assert graph.get_state(THREAD).next == following
    assert graph.invoke(None, THREAD)["log"] == ["a1", "b", "a2", *following]


def test_a_fork_from_after_a_meeting_does_not_run_its_node_again(saver):
    graph = eager(wired(">a1 a1>a2 >b a2>end b>end a2+b>more more>last"), saver)
    result = graph.invoke({}, THREAD)
    for each in [*graph.get_state_history(THREAD)][1:]:
        assert graph.invoke(None, each.config) == result


def test_other_input_keeps_what_the_state_showed(saver):
    graph = eager(wired(">a1 a1>a2 >b", b=asks("b")), saver)
    graph.invoke({}, THREAD)
    assert graph.invoke({"log": ["new"]}, THREAD)["log"] == ["a1", "a2", "new", "a1", "a2"]


# Deploys


@pytest.mark.parametrize(("first", "then", "ends"), [("eager", "steps", 1), ("steps", "eager", 2)])
def test_a_run_ends_under_the_schedule_that_it_began_under(saver, first, then, ends):
    builder = wired(">a1 a1>a2 a2>end >b b>end", a1=asks("a1"))
    builder.compile(saver, schedule=first).invoke({}, THREAD)
    graph = builder.compile(saver, schedule=then)
    assert graph.invoke(YES, THREAD)["log"].count("end") == ends
    graph.invoke({}, THREAD)
    assert graph.invoke(YES, THREAD)["log"].count("end") == 3


def test_a_deploy_that_changes_a_branch_repeats_none_of_its_finished_tasks(saver):
    eager(wired(TWO, b2=asks("b2")), saver).invoke({}, THREAD)
    ran = []
    changed = wired(">a1 a1>new new>a3 >first first>ask a3+ask>join", ran, ask=asks("b2"))
    renames = {1: Migration(nodes={"b1": "first", "b2": "ask"})}
    result = eager(changed, saver, version=1, migrations=renames).invoke(YES, THREAD)
    assert (result["log"], ran) == (["a1", "b1", "a2", "b2=yes", "a3", "join"], ["join"])


# Streams and subgraphs


def test_streams_show_each_task_as_it_ends_and_values_never_go_back(saver):
    ahead = threading.Event()
    graph = eager(wired(">a1 a1>a2 >b", b=after(ahead, logs("b"))), saver)
    seen = {"updates": [], "values": [], "checkpoints": [], "tasks": []}
    for mode, event in graph.stream({}, THREAD, stream_mode=[*seen]):
        seen[mode].append(event)
        if "a2" in event:
            ahead.set()
    assert [[*event] for event in seen["updates"]] == [["a1"], ["a2"], ["b"]]
    assert [event["log"] for event in seen["values"]] == [["a1"], ["a1", "a2"], ["a1", "b", "a2"]]
    assert [event["next"] for event in seen["checkpoints"]] == [[START], ["a1", "b"], ["a2"], []]
    assert len(seen["tasks"]) == 6


@pytest.mark.parametrize("outer", ["steps", "eager"])
def test_a_subgraph_has_its_own_schedule(saver, call, outer):
    ran = []
    inner = eager(wired(TWO, ran, b1=asks("b1")))
    graph = wired(">x x>inner >y", inner=inner).compile(saver, schedule=outer)
    call.invoke(graph, {}, THREAD)
    assert ran == ["a1", "a2", "a3"]
    assert graph.get_state(THREAD, subgraphs=True).tasks[0].state.values["log"][-3:] == ran
    assert call.invoke(graph, YES, THREAD)["log"] == ["x", "y", "a1", "b1=yes", "a2", "b2", "a3", "join"]
    assert len(ran) == 5


def test_a_command_for_the_parent_leaves_once_the_other_branches_have_ended(saver):
    ran = []
    inner = eager(wired(">a1 a1>a2 >b", ran, b=lambda _: Command(graph=Command.PARENT, goto="next")))
    builder = (
        StateGraph(State).add_node("inner", inner, destinations=("next",)).add_node("next", logs("next"))
    )
    assert eager(builder.add_edge(START, "inner"), saver).invoke({}, THREAD)["log"][-1] == "next"
    assert ran == ["a1", "a2"]


@pytest.mark.parametrize("schedule", ["steps", "eager"])
def test_a_paused_subgraph_undoes_no_migration_of_a_key_that_it_shares(saver, schedule):
    builder = wired(">x x>inner >y y>y2", inner=wired(">i1 i1>i2", i2=asks("q")).compile())
    builder.compile(saver, schedule=schedule).invoke({}, THREAD)
    shout = {1: lambda state: state | {"log": [entry.upper() for entry in state["log"]]}}
    graph = builder.compile(saver, schedule=schedule, version=1, migrations=shout)
    assert graph.invoke(YES, THREAD)["log"] == ["X", "Y", "Y2", "i1", "q=yes"]
