"""What the providers that call a model share: settings, the effort ladder and a run's meter."""

import functools
import json
import re
from dataclasses import dataclass, field, replace
from typing import Annotated, Any
from urllib.parse import urlsplit

import httpx
from pydantic import AfterValidator, NonNegativeFloat

from swarmd.config import Secret, Section
from swarmd.providers.base import Ending, Outcome, Request, SandboxedSettings
from swarmd.providers.decoding import dig, number, token_count, words
from swarmd.runtime.process import MB
from swarmd.store.budget import Usage

MAX_BODY = 32 * MB
BYTES_PER_TOKEN = 3  # a low guess, so that an estimate is high
AT_CAP = Outcome(Ending.EXHAUSTED, "the run's own cap is reached (budget.run_usd or budget.run_tokens)")

_trusted = functools.cache(httpx.create_ssl_context)  # slow to load


def address(url: str) -> str:
    if (
        not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", url, re.A)
        or urlsplit(url).port == 0
    ):
        raise ValueError("must be an http or https address, without credentials or a query")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(address)]


class Prices(Section):
    """Dollars for a million tokens."""

    input: NonNegativeFloat
    output: NonNegativeFloat
    cached: NonNegativeFloat | None = None
    cache_write: NonNegativeFloat | None = None

    def of(self, fresh: float, cached: float, written: float, output: float) -> float:
        read_price = self.input if self.cached is None else self.cached
        write_price = 1.25 * self.input if self.cache_write is None else self.cache_write
        return (fresh * self.input + cached * read_price + written * write_price + output * self.output) / 1e6


class ModelSettings(SandboxedSettings):
    api_key: Secret | None = None
    base_url: Address | None = None
    model: str | None = None
    efforts: list[str] = []
    prices: Prices | None = None

    def choose(self, request: Request) -> tuple[str | None, str | None]:
        """The model and the effort of a run."""
        rung = self.efforts[min(request.rung, len(self.efforts) - 1)] if self.efforts else None
        return request.model or self.model, request.effort or rung


def http_client(patience: float) -> httpx.AsyncClient:
    return httpx.AsyncClient(verify=_trusted(), timeout=httpx.Timeout(patience, connect=min(patience, 30)))


def unreachable(url: str, error: Exception) -> Outcome:
    return Outcome(Ending.TRANSPORT, f"no answer from {url}: {str(error) or type(error).__name__}")


def with_schema(request: Request) -> Request:
    """For services whose own structured output refuses most schemas."""
    if request.schema is None:
        return request
    note = f"The output must be JSON that fits this schema:\n{json.dumps(request.schema)}"
    return replace(request, prompt=f"{request.prompt}\n\n{note}")


@dataclass
class Meter:
    """Adds up the usage that a run's replies report, in any of the three APIs' spellings."""

    allowance: Usage
    prices: Prices | None
    used: Usage = field(default_factory=Usage)
    last: Usage = field(default_factory=Usage)
    exact: bool = True  # every reply reported its usage
    priced: bool = True  # every reply's cost is known
    model: str | None = None

    @property
    def spent(self) -> bool:
        """Whether one more reply like the last would pass the cap."""
        usd, tokens = self.used.usd + self.last.usd, self.used.tokens + self.last.tokens
        return usd > self.allowance.usd + 1e-9 or tokens > self.allowance.tokens

    def add(self, reply: dict[str, Any], sent: int, received: int) -> None:
        """A reply without usage is estimated from the bytes each way, so that the cap still holds."""

        def count(*paths: str) -> float:
            return max(number(dig(reply, "usage", *path.split("."))) for path in paths)

        among_input = count("input_tokens_details.cached_tokens", "prompt_tokens_details.cached_tokens")
        fresh = max(count("input_tokens", "prompt_tokens") - among_input, 0)
        cached = among_input or count("cache_read_input_tokens")
        written, output = count("cache_creation_input_tokens"), count("output_tokens", "completion_tokens")
        if not fresh + cached + written + output:
            self.exact, fresh, output = False, sent / BYTES_PER_TOKEN, received / BYTES_PER_TOKEN
        usd = count("cost") or (self.prices.of(fresh, cached, written, output) if self.prices else 0)
        self.priced &= bool(self.prices) or dig(reply, "usage", "cost") is not None
        self.last = Usage(usd, token_count(fresh + written + output, cached))
        self.used = Usage(self.used.usd + usd, self.used.tokens + self.last.tokens)
        self.model = words(reply.get("model"))[:200] or self.model

    def usage(self, in_dollars: bool) -> Usage | None:
        return self.used if self.exact and (self.priced or not in_dollars) else None
