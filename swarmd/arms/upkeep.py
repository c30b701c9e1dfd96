"""Keeps the host tidy, so that weeks of running leave nothing to pile up."""

import anyio

from swarmd.arms.parts import Parts
from swarmd.providers.base import Task
from swarmd.providers.transcripts import TRANSCRIPTS, prune_transcripts
from swarmd.runtime import cache
from swarmd.runtime.process import MB
from swarmd.runtime.supervisor import Arm, Rest, State
from swarmd.store import heard, jobs, ledger, runs

OFTEN, SELDOM = 60, 3600
IDLE_CHECKER_SECONDS = 900


class Upkeep(Arm):
    name = "upkeep"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.clock, parts.announce)
        self.parts = parts
        self._next_prune = parts.clock.monotonic()
        self._next_eviction = self._next_prune + OFTEN  # it walks the whole cache, which must not slow the start
        self._weighed: object = None

    async def step(self) -> Rest:
        """What frees the disk comes first, since the rest can fail for want of room."""
        parts, now = self.parts, self.clock.monotonic()
        self.promise(2 * SELDOM)
        await parts.lean.memory.evict_idle(IDLE_CHECKER_SECONDS)
        parts.reader.mirror.clear_scraps()
        await self._prune_transcripts()
        if now >= self._next_eviction:
            self._next_eviction = now + SELDOM
            budget = parts.settings.disk.cache_mb * MB
            await anyio.to_thread.run_sync(cache.evict, parts.lean.cache_root, budget, abandon_on_cancel=True)
        for task in (Task.PROVE, Task.DECOMPOSE):
            for goal_id in parts.runner.spool.subjects(task) & parts.reader.snapshot.proofs.keys():
                parts.runner.spool.drop(task, goal_id)  # someone else was quicker
        parts.runner.spool.flush()
        if parts.reader.snapshot.commit and not parts.runner.disk_hold():
            await parts.reader.mirror.tidy()
        if now >= self._next_prune:
            for table in (ledger, runs, jobs, heard):
                await parts.store.run(table.prune)
            self._next_prune = now + SELDOM
        return Rest(State.IDLE, "nothing to tidy", self.clock.now() + OFTEN)

    async def _prune_transcripts(self) -> None:
        """Weighing reads every file's size, which an idle daemon need not do again."""
        folder, budget = self.parts.settings.state_dir / TRANSCRIPTS, self.parts.settings.disk.transcripts_mb
        if folder.exists() and (now := (folder.stat().st_mtime_ns, budget, tuple(self.parts.work))) != self._weighed:
            await anyio.to_thread.run_sync(prune_transcripts, folder, budget)
            self._weighed = now
