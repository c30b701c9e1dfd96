"""The pull requests that swarmd opens for proofs and other changes: finding, opening, arming and closing them."""

from dataclasses import dataclass, replace

from swarmd.config import Settings
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Forge, Pull, Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.goals.source import GoalSource
from swarmd.landing.leased import LeasedEntry
from swarmd.landing.states import InPullRequest
from swarmd.runtime.logs import log
from swarmd.store.leases import Lease

BODY = "Opened by swarmd, which rebuilds this branch when it conflicts and closes it when main has moved past it."


@dataclass(frozen=True, kw_only=True)
class OwnPulls:
    settings: Settings
    view: RepoView
    source: GoalSource
    forge: Forge
    gateway: WriteGateway

    def listed_from(self, branch: str | None) -> Pull | None:
        """The open pull request from this branch of our repository, as last listed."""
        own_repo = self.settings.own_repo.lower()
        for pull in self.view.pulls:
            if pull.head_ref == branch and pull.head_repo.lower() == own_repo:
                return pull
        return None

    async def ever_from(self, branch: str) -> list[Pull]:
        """The pull requests from this branch in any state, newest first."""
        return await self.forge.pulls_from(self.settings.own_repo, branch, self.view.default_branch)

    async def open(self, branch: str, title: str, lease: Lease | None = None) -> Pull:
        pull = await self.gateway.create_pull(title, BODY, branch, lease)
        await self.view.note_opened(pull)
        log.info("pull.opened", message=f"Opened #{pull.number}: {title}", pull=pull.number)
        return pull

    async def arm(self, pull: Pull, sha: str, lease: Lease | None = None) -> bool:
        """Arms the forge's own auto-merge, where that is safe. Returns whether it is armed now."""
        if not self.forge.pins_auto_merge or self.settings.fork.upstream:
            return False
        try:
            await self.gateway.arm_auto_merge(pull, sha, lease)
        except Refused:
            return pull.auto_merge
        return True

    async def arm_ours(self, leased: LeasedEntry, pull: Pull) -> None:
        """Arms a stored change's pull request. It asks once for each head, since a refusal would only be repeated."""
        state = leased.state
        if not isinstance(state, InPullRequest) or state.is_armed or state.unarmable == pull.head_sha:
            return
        if await self.arm(pull, pull.head_sha, leased.lease):
            await leased.move(replace(state, is_armed=True))
        else:
            await leased.move(replace(state, unarmable=pull.head_sha))

    async def disarm(self, pull: Pull, reason: str, lease: Lease) -> None:
        await self.gateway.disarm_auto_merge(pull, reason, lease)
        if (await self.forge.standing(pull)).is_in_queue:
            await self.gateway.dequeue(pull, reason, lease)

    async def close_superseded(self, leased: LeasedEntry, listed: Pull | None, reason: str) -> None:
        """Closes the pull request of a change that main no longer wants, if it has one."""
        if listed is None:
            return
        # The list may be older than main, in which case this pull request is the very one that merged.
        if await self.source.has_landed(leased.change, self.view.snapshot):
            await self.view.note_closed(listed)
        elif (await self.forge.pull(listed.number)).open:
            await self.gateway.close(listed.number, reason, leased.lease)
