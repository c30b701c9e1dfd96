"""What a reply used, from the `usage` of any of the three APIs. No I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from swarmd.providers.loose_json import dig, number

CACHED_WEIGHT = 0.1  # an agent resends its context on every turn, and is billed about a tenth for that


@dataclass(frozen=True)
class Tokens:
    """By the rate at which they are billed. No token is counted twice."""

    fresh: int = 0
    cached: int = 0
    written: int = 0  # to the cache
    written_for_an_hour: int = 0
    output: int = 0  # reasoning too

    @property
    def input(self) -> int:
        return self.fresh + self.cached + self.written + self.written_for_an_hour

    @property
    def weighted(self) -> int:
        """What they count for against a cap on tokens."""
        return self.input - self.cached + math.ceil(round(self.cached * CACHED_WEIGHT, 1)) + self.output


def tokens_in(usage: Mapping[str, Any]) -> Tokens:
    def count(*paths: str) -> int:
        return math.ceil(max(number(dig(usage, *path.split("."))) for path in paths))

    def detail(name: str) -> int:
        return count(f"input_tokens_details.{name}", f"prompt_tokens_details.{name}")

    stated = count("input_tokens", "prompt_tokens")
    # OpenAI's two APIs count the cache's tokens among the input, and Anthropic's counts them beside it.
    cached_among = detail("cached_tokens") or count("prompt_cache_hit_tokens")
    written_among = detail("cache_write_tokens")
    written = written_among or count("cache_creation_input_tokens")
    for_an_hour = min(written, count("cache_creation.ephemeral_1h_input_tokens"))
    return Tokens(
        fresh=max(stated - cached_among - written_among, 0),
        cached=cached_among or count("cache_read_input_tokens"),
        written=written - for_an_hour,
        written_for_an_hour=for_an_hour,
        # xAI leaves reasoning out of the output, but not out of the total.
        output=max(count("output_tokens", "completion_tokens"), count("total_tokens") - stated),
    )


def stated_cost(usage: Mapping[str, Any]) -> float | None:
    """The dollars that the service itself names, as OpenRouter does."""
    if not isinstance(usage.get("cost"), int | float):
        return None
    # With one's own key, `cost` is only OpenRouter's fee, and the model's vendor bills the rest.
    upstream = 0 if usage.get("is_byok") is False else number(dig(usage, "cost_details", "upstream_inference_cost"))
    return number(usage["cost"]) + upstream
