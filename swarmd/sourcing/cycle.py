"""One sourcing cycle: check the gate, take the lease, check again, ask, admit, store, publish.

The gate is asked three times, each on freshly fetched main. The first look decides whether to take the lease. The
second, under the lease, decides to spend. The third decides to publish, since a cycle is long and the pool may have
filled meanwhile. What was paid for then stays in the spool, and is the next cycle's.
"""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import anyio

from swarmd.config import LiveSettings
from swarmd.core.workers import PREPARING_SECONDS, WorkerPool
from swarmd.goals.changes import NewGoals
from swarmd.goals.snapshot import Snapshot
from swarmd.goals.unsorry import candidates
from swarmd.goals.unsorry.candidates import Candidate, Refusal
from swarmd.landing import outbox
from swarmd.landing.publisher import OutboxPublisher
from swarmd.lean.project import Project
from swarmd.lean.projects import Projects
from swarmd.providers.base import Task
from swarmd.providers.runner import Unavailable
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.sourcing import gate
from swarmd.sourcing.admission import Admission, Admitter
from swarmd.sourcing.asking import OUTPUT, Brief, CandidateAsker, Offer, offered_files
from swarmd.sourcing.examination import Origin
from swarmd.sourcing.facts import SUBJECT, GateFactsLoader
from swarmd.sourcing.gate import CycleRequest, GateFacts, SourcingLease
from swarmd.sourcing.lease import LEASE_MARGIN, SourcingLeaseKeeper
from swarmd.store import kills, runs
from swarmd.store.database import Store, Transaction
from swarmd.store.spool import Proposal, Spool

SOURCE = "source"
MAX_CANDIDATES = 200  # of one answer
ADMISSION_MARGIN = 60
LOGGED_REFUSALS = 50

OnStage = Callable[[str, float], None]  # is told what the cycle is doing, and how long that may take


@dataclass(frozen=True)
class CycleResult:
    added: list[str]
    refused: list[Refusal]
    failure: str = ""  # of the provider itself
    entry_id: int | None = None  # in the outbox


