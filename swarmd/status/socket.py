"""The control socket: one line of JSON in, one line out. Only the service's user and group can connect."""

import contextlib
import json
import os
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import SocketListener, SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.runtime.process import MB
from swarmd.runtime.sockets import SOCKET, short_address
from swarmd.runtime.tasks import alongside

Handler = Callable[[str, dict[str, Any]], Awaitable[dict[str, Any]]]
MAX_REQUEST = 128 * MB
CALLED_OFF = ("prove",)  # it only waits, so it ends with its client; other commands finish what they began


@contextlib.asynccontextmanager
async def serving(state_dir: Path, handler: Handler) -> AsyncIterator[None]:
    async def converse(stream: SocketStream) -> None:
        async def hang_up() -> None:
            with contextlib.suppress(anyio.EndOfStream, anyio.BrokenResourceError):
                await stream.receive()
            if command in CALLED_OFF:
                group.cancel_scope.cancel()

        async with stream:
            with contextlib.suppress(
                anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError, TimeoutError
            ):
                with anyio.fail_after(30):
                    line = await BufferedByteReceiveStream(stream).receive_until(b"\n", MAX_REQUEST)
                try:
                    request = json.loads(line)
                    command, arguments = str(request["command"]), dict(request["arguments"])
                except (ValueError, LookupError, TypeError, RecursionError):
                    return await stream.send(b'{"exit": 2, "error": "that is not a request"}\n')
                async with alongside(hang_up) as group:
                    await stream.send(json.dumps(await handler(command, arguments)).encode() + b"\n")
        return None

    path = state_dir / SOCKET
    path.unlink(missing_ok=True)  # the caller holds the state folder's lock, so it is a dead daemon's
    server = socket.socket(socket.AF_UNIX)
    os.fchmod(server.fileno(), 0o600)  # closed from the start, whatever the umask
    with short_address(str(path)) as address:
        server.bind(address)
    path.chmod(0o660)
    server.listen(128)
    try:
        async with await SocketListener.from_socket(server) as listener, alongside(lambda: listener.serve(converse)):
            yield
    finally:
        path.unlink(missing_ok=True)
