"""One run's only way to its model, on loopback. The key stays in the daemon, and every reply is metered.

Whatever an agent program can read, its tool commands can read too. So it gets only a token for this relay,
which is worth no more than the run's allowance and dies with the run.
"""

import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
import httpx

from swarmd.errors import SwarmdError
from swarmd.providers.base import Ending, Outcome
from swarmd.providers.decoding import dig, parsed, refusal
from swarmd.providers.listener import Call, listening
from swarmd.providers.model import AT_CAP, MAX_BODY, Meter, http_client, unreachable
from swarmd.runtime.clock import Clock
from swarmd.runtime.http import NEVER_SENT, read_bounded
from swarmd.runtime.process import LineSplitter
from swarmd.runtime.secrets import redact

# Gives the headers that carry the key. When the service rejects them, it is asked once more, with those.
Credentials = Callable[[dict[str, str] | None], Awaitable[dict[str, str]]]

NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "upgrade", "expect", "transfer-encoding", "content-length"),
    *("accept-encoding", "content-encoding", "authorization", "x-api-key", "cookie", "set-cookie"),
}
FRAMING = 10  # an event stream is at least this much longer than its text


async def refuse_all(call: Call) -> None:
    await _refuse(call, 401, "this is not the run's token")


class Relay:
    def __init__(self, base_url: str, route: str, credentials: Credentials, meter: Meter, clock: Clock) -> None:
        self.base_url, self.route, self.credentials = base_url, route, credentials
        self.meter, self.clock = meter, clock
        self.token = secrets.token_hex(24)
        self.url = ""
        self.answered = False
        self.trouble: Outcome | None = None  # what went wrong with the latest request
        self._turn = anyio.Lock()  # requests in parallel could pass the cap together

    @contextlib.asynccontextmanager
    async def serving(self, patience: float) -> AsyncIterator[None]:
        """`patience` is how long the service may stay silent."""
        async with http_client(patience) as self._client, listening(self._serve) as self.url:
            yield

    async def _serve(self, call: Call) -> None:
        offered = call.headers.get("x-api-key") or call.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(offered, self.token):
            return await refuse_all(call)
        if (call.method, call.target.partition("?")[0]) != ("POST", self.route):
            return await _refuse(call, 404, f"only POST {self.route} is relayed")
        async with self._turn:
            return await self._forward(call)

    async def _forward(self, call: Call) -> None:
        if self.meter.spent:
            self.trouble = AT_CAP
            return await _refuse(call, 400, AT_CAP.detail)
        try:
            key = await self.credentials(None)
            refused = await self._ask(call, key)
            if refused and refused.status_code == 401 and (new := await self.credentials(key)) != key:
                refused = await self._ask(call, new)
            if refused:
                status = 502 if refused.is_redirect else refused.status_code
                await call.reply(status, _passed_back(refused.headers), refused.content)
        except SwarmdError as error:
            self.trouble = Outcome(Ending.AUTH, str(error))
            await _refuse(call, 401, "swarmd has no usable login")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            self.trouble = unreachable(self.base_url, error)
            await _refuse(call, 502, "the model's service did not answer")
        return None

    async def _ask(self, call: Call, key: dict[str, str]) -> httpx.Response | None:
        """Streams a good reply to the agent, and returns a refusal."""
        url, headers = self.base_url + call.target, _passed_on(call.headers) | key
        # A stream that never began is not billed. A whole reply that never came may be.
        lost = dig(parsed(bytes(call.body)), "stream") is not True
        try:
            async with self._client.stream("POST", url, headers=headers, content=bytes(call.body)) as reply:
                lost = False
                if reply.is_success:
                    await self._stream(call, reply)
                    return None
                body = await read_bounded(reply, MAX_BODY)
                said = redact(body.decode(errors="replace")).encode()  # it may quote the key
        except NEVER_SENT:
            lost = False
            raise
        finally:
            if lost:
                self.meter.add({}, len(call.body), 0)
        self.trouble = refusal(reply.status_code, reply.headers, said, self.clock.now())
        return httpx.Response(reply.status_code, headers=_passed_on(reply.headers), content=said)

    async def _stream(self, call: Call, reply: httpx.Response) -> None:
        splitter, received = LineSplitter(), 0
        opening: dict[str, Any] = {}  # the Messages API reports input first, and output last
        final: dict[str, Any] = {}
        refused = False

        def read_usage(chunk: bytes) -> None:
            nonlocal opening, final, refused
            for data in (line.removeprefix(b"data:") for line in splitter.feed(chunk)):
                event: Any = parsed(data) if b'"usage"' in data or b'"error"' in data else None
                whole: Any = dig(event, "response") or event
                if isinstance(dig(event, "message", "usage"), dict):
                    opening = event["message"]
                elif isinstance(usage := dig(whole, "usage"), dict):
                    counts = {name: count for name, count in usage.items() if count}
                    final = opening | whole | {"usage": opening.get("usage", {}) | counts}
                if dig(whole, "error") or dig(event, "type") == "error":
                    refused, self.trouble = True, refusal(200, {}, data, self.clock.now())

        try:
            await call.begin(reply.status_code, _passed_back(reply.headers))
            async for chunk in reply.aiter_bytes():
                if not received:
                    self.answered, self.trouble = True, None
                received += len(chunk)
                read_usage(chunk)
                await call.write(chunk)
            await call.end()
        except httpx.HTTPError as error:  # too late for a status: the agent sees a stream cut short
            self.trouble = unreachable(self.base_url, error)
        finally:
            read_usage(b"")
            if final or opening or not refused:
                self.meter.add(final, len(call.body), received // FRAMING)


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in NOT_PASSED_ON}


def _passed_back(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: redact(value) for name, value in _passed_on(headers).items() if value.isascii()}


async def _refuse(call: Call, status: int, message: str) -> None:
    body = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    await call.reply(status, {"content-type": "application/json"}, body.encode())
