"""One run's connection to its model. Every request is reserved, sent with the key, charged, and retried if need be."""

import contextlib
import itertools
import math
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field
from typing import Protocol

import httpx

from swarmd.errors import SwarmdError
from swarmd.providers.base import Ending, Outcome
from swarmd.providers.loose_json import encoded
from swarmd.providers.service.failures import CONTENT_REFUSED, may_pass, refusal, unreachable
from swarmd.providers.service.meter import AtCap, Meter, Order, Reservation
from swarmd.providers.service.pricing import Rate, price_options
from swarmd.providers.service.replies import ModelReply
from swarmd.providers.service.tokens import stated_cost, tokens_in
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import Clock
from swarmd.runtime.http import NEVER_SENT, NO_ANSWER, read_bounded
from swarmd.runtime.process import MB, Pulse
from swarmd.runtime.secrets import redact
from swarmd.runtime.tasks import off_loop_if_large

MAX_BODY = 32 * MB
RETRY_SECONDS = 240  # under five minutes, after which an agent program's HTTP library stops waiting
# A service that has ended a reply wrote no more than this. Reasoning is billed but not sent, so bytes do not tell.
MOST_TOKENS_A_SECOND = 500
MOST_TOKENS_AT_ONCE = 1000
STREAMED_BYTES_PER_TOKEN = 10
AT_CAP = Outcome(Ending.EXHAUSTED, "the run's own cap is reached (budget.run_usd or budget.run_tokens)")

# Gives the headers that carry the key. When the service rejects them, it is asked once more, with those.
Credentials = Callable[[dict[str, str] | None], Awaitable[dict[str, str]]]


@dataclass(frozen=True)
class ModelCall:
    path: str
    order: Order
    body: Callable[[int], bytes]  # with this limit on the output
    is_streamed: bool
    headers: Mapping[str, str] = field(default_factory=dict)


class Recipient(Protocol):
    """Someone who is passed a reply as it arrives. From its first byte on, the request cannot be sent again."""

    has_begun: bool

    async def pass_on(self, headers: Mapping[str, str], so_far: bytearray) -> None: ...


@dataclass
class NoReply(Exception):
    """A request has brought no whole reply. `status`, `headers` and `body` are what an agent program is to be told."""

    outcome: Outcome
    status: int
    headers: Mapping[str, str] = field(default_factory=dict)
    body: bytes = b""

    @property
    def may_pass(self) -> bool:
        return may_pass(self.outcome, self.status)


