"""What a handler has in hand during one step of one job."""

from swarmd.core.workers import Work
from swarmd.maintenance import job_queue
from swarmd.maintenance.job import Job
from swarmd.maintenance.progress import JobProgress
from swarmd.maintenance.states import JobEntry
from swarmd.store.database import Store
from swarmd.store.leases import Lease


class JobContext:
    def __init__(self, entry: JobEntry, lease: Lease, work: Work | None, store: Store) -> None:
        """`work` is None for a step that has no worker."""
        self.entry = entry
        self.lease = lease
        self.progress = entry.progress
        self._work = work
        self._store = store

    @property
    def job(self) -> Job:
        return self.entry.job

    @property
    def number(self) -> int:
        """The number of the item, for a job that is about one."""
        assert self.job.item
        return self.job.item

    def show_stage(self, doing: str, seconds: float = 0) -> None:
        if self._work:
            self._work.enter(doing, seconds)

    def note(self, progress: JobProgress) -> None:
        """Sets the progress. It is stored with the next `save`, or at the end of the step."""
        self.progress = progress

    async def save(self, progress: JobProgress) -> None:
        """Sets the progress and stores it now, so that a crash does not lose it."""
        self.progress = progress
        await self._store.run(job_queue.save_progress, self.lease, progress)