@dataclass(kw_only=True)
class Sourcer:
    settings: LiveSettings
    clock: Clock
    store: Store
    spool: Spool
    workers: WorkerPool
    projects: Projects
    facts: GateFactsLoader
    lease: SourcingLeaseKeeper
    asker: CandidateAsker
    admitter: Admitter
    publisher: OutboxPublisher
    cycles: int = 0  # that this process has run
    sourced: int = 0  # goals that they have added
    _cycling: anyio.Lock = field(default_factory=anyio.Lock)

    async def check(self, facts: GateFacts, request: CycleRequest) -> Brief | Blocked:
        """What a cycle on these facts would ask for, or why none would start."""
        blocked = gate.against_cycle(facts, request) or self.projects.failures(facts.snapshot).get("")
        return blocked or await self.asker.brief(request, facts)

    async def run_cycle(self, request: CycleRequest, on_stage: OnStage) -> CycleResult | Blocked:
        async with self._cycling:
            facts = await self.facts.fresh()
            brief = await self.check(facts, request)
            if isinstance(brief, Blocked):
                return brief
            with self.workers.take(SOURCE, SUBJECT) as work:
                on_stage("preparing the project", PREPARING_SECONDS)
                await self.projects.open(facts.snapshot)  # before the lease, which must not wait for a long build
                term = 2 * self.settings.current.sourcing.seconds + LEASE_MARGIN
                work.enter(f"sourcing with {brief.provider}", 2 * term)
                on_stage(work.stage, 2 * term)
                taken = facts.lease.held_by(facts.agent, self.clock.now() + term)
                if not facts.is_paid_for:
                    taken = taken.with_cycle(self.clock.now())
                if not await self.lease.take(facts.lease, taken):
                    return Blocked("sourcing is in flight on another host", "the end of that cycle", facts.now + 1)
                try:
                    return await self._under_lease(request, brief, facts.lease, taken)
                finally:
                    await self.lease.try_to_settle()

    async def settle_lease(self) -> None:
        """Gives back or renews a lease that is ours, unless a cycle is running under it."""
        if not self._cycling.locked():
            async with self._cycling:
                await self.lease.settle()

    async def _under_lease(
        self, request: CycleRequest, brief: Brief, found: SourcingLease, taken: SourcingLease
    ) -> CycleResult | Blocked:
        facts = await self.facts.fresh()
        if blocked := gate.against_cycle(replace(facts, lease=found), request):
            return blocked
        project = await self.projects.open(facts.snapshot)

        self.lease.leave_behind(taken)  # from here on the cycle counts
        try:
            offer = await self._paid_offer(brief) or await self.asker.ask(
                brief, project, facts.snapshot, cycle_number=self.cycles + len(taken.cycles)
            )
        except Unavailable as error:
            self.lease.leave_behind(found)
            return error.blocked
        self.cycles += 1

        admission = await self._admit(offer, brief, project, facts.snapshot)
        if admission.admitted or self.asker.is_backlog(brief.provider):  # the backlog moves on after a barren batch
            self.lease.leave_behind(taken.fruitful())

        facts = await self.facts.fresh()
        if admission.admitted and (blocked := gate.against_publishing(facts, request, found)):
            log.info("sourcing.deferred", message=f"Keeping the candidates for later: {blocked.reason}.")
            return blocked
        admission = await self.admitter.without_repeats(admission, project, facts.snapshot)

        result = await self._store(brief, offer, admission)
        if result.entry_id:
            await self.publisher.publish(result.entry_id)
        return result

    async def _paid_offer(self, brief: Brief) -> Offer | None:
        """An earlier cycle's output that has not been published yet."""
        proposal = await self.spool.get(Task.SOURCE, SUBJECT)
        return Offer(proposal, brief.theme) if proposal else None

    async def _admit(self, offer: Offer, brief: Brief, project: Project, snapshot: Snapshot) -> Admission:
        proposal = offer.proposal  # its provider may be from before sourcing.provider was changed
        origin = Origin(proposal.provider, self.asker.is_backlog(proposal.provider))
        offered = await anyio.to_thread.run_sync(candidates.parse_candidates, proposal.output, OUTPUT, MAX_CANDIDATES)
        seconds = self.settings.current.sourcing.seconds + ADMISSION_MARGIN
        return await self.admitter.consider(offered, origin, project, snapshot, brief.max_goals, seconds)

    async def _store(self, brief: Brief, offer: Offer, admission: Admission) -> CycleResult:
        """Moves the cycle's result from the spool into the store."""
        goals = tuple(each.goal for each in admission.admitted[: brief.max_goals])
        change = NewGoals(f"{SUBJECT}-{os.urandom(3).hex()}", goals, is_sourced=True, theme=offer.theme or "")

        def write(tx: Transaction) -> int | None:
            for path, fingerprint in brief.files.items():
                offered_files.put(tx, path, fingerprint)
            kills.forget_candidates(tx)
            if not offer.failure:
                outcome = "sourced" if goals else "fruitless"
                runs.judge(tx, offer.proposal.run_id, outcome, f"{len(goals)} goal(s) admitted")
            return outbox.add(tx, change) if goals else None

        entry_id = await self.store.run(write)
        await self._keep_unexamined(offer.proposal, admission.unexamined)
        self.sourced += len(goals)
        result = CycleResult([goal.id for goal in goals], [*offer.refused, *admission.refused], offer.failure, entry_id)
        _log(result, brief.provider, offer.proposal.run_id)
        return result

    async def _keep_unexamined(self, proposal: Proposal, unexamined: Sequence[Candidate]) -> None:
        """Leaves in the spool only what there was no time to examine. That is the next cycle's, at no cost."""
        if unexamined:
            await self.spool.put(Task.SOURCE, SUBJECT, replace(proposal, output=candidates.as_lines(unexamined)))
        else:
            self.spool.drop(Task.SOURCE, SUBJECT)


def _log(result: CycleResult, provider: str, run_id: str) -> None:
    for refusal in result.refused[:LOGGED_REFUSALS]:
        log.info("candidate.refused", message=f"Refused {refusal.id}: {refusal.reason[:300]}", goal=refusal.id)
    ending = f": {result.failure}" if result.failure else "."
    message = f"Sourced {len(result.added)} goal(s) with {provider}{ending}"
    log.info("sourcing.cycle", message=message, run=run_id, added=len(result.added))
