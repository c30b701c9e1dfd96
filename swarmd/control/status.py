"""`swarmd status`. It decides nothing: the reasons are the arms' own."""

from dataclasses import asdict, dataclass
from typing import cast

from swarmd.config import LiveSettings
from swarmd.control.reports import Condition, FleetHost, ForgeQuota, StatusReport, StoredStatus, unreadable_files
from swarmd.core.health import Health
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import WorkerPool
from swarmd.errors import Outage
from swarmd.forge.protocol import Forge
from swarmd.landing import outbox
from swarmd.maintenance import job_queue, lanes
from swarmd.maintenance.states import JobState
from swarmd.providers.registry import Providers
from swarmd.providers.runner import Runner
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.secrets import redact
from swarmd.runtime.supervisor import Supervisor
from swarmd.store import runs
from swarmd.store.database import Store, Transaction
from swarmd.store.fleet import hosts

SHOWN = 20


@dataclass(frozen=True, kw_only=True)
class StatusReporter:
    settings: LiveSettings
    clock: Clock
    supervisor: Supervisor
    health: Health
    store: Store
    view: RepoView
    forge: Forge
    workers: WorkerPool
    providers: Providers
    runner: Runner

    async def status(self, fleet: bool = False) -> StatusReport:
        """The whole status. It comes within a second or so, also while the store hangs."""
        report = self._in_memory()
        try:
            stored = await self.store.peek(self._stored)
            report = {**report, **stored}
        except Outage as error:
            report["store_error"] = str(error)
        if fleet:
            report["hosts"] = await self.store.peek(self._hosts)
        report["exit"] = 0 if report["healthy"] else 1
        return report

    def _in_memory(self) -> StatusReport:
        settings, snapshot, now = self.settings.current, self.view.snapshot, self.clock.now()
        return {
            "healthy": self.supervisor.is_healthy,
            "agent": self.store.owner,
            "now": now,
            "arms": {
                name: {"state": each.state.value, "reason": redact(each.reason), "until": each.until}
                for name, each in self.supervisor.conditions().items()
            },
            "commit": snapshot.commit,
            "pool": snapshot.counts if snapshot.commit and not settings.only_maintains else {},
            "invalid": unreadable_files(snapshot)[:SHOWN],
            "workers": settings.worker_budget,
            "running": [
                {"lane": work.lane, "subject": work.subject, "stage": work.stage, "seconds": round(now - work.started)}
                for work in self.workers.running
            ],
            "forge": cast(ForgeQuota, asdict(self.forge.quota())) if settings.forge else None,
        }

    def _stored(self, tx: Transaction) -> StoredStatus:
        caps, spent = self.settings.current.budget, runs.spent_today(tx)
        blocked = self.runner.blocked_providers(tx)
        stored: StoredStatus = {
            "providers": {name: _provider_condition(blocked.get(name)) for name in self.providers.by_name},
            "spend": {
                "usd": {"used": round(spent.usd, 4), "cap": caps.day_usd},
                "tokens": {"used": spent.tokens, "cap": caps.day_tokens},
                "runs": {"used": spent.runs, "cap": caps.day_runs},
            },
            "unpublished": [
                {
                    "kind": each.kind,
                    "subject": each.subject,
                    "pull": each.pull_number,
                    "reason": redact(each.whereabouts),
                }
                for each in outbox.entries(tx)
            ],
        }
        if "maintain" in self.supervisor.arms:
            queue = job_queue.overview(tx)
            stored["lanes"] = {
                lane: {"cap": cap, "running": queue.running[lane], "queued": queue.queued[lane]}
                for lane, cap in lanes.caps_of(self.settings.current).items()
            }
            stored["waiting"] = job_queue.listing(tx, SHOWN, state=JobState.WAITING)
        return stored

    def _hosts(self, tx: Transaction) -> list[FleetHost]:
        self.health.tell_fleet(tx)
        return [
            {"agent": agent, "state": host.state, "doing": host.doing, "silent_seconds": round(tx.now - host.seen_at)}
            for agent, host in hosts(tx).items()
        ]


def _provider_condition(blocked: Blocked | None) -> Condition:
    if blocked:
        return {"state": "paused", "reason": blocked.reason, "until": blocked.until}
    return {"state": "ready", "reason": "", "until": None}
