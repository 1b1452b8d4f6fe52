import operator
from typing import Annotated

import pytest
from pydantic import BaseModel
from support.graphs import THREAD, State, asks, chain, logs, pending, side_by_side
from typing_extensions import TypedDict

from rotonda.errors import GraphVersionError, RotondaWarning, UnknownInterruptError, UnknownNodeError
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, Migration, interrupt


class Cents(TypedDict, total=False):
    cents: int
    log: Annotated[list, operator.add]


def to_cents(state):
    return {"cents": state["value"] * 100, "log": state["log"]}


def test_a_thread_at_a_removed_node_never_looks_finished(saver):
    chain(approve=asks("pay")).compile(saver).invoke({}, THREAD)
    graph = chain(other=logs("other")).compile(saver)
    assert graph.get_state(THREAD).next == ("approve",)
    for given in (None, Command(resume="yes")):
        with pytest.raises(UnknownNodeError, match="'approve'"):
            graph.invoke(given, THREAD)
    assert saver.thread("t-1").status == "interrupted"


def test_a_renamed_node_keeps_its_pause_and_its_subgraph(saver):
    calls = []
    inner = chain(prepare=logs("prepared", calls), ask=asks("pay")).compile()
    old = chain(approve=inner).compile(saver, version=1)
    old.invoke({}, THREAD)
    new = chain(sign_off=inner).compile(
        saver, version=2, migrations={2: Migration(nodes={"approve": "sign_off"})}
    )
    [waiting] = new.get_state(THREAD, subgraphs=True).tasks
    assert (waiting.name, waiting.state.next) == ("sign_off", ("ask",))
    assert new.invoke(Command(resume={pending(old)["pay"]: "yes"}), THREAD) == {
        "log": ["prepared", "pay=yes"]
    }
    assert calls == ["prepared"]
    assert saver.thread("t-1").version == "2"


def test_each_migration_runs_once_and_in_order(saver):
    chain(first=asks("a"), second=asks("b")).compile(saver).invoke({"value": 5}, THREAD)
    migrations = {"1.10": lambda state: {**state, "cents": state["cents"] + 1}, "1.9": to_cents}
    graph = chain(Cents, first=asks("a"), second=asks("b")).compile(
        saver, version="1.10", migrations=migrations
    )
    assert graph.get_state(THREAD).values["cents"] == 501
    graph.invoke(Command(resume=1), THREAD)
    assert graph.invoke(Command(resume=2), THREAD) == {"cents": 501, "log": ["a=1", "b=2"]}


def test_what_a_finished_sibling_wrote_is_migrated_too(saver):
    calls = []

    def build(state, **options):
        builder = side_by_side(
            state, price=lambda _: calls.append(1) or {"value": 7, "log": ["price"]}, ask=asks("ok")
        )
        return (
            builder.add_node("pay", logs("paid")).add_edge(["price", "ask"], "pay").compile(saver, **options)
        )

    build(chain().state_schema).invoke({}, THREAD)
    graph = build(Cents, version=2, migrations={2: to_cents})
    graph.invoke(None, THREAD)
    assert graph.invoke(Command(resume="y"), THREAD) == {"cents": 700, "log": ["ok=y", "price", "paid"]}
    assert calls == [1]


def test_a_join_under_way_survives_a_rename(saver):
    def build(early, **options):
        builder = side_by_side(**{early: logs("early")}, slow=logs("slow")).add_node("ask", asks("ok"))
        builder.add_node("pay", logs("paid")).add_edge("slow", "ask").add_edge([early, "ask"], "pay")
        return builder.compile(saver, **options)

    build("old").invoke({}, THREAD)
    graph = build("new", version=1, migrations={1: Migration(nodes={"old": "new"})})
    assert graph.invoke(Command(resume="y"), THREAD)["log"][-1] == "paid"


def test_a_refused_resume_or_failed_migration_leaves_the_old_version(saver):
    old = chain(ask=asks("pay")).compile(saver, version=1)
    old.invoke({"value": 1}, THREAD)
    with pytest.raises(UnknownInterruptError):
        chain(Cents, ask=asks("pay")).compile(saver, version=2, migrations={2: to_cents}).invoke(
            Command(resume={"0" * 32: "yes"}), THREAD
        )
    with pytest.raises(GraphVersionError, match="whole state"):
        chain(ask=asks("pay")).compile(saver, version=2, migrations={2: lambda state: None}).invoke(
            None, THREAD
        )
    assert old.invoke(Command(resume="yes"), THREAD) == {"value": 1, "log": ["pay=yes"]}


def test_old_code_leaves_a_newer_thread_alone(saver):
    chain(ask=asks("pay")).compile(saver, version=3).invoke({}, THREAD)
    with pytest.raises(GraphVersionError, match="version 3"):
        chain(ask=asks("pay")).compile(saver, version=2).invoke(Command(resume="yes"), THREAD)


