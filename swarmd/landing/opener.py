"""Takes a change from `Pushed` to `InPullRequest`."""

from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.errors import WorkError
from swarmd.goals.changes import Superseded
from swarmd.goals.source import GoalSource
from swarmd.landing.drafting import ChangeDrafter
from swarmd.landing.leased import LeasedEntry, OutboxLeases
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.publisher import OutboxPublisher
from swarmd.landing.states import Backoff, Branch, InPullRequest, OutboxEntry, Pushed
from swarmd.runtime.clock import Clock

FRESH_SECONDS = 60  # a change as young as this has no closed pull request, and has not lost its branch


@dataclass(frozen=True, kw_only=True)
class PullOpener:
    settings: LiveSettings
    clock: Clock
    view: RepoView
    source: GoalSource
    entries: OutboxLeases
    drafter: ChangeDrafter
    publisher: OutboxPublisher
    pulls: OwnPulls

    async def open(self, entry_id: int) -> bool:
        """Opens the entry's pull request, or adopts one that exists. Returns whether it opened one."""
        async with self.entries.holding(entry_id) as leased:
            if leased and isinstance(leased.state, Pushed):
                return await self._open(leased, leased.state.branch)
        return False

    async def _open(self, leased: LeasedEntry, branch: Branch) -> bool:
        await self.view.refresh()  # a sibling may have been opened or merged
        existing = self.pulls.listed_from(branch.name)
        try:
            title = (await self.drafter.draft(leased)).draft.message
        except Superseded as reason:
            await self.pulls.close_superseded(leased, existing, str(reason))
            await self.publisher.retire(leased, str(reason))
            return False
        if existing is None and self._may_have_a_past(leased.entry):
            existing = next(iter(await self.pulls.ever_from(branch.name)), None)
            if existing is None and not await self.publisher.is_on_origin(branch):  # the swarm's jobs delete branches
                branch = await self.publisher.push_branch(leased)
        if existing:
            await leased.move(InPullRequest(branch, existing.number, self.clock.now()), Backoff())
            return False
        if rival := self.source.rival_of(leased.change, self.view.pulls):
            raise WorkError(f"pull request #{rival} is ahead of it")
        pull = await self.pulls.open(branch.name, title, leased.lease)
        opened = InPullRequest(branch, pull.number, self.clock.now())
        await leased.move(opened, Backoff(opened.opened_at + self.settings.poll_seconds))
        await self.pulls.arm_ours(leased, replace(pull, head_sha=branch.head))
        return True

    def _may_have_a_past(self, entry: OutboxEntry) -> bool:
        """Whether an earlier try, or another dispatcher, may have opened a pull request that is closed by now."""
        return bool(entry.backoff.failures) or self.clock.now() - entry.created_at > FRESH_SECONDS
