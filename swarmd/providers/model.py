"""What the providers that call a model share: settings, the effort ladder, prices and the connection."""

import contextlib
import json
import re
import sys
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, model_validator

from swarmd.config import Secret
from swarmd.providers.base import Outcome, Provider, Request, SandboxedSettings
from swarmd.providers.service.client import Credentials, ModelService
from swarmd.providers.service.meter import Meter
from swarmd.providers.service.pricing import Prices, Tariff
from swarmd.runtime.http import http_client
from swarmd.store.budget import Metering, Usage

NO_CAP = Usage(0, sys.maxsize)


def address(url: str) -> str:
    if (
        not re.fullmatch(r"https?://([\w.-]+|\[[\da-f:]+\])(:\d{1,5})?(/[^\s?#]*)?", url, re.A)
        or urlsplit(url).port == 0
    ):
        raise ValueError("must be an http or https address, without credentials or a query")
    return url.rstrip("/")


Address = Annotated[str, AfterValidator(address)]


class ModelSettings(SandboxedSettings):
    api_key: Secret | None = None
    base_url: Address | None = None
    model: str | None = None
    efforts: list[str] = []
    prices: Prices | None = None

    @model_validator(mode="after")
    def _is_free_or_priced(self) -> Self:
        if self.free and self.prices:
            raise ValueError("give only one of free and prices")
        return self

    def choose(self, request: Request) -> tuple[str | None, str | None]:
        """The model and the effort of a run."""
        rung = self.efforts[min(request.rung, len(self.efforts) - 1)] if self.efforts else None
        return request.model or self.model, request.effort or rung


class ModelProvider[M: ModelSettings](Provider[M]):
    base_url: str
    tariff: Tariff | None  # None: it is free, or on a subscription

    def metering(self, other_model: str | None = None) -> Metering:
        if self.settings.free:
            return Metering.FREE
        if self.tariff is None:
            return Metering.RUNS
        if self.tariff.prices_every_model:
            return Metering.USD
        return self.metering_by_model(self.tariff, other_model)

    def metering_by_model(self, tariff: Tariff, other_model: str | None) -> Metering:
        """The metering at an address where only some models have a price."""
        return Metering.USD_AND_TOKENS

    def describe_charges(self) -> str:
        if self.tariff:
            return self.tariff.describe(self.settings.model)
        return "it is marked as free" if self.settings.free else "it is on a subscription, so its runs are counted"

    @contextlib.asynccontextmanager
    async def connect(self, request: Request, credentials: Credentials, patience: float) -> AsyncIterator[ModelService]:
        """Opens the run's connection. `patience` is how long the service may stay silent."""
        meter = Meter(NO_CAP if self.settings.free else request.allowance, self.tariff, request.transcript)
        async with http_client(patience) as client:
            yield ModelService(self.base_url, client, credentials, meter, request.clock, request.pulse)

    def completed(self, outcome: Outcome, request: Request, service: ModelService) -> Outcome:
        """The outcome, with what the run has used and whether a model took it up."""
        model, effort = self.settings.choose(request)
        return replace(
            outcome,
            usage=service.meter.used,
            model=service.model or model,
            effort=effort,
            is_attempt=service.has_answered,
        )


def with_schema(request: Request) -> Request:
    """Puts the output's schema into the prompt, for services whose own structured output refuses most schemas."""
    if request.schema is None:
        return request
    note = f"The output must be JSON that fits this schema:\n{json.dumps(request.schema)}"
    return replace(request, prompt=f"{request.prompt}\n\n{note}")
