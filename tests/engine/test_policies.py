import asyncio

import pytest
from support.graphs import THREAD, State, asks, fails, logs, one_node

from rotonda.cache.memory import InMemoryCache
from rotonda.errors import NodeTimeoutError
from rotonda.func import entrypoint, task
from rotonda.graph import StateGraph
from rotonda.types import CachePolicy, Command, RetryPolicy, Send, TimeoutPolicy, interrupt

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


def test_a_retry_keeps_its_idempotency_key_and_counts_attempts(call):
    seen, flaky = [], fails(ConnectionError(), ConnectionError())

    def work(state, runtime):
        seen.append(runtime.execution_info)
        return flaky(state)

    assert call.invoke(one_node(work, retry_policy=AT_ONCE).compile(), {}) == {"log": ["ok"]}
    assert [info.node_attempt for info in seen] == [1, 2, 3]
    assert len({info.idempotency_key for info in seen}) == 1


@pytest.mark.parametrize("errors", [[ValueError()], [ConnectionError()] * 3])
def test_a_bug_is_not_retried_and_attempts_run_out(errors):
    with pytest.raises(type(errors[0])):
        one_node(fails(*errors), retry_policy=AT_ONCE).compile().invoke({})


def test_a_handler_that_pauses_gets_the_error_again_without_its_node_running(saver, call):
    def handler(state, error):
        return {"log": [error.node, repr(error.error), interrupt("now what?")]}

    builder = one_node(fails(ValueError("closed")), error_handler=handler).add_node("next", logs("next"))
    graph = builder.add_edge("work", "next").compile(saver)
    call.invoke(graph, {}, THREAD)
    assert call.invoke(graph, Command(resume="skip"), THREAD) == {
        "log": ["work", "ValueError('closed')", "skip"]
    }


def test_a_pause_is_not_an_error(saver):
    graph = one_node(asks("ok"), error_handler=logs("handled"), retry_policy=AT_ONCE).compile(saver)
    assert graph.invoke({}, THREAD)["log"] == []


@pytest.mark.parametrize("kind", ["run", "idle"])
def test_a_timeout_cancels_the_attempt(kind):
    cancelled = []

    async def hang(state):
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    graph = one_node(hang, timeout=TimeoutPolicy(**{f"{kind}_timeout": 0.3})).compile()
    with pytest.raises(NodeTimeoutError) as caught:
        asyncio.run(graph.ainvoke({}))
    assert (caught.value.node, caught.value.kind, cancelled) == ("work", kind, [True])


def test_heartbeats_keep_a_send_alive_until_its_run_timeout():
    async def beat(state, runtime):
        while True:
            runtime.heartbeat()
            await asyncio.sleep(0)

    send = Send("work", {}, timeout=TimeoutPolicy(run_timeout=0.6, idle_timeout=0.4))
    graph = StateGraph(State).add_node("work", beat).set_conditional_entry_point(lambda _: send).compile()
    with pytest.raises(NodeTimeoutError, match="run timeout"):
        asyncio.run(graph.ainvoke({}))


def test_a_cached_node_runs_once_per_input_until_it_is_cleared(call):
    calls = []
    graph = one_node(logs("work", calls), cache_policy=CachePolicy()).compile(cache=InMemoryCache())
    for value in (1, 2, 1):
        assert call.invoke(graph, {"value": value})["log"] == ["work"]
    assert len(calls) == 2
    graph.clear_cache()
    call.invoke(graph, {"value": 1})
    assert len(calls) == 3


def test_finished_tasks_of_an_entrypoint_are_not_repeated(saver, call):
    calls = []

    @task
    def price(item):
        calls.append(item)
        return len(item)

    @task
    def approve(role):
        return interrupt(role)

    @entrypoint(saver)
    def order(items, previous=None):
        total = sum(future.result() for future in [price(item) for item in items])
        votes = [future.result() for future in [approve("legal"), approve("finance")]]
        return entrypoint.final(value=(total, votes, previous), save=total)

    def answer_all(given):
        pauses = call.invoke(order, given, THREAD)["__interrupt__"]
        return call.invoke(order, Command(resume={pause.id: pause.value for pause in pauses}), THREAD)

    assert answer_all(["a", "bb"]) == (3, ["legal", "finance"], None)
    assert sorted(calls) == ["a", "bb"]
    assert answer_all(["cccc"]) == (4, ["legal", "finance"], 3)


def test_async_tasks_run_side_by_side_and_may_start_tasks():
    @task
    def double(number):
        return 2 * number

    @task
    async def meet(events, mine):
        events[mine].set()
        await events[1 - mine].wait()
        return await double(mine)

    @entrypoint()
    async def both(_):
        events = [asyncio.Event(), asyncio.Event()]
        return await asyncio.gather(meet(events, 0), meet(events, 1))

    assert asyncio.run(both.ainvoke({})) == [0, 2]
