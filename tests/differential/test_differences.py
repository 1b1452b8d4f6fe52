"""The deliberate differences of `docs/differences.md`: what each library gives for the same program."""

import operator
from dataclasses import dataclass, field
from typing import Annotated, TypedDict

from differential.guides import THREAD, Log, asks, chain, fan, history, outcome, saved, says
from differential.libraries import LANGGRAPH, ROTONDA
from differential.plain import plain


def differs(langgraph, rotonda):
    def decorate(program):
        def test():
            assert plain(program(ROTONDA)) == rotonda
            assert plain(program(LANGGRAPH)) == langgraph

        return test

    return decorate


def fails_once(result):
    attempts = []

    def function(state):
        attempts.append(state)
        if len(attempts) == 1:
            raise ConnectionError
        return result

    return function


def refused(function, *arguments):
    return isinstance(outcome(function, *arguments), Exception)


def asks_twice(lib):
    return saved(lib, chain(lib, ask=lambda state: {"log": [lib.interrupt("1?"), lib.interrupt("2?")]}))


# Answers


@differs(langgraph=["a", "a"], rotonda=[])
def test_continuing_while_a_later_question_waits(lib):
    graph = asks_twice(lib)
    graph.invoke({}, THREAD)
    graph.invoke(lib.Command(resume="a"), THREAD)
    return graph.invoke(None, THREAD)["log"]


@differs(langgraph=[False, False], rotonda=[True, True])
def test_resuming_a_finished_or_unknown_thread(lib):
    graph = saved(lib, chain(lib, a=says("a")))
    graph.invoke({}, THREAD)
    return [refused(graph.invoke, lib.Command(resume=1), {"configurable": {"thread_id": t}}) for t in "tu"]


@differs(langgraph=["first"], rotonda=["second"])
def test_resuming_a_failed_thread(lib):
    flaky = fails_once(None)

    def ask(state):
        answer = lib.interrupt("?")
        return flaky(state) or {"log": [answer]}

    graph = saved(lib, chain(lib, ask=ask))
    graph.invoke({}, THREAD)
    outcome(graph.invoke, lib.Command(resume="first"), THREAD)
    return graph.invoke(lib.Command(resume="second"), THREAD)["log"]


@differs(langgraph=False, rotonda=True)
def test_resuming_a_checkpoint_that_was_answered(lib):
    graph = saved(lib, chain(lib, ask=asks(lib, "?")))
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke(lib.Command(resume="yes"), THREAD)
    return refused(graph.invoke, lib.Command(resume="no"), paused)


@differs(langgraph=["old"], rotonda=["new"])
def test_resuming_with_the_config_that_a_replay_started_from(lib):
    graph = saved(lib, chain(lib, ask=asks(lib, "?")))
    graph.invoke({}, THREAD)
    paused = graph.get_state(THREAD).config
    graph.invoke(lib.Command(resume="old"), THREAD)
    graph.invoke(None, paused)
    return graph.invoke(lib.Command(resume="new"), paused)["log"]


@differs(langgraph=False, rotonda=True)
def test_a_pause_is_streamed_once_it_can_be_answered(lib):
    graph = saved(lib, chain(lib, ask=asks(lib, "?")))
    for event in graph.stream({}, THREAD, durability="exit"):
        if "__interrupt__" in event:
            is_stored = bool(graph.get_state(THREAD).interrupts)
    return is_stored


@differs(langgraph=None, rotonda=["a", "b"])
def test_two_questions_in_a_subgraph_without_checkpoints(lib):
    inner = chain(lib, ask=lambda state: {"log": [lib.interrupt("1?"), lib.interrupt("2?")]}).compile(False)
    graph = saved(lib, chain(lib, inner=inner))
    results = [
        graph.invoke(given, THREAD) for given in ({}, lib.Command(resume="a"), lib.Command(resume="b"))
    ]
    return results[-1]["log"] or None


@differs(langgraph=["a", "b"], rotonda=["a"])
def test_a_breakpoint_at_the_recursion_limit(lib):
    graph = saved(lib, chain(lib, a=says("a"), b=says("b")), interrupt_before=["b"])
    if refused(graph.invoke, {}, {**THREAD, "recursion_limit": 1}):
        graph.invoke(None, THREAD)
    return graph.get_state(THREAD).values["log"]


# Failures and mistakes


@differs(langgraph=["a"], rotonda=["a", "b"])
def test_continuing_after_a_router_raised(lib):
    builder = chain(lib, a=says("a")).add_node("b", says("b")).add_conditional_edges("a", fails_once("b"))
    graph = saved(lib, builder)
    outcome(graph.invoke, {}, THREAD)
    return graph.invoke(None, THREAD)["log"]


@differs(langgraph=False, rotonda=True)
def test_going_to_no_node(lib):
    return refused(chain(lib, a=lambda state: lib.Command(goto="nowhere")).compile().invoke, {})


@differs(langgraph="raised InvalidUpdateError", rotonda=("a", "b"))
def test_reading_a_thread_after_writes_clashed(lib):
    graph = saved(lib, fan(lib, **dict.fromkeys("ab", lambda state: {"text": "t"})))
    outcome(graph.invoke, {}, THREAD)
    return outcome(lambda: graph.get_state(THREAD).next)


@differs(langgraph=False, rotonda=True)
def test_returning_an_object_with_none_of_the_keys(lib):
    @dataclass
    class Other:
        unrelated: int = 1

    return refused(chain(lib, a=lambda state: Other()).compile().invoke, {})


@differs(langgraph=False, rotonda=True)
def test_continuing_at_a_node_that_was_removed(lib):
    saver = lib.InMemorySaver()
    chain(lib, a=says("a"), b=says("b")).compile(saver, interrupt_before=["b"]).invoke({}, THREAD)
    return refused(chain(lib, a=says("a")).compile(saver).invoke, None, THREAD)


