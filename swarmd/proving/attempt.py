"""One worker's attempt at one goal: check, claim, ask, verify, store, publish.

The order is the design. The goal is checked before it is claimed, so that a broken one costs no push. It is claimed
before anyone is asked, and the decision to spend is taken on main as fetched after the claim. An answer is in the spool
before it is verified, and a proof is in the store before it is published, so a crash between any two steps loses
nothing that was paid for.
"""

import contextlib
from dataclasses import dataclass, replace
from typing import Protocol

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import PREPARING_SECONDS, Work
from swarmd.errors import Outage, WorkError
from swarmd.goals.changes import Change, Decomposition, Demotion, Proof
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.goals.source import GoalSource, Problem
from swarmd.landing.publisher import OutboxPublisher
from swarmd.lean.projects import Projects
from swarmd.providers.base import Task
from swarmd.proving import retry_policy, selection
from swarmd.proving.claims import ClaimKeeper, ClaimLost
from swarmd.proving.facts import SelectionFactsLoader
from swarmd.proving.goal_states import GoalStates, Recalled, goal_lease
from swarmd.proving.held_goal import GoalOutcome, HeldGoal
from swarmd.proving.results import GoalResults
from swarmd.proving.retry_policy import GoalState
from swarmd.proving.round import Round
from swarmd.proving.selection import SelectionFacts
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication
from swarmd.store.leases import LeaseKeeper
from swarmd.store.spool import Proposal


class StartRound(Protocol):
    def __call__(self, *, held: HeldGoal, problem: Problem, facts: SelectionFacts, state: GoalState) -> Round: ...


@dataclass(frozen=True, kw_only=True)
class GoalProver:
    settings: LiveSettings
    clock: Clock
    leases: LeaseKeeper
    view: RepoView
    projects: Projects
    source: GoalSource
    claims: ClaimKeeper
    facts: SelectionFactsLoader
    states: GoalStates
    start_round: StartRound
    results: GoalResults
    publisher: OutboxPublisher

    async def attempt(self, goal: Goal, snapshot: Snapshot, work: Work) -> GoalOutcome:
        """Takes the goal as far as it will go now. Raises `ClaimLost` or `LeaseLost` when someone else has it."""
        async with self.leases.holding(goal_lease(goal.id)) as lease:
            if lease is None:  # another host of the fleet has it, which for us is as good as its claim
                raise ClaimLost
            believed = self.states.known.get(goal.id)
            recalled = await self.states.recall(goal.id)
            if recalled.state != believed:  # another host has been at it, so it must be chosen afresh
                return GoalOutcome.POSTPONED
            work.enter("preparing its environment", PREPARING_SECONDS)
            project = await self.projects.open(snapshot, snapshot.project_of(goal.id))
            return await self._prove(HeldGoal(goal, snapshot, project, lease, work), recalled)

    async def _prove(self, held: HeldGoal, recalled: Recalled) -> GoalOutcome:
        problem = await self._check(held, recalled)
        if problem is None:
            return GoalOutcome.SKIPPED

        facts = await self._claim(held)
        if facts is None:
            return GoalOutcome.POSTPONED

        round = self.start_round(held=held, problem=problem, facts=facts, state=facts.state(held.goal))
        async with contextlib.aclosing(round.answers(recalled)) as asking:
            async for answer in asking:
                proof = await self._verify(round, answer)
                if proof:
                    entry_id = await self.results.store_proof(held, proof)
                    log.info("goal.proved", message=f"Proved {held.id} with {answer.provider}.", run=answer.run_id)
                    await self._publish(held, entry_id)
                    return GoalOutcome.PROVED

        if not round.is_complete:
            return GoalOutcome.POSTPONED
        return await self._conclude_failure(round)

    async def _check(self, held: HeldGoal, recalled: Recalled) -> Problem | None:
        """Reads the goal. One that no proof could close is skipped until main changes it, and gives None."""
        held.work.enter("checking the goal", PREPARING_SECONDS)
        try:
            return await self.source.load(held.goal, held.snapshot, held.project)
        except WorkError as error:
            log.warning("goal.skipped", message=f"Skipping {held.id}: {error}")
            state = retry_policy.current_state(recalled.state, held.goal, held.snapshot)
            skipped = replace(state, skipped=for_publication(str(error))[:1000])
            await self.states.save(held.id, held.stamped(skipped), held.lease)
            return None

    async def _claim(self, held: HeldGoal) -> SelectionFacts | None:
        """Claims the goal, and returns the facts after that. None: it has changed since the check, or is not free."""
        held.work.enter("claiming")
        stored = await self.facts.read_store()
        await self.claims.take(held.id)
        if self.source.may_have_new_pull(held.id):
            await self.view.refresh()
        facts = replace(await self.facts.with_main(stored), running=frozenset())
        goal = facts.snapshot.goals.get(held.id)
        checked = [held.goal.lean, *held.project.consulted]
        if goal is None or facts.snapshot.fingerprint(checked) != held.snapshot.fingerprint(checked):
            return None
        return None if selection.why_not_free(goal, facts) else facts

    async def _verify(self, round: Round, answer: Proposal) -> Proof | None:
        """The proof to publish for this answer, or None when it is refused."""
        round.held.work.enter("verifying", PREPARING_SECONDS)
        try:
            verified = await round.judge.verified(answer.output)
        except WorkError as error:
            message = f"Refused a proof of {round.held.id}: {str(error)[:300]}"
            log.info("proof.refused", message=message, run=answer.run_id)
            await round.refuse(Task.PROVE, answer, str(error))
            return None
        return await round.problem.proof(verified, await self.results.provenance(answer, round.effort))

    async def _publish(self, held: HeldGoal, entry_id: int) -> None:
        held.work.enter("publishing", PREPARING_SECONDS)
        with contextlib.suppress(Outage):  # it is stored, and the dispatch arm goes on trying
            await self.publisher.publish(entry_id)

    async def _conclude_failure(self, round: Round) -> GoalOutcome:
        """Ends a round in which every provider has had its turn. If a model failed, the goal is split or demoted."""
        held, provers = round.held, round.facts.provers
        state = round.state  # taken now, since a refused split would overwrite the proof's error
        change: Change | None = None
        split = None
        if round.failed_models:
            by = await self.results.provenance_of_failure(round)
            split = await round.find_split(round.failed_models[-1])
            if split:
                change = Decomposition(held.id, split.sub_goals, by, state.error)
            elif not self.settings.current.fork.upstream:  # a fork publishes no demotion, and notes it only locally
                change = Demotion(held.id, by, state.error)
            state = retry_policy.after_paid_round(state, provers, self.clock.now(), demotes_here=change is None)
        else:
            state = retry_policy.after_free_round(state, provers)
        entry_id = await self.results.store_failure(held, state, change, split.recomposition if split else "")
        log.info("goal.failed", message=f"Could not prove {held.id}: {state.error[:300]}")
        if entry_id:
            await self._publish(held, entry_id)
        return GoalOutcome.SPLIT if split else GoalOutcome.FAILED
