"""The scheduler: takes in what is new, publishes what has changed, and starts the jobs that are due."""

import contextlib
from dataclasses import dataclass, field, replace

import anyio
import structlog
from anyio.abc import TaskStatus

from swarmd.arms.maintain import bench, errands, loop, repair
from swarmd.arms.maintain.intake import Intake, rules_of
from swarmd.arms.maintain.review import review
from swarmd.arms.maintain.turn import GiveUp, Next, Turn
from swarmd.arms.parts import Parts, SwarmArm
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.forge.protocol import Gone
from swarmd.git.branches import Branches
from swarmd.jobs.file import Intent
from swarmd.jobs.progress import LIVE, JobState
from swarmd.policy import lanes
from swarmd.providers.runner import OverCap, Unavailable
from swarmd.publish.door import Guarded
from swarmd.publish.job_comments import Publisher
from swarmd.runtime.backoff import backoff
from swarmd.runtime.logs import log
from swarmd.runtime.supervisor import Rest, State
from swarmd.store import items, jobs
from swarmd.store.jobs import Entry, Overview
from swarmd.store.leases import Lease, LeaseLost

BATCH = 32
WITHOUT_WORKER = 4  # turns at once
MOST_INTERRUPTIONS = 10
SWEEP_SECONDS = 3600


@dataclass
class Running:
    lease: Lease
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


