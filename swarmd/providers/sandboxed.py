"""Runs a provider's program in the sandbox, with `swarmd-lean` on its path where the work is in Lean."""

import contextlib
import shlex
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import anyio
from anyio.abc import SocketStream
from anyio.streams.buffered import BufferedByteReceiveStream

from swarmd.providers import inside
from swarmd.providers.base import LeanTool, Request, SandboxedSettings, Workspace
from swarmd.providers.loose_json import encoded, parsed, words
from swarmd.runtime.listening import answer_connections
from swarmd.runtime.process import MB, Command, Limits, Pulse, Result, run
from swarmd.runtime.programs import SYSTEM_PATH
from swarmd.runtime.sandbox import Access
from swarmd.runtime.sockets import short_address
from swarmd.runtime.tasks import alongside, off_loop_if_large
from swarmd.runtime.work_time import current_timer

MAX_TOOL_REQUEST = 8 * MB  # a file of the largest size, with every character escaped
READING_SECONDS = 60


async def run_in_workspace(
    request: Request,
    settings: SandboxedSettings,
    argv: Sequence[str | Path],
    *,
    env: Mapping[str, str],
    access: Access,
    descriptors: Sequence[int] = (),
    on_line: Callable[[bytes], bool] = lambda _line: False,
) -> Result:
    """Runs the program with the prompt on stdin, and its output in the transcript."""

    def note_line(line: bytes) -> bool:
        request.transcript(line.decode(errors="replace"))
        return on_line(line)

    async with _with_lean_command(request) as space:
        variables = {**space.env, **settings.passed(), **env}
        command = Command(argv, variables, space.root, request.prompt.encode(), descriptors=descriptors)
        allowed = replace(
            access,
            readable=[*space.readable, *settings.readable, *access.readable],
            writable=[space.root, space.private, *settings.writable, *access.writable],
        )
        limits = Limits(
            request.seconds, settings.silence_seconds, output=2 * MB, pulse=request.pulse, gauge=space.memory_gauge
        )
        result = await run(request.sandbox.wrap(command, allowed), limits, note_line)
    if result.stderr:
        request.transcript(result.stderr.decode(errors="replace"))
    return result


@contextlib.asynccontextmanager
async def _with_lean_command(request: Request) -> AsyncIterator[Workspace]:
    """Gives the workspace with `swarmd-lean` on its path, and answers that command for as long as the block lasts."""
    space = request.workspace
    if space.lean is None:
        yield space
        return
    folder = space.private / "swarmd-lean"
    folder.mkdir()
    client, readable = inside.command("swarmd_lean")
    script = folder / "swarmd-lean"
    script.write_text(f'#!/bin/sh\nexec {shlex.join(map(str, [*client, folder / "socket", space.output]))} "$@"\n')
    script.chmod(0o755)
    with short_address(str(folder / "socket")) as address:
        listener = await anyio.create_unix_listener(address)
    async with (
        listener,
        alongside(partial(answer_connections, listener, partial(_answer, space.lean, request.pulse))),
    ):
        path = f"{folder}:{space.env.get('PATH', SYSTEM_PATH)}"
        yield replace(space, readable=[*space.readable, *readable], env={**space.env, "PATH": path})


async def _answer(tool: LeanTool, pulse: Pulse, stream: SocketStream) -> None:
    line = b""
    with anyio.move_on_after(READING_SECONDS), contextlib.suppress(anyio.DelimiterNotFound):
        line = await BufferedByteReceiveStream(stream).receive_until(b"\n", MAX_TOOL_REQUEST)
    match await off_loop_if_large(parsed, line):
        case [str(command), str(text)]:
            with pulse.kept_up(), current_timer.set(pulse.timer):
                reply = await tool.call(command, words(text))
            await stream.send(encoded([reply.is_good, reply.text]))
