"""The relay's HTTP server. Unlike uvicorn's, its handlers are tasks of the run, so none outlives the run's meter."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from dataclasses import dataclass, field

import anyio
import h11
from anyio.abc import SocketAttribute, SocketListener, SocketStream

from swarmd.providers.model import MAX_BODY
from swarmd.runtime.tasks import alongside

AT_ONCE = 8  # bounds the daemon's memory and descriptors


@dataclass
class Call:
    """One request, on a connection of its own."""

    _stream: SocketStream
    _http: h11.Connection = field(default_factory=lambda: h11.Connection(h11.SERVER))
    method: str = ""
    target: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    body: bytearray = field(default_factory=bytearray)

    async def read(self) -> bool:
        """False when it is too large."""
        while not isinstance(event := self._http.next_event(), h11.EndOfMessage):
            if isinstance(event, h11.Request):
                self.method, self.target = event.method.decode(), event.target.decode()
                self.headers = {name.decode(): value.decode("ascii") for name, value in event.headers}
            elif isinstance(event, h11.Data):
                self.body += event.data
            else:
                self._http.receive_data(await self._stream.receive())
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

    async def _send(self, event: h11.Event) -> None:
        await self._stream.send(self._http.send(event) or b"")


@contextlib.asynccontextmanager
async def listening(serve: Callable[[Call], Awaitable[None]]) -> AsyncIterator[str]:
    """On loopback. Yields the address."""

    async def answer_calls() -> None:
        while True:
            async with await accept() as stream:
                with contextlib.suppress(
                    anyio.BrokenResourceError, anyio.EndOfStream, h11.ProtocolError, ValueError, OSError
                ):
                    with anyio.fail_after(60):
                        fits = await (call := Call(stream)).read()
                    await (serve(call) if fits else call.reply(413, {}, b"the request is too large"))

    async def accept() -> SocketStream:
        async with accepting:
            assert isinstance(listener, SocketListener)
            return await listener.accept()

    [listener], accepting = (await anyio.create_tcp_listener(local_host="127.0.0.1")).listeners, anyio.Lock()
    async with listener, alongside(*[answer_calls] * AT_ONCE):
        yield f"http://127.0.0.1:{listener.extra(SocketAttribute.local_port)}"
