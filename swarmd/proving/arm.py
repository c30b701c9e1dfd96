"""The prove arm: chooses goals, hands them to workers, and says when it has run dry."""

import contextlib
from collections import Counter
from dataclasses import dataclass, field

import anyio
import structlog
from anyio.abc import TaskStatus

from swarmd.core.prover_state import ProverState
from swarmd.core.repo_arm import RepoArm
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import Work
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.goals.changes import Reopening
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.landing import outbox
from swarmd.landing.governor import Governor
from swarmd.landing.publisher import OutboxPublisher
from swarmd.lean.projects import Unprepared
from swarmd.lean.server import LeanKilled
from swarmd.providers.runner import Unavailable
from swarmd.proving import selection
from swarmd.proving.attempt import GoalProver
from swarmd.proving.claims import ClaimKeeper, ClaimLost
from swarmd.proving.facts import PROVE, SelectionFactsLoader
from swarmd.proving.goal_states import GoalStates
from swarmd.proving.held_goal import GoalOutcome
from swarmd.proving.interruptions import Interruptions
from swarmd.proving.selection import Choice, Scope, SelectionFacts
from swarmd.proving.selector import Selector
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication
from swarmd.runtime.supervisor import ArmState, StepResult
from swarmd.store.database import Store
from swarmd.store.leases import LeaseLost

GOVERNOR_POLLS = 3  # between looks at a closed governor


@dataclass(frozen=True)
class Dispatch:
    result: StepResult
    dry_at: str | None = None  # the commit on which the prover has nothing left to do, if so


