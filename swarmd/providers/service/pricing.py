"""What tokens cost: at the operator's prices, or else at those of the genai-prices table, which is read offline."""

import contextlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from pydantic import NonNegativeFloat
lazy import genai_prices

from swarmd.config import Section
from swarmd.providers.service.tokens import Tokens

PRICE_OPTIONS = ("service_tier", "speed", "inference_geo")  # fields of a request or a reply that change the rates


class Prices(Section):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, tokens: Tokens) -> float:
        read_price = self.input if self.cached is None else self.cached
        write_price = 1.25 * self.input if self.cache_write is None else self.cache_write
        for_input = tokens.fresh * self.input + tokens.cached * read_price
        for_writes = tokens.written * write_price + tokens.written_for_an_hour * max(write_price, 2 * self.input)
        return (for_input + for_writes + tokens.output * self.output) / 1e6


HIGH = Prices(input=20, cached=2, output=100)  # twice those of the vendors' dearest usual models


@dataclass(frozen=True)
class Rate:
    """Which of the table's rates a request or a reply is billed at."""

    model: str
    options: Mapping[str, str] = field(default_factory=dict)


def price_options(*sources: Mapping[str, Any]) -> dict[str, str]:
    """The fields that change the rates. A later source overrides an earlier one."""
    return {key: value for source in sources for key in PRICE_OPTIONS if isinstance(value := source.get(key), str)}


@dataclass(frozen=True)
class Tariff:
    """The prices at one address."""

    base_url: str
    prices: Prices | None = None
    states_cost: bool = False  # its replies say what they cost

    @cached_property
    def vendor(self) -> str | None:
        """The table's name for whoever has this address."""
        vendors = genai_prices.data_snapshot.get_snapshot().providers
        return next((each.id for each in vendors if re.match(each.api_pattern, self.base_url)), None)

    @property
    def prices_every_model(self) -> bool:
        return bool(self.prices or self.states_cost or self.vendor)

    def lists(self, model: str) -> bool:
        """Whether the table has this model."""
        return self._listed_cost(Rate(model), Tokens()) is not None

    def cost(self, rate: Rate, tokens: Tokens) -> float | None:
        """In dollars. None: nothing says that this model costs anything at this address."""
        if self.prices:
            return self.prices.of(tokens)
        listed = self._listed_cost(rate, tokens)
        return HIGH.of(tokens) if listed is None and self.prices_every_model else listed

    def describe(self, model: str | None) -> str:
        """Says how replies are priced. `model` is None where the program chooses its own."""
        if self.prices:
            return "it is charged at its `prices`"
        if self.states_cost:
            return "it is charged what each reply says that it cost"
        otherwise = (
            f"priced high, at ${HIGH.input:g} for a million tokens in and ${HIGH.output:g} out; set `prices`"
            if self.vendor
            else "bound by the token caps alone; set `prices`, or `free = true` if it is local"
        )
        if model is None:
            return f"it is charged at the price table's rates, and a model that is not listed is {otherwise}"
        if self.lists(model):
            return f"{model} is charged at the price table's rates"
        return f"{model} is not in the price table, so it is {otherwise}"

    def _listed_cost(self, rate: Rate, tokens: Tokens) -> float | None:
        usage = genai_prices.Usage(
            input_tokens=tokens.input,
            cache_read_tokens=tokens.cached,
            cache_write_tokens=tokens.written + tokens.written_for_an_hour,
            cache_write_1h_tokens=tokens.written_for_an_hour,
            output_tokens=tokens.output,
        )
        # Any other address may be a gateway, so there the model's name says whose it is.
        with contextlib.suppress(LookupError):
            price = genai_prices.calc_price(usage, rate.model, provider_id=self.vendor, price_context=rate.options)
            return float(price.total_price)
        return None
