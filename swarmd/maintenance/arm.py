"""The maintain arm: takes in what is new, shows what has changed, and starts the steps that are due."""

import contextlib
import math
from dataclasses import dataclass, field, replace

import anyio
import structlog
from anyio.abc import TaskStatus

from swarmd.core.repo_arm import RepoArm
from swarmd.errors import ConfigError, Outage
from swarmd.forge.protocol import Forge
from swarmd.maintenance import item_records, job_queue, lanes
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.item_records import Unpublished
from swarmd.maintenance.item_sync import ItemSync
from swarmd.maintenance.job_queue import QueueOverview
from swarmd.maintenance.states import LIVE, JobEntry, JobState
from swarmd.maintenance.step_runner import StepRunner
from swarmd.maintenance.workspace import JobWorkspace
from swarmd.providers.runner import Runner
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.supervisor import ArmState, StepResult
from swarmd.store import leases
from swarmd.store.database import Store
from swarmd.store.leases import Lease, LeaseKeeper

SYNC_BATCH = 32
STEPS_WITHOUT_WORKER = 4  # at once
SWEEP_SECONDS = 3600


@dataclass(frozen=True)
class RunningStep:
    lease: Lease
    scope: anyio.CancelScope = field(default_factory=anyio.CancelScope)


@dataclass(kw_only=True, eq=False)
class MaintainArm(RepoArm):
    name = "maintain"

    store: Store
    forge: Forge
    leases: LeaseKeeper
    runner: Runner
    intake: Intake
    sync: ItemSync
    workspace: JobWorkspace
    steps: StepRunner
    _running: dict[str, RunningStep] = field(default_factory=dict)  # by subject
    _next_poll: float = 0
    _next_sweep: float = 0
    _poll_error: Outage | None = None  # why new comments cannot be read

    async def step(self) -> StepResult:
        wants_worker = False
        try:
            await self._stop_cancelled()
            if blocked := await self.blocked_reason(spends=False):
                return self._while_running(StepResult.of(blocked))
            await self._take_in()
            await self.sync.sync_due(SYNC_BATCH)
            began = self.clock.now()
            await self._start_code_steps()
            blocked, may_start = await self._start_agent_steps()
            overview = await self.store.run(job_queue.overview)
            wants_worker = may_start and not self.working and overview.due_in.get(JobState.QUEUED, math.inf) <= 0
            unpublished = await self.store.run(item_records.unpublished, 1)
            return self._while_running(self._result(overview, unpublished, blocked, began))
        finally:
            self.workers.reserve(wants_worker and self.workers.idle <= 0)

    async def _stop_cancelled(self) -> None:
        """Cancels each running step whose lease is gone, which is how a job is ended from outside."""
        running = list(self._running.values())
        if running:
            standing = await self.store.run(leases.still_standing, [each.lease for each in running])
            for each in running:
                if each.lease not in standing:
                    each.scope.cancel()

    async def _take_in(self) -> None:
        await self.intake.look_at_pulls()
        if self.clock.monotonic() >= self._next_poll:
            self._next_poll = self.clock.monotonic() + self.settings.poll_seconds * self.forge.quota().slowdown
            try:
                await self.intake.poll_comments()
                await self.intake.run_schedules()
                self._poll_error = None
            except Outage as error:  # the jobs that are known go on
                self._poll_error = error
                self.note_outage(error)
        if self.clock.monotonic() >= self._next_sweep:
            self._next_sweep = self.clock.monotonic() + SWEEP_SECONDS
            await self.intake.restore_comments()
            wanted = [each for each in self.workspace.unjudged() if await self.store.run(job_queue.live, each)]
            await self.workspace.clear_all_but([*wanted, *self._running])

    async def _start_code_steps(self) -> None:
        while len(self._running) - len(self.working) < STEPS_WITHOUT_WORKER:
            taken = await self.store.run(job_queue.take_for_code, list(self._running))
            if taken is None:
                return
            await self.tasks.start(self._run_step, *taken)

    async def _start_agent_steps(self) -> tuple[Blocked | None, bool]:
        """Starts queued jobs while there is room.

        Returns what holds the queue, and whether any job could have started.
        """
        if blocked := await self.blocked_reason():
            return blocked, False
        blocked = (await self.store.run(self.runner.blocked_providers)).get(self.settings.maintain.provider)
        only = None
        if blocked:  # what is paid for needs no provider
            only = self.workspace.unjudged() - self._running.keys()
            if not only:
                return blocked, False
        while self._has_room:
            self.workers.reserve(True)  # proving must not take the worker meanwhile
            caps = lanes.caps_of(self.settings.current)
            taken = await self.store.run(job_queue.take_for_worker, caps, list(self._running), only)
            if taken is None:
                break
            await self.tasks.start(self._run_step, *taken)
        return blocked, True

    @property
    def _has_room(self) -> bool:
        return self.workers.idle > 0 and len(self.working) < lanes.share_of(self.settings.current)

    async def _run_step(self, entry: JobEntry, lease: Lease, *, task_status: TaskStatus[None]) -> None:
        subject = entry.job.subject
        with contextlib.ExitStack() as stack:
            stack.enter_context(structlog.contextvars.bound_contextvars(job=entry.id, subject=subject))
            work = None
            if entry.state is JobState.QUEUED:
                work = stack.enter_context(self.workers.take(self.name, subject, lanes.lane_of(entry.job.intent)))
            running = self._running[subject] = RunningStep(lease)
            task_status.started()
            try:
                async with self.leases.keeping(lease):
                    await self.steps.run(JobContext(entry, lease, work, self.store), running.scope, self.note_crash)
            except ConfigError:
                raise
            except Exception as error:  # the store could not take the job's backoff, so it is waited out here
                until = self.note_outage(error).until if isinstance(error, Outage | OSError) else self.note_crash(error)
                await self.clock.sleep((until or 0) - self.clock.now())
            finally:
                with anyio.CancelScope(shield=True), contextlib.suppress(Outage):
                    await self.store.run(job_queue.let_go, lease)
                del self._running[subject]
                self.wake.set()

    def _result(
        self, overview: QueueOverview, unpublished: list[Unpublished], blocked: Blocked | None, began: float
    ) -> StepResult:
        states, until = overview.states, self._next_look(overview, unpublished, began)
        if blocked and (states[JobState.QUEUED] or blocked.cause is Cause.PAUSE):
            return replace(StepResult.of(blocked).no_later_than(until), unfinished=bool(states[JobState.ACTING]))
        outage = str(self._poll_error or overview.outage or "")
        if not outage and any(each.failures for each in unpublished):
            outage = self.sync.trouble or "a comment is unwritten"
        counts = ", ".join(f"{states[state]} {state}" for state in LIVE if states[state])
        reason = "; ".join(filter(None, [counts and f"jobs: {counts}", outage]))
        return StepResult(
            ArmState.WAITING if reason else ArmState.IDLE,
            reason or "no job",
            until,
            outage=bool(outage),
            unfinished=bool(states[JobState.QUEUED] or states[JobState.ACTING] or unpublished),
        )

    def _next_look(self, overview: QueueOverview, unpublished: list[Unpublished], began: float) -> float:
        """When the next poll, job or record is due. `began` is when this step began to start jobs."""
        now = self.clock.now()
        waits = [max(0, self._next_poll - self.clock.monotonic())]
        # A job that was due by then is held up by a worker or a lease, and the end of those wakes the arm.
        waits += [due_in for due_in in overview.due_in.values() if now + due_in > began]
        waits += [each.due_in if each.due_in > 0 else self.sync.pause for each in unpublished]
        return now + min(waits)

    def _while_running(self, result: StepResult) -> StepResult:
        if not self._running:
            return result
        return StepResult(ArmState.BUSY, f"working on {', '.join(self._running)}", result.until, result.outage)