@dataclass
class ModelService:
    base_url: str
    client: httpx.AsyncClient
    credentials: Credentials
    meter: Meter
    clock: Clock
    pulse: Pulse = field(default_factory=Pulse)
    has_answered: bool = False  # a model has taken up the work
    trouble: Outcome | None = None  # what went wrong with the latest request
    model: str | None = None  # as the latest reply names it
    _failing_since: float | None = None

    async def ask(self, call: ModelCall, recipient: Recipient | None = None) -> ModelReply:
        """Gives the whole reply, or raises `NoReply`.

        Once the model has answered, there is a conversation to lose, so a passing failure is waited out.
        """
        for failures in itertools.count(1):
            try:
                reply = await self._ask_with_key(call, recipient)
                break
            except NoReply as error:
                self.trouble = error.outcome
                wait = self._time_to_wait(error, failures)
                if wait is None or (recipient and recipient.has_begun):
                    raise
            with self.pulse.kept_up():
                await self.clock.sleep(wait)
        self._failing_since = None
        self.trouble = CONTENT_REFUSED if reply.is_refused else None
        return reply

    def _time_to_wait(self, error: NoReply, failures: int) -> float | None:
        if not (self.has_answered and error.may_pass):
            return None
        now = self.clock.now()
        self._failing_since = self._failing_since or now
        wait = max(backoff(failures, first=1, most=30), (error.outcome.resets_at or 0) - now)
        return wait if now + wait <= self._failing_since + RETRY_SECONDS else None

    async def _ask_with_key(self, call: ModelCall, recipient: Recipient | None) -> ModelReply:
        key = await self._key(None)
        try:
            return await self._ask_once(call, key, recipient)
        except NoReply as error:
            if error.status != 401 or (renewed := await self._key(key)) == key:
                raise
        return await self._ask_once(call, renewed, recipient)

    async def _key(self, rejected: dict[str, str] | None) -> dict[str, str]:
        try:
            return await self.credentials(rejected)
        except SwarmdError as error:
            raise NoReply(Outcome(Ending.AUTH, str(error)), 401) from None

    async def _ask_once(self, call: ModelCall, key: dict[str, str], recipient: Recipient | None) -> ModelReply:
        try:
            async with self.meter.reserving(call.order) as reservation:
                with self.pulse.kept_up():  # the client's own timeout bounds a silent service
                    async with self._sent(call, key, reservation) as response:
                        return await self._receive(response, reservation, recipient)
        except AtCap:
            raise NoReply(AT_CAP, 400) from None
        except NO_ANSWER as error:
            raise NoReply(unreachable(self.base_url, error), 502) from None

    @contextlib.asynccontextmanager
    async def _sent(
        self, call: ModelCall, key: dict[str, str], reservation: Reservation
    ) -> AsyncIterator[httpx.Response]:
        """Sends the request, and gives the response if it is a success."""
        headers = {"content-type": "application/json", **call.headers, **key}
        body = call.body(reservation.output_limit)
        may_be_billed = not call.is_streamed  # a stream that never began is not
        try:
            async with self.client.stream("POST", self.base_url + call.path, headers=headers, content=body) as response:
                may_be_billed = False
                if not response.is_success:
                    raise await self._refusal(response, await read_bounded(response, MAX_BODY))
                yield response
        except NEVER_SENT:
            may_be_billed = False
            raise
        finally:
            if may_be_billed:
                self.meter.charge_at_most(reservation, tokens_in({}))

    async def _refusal(self, response: httpx.Response, error: bytes, body: bytes | None = None) -> NoReply:
        said = await off_loop_if_large(_redacted, error)  # it may quote the key
        outcome = refusal(response.status_code, response.headers, said, self.clock.now())
        shown = said if body is None else await off_loop_if_large(_redacted, body)
        return NoReply(outcome, response.status_code, response.headers, shown)

    async def _receive(
        self, response: httpx.Response, reservation: Reservation, recipient: Recipient | None
    ) -> ModelReply:
        reply, started = ModelReply(), self.clock.monotonic()
        has_ended = False  # at the service's end, so that it has stopped writing
        try:
            async for chunk in response.aiter_bytes():
                await off_loop_if_large(reply.feed, chunk)
                if len(reply.data) > MAX_BODY:
                    raise httpx.DecodingError(f"the reply is over {MAX_BODY // MB} MB")
                if recipient and reply.has_content:
                    await recipient.pass_on(response.headers, reply.data)
            reply.feed(b"")
            has_ended = True
        except httpx.RemoteProtocolError, httpx.ReadError:
            has_ended = True
        finally:
            self.has_answered |= reply.has_content and not reply.is_refused
            self._charge(reservation, reply, self.clock.monotonic() - started if has_ended else math.inf)
        if reply.error:
            raise await self._refusal(response, encoded(reply.error), bytes(reply.data))
        if not reply.is_whole:
            raise NoReply(unreachable(self.base_url, "its reply was cut off, or is not a model's"), 502)
        if recipient:
            await recipient.pass_on(response.headers, reply.data)
        return reply

    def _charge(self, reservation: Reservation, reply: ModelReply, seconds: float) -> None:
        """Charges a reply that the service may have gone on writing for so many seconds."""
        tokens, asked = tokens_in(reply.usage), reservation.order.rate
        self.model = reply.model or self.model
        has_failed_at_once = not reply.has_content and (reply.error or reply.is_something_else)
        if tokens.weighted and (reply.is_whole or has_failed_at_once):
            rate = Rate(reply.model, price_options(asked.options, reply.facts, reply.usage))
            self.meter.charge(reservation, rate, tokens, stated_cost(reply.usage))
        elif not has_failed_at_once:
            by_time = MOST_TOKENS_AT_ONCE + seconds * MOST_TOKENS_A_SECOND
            by_size = len(reply.data) / STREAMED_BYTES_PER_TOKEN
            self.meter.charge_at_most(reservation, tokens, max(by_time, by_size, tokens.output))


def _redacted(data: bytes) -> bytes:
    return redact(data.decode(errors="replace")).encode()
