"""Fits a stored change to main as it is now. A proof that no longer fits is never thrown away."""

from dataclasses import dataclass

from swarmd.core.repo_view import RepoView
from swarmd.errors import WorkError
from swarmd.git.repository import Draft
from swarmd.goals.changes import Change, Occupied, Proof, Superseded, Vanished
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.source import GoalSource
from swarmd.landing.leased import LeasedEntry
from swarmd.lean.projects import Projects
from swarmd.providers.base import Task
from swarmd.store.database import Store
from swarmd.store.notes import Notes
from swarmd.store.spool import Proposal, Spool

orphans = Notes("orphan", Proposal)  # by goal: a verified proof whose goal left main, and may come back


@dataclass(frozen=True)
class DraftOnMain:
    snapshot: Snapshot
    draft: Draft


@dataclass(frozen=True)
class ChangeDrafter:
    view: RepoView
    source: GoalSource
    projects: Projects
    store: Store
    spool: Spool

    async def draft(self, leased: LeasedEntry) -> DraftOnMain:
        """The commit for this change. A proof is first verified again, if what its verdict rests on has changed.

        Raises `Superseded` when main has the change or no longer wants it.
        """
        snapshot = (await self.view.current()).snapshot
        draft = await self._draft(leased, snapshot)
        if isinstance(leased.change, Proof) and leased.change.needs_verifying_on(snapshot):
            await leased.replace_change(await self._verified_again(leased.change, snapshot))
            draft = await self._draft(leased, snapshot)
        return DraftOnMain(snapshot, draft)

    async def draft_unverified(self, leased: LeasedEntry) -> DraftOnMain:
        """Like `draft`, but it starts no Lean. So it tells whether main still wants the change, and no more."""
        snapshot = (await self.view.current()).snapshot
        return DraftOnMain(snapshot, await self._draft(leased, snapshot))

    async def _draft(self, leased: LeasedEntry, snapshot: Snapshot) -> Draft:
        change = leased.change
        try:
            return await self.source.draft(change, snapshot, leased.entry.created_at)
        except Occupied as error:
            raise await self._hand_back(change, error) from None
        except Vanished:
            if isinstance(change, Proof):
                await self.store.run(orphans.put, change.subject, change.proposal)
            raise

    async def _verified_again(self, proof: Proof, snapshot: Snapshot) -> Proof:
        project = await self.projects.open(snapshot, snapshot.project_of(proof.subject))
        try:
            return await self.source.verify_again(proof, snapshot, project)
        except WorkError as error:
            raise await self._hand_back(proof, error) from None

    async def _hand_back(self, change: Change, error: WorkError) -> Superseded:
        """Puts a proof back in the spool, so that the prover starts from it and from what is wrong with it."""
        if isinstance(change, Proof):
            await self.spool.put(Task.PROVE, change.subject, change.proposal)
        return Superseded(f"it no longer fits main: {error}")
