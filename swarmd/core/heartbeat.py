"""Renews this host's leases and, in a fleet, its entry in the list of hosts."""

import contextlib
from dataclasses import dataclass

from swarmd.core.health import Health
from swarmd.core.notifier import Notifier
from swarmd.errors import Outage
from swarmd.runtime.clock import Clock
from swarmd.runtime.supervisor import Arm, ArmState, StepResult
from swarmd.store.database import Store
from swarmd.store.leases import LeaseKeeper

BEATS_PER_LEASE = 5


@dataclass(kw_only=True, eq=False)
class Heartbeat(Arm):
    name = "heartbeat"
    is_listed = False

    clock: Clock
    notifier: Notifier
    store: Store
    leases: LeaseKeeper
    health: Health

    def __post_init__(self) -> None:
        super().__init__(self.clock, self.notifier.notify_status)

    async def step(self) -> StepResult:
        with contextlib.suppress(Outage):  # the arms report it, and a backoff here would let the leases run out
            if self.leases.held or self.store.is_shared:
                await self.leases.renew()
            if self.store.is_shared:
                await self.store.run(self.health.tell_fleet)
        next_beat = self.clock.now() + self.store.lease_seconds / BEATS_PER_LEASE
        return StepResult(ArmState.IDLE, "the leases are renewed", next_beat)
