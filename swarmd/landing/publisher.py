"""Pushes stored changes: straight to main, or onto a branch for a pull request. Every step can be repeated."""

from dataclasses import dataclass, field, replace

import anyio

from swarmd.errors import Denied, Outage, WorkError
from swarmd.forge.protocol import Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.git.mirror import Mirror
from swarmd.goals.changes import Superseded
from swarmd.goals.source import GoalSource
from swarmd.landing.drafting import ChangeDrafter, DraftOnMain
from swarmd.landing.leased import LeasedEntry, OutboxLeases
from swarmd.landing.states import Backoff, Branch, InPullRequest, Pushed, Stored
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log

RACES = 10


@dataclass(kw_only=True)
class OutboxPublisher:
    lands_directly: bool
    is_from_fork: bool
    clock: Clock
    entries: OutboxLeases
    drafter: ChangeDrafter
    source: GoalSource
    mirror: Mirror
    gateway: WriteGateway
    _landing: anyio.Lock = field(default_factory=anyio.Lock)
    _fork_synced_for: str = ""  # a commit of main

    async def publish(self, entry_id: int) -> None:
        """Lands a stored change, or pushes its branch. What fails stays in the outbox for the dispatch arm."""
        async with self.entries.holding(entry_id) as leased:
            if leased and isinstance(leased.state, Stored):
                try:
                    if self.lands_directly:
                        await self._land(leased)
                    else:
                        await self.push_branch(leased)
                except Superseded as reason:
                    await self.retire(leased, str(reason))

    async def push_branch(self, leased: LeasedEntry) -> Branch:
        """Puts the change on its branch, on top of current main. This is also how a pull request is rebuilt."""
        on_main = await self.drafter.draft(leased)
        state, old = leased.state, leased.state.branch
        tip = await self._own_tip(old) if old else None
        if old and tip and isinstance(state, Stored):  # an earlier push arrived, though its answer did not
            branch = replace(old, heads=(*old.heads, tip))
        else:
            branch = await self._push_afresh(leased, on_main, tip)
        if isinstance(state, InPullRequest):
            await leased.move(replace(state, branch=branch, pushed_at=self.clock.now()), Backoff())
        else:
            await leased.move(Pushed(branch), Backoff())
        return branch

    async def is_on_origin(self, branch: Branch) -> bool:
        return await self.mirror.remote_tip(branch.ref, pushed_to=True) is not None

    async def delete_branch(self, leased: LeasedEntry, reason: str) -> None:
        """Deletes the change's branch, unless it has gone already or someone else has made it theirs."""
        branch = leased.state.branch
        if branch is None:
            return
        # A rebuild's push may not have arrived, which leaves the branch at an earlier head.
        tip = await self.mirror.remote_tip(branch.ref, pushed_to=True) if len(branch.heads) > 1 else branch.head
        if tip and tip in branch.heads:
            await self.gateway.delete_branch(branch.name, tip, reason, leased.lease)

    async def retire(self, leased: LeasedEntry, reason: str) -> None:
        """Deletes the change's branch, and takes it out of the outbox."""
        await self.delete_branch(leased, reason)
        log.info("publish.settled", message=f"The {leased.entry.kind} change is settled: {reason}.")
        await leased.remove()

    async def _land(self, leased: LeasedEntry) -> None:
        for _ in range(RACES):
            await self.drafter.draft(leased)  # any verifying is done here, where it holds nobody up
            async with self._landing:
                on_main = await self.drafter.draft(leased)
                tip, draft = on_main.snapshot.commit, on_main.draft
                sha = await self.gateway.commit(tip, draft)
                why = f"{draft.message} ({', '.join(list(draft.files)[:12])})"
                if await self.gateway.land(sha, tip, why, leased.lease):
                    log.info("publish.landed", message=f"Landed {draft.message}.", commit=sha)
                    await leased.remove()
                    return
            await self.mirror.fetch()
        raise Outage(f"{self.mirror.branch} moved {RACES} times in a row")

    async def _own_tip(self, branch: Branch) -> str | None:
        """The branch's commit on the origin, if it is there. Raises `WorkError` for a commit that is not ours."""
        tip = await self.mirror.remote_tip(branch.ref, pushed_to=True)
        if tip and tip not in branch.heads:
            raise WorkError(f"someone else has pushed to {branch.name}")
        return tip

    async def _sync_fork(self, main: str, leased: LeasedEntry) -> None:
        """Brings our fork up to date, or a push would seem to change the workflows that upstream has changed."""
        if not self.is_from_fork or self._fork_synced_for == main:
            return
        try:
            await self.gateway.sync_fork(leased.lease)
        except (Refused, Denied) as error:  # the push may go through even so
            log.warning("fork.unsynced", message=f"Cannot bring the fork up to date: {error}")
        self._fork_synced_for = main

    async def _push_afresh(self, leased: LeasedEntry, on_main: DraftOnMain, tip: str | None) -> Branch:
        """Makes the commit, stores that the branch is meant to have it, and only then pushes it."""
        old, draft, base = leased.state.branch, on_main.draft, on_main.snapshot.commit
        sha = await self.gateway.commit(base, draft)
        if old:
            branch = old.moved_to(sha, base)
        else:
            branch = Branch(self.source.branch_for(leased.change, on_main.snapshot), (sha,), base)
        await leased.move(replace(leased.state, branch=branch))
        await self._sync_fork(base, leased)
        if not await self.gateway.push(branch.ref, sha, tip, draft.message, leased.lease):
            raise Outage(f"{branch.name} moved while it was being pushed")
        log.info("publish.pushed", message=f"Pushed {branch.name}: {draft.message}", branch=branch.name)
        return branch
