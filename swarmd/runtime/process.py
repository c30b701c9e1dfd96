"""The one runner for child processes: deadlines, bounded output, and no survivors."""

import contextlib
import functools
import math
import os
import signal
import subprocess
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process
lazy import psutil

from swarmd.errors import Outage
from swarmd.runtime.secrets import redact
from swarmd.runtime.work_time import WorkTimer

MB = 1 << 20
MAX_LINE = 32 * MB
GRACE_SECONDS = 1.0
OWNER = "SWARMD_OWNER"

# Outlives a killed daemon just long enough to end every process that carries its mark.
# TERM comes first, on which git removes its lock files.
GUARDIAN = """read _
for signal in TERM KILL KILL; do
  marked=$(grep -lzs "^$1" /proc/[0-9]*/environ | cut -d/ -f3)
  [ -n "$marked" ] || break
  kill -$signal $marked
  sleep 0.2
done"""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str | Path]
    env: Mapping[str, str] = field(default_factory=dict)  # the whole environment: nothing is inherited
    cwd: Path | None = None
    stdin: bytes = b""
    may_escape: bool = False  # untrusted and outside a sandbox, so descendants can leave its process group
    descriptors: Sequence[int] = ()  # that it inherits


class Pulse:
    """Signs of a child's life other than its output: what the daemon is doing on its behalf."""

    def __init__(self) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.waits = 0
        self.timer: WorkTimer | None = None  # the child's time limit, while it runs

    @contextlib.contextmanager
    def kept_up(self) -> Iterator[None]:
        """While the block lasts, the child does not count as silent."""
        self.waits += 1
        self.on_change()
        try:
            yield
        finally:
            self.waits -= 1
            self.on_change()


Gauge = Callable[[int], Awaitable[None]]  # is told a child's megabytes now and then, and raises `Outage` to end it


@dataclass(frozen=True)
class Limits:
    seconds: float
    silence: float = float("inf")
    memory_mb: int | None = None
    output: int = 16 * MB  # the last so many bytes of each stream are kept
    pulse: Pulse = field(default_factory=Pulse)
    gauge: Gauge | None = None


class Stop(StrEnum):
    EXITED = "exited"
    FINISHED = "finished"  # it gave its final result but stayed alive
    TIMEOUT = "ran out of time"
    SILENCE = "went silent"
    MEMORY = "ran out of memory"


def was_killed(code: int | None) -> bool:
    return code in (-signal.SIGKILL, 128 + signal.SIGKILL)


@dataclass(frozen=True)
class Result:
    stop: Stop
    code: int | None  # None when swarmd ended it
    stdout: bytes
    stderr: bytes

    @property
    def ok(self) -> bool:
        return self.code == 0

    @property
    def killed_by_host(self) -> bool:
        return was_killed(self.code)

    @property
    def complaint(self) -> str:
        # Redacted before it is cut, since half a secret would no longer be recognised.
        said = redact(b"\n".join([self.stdout[-20_000:], self.stderr[-20_000:]]).decode(errors="replace")).strip()
        said = said[-1500:]
        how = f"exit {self.code}" if self.stop is Stop.EXITED else self.stop
        return f"{said} ({how})" if said else how


@functools.cache
def guardian() -> tuple[str, subprocess.Popen[bytes]]:
    mark = os.urandom(8).hex()
    return mark, subprocess.Popen(
        ["/bin/sh", "-c", GUARDIAN, "swarmd-guardian", f"{OWNER}={mark}"],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={"PATH": os.defpath},
        start_new_session=True,
    )


def dismiss_guardian() -> None:
    if guardian.cache_info().currsize:
        guardian()[1].communicate()
        guardian.cache_clear()


@dataclass
class Child:
    process: Process
    mark: str | None

    @classmethod
    async def start(cls, command: Command, stderr: int = subprocess.PIPE) -> Child:
        mark = f"{guardian()[0]}.{os.urandom(4).hex()}"
        try:
            with anyio.CancelScope(shield=True):  # a cancelled start would leave a child that nobody owns
                process = await anyio.open_process(
                    command.argv,
                    env={**command.env, OWNER: mark},
                    cwd=command.cwd,
                    stderr=stderr,
                    pass_fds=command.descriptors,
                    start_new_session=True,
                )
        except OSError as error:
            raise Outage(f"cannot start {command.argv[0]}: {error}") from error
        return cls(process, mark if command.may_escape else None)

    def _descendants(self) -> list[psutil.Process]:
        """Finds the child's whole tree. This reads every process of the host, so it is for a thread."""
        found: list[psutil.Process] = []
        if self.process.returncode is None:
            with contextlib.suppress(psutil.Error):
                found = psutil.Process(self.process.pid).children(recursive=True)
        if self.mark:
            everyone = psutil.process_iter(["environ"])
            found += [p for p in everyone if (p.info["environ"] or {}).get(OWNER) == self.mark]
        return list(set(found))

    async def memory_mb(self) -> int:
        """Resident memory of the tree, less mapped files, which Lean processes share."""

        def measure() -> int:
            total = 0
            for member in self._descendants():
                with contextlib.suppress(psutil.Error):
                    usage = member.memory_info()
                    total += usage.rss - usage.shared
            return total // MB

        return await anyio.to_thread.run_sync(measure)

    async def outgrows(self, limit_mb: int | None, gauge: Gauge | None) -> None:
        """Returns once the child is past the limit. Until then each measurement goes to the gauge."""
        if not (limit_mb or gauge):
            await anyio.sleep_forever()
        while True:
            await anyio.sleep(0.25 if limit_mb else 2)
            used_mb = await self.memory_mb()
            if limit_mb and used_mb > limit_mb:
                return
            if gauge:
                await gauge(used_mb)

    async def end(self, grace: float = 0) -> None:
        """End the whole tree and reap it. With a grace period, ask first."""
        with anyio.CancelScope(shield=True):
            if grace and self.process.returncode is None:
                await self._signal(signal.SIGTERM)
                with anyio.move_on_after(grace):
                    await self.process.wait()
            if self.mark:
                await self._signal(signal.SIGKILL)
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            await self.process.wait()

    async def close(self, grace: float = 0) -> None:
        await self.end(grace)
        with anyio.CancelScope(shield=True):
            await self.process.aclose()

    async def close_fully(self) -> None:
        """A sandbox's top process is gone before the rest, which can be slow to give up their memory and files."""
        with anyio.CancelScope(shield=True):
            members = await anyio.to_thread.run_sync(self._descendants)
        await self.close()
        with anyio.move_on_after(5 * GRACE_SECONDS, shield=True):
            while members := await anyio.to_thread.run_sync(_lingering, members):
                await anyio.sleep(0.005)

    async def _signal(self, number: signal.Signals) -> None:
        # The sandbox's own top process is spared a TERM, since its death would kill the rest at once.
        members = await anyio.to_thread.run_sync(self._descendants)
        for member in members:
            with contextlib.suppress(psutil.Error):
                member.send_signal(number)
        if not members:
            with contextlib.suppress(ProcessLookupError):
                self.process.send_signal(number)


