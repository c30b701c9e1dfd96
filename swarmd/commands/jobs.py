"""`swarmd job add`, `list`, `show` and `cancel`."""

from dataclasses import asdict

from swarmd.arms.maintain.intake import rules_of
from swarmd.daemon import Daemon
from swarmd.errors import ConfigError
from swarmd.jobs.progress import LIVE
from swarmd.runtime.reports import Report
from swarmd.store import items, jobs
from swarmd.store.database import Transaction


async def job_add(daemon: Daemon, name: str, content: str) -> Report:
    """`content` has the file's bytes as Latin-1."""
    rules_of(daemon.parts)  # refuses where maintenance is off
    assert daemon.maintainer
    job, ids = await daemon.maintainer.intake.file(content.encode("latin-1"), name)
    may = ", ".join(job.allowed) or "write nothing"
    message = f"Queued job {', '.join(map(str, ids))} ({job.intent}), which may {may}."
    return daemon.obeyed("job.added", message) | {"jobs": ids}


async def job_list(daemon: Daemon, limit: int) -> Report:
    return {"jobs": await daemon.parts.store.run(jobs.listing, limit)}


async def job_show(daemon: Daemon, job: int) -> Report:
    def show(tx: Transaction) -> Report:
        entry = _entry(tx, job)
        review = entry.job.item and items.record(tx, entry.job.item).review
        return jobs.listing(tx, 1, id=job)[0] | {
            "mode": entry.job.mode,
            "may": entry.job.allowed,
            "candidates": entry.job.candidates,
            "instructions": entry.job.instructions,
            "log": entry.progress.log,
            "review": asdict(review) if review else None,
        }

    return await daemon.parts.store.run(show)


async def job_cancel(daemon: Daemon, job: int) -> Report:
    def cancel(tx: Transaction) -> None:
        tx.lock(items.LOCK)
        if (entry := _entry(tx, job)).state not in LIVE:
            raise ConfigError(f"job {job} is {entry.state} already")
        jobs.cancel(tx, entry, "the operator cancelled it")

    await daemon.parts.store.run(cancel)
    return daemon.obeyed("job.cancelled", f"Cancelled job {job}.")


def _entry(tx: Transaction, job_id: int) -> jobs.Entry:
    if not (entry := jobs.get(tx, job_id)):
        raise ConfigError(f"there is no job {job_id}")
    return entry
