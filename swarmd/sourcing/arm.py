"""The sourcing arm: when the prover is dry and fresh main has no open goal, it spends one cycle."""

from dataclasses import dataclass

from swarmd.core.prover_state import ProverState
from swarmd.core.repo_arm import RepoArm
from swarmd.lean.projects import Unprepared
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.supervisor import ArmState, StepResult
from swarmd.sourcing.cycle import SOURCE, CycleResult, Sourcer
from swarmd.sourcing.facts import GateFactsLoader
from swarmd.sourcing.gate import CycleRequest, GateFacts
from swarmd.sourcing.lease import LEASE_MARGIN


@dataclass(kw_only=True, eq=False)
class SourceArm(RepoArm):
    name = SOURCE

    prover_state: ProverState
    facts: GateFactsLoader
    sourcer: Sourcer

    def __post_init__(self) -> None:
        super().__post_init__()
        self.prover_state.subscribe(self.wake)
        self.workers.subscribe_to_unreserved(self.wake)

    async def step(self) -> StepResult:
        if self.can_push:  # also while paused, or a lease left by a crash would hold the other hosts up
            await self.sourcer.settle_lease()
        if blocked := await self.blocked_reason():
            return StepResult.of(blocked)
        if self.working:
            return StepResult(ArmState.BUSY, "running a cycle that was asked for")
        facts = await self.facts.at_hand()
        try:
            outcome = await self.why_no_cycle(facts) or await self.run_cycle(CycleRequest())
        except Unprepared as error:  # a new pin on main ends this wait early, unlike that for other outages
            return StepResult(ArmState.WAITING, str(error), error.retry_at, outage=True)
        if isinstance(outcome, CycleResult):
            self.wake.set()
            return StepResult(ArmState.IDLE, f"added {len(outcome.added)} goal(s)")
        if facts.lease.owner == facts.agent:  # it must be renewed in time
            return StepResult.of(outcome).no_later_than(self.clock.now() + LEASE_MARGIN / 3)
        return StepResult.of(outcome)

    async def why_no_cycle(self, facts: GateFacts) -> Blocked | None:
        """Why the arm would not start a cycle on these facts, if so."""
        checked = await self.sourcer.check(facts, CycleRequest())
        if isinstance(checked, Blocked):
            return checked
        if self.workers.unreserved <= 0:
            return Blocked("no worker is free", "a worker finishing")
        return None

    async def run_cycle(self, request: CycleRequest) -> CycleResult | Blocked:
        """Runs one cycle if the gate opens on fresh main, and meanwhile shows what it is doing."""
        return await self.sourcer.run_cycle(request, self.busy)
