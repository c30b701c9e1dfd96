"""The prove arm: chooses goals, hands them to workers, and says when it has run dry."""

import contextlib
import random
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

import anyio
import structlog
from anyio.abc import TaskStatus

from swarmd.arms.governing import Governor
from swarmd.arms.parts import PREPARING_SECONDS, Parts, SwarmArm, Work
from swarmd.arms.prove import rounds
from swarmd.arms.prove.attempt import Attempt, ClaimLost, Verdict
from swarmd.arms.prove.judging import count_kill, is_worth_claiming
from swarmd.arms.prove.releasing import Releaser
from swarmd.arms.prove.survey import PROVE, Stored, Survey
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.git.mirror import GOAL_BRANCHES
from swarmd.lean.server import LeanKilled
from swarmd.lean.service import Unprepared
from swarmd.pool import selection
from swarmd.pool.records import Goal
from swarmd.pool.selection import Facts, Hold, Why
from swarmd.providers.runner import Unavailable
from swarmd.publish.changes import Reopening
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import for_publication
from swarmd.runtime.supervisor import Rest, State
from swarmd.store.leases import Lease, LeaseLost


class ProveArm(SwarmArm):
    name = PROVE

    def __init__(self, parts: Parts, governor: Governor) -> None:
        super().__init__(parts)
        self.survey, self.governor, self.releaser = Survey(parts), governor, Releaser(parts)
        self.dry_at: str | None = None  # the commit on which it has nothing left to do: a level, not an edge
        self.on_dry: Callable[[], None] = lambda: None
        self.verdicts: Counter[Verdict] = Counter()
        self.limit: int | None = None  # how many goals it may see through
        self.steering = anyio.Lock()  # held by the command that has set the survey's scope
        parts.claims.needed = self.releaser.needed

    async def step(self) -> Rest:
        dry_at = None
        try:
            rest = await self.standstill()
            if rest is None:
                rest, dry_at = await self._dispatch()
            if self.can_push and (due := await self.releaser.release()):
                rest = replace(rest, until=min(rest.until or due, due))
        finally:
            if dry_at != self.dry_at:
                self.dry_at = dry_at
                self.on_dry()
        if not self.working:
            return rest
        reason = f"proving {', '.join(self.working)}"
        is_held = rest.state is State.PAUSED or rest.outage
        return Rest(State.BUSY, f"{reason}; then {rest.reason}" if is_held else reason, rest.until, rest.outage)

    async def _dispatch(self) -> tuple[Rest, str | None]:
        """Also gives the commit on which it is dry, if it is."""
        parts = self.parts
        room = parts.settings.prove.workers - len(self.working)
        if self.limit is not None:
            room = min(room, self.limit - len(self.working) - self.concluded)
        if min(room, parts.unreserved_workers) <= 0 and self.working and not parts.reader.snapshot.reopenable:
            return Rest(State.BUSY, "every worker is busy"), None
        stored = await self.survey.stored()
        facts = await self.survey.facts(stored)
        is_reopening = await self._reopen(facts)
        free, holds = await self.survey.choose(facts, max(room, 1))
        if not free:
            return self._resting(holds, facts), None if self.working or is_reopening else facts.snapshot.commit
        if closed := await self.governor.before_claim(stored.entries):
            return Rest(State.WAITING, closed, self.clock.now() + 3 * parts.settings.repo.poll_seconds), None
        for goal in free[: max(0, min(room, parts.unreserved_workers))]:
            await self.tasks.start(self._work, goal, facts)
        return Rest(State.WAITING, "no worker is free", unfinished=self.limit is None), None

    @property
    def concluded(self) -> int:
        return sum(self.verdicts[verdict] for verdict in (Verdict.PROVED, Verdict.SPLIT, Verdict.FAILED))

    def _resting(self, holds: list[tuple[str, Hold]], facts: Facts) -> Rest:
        holds = [(goal_id, held) for goal_id, held in holds if held.why is not Why.OUT_OF_SCOPE]
        if not holds:
            return Rest(State.IDLE, "no open goal")
        until = min((held.until for _, held in holds if held.until), default=None)
        if self.parts.store.is_shared:  # other hosts' leases and spend change without an announcement
            until = min(until or float("inf"), facts.now + self.parts.settings.repo.poll_seconds)
        return Rest(
            State.IDLE if all(held.is_unworkable and not held.until for _, held in holds) else State.WAITING,
            f"no goal to work on: {selection.describe(holds)}",
            until,
            outage=any(held.outage for _, held in holds),
            unfinished=any(held.why is Why.SETBACK and not held.outage for _, held in holds),
        )

    async def _reopen(self, facts: Facts) -> bool:
        for goal_id in facts.snapshot.reopenable:
            if goal_id not in facts.in_flight:
                log.info("goal.reopening", message=f"Reopening {goal_id}: its sub-goals are proved.", goal=goal_id)
                await self.parts.courier.send(await self.parts.store.run(Reopening(goal_id).store))
                self.parts.nudge()
        return bool(facts.snapshot.reopenable)

    async def _work(self, goal: Goal, facts: Facts, *, task_status: TaskStatus[None]) -> None:
        with self.parts.worker(self.name, goal.id) as work, structlog.contextvars.bound_contextvars(goal=goal.id):
            task_status.started()
            try:
                self.verdicts[await self._see_through(goal, facts, work)] += 1
            except ConfigError:
                raise
            except Unprepared:
                pass  # the Lean service remembers it, for every goal of that project
            except (LeanKilled, Unavailable) as error:
                self.survey.set_back(goal.id, str(error), error.retry_at, outage=True)
                if isinstance(error, LeanKilled):
                    await count_kill(self.parts, goal.id)
            except (Outage, OSError) as error:
                self.waiting_out(error)
                self.survey.set_back(goal.id, str(error), None, outage=True)  # ever longer: it may be the cause
            except Exception as error:  # it is this goal's alone, so the arm goes on with the others
                reason = str(error) if isinstance(error, WorkError) else f"swarmd failed on it: {error!r}"
                log.error("goal.set_aside", message=f"Setting {goal.id} aside: {reason[:300]}", exc_info=error)
                self.verdicts[Verdict.SKIPPED] += 1
                self.survey.set_aside(goal.id, for_publication(reason)[:1000])

    async def _see_through(self, goal: Goal, facts: Facts, work: Work) -> Verdict:
        async with self.parts.leases.holding(f"goal/{goal.id}") as lease:
            with contextlib.suppress(ClaimLost, LeaseLost):
                if lease:
                    return await self._under_lease(goal, facts, work, lease)
        if work.stage not in ("starting", "claiming"):
            log.warning("goal.lost", message=f"Lost the hold on {goal.id} while at: {work.stage}.")
        self.survey.set_back(goal.id, "a rival was quicker to claim it", self.clock.now() + random.uniform(0, 0.5))
        return Verdict.POSTPONED

    async def _under_lease(self, goal: Goal, facts: Facts, work: Work, lease: Lease) -> Verdict:
        parts, snapshot = self.parts, facts.snapshot
        work.enter("preparing its environment", PREPARING_SECONDS)
        project = await parts.lean.project(parts.reader, snapshot, snapshot.project_of(goal.id))
        self.wake.set()  # other goals may have been waiting for that environment
        attempt = Attempt(parts, work, goal, project, facts.state(goal), lease)
        if not await is_worth_claiming(attempt):
            return Verdict.SKIPPED
        work.enter("claiming")
        stored = await self.survey.stored(goal.id)
        await attempt.claim()
        if not (fresh := await self._if_still_free(attempt, stored)):
            return Verdict.POSTPONED
        attempt.state = fresh.state(goal)
        verdict = await rounds.play(attempt, fresh)
        self.survey.forgive(goal.id)
        self.recovered()
        return verdict

    async def _if_still_free(self, attempt: Attempt, stored: Stored) -> Facts | None:
        """The decision to spend is taken on main as fetched after the claim."""
        parts, goal, before = self.parts, attempt.goal, attempt.project.snapshot
        if any(ref.startswith(f"{GOAL_BRANCHES}{goal.id}-") for ref in parts.reader.mirror.refs):
            await parts.look_again()  # someone may have opened one since the last poll
        facts = replace(await self.survey.facts(stored), running=frozenset())
        inputs = [goal.lean, *attempt.project.consulted]
        now = facts.snapshot.goals.get(goal.id)
        is_same = now and facts.snapshot.fingerprint(inputs) == before.fingerprint(inputs)
        return facts if now and is_same and not selection.hold(now, facts) else None
