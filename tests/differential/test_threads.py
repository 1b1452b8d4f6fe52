"""Persistence, durable execution, pauses, time travel and subgraphs."""

import asyncio
from typing import TypedDict

from differential.guides import THREAD, Log, asks, chain, fan, history, outcome, same, saved, says
from pydantic import BaseModel


@same
def test_reading_history(lib):
    graph = saved(lib, chain(lib, a=says("a"), b=says("b")))
    yield graph.get_state(THREAD), history(graph), outcome(graph.invoke, None, THREAD)
    graph.invoke({}, {**THREAD, "metadata": {"reviewer": "lead"}})
    graph.invoke({}, THREAD)
    shots = history(graph)
    yield history(graph, limit=2), history(graph, before=shots[3].config, limit=2)
    yield history(graph, filter={"source": "input"}), history(graph, filter={"reviewer": "lead", "step": 1})
    yield graph.get_state(shots[2].config), history(graph, shots[2].config)


@same
def test_asking_the_saver(lib):
    graph = saved(lib, chain(lib, a=lambda state: {"log": ["a"], "text": "t"}))
    graph.invoke({}, THREAD)
    found = graph.checkpointer.get_tuple(THREAD)
    yield found.config, found.metadata, found.parent_config, found.checkpoint["channel_values"]
    yield [entry.metadata for entry in graph.checkpointer.list(THREAD, limit=2)]
    graph.checkpointer.delete_thread("t")
    yield graph.checkpointer.get_tuple(THREAD), history(graph)


@same
def test_sqlite_and_the_durability_modes(lib):
    for durability in ("sync", "async", "exit"):
        with lib.SqliteSaver.from_conn_string(":memory:") as saver:
            graph = chain(lib, a=says("a"), b=asks(lib, "go?"), c=says("c")).compile(saver)
            yield graph.invoke({}, THREAD, durability=durability), graph.get_state(THREAD)
            yield graph.invoke(lib.Command(resume="yes"), THREAD, durability=durability)
            yield [(shot.values, shot.next, shot.metadata) for shot in history(graph)]


@same
def test_editing_an_empty_thread(lib):
    for as_node in (None, "a", lib.START, "__input__", "missing"):
        graph = saved(lib, chain(lib, a=says("a"), b=says("b")))
        yield outcome(graph.update_state, THREAD, {"log": ["seed"]}, as_node), history(graph)
        yield outcome(graph.invoke, None, THREAD)


