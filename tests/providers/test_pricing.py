import pytest

from swarmd.providers.service.pricing import Prices, Rate, Tariff
from swarmd.providers.service.tokens import Tokens, stated_cost, tokens_in

ANTHROPIC, LOCAL = "https://api.anthropic.com", "http://127.0.0.1:8080/v1"
MILLION = 10**6


@pytest.mark.parametrize(
    ("usage", "tokens"),
    [
        ({"input_tokens": 100, "cache_read_input_tokens": 1000, "output_tokens": 10}, Tokens(100, 1000, output=10)),
        ({"input_tokens": 1100, "input_tokens_details": {"cached_tokens": 1000}}, Tokens(100, 1000)),
        ({"prompt_tokens": 150, "prompt_tokens_details": {"cache_write_tokens": 100}}, Tokens(50, written=100)),
        ({"prompt_tokens": 150, "prompt_cache_hit_tokens": 100}, Tokens(50, 100)),
        (
            {"cache_creation_input_tokens": 100, "cache_creation": {"ephemeral_1h_input_tokens": 30}},
            Tokens(written=70, written_for_an_hour=30),
        ),
        ({"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 900}, Tokens(100, output=800)),
        ({"prompt_tokens": "many", "completion_tokens": -5, "total_tokens": None}, Tokens()),
    ],
    ids=["Anthropic", "OpenAI", "cache writes", "DeepSeek", "for an hour", "xAI's reasoning", "junk"],
)
def test_each_token_is_counted_once_at_its_own_rate(usage, tokens):
    assert tokens_in(usage) == tokens


def test_cached_input_counts_a_tenth_against_a_cap_on_tokens():
    assert Tokens(fresh=100, cached=1000, written=5, output=10).weighted == 215


@pytest.mark.parametrize(("is_byok", "cost"), [(True, 2.1), (False, 0.1)])
def test_with_ones_own_key_the_upstream_cost_is_added(is_byok, cost):
    assert stated_cost({"cost": 0.1, "is_byok": is_byok, "cost_details": {"upstream_inference_cost": 2}}) == cost


@pytest.mark.parametrize("address", [ANTHROPIC, LOCAL])
@pytest.mark.parametrize(
    ("tokens", "dollars"),
    [
        (Tokens(fresh=MILLION), 5),
        (Tokens(cached=MILLION), 0.5),
        (Tokens(written=MILLION), 6.25),
        (Tokens(written_for_an_hour=MILLION), 10),
        (Tokens(output=MILLION), 25),
    ],
)
def test_a_listed_model_has_the_tables_prices_at_any_address(address, tokens, dollars):
    assert Tariff(address).cost(Rate("claude-opus-4-8"), tokens) == dollars


def test_a_faster_tier_costs_more():
    assert Tariff(ANTHROPIC).cost(Rate("claude-opus-4-8", {"speed": "fast"}), Tokens(output=MILLION)) == 50


def test_an_unknown_model_is_priced_high_at_a_vendor_and_not_at_all_elsewhere():
    assert Tariff(ANTHROPIC).cost(Rate("unheard-of"), Tokens(output=MILLION)) == 100
    assert Tariff(LOCAL).cost(Rate("unheard-of"), Tokens(output=MILLION)) is None


def test_the_operators_prices_override_the_table():
    tariff = Tariff(ANTHROPIC, Prices(input=1, output=2))
    assert tariff.cost(Rate("claude-opus-4-8"), Tokens(MILLION, MILLION, MILLION, 0, MILLION)) == 1 + 1 + 1.25 + 2
