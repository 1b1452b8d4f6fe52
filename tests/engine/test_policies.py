import asyncio
import math
from types import SimpleNamespace

import pytest
from support.clocks import clock_of_timeouts
from support.graphs import AT_ONCE, THREAD, State, asks, fails, logs, one_node

from rotonda.cache.memory import InMemoryCache
from rotonda.engine import policies
from rotonda.engine.drivers import Action
from rotonda.errors import NodeError, NodeTimeoutError
from rotonda.graph import MessagesState, StateGraph
from rotonda.graph.message import push_message
from rotonda.types import CachePolicy, Command, RetryPolicy, Send, TimeoutPolicy, interrupt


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


def test_heartbeats_keep_a_send_alive_until_its_run_timeout(monkeypatch):
    clock = clock_of_timeouts(monkeypatch)

    async def beat(state, runtime):
        while True:
            clock.now += 0.01
            runtime.heartbeat()
            await asyncio.sleep(0.01)

    send = Send("work", {}, timeout=TimeoutPolicy(run_timeout=0.06, idle_timeout=0.04))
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


def test_a_handler_that_failed_is_given_the_nodes_error_again(saver):
    seen = []

    def handler(state, error: NodeError):
        seen.append(repr(error.error))
        if len(seen) == 1:
            raise ConnectionError("handler")

    graph = one_node(fails(ValueError("node")), error_handler=handler).compile(saver)
    with pytest.raises(ConnectionError):
        graph.invoke({}, THREAD)
    graph.invoke(None, THREAD)
    assert seen == ["ValueError('node')"] * 2


@pytest.fixture
def waits(monkeypatch):
    """The seconds that retries wait, on a clock that only they move."""
    waited = []
    monkeypatch.setattr(policies, "time", SimpleNamespace(monotonic=lambda: sum(waited)))
    monkeypatch.setattr(policies, "_NAP_SECONDS", math.inf)
    monkeypatch.setattr(policies, "sleep", lambda seconds: (Action(waited.append), seconds, None))
    return waited


def test_the_wait_between_attempts_grows_up_to_its_limit(waits):
    policy = RetryPolicy(initial_interval=1, backoff_factor=3, max_interval=5, max_attempts=4, jitter=False)
    one_node(fails(*[ConnectionError()] * 3), retry_policy=policy).compile().invoke({})
    assert waits == [1, 3, 5]


def test_a_retry_waits_as_long_as_the_server_asks_unless_that_is_too_long(waits):
    def busy(seconds):
        error = ConnectionError()
        error.headers = {"Retry-After": str(seconds)}
        return error

    graph = one_node(fails(busy(7), busy(500)), retry_policy=AT_ONCE).compile()
    with pytest.raises(ConnectionError) as caught:
        graph.invoke({})
    assert waits == [7]
    assert "500 s" in caught.value.__notes__[0]


def test_closing_a_stream_ends_the_wait_for_a_retry():
    attempts = []

    def work(state, writer):
        attempts.append(writer("trying"))
        raise ConnectionError

    graph = one_node(work, retry_policy=RetryPolicy(initial_interval=3, max_attempts=2)).compile()
    events = graph.stream({}, stream_mode="custom")
    next(events)
    events.close()
    assert len(attempts) == 1


def test_what_a_failed_attempt_pushed_is_not_written():
    flaky, ids = fails(ConnectionError(), then=lambda _: None), iter("12")

    def work(state):
        push_message({"role": "ai", "content": "hello", "id": next(ids)})
        return flaky(state)

    result = one_node(work, MessagesState, retry_policy=AT_ONCE).compile().invoke({})
    assert [message.id for message in result["messages"]] == ["2"]


def test_a_handler_begins_with_the_failure_stored_and_counts_its_own_attempts(saver):
    def handler(state, runtime):
        return {"log": [graph.get_state(THREAD).tasks[0].error, runtime.execution_info.node_attempt]}

    graph = one_node(fails(ValueError("closed")), error_handler=handler).compile(saver)
    assert graph.invoke({}, THREAD) == {"log": ["ValueError('closed')", 1]}


def test_events_do_not_keep_a_node_alive_if_only_heartbeats_count():
    async def chatter(state, writer):
        while True:
            writer("still here")
            await asyncio.sleep(0)

    policy = TimeoutPolicy(run_timeout=3, idle_timeout=0.05, refresh_on="heartbeat")
    with pytest.raises(NodeTimeoutError) as caught:
        asyncio.run(one_node(chatter, timeout=policy).compile().ainvoke({}))
    assert caught.value.kind == "idle"


def test_a_cached_node_is_routed_anew():
    routes = ["left", "right"]
    builder = one_node(logs("work"), cache_policy=CachePolicy())
    builder.add_node("left", logs("left")).add_node("right", logs("right"))
    graph = builder.add_conditional_edges("work", lambda _: routes.pop(0)).compile(cache=InMemoryCache())
    assert [graph.invoke({})["log"] for _ in range(2)] == [["work", "left"], ["work", "right"]]
