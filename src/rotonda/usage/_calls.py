"""One call of a model, as read from what the common clients return."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Call:
    """`input_tokens` includes the cached ones. A count is None if the provider gave none."""

    model: str | None = None
    provider: str | None = None
    input_tokens: int | None = None
    output_tokens: int | None = None
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    cost: float | None = None

    @property
    def has_tokens(self) -> bool:
        return self.input_tokens is not None or self.output_tokens is not None


def read_call(response: Any) -> Call | None:
    """From a response of LangChain, OpenAI, Anthropic or Gemini, its usage alone, or either as a dict."""
    about = _at(response, "response_metadata")
    call = Call(
        _at(response, "model", "model_version") or _at(about, "model_name", "model"),
        _at(about, "model_provider"),
    )
    usage = _at(response, "usage_metadata", "usage") or response
    call.input_tokens = _at(usage, "input_tokens", "prompt_tokens", "prompt_token_count")
    call.output_tokens = _at(usage, "output_tokens", "completion_tokens", "candidates_token_count")
    if not call.has_tokens:
        is_response = any(_has(response, name) for name in ("usage", "usage_metadata"))
        return call if is_response else None
    if thoughts := _at(usage, "thoughts_token_count"):  # Gemini bills these as output, and lists them apart
        call.output_tokens = (call.output_tokens or 0) + thoughts
    details = _at(usage, "input_token_details", "input_tokens_details", "prompt_tokens_details")
    read = _at(details, "cache_read", "cached_tokens") or _at(usage, "cached_content_token_count")
    call.cache_read_tokens, call.cache_write_tokens = read or 0, _at(details, "cache_creation") or 0
    apart = _at(usage, "cache_read_input_tokens") or 0, _at(usage, "cache_creation_input_tokens") or 0
    if any(apart) and not _has(usage, "prompt_tokens"):  # Anthropic's input_tokens leaves these out
        call.cache_read_tokens, call.cache_write_tokens = apart
        call.input_tokens = (call.input_tokens or 0) + sum(apart)
    charged = _at(_at(about, "token_usage") or usage, "cost")  # gateways say it, and not all as a number
    call.cost = charged if type(charged) in (int, float) and 0 <= charged < math.inf else None
    return call


def check_amount(name: str, amount: Any, whole: bool = False) -> None:
    is_number = isinstance(amount, int if whole else (int, float)) and not isinstance(amount, bool)
    if amount is not None and not (is_number and 0 <= amount < math.inf):
        raise ValueError(f"{name} must be a {'whole ' * whole}number of 0 or more, not {amount!r}.")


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
