"""One run's only way to its model. The key stays in the daemon, and every request is screened and metered.

Whatever an agent program can read, its tool commands can read too. So it gets only a token for this relay,
which is worth no more than the run's allowance and dies with the run.
"""

import contextlib
import secrets
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import anyio

from swarmd.providers.agents.listener import Call
from swarmd.providers.agents.screening import objection_to
from swarmd.providers.loose_json import dig, encoded, number, parsed, words
from swarmd.providers.service.client import ModelCall, ModelService, NoReply
from swarmd.providers.service.meter import LEAST_USEFUL_OUTPUT, Order
from swarmd.providers.service.pricing import Rate, price_options
from swarmd.runtime.listening import HUNG_UP
from swarmd.runtime.secrets import redact

NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "upgrade", "expect", "transfer-encoding", "content-length"),
    *("accept-encoding", "content-encoding", "authorization", "x-api-key", "cookie", "set-cookie"),
}
USUAL_OUTPUT_LIMIT = 64_000  # for a request that sets none
LEAST_THINKING = 1024  # that the Messages API accepts as a budget


@dataclass(frozen=True)
class ModelPath:
    """The one path that asks the model."""

    path: str
    limit_field: str | None  # that bounds a reply; None where the service refuses it


async def refuse_all(call: Call) -> None:
    await call.refuse(401, "this is not the run's token")


class Relay:
    def __init__(self, service: ModelService, route: ModelPath) -> None:
        self.token = secrets.token_hex(24)
        self._service = service
        self._route = route
        self._turn = anyio.Lock()  # each reply corrects the guess of what the next request will cost

    async def serve(self, call: Call) -> None:
        offered = call.headers.get("x-api-key") or call.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(offered, self.token):
            return await refuse_all(call)
        if (call.method, call.target.partition("?")[0]) != ("POST", self._route.path):
            return await call.refuse(404, f"only POST {self._route.path} is relayed")
        screened = await anyio.to_thread.run_sync(self._screened, call)
        if isinstance(screened, str):
            return await call.refuse(400, screened)
        async with self._turn:
            return await self._forward(call, screened)

    def _screened(self, call: Call) -> ModelCall | str:
        """The request as it is passed on, or why it is not."""
        body = parsed(bytes(call.body))
        if not isinstance(body, dict):
            return "the request is not a JSON object"
        if objection := objection_to(body):
            return objection
        field = self._route.limit_field
        whole = encoded(body)  # so that the service cannot read it otherwise than it was read here
        wanted = int(number(body.get(field))) if field else LEAST_USEFUL_OUTPUT
        order = Order(
            Rate(words(body.get("model"))[:200], price_options(body)),
            size=len(whole),
            most_output=wanted or USUAL_OUTPUT_LIMIT,
            least_output=2 * LEAST_THINKING if dig(body, "thinking", "budget_tokens") else LEAST_USEFUL_OUTPUT,
            caches_for_an_hour=b'"ttl":"1h"' in whole,
        )

        def limited(limit: int) -> bytes:
            return encoded(_with_limit(body, field, limit)) if field and limit != wanted else whole

        return ModelCall(call.target, order, limited, body.get("stream") is True, _passed_on(call.headers))

    async def _forward(self, call: Call, request: ModelCall) -> None:
        agent = AgentConnection(call)
        try:
            await self._service.ask(request, agent)
        except NoReply as error:
            if agent.has_begun:  # too late for a status: it sees the service's error, or a stream cut short
                return
            if error.body and not 300 <= error.status < 400:
                await call.reply(error.status, _passed_back(error.headers), error.body)
            else:
                status = error.status if error.status >= 400 else 502
                await call.refuse(status, "swarmd has no usable login" if status == 401 else error.outcome.detail)
        else:
            await call.end()


@dataclass
class AgentConnection:
    """Passes a reply on. If the agent hangs up, the reply is still read to its end, which says what it cost."""

    call: Call
    has_begun: bool = False
    _sent: int = 0
    _has_hung_up: bool = False

    async def pass_on(self, headers: Mapping[str, str], so_far: bytearray) -> None:
        if self._has_hung_up or self._sent == len(so_far):
            return
        self._has_hung_up = True
        with contextlib.suppress(*HUNG_UP):
            if not self.has_begun:
                self.has_begun = True
                await self.call.begin(200, _passed_back(headers))
            await self.call.write(bytes(so_far[self._sent :]))
            self._sent, self._has_hung_up = len(so_far), False


def _with_limit(body: dict[str, Any], field: str, limit: int) -> dict[str, Any]:
    limited = body | {field: limit}
    if number(dig(body, "thinking", "budget_tokens")) >= limit:  # it must leave room for the answer
        limited["thinking"] = body["thinking"] | {"budget_tokens": max(LEAST_THINKING, limit // 2)}
    return limited


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in NOT_PASSED_ON}


def _passed_back(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: redact(value) for name, value in _passed_on(headers).items() if value.isascii()}
