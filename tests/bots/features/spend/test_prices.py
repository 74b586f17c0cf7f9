import pytest

from bots.features.spend.prices import Prices
from bots.models.reply import Usage
from bots.settings import Settings


def test_the_table_prices_cached_tokens_lower_also_behind_a_gateway():
    prices = Prices(Settings(openai_base_url="https://gateway.example/v1"))
    fresh, cached = (prices.cost(Usage("gpt-5-mini", 100_000, read)) for read in (0, 100_000))
    assert 0 < cached < fresh / 2
    assert prices.cost(Usage("our-own-model", 100)) is None


def test_the_operators_price_wins():
    own = '{"gpt-5-mini": {"input": 1, "output": 4, "cache_write": 2}}'
    usage = Usage("gpt-5-mini", 3_000_000, cache_read=1_000_000, cache_write=1_000_000, output=500_000)
    assert Prices(Settings(bot_model_prices=own)).cost(usage) == pytest.approx(1 + 1 + 2 + 2)
