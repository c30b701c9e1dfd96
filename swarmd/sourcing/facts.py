"""Reads the facts that the sourcing gate decides on."""

from dataclasses import dataclass

from swarmd.config import LiveSettings
from swarmd.core.prover_state import ProverState
from swarmd.core.repo_view import RepoView
from swarmd.goals.changes import NewGoals
from swarmd.goals.unsorry import titles
from swarmd.landing import outbox
from swarmd.providers.base import Task
from swarmd.runtime.clock import Clock
from swarmd.sourcing.gate import GateFacts
from swarmd.sourcing.lease import SourcingLeaseKeeper
from swarmd.store.database import Store
from swarmd.store.spool import Spool

SUBJECT = "sourcing"  # of its runs, its work and its output in the spool


@dataclass(frozen=True, kw_only=True)
class GateFactsLoader:
    settings: LiveSettings
    clock: Clock
    store: Store
    spool: Spool
    view: RepoView
    lease: SourcingLeaseKeeper
    prover_state: ProverState

    async def fresh(self) -> GateFacts:
        """The facts on freshly fetched main. Only these may open the gate."""
        await self.view.refresh()
        return await self.at_hand()

    async def at_hand(self) -> GateFacts:
        """The facts as of the last fetch. They may keep the gate shut, which costs nothing."""
        settings = self.settings.current
        entries = await self.store.run(outbox.entries)
        repo = await self.view.current()
        in_flight = next((entry.whereabouts for entry in entries if entry.kind == NewGoals.kind), None)
        if number := titles.sourcing_in_flight(repo.pulls):
            in_flight = f"pull request #{number} is open"
        return GateFacts(
            repo.snapshot,
            self.clock.now(),
            self.store.owner,
            lease=await self.lease.read(),
            in_flight=in_flight,
            is_prover_dry=not settings.prove.enabled or self.prover_state.dry_at == repo.snapshot.commit,
            is_paid_for=self.spool.has(Task.SOURCE, SUBJECT),
            unworkable=self.prover_state.unworkable,
            ignore_unworkable=settings.sourcing.ignore_unworkable,
            cycles_per_day=settings.sourcing.cycles_per_day,
        )
