"""Usage and retries with each real client, on each wire protocol."""

import time
from email.utils import formatdate
from types import SimpleNamespace

import anthropic
import httpx
import openai
import pytest
from langchain_anthropic import ChatAnthropic
from langchain_openai import ChatOpenAI
from support.model_server import RETRY_AFTER
from support.spending import once

from rotonda.errors import RotondaWarning
from rotonda.types import RetryPolicy
from rotonda.types._policies import retry_after
from rotonda.usage import Budget, Usage, report_usage, track_usage

ASK = [{"role": "user", "content": "When?"}]
GPT, CLAUDE = "gpt-4o-2024-08-06", "claude-haiku-4-5"
BILLS = {GPT: Usage(1, 100, 6, 0.00031), CLAUDE: Usage(1, 100, 6, 0.00013)}
EAGER = RetryPolicy(initial_interval=0, jitter=False)


def with_openai(server):
    report_usage(openai.OpenAI(max_retries=0).chat.completions.create(model=GPT, messages=ASK))


def with_anthropic(server):
    report_usage(anthropic.Anthropic(max_retries=0).messages.create(model=CLAUDE, messages=ASK, max_tokens=9))


def with_httpx(server):
    response = httpx.post(f"{server.address}/v1/chat/completions", json={"model": GPT, "messages": ASK})
    report_usage(response.raise_for_status().json())


def with_langchain_openai(server, stream_usage=True):
    ChatOpenAI(model=GPT, max_retries=0, stream_usage=stream_usage).invoke(ASK)


def with_langchain_anthropic(server):
    ChatAnthropic(model=CLAUDE, max_retries=0, base_url=server.address).invoke(ASK)


CLIENTS = [with_openai, with_anthropic, with_httpx, with_langchain_openai, with_langchain_anthropic]


def run(call, server, policy=EAGER, **options):
    with track_usage() as usage:
        once(lambda _: call(server), retry_policy=policy).compile().invoke({"n": 0}, **options)
    return usage.total


@pytest.mark.parametrize("mode", ["values", "messages"])
@pytest.mark.parametrize("call", CLIENTS)
def test_refused_requests_are_repeated_after_the_wait_that_was_asked_and_cost_nothing(model, call, mode):
    model.faults = [500, 429]
    assert run(call, model, stream_mode=mode) == BILLS[model.requests[0]["model"]]
    assert len(model.requests) == 3
    assert model.times[2] - model.times[1] >= RETRY_AFTER


def test_a_wait_longer_than_the_policy_allows_fails_at_once(model):
    model.faults = [429]
    with pytest.raises(openai.RateLimitError) as caught:
        run(with_openai, model, RetryPolicy(max_interval=RETRY_AFTER / 2))
    assert "asks for a wait of 0.2 s" in caught.value.__notes__[0]


@pytest.mark.parametrize("call", [with_langchain_openai, with_langchain_anthropic])
def test_a_langchain_stream_that_is_cut_short_is_repeated_and_counted(model, call):
    model.faults = ["cut"]
    usage = run(call, model, stream_mode="messages", budget=Budget(cost=1))
    assert (usage.calls, usage.unpriced_calls, usage.cost) == (2, 1, None)


def test_a_stream_that_was_not_asked_for_its_usage_is_pointed_out(model):
    with pytest.warns(RotondaWarning, match="stream_usage=True"):
        run(lambda s: with_langchain_openai(s, False), model, stream_mode="messages", budget=Budget(tokens=9))


def waits(**headers):
    error = Exception()
    error.response = SimpleNamespace(headers={name.replace("_", "-"): text for name, text in headers.items()})
    return retry_after(error)


def test_each_form_of_retry_after_is_read():
    assert waits(Retry_After="7") == 7
    assert waits(retry_after="7", retry_after_ms="250") == 0.25
    assert waits(Retry_After=formatdate(time.time() + 3600, usegmt=True)) == pytest.approx(3600, abs=60)
    assert waits(Retry_After="-1") == waits(Retry_After="nan") == 0
    assert waits(Retry_After="soon") is waits() is None
