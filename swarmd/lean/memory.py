"""One budget of memory for all the Lean processes of a daemon."""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable
from dataclasses import dataclass
from pathlib import Path

import anyio
lazy import psutil

from swarmd.lean.server import Server
from swarmd.runtime.process import MB

MAX_IDLE = 6
MEASURE_EVERY = 20  # uses


def default_budget_mb() -> int:
    """Four fifths of the host's memory, or of the service's limit where that is lower."""
    total = psutil.virtual_memory().total
    with contextlib.suppress(OSError, ValueError):
        group = Path("/proc/self/cgroup").read_text().rpartition("0::/")[2].strip()
        total = min(total, int(Path("/sys/fs/cgroup", group, "memory.max").read_text()))
    return int(total * 0.8) // MB


@dataclass
class Idle:
    """A process that is kept warm for as long as nothing else needs its memory."""

    key: Hashable
    server: Server
    memory_mb: int
    uses: int
    since: float


class MemoryBudget:
    def __init__(self, total_mb: int) -> None:
        self.total_mb = total_mb
        self.admitted_mb = 0
        self.idle: list[Idle] = []
        self._queue = anyio.Lock()
        self._freed = anyio.Event()

    @contextlib.asynccontextmanager
    async def admit(self, memory_mb: int, reusing: Hashable = None) -> AsyncIterator[Idle | None]:
        """Waits for room, and hands over an idle process with that key if there is one.

        A process that is alone is always admitted, however large its limit.
        """
        async with self._queue:
            while self.admitted_mb and self.admitted_mb + memory_mb > self.total_mb:
                self._freed = anyio.Event()
                await self._freed.wait()
            spare = self.total_mb - self.admitted_mb - memory_mb
            while (others := [idle for idle in self.idle if idle.key != reusing]) and (
                sum(idle.memory_mb for idle in others) > spare or len(others) > MAX_IDLE
            ):
                # Many headers are met only once, and must not push out those that keep coming.
                await self._evict(min(others, key=lambda idle: idle.uses > 1))
            warm = next((idle for idle in reversed(self.idle) if idle.key == reusing), None)
            if warm:
                self.idle.remove(warm)
            self.admitted_mb += memory_mb
        try:
            yield warm
        finally:
            self.admitted_mb -= memory_mb
            self._freed.set()

    @contextlib.asynccontextmanager
    async def borrow(
        self, key: Hashable, memory_mb: int, start: Callable[[], Awaitable[Server]], max_uses: int
    ) -> AsyncIterator[Server]:
        """Gives an idle server with that key, or starts one, and afterwards keeps it warm if it is fit for more."""
        async with self.admit(memory_mb, reusing=key) as warm:
            if warm and not warm.server.is_usable:
                await warm.server.child.close()
                warm = None
            server = warm.server if warm else await start()
            uses = warm.uses + 1 if warm else 1
            try:
                yield server
            finally:
                if server.is_usable and uses < max_uses:
                    with anyio.CancelScope(shield=True):  # or the server would belong to nobody
                        size = warm.memory_mb if warm and uses % MEASURE_EVERY else await server.child.memory_mb()
                    self.idle.append(Idle(key, server, size, uses, anyio.current_time()))
                else:
                    await server.child.close()

    async def evict_idle(self, for_seconds: float = 0) -> None:
        while self.idle and anyio.current_time() - self.idle[0].since >= for_seconds:
            await self._evict(self.idle[0])

    async def _evict(self, idle: Idle) -> None:
        self.idle.remove(idle)
        await idle.server.child.close_fully()
