"""The control socket: one line of JSON in, one line out. Only the service's user and group can connect."""

import contextlib
import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.runtime.process import MB
from swarmd.runtime.reports import Report
from swarmd.runtime.sockets import SOCKET, short_address
from swarmd.runtime.tasks import alongside, off_loop_if_large

Perform = Callable[[str, dict[str, Any]], Awaitable[Report]]
MAX_REQUEST = 128 * MB
READ_SECONDS = 30
ENDS_WITH_ITS_CLIENT = ("prove",)  # it only waits; other commands finish what they began
BROKEN_OFF = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError, TimeoutError)


@contextlib.asynccontextmanager
async def serving_socket(state_dir: Path, perform: Perform) -> AsyncIterator[None]:
    path = state_dir / SOCKET
    path.unlink(missing_ok=True)  # the caller holds the state folder's lock, so it is a dead daemon's
    server = socket.socket(socket.AF_UNIX)
    os.fchmod(server.fileno(), 0o600)  # closed from the start, whatever the umask
    with short_address(str(path)) as address:
        server.bind(address)
    path.chmod(0o660)
    server.listen(128)
    try:
        async with (
            await SocketListener.from_socket(server) as listener,
            alongside(partial(listener.serve, partial(_serve_client, perform))),
        ):
            yield
    finally:
        path.unlink(missing_ok=True)


async def _serve_client(perform: Perform, stream: SocketStream) -> None:
    async with stream:
        with contextlib.suppress(*BROKEN_OFF):
            with anyio.fail_after(READ_SECONDS):
                line = await BufferedByteReceiveStream(stream).receive_until(b"\n", MAX_REQUEST)
            try:
                request = await off_loop_if_large(json.loads, line)
                command, arguments = str(request["command"]), dict(request["arguments"])
            except ValueError, LookupError, TypeError, RecursionError:
                await stream.send(b'{"exit": 2, "error": "that is not a request"}\n')
                return
            await _answer(stream, partial(perform, command, arguments), command in ENDS_WITH_ITS_CLIENT)


async def _answer(stream: SocketStream, perform: Callable[[], Awaitable[Report]], ends_with_client: bool) -> None:
    async def watch_for_hang_up() -> None:
        with contextlib.suppress(anyio.EndOfStream, anyio.BrokenResourceError):
            await stream.receive()
        if ends_with_client:
            group.cancel_scope.cancel()

    async with alongside(watch_for_hang_up) as group:
        await stream.send(json.dumps(await perform()).encode() + b"\n")
