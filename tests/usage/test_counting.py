"""Usage per task, run and thread."""

import asyncio
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.language_models.fake_chat_models import FakeMessagesListChatModel
from langchain_core.messages import AIMessage
from support.spending import THREAD, fan, loop, once, pay, spend

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.func import entrypoint, task
from rotonda.observe import trail
from rotonda.types import Command, RetryPolicy, interrupt
from rotonda.usage import Usage, report_usage, set_price, track_usage

AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


def model(**options):
    usage = {"input_tokens": 100, "output_tokens": 10, "total_tokens": 110}
    reply = AIMessage("Yes.", usage_metadata=usage, response_metadata={"model_name": "house"})
    return FakeMessagesListChatModel(responses=[reply], **options)


def asks(state):
    model().invoke("Well?")
    return {"n": 1}


def test_a_thread_adds_up_its_runs():
    graph = loop(3).compile(InMemorySaver())
    graph.invoke({"n": 0}, THREAD)
    graph.invoke({"n": 0}, THREAD)
    spent = dict(spend(graph))
    assert spent.pop("seconds") > 0
    assert spent == {
        "calls": 4,
        "input_tokens": 400,
        "output_tokens": 40,
        "cost": 0.4,
        "unpriced_calls": 0,
        "steps": 4,
    }


def test_a_task_keeps_the_usage_of_every_attempt_and_of_its_run_before_a_pause():
    failures = [ConnectionError()]

    def node(state):
        pay(state)
        if failures:
            raise failures.pop()
        return {"n": interrupt("How many?")}

    graph = once(node, retry_policy=AT_ONCE).compile(InMemorySaver())
    graph.invoke({"n": 0}, THREAD)
    graph.invoke(Command(resume=1), THREAD)
    assert (
        trail(graph, "t").steps[-1].visits[0].usage["calls"]
        == spend(graph)["calls"]
        == spend(graph)["steps"]
        == 3
    )


def test_a_failed_run_is_paid_for():
    graph = once(lambda state: pay(state)["missing"]).compile(InMemorySaver())
    with pytest.raises(KeyError):
        graph.invoke({"n": 0}, THREAD)
    assert spend(graph)["cost"] == 0.1


@pytest.mark.parametrize("checkpointer", [None, False])
def test_subgraphs_and_parallel_branches_count_once_and_in_the_task_around_them(checkpointer):
    graph = once(fan(40, asks).compile(checkpointer), "team").compile(InMemorySaver())
    with track_usage() as tracked:
        graph.invoke({"n": 0}, THREAD)
    assert (spend(graph)["calls"], spend(graph)["steps"]) == (40, 41)
    assert trail(graph, "t").steps[-1].visits[0].usage["input_tokens"] == 4000
    assert tracked.by_node == {"team|work": tracked.total}


def test_child_tasks_count():
    @entrypoint(InMemorySaver())
    def main(width):
        return [future.result() for future in [task(pay)({}) for _ in range(width)]]

    main.invoke(3, THREAD)
    assert (spend(main)["calls"], spend(main)["steps"]) == (3, 4)


@pytest.mark.parametrize("mode", ["values", "messages"])
def test_a_graph_that_a_node_runs_on_another_thread_is_on_both_accounts(mode):
    inner = loop(2, asks).compile(InMemorySaver())
    outer = once(lambda _: inner.invoke({"n": 0}, {"thread_id": "inner"})).compile(InMemorySaver())
    outer.invoke({"n": 0}, THREAD, stream_mode=mode, subgraphs=True)
    assert spend(outer)["calls"] == spend(inner, "inner")["calls"] == 2


def test_an_edit_leaves_the_account_alone():
    graph = once().compile(InMemorySaver())
    graph.invoke({"n": 0}, THREAD)
    before = spend(graph)
    graph.update_state(THREAD, {"n": 5})
    assert spend(graph) == before


async def asks_async(state):
    await model().ainvoke("Well?")


def asks_in_a_thread(state, config):
    with ThreadPoolExecutor() as pool:
        pool.submit(model().invoke, "Well?", config).result()


def also_reports(state):
    report_usage(model().invoke("Well?"))


