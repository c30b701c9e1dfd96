"""Holds one run to its cap. The most that a request can cost is set aside before it is sent."""

import contextlib
import math
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace

import anyio

from swarmd.providers.service.pricing import Rate, Tariff
from swarmd.providers.service.tokens import Tokens
from swarmd.store.budget import Usage

BYTES_PER_TOKEN = 3  # a low guess, so that an estimate is high
LEAST_USEFUL_OUTPUT = 256
SAMPLE_OUTPUT = 100_000  # tokens, whose price gives that of one


class AtCap(Exception):
    """What is left of the run's cap does not pay for a useful reply."""


@dataclass(frozen=True)
class Order:
    """A request, as far as its cost goes."""

    rate: Rate
    size: int  # in bytes
    most_output: int
    least_output: int = LEAST_USEFUL_OUTPUT  # that it may be lowered to
    replies: int = 1  # each of which may be that long
    caches_for_an_hour: bool = False


@dataclass(frozen=True)
class Reservation:
    order: Order
    output_limit: int  # to be put into the request
    most: Tokens


class Meter:
    def __init__(self, allowance: Usage, tariff: Tariff | None, note: Callable[[str], None]) -> None:
        """With no tariff, as on a subscription, tokens cost no dollars."""
        self.used = Usage()
        self._allowance = allowance
        self._tariff = tariff
        self._note = note
        self._in_flight: list[Usage] = []
        self._landed = anyio.Event()
        # What this run's replies have shown, which corrects the guesses for the next.
        self._last_size = 0
        self._last_input = 0
        self._shortest_output: int | None = None
        self._overrun = 0  # past the output limit, which some services do not apply to reasoning

    @contextlib.asynccontextmanager
    async def reserving(self, order: Order) -> AsyncIterator[Reservation]:
        """Sets aside what the request can cost, with a lower output limit if need be. Raises `AtCap`."""
        while (room := self._room_for_output(order)) < order.most_output and self._in_flight:
            await self._landed.wait()  # they will cost less than was set aside
        if room < min(order.most_output, max(order.least_output, self._shortest_output or 0)):
            raise AtCap
        limit = min(order.most_output, room)
        most = replace(self._most_input(order), output=(limit + self._overrun) * order.replies)
        aside = self._usage(order.rate, most)
        self._in_flight.append(aside)
        try:
            yield Reservation(order, limit, most)
        finally:
            self._in_flight.remove(aside)
            self._landed.set()
            self._landed = anyio.Event()

    def charge(self, reservation: Reservation, rate: Rate, tokens: Tokens, stated_usd: float | None) -> None:
        """Charges a reply that has said what it used."""
        order = reservation.order
        if self._tariff and not self._tariff.prices and not self._tariff.lists(rate.model):
            rate = replace(rate, model=order.rate.model)  # a reply may name a snapshot that the table lacks
        usage = self._usage(rate, tokens)
        if self._tariff and stated_usd is not None and (stated_usd or self._tariff.states_cost):
            usage = Usage(stated_usd, usage.tokens)
        self._add(usage, f"{tokens.input:,} tokens in ({tokens.cached:,} cached) and {tokens.output:,} out")
        output = tokens.output // order.replies
        self._last_size, self._last_input = order.size, tokens.input
        self._shortest_output = output if self._shortest_output is None else min(self._shortest_output, output)
        self._overrun = max(self._overrun, output - reservation.output_limit)

    def charge_at_most(self, reservation: Reservation, known_input: Tokens, most_output: float = math.inf) -> None:
        """Charges a reply that has not said what it used with the most that it could have."""
        output = math.ceil(min(reservation.most.output, most_output))
        tokens = replace(known_input if known_input.input else reservation.most, output=output)
        what = f"a reply that did not say what it used, at most {tokens.input:,} tokens in and {output:,} out"
        self._add(self._usage(reservation.order.rate, tokens), what)

    def _add(self, usage: Usage, what: str) -> None:
        self.used += usage
        dollars = f"${usage.usd:.4f} " if usage.usd else ""
        self._note(f"swarmd: charged {dollars}for {what}")

    def _usage(self, rate: Rate, tokens: Tokens) -> Usage:
        usd = self._tariff.cost(rate, tokens) if self._tariff else 0
        return Usage(usd or 0, tokens.weighted, unpriced_tokens=tokens.weighted if usd is None else 0)

    def _most_input(self, order: Order) -> Tokens:
        """The request's input, at the dearest rate that it could be billed at."""
        growth = max(0, order.size - self._last_size)
        count = math.ceil(max(order.size / BYTES_PER_TOKEN, self._last_input + growth / BYTES_PER_TOKEN))
        written = Tokens(written_for_an_hour=count) if order.caches_for_an_hour else Tokens(written=count)
        return max(Tokens(fresh=count), written, key=lambda tokens: self._usage(order.rate, tokens).usd)

    def _room_for_output(self, order: Order) -> int:
        """The longest reply that the rest of the cap pays for."""
        tokens = self._most_input(order)
        for_input = self._usage(order.rate, tokens)
        taken = sum(self._in_flight, self.used + for_input)
        usd_left = self._allowance.usd - taken.usd + 1e-9
        for_sample = self._usage(order.rate, replace(tokens, output=SAMPLE_OUTPUT)).usd - for_input.usd
        room = self._allowance.tokens - taken.tokens
        if usd_left < 0:
            return 0
        if for_sample:
            room = min(room, int(usd_left / for_sample * SAMPLE_OUTPUT))
        return room // order.replies - self._overrun
