"""One turn of a job: from being claimed until it ends, waits or goes back in the queue."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from swarmd.arms.maintain.intake import Intake, rules_of
from swarmd.arms.parts import Work
from swarmd.config import MaintainSettings
from swarmd.errors import WorkError
from swarmd.git.branches import Branches
from swarmd.jobs.file import Job
from swarmd.jobs.progress import LIVE, JobState, Progress
from swarmd.jobs.record import Record
from swarmd.jobs.routing import Filed
from swarmd.jobs.text import inline
from swarmd.publish.job_branches import Pusher
from swarmd.runtime.secrets import redact
from swarmd.store import items, jobs
from swarmd.store.database import Transaction
from swarmd.store.jobs import Entry
from swarmd.store.leases import Lease


class GiveUp(WorkError):
    """Another attempt would change nothing."""


@dataclass(frozen=True)
class Next:
    state: JobState
    reason: str
    wait: float = 0
    amend: Callable[[Record], Record] | None = None
    is_news: bool = False  # the item's comment shows the reason
    then: Callable[[Transaction], object] | None = None
    yields_to_news: bool = False  # a command that came while it was being decided calls for another look


class Turn:
    def __init__(self, intake: Intake, entry: Entry, lease: Lease, branches: Branches, work: Work | None) -> None:
        self.intake, self.publisher, self.parts = intake, intake.publisher, intake.parts
        self.entry, self.job, self.progress = entry, entry.job, entry.progress
        self.lease, self.branches, self.work = lease, branches, work
        self.pusher = Pusher(self.parts.door, self.parts.forge, lease)

    @property
    def rules(self) -> MaintainSettings:
        return rules_of(self.parts)

    @property
    def number(self) -> int:
        assert self.job.item
        return self.job.item

    def stage(self, doing: str, seconds: float = 0) -> None:
        if self.work:
            self.work.enter(doing, seconds)
            self.parts.announce()

    def note(self, **changes: Any) -> None:
        """Stored with the next `save`, or at the end of the turn."""
        self.progress = replace(self.progress, **changes)

    async def save(self, **changes: Any) -> None:
        self.note(**changes)
        await self.parts.store.run(jobs.save, self.lease, self.progress)

    def following(self, job: Job, head: str) -> Callable[[Transaction], object]:
        return lambda tx: self.intake.admit(tx, [Filed(job, head=head, is_sequel=True)])

    def conclude(self, tx: Transaction, step: Next, attempts: int, outages: int) -> Next:
        if step.yields_to_news and jobs.is_woken(tx, self.lease):
            step = Next(JobState.ACTING, self.entry.reason)
        job, reason = self.job, redact(step.reason)[:2000].replace("\0", "")
        progress = self.progress if step.state in LIVE else Progress(log=self.progress.log)
        values = {"state": step.state, "reason": reason, "not_before": tx.now + step.wait, "fence": None}
        jobs.save(tx, self.lease, progress, **values, attempts=attempts, outages=outages)
        if job.item and step.amend:
            items.amend(tx, job.item, step.amend)
        if job.item and step.is_news and job.may("comment"):
            items.amend(tx, job.item, lambda record: replace(record, note=f"{inline(reason)}."))
        if step.state not in LIVE:
            jobs.wind_up(tx, job, step.state, reason)
        if step.then:
            step.then(tx)
        return step
