"""An edit changes values, not work."""

import warnings

import pytest
from support.graphs import THREAD, State, asks, chain, fails, logs, one_node, pending, side_by_side

from rotonda.errors import InvalidUpdateError, RotondaWarning
from rotonda.func import task
from rotonda.graph import END, START, StateGraph
from rotonda.runtime import get_runtime
from rotonda.types import Command, Migration, Send, interrupt

YES = Command(resume="yes")


def tasks_of(graph):
    return {each.name: each.id for each in graph.get_state(THREAD).tasks}


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_edits_keep_the_step_and_apply_after_its_finished_writes(saver, call, durability):
    ran = []
    builder = side_by_side(ask=lambda s: {"log": [[*s["log"], interrupt("ok?")]]}, pay=logs("paid", ran))
    graph = builder.add_node("ship", logs("shipped")).add_edge("pay", "ship").compile(saver)
    call.invoke(graph, {}, THREAD, durability=durability)
    before = tasks_of(graph), pending(graph)
    for remark in ("first", "second"):
        graph.update_state(THREAD, {"log": [remark]})
    assert (tasks_of(graph), pending(graph)) == before
    assert graph.get_state(THREAD).values["log"] == ["paid", "first", "second"]
    log = call.invoke(graph, YES, THREAD, durability=durability)["log"]
    assert (log, ran) == (["paid", "first", "second", ["first", "second", "yes"], "shipped"], ["paid"])


@pytest.mark.parametrize("with_the_answer", [False, True])
def test_an_edit_replaces_what_a_finished_task_wrote(saver, call, with_the_answer):
    graph = side_by_side(ask=asks("ok?"), draft=lambda _: {"value": "draft"}).compile(saver)
    call.invoke(graph, {}, THREAD)
    if not with_the_answer:
        graph.update_state(THREAD, {"value": "mended"})
    answer = Command(resume="yes", update={"value": "mended"} if with_the_answer else None)
    assert call.invoke(graph, answer, THREAD)["value"] == "mended"


def test_an_edit_asks_all_the_last_routers_again_and_keeps_what_commands_chose(saver, call):
    builder = side_by_side(a=logs("a"), b=lambda _: Command(goto=["chosen", Send("sent", {})]))
    for name in ("small", "large", "chosen", "sent"):
        builder.add_node(name, logs(name))
    graph = builder.add_conditional_edges("a", lambda state: state["value"]).compile(saver)
    call.invoke(graph, {"value": "small"}, THREAD, interrupt_after=["a"])
    graph.update_state(THREAD, {"value": "large"})
    assert call.invoke(graph, None, THREAD)["log"] == ["a", "chosen", "large", "sent"]


def test_only_a_send_whose_argument_changed_is_new_work(saver, call):
    ran = []

    def pay(name):
        ran.append(name)
        return {"log": [interrupt(name) if name == "cy" else name]}

    builder = chain(plan=lambda _: None).add_node(pay)
    builder.add_conditional_edges("plan", lambda state: [Send("pay", name) for name in state["value"]])
    graph = builder.compile(saver)
    call.invoke(graph, {"value": ["ann", "cy"]}, THREAD)
    ids = pending(graph)
    graph.update_state(THREAD, {"value": ["bob", "cy", "ann"]})
    assert call.invoke(graph, Command(resume={ids["cy"]: "yes"}), THREAD)["log"] == ["bob", "yes", "ann"]
    assert sorted(ran) == ["ann", "bob", "cy", "cy"]


def test_a_failed_task_keeps_its_key_through_an_edit(saver, call):
    keys = []

    def pay(state):
        keys.append(get_runtime().execution_info.idempotency_key)
        return {"log": [10 / state["value"]]}

    graph = one_node(pay).compile(saver)
    with pytest.raises(ZeroDivisionError):
        call.invoke(graph, {"value": 0}, THREAD)
    graph.update_state(THREAD, {"value": 5})
    assert (call.invoke(graph, None, THREAD)["log"], keys[0]) == ([2], keys[1])


