"""Serves a web application on the daemon's own loop."""

import contextlib
import socket
from collections.abc import AsyncIterator, Iterator

import anyio
import uvicorn
from starlette.types import ASGIApp

from swarmd.errors import ConfigError
from swarmd.runtime.tasks import task_group


class QuietServer(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # they are the daemon's


@contextlib.asynccontextmanager
async def serving_http(app: ASGIApp, host: str, port: int, key: str) -> AsyncIterator[int]:
    """Gives the port, which the system picks where `port` is 0. `key` names the setting in an error."""
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise ConfigError(f"{key}: cannot listen on {host}:{port}: {error.strerror}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or each reply waits 40 ms for an ACK
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        limit_concurrency=128,
        timeout_graceful_shutdown=1,
        log_config=None,
        log_level="critical",
        server_header=False,
    )
    server = QuietServer(config)

    async def serve() -> None:
        with anyio.CancelScope(shield=True):  # it ends its own connections once told to exit
            await server.serve([listener])

    with listener:
        async with task_group() as group:
            group.start_soon(serve)
            try:
                yield listener.getsockname()[1]
            finally:
                server.should_exit = True