def test_one_call_lists_the_threads_that_a_new_graph_cannot_continue(saver):
    class Strict(BaseModel):
        value: int
        log: Annotated[list, operator.add]

    def build(state, inner):
        builder = chain(state, first=asks("a"), second=chain(**{inner: asks("b")}).compile())
        return builder.compile(saver, name="expenses")

    old = build(chain().state_schema, "sign")
    for name, value, answers in (("fits", 1, 0), ("text", "x", 0), ("deep", 1, 1), ("done", "x", 2)):
        config = {"configurable": {"thread_id": name}}
        old.invoke({"value": value}, config)
        for _ in range(answers):
            old.invoke(Command(resume="y"), config)
    problems = dict(build(Strict, "renamed").check_threads())
    assert problems.keys() == {"text", "deep"}
    assert "ValidationError" in problems["text"]
    assert "'sign'" in problems["deep"]


@pytest.mark.parametrize(
    "options", [{"version": "a1b2c3"}, {"migrations": {2: dict}}, {"version": 1, "migrations": {2: dict}}]
)
def test_versions_must_be_ordered(options):
    with pytest.raises(ValueError, match="version"):
        chain(ask=asks("pay")).compile(**options)


def test_a_migration_that_the_thread_has_had_is_not_run_again(saver):
    def build(version):
        migrations = {to: lambda state, to=to: {"log": [*state["log"], to]} for to in range(1, version + 1)}
        return chain(ask=asks("ok")).compile(saver, version=version, migrations=migrations)

    build(2).invoke({}, THREAD)
    assert build(3).get_state(THREAD).values == {"log": [3]}


def test_an_input_that_was_not_applied_yet_is_migrated_too(saver):
    chain(work=logs("work")).compile(saver).update_state(THREAD, {"value": 5}, as_node="__input__")
    graph = chain(Cents, work=logs("work")).compile(saver, version=1, migrations={1: to_cents})
    assert graph.invoke(None, THREAD) == {"cents": 500, "log": ["work"]}


def on_its_way_to(name, how, saver, **options):
    """A graph that pauses while node `name` is due, though not yet next."""
    builder = side_by_side(ask=asks("ok"), lead=lambda _: Command(goto=name if how == "goto" else ()))
    builder.add_node(name, logs("arrived"), defer=how == "defer")
    return (builder.add_edge(START, name) if how == "defer" else builder).compile(saver, **options)


@pytest.mark.parametrize("how", ["goto", "defer"])
def test_a_node_that_is_due_later_is_missed_when_removed_and_found_when_renamed(saver, how):
    on_its_way_to("old", how, saver).invoke({}, THREAD)
    with pytest.raises(UnknownNodeError, match="'old'"):
        on_its_way_to("new", how, saver).invoke(Command(resume="y"), THREAD)
    graph = on_its_way_to("new", how, saver, version=1, migrations={1: Migration(nodes={"old": "new"})})
    assert graph.invoke(Command(resume="y"), THREAD) == {"log": ["ok=y", "arrived"]}


def test_a_renamed_node_keeps_its_count_of_visits(saver):
    def build(name, **options):
        builder = StateGraph(State).add_node(name, asks("ok"), max_visits=2, on_max_visits=END)
        return builder.add_edge(START, name).add_edge(name, name).compile(saver, **options)

    for given in ({}, Command(resume=1)):
        build("old").invoke(given, THREAD)
    graph = build("new", version=1, migrations={1: Migration(nodes={"old": "new"})})
    assert graph.invoke(Command(resume=2), THREAD) == {"log": ["ok=1", "ok=2"]}


def test_a_check_that_matched_no_thread_names_the_graphs_that_have_some(saver):
    builder = chain(ask=asks("pay"))
    assert builder.compile(saver, name="mine").check_threads() == []
    builder.compile(saver, name="served").invoke({}, THREAD)
    with pytest.warns(RotondaWarning, match=r"checked nothing.*'mine'.*compile\(name='served'\)"):
        assert builder.compile(saver, name="mine").check_threads() == []
    builder.compile(saver, name="mine").invoke({}, {"configurable": {"thread_id": "other"}})
    assert builder.compile(saver, name="mine").check_threads() == []


@pytest.mark.parametrize("is_nested", [False, True])
@pytest.mark.parametrize("is_paused", [False, True])
@pytest.mark.parametrize("names", ["abc", "aba"])
def test_a_renamed_subgraph_keeps_its_own_state(saver, call, is_paused, is_nested, names):
    class Memory(State):
        turns: Annotated[int, operator.add]

    def count(state):
        if is_paused and not state["turns"]:
            interrupt("?")
        return {"turns": 1, "log": [state["turns"]]}

    inner = chain(Memory, count=count).compile(checkpointer=True)
    inner = chain(middle=inner).compile() if is_nested else inner
    renames = {2: Migration(nodes={"a": "b"}), 3: Migration(nodes={"b": names[2]})}

    def graph(version):
        migrations = {to: each for to, each in renames.items() if to <= version}
        return chain(**{names[version - 1]: inner}).compile(saver, version=version, migrations=migrations)

    call.invoke(graph(1), {"log": []}, THREAD)
    if is_paused:
        call.invoke(graph(2), Command(resume="yes"), THREAD)
    for version in (2, 2, 3):
        result = call.invoke(graph(version), {"log": ["again"]}, THREAD)
    assert result["log"] == [0, "again", 1, "again", 2, "again", 3]