def test_standing_in_for_one_task_leaves_the_other_waiting(saver, call):
    builder = side_by_side(a=asks("a"), b=asks("b")).add_node("c", logs("c")).add_edge("a", "c")
    call.invoke(graph := builder.compile(saver), {}, THREAD)
    ids = pending(graph)
    graph.update_state(THREAD, {"log": ["by hand"]}, as_node="a")
    assert pending(graph) == {"b": ids["b"]}
    assert call.invoke(graph, YES, THREAD)["log"] == ["by hand", "b=yes", "c"]


def test_an_edit_reaches_a_paused_subgraph_once(saver, call):
    ran = []
    inner = chain(a=logs("a", ran), ask=asks("1"), again=asks("2"), z=lambda s: {"log": [s["value"]]})
    graph = chain(outer=chain(inner=inner.compile()).compile()).compile(saver)
    call.invoke(graph, {"value": "old"}, THREAD)
    graph.update_state(THREAD, {"value": "new", "log": ["remark"]})
    call.invoke(graph, YES, THREAD)
    result = call.invoke(graph, YES, THREAD)
    assert (result, ran) == ({"value": "new", "log": ["remark", "a", "1=yes", "2=yes", "new"]}, ["a"])


def test_an_edit_at_a_breakpoint_in_a_subgraph_repeats_nothing(saver, call):
    ran = []
    inner = chain(a=logs("a", ran), b=lambda state: {"log": [state["value"]]}).compile(interrupt_before=["b"])
    graph = chain(inner=inner).compile(saver)
    call.invoke(graph, {"value": "old"}, THREAD)
    graph.update_state(THREAD, {"value": "new"})
    assert (call.invoke(graph, None, THREAD)["log"], ran) == (["a", "new"], ["a"])


def test_an_answer_with_a_config_from_before_an_edit_finds_the_pause(saver, call):
    graph = chain(ask=asks("ok?")).compile(saver)
    call.invoke(graph, {}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.update_state(THREAD, {"log": ["remark"]})
    assert call.invoke(graph, YES, paused)["log"] == ["remark", "ok?=yes"]


def test_naming_the_latest_checkpoint_is_no_new_work(saver, call):
    ran = []
    graph = side_by_side(ask=asks("ok?"), pay=logs("paid", ran)).compile(saver)
    call.invoke(graph, {}, THREAD)
    ids = pending(graph)
    call.invoke(graph, None, graph.get_state(THREAD).config)
    graph.update_state(graph.get_state(THREAD).config, {"value": 1})
    assert pending(graph) == ids
    assert (call.invoke(graph, YES, THREAD)["log"], ran) == (["ok?=yes", "paid"], ["paid"])


def test_writes_that_clashed_are_not_kept_by_an_edit(saver, call):
    nodes = {name: lambda s, name=name: None if s.get("value") else {"value": name} for name in "ab"}
    graph = side_by_side(**nodes).compile(saver)
    with pytest.raises(InvalidUpdateError):
        call.invoke(graph, {}, THREAD)
    graph.update_state(THREAD, {"value": "settled"})
    assert call.invoke(graph, None, THREAD)["value"] == "settled"


def test_work_outlives_edits_on_both_sides_of_a_migration(saver, call):
    ran = []
    fetch = task(name="fetch")(lambda: ran.append("fetch") or "fetched")
    inner = chain(a=logs("a", ran), ask=asks("ok?")).compile()

    def work(state):
        return {"log": [fetch().result(), *inner.invoke({})["log"]]}

    old = side_by_side(before=work, pay=logs("paid", ran)).compile(saver, version=1)
    call.invoke(old, {"value": 1}, THREAD)
    old.update_state(THREAD, {"log": ["first"]})
    cents = Migration(nodes={"before": "after"}, state=lambda s: s | {"value": s["value"] * 100})
    new = side_by_side(after=work, pay=logs("paid", ran)).compile(saver, version=2, migrations={2: cents})
    ids = pending(old)
    new.update_state(THREAD, {"log": ["second"]})
    result = call.invoke(new, Command(resume={ids["ok?"]: "yes"}), THREAD)
    assert result == {"value": 100, "log": ["paid", "first", "second", "fetched", "a", "ok?=yes"]}
    assert sorted(ran) == ["a", "fetch", "paid"]


# Other input


def test_other_input_keeps_what_the_state_showed(saver, call):
    graph = side_by_side(ask=asks("ok?"), pay=lambda state: {"log": [state["value"]]}).compile(saver)
    call.invoke(graph, {"value": "first"}, THREAD)
    assert call.invoke(graph, {"value": "second"}, THREAD)["log"] == ["first", "second"]


@pytest.mark.parametrize(("again", "paid"), [(1, ["paid"]), (2, ["paid", "paid"])], ids=["same", "other"])
def test_only_the_same_input_after_a_failure_starts_without_its_writes(saver, call, again, paid):
    graph = side_by_side(a=logs("paid"), b=fails(ConnectionError())).compile(saver)
    with pytest.raises(ConnectionError):
        call.invoke(graph, {"value": 1}, THREAD | {"max_concurrency": 1})
    assert call.invoke(graph, {"value": again}, THREAD)["log"] == [*paid, "ok"]


def test_a_half_met_join_is_reported_and_not_completed_by_the_next_run(saver, call):
    builder = chain(pick=lambda _: None).add_conditional_edges("pick", lambda state: state["value"])
    for name in ("a", "b", "both"):
        builder.add_node(name, logs(name))
    graph = builder.add_edge(["a", "b"], "both").compile(saver)
    with pytest.warns(RotondaWarning, match="'both'"):
        call.invoke(graph, {"value": "a"}, THREAD)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RotondaWarning)
        assert call.invoke(graph, {"value": "b"}, THREAD)["log"] == ["a", "b"]


