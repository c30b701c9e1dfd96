"""One budget of memory for all the Lean processes of a daemon, and for the providers that may start their own.

A process is admitted by what such processes have lately been measured to use, which is far less than their limit.
Should several then outgrow the budget together, the one that came last gives way, and its work is tried again.
"""

import contextlib
from collections import defaultdict, deque
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import anyio
lazy import psutil

from swarmd.errors import Outage
from swarmd.lean.server import Server
from swarmd.runtime.process import MB, Gauge
from swarmd.runtime.work_time import not_counted

MAX_IDLE = 6
MEASURE_EVERY = 20  # uses
REMEMBERED_PEAKS = 30
LEAST_SHARE = 8  # a process is expected to use at least its limit divided by this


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


@dataclass(eq=False)
class Share:
    """What one running process counts for."""

    expected_mb: int
    is_lean: bool = True  # or a provider, which spends most of its time waiting for its model
    used_mb: int = 0
    peak_mb: int = 0

    @property
    def counted_mb(self) -> int:
        return max(self.expected_mb, self.used_mb)


class MemoryBudget:
    def __init__(self, total_mb: int) -> None:
        self.total_mb = total_mb
        self.idle: list[Idle] = []
        self._running: list[Share] = []
        self._peaks: defaultdict[int, deque[int]] = defaultdict(partial(deque, maxlen=REMEMBERED_PEAKS))  # by limit
        self._queue = anyio.Lock()
        self._freed = anyio.Event()

    @property
    def admitted_mb(self) -> int:
        return sum(share.counted_mb for share in self._running)

    @property
    def has_provider(self) -> bool:
        """Whether a provider is running, which may soon want the warm processes again."""
        return len(self._running) > len(self._leans)

    @contextlib.asynccontextmanager
    async def admit(self, limit_mb: int) -> AsyncIterator[Gauge]:
        """Waits for room for a Lean process with this limit. Its use is to be reported to the gauge."""
        async with self._admitted(limit_mb, self._expected(limit_mb)) as (share, _):
            yield partial(self._note, share)

    @contextlib.asynccontextmanager
    async def reserve(self, memory_mb: int) -> AsyncIterator[None]:
        """Waits for that much room, for work that is not measured."""
        async with self._admitted(0, memory_mb):
            yield

    @contextlib.asynccontextmanager
    async def admit_provider(self, limit_mb: int) -> AsyncIterator[Gauge]:
        """Waits until a provider could start a Lean of its own. From then on it counts only for what it uses.

        It waits outside the queue, and never keeps the only Lean out, so a run can always have its own proof checked.
        """
        while self._running and self.admitted_mb + self._expected(limit_mb) > self.total_mb:
            await self._freed.wait()
        with self._counting(Share(expected_mb=0, is_lean=False)) as share:
            yield partial(self._note, share)

    @contextlib.asynccontextmanager
    async def borrow(
        self, key: Hashable, limit_mb: int, start: Callable[[], Awaitable[Server]], max_uses: int
    ) -> AsyncIterator[Server]:
        """Gives an idle server with that key, or starts one, and afterwards keeps it warm if it is fit for more."""
        async with self._admitted(limit_mb, self._expected(limit_mb), reusing=key) as (share, warm):
            if warm and not warm.server.is_usable:
                await warm.server.child.close()
                warm = None
            server = warm.server if warm else await start()
            server.gauge = partial(self._note, share)
            uses = warm.uses + 1 if warm else 1
            try:
                yield server
            finally:
                if server.is_usable and uses < max_uses:
                    with anyio.CancelScope(shield=True):  # or the server would belong to nobody
                        size = warm.memory_mb if warm and uses % MEASURE_EVERY else await server.child.memory_mb()
                    share.peak_mb = max(share.peak_mb, size)
                    self.idle.append(Idle(key, server, size, uses, anyio.current_time()))
                else:
                    await server.child.close()

    async def evict_idle(self, for_seconds: float = 0) -> None:
        while self.idle and anyio.current_time() - self.idle[0].since >= for_seconds:
            await self._evict(self.idle[0])

    @property
    def _leans(self) -> list[Share]:
        return [share for share in self._running if share.is_lean]

    def _expected(self, limit_mb: int) -> int:
        return min(limit_mb, max([limit_mb // LEAST_SHARE, *self._peaks[limit_mb]]))

    @contextlib.asynccontextmanager
    async def _admitted(
        self, limit_mb: int, expected_mb: int, reusing: Hashable = None
    ) -> AsyncIterator[tuple[Share, Idle | None]]:
        """Also hands over an idle process with that key, if there is one. The only Lean is always admitted."""
        with not_counted():
            async with self._queue:
                while self._leans and self.admitted_mb + expected_mb > self.total_mb:
                    await self._freed.wait()
                await self._make_room(self.total_mb - self.admitted_mb - expected_mb, sparing=reusing)
        warm = next((idle for idle in reversed(self.idle) if idle.key == reusing), None)
        if warm:
            self.idle.remove(warm)
        with self._counting(Share(expected_mb)) as share:
            try:
                yield share, warm
            finally:
                self._peaks[limit_mb].append(share.peak_mb)

    async def _make_room(self, spare_mb: int, sparing: Hashable) -> None:
        while (others := [idle for idle in self.idle if idle.key != sparing]) and (
            sum(idle.memory_mb for idle in others) > spare_mb or len(others) > MAX_IDLE
        ):
            # Many headers are met only once, and must not push out those that keep coming.
            await self._evict(min(others, key=lambda idle: idle.uses > 1))

    @contextlib.contextmanager
    def _counting(self, share: Share) -> Iterator[Share]:
        self._running.append(share)
        try:
            yield share
        finally:
            self._running.remove(share)
            self._announce_room()

    async def _note(self, share: Share, used_mb: int) -> None:
        """Takes a measurement. Raises `Outage` for the process that has to give way."""
        has_shrunk = used_mb < share.used_mb
        share.used_mb, share.peak_mb = used_mb, max(share.peak_mb, used_mb)
        if has_shrunk:
            self._announce_room()
        spare_mb = self.total_mb - sum(each.used_mb for each in self._running)
        await self._make_room(spare_mb, sparing=None)
        if spare_mb < 0 and len(self._leans) > 1 and share is self._leans[-1]:
            raise Outage(f"Lean gave way to others, as together they passed lean.host_memory_mb = {self.total_mb}")

    def _announce_room(self) -> None:
        self._freed.set()
        self._freed = anyio.Event()

    async def _evict(self, idle: Idle) -> None:
        self.idle.remove(idle)
        await idle.server.child.close_fully()
