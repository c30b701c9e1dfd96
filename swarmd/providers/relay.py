"""One run's door to its model, on loopback. The key stays in the daemon, and every reply is metered.

Whatever an agent program can read, its tool commands can read too. So it gets only a token for this relay,
which is worth no more than the run's allowance and dies with the run.
"""

import contextlib
import json
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass
from typing import Any

import anyio
import httpx
from anyio.abc import SocketAttribute, SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.errors import SwarmdError
from swarmd.providers.base import Ending, Outcome
from swarmd.providers.decoding import dig, parsed, refusal
from swarmd.providers.model import AT_CAP, MAX_BODY, NEVER_SENT, Meter, http_client, read_bounded, unreachable
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import LineSplitter
from swarmd.runtime.secrets import redact

# Gives the headers that carry the key. When the service rejects them, it is asked once more, with those.
Credentials = Callable[[dict[str, str] | None], Awaitable[dict[str, str]]]

NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "upgrade", "expect", "transfer-encoding", "content-length"),
    *("accept-encoding", "content-encoding", "authorization", "x-api-key", "cookie", "set-cookie"),
}
FRAMING = 10  # an event stream is at least this much longer than its text
HUNG_UP = (anyio.BrokenResourceError, anyio.IncompleteRead, anyio.DelimiterNotFound, ValueError, OSError)


@dataclass(frozen=True)
class Call:
    method: str
    target: str
    headers: dict[str, str]
    body: bytes


@contextlib.asynccontextmanager
async def listening(serve: Callable[[SocketStream, Call], Awaitable[None]]) -> AsyncIterator[str]:
    """Just enough HTTP for the agent programs: one request for each connection. Yields the address."""
    slots = anyio.Semaphore(8)  # bounds the daemon's memory and descriptors

    async def receive(agent: SocketStream) -> None:
        async with agent:
            with contextlib.suppress(*HUNG_UP, httpx.InvalidURL):
                with anyio.fail_after(60):
                    call = await _read(BufferedByteReceiveStream(agent))
                await (serve(agent, call) if call else _refuse(agent, 413, "the request is too large"))
        slots.release()

    async def accept() -> None:
        while True:
            await slots.acquire()
            tasks.start_soon(receive, await accept_one())

    [listener] = (await anyio.create_tcp_listener(local_host="127.0.0.1")).listeners
    assert isinstance(listener, SocketListener)
    accept_one = listener.accept
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(accept)
        yield f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
        tasks.cancel_scope.cancel()


async def _read(incoming: BufferedByteReceiveStream) -> Call | None:
    first, *lines = (await incoming.receive_until(b"\r\n\r\n", 65536)).decode("ascii").split("\r\n")
    method, target, _ = first.split(" ")
    headers = {name.lower(): value.strip() for name, value in (line.split(":", 1) for line in lines)}
    size = int(headers.get("content-length", 0))
    return Call(method, target, headers, await incoming.receive_exactly(size)) if 0 <= size <= MAX_BODY else None


async def refuse_all(agent: SocketStream, _call: Call) -> None:
    await _refuse(agent, 401, "this is not the run's token")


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

    async def _serve(self, agent: SocketStream, call: Call) -> None:
        offered = call.headers.get("x-api-key") or call.headers.get("authorization", "").removeprefix("Bearer ")
        if not secrets.compare_digest(offered, self.token):
            return await refuse_all(agent, call)
        if (call.method, call.target.partition("?")[0]) != ("POST", self.route):
            return await _refuse(agent, 404, f"only POST {self.route} is relayed")
        async with self._turn:
            return await self._forward(agent, call)

    async def _forward(self, agent: SocketStream, call: Call) -> None:
        if self.meter.spent:
            self.trouble = AT_CAP
            return await _refuse(agent, 400, AT_CAP.detail)
        try:
            key = await self.credentials(None)
            refused = await self._ask(agent, call, key)
            if refused and refused.status_code == 401 and (new := await self.credentials(key)) != key:
                refused = await self._ask(agent, call, new)
            if refused:
                status = 502 if refused.is_redirect else refused.status_code
                await agent.send(_head(status, refused.headers) + refused.content)
        except SwarmdError as error:
            self.trouble = Outcome(Ending.AUTH, str(error))
            await _refuse(agent, 401, "swarmd has no usable login")
        except httpx.HTTPError as error:
            self.trouble = unreachable(self.base_url, error)
            await _refuse(agent, 502, "the model's service did not answer")
        return None

    async def _ask(self, agent: SocketStream, call: Call, key: dict[str, str]) -> httpx.Response | None:
        """Streams a good reply to the agent, and returns a refusal."""
        url, headers = self.base_url + call.target, _passed_on(call.headers) | key
        # A stream that never began is not billed. A whole reply that never came may be.
        lost = dig(parsed(call.body), "stream") is not True
        try:
            async with self._client.stream("POST", url, headers=headers, content=call.body) as reply:
                lost = False
                if reply.is_success:
                    await self._stream(agent, reply, len(call.body))
                    return None
                said = redact((await read_bounded(reply)).decode(errors="replace")).encode()  # may quote the key
        except NEVER_SENT:
            lost = False
            raise
        finally:
            if lost:
                self.meter.add({}, len(call.body), 0)
        self.trouble = refusal(reply.status_code, reply.headers, said, self.clock.now())
        return httpx.Response(reply.status_code, headers=_passed_on(reply.headers), content=said)

    async def _stream(self, agent: SocketStream, reply: httpx.Response, sent: int) -> None:
        splitter, received = LineSplitter(), 0
        opening: dict[str, Any] = {}  # the Messages API reports input first, and output last
        final: dict[str, Any] = {}
        refused = False

        def hear(chunk: bytes) -> None:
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
            await agent.send(_head(reply.status_code, reply.headers))
            async for chunk in reply.aiter_bytes():
                if not received:
                    self.answered, self.trouble = True, None
                received += len(chunk)
                hear(chunk)
                await agent.send(chunk)
        except httpx.HTTPError as error:  # too late for a status: the agent sees a stream cut short
            self.trouble = unreachable(self.base_url, error)
        finally:
            hear(b"")
            if final or opening or not refused:
                self.meter.add(final, sent, received // FRAMING)


def _passed_on(headers: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in headers.items() if name not in NOT_PASSED_ON}


def _head(status: int, headers: Mapping[str, str]) -> bytes:
    passed = "".join(f"{name}: {value}\r\n" for name, value in _passed_on(headers).items())
    return redact(f"HTTP/1.1 {status} \r\n{passed}connection: close\r\n\r\n").encode()


async def _refuse(agent: SocketStream, status: int, message: str) -> None:
    body = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
    await agent.send(_head(status, {"content-type": "application/json"}) + body.encode())
