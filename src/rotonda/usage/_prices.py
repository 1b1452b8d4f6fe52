"""What a call costs: by the program's own prices, else by those of `genai-prices`, else unknown."""

from __future__ import annotations

from fnmatch import fnmatchcase
from functools import cache
from importlib.util import find_spec
from typing import NamedTuple

from rotonda.usage._calls import Call, check_amount


class _Price(NamedTuple):
    input: float
    output: float
    cache_read: float
    cache_write: float


_prices: dict[str, _Price] = {}
_unlisted: set[tuple[str, str | None]] = set()


def set_price(
    model: str,
    *,
    input: float,
    output: float,
    cache_read: float | None = None,
    cache_write: float | None = None,
) -> None:
    """Set a model's prices for this process, in US dollars per million tokens.

    `model` is the name in the provider's response, or a pattern such as `"llama-*"`. An exact name wins over
    a pattern, and a longer pattern over a shorter. Cached tokens cost as much as `input` unless given.
    """
    if not isinstance(model, str) or not model:
        raise ValueError(f"A price needs the model's name or a pattern, not {model!r}.")
    price = _Price(
        input,
        output,
        input if cache_read is None else cache_read,
        input if cache_write is None else cache_write,
    )
    for name, amount in price._asdict().items():
        check_amount(f"The {name} price of {model!r}", "None" if amount is None else amount)
    _prices[model] = price


def cost_of(call: Call) -> float | None:
    if call.cost is not None:
        return call.cost
    price = _own_price(call.model or "")
    if price is None:
        return _listed_cost(call, call.model) if call.model and call.has_tokens else None
    if not call.has_tokens:
        return None if any(price) else 0.0
    read, written = (call.details.get(f"cache_{use}_tokens", 0) for use in ("read", "write"))
    tokens = max((call.input_tokens or 0) - read - written, 0), call.output_tokens or 0, read, written
    return sum(count * each for count, each in zip(tokens, price, strict=True)) / 1e6


def _own_price(model: str) -> _Price | None:
    if model in _prices:
        return _prices[model]
    matching = [pattern for pattern in [*_prices] if fnmatchcase(model, pattern)]
    return _prices[max(matching, key=len)] if matching else None


def _listed_cost(call: Call, model: str) -> float | None:
    """The library reads the table that it was installed with, and asks no server."""
    if (model, call.provider) in _unlisted or not _has_library():
        return None
    import genai_prices

    totals = {"input_tokens": call.input_tokens or 0, "output_tokens": call.output_tokens or 0}
    usage = genai_prices.Usage(**totals, **call.details)
    # One provider's client often calls another's models, so the name alone is tried too.
    for provider in dict.fromkeys([call.provider, None]):
        try:
            price = genai_prices.calc_price(usage, model, provider_id=provider, price_context=call.terms)
            return float(price.total_price)
        except LookupError:
            continue
        except ValueError:  # the counts contradict each other
            return None
    _unlisted.add((model, call.provider))
    return None


@cache
def _has_library() -> bool:
    return find_spec("genai_prices") is not None
