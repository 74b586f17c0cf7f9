"""What a model call cost, by the operator's prices or those of the genai-prices package."""

from contextlib import suppress

from bots.models.reply import Usage
from bots.settings import Settings

MILLION = 1_000_000


class Prices:
    """Blocks, and loads the table on first need. The table is the installed one: nothing is fetched."""

    def __init__(self, settings: Settings) -> None:
        self._own = settings.bot_model_prices
        self._urls = {settings.bot_fallback_model: settings.bot_fallback_base_url or settings.openai_base_url}
        self._main_url = settings.openai_base_url
        self._unknown: set[str] = set()

    def cost(self, usage: Usage) -> float | None:
        """In US dollars, or None if the model's price is not known."""
        if own := self._own.get(usage.model):
            fresh = usage.input - usage.cache_read - usage.cache_write
            read = own.input if own.cache_read is None else own.cache_read
            write = own.input if own.cache_write is None else own.cache_write
            cached = usage.cache_read * read + usage.cache_write * write
            return (fresh * own.input + cached + usage.output * own.output) / MILLION
        if usage.model in self._unknown:
            return None

        import genai_prices

        tokens = genai_prices.Usage(
            input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
            cache_read_tokens=usage.cache_read,
            cache_write_tokens=usage.cache_write,
            output_tokens=usage.output,
        )
        # A reseller has prices of its own. Behind a gateway that the table lacks, the maker's hold.
        for url in (self._urls.get(usage.model, self._main_url) or None, None):
            with suppress(LookupError):
                return float(genai_prices.calc_price(tokens, usage.model, provider_api_url=url).total_price)
        self._unknown.add(usage.model)
        return None
