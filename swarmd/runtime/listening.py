"""Answers the connections of an untrusted program, in tasks of the caller's own."""

import contextlib
from collections.abc import Awaitable, Callable

import anyio
from anyio.abc import SocketListener, SocketStream

from swarmd.runtime.tasks import task_group

AT_ONCE = 8  # bounds the daemon's memory and descriptors
HUNG_UP = (anyio.BrokenResourceError, anyio.ClosedResourceError, anyio.EndOfStream, anyio.IncompleteRead, OSError)

StreamHandler = Callable[[SocketStream], Awaitable[None]]


async def answer_connections(listener: SocketListener, handle: StreamHandler, at_once: int = AT_ONCE) -> None:
    """Runs until it is cancelled."""
    accepting = anyio.Lock()

    async def answer_in_turn() -> None:
        while True:
            async with accepting:
                stream = await listener.accept()
            with contextlib.suppress(*HUNG_UP):
                async with stream:
                    await handle(stream)

    async with task_group() as group:
        for _ in range(at_once):
            group.start_soon(answer_in_turn)
