"""`swarmd goals add` and `swarmd source`: the two ways in for new goals."""

import os
from collections.abc import Iterable
from dataclasses import dataclass

import anyio

from swarmd.config import LiveSettings
from swarmd.control.explain import StockTaker
from swarmd.control.reports import GoalRemark, NewGoalsReport
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.core.watch import WatchArm
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.goals.changes import NewGoal, NewGoals
from swarmd.goals.unsorry import candidates
from swarmd.goals.unsorry.candidates import Candidate, Refusal
from swarmd.landing import outbox
from swarmd.landing.arm import DispatchArm
from swarmd.landing.publisher import OutboxPublisher
from swarmd.lean.projects import Projects
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.process import MB
from swarmd.runtime.supervisor import Supervisor
from swarmd.runtime.text import decode
from swarmd.sourcing.admission import Admitter
from swarmd.sourcing.arm import SourceArm
from swarmd.sourcing.cycle import Sourcer
from swarmd.sourcing.examination import Origin
from swarmd.sourcing.gate import CycleRequest
from swarmd.store.database import Store

GOALS_PER_PULL = 50
MAX_FILE = 32 * MB


@dataclass(frozen=True, kw_only=True)
class PublicationWaiter:
    store: Store
    notifier: Notifier
    publisher: OutboxPublisher
    dispatch_arm: DispatchArm

    async def publish(self, entry_id: int) -> list[int]:
        """Waits until stored goals are on main or in a pull request. Returns that one's number, if there is one."""
        await self.publisher.publish(entry_id)
        self.notifier.wake_arms()
        while entry := await self.store.run(outbox.entry, entry_id):
            if entry.pull_number:
                return [entry.pull_number]
            if entry.backoff.problem and not entry.backoff.failures:  # it has gone as far as a dry run does
                break
            result = self.dispatch_arm.result
            has_stopped = self.dispatch_arm.is_settled and (result.outage or not result.unfinished)
            if entry.backoff.problem or has_stopped:
                raise Outage(f"the goals are stored, but not yet published: {entry.backoff.problem or result.reason}")
            await self.notifier.next_status(1)
        return []


@dataclass(frozen=True, kw_only=True)
class GoalAdder:
    settings: LiveSettings
    supervisor: Supervisor
    store: Store
    view: RepoView
    watch_arm: WatchArm
    projects: Projects
    admitter: Admitter
    waiter: PublicationWaiter

    async def add(self, files: dict[str, str]) -> NewGoalsReport:
        """Adds a maintainer's goals. `files` has each one's bytes as Latin-1, since the daemon may not read them."""
        if DispatchArm.name not in self.supervisor.arms:
            raise ConfigError("prove.enabled: the running daemon neither proves nor sources, so stop it to add goals")
        await self.watch_arm.poll()
        snapshot = self.view.snapshot
        project = await self.projects.open(snapshot)
        offered = await anyio.to_thread.run_sync(_offered, files)
        admission = await self.admitter.consider(offered, Origin(), project, snapshot)
        admission = await self.admitter.without_repeats(admission, project, await self.view.fetch_main())
        pulls = await self._publish([each.goal for each in admission.admitted])
        return {
            "added": [each.id for each in admission.admitted],
            "refused": _remarks(admission.refused),
            "warnings": [{"id": each.id, "reason": doubt} for each in admission.admitted for doubt in each.doubts],
            "pulls": pulls,
            "exit": 1 if admission.refused else 0,
        }

    async def _publish(self, goals: list[NewGoal]) -> list[int]:
        batch = max(len(goals), 1) if self.settings.current.lands_directly else GOALS_PER_PULL
        pulls = []
        for start in range(0, len(goals), batch):
            change = NewGoals(f"goals-{os.urandom(3).hex()}", tuple(goals[start : start + batch]), is_sourced=False)
            pulls += await self.waiter.publish(await self.store.run(outbox.add, change))
        return pulls


@dataclass(frozen=True, kw_only=True)
class SourceCommand:
    settings: LiveSettings
    stock: StockTaker
    arm: SourceArm
    sourcer: Sourcer
    waiter: PublicationWaiter

    async def source(
        self, if_pool_empty: bool, cycles: int, theme: str | None, max_goals: int | None
    ) -> NewGoalsReport:
        if not self.settings.current.sources:
            raise ConfigError("sourcing.enabled: sourcing is switched off, or this is a fork")
        await self.stock.take_stock()
        request = CycleRequest(if_pool_empty, after_prover=False, theme=theme, max_goals=max_goals)
        report: NewGoalsReport = {"cycles": 0, "added": [], "refused": [], "pulls": [], "reason": ""}
        for number in range(1, cycles + 1):
            outcome = await self.arm.blocked_reason() or await self.arm.run_cycle(request)
            if isinstance(outcome, Blocked):
                return {**report, "reason": outcome.reason, "exit": Outage.exit_code if outcome.is_outage else 0}
            report["cycles"] = number
            report["added"] += outcome.added
            report["refused"] += _remarks(outcome.refused)
            if outcome.entry_id:
                report["pulls"] += await self.waiter.publish(outcome.entry_id)
                await self.sourcer.settle_lease()
            if outcome.failure:
                return {**report, "reason": outcome.failure, "exit": 1}
        return report


def _remarks(refused: Iterable[Refusal]) -> list[GoalRemark]:
    return [{"id": refusal.id, "reason": refusal.reason} for refusal in refused]


def _offered(files: dict[str, str]) -> list[Candidate | Refusal]:
    offered: list[Candidate | Refusal] = []
    for name, content in files.items():
        data = content.encode("latin-1")
        try:
            if name.lower().endswith(".lean"):
                offered.append(candidates.from_file(name, data))
            else:
                found = candidates.parse_candidates(decode(data, name, MAX_FILE), name)
                offered += found or [Refusal(name, "it holds no goal")]
        except WorkError as error:
            offered.append(Refusal(name, str(error)))
    return offered