def _lingering(processes: list[psutil.Process]) -> list[psutil.Process]:
    return [process for process in processes if _lingers(process)]


def _lingers(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.Error):
        return process.status() != psutil.STATUS_ZOMBIE or process.num_threads() > 1
    return False


class LineSplitter:
    """Cuts a stream into lines. A line past the limit is replaced by a note, so memory stays bounded."""

    DROPPED = b"[swarmd dropped an oversized line]"

    def __init__(self, limit: int = MAX_LINE) -> None:
        self.limit = limit
        self.partial: bytearray | None = bytearray()

    def feed(self, chunk: bytes) -> list[bytes]:
        """An empty chunk marks the end of the stream."""
        if not chunk and self.partial != bytearray():
            chunk = b"\n"
        lines = []
        for index, piece in enumerate(chunk.split(b"\n")):
            if index:
                lines.append(self.DROPPED if self.partial is None else bytes(self.partial))
                self.partial = bytearray()
            if self.partial is not None:
                self.partial += piece
                if len(self.partial) > self.limit:
                    self.partial = None
        return lines


async def run(command: Command, limits: Limits, on_line: Callable[[bytes], bool] | None = None) -> Result:
    """Run to the end. `on_line` is given each line of stdout and returns True on the child's final result."""
    stdout, stderr = bytearray(), bytearray()
    splitter = LineSplitter()
    stop = Stop.TIMEOUT
    finished = False
    outage: Outage | None = None
    waiting = anyio.CancelScope()

    async def feed() -> None:
        assert child.process.stdin
        with contextlib.suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, OSError):
            if command.stdin:
                await child.process.stdin.send(command.stdin)
            await child.process.stdin.aclose()

    def pass_lines_on(chunk: bytes) -> None:
        nonlocal finished
        for line in splitter.feed(chunk) if on_line else ():
            if on_line and on_line(line) and not finished:
                finished = True
                waiting.deadline = anyio.current_time() + 2 * GRACE_SECONDS

    def note_life() -> None:
        if not finished:
            silent_at = math.inf if limits.pulse.waits else anyio.current_time() + limits.silence
            waiting.deadline = min(timer.deadline, silent_at)

    async def drain(stream: ByteReceiveStream | None, kept: bytearray) -> None:
        assert stream
        async for chunk in stream:
            kept += chunk
            del kept[: -limits.output]
            note_life()
            if kept is stdout:
                pass_lines_on(chunk)

    async def watch_memory() -> None:
        nonlocal stop, outage
        try:
            await child.outgrows(limits.memory_mb, limits.gauge)
        except Outage as error:
            outage = error
        stop = Stop.MEMORY
        waiting.cancel()

    code = None
    timer = limits.pulse.timer = WorkTimer(limits.seconds, note_life)
    limits.pulse.on_change = note_life
    note_life()
    child = await Child.start(command)
    try:
        async with anyio.create_task_group() as pipes:
            pipes.start_soon(drain, child.process.stdout, stdout)
            pipes.start_soon(drain, child.process.stderr, stderr)
            async with anyio.create_task_group() as helpers:
                helpers.start_soon(feed)
                helpers.start_soon(watch_memory)
                with waiting:
                    code = await child.process.wait()
                helpers.cancel_scope.cancel()
            if code is not None:
                stop = Stop.EXITED
            elif finished:
                stop = Stop.FINISHED
            elif stop is Stop.TIMEOUT and waiting.deadline < timer.deadline:
                stop = Stop.SILENCE
            await child.end(GRACE_SECONDS)
            pipes.cancel_scope.deadline = anyio.current_time() + 5 * GRACE_SECONDS
    finally:
        await child.close(GRACE_SECONDS)
    if outage:
        raise outage
    pass_lines_on(b"")
    return Result(stop, code, bytes(stdout), bytes(stderr))
