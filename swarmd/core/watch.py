"""The watch arm: polls the origin and the forge, so that the other arms need not."""

from dataclasses import dataclass, field

import anyio

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.core.repo_view import RepoView
from swarmd.errors import Outage
from swarmd.forge.protocol import Forge
from swarmd.gateway.identity import Identity
from swarmd.runtime.clock import Clock
from swarmd.runtime.supervisor import Arm, ArmState, StepResult
from swarmd.store import fleet, leases, runs
from swarmd.store.database import Store, Transaction

FETCH_SECONDS = 3 * 3600


@dataclass(kw_only=True, eq=False)
class WatchArm(Arm):
    name = "watch"

    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    store: Store
    forge: Forge
    identity: Identity
    view: RepoView
    _has_recovered: bool = False
    _recovering: anyio.Lock = field(default_factory=anyio.Lock)

    def __post_init__(self) -> None:
        super().__init__(self.clock, self.notifier.notify_status)

    async def step(self) -> StepResult:
        poll = self.settings.poll_seconds
        self.outage_seconds = (min(poll, 5), min(6 * poll, 300))
        if self.view.snapshot.commit:
            self.promise(FETCH_SECONDS)
        else:
            self.busy(f"fetching {self.settings.current.swarm_url}", FETCH_SECONDS)
        await self.poll()
        reason = f"{self.view.default_branch} is at {self.view.snapshot.commit[:10]}"
        return StepResult(ArmState.IDLE, reason, self.clock.now() + poll * self.forge.quota().slowdown)

    async def poll(self) -> None:
        """Refreshes the view. A failure stops the other arms until a later poll succeeds."""
        try:
            await self._recover_once()
            await self.identity.credit()  # a wrong identity must stop the daemon before anything is spent
            await self.view.refresh()
        except Outage as error:
            self.view.note_poll(error)
            raise
        self.view.note_poll(None)

    async def _recover_once(self) -> None:
        async with self._recovering:
            if not self._has_recovered:
                await self.store.run(_recover)
                self._has_recovered = True


def _recover(tx: Transaction) -> None:
    """Clears what the store has under this agent's name, which is left from its last life."""
    leases.release_own(tx)
    runs.settle_killed(tx)
    fleet.join(tx)  # before any claim, which the fleet's other hosts must know for one of theirs