@dataclass(kw_only=True, eq=False)
class ProveArm(RepoArm):
    name = PROVE

    store: Store
    view: RepoView
    facts: SelectionFactsLoader
    states: GoalStates
    interruptions: Interruptions
    prover: GoalProver
    prover_state: ProverState
    claims: ClaimKeeper
    governor: Governor
    publisher: OutboxPublisher
    outcomes: Counter[GoalOutcome] = field(default_factory=Counter)
    limit: int | None = None  # how many goals it may see through
    _selector: Selector = field(default_factory=Selector)
    _choosing: anyio.Lock = field(default_factory=anyio.Lock)

    def __post_init__(self) -> None:
        super().__post_init__()
        self.workers.subscribe_to_unreserved(self.wake)

    @property
    def concluded(self) -> int:
        """How many goals it has seen through."""
        return sum(self.outcomes[each] for each in (GoalOutcome.PROVED, GoalOutcome.SPLIT, GoalOutcome.FAILED))

    def confine(self, goal_id: str | None, limit: int | None) -> None:
        """Has it work only on that goal's tree, and on so many goals at most. This is for a daemon of one command."""
        self.facts.set_scope(Scope(goal_id, is_exclusive=True))
        self.limit = limit

    async def step(self) -> StepResult:
        dry_at = None
        try:
            blocked = await self.blocked_reason()
            dispatch = Dispatch(StepResult.of(blocked)) if blocked else await self._dispatch()
            result, dry_at = dispatch.result, dispatch.dry_at
            if self.can_push:
                result = result.no_later_than(await self.claims.release_needless())
        finally:
            self.prover_state.note_dry(dry_at)
        return self._while_working(result)

    async def assess(self) -> None:
        """Tells the sourcing arm what a step would, and starts nothing. This is for when the arm is not running."""
        facts, _ = await self.facts.load()
        choice = await self._choose(facts, 1)
        self.prover_state.note_dry(None if choice.free else facts.snapshot.commit)

    async def _dispatch(self) -> Dispatch:
        """Starts work on as many free goals as there is room for."""
        if self.working and self._room() <= 0 and not self.view.snapshot.reopenable:
            return Dispatch(StepResult(ArmState.BUSY, "every worker is busy"))
        facts, entries = await self.facts.load()
        await self._reopen_parents(facts)
        choice = await self._choose(facts, max(self._room(), 1))
        if not choice.free:
            is_dry = not self.working and not facts.snapshot.reopenable
            return Dispatch(self._why_idle(choice), facts.snapshot.commit if is_dry else None)
        if blocked := await self.governor.before_claim(entries):
            until = self.clock.now() + GOVERNOR_POLLS * self.settings.poll_seconds
            return Dispatch(StepResult(ArmState.WAITING, blocked.reason, until))
        for goal in choice.free[: max(self._room(), 0)]:
            await self.tasks.start(self._work, goal, facts.snapshot)
        return Dispatch(StepResult(ArmState.WAITING, "no worker is free", unfinished=self.limit is None))

    def _room(self) -> int:
        """How many more goals it may start now."""
        room = min(self.settings.current.prove.workers - len(self.working), self.workers.unreserved)
        if self.limit is not None:
            room = min(room, self.limit - len(self.working) - self.concluded)
        return room

    async def _choose(self, facts: SelectionFacts, most: int) -> Choice:
        async with self._choosing:
            with anyio.CancelScope(shield=True):  # the changes are taken, so the selector must get them
                choice = await anyio.to_thread.run_sync(self._selector.choose, facts, most, self.states.take_changed())
        self.prover_state.note_unworkable(self._selector.unworkable)
        return choice

    def _why_idle(self, choice: Choice) -> StepResult:
        result = selection.why_none_is_free(choice)
        if self.store.is_shared and choice.holds:  # other hosts' leases and spend change without an announcement
            return result.no_later_than(self.clock.now() + self.settings.poll_seconds)
        return result

    def _while_working(self, result: StepResult) -> StepResult:
        if not self.working:
            return result
        reason = f"proving {', '.join(self.working)}"
        if result.state is ArmState.PAUSED or result.outage:
            reason += f"; then {result.reason}"
        return StepResult(ArmState.BUSY, reason, result.until, result.outage)

    async def _reopen_parents(self, facts: SelectionFacts) -> None:
        for goal_id in facts.snapshot.reopenable:
            if goal_id not in facts.in_flight:
                log.info("goal.reopening", message=f"Reopening {goal_id}: its sub-goals are proved.", goal=goal_id)
                await self.publisher.publish(await self.store.run(outbox.add, Reopening(goal_id)))
                self.notifier.wake_arms()

    async def _work(self, goal: Goal, snapshot: Snapshot, *, task_status: TaskStatus[None]) -> None:
        """One worker's life. Whatever goes wrong there is this goal's alone, so the arm goes on with the others."""
        with self.workers.take(self.name, goal.id) as work, structlog.contextvars.bound_contextvars(goal=goal.id):
            task_status.started()
            try:
                outcome = await self.prover.attempt(goal, snapshot, work)
            except ConfigError:
                raise
            except Exception as error:
                outcome = await self._after_error(goal.id, work, error)
            else:
                self.interruptions.clear(goal.id)
                self.note_recovery()
            self.outcomes[outcome] += 1

    async def _after_error(self, goal_id: str, work: Work, error: Exception) -> GoalOutcome:
        """Has the goal wait for as long as suits whoever is to blame."""
        match error:
            case ClaimLost() | LeaseLost():
                if work.stage not in ("starting", "claiming"):
                    log.warning("goal.lost", message=f"Lost the hold on {goal_id} while at: {work.stage}.")
                self.interruptions.note_lost_race(goal_id)
            case Unprepared():
                pass  # `Projects` remembers it, for every goal of that project
            case Unavailable():
                self.interruptions.note_outage(goal_id, str(error), error.retry_at)
            case LeanKilled():
                self.interruptions.note_outage(goal_id, str(error), error.retry_at)
                with contextlib.suppress(Outage):
                    await self.states.count_kill(goal_id)
            case Outage() | OSError():
                self.note_outage(error)
                self.interruptions.note_outage(goal_id, str(error), until=None)
            case _:
                reason = str(error) if isinstance(error, WorkError) else f"swarmd failed on it: {error!r}"
                log.error("goal.set_aside", message=f"Setting {goal_id} aside: {reason[:300]}", exc_info=error)
                self.interruptions.note_crash(goal_id, for_publication(reason)[:1000])
                return GoalOutcome.SKIPPED
        return GoalOutcome.POSTPONED
