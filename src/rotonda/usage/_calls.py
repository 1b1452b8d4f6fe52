"""One call of a model. `genai-prices` reads a provider's usage, and LangChain's is put in that library's terms."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from rotonda._base.optional import require


@dataclass(slots=True)
class Call:
    """`input_tokens` includes the cached ones. A count is None if the provider gave none."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    details: dict[str, Any] = field(default_factory=dict)  # other counts, by their names in genai-prices
    terms: dict[str, str] = field(default_factory=dict)  # what selects a rate, such as the service tier
    cost: float | None = None

    @property
    def has_tokens(self) -> bool:
        return self.input_tokens is not None or self.output_tokens is not None


_TOTALS = ("input_tokens", "inputTokens", "prompt_tokens", "prompt_token_count", "promptTokenCount")

# The keys that tell an API's usage, the library's reader of it, and where that reader looks. The first fit counts.
_APIS = (
    ({"promptTokenCount"}, "google", "default", ["usageMetadata"]),
    ({"inputTokens"}, "aws", "default", ["usage"]),
    ({"prompt_cache_hit_tokens"}, "deepseek", "chat", ["usage"]),
    ({"prompt_tokens", "completion_tokens"}, "openai", "chat", ["usage"]),
    ({"prompt_tokens"}, "openai", "embeddings", ["usage"]),
    ({"input_token_details"}, "openai", "realtime", ["response", "usage"]),
    ({"input_tokens_details"}, "openai", "images", ["usage"]),
    ({"input_tokens_details"}, "openai", "responses", ["usage"]),
    ({"input_tokens"}, "anthropic", "default", ["usage"]),
)

_LANGCHAIN_DETAILS = {
    "input_token_details": {
        "audio": "input_audio_tokens",
        "cache_read": "cache_read_tokens",
        "cache_creation": "cache_write_tokens",
        "ephemeral_5m_input_tokens": "cache_write_5m_tokens",
        "ephemeral_1h_input_tokens": "cache_write_1h_tokens",
    },
    "output_token_details": {"audio": "output_audio_tokens", "reasoning": "output_reasoning_tokens"},
}
_LANGCHAIN_TIERS = ("priority", "flex")  # each is a detail, and a prefix of the others


def read_call(response: Any) -> Call | None:
    """From a response of LangChain, OpenAI, Anthropic, Gemini or Bedrock, its usage alone, or either as a dict."""
    about = _at(response, "response_metadata")
    call = Call(
        _at(response, "model", "model_version", "modelVersion") or _at(about, "model_name", "model"),
        _at(about, "model_provider"),
    )
    names = "usage_metadata", "usageMetadata", "usage"
    given = _at(response, *names) or response
    usage = _plain(given) if _at(given, *_TOTALS) is not None else {}
    counts = _langchain_counts(usage) if _is_langchains(usage, about) else _provider_counts(usage)
    if not counts:
        return call if any(_has(response, name) for name in names) else None
    call.input_tokens, call.output_tokens = (
        counts.pop("input_tokens", None),
        counts.pop("output_tokens", None),
    )
    original = _at(about, "token_usage", "usage") or usage  # what the provider itself said
    if searches := _web_searches(response, original):
        counts["web_searches"] = searches
    call.details, call.terms = counts, _terms(about or response, usage, original)
    charged = _at(original, "cost")  # gateways say it, and not all as a number
    call.cost = charged if type(charged) in (int, float) and 0 <= charged < math.inf else None
    return call


def read_llm_output(output: Mapping[str, Any]) -> Call:
    """A LangChain model that returns text, not a message, has only these totals."""
    usage = _at(output, "token_usage", "usage")
    return Call(
        input_tokens=_at(usage, "prompt_tokens", "input_tokens"),
        output_tokens=_at(usage, "completion_tokens", "output_tokens"),
    )


def _provider_counts(usage: dict[str, Any]) -> dict[str, Any]:
    if "prompt_token_count" in usage:  # Gemini's client renames what its API sends
        usage = _plain(usage, lambda name: re.sub("_(.)", lambda match: match[1].upper(), name))
    for keys, provider, flavor, place in _APIS:
        if keys <= usage.keys():
            library = require("genai_prices", "prices", "Reading the usage in a provider's response")
            body = usage
            for name in reversed(place):
                body = {name: body}
            try:
                return {**vars(library.extract_usage(body, provider_id=provider, api_flavor=flavor).usage)}
            except ValueError:
                continue
    return {}


