"""A call inside a task is known by its callee and arguments: it runs once, and gets its own result."""

import asyncio
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from datetime import datetime, timezone

import pytest
from langchain_core.messages import AIMessage
from support.graphs import AT_ONCE, THREAD, chain, fails, one_node

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.func import entrypoint, task
from rotonda.graph import MessagesState
from rotonda.prebuilt import ToolNode
from rotonda.runtime import get_runtime
from rotonda.types import Command, interrupt

YES = Command(resume="yes")


def key():
    return get_runtime().execution_info.idempotency_key


def counting(calls, kind="task"):
    """A `@task` or a subgraph call that returns its argument, and how many calls have run before it."""

    def work(value):
        calls.append(value)
        return [value, len(calls) - 1]

    if kind == "task":
        started = task(work)
        return lambda value: started(value).result()
    inner = chain(work=lambda state: {"value": work(state["value"])}).compile()
    return lambda value: inner.invoke({"value": value})["value"]


each_kind = pytest.mark.parametrize("kind", ["task", "subgraph"])


@each_kind
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_equal_calls_each_run_and_each_keep_their_result(saver, call, kind, durability):
    roll = counting(calls := [], kind)

    @entrypoint(saver)
    def flow(_):
        return [roll("die"), roll("die"), interrupt("again?"), roll("die")]

    call.invoke(flow, 0, THREAD, durability=durability)
    result = call.invoke(flow, YES, THREAD, durability=durability)
    assert (result, len(calls)) == ([["die", 0], ["die", 1], "yes", ["die", 2]], 3)


@each_kind
@pytest.mark.parametrize(
    "fresh",
    [uuid.uuid4, lambda: f"sent at {datetime.now(timezone.utc).isoformat()}", lambda: object().__hash__],
    ids=["uuid", "time", "object"],
)
def test_a_fresh_value_in_the_arguments_makes_no_new_call(saver, call, kind, fresh):
    send = counting(calls := [], kind)
    graph = one_node(lambda state: {"log": [send(str(fresh()))[1], interrupt("ok?")]}).compile(saver)
    call.invoke(graph, {}, THREAD)
    assert (call.invoke(graph, YES, THREAD)["log"], len(calls)) == ([0, "yes"], 1)


@each_kind
def test_after_an_edit_only_the_call_whose_argument_changed_runs(saver, call, kind):
    pay, (old, new) = counting(calls := [], kind), (str(uuid.uuid4()) for _ in range(2))
    graph = one_node(lambda state: {"log": [pay("fee"), pay(state["value"]), interrupt("ok?")]}).compile(
        saver
    )
    call.invoke(graph, {"value": old}, THREAD)
    graph.update_state(THREAD, {"value": new})
    assert call.invoke(graph, YES, THREAD)["log"] == [["fee", 0], [new, 2], "yes"]
    assert calls == ["fee", old, new]


@each_kind
def test_calls_that_a_deploy_reorders_keep_their_results(saver, call, kind):
    pay = counting(calls := [], kind)

    def deployed(*names):
        return one_node(lambda state: {"log": [*map(pay, names), interrupt("ok?")]}).compile(saver)

    call.invoke(deployed("ann", "bob"), {}, THREAD)
    assert call.invoke(deployed("bob", "ann"), YES, THREAD)["log"] == [["bob", 1], ["ann", 0], "yes"]
    assert calls == ["ann", "bob"]


@each_kind
def test_a_guess_that_proves_wrong_stops_the_run_and_is_not_made_again(saver, call, kind):
    pay = counting(calls := [], kind)

    def deployed(*names):
        return one_node(lambda state: {"log": [*map(pay, names), interrupt("ok?")]}).compile(saver)

    call.invoke(deployed("ann"), {}, THREAD)
    with pytest.raises(RuntimeError, match="another order"):
        call.invoke(deployed("bob", "ann"), YES, THREAD)
    assert call.invoke(deployed("bob", "ann"), None, THREAD)["log"] == [["bob", 1], ["ann", 0], "yes"]
    assert calls == ["ann", "bob"]


def test_a_new_answer_makes_new_calls(saver, call):
    pay, check = counting(calls := []), fails(ValueError("too much"))
    graph = one_node(lambda state: {"value": pay(interrupt("how much?"))} | check(state)).compile(saver)
    call.invoke(graph, {}, THREAD)
    with pytest.raises(ValueError, match="too much"):
        call.invoke(graph, Command(resume=2000), THREAD)
    assert (call.invoke(graph, Command(resume=20), THREAD)["value"], calls) == ([20, 1], [2000, 20])


