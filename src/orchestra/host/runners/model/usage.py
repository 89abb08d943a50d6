"""Works out the tokens that a model request used, and its cost."""

import math
from contextlib import suppress
from dataclasses import replace

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from orchestra.host.runners.model.endpoint import OllamaUsage
from orchestra.protocol.providers import Price
from orchestra.protocol.runners import ModelOrder
from orchestra.protocol.turns import Usage

OLLAMA_FINGERPRINT = "fp_ollama"
_XAI_TICKS_PER_USD = 10**10


def load_prices() -> None:
    """Loads pydantic-ai's price table now, so that the first lookup does not block the event loop."""
    with suppress(LookupError):
        ModelResponse([], model_name="none", provider_name="openai").cost()


def usage_of(response: ModelResponse, settings: ModelOrder) -> Usage:
    used = response.usage
    # Every request has input, so a server that reports zero is filling in fields that it does not count.
    if used.unmeasured_requests or not (used.input_tokens or used.output_tokens):
        return Usage()
    # pydantic-ai has no public way to tell an omitted count from zero. An omitted one is only a default of the class,
    # so it is missing from the object's own attributes.
    said = vars(used)
    is_ollama = (response.provider_details or {}).get("system_fingerprint") == OLLAMA_FINGERPRINT
    usage = (OllamaUsage if is_ollama else Usage)(
        input_tokens=_count(said.get("input_tokens") or None),
        output_tokens=_count(said.get("output_tokens")),
        cached_tokens=_count(said.get("cache_read_tokens")),
        reasoning_tokens=_count(said.get("output_reasoning_tokens")),
    )
    cost = _cost_at(settings.price, usage) if settings.price else _cost(response, settings)
    if settings.price and cost is not None:
        cost += _search_fees(response)
    return type(usage)(**dict(usage) | {"cost_usd": cost}) if cost is not None and 0 <= cost < math.inf else usage


def _count(tokens: object) -> int | None:
    return tokens if isinstance(tokens, int) and 0 <= tokens < 2**40 else None


def _cost_at(price: Price, usage: Usage) -> float | None:
    if usage.input_tokens is None or usage.output_tokens is None:
        return None
    cached = min(usage.cached_tokens or 0, usage.input_tokens)
    cached_price = price.input if price.cached is None else price.cached
    millionths = (
        (usage.input_tokens - cached) * price.input + cached * cached_price + usage.output_tokens * price.output
    )
    return millionths / 1_000_000


def _search_fees(response: ModelResponse) -> float:
    """Returns the table's price for a response's web searches alone, since a provider's own prices are for tokens."""
    if searches := getattr(response.usage, "web_searches", 0):
        with suppress(LookupError, ValueError):
            return float(replace(response, usage=RequestUsage(web_searches=searches)).cost().total_price)
    return 0


def _cost(response: ModelResponse, settings: ModelOrder) -> float | None:
    if settings.provider_kind == "openai-compatible":
        # The name of a local model may be in the table, at someone else's price.
        return None
    if (ticks := response.usage.details.get("cost_in_usd_ticks")) is not None:
        return ticks / _XAI_TICKS_PER_USD
    if response.usage.cost is not None:
        return float(response.usage.cost)
    try:
        return float(response.cost().total_price)
    except (LookupError, ValueError):
        return None