def _is_langchains(usage: dict[str, Any], about: Any) -> bool:
    """By itself, it differs from OpenAI's realtime usage only in the names of its details."""
    details = [name for side in _LANGCHAIN_DETAILS for name in usage.get(side, ())]
    is_realtime = any(name in ("text_tokens", "audio_tokens", "cached_tokens") for name in details)
    own_keys = {"input_tokens", "output_tokens", "total_tokens", "total_cost", *_LANGCHAIN_DETAILS}
    return "input_tokens" in usage and (about is not None or (usage.keys() <= own_keys and not is_realtime))


def _langchain_counts(usage: dict[str, Any]) -> dict[str, Any]:
    counts = {name: usage.get(name) for name in ("input_tokens", "output_tokens")}
    for side, names in _LANGCHAIN_DETAILS.items():
        for name, count in usage.get(side, {}).items():
            tier, _, rest = name.partition("_")
            if count and (known := names.get(rest if tier in _LANGCHAIN_TIERS else name)):
                counts[known] = count
    # Where it lists cache writes by lifetime, it gives their total as 0.
    if by_lifetime := sum(counts.get(f"cache_write_{span}_tokens") or 0 for span in ("5m", "1h")):
        counts["cache_write_tokens"] = max(by_lifetime, counts.get("cache_write_tokens") or 0)
    return counts


def _web_searches(response: Any, usage: Any) -> int:
    """OpenAI's usage, and that of a LangChain stream, leave them out. They show in the reply."""
    if (told := _at(_at(usage, "server_tool_use"), "web_search_requests")) is not None:
        return int(told)
    blocks = _at(response, "output", "content")
    return sum(map(_is_search, blocks)) if isinstance(blocks, list) else 0


def _is_search(block: Any) -> bool:
    kind = _at(block, "type")
    is_server_call = kind in ("server_tool_use", "server_tool_call") and _at(block, "name") == "web_search"
    action = _at(_at(block, "action", "args"), "type")  # opening a page that was found is free
    return (is_server_call or kind == "web_search_call") and action in (None, "search")


def _terms(about: Any, usage: dict[str, Any], original: Any) -> dict[str, str]:
    tier = next((name for name in _LANGCHAIN_TIERS if name in usage.get("input_token_details", ())), None)
    tier = tier or _at(about, "service_tier") or _at(original, "service_tier")
    terms = {"processing" if tier == "batch" else "service_tier": tier, "speed": _at(original, "speed")}
    return {name: value for name, value in terms.items() if isinstance(value, str)}


def check_amount(name: str, amount: Any, whole: bool = False) -> None:
    is_number = isinstance(amount, int if whole else (int, float)) and not isinstance(amount, bool)
    if amount is not None and not (is_number and 0 <= amount < math.inf):
        raise ValueError(f"{name} must be a {'whole ' * whole}number of 0 or more, not {amount!r}.")


def _plain(value: Any, rename: Any = str) -> Any:
    """A client's objects as JSON's, without the fields that have no value."""
    if hasattr(value, "model_dump"):
        value = value.model_dump(warnings=False)
    elif hasattr(value, "__dict__") and not isinstance(value, (Mapping, str)):
        value = {name: item for name, item in vars(value).items() if not name.startswith("_")}
    if isinstance(value, Mapping):
        return {rename(name): _plain(item, rename) for name, item in value.items() if item is not None}
    return [_plain(item, rename) for item in value] if isinstance(value, list) else value


def _at(source: Any, *names: str) -> Any:
    """The first of these attributes or keys that has a value."""
    if source is not None:
        is_mapping = isinstance(source, Mapping)
        for name in names:
            if (value := source.get(name) if is_mapping else getattr(source, name, None)) is not None:
                return value
    return None


def _has(source: Any, name: str) -> bool:
    return name in source if isinstance(source, Mapping) else hasattr(source, name)
