"""The prove arm: chooses goals, hands them to workers, and says when it has run dry."""

import contextlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import anyio
import structlog
from anyio.abc import TaskStatus

from swarmd.arms.attempts import Attempt, ClaimLost, Verdict
from swarmd.arms.governing import Governor
from swarmd.arms.parts import PREPARING_SECONDS, Parts, SwarmArm, Work
from swarmd.errors import ConfigError, Outage
from swarmd.git.mirror import GOAL_BRANCHES
from swarmd.lean.compiler import LeanKilled
from swarmd.lean.service import Unprepared
from swarmd.pool import selection, titles
from swarmd.pool.records import Claim, Goal
from swarmd.pool.selection import Facts, GoalState, Hold, Prover, Why
from swarmd.providers.base import Task
from swarmd.providers.runner import Unavailable
from swarmd.publish.changes import NewGoals, Proof, Reopening
from swarmd.runtime.backoff import backoff
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.runtime.supervisor import Rest, State
from swarmd.store import fleet, leases, outbox
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease, LeaseLost
from swarmd.store.notes import goal_states
from swarmd.store.outbox import Entry

MAX_KILLS = 3


@dataclass(frozen=True)
class Stored:
    entries: list[Entry]
    leased: dict[str, str]
    unavailable: dict[str, Hold]
    states: dict[str, GoalState]


