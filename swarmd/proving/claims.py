"""This host's claims: taking one, keeping it through a run, and letting go of those that are no longer needed."""

from dataclasses import dataclass, field

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import WorkerPool
from swarmd.goals.changes import Proof
from swarmd.goals.source import Claims, GoalSource
from swarmd.landing import outbox
from swarmd.landing.states import OutboxEntry
from swarmd.providers.base import Task
from swarmd.proving.facts import PROVE
from swarmd.runtime.clock import Clock
from swarmd.store import leases
from swarmd.store.database import Store
from swarmd.store.leases import Lease
from swarmd.store.spool import Spool

CLAIM_MARGIN = 120  # seconds of a claim that no run may use
MAX_RELEASE_DELAY = 10


class ClaimLost(Exception):
    """Someone else has the goal, or has proved it."""


@dataclass(kw_only=True)
class ClaimKeeper:
    settings: LiveSettings
    clock: Clock
    store: Store
    spool: Spool
    view: RepoView
    source: GoalSource
    claims: Claims
    workers: WorkerPool
    _expiries: dict[str, float] = field(default_factory=dict)  # by goal, for those being worked on
    _needless_since: dict[str, float] = field(default_factory=dict)

    async def take(self, goal_id: str) -> None:
        """Claims the goal, and fetches main. Raises `ClaimLost` when a rival has it."""
        expires = await self.claims.take(goal_id, self._needed)
        if expires is None:
            raise ClaimLost
        running = self.workers.of_arm(PROVE)
        self._expiries = {other: at for other, at in self._expiries.items() if other in running} | {goal_id: expires}

    async def confirm(self, goal_id: str, lease: Lease, seconds: float) -> None:
        """Makes sure, just before a run, that the goal is still unproved, and ours for as long as the run can take."""
        if self.clock.now() + seconds + CLAIM_MARGIN / 2 > self._expiries[goal_id]:
            await self.take(goal_id)
        if goal_id in (await self.view.current()).snapshot.proofs:
            raise ClaimLost
        await self.store.run(leases.require, lease)

    async def release_needless(self) -> float | None:
        """Releases the claims that are no longer needed. Returns when to call again, if any are left.

        While work goes on a release waits a little, so that it can share the next claim's push.
        """
        now = self.clock.now()
        needless = await self.claims.needless(self._needed)
        self._needless_since = {name: self._needless_since.get(name, now) for name in needless}
        if not needless:
            return None
        due = min(self._needless_since.values()) + min(self.settings.poll_seconds, MAX_RELEASE_DELAY)
        if self.workers.of_arm(PROVE) and now < due:
            return due
        is_released = await self.claims.release(self._needed)
        return None if is_released else now + 1

    async def _needed(self) -> set[str]:
        """The goals that are being worked on, or have a proof that rivals cannot see yet."""
        needed = set(self.workers.of_arm(PROVE))
        entries = await self.store.run(outbox.entries)
        needed |= {entry.subject for entry in entries if entry.kind == Proof.kind and not self._is_visible(entry)}
        needed |= self.spool.subjects(Task.PROVE) - self.view.snapshot.proofs.keys()
        return needed | set(self.workers.of_arm(PROVE))  # work may have begun meanwhile

    def _is_visible(self, entry: OutboxEntry) -> bool:
        if entry.pull_number:
            return True
        return entry.branch_name is not None and self.source.announces_goal(entry.branch_name)