@pytest.mark.parametrize("callbacks", [None, [BaseCallbackHandler()]])
@pytest.mark.parametrize("mode", ["values", "messages"])
@pytest.mark.parametrize("node", [asks, asks_async, asks_in_a_thread, also_reports])
def test_a_langchain_model_is_counted_once_with_nothing_set_up(node, mode, callbacks):
    set_price("house", input=10, output=100)
    graph = once(once(node).compile()).compile()
    with track_usage() as tracked:
        asyncio.run(graph.ainvoke({"n": 0}, {"callbacks": callbacks}, stream_mode=mode, subgraphs=True))
    assert tracked.total == Usage(1, 100, 10, 0.002)


def test_an_answer_from_langchains_cache_is_not_a_call():
    cached = model(cache=InMemoryCache())
    with track_usage() as tracked:
        loop(3, lambda _: {"n": len([cached.invoke("Well?")])}).compile().invoke({"n": 0})
    assert tracked.total.calls == 1


def test_an_unknown_price_is_not_zero():
    usage = report_usage(model="house", input_tokens=5, output_tokens=1)
    assert usage.cost is None
    assert str(usage) == "1 call, 5 tokens in, 1 out, cost unknown"
    total = usage + report_usage(cost=0.25)
    assert (total.cost, total.known_cost) == (None, 0.25)
    assert str(total).endswith("$0.2500 and 1 unpriced")


@pytest.mark.skipif(sys.version_info < (3, 11), reason="genai-prices needs Python 3.11")
def test_the_most_specific_of_the_programs_prices_wins_over_the_librarys():
    def cost(name):
        return report_usage(model=name, input_tokens=100_000, output_tokens=0).cost

    assert cost("gpt-4o-mini-2024-07-18") == 0.015
    set_price("gpt-4o-mini*", input=20, output=0)
    set_price("gpt-*", input=10, output=0)
    set_price("gpt-4o", input=30, output=0)
    assert [cost("gpt-5"), cost("gpt-4o-mini-2024-07-18"), cost("gpt-4o")] == [1, 2, 3]


@pytest.mark.parametrize(
    "usage",
    [
        {"prompt_tokens": 100, "completion_tokens": 10, "prompt_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 100, "output_tokens": 10, "input_tokens_details": {"cached_tokens": 60}},
        {"input_tokens": 40, "output_tokens": 10, "cache_read_input_tokens": 60},
        {"input_tokens": 100, "output_tokens": 10, "input_token_details": {"cache_read": 60}},
        {
            "prompt_token_count": 100,
            "candidates_token_count": 4,
            "thoughts_token_count": 6,
            "cached_content_token_count": 60,
        },
    ],
    ids=["openai chat", "openai responses", "anthropic", "langchain", "gemini"],
)
def test_each_providers_way_to_count_cached_tokens_gives_the_same_bill(usage):
    set_price("house", input=10, output=100, cache_read=1)
    expected = Usage(1, 100, 10, (40 * 10 + 10 * 100 + 60) / 1e6)
    assert report_usage({"model": "house", "usage": usage}) == report_usage(usage, model="house") == expected


def test_what_a_gateway_charged_is_the_cost_if_it_is_a_number():
    assert report_usage({"usage": {"prompt_tokens": 5, "cost": 0.5}}).cost == 0.5
    assert report_usage({"usage": {"prompt_tokens": 5, "cost": {"total": 0.5}}}).cost is None
    reply = model().invoke("Well?")
    reply.response_metadata["token_usage"] = {"cost": 0.5}
    assert report_usage(reply).cost == 0.5


def test_a_response_without_usage_is_a_call_of_unknown_cost():
    assert report_usage({"model": "gpt-4o", "usage": None}) == Usage(calls=1, unpriced_calls=1)


@pytest.mark.parametrize("given", [{"cost": -1}, {"cost": float("nan")}, {"input_tokens": "5"}])
def test_amounts_that_would_corrupt_the_account_are_refused(given):
    with pytest.raises(ValueError, match="number of 0 or more"):
        report_usage(**given)


def test_what_is_no_response_is_refused():
    with pytest.raises(TypeError, match="no usage in a str"):
        report_usage("Yes.")