def test_a_deferred_node_waits_for_sends_and_for_deferred_nodes_that_lead_to_it(call):
    builder = chain(plan=lambda _: Command(goto=Send("sent", {}))).add_node("sent", logs("sent"))
    for name in ("sum", "report"):
        builder.add_node(name, logs(name), defer=True).add_edge("plan", name)
    assert call.invoke(builder.add_edge("sum", "report").compile(), {})["log"] == ["sent", "sum", "report"]


def route_away_and_back(graph):
    graph.invoke({"value": 900}, THREAD)
    for value in (9, 8, 900, 9, 900):
        graph.update_state(THREAD, {"value": value})
    graph.invoke(None, THREAD)


@pytest.mark.parametrize("schedule", ["steps", "eager"])
@pytest.mark.parametrize("fee", ["fee", Send("fee", 1)])
def test_edits_that_route_away_and_back_repeat_no_finished_task(saver, schedule, fee):
    ran = []
    builder = (
        StateGraph(State)
        .add_node("ask", asks("ok?"))
        .add_sequence([("fee", logs("fee", ran)), ("mail", logs("mail"))])
    )
    builder.add_conditional_edges(
        START, lambda s: ["ask", fee] if s["value"] > 100 else END, ["ask", "fee", END]
    )
    graph = builder.compile(saver, schedule=schedule)
    route_away_and_back(graph)
    assert (sorted(graph.invoke(YES, THREAD)["log"]), ran) == (["fee", "mail", "ok?=yes"], ["fee"])


@pytest.mark.parametrize("schedule", ["steps", "eager"])
def test_a_finished_tasks_sends_outlast_edits_that_route_away_and_back(saver, schedule):
    ran = []

    def fee(state):
        ran.append("fee")
        return Command(update={"log": ["fee"]}, goto=Send("mail", "ann"))

    builder = StateGraph(State).add_node("ask", asks("ok?")).add_node("mail", lambda to: {"log": [to]})
    builder.add_node(fee, destinations=("mail",)).add_conditional_edges(
        START, lambda s: ["ask", "fee"] if s["value"] > 100 else END, ["ask", "fee", END]
    )
    graph = builder.compile(saver, schedule=schedule)
    route_away_and_back(graph)
    assert (sorted(graph.invoke(YES, THREAD)["log"]), ran) == (["ann", "fee", "ok?=yes"], ["fee"])