class ProveArm(SwarmArm):
    name = "prove"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.governor = Governor(parts)
        self.running: dict[str, Work] = {}
        self.setbacks: dict[str, Hold] = {}
        self.dry_at: str | None = None  # the commit on which it has nothing left to do: a level, not an edge
        self.on_dry: Callable[[], None] = lambda: None
        self.unworkable: dict[str, Hold] = {}
        self.verdicts: Counter[Verdict] = Counter()
        self.scope: str | None = None
        self.scope_only = False
        self.limit: int | None = None  # how many goals it may see through
        self._troubles: Counter[str] = Counter()
        self._needless_since: dict[str, float] = {}
        parts.claims.needed = self._needed_claims

    def overdue(self) -> str | None:
        late = (work for work in self.running.values() if self.clock.monotonic() > work.due)
        return super().overdue() or next((f"{work.subject} has hung at: {work.stage}" for work in late), None)

    async def step(self) -> Rest:
        dry_at = None
        try:
            rest = await self.standstill()
            if rest is None:
                rest, dry_at = await self._dispatch()
            if self.can_push and (due := await self._release_claims()):
                rest = replace(rest, until=min(rest.until or due, due))
        finally:
            if dry_at != self.dry_at:
                self.dry_at = dry_at
                self.on_dry()
        if not self.running:
            return rest
        reason = f"proving {', '.join(self.running)}"
        is_held = rest.state is State.PAUSED or rest.outage
        return Rest(State.BUSY, f"{reason}; then {rest.reason}" if is_held else reason, rest.until, rest.outage)

    async def _dispatch(self) -> tuple[Rest, str | None]:
        """Also gives the commit on which it is dry, if it is."""
        parts = self.parts
        stored = await parts.store.run(self.stored)
        facts = await self.facts(stored)
        is_reopening = await self._reopen(facts)
        room = min(parts.settings.prove.workers - len(self.running), parts.free_workers)
        if self.limit is not None:
            room = min(room, self.limit - len(self.running) - self.concluded)
        if room <= 0 and self.running:
            return Rest(State.BUSY, "every worker is busy"), None
        free, holds = await self.take_stock(facts, max(room, 1))
        if not free:
            return self._resting(holds, facts), None if self.running or is_reopening else facts.snapshot.commit
        if closed := await self.governor.before_claim(stored.entries):
            return Rest(State.WAITING, closed, self.clock.now() + 3 * parts.settings.repo.poll_seconds), None
        for goal in free[: max(0, min(room, parts.free_workers))]:
            await self.tasks.start(self._work, goal, facts)
        return Rest(State.WAITING, "no worker is free", unfinished=self.limit is None), None

    async def take_stock(self, facts: Facts, most: int) -> tuple[list[Goal], list[tuple[str, Hold]]]:
        free, holds = await anyio.to_thread.run_sync(_choose, facts, most)
        self.unworkable = {goal_id: held for goal_id, held in holds if held.is_unworkable}
        return free, holds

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

    def stored(self, tx: Transaction, only: str | None = None) -> Stored:
        """Read before main is, so that a proof which lands in between is seen in one or the other."""
        states = goal_states.all(tx) if only is None else goal_states.some(tx, [only])
        if tx.is_shared:
            others = ((name, host) for name, host in fleet.hosts(tx).items() if name != tx.owner)
            self.parts.claims.members = {name: host.state.endswith("healthy") for name, host in others}
        return Stored(outbox.entries(tx), leases.holders(tx, "goal/"), self.parts.runner.holds(tx), states)

    async def facts(self, stored: Stored) -> Facts:
        parts, settings, now = self.parts, self.parts.settings, self.clock.now()
        snapshot = await parts.reader.current()
        pulls = titles.goals_in_flight(parts.shepherd.pulls or ())
        in_flight = {goal: f"the queue branch {branch} has a proof" for branch, goal in parts.reader.queue().items()}
        in_flight |= {goal: f"pull request #{number} is open for it" for goal, number in pulls.items()}
        in_flight |= {entry.subject: entry.whereabouts for entry in stored.entries if entry.kind != NewGoals.kind}
        leased = {goal: owner for goal, owner in stored.leased.items() if owner != parts.agent}
        claims = {goal: Claim(goal, owner, now + parts.store.lease_seconds) for goal, owner in leased.items()}
        environments = {
            root: Hold(Why.SKIPPED, str(error), "a fix on main or on this host", error.retry_at, outage=True)
            for root, error in parts.lean.failures(snapshot).items()
        }
        environments |= dict.fromkeys(parts.lean.preparing, Hold(Why.ENVIRONMENT, "it is being prepared", "that"))
        providers = (parts.runner.providers[name] for name in settings.prove.providers if settings.prove.enabled)
        return Facts(
            snapshot,
            now,
            [
                Prover(p.name, digest(p.name, p.signature), p.deterministic, stored.unavailable.get(p.name))
                for p in providers
            ],
            claims=await parts.claims.of_others() | claims,
            in_flight=in_flight,
            running=frozenset(self.running),
            states=stored.states,
            environments=environments,
            setbacks=dict(self.setbacks),
            unjudged=frozenset(parts.runner.spool.subjects(Task.PROVE)),
            max_rounds=settings.prove.rounds,
            recovery=settings.prove.recovery,
            scope=self.scope,
            scope_only=self.scope_only,
            shard=(parts.agent, settings.fork.shards) if settings.fork.upstream else None,
        )

    async def _needed_claims(self) -> set[str]:
        """A claim is kept while its goal is being worked on, or has a proof that rivals cannot see yet."""
        running, queued = set(self.running), self.parts.reader.queue()
        proofs = (entry for entry in await self.parts.store.run(outbox.entries) if entry.kind == Proof.kind)
        unseen = {entry.subject for entry in proofs if not (entry.progress.pull or entry.progress.branch in queued)}
        unjudged = self.parts.runner.spool.subjects(Task.PROVE) - self.parts.reader.snapshot.proofs.keys()
        return running | set(self.running) | unseen | unjudged

    async def _release_claims(self) -> float | None:
        """While work goes on, a release waits a little to share the next claim's push. Gives the end of that wait."""
        claims, now = self.parts.claims, self.clock.now()
        since = {path: self._needless_since.get(path, now) for path in await claims.needless()}
        self._needless_since = since
        until = min(since.values(), default=now) + min(self.parts.settings.repo.poll_seconds, 10)
        if since and self.running and now < until:
            return until
        return None if not since or await claims.release() else now + 1

    async def _reopen(self, facts: Facts) -> bool:
        for goal_id in facts.snapshot.reopenable:
            if goal_id not in facts.in_flight:
                log.info("goal.reopening", message=f"Reopening {goal_id}: its sub-goals are proved.", goal=goal_id)
                await self.parts.courier.send(await self.parts.store.run(Reopening(goal_id).store))
                self.parts.nudge()
        return bool(facts.snapshot.reopenable)

    async def _work(self, goal: Goal, facts: Facts, *, task_status: TaskStatus[None]) -> None:
        with self.parts.worker(self.name, goal.id) as work, structlog.contextvars.bound_contextvars(goal=goal.id):
            self.running[goal.id] = work
            task_status.started()
            try:
                self.verdicts[await self._see_through(goal, facts, work)] += 1
            except ConfigError:
                raise
            except Unprepared:
                pass  # the Lean service remembers it, for every goal of that project
            except (LeanKilled, Unavailable) as error:
                self._set_back(goal.id, str(error), error.retry_at, outage=True)
                if isinstance(error, LeanKilled) and self._troubles[goal.id] % MAX_KILLS == 0:
                    self.parts.runner.spool.drop(Task.PROVE, goal.id)  # by now the proposal is the likely cause
            except (Outage, OSError) as error:
                self.waiting_out(error)
                self._set_back(goal.id, str(error), None, outage=True)  # for longer, in case the goal is the cause
            except Exception as error:
                self._set_back(goal.id, f"its worker crashed: {error!r}", self.crashed(error))
            finally:
                del self.running[goal.id]

    async def _see_through(self, goal: Goal, facts: Facts, work: Work) -> Verdict:
        async with self.parts.leases.holding(f"goal/{goal.id}") as lease:
            with contextlib.suppress(ClaimLost, LeaseLost):
                if lease:
                    return await self._under_lease(goal, facts, work, lease)
        if work.stage not in ("starting", "claiming"):
            log.warning("goal.lost", message=f"Lost the hold on {goal.id} while at: {work.stage}.")
        self._set_back(goal.id, "a rival was quicker to claim it", self.clock.now() + backoff(1, 0.5, 0.5, jitter=1))
        return Verdict.POSTPONED

    async def _under_lease(self, goal: Goal, facts: Facts, work: Work, lease: Lease) -> Verdict:
        parts, snapshot = self.parts, facts.snapshot
        work.stage, work.due = "preparing its environment", self.clock.monotonic() + PREPARING_SECONDS
        project = await parts.lean.project(parts.reader, snapshot, snapshot.project_of(goal.id))
        self.wake.set()  # other goals may have been waiting for that environment
        attempt = Attempt(parts, work, goal, project, facts.state(goal), lease)
        if not await attempt.check_goal():
            return Verdict.SKIPPED
        attempt.stage("claiming")
        stored = await parts.store.run(self.stored, goal.id)
        await attempt.claim()
        if not (fresh := await self._if_still_free(attempt, stored)):
            return Verdict.POSTPONED
        attempt.state = fresh.state(goal)
        verdict = await attempt.prove(fresh)
        self.forgive(goal.id)
        self.recovered()
        return verdict

    async def _if_still_free(self, attempt: Attempt, stored: Stored) -> Facts | None:
        """The decision to spend is taken on main as fetched after the claim."""
        parts, goal, before = self.parts, attempt.goal, attempt.project.snapshot
        if any(ref.startswith(f"{GOAL_BRANCHES}{goal.id}-") for ref in parts.reader.mirror.refs):
            await parts.look_again()  # someone may have opened one since the last poll
        facts = replace(await self.facts(stored), running=frozenset())
        inputs = [goal.lean, *attempt.project.consulted]
        now = facts.snapshot.goals.get(goal.id)
        is_same = now and facts.snapshot.fingerprint(inputs) == before.fingerprint(inputs)
        return facts if now and is_same and not selection.hold(now, facts) else None

    def forgive(self, goal_id: str) -> None:
        self._troubles.pop(goal_id, None)
        self.setbacks.pop(goal_id, None)

    def _set_back(self, goal_id: str, reason: str, until: float | None, outage: bool = False) -> None:
        self._troubles[goal_id] += outage
        now = self.clock.now()
        self.setbacks = {id: held for id, held in self.setbacks.items() if now < (held.until or 0)}
        until = until or now + backoff(self._troubles[goal_id], 2 * self.outage_seconds[0], 3600)
        self.setbacks[goal_id] = Hold(Why.SETBACK, reason, "time", until, outage)
        self._troubles += Counter()  # drops the zeros


def _choose(facts: Facts, most: int) -> tuple[list[Goal], list[tuple[str, Hold]]]:
    """The first free goals. When there is none, also what holds each open goal."""
    free, holds = [], []
    for goal, held in selection.survey(facts):
        if held:
            holds.append((goal.id, held))
        else:
            free.append(goal)
            if len(free) == most:
                break
    return free, holds