class MaintainArm(SwarmArm):
    name = "maintain"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts)
        self.publisher = Publisher(parts.door, parts.forge, parts.pulls, parts.leases)
        self.intake = Intake(parts, self.publisher)
        self.running: dict[str, Running] = {}  # by subject
        self._next_poll = self._next_sweep = 0.0
        self._deafness: Outage | None = None

    @property
    def caps(self) -> dict[str, int]:
        return lanes.caps(self.parts.settings.worker_budget, rules_of(self.parts).max_live_workers)

    async def branches(self) -> Branches:
        return Branches(self.parts.reader.mirror, (await self.parts.door.credit()).author)

    async def step(self) -> Rest:
        parts, wants_worker = self.parts, False
        try:
            await self._end_cancelled()
            if rest := await self.standstill(spends=False):
                return self._while_running(rest)
            await self._take_in()
            waiting = await parts.store.run(items.unpublished, BATCH)
            await self.publisher.publish(number for number, due, _ in waiting if due <= 0)
            began = self.clock.now()
            standstill = await self.standstill()
            held = standstill or await self._provider_hold()
            while len(self.running) - len(self.working) < WITHOUT_WORKER and await self._start(None):
                pass
            only = bench.unjudged(parts) - self.running.keys() if held else None  # what is paid for needs no provider
            may_start = not standstill and only != set()
            while may_start and self._has_room and await self._start(self.caps, only):
                pass
            overview = await parts.store.run(jobs.overview)
            wants_worker = may_start and not self.working and overview.due.get(JobState.QUEUED, 1) <= 0
            unpublished = await parts.store.run(items.unpublished, 1)
            return self._while_running(self._resting(overview, unpublished, held, began))
        finally:
            parts.reserve(wants_worker and parts.idle_workers <= 0)

    @property
    def _has_room(self) -> bool:
        settings = self.parts.settings
        share = lanes.share(settings.worker_budget, settings.uses_lean)
        return self.parts.idle_workers > 0 and len(self.working) < share

    async def _take_in(self) -> None:
        parts = self.parts
        await self.intake.look_at_pulls()
        if self.clock.monotonic() >= self._next_poll:
            self._next_poll = self.clock.monotonic() + parts.settings.repo.poll_seconds
            try:
                await self.intake.poll()
                await self.intake.run_schedules()
                self._deafness = None
            except Outage as error:  # the jobs that are known go on
                self._deafness = error
                self.waiting_out(error)
        if self.clock.monotonic() >= self._next_sweep:
            self._next_sweep = self.clock.monotonic() + SWEEP_SECONDS
            wanted = [subject for subject in bench.unjudged(parts) if await parts.store.run(jobs.live, subject)]
            await bench.sweep(parts, [*wanted, *self.running])

    async def _provider_hold(self) -> Rest | None:
        held = (await self.parts.store.run(self.parts.runner.holds)).get(rules_of(self.parts).provider)
        return Rest(State.WAITING, held.reason, held.until, held.outage) if held else None

    async def _end_cancelled(self) -> None:
        if running := list(self.running.values()):
            standing = await self.parts.store.run(jobs.standing, [each.lease.fence for each in running])
            for each in running:
                if each.lease.fence not in standing:
                    each.scope.cancel()

    async def _start(self, caps: dict[str, int] | None, only: set[str] | None = None) -> bool:
        if caps:
            self.parts.reserve(True)  # proving must not take the slot meanwhile
        if claimed := await self.parts.store.run(jobs.claim, caps, list(self.running), only):
            await self.tasks.start(self._run, *claimed)
        return bool(claimed)

    async def _run(self, entry: Entry, lease: Lease, *, task_status: TaskStatus[None]) -> None:
        parts, subject = self.parts, entry.job.subject
        slot = parts.worker(self.name, subject, lanes.lane_of(entry.job.intent))
        context = structlog.contextvars.bound_contextvars(job=entry.id, subject=subject)
        with slot if entry.state is JobState.QUEUED else contextlib.nullcontext() as work, context:
            running = self.running[subject] = Running(lease)
            task_status.started()
            try:
                async with parts.leases.keeping(lease):
                    await self._hold_turn(Turn(self.intake, entry, lease, await self.branches(), work), running.scope)
            except ConfigError:
                raise
            except Exception as error:  # the store could not take the job's backoff
                until = self.waiting_out(error).until if isinstance(error, Outage | OSError) else self.crashed(error)
                await self.clock.sleep((until or 0) - self.clock.now())
            finally:
                with anyio.CancelScope(shield=True), contextlib.suppress(Outage):
                    await parts.store.run(jobs.let_go, lease)
                del self.running[subject]
                self.wake.set()

    async def _hold_turn(self, turn: Turn, scope: anyio.CancelScope) -> None:
        """Then clears what the agent has left, unless the job may yet come back to it."""
        is_needed = None
        with scope, contextlib.suppress(LeaseLost):
            is_needed = await self._take_turn(turn)
        if is_needed is None:  # the job was cancelled, or only its lease was lost
            entry = await self.parts.store.run(jobs.get, turn.entry.id)
            is_needed = bool(entry and entry.state in LIVE)
        if turn.work and not is_needed:
            await bench.clear(self.parts, turn.job.subject)

    async def _take_turn(self, turn: Turn) -> bool:
        """True when it met an outage or a hold, so that what the agent has left is still needed."""
        entry, attempts, outages = turn.entry, turn.entry.attempts, 0
        try:
            step = await _advance(turn)
            attempts = 0 if turn.work and step.state is not JobState.WAITING else attempts
        except (ConfigError, LeaseLost):
            raise
        except (Outage, OSError) as error:
            outages, retry_at = entry.outages + 1, getattr(error, "retry_at", None)
            step = Next(entry.state, str(error), retry_at - self.clock.now() if retry_at else backoff(outages, 1, 300))
            if isinstance(error, Unavailable):  # the provider's own pause holds the queue, and `resume` lifts that
                step = Next(JobState.CANCELLED, str(error)) if self.parts.door.is_rehearsing else replace(step, wait=15)
        except Exception as error:
            if not isinstance(error, WorkError):
                self.crashed(error)
            attempts += 1
            is_final = isinstance(error, GiveUp | OverCap | Guarded | Gone) or attempts >= turn.rules.attempts
            reason = str(error) if isinstance(error, WorkError) else f"swarmd crashed: {error!r}"
            wait = backoff(attempts, *((600, 3600) if isinstance(error, bench.SetupFailed) else (30, 300)))
            step = Next(JobState.FAILED, reason) if is_final else Next(entry.state, reason, wait)
        step = await self.parts.store.run(turn.conclude, step, attempts, outages)
        if step.reason != entry.reason:
            say = log.warning if step.state is JobState.FAILED or outages or attempts > entry.attempts else log.info
            event = f"job.{step.state}" if step.state not in LIVE else "job.progress"
            name = f"Job {entry.id} ({entry.job.intent} {entry.job.subject})"
            say(event, message=f"{name} is {step.state}: {step.reason}")
        return bool(outages) or step.state is JobState.WAITING

    def _resting(
        self, overview: Overview, unpublished: list[tuple[int, float, int]], held: Rest | None, began: float
    ) -> Rest:
        now, states = self.clock.now(), overview.states
        next_poll = now + max(0, self._next_poll - self.clock.monotonic())
        # What was due before the claims began is held by a worker or a lease, and their end wakes the arm.
        until = min([next_poll, *(now + due for due in overview.due.values() if now + due > began)])
        until = min([until, *(now + (due if due > 0 else self.publisher.respite) for _, due, _ in unpublished)])
        is_stuck = any(failures for *_, failures in unpublished)
        outage = (
            self._deafness or overview.outage or (is_stuck and (self.publisher.trouble or "a comment is unwritten"))
        )
        if held and (states[JobState.QUEUED] or held.state is State.PAUSED):
            return replace(held, until=min(until, held.until or until), unfinished=bool(states[JobState.ACTING]))
        counts = ", ".join(f"{states[state]} {state}" for state in LIVE if states[state])
        reason = "; ".join(str(part) for part in (counts and f"jobs: {counts}", outage) if part)
        state = State.WAITING if reason else State.IDLE
        unfinished = bool(states[JobState.QUEUED] or states[JobState.ACTING] or unpublished)
        return Rest(state, reason or "no job", until, bool(outage), unfinished)

    def _while_running(self, rest: Rest) -> Rest:
        if not self.running:
            return rest
        return Rest(State.BUSY, f"working on {', '.join(self.running)}", rest.until, rest.outage)


async def _advance(turn: Turn) -> Next:
    progress, has_worker = turn.progress, turn.work is not None
    if turn.entry.interruptions >= MOST_INTERRUPTIONS:
        raise GiveUp(f"its host died {MOST_INTERRUPTIONS} times in a row while running it")
    if turn.job.intent is Intent.REVIEW:
        return await review(turn)
    if turn.job.intent is not Intent.AUTOMERGE:
        return await (
            errands.carry_out(turn, progress.change) if progress.change and not has_worker else errands.plan(turn)
        )
    if progress.repair and has_worker:
        return await repair.repair(turn, progress.repair)
    if progress.repair and progress.change:
        return await repair.deliver(turn, progress.repair, progress.change)
    return await loop.tend(turn)