@same
def test_an_edit_may_be_a_command_or_an_overwrite(lib):
    builder = chain(lib, a=says("a"), b=says("b")).add_node("aside", says("aside"))
    graph = saved(lib, builder, interrupt_before=["b"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, {"log": lib.Overwrite(["fresh"])})
    graph.update_state(THREAD, lib.Command(update={"text": "t"}, goto="aside"))
    yield graph.get_state(THREAD), graph.invoke(None, THREAD)


@same
def test_editing_a_copy(lib):
    graph = saved(lib, chain(lib, a=says("a"), b=says("b")), interrupt_before=["b"])
    graph.invoke({}, THREAD)
    graph.update_state(THREAD, None, as_node="__copy__")
    graph.update_state(THREAD, {"log": ["edit"]})
    yield history(graph), graph.invoke(None, THREAD)


@same
def test_any_value_is_an_answer(lib):
    for answer in (False, 0, "", [], {"action": "edit"}, ["a", "b"]):
        graph = saved(lib, chain(lib, ask=asks(lib, {"question": "?"})))
        graph.invoke({}, THREAD)
        yield graph.invoke(lib.Command(resume=answer), THREAD)
    unsaved = chain(lib, ask=asks(lib, "?")).compile()
    yield unsaved.invoke({}), outcome(unsaved.invoke, lib.Command(resume=1))


@same
def test_asking_until_the_answer_is_valid(lib):
    def age(state):
        prompt = "age?"
        while not isinstance(answer := lib.interrupt(prompt), int):
            prompt = f"{answer!r} is no number"
        return {"log": [answer]}

    graph = saved(lib, chain(lib, age=age))
    yield graph.invoke({}, THREAD, version="v2")
    for answer in ("old", "older", 30):
        yield graph.invoke(lib.Command(resume=answer), THREAD), graph.get_state(THREAD).interrupts


@same
def test_typed_answers(lib):
    class Decision(BaseModel):
        amount: int

    def ask(state):
        return {"log": [lib.interrupt("how much?", response_schema=Decision).amount]}

    graph = saved(lib, chain(lib, ask=ask))
    yield (first := graph.invoke({}, THREAD))
    yield outcome(graph.invoke, lib.Command(resume={"amount": "lots"}), THREAD)
    yield graph.get_state(THREAD).interrupts == tuple(first["__interrupt__"])
    yield graph.invoke(lib.Command(resume={"amount": "7"}), THREAD)


@same
def test_breakpoints_given_with_the_call(lib):
    graph = saved(lib, chain(lib, a=says("a"), b=says("b"), c=says("c")))
    yield list(graph.stream({}, THREAD, interrupt_before="*")), graph.get_state(THREAD).next
    yield list(graph.stream(None, THREAD, interrupt_after="*")), graph.get_state(THREAD).next
    yield list(graph.stream(None, THREAD, interrupt_after=["c"])), graph.get_state(THREAD).next


@same
def test_answering_a_replay_and_a_fork(lib):
    graph = saved(lib, chain(lib, a=says("a"), first=asks(lib, "1?"), second=asks(lib, "2?")))
    for given in ({}, lib.Command(resume="x"), lib.Command(resume="y")):
        graph.invoke(given, THREAD)
    before = {shot.next: shot.config for shot in history(graph)}
    yield graph.invoke(None, before["second",]), graph.invoke(lib.Command(resume="z"), THREAD)
    fork = graph.update_state(before["first",], {"log": ["edited"]})
    yield graph.invoke(None, fork), graph.invoke(lib.Command(resume="p"), fork)
    yield graph.invoke(lib.Command(resume="q"), THREAD)


@same
def test_a_subgraph_with_other_keys(lib):
    Inner = TypedDict("Inner", {"word": str})  # noqa: UP013
    inner = chain(lib, Inner, up=lambda state: {"word": state["word"].upper()}).compile()
    graph = chain(lib, call=lambda state: {"text": inner.invoke({"word": state["text"]})["word"]}).compile()
    yield list(graph.stream({"text": "a"}, subgraphs=True))
    yield [name for name, _ in graph.get_subgraphs(recurse=True)], sorted(graph.get_graph(xray=True).nodes)


@same
def test_what_a_subgraph_remembers_between_calls(lib):
    for checkpointer in (None, True, False):
        inner = chain(lib, count=lambda state: {"log": [len(state["log"])]}).compile(checkpointer)
        graph = saved(
            lib, chain(lib, call=lambda state, inner=inner: {"text": str(inner.invoke({"log": []}))})
        )
        yield [graph.invoke({}, THREAD) for _ in range(3)]
    yield outcome(chain(lib, a=says("a")).compile(True).invoke, {}, THREAD)


@same
def test_editing_a_paused_subgraph(lib):
    inner = chain(lib, a=says("a"), b=says("b"), c=says("c")).compile(interrupt_before=["b"])
    graph = saved(lib, chain(lib, inner=inner, after=says("after")))
    graph.invoke({}, THREAD)
    shot = graph.get_state(THREAD, subgraphs=True).tasks[0].state
    yield shot, history(graph, graph.get_state(THREAD).tasks[0].state)
    yield graph.update_state(shot.config, {"log": ["by hand"]}, as_node="b")
    yield graph.invoke(None, THREAD)


@same
def test_resuming_with_a_subgraphs_config(lib):
    inner = chain(lib, a=says("a"), ask=asks(lib, "?")).compile()
    graph = saved(lib, chain(lib, inner=inner, after=says("after")))
    graph.invoke({}, THREAD)
    yield graph.invoke(
        lib.Command(resume="yes"), graph.get_state(THREAD, subgraphs=True).tasks[0].state.config
    )


@same
def test_handing_over_to_the_parent(lib):
    def leave(state):
        return lib.Command(
            graph=lib.Command.PARENT, goto=[lib.Send("other", {"text": "t"})], update={"text": "u"}
        )

    inner = chain(lib, a=says("a"), leave=leave).compile()
    builder = fan(lib, inner=inner).add_node("other", lambda state: {"log": [state["text"]]})
    yield list(builder.compile().stream({}, subgraphs=True))
    error = outcome(inner.invoke, {})
    yield error, error.args[0].update


@same
def test_handing_over_after_a_failure(lib):
    results = iter([None, lib.Command(graph=lib.Command.PARENT, update={"text": "t"})])
    inner = chain(lib, leave=lambda state: next(results) or 1 / 0).compile()
    graph = saved(lib, chain(lib, inner=inner))
    yield outcome(graph.invoke, {}, THREAD)
    yield list(graph.stream(None, THREAD, stream_mode="tasks", subgraphs=True))


@same
def test_a_replay_rewinds_a_subgraph_inside_one_without_checkpoints(lib):
    inner = chain(lib, count=lambda state: {"log": [len(state["log"])]}).compile(True)
    graph = saved(lib, chain(lib, middle=chain(lib, inner=inner).compile(False)))
    yield graph.invoke({}, THREAD), graph.invoke(None, history(graph)[1].config)


@same
def test_each_call_of_a_subgraph_has_its_own_task_ids(lib):
    inner = chain(lib, note=lambda state: {"text": lib.get_runtime().execution_info.task_id}).compile(True)
    builder = chain(lib, call=lambda state: {"log": [inner.invoke({})["text"]]})
    builder.add_conditional_edges("call", lambda state: "call" if len(state["log"]) < 2 else lib.END)
    yield len(set(builder.compile().invoke({})["log"]))


@same
def test_memory_across_threads(lib):
    def remember(state, runtime):
        shelf = ("facts", runtime.context["user"])
        runtime.store.put(shelf, state["text"], {"text": state["text"]})
        return {"log": sorted(item.key for item in lib.get_store().search(shelf))}

    inner = chain(lib, remember=remember).compile()
    graph = saved(lib, chain(lib, inner=inner), store=lib.InMemoryStore())
    for thread, user in [("a", "E-1"), ("b", "E-1"), ("c", "E-2")]:
        yield graph.invoke({"text": thread}, {"configurable": {"thread_id": thread}}, context={"user": user})
    yield graph.store.list_namespaces()


@same
def test_a_retry_runs_its_subgraph_anew(lib):
    drafts = iter(["poor", "good"])
    inner = chain(lib, draft=lambda state: {"text": next(drafts)}).compile()

    def review(state):
        if (text := inner.invoke({})["text"]) == "poor":
            raise ConnectionError
        return {"text": text}

    builder = lib.StateGraph(Log).add_node(review, retry_policy=lib.RetryPolicy(0, jitter=False))
    yield list(saved(lib, builder.set_entry_point("review")).stream({}, THREAD, subgraphs=True))


@same
def test_a_saver_subclass_and_control_values_in_the_state(lib):
    class Saver(lib.InMemorySaver):
        pass

    values = [lib.Send("a", 1), lib.Command(goto="a"), lib.Overwrite(2)]
    graph = chain(lib, a=lambda state: {"log": values}).compile(Saver())
    graph.invoke({}, THREAD)
    yield [type(value).__name__ for value in graph.get_state(THREAD).values["log"]]


@same
async def test_continuing_after_a_cancellation(lib):
    begun = asyncio.Event()

    async def slow(state):
        if not begun.is_set():
            begun.set()
            await asyncio.sleep(60)
        return {"log": ["slow"]}

    graph = saved(lib, chain(lib, a=says("a"), slow=slow))
    run = asyncio.ensure_future(graph.ainvoke({}, THREAD, durability="sync"))
    await begun.wait()
    run.cancel()
    yield await asyncio.gather(run, return_exceptions=True)
    yield (await graph.aget_state(THREAD)).next, await graph.ainvoke(None, THREAD)
