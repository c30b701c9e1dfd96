"""Moves the result of a round from the spool into the store, in one transaction with all that follows from it.

That transaction needs the goal's lease. A worker that has lost it leaves its answer in the spool, where the next holder
of the lease on this host judges it again.
"""

from dataclasses import dataclass, replace

from swarmd.gateway.identity import Identity
from swarmd.goals.changes import Change, Proof, Provenance
from swarmd.landing import outbox
from swarmd.providers.base import Task
from swarmd.proving.goal_states import GoalStates, forget_goals, recompositions, stored_states
from swarmd.proving.held_goal import HeldGoal
from swarmd.proving.retry_policy import GoalState
from swarmd.proving.round import Effort, Round
from swarmd.runtime.clock import Clock
from swarmd.store import leases, runs
from swarmd.store.database import Store, Transaction
from swarmd.store.runs import new_run_id
from swarmd.store.spool import Proposal, Spool


@dataclass(frozen=True, kw_only=True)
class GoalResults:
    clock: Clock
    store: Store
    spool: Spool
    identity: Identity
    states: GoalStates

    async def store_proof(self, held: HeldGoal, proof: Proof) -> int:
        """Returns the proof's entry in the outbox."""

        def write(tx: Transaction) -> int:
            leases.require(tx, held.lease)
            runs.judge(tx, proof.by.run_id, "proved")
            forget_goals(tx, held.id)
            return outbox.add(tx, proof)

        entry_id = await self.store.run(write)
        self.states.note_stored(held.id, None)
        self.spool.drop(Task.PROVE, held.id)
        return entry_id

    async def store_failure(
        self, held: HeldGoal, state: GoalState, change: Change | None = None, recomposition: str = ""
    ) -> int | None:
        """Stores the state after a failed round. Returns the outbox entry of the split or demotion, if there is one."""

        def write(tx: Transaction) -> int | None:
            leases.require(tx, held.lease)
            stored_states.put(tx, held.id, stamped)
            if recomposition:
                recompositions.put(tx, held.id, recomposition)
            return outbox.add(tx, change) if change else None

        stamped = held.stamped(state)
        entry_id = await self.store.run(write)
        self.states.note_stored(held.id, stamped)
        self.spool.drop(Task.DECOMPOSE, held.id)
        return entry_id

    async def provenance(self, proposal: Proposal, effort: Effort) -> Provenance:
        return Provenance(
            run_id=proposal.run_id,
            solver=(await self.identity.credit()).solver,
            agent=self.identity.agent,
            provider=proposal.provider,
            ended=self.clock.now(),
            seconds=round(effort.seconds or proposal.seconds),
            attempts=max(1, effort.paid_runs),
            lessons=len(effort.lessons),
            model=proposal.model,
            effort=proposal.effort,
        )

    async def provenance_of_failure(self, round: Round) -> Provenance:
        """Credits the last model that failed, under a run id of the failure's own."""
        last, failed = round.last_refused, round.failed_models
        if last is None or last.provider not in failed:
            last = Proposal("", failed[-1], "")
        return await self.provenance(replace(last, run_id=new_run_id(self.clock.now())), round.effort)
