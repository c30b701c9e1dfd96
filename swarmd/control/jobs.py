"""`swarmd job add`, `list`, `show` and `cancel`, and `swarmd explain` for an item that a job is about."""

from dataclasses import asdict, dataclass
from typing import cast

from swarmd.config import LiveSettings
from swarmd.config.live import maintenance_is_off
from swarmd.control.commands import Acknowledger
from swarmd.control.explain import explanation
from swarmd.control.reports import ExplainReport, JobAddReport, JobListReport, JobShowReport, MessageReport, ShownReview
from swarmd.errors import ConfigError
from swarmd.maintenance import item_records, job_queue
from swarmd.maintenance.arm import MaintainArm
from swarmd.maintenance.decisions import AskReview, Finish, Halt, Repair, RerunJobs, UpdateBranch, Validate
from swarmd.maintenance.intake import Intake
from swarmd.maintenance.job import Intent, item_subject
from swarmd.maintenance.loop_facts import LoopFactsLoader
from swarmd.maintenance.states import LIVE, JobEntry
from swarmd.maintenance.transactions import JobTransactions
from swarmd.merging.policy import Enqueue, Merge
from swarmd.runtime.blocked import Blocked
from swarmd.store.database import Store, Transaction

DECISIONS = {
    Merge: "ready to merge",
    Enqueue: "ready to merge",
    UpdateBranch: "to be updated",
    Validate: "to be validated",
    RerunJobs: "to be checked again",
    AskReview: "to be reviewed",
    Repair: "to be repaired",
    Finish: "finished",
    Halt: "needs a maintainer",
}


@dataclass(frozen=True, kw_only=True)
class JobCommands:
    settings: LiveSettings
    store: Store
    acknowledge: Acknowledger
    intake: Intake
    transactions: JobTransactions

    async def add(self, name: str, content: str) -> JobAddReport:
        """Queues a job file. `content` has its bytes as Latin-1."""
        if self.settings.current.maintain is None:
            raise maintenance_is_off(self.settings.current)
        job, ids = await self.intake.take_file(content.encode("latin-1"), name)
        may = ", ".join(job.allowed) or "write nothing"
        message = f"Queued job {', '.join(map(str, ids))} ({job.intent}), which may {may}."
        return {"message": self.acknowledge("job.added", message)["message"], "jobs": ids}

    async def list(self, limit: int) -> JobListReport:
        return {"jobs": await self.store.run(job_queue.listing, limit)}

    async def show(self, job: int) -> JobShowReport:
        def read(tx: Transaction) -> JobShowReport:
            entry = _entry(tx, job)
            review = item_records.get(tx, entry.job.item).review if entry.job.item else None
            return {
                **job_queue.listing(tx, 1, job_id=job)[0],
                "mode": entry.job.mode,
                "may": entry.job.allowed,
                "candidates": entry.job.candidates,
                "instructions": entry.job.instructions,
                "log": entry.progress.log,
                "review": cast(ShownReview, asdict(review)) if review else None,
            }

        return await self.store.run(read)

    async def cancel(self, job: int) -> MessageReport:
        def write(tx: Transaction) -> None:
            tx.lock(item_records.LOCK)
            entry = _entry(tx, job)
            if entry.state not in LIVE:
                raise ConfigError(f"job {job} is {entry.state} already")
            self.transactions.cancel(tx, entry, "the operator cancelled it")

        await self.store.run(write)
        return self.acknowledge("job.cancelled", f"Cancelled job {job}.")


@dataclass(frozen=True, kw_only=True)
class ItemExplainer:
    store: Store
    facts: LoopFactsLoader
    arm: MaintainArm

    async def explain(self, number: int) -> ExplainReport | None:
        """None for an item that no job has been about."""
        subject = item_subject(number)
        for entry in await self.store.run(job_queue.live, subject):
            if entry.job.intent is Intent.AUTOMERGE:
                return await self._loop(entry)
        for row in await self.store.run(job_queue.listing, 1, subject=subject):
            reason = f"job {row['id']} ({row['intent']}): {row['reason'] or 'it is in line'}"
            return explanation(subject, row["state"], Blocked(reason))
        return None

    async def _loop(self, entry: JobEntry) -> ExplainReport:
        job = entry.job
        decision, _ = await self.facts.decide(await self.facts.load(job, entry.progress))
        why = decision if isinstance(decision, Blocked) else Blocked(decision.reason)
        if blocked := await self.arm.blocked_reason(spends=isinstance(decision, AskReview | Repair)):
            why = Blocked(f"{decision.reason}; {blocked.reason}")
        return explanation(job.subject, DECISIONS.get(type(decision), "waiting"), why)


def _entry(tx: Transaction, job_id: int) -> JobEntry:
    entry = job_queue.get(tx, job_id)
    if entry is None:
        raise ConfigError(f"there is no job {job_id}")
    return entry
