"""The upkeep arm: keeps the host tidy, so that weeks of running leave nothing to pile up."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

import anyio

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.core.preconditions import low_disk
from swarmd.core.workers import WorkerPool
from swarmd.git.mirror import Mirror
from swarmd.lean.service import Lean
from swarmd.providers.transcripts import TRANSCRIPTS, prune_transcripts
from swarmd.runtime import cache
from swarmd.runtime.clock import Clock
from swarmd.runtime.process import MB
from swarmd.runtime.supervisor import Arm, ArmState, StepResult
from swarmd.store.database import Store, Transaction
from swarmd.store.spool import Spool

OFTEN, SELDOM = 60, 3600
IDLE_LEAN_SECONDS = 900


@dataclass(kw_only=True, eq=False)
class UpkeepArm(Arm):
    name = "upkeep"

    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    workers: WorkerPool
    store: Store
    spool: Spool
    mirror: Mirror
    lean: Lean
    chores: Sequence[Callable[[], Awaitable[None]]]  # other features' own, for each step
    prunings: Sequence[Callable[[Transaction], None]]  # each drops one table's old rows, for every hour

    def __post_init__(self) -> None:
        super().__init__(self.clock, self.notifier.notify_status)
        self._next_prune = self.clock.monotonic()
        self._next_eviction = self._next_prune + OFTEN  # it walks the whole cache, which must not slow the start
        self._last_weighed: object = None

    async def step(self) -> StepResult:
        self.promise(2 * SELDOM)
        await self._free_the_disk()  # first, since the rest can fail for want of room
        for chore in self.chores:
            await chore()
        await self.spool.flush()
        if self.mirror.main_tip and not low_disk(self.settings.current):
            await self.mirror.tidy()
        if self.clock.monotonic() >= self._next_prune:
            for prune in self.prunings:
                await self.store.run(prune)
            self._next_prune = self.clock.monotonic() + SELDOM
        return StepResult(ArmState.IDLE, "nothing to tidy", self.clock.now() + OFTEN)

    async def _free_the_disk(self) -> None:
        if not self.lean.memory.has_provider:
            await self.lean.memory.evict_idle(IDLE_LEAN_SECONDS)
        self.mirror.clear_scraps()
        await self._prune_transcripts()
        if self.clock.monotonic() >= self._next_eviction:
            self._next_eviction = self.clock.monotonic() + SELDOM
            budget = self.settings.current.disk.cache_mb * MB
            await anyio.to_thread.run_sync(cache.evict, self.lean.cache_root, budget, abandon_on_cancel=True)

    async def _prune_transcripts(self) -> None:
        """Deletes the oldest transcripts.

        Weighing them reads every file's size, which an idle daemon does only once.
        """
        settings = self.settings.current
        folder, budget = settings.state_dir / TRANSCRIPTS, settings.disk.transcripts_mb
        if not folder.exists():
            return
        circumstances = (folder.stat().st_mtime_ns, budget, tuple(self.workers.running))
        if circumstances != self._last_weighed:
            await anyio.to_thread.run_sync(prune_transcripts, folder, budget)
            self._last_weighed = circumstances
