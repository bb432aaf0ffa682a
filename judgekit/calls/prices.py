"""What tokens cost. An unknown price is None, never 0."""

from functools import lru_cache

from judgekit.errors import InputError
from judgekit.judges.base import Usage
from judgekit.judges.registry import Judge

_PROVIDERS = {"openai": "openai", "anthropic": "anthropic", "gemini": "google"}
_BATCH_SHARE = 0.5


def cost_of(judge: Judge, usage: Usage, batch: bool = False) -> float | None:
    """US dollars, at the user's own price, else at the list price that genai-prices bundles."""
    if price := judge.settings.price:
        cached = price.input if price.cached_input is None else price.cached_input
        fresh = (usage.input - usage.cache_read) * price.input
        dollars = (fresh + usage.cache_read * cached + usage.output * price.output) / 1e6
        return dollars * (_BATCH_SHARE if batch else 1)
    provider = _PROVIDERS.get(judge.backend_name)
    return _list_price(provider, judge.backend.model, usage, batch) if provider else None


def is_billed(judge: Judge) -> bool:
    return judge.backend.billed or bool(judge.settings.price)


def require_price(judge: Judge) -> None:
    if is_billed(judge) and cost_of(judge, Usage(input=1, output=1)) is None:
        raise InputError(
            f"--max-cost needs the price of {judge.backend.model}, which is unknown. In "
            f'judgekit.toml, under [judges."{judge.label}"], give US dollars per million tokens: '
            "price = { input = 1.0, output = 5.0 }."
        )


@lru_cache(maxsize=1024)
def _list_price(provider: str, model: str, usage: Usage, batch: bool) -> float | None:
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=usage.input,
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
    )
    try:
        found = genai_prices.calc_price(
            counted,
            model,
            provider_id=provider,
            price_context={"processing": "batch"} if batch else None,
        )
    except (LookupError, ValueError):  # an unlisted model, or counts that contradict each other
        return None
    return float(found.total_price)