@differs(langgraph=["in", "a", "in", "a", "b"], rotonda=["in", "a", "b"])
def test_the_same_input_after_a_run_was_cut_off(lib):
    control = lib.RunControl()
    graph = saved(lib, chain(lib, a=lambda state: control.request_drain() or {"log": ["a"]}, b=says("b")))
    outcome(graph.invoke, {"log": ["in"]}, THREAD, control=control)
    return graph.invoke({"log": ["in"]}, THREAD)["log"]


@differs(langgraph=2, rotonda=1)
def test_a_retry_and_the_tasks_that_had_finished(lib):
    calls, flaky = [], fails_once(None)
    pay = lib.task(name="pay")(lambda: calls.append(1))

    @lib.entrypoint(lib.InMemorySaver(), retry_policy=lib.RetryPolicy(0, jitter=False))
    def flow(given):
        flaky(pay().result())

    flow.invoke(1, THREAD)
    return len(calls)


# State


@differs(langgraph=["a", "a"], rotonda=["a"])
def test_a_reducer_that_works_in_place(lib):
    State = TypedDict("State", {"log": Annotated[list, operator.iadd]})  # noqa: UP013
    graph = chain(lib, State, a=says("a")).add_conditional_edges("a", lambda state: lib.END).compile()
    return graph.invoke({"log": []})["log"]


@differs(langgraph=["a"], rotonda=["default", "a"])
def test_the_default_of_a_reducer_key(lib):
    @dataclass
    class State:
        log: Annotated[list, operator.add] = field(default_factory=lambda: ["default"])

    return chain(lib, State, a=says("a")).compile().invoke({})["log"]


@differs(langgraph="Overwrite", rotonda="str")
def test_overwriting_a_plain_key(lib):
    return type(
        chain(lib, a=lambda state: {"text": lib.Overwrite("t")}).compile().invoke({})["text"]
    ).__name__


@differs(langgraph=[[1, 2]], rotonda=[(1, 2)])
def test_a_stored_tuple(lib):
    graph = saved(lib, chain(lib, a=says((1, 2))))
    graph.invoke({}, THREAD)
    return graph.get_state(THREAD).values["log"]


@differs(langgraph=True, rotonda=False)
def test_a_credential_in_the_config(lib):
    graph = saved(lib, chain(lib, a=says("a")))
    graph.invoke({}, {"configurable": {"thread_id": "t", "api_key": "made up"}})
    return "api_key" in graph.get_state(THREAD).metadata


@differs(langgraph=1, rotonda=2)
def test_the_router_of_a_cached_node(lib):
    routed = []
    builder = (
        lib.StateGraph(Log).add_node("a", says("a"), cache_policy=lib.CachePolicy()).set_entry_point("a")
    )
    builder.add_conditional_edges("a", lambda state: routed.append(1) or lib.END)
    graph = builder.compile(cache=lib.InMemoryCache())
    graph.invoke({})
    graph.invoke({})
    return len(routed)


# Edits and time travel


@differs(langgraph=["by hand"], rotonda=["done", "by hand"])
def test_editing_beside_a_sibling_that_finished(lib):
    graph = saved(lib, fan(lib, ask=asks(lib, "?"), other=says("done")))
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": ["by hand"]}, as_node="ask")
    return graph.get_state(THREAD).values["log"]


@differs(langgraph=["a", "b"], rotonda=["a", "edit", "b"])
def test_forking_inside_a_subgraph(lib):
    inner = chain(lib, a=says("a"), b=says("b")).compile()
    graph = saved(lib, chain(lib, inner=inner))
    graph.invoke({}, THREAD)
    before_b = history(graph, history(graph)[1].tasks[0].state)[1]
    return graph.invoke(None, graph.update_state(before_b.config, {"log": ["edit"]}))["log"]


@differs(langgraph=["first"], rotonda=["first", "second"])
def test_continuing_at_a_subgraph_that_keeps_its_state(lib):
    inner = chain(lib, note=lambda state: {"log": [state["text"]]}).compile(True)
    builder = chain(lib, call=lambda state: {"text": " ".join(inner.invoke({"text": state["text"]})["log"])})
    graph = saved(lib, builder)
    graph.invoke({"text": "first"}, THREAD)
    graph.invoke({"text": "second"}, THREAD, interrupt_before=["call"])
    return graph.invoke(None, THREAD)["text"].split()


# What only Rotonda gets right, and generated graphs cannot compare


def test_a_pause_in_a_retried_subgraph_is_resumed_where_it_is():
    lib, drafts = ROTONDA, []
    draft = fails_once({"log": ["draft"]})
    inner = chain(lib, draft=lambda state: drafts.append(1) or draft(state), ask=asks(lib, "?")).compile()
    builder = lib.StateGraph(Log).add_node("inner", inner, retry_policy=lib.RetryPolicy(0, jitter=False))
    graph = saved(lib, builder.set_entry_point("inner"))
    graph.invoke({}, THREAD)
    assert graph.invoke(lib.Command(resume="yes"), THREAD) == {"log": ["draft", "yes"]}
    assert len(drafts) == 2


def test_history_on_exit_does_not_show_a_later_steps_result():
    lib = ROTONDA
    builder = chain(lib, count=lambda state: {"log": [len(state["log"])]})
    graph = saved(
        lib, builder.add_conditional_edges("count", lambda s: "count" if len(s["log"]) < 3 else lib.END)
    )
    graph.invoke({}, THREAD, interrupt_before=["count"], durability="exit")
    assert graph.invoke(None, THREAD, durability="exit") == {"log": [0, 1, 2]}
    assert history(graph)[1].tasks[0].result is None