@pytest.mark.parametrize("durability", ["sync", "exit"])
def test_gathered_chains_keep_their_results_whichever_came_first(saver, durability):
    paid, broken, b_is_paid = [], ["A"], threading.Event()

    @task
    def fetch(name):
        assert name == "B" or b_is_paid.wait(30)
        return f"invoice {name}"

    @task
    def pay(invoice):
        if invoice[-1] in broken:
            raise ConnectionError(broken.pop())
        paid.append(invoice)
        b_is_paid.set()
        return f"paid {invoice}"

    async def settle(name):
        return await pay(await fetch(name))

    @entrypoint(saver)
    async def flow(names):
        return await asyncio.gather(*map(settle, names))

    with pytest.raises(ConnectionError):
        asyncio.run(flow.ainvoke("AB", THREAD, durability=durability))
    assert asyncio.run(flow.ainvoke(None, THREAD)) == ["paid invoice A", "paid invoice B"]
    assert paid == ["invoice B", "invoice A"]


def test_a_task_keeps_its_key_through_a_retry_a_failure_and_an_edit(saver, call):
    keys, flaky = [], fails(*[ConnectionError()] * 4)

    @task(retry_policy=AT_ONCE)
    def pay(name):
        keys.append((name, key()))
        return name == "ann" or flaky({})

    graph = one_node(lambda state: {"log": [pay(name).result() for name in ("ann", "bob")]}).compile(saver)
    with pytest.raises(ConnectionError):
        call.invoke(graph, {}, THREAD)
    graph.update_state(THREAD, {"value": "a remark"})
    call.invoke(graph, None, THREAD)
    assert [name for name, _ in keys] == ["ann"] + ["bob"] * 5
    assert len(set(keys)) == len({given for _, given in keys}) == 2


def test_new_input_and_a_fork_are_new_work(saver, call):
    keys = []
    pay = task(name="pay")(lambda: keys.append(key()))
    graph = one_node(lambda state: pay().result()).compile(saver)
    call.invoke(graph, {}, THREAD)
    call.invoke(graph, None, [*graph.get_state_history(THREAD)][1].config)
    call.invoke(graph, {}, THREAD)
    assert len(set(keys)) == 3


def test_a_result_that_the_failed_attempt_changed_is_handed_over_as_it_was(saver, call):
    fetch, flaky = task(name="fetch")(lambda: ["fetched"]), fails(ConnectionError())

    def node(state):
        (items := fetch().result()).append("added")
        return flaky(state) and {"log": items}

    graph = one_node(node, retry_policy=AT_ONCE).compile(saver)
    assert call.invoke(graph, {}, THREAD)["log"] == ["fetched", "added"]


@pytest.mark.parametrize("stop", ["retry", "failure", "pause"])
def test_each_tool_call_has_its_own_key_and_a_finished_one_is_not_repeated(saver, call, stop):
    ran, flaky = [], fails(ConnectionError())

    def pay(name: str):
        """Pay someone."""
        ran.append((name, key(), get_runtime().execution_info.task_id))
        if name == "bob":
            interrupt("bob?") if stop == "pause" else flaky({})
        return name

    names = ["ann", "ann", "bob"]
    requests = [{"name": "pay", "args": {"name": name}, "id": str(at)} for at, name in enumerate(names)]
    tools = ToolNode([pay], handle_tool_errors=False)
    graph = one_node(tools, MessagesState, retry_policy=AT_ONCE if stop == "retry" else None).compile(saver)
    with suppress(ConnectionError):
        call.invoke(graph, {"messages": [AIMessage("", tool_calls=requests)]}, THREAD)
    replies = call.invoke(graph, YES if stop == "pause" else None, THREAD)["messages"][1:]
    assert [reply.content for reply in replies] == names
    called, keys, task_ids = zip(*ran, strict=True)
    assert (sorted(called), len(set(keys)), len(set(task_ids))) == ([*names, "bob"], 3, 1)


def test_a_tool_call_is_stored_while_its_siblings_still_run(saver, call):
    ran, at_the_crash = [], []

    def pay(name: str):
        """Pay someone."""
        ran.append((name, key()))
        at_the_crash.append(saver.export_thread("t-1"))
        return name

    requests = [{"name": "pay", "args": {"name": name}, "id": name} for name in ("ann", "bob")]
    builder, given = (
        one_node(ToolNode([pay]), MessagesState),
        {"messages": [AIMessage("", tool_calls=requests)]},
    )
    call.invoke(builder.compile(saver), given, THREAD | {"max_concurrency": 1})
    (restarted := InMemorySaver()).import_thread(at_the_crash[1])
    replies = call.invoke(builder.compile(restarted), None, THREAD)["messages"][1:]
    assert ([reply.content for reply in replies], ran[2:]) == (["ann", "bob"], [ran[1]])


def test_a_call_from_a_nodes_own_thread_never_takes_the_result_in_its_place(saver):
    """Which of its threads comes first is chance, and the other may not have begun before the node stopped."""
    orders, price = [["ann"], ["bob", "ann"]], task(lambda name: name.upper(), name="price")

    def node(state):
        with ThreadPoolExecutor(1) as pool:
            prices = [
                pool.submit(copy_context().run, lambda n=n: price(n).result()).result() for n in orders.pop(0)
            ]
        interrupt("go on?")
        return {"value": prices}

    graph = one_node(node).compile(saver)
    graph.invoke({}, THREAD)
    assert graph.invoke(Command(resume=True), THREAD)["value"] == ["BOB", "ANN"]
