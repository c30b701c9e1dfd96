"""The relay's HTTP server. Unlike uvicorn's, its handlers are tasks of the run, so none outlives the run's meter."""

import contextlib
import json
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import anyio
import h11
from anyio.abc import SocketStream

from swarmd.providers.service.client import MAX_BODY
from swarmd.runtime.listening import StreamHandler

READING_SECONDS = 60


@dataclass
class Call:
    """One request, on a connection of its own."""

    stream: SocketStream
    _http: h11.Connection = field(default_factory=lambda: h11.Connection(h11.SERVER))
    method: str = ""
    target: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    async def read(self) -> bool:
        """Reads the request. False when it is too large."""
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Request):
                self.method, self.target = event.method.decode(), event.target.decode()
                self.headers = {name.decode(): value.decode("ascii") for name, value in event.headers}
            elif isinstance(event, h11.Data):
                self.body += event.data
            else:
                self._http.receive_data(await self.stream.receive())
            if max(len(self.body), int(self.headers.get("content-length", 0))) > MAX_BODY:
                return False
        return True

    async def begin(self, status: int, headers: Mapping[str, str]) -> None:
        await self._send(h11.Response(status_code=status, headers=[*headers.items(), ("connection", "close")]))

    async def write(self, data: bytes) -> None:
        await self._send(h11.Data(data))

    async def end(self) -> None:
        await self._send(h11.EndOfMessage())

    async def reply(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        await self.begin(status, headers)
        await self.write(body)
        await self.end()

    async def refuse(self, status: int, message: str) -> None:
        """Answers with an error in the form that both agent programs can read."""
        body = json.dumps({"type": "error", "error": {"type": "invalid_request_error", "message": message}})
        await self.reply(status, {"content-type": "application/json"}, body.encode())

    async def _send(self, event: h11.Event) -> None:
        await self.stream.send(self._http.send(event) or b"")


CallHandler = Callable[[Call], Awaitable[None]]


def speaking_http(serve: CallHandler) -> StreamHandler:
    async def handle(stream: SocketStream) -> None:
        call = Call(stream)
        with contextlib.suppress(h11.ProtocolError, ValueError):
            with anyio.fail_after(READING_SECONDS):
                fits = await call.read()
            await (serve(call) if fits else call.refuse(413, "the request is too large"))

    return handle
