"""`swarmd prove`: points the prove arm at what was asked for, and waits for the end of that."""

from collections import Counter
from dataclasses import dataclass, field, replace

import anyio

from swarmd.control.explain import GoalExplainer
from swarmd.control.reports import ProveReport
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.core.watch import WatchArm
from swarmd.errors import ConfigError, Outage
from swarmd.landing.arm import DispatchArm
from swarmd.proving import selection
from swarmd.proving.arm import ProveArm
from swarmd.proving.facts import PROVE, SelectionFactsLoader
from swarmd.proving.goal_states import GoalStates
from swarmd.proving.held_goal import GoalOutcome
from swarmd.proving.selection import Scope, Why
from swarmd.runtime.supervisor import ArmState, Supervisor

WILL_PASS = (Why.RUNNING, Why.IN_FLIGHT, Why.CLAIMED, Why.ENVIRONMENT, Why.INTERRUPTED)


@dataclass(kw_only=True)
class ProveCommand:
    supervisor: Supervisor
    notifier: Notifier
    view: RepoView
    facts: SelectionFactsLoader
    states: GoalStates
    explainer: GoalExplainer
    watch_arm: WatchArm
    prove_arm: ProveArm
    dispatch_arm: DispatchArm
    awaits_main: bool  # a goal that was asked for counts as proved only once main says so; not on a dry run
    _steering: anyio.Lock = field(default_factory=anyio.Lock)  # held by the command that has set the scope

    async def prove(self, goal: str | None, once: bool) -> ProveReport:
        if PROVE not in self.supervisor.arms:
            raise ConfigError("prove.enabled: the prove arm is switched off")
        async with self._steering:
            await self.watch_arm.poll()
            if goal:
                await self.explainer.explain(goal)  # refuses an unknown id
                await self.states.end_backoff(goal)
            before = Counter(self.prove_arm.outcomes)
            reason = await self._follow(goal, enough=self.prove_arm.concluded + 1 if once else None)
        done = self.prove_arm.outcomes - before
        return {
            "proved": done[GoalOutcome.PROVED],
            "split": done[GoalOutcome.SPLIT],
            "failed": done[GoalOutcome.FAILED],
            "skipped": done[GoalOutcome.SKIPPED],
            "reason": reason,
            "exit": 0 if self._has_succeeded(goal, once, done) else 1,
        }

    def _has_succeeded(self, goal_id: str | None, once: bool, done: Counter[GoalOutcome]) -> bool:
        has_advanced = bool(done[GoalOutcome.PROVED] or done[GoalOutcome.SPLIT])
        if goal_id is None:
            return has_advanced or not done[GoalOutcome.FAILED]
        return goal_id in self.view.snapshot.proofs or not self.awaits_main or (once and has_advanced)

    async def _follow(self, goal_id: str | None, enough: int | None) -> str:
        """Puts the goal first, and waits until there is a reason to stop, which it returns."""
        self.facts.set_scope(replace(self.facts.scope, goal=goal_id))
        self.prove_arm.wake.set()
        try:
            while not (reason := await self._why_finished(goal_id, enough)):
                await self.notifier.next_status(1)
            return reason
        finally:
            self.facts.set_scope(replace(self.facts.scope, goal=None))

    async def _why_finished(self, goal_id: str | None, enough: int | None) -> str | None:
        """The reason to stop waiting, if there is one. `enough` is the count of concluded goals that would be one."""
        prover, dispatcher = self.prove_arm, self.dispatch_arm
        if goal_id in self.view.snapshot.proofs and goal_id not in prover.working:
            return f"{goal_id} is proved"
        has_enough = enough is not None and prover.concluded >= enough
        goes_on_for_itself = has_enough and prover.limit is None  # a running daemon does not settle for this command
        if not (dispatcher.is_settled and (prover.is_settled or goes_on_for_itself)):
            return None
        for arm in (dispatcher, prover):
            if arm.result.outage:
                raise Outage(arm.result.reason)
        if dispatcher.result.unfinished:
            return None
        if has_enough:
            return "one goal was asked for"
        if prover.result.unfinished:
            return None
        is_paused = prover.result.state is ArmState.PAUSED
        if goal_id and self.awaits_main and not is_paused and await self._may_still_advance(goal_id):
            return None
        return prover.result.reason

    async def _may_still_advance(self, goal_id: str) -> bool:
        facts, _ = await self.facts.load()
        tree = (goal for goal in facts.snapshot.open if Scope(goal_id).includes(goal.id, facts.snapshot))
        holds = (selection.why_not_free(goal, facts) for goal in tree)
        return goal_id in facts.in_flight or any(held is None or held.why in WILL_PASS for held in holds)
