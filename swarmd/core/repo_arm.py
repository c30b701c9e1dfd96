"""The base of the four arms that act on the repository: prove, source, dispatch and maintain."""

from dataclasses import dataclass

from swarmd.config import LiveSettings
from swarmd.core.notifier import Notifier
from swarmd.core.preconditions import Preconditions
from swarmd.core.workers import Work, WorkerPool
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.supervisor import Arm


@dataclass(kw_only=True, eq=False)
class RepoArm(Arm):
    """It is woken when facts change, and stands still while it is paused or main is unknown."""

    settings: LiveSettings
    clock: Clock
    notifier: Notifier
    workers: WorkerPool
    preconditions: Preconditions

    def __post_init__(self) -> None:
        super().__init__(self.clock, self.notifier.notify_status)
        self.notifier.subscribe(self.wake)
        poll = self.settings.poll_seconds
        self.outage_seconds = (min(poll, 5), min(30 * poll, 300))

    @property
    def working(self) -> dict[str, Work]:
        """Its running work, by subject."""
        return self.workers.of_arm(self.name)

    @property
    def can_push(self) -> bool:
        return self.preconditions.knows_main and not self.outage()

    async def blocked_reason(self, spends: bool = True) -> Blocked | None:
        """Why the arm may not act now, if so. Without `spends` it would only finish what is paid for."""
        return await self.preconditions.check(self.name, spends) or self.outage()

    def overdue(self) -> str | None:
        hung = (f"{work.subject} has hung at: {work.stage}" for work in self.working.values() if work.has_hung)
        return super().overdue() or next(hung, None)
