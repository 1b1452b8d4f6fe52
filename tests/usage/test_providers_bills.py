"""A call costs what its provider charges, whether it is read from the response or through LangChain."""

import sys

import anthropic.types
import genai_prices
import pytest
from langchain_anthropic.chat_models import _create_usage_metadata as from_anthropic
from langchain_core.messages import AIMessage
from langchain_openai.chat_models.base import _create_usage_metadata as from_openai
from langchain_openai.chat_models.base import _create_usage_metadata_responses as from_responses

from rotonda.errors import MissingExtraError
from rotonda.usage import report_usage

CLAUDE = "claude-sonnet-4-5"


def bill(model, terms=None, **counts):
    price = genai_prices.calc_price(genai_prices.Usage(**counts), model, price_context=terms)
    return pytest.approx(float(price.total_price))


def message(model, usage, content="", /, **about):
    return AIMessage(content, usage_metadata=usage, response_metadata={"model_name": model, **about})


def test_anthropics_cache_writes_and_searches():
    usage = anthropic.types.Usage(
        input_tokens=10,
        output_tokens=100,
        cache_read_input_tokens=1000,
        cache_creation_input_tokens=30_000,
        cache_creation={"ephemeral_5m_input_tokens": 10_000, "ephemeral_1h_input_tokens": 20_000},
        server_tool_use={"web_search_requests": 2, "web_fetch_requests": 0},
    )
    charged = (10 * 3 + 100 * 15 + 1000 * 0.3 + 10_000 * 3.75 + 20_000 * 6) / 1e6 + 2 * 0.01
    searches = [
        {"type": "server_tool_use", "name": name} for name in ("web_search", "web_fetch", "web_search")
    ]
    replies = [
        usage,
        {"usage": usage.model_dump()},
        message(CLAUDE, from_anthropic(usage), usage=usage.model_dump()),
        message(CLAUDE, from_anthropic(usage), searches),  # as a stream leaves it
    ]
    counted = [report_usage(reply, model=CLAUDE) for reply in replies]
    assert [(each.input_tokens, each.cost) for each in counted] == [(31_010, pytest.approx(charged))] * 4


@pytest.mark.parametrize("tier", ["default", "flex", "priority"])
def test_openais_service_tiers(tier):
    chat = {"prompt_tokens": 900, "completion_tokens": 90, "prompt_tokens_details": {"cached_tokens": 600}}
    responses = {"input_tokens": 900, "output_tokens": 90, "input_tokens_details": {"cached_tokens": 600}}
    replies = [{"model": "o3", "service_tier": tier, "usage": usage} for usage in (chat, responses)]
    replies += message("o3", from_openai(chat, tier)), message("o3", from_responses(responses, tier))
    charged = bill("o3", {"service_tier": tier}, input_tokens=900, output_tokens=90, cache_read_tokens=600)
    assert [report_usage(reply).cost for reply in replies] == [charged] * 4


def test_openais_audio():
    usage = {
        "prompt_tokens": 900,
        "completion_tokens": 90,
        "prompt_tokens_details": {"audio_tokens": 800},
        "completion_tokens_details": {"audio_tokens": 70},
    }
    model, totals = "gpt-audio", {"input_tokens": 900, "output_tokens": 90}
    charged = bill(model, **totals, input_audio_tokens=800, output_audio_tokens=70)
    assert report_usage(usage, model=model).cost == charged != report_usage(model=model, **totals).cost
    assert report_usage(message(model, from_openai(usage))).cost == charged


def test_geminis_tool_and_image_tokens():
    client = {
        "prompt_token_count": 100,
        "tool_use_prompt_token_count": 500,
        "candidates_token_count": 1300,
        "candidates_tokens_details": [{"modality": "IMAGE", "token_count": 1290}],
    }
    wire = {
        "promptTokenCount": 100,
        "toolUsePromptTokenCount": 500,
        "candidatesTokenCount": 1300,
        "candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}],
    }
    model = "gemini-2.5-flash-image"
    charged = pytest.approx((600 * 0.3 + 10 * 2.5 + 1290 * 30) / 1e6)
    assert report_usage({"model_version": model, "usage_metadata": client}).cost == charged
    assert report_usage({"modelVersion": model, "usageMetadata": wire}).cost == charged


def test_only_a_providers_own_response_needs_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "genai_prices", None)
    assert report_usage(message(None, {"input_tokens": 5, "output_tokens": 1, "total_tokens": 6})).tokens == 6
    with pytest.raises(MissingExtraError, match="'prices' extra"):
        report_usage({"usage": {"prompt_tokens": 5, "completion_tokens": 1}})
