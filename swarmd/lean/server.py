"""A running checker or reader, and the lines of JSON that it is spoken to in."""

import contextlib
import json
from typing import Any

import anyio
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.errors import Outage, WorkError
from swarmd.runtime.process import MB, Child, Command, Gauge, was_killed
from swarmd.runtime.tasks import alongside

MAX_MESSAGE = 16 * MB
MAX_FEEDBACK = 6000
KEPT_OF_STDERR = 500
# What Lean says when an import's file is missing or damaged, which is no fault of the importer's.
DAMAGED_IMPORT = ("object file", "failed to read file", "failed to open file", "unknown module prefix")


class LeanKilled(Outage):
    """Something other than swarmd killed Lean, most likely the kernel when the host ran out of memory."""


class Stopped(WorkError):
    """The program crashed on a request, or passed its limit of time or memory."""


class Server:
    def __init__(self, name: str, child: Child, memory_mb: int) -> None:
        assert child.process.stdout
        self.name = name
        self.child = child
        self.memory_mb = memory_mb
        self.has_index = False  # of the imported lemmas, for `exact?`
        self.gauge: Gauge | None = None  # set by whoever has borrowed it
        self.is_in_step = True  # False from a request until its reply, and for good if none comes
        self._output = BufferedByteReceiveStream(child.process.stdout)
        self._stderr = b""

    @classmethod
    async def start(cls, name: str, command: Command, memory_mb: int, seconds: float) -> Server:
        """Starts the program, and waits until it has loaded its imports."""
        server = cls(name, await Child.start(command), memory_mb)
        try:
            kind, reason = await server.exchange(None, seconds)
            if kind != "ready":
                is_damaged = any(words in reason for words in DAMAGED_IMPORT)
                raise (Outage if is_damaged else WorkError)(f"its imports cannot be loaded: {reason[:MAX_FEEDBACK]}")
        except BaseException as error:
            await server.child.close()
            if isinstance(error, Stopped):
                raise Outage(str(error)) from None  # it had read nothing of anyone's yet
            raise
        return server

    @property
    def is_usable(self) -> bool:
        return self.is_in_step and self.child.process.returncode is None

    async def exchange(self, request: object, seconds: float) -> tuple[str, Any]:
        """Sends the request, if there is one, and gives the kind and the value of the next message."""
        self.is_in_step = False
        message = None
        with anyio.move_on_after(seconds) as deadline:
            async with alongside(self._limit_memory, self._keep_stderr):
                with contextlib.suppress(anyio.IncompleteRead, anyio.BrokenResourceError, anyio.DelimiterNotFound):
                    if request is not None:
                        await self.send(request)
                    message = await self._receive()
                if message is None:
                    with anyio.move_on_after(1):
                        await self.child.process.wait()
        if message is None:
            if deadline.cancelled_caught:
                raise Stopped(f"{self.name} ran out of time (the limit is {seconds:g} s)")
            raise self.death(self.child.process.returncode)
        self.is_in_step = True
        return message

    async def send(self, request: object) -> None:
        assert self.child.process.stdin
        await self.child.process.stdin.send(await anyio.to_thread.run_sync(_encoded, request))

    def death(self, code: int | None) -> Exception:
        """The error for a program that has ended with this exit code."""
        self.is_in_step = False
        if was_killed(code):
            return LeanKilled(f"{self.name} was killed; the host may be out of memory")
        return Stopped(f"{self.name} stopped: {self._stderr.decode(errors='replace').strip()} (exit {code})")

    async def _receive(self) -> tuple[str, Any]:
        """The next message. A file's own code can print too, and that is passed over."""
        while True:
            line = await self._output.receive_until(b"\n", MAX_MESSAGE)
            if line.startswith((b'{"ok":', b'{"error":', b'{"ready":', b'{"ended":')):
                with contextlib.suppress(ValueError):
                    message: dict[str, Any] = await anyio.to_thread.run_sync(json.loads, line)
                    return message.popitem()

    async def _limit_memory(self) -> None:
        await self.child.outgrows(self.memory_mb, self.gauge)
        raise Stopped(f"{self.name} ran out of memory (the limit is {self.memory_mb} MB)")

    async def _keep_stderr(self) -> None:
        assert self.child.process.stderr
        async for chunk in self.child.process.stderr:
            self._stderr = (self._stderr + chunk)[-KEPT_OF_STDERR:]


def _encoded(request: object) -> bytes:
    return json.dumps(request, ensure_ascii=False).encode() + b"\n"
