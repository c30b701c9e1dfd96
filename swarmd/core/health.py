"""Tells systemd and the fleet how the daemon is."""

from dataclasses import dataclass

import anyio

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.runtime import systemd
from swarmd.runtime.secrets import redact
from swarmd.runtime.supervisor import ArmState, Supervisor
from swarmd.store import fleet
from swarmd.store.database import Transaction

MOST_TELLING_FIRST = [ArmState.STUCK, ArmState.BUSY, ArmState.PAUSED, ArmState.WAITING, ArmState.IDLE]


@dataclass(frozen=True)
class Health:
    settings: LiveSettings
    supervisor: Supervisor
    view: RepoView
    notifier: Notifier

    def headline(self) -> str:
        """One line on the pool, and on the arm that has most to say."""
        conditions = self.supervisor.conditions()
        name = min(conditions, key=lambda name: MOST_TELLING_FIRST.index(conditions[name].state))
        condition = conditions[name]
        line = "idle" if condition.state is ArmState.IDLE else f"{name} is {condition.state}: {condition.reason}"
        if self.settings.current.uses_lean:
            counts = self.view.snapshot.counts
            line = f"{counts['open']} open, {counts['proved'] + counts['archived']} proved; {line}"
        return redact(line)[:300]

    def tell_fleet(self, tx: Transaction) -> None:
        fleet.report(tx, "healthy" if self.supervisor.is_healthy else "unhealthy", self.headline())

    async def keep_telling_systemd(self) -> None:
        """Keeps systemd's status line current, and feeds its watchdog for as long as no arm is stuck."""
        watchdog, shown = systemd.watchdog_seconds(), ""
        systemd.notify(READY=1)
        while True:
            line = self.headline()
            if line != shown:
                systemd.notify(STATUS=line)
                shown = line
            if watchdog and self.supervisor.is_healthy:
                systemd.notify(WATCHDOG=1)
            with anyio.move_on_after(watchdog / 4 if watchdog else 60):
                await self.notifier.next_status()
                await anyio.sleep(0.1)  # news comes in bursts
