"""The queue and its lanes as plain data, and the merge gate's own word on a pull request."""

from dataclasses import asdict
from typing import Any

from swarmd.arms.maintain import loop
from swarmd.arms.maintain.arm import MaintainArm
from swarmd.errors import ConfigError
from swarmd.jobs.file import Intent
from swarmd.jobs.gate import AskReview, Finish, Halt, Merge, Repair, Wait
from swarmd.jobs.progress import LIVE
from swarmd.status.explain import Explanation
from swarmd.store import items, jobs
from swarmd.store.database import Transaction

STATES = {
    Merge: "ready to merge",
    Wait: "waiting",
    AskReview: "to be reviewed",
    Repair: "to be repaired",
    Finish: "finished",
    Halt: "needs a maintainer",
}


def lanes(tx: Transaction, caps: dict[str, int]) -> dict[str, Any]:
    found = jobs.overview(tx)
    rows = {
        lane: {"cap": cap, "running": found.running[lane], "queued": found.queued[lane]} for lane, cap in caps.items()
    }
    return {"lanes": rows, "waiting": jobs.listing(tx, 20, state="waiting")}


def show(tx: Transaction, job_id: int) -> dict[str, Any]:
    if not (entry := jobs.get(tx, job_id)):
        raise ConfigError(f"there is no job {job_id}")
    job, review = entry.job, entry.job.item and items.record(tx, entry.job.item).review
    return jobs.listing(tx, 1, id=job_id)[0] | {
        "mode": job.mode,
        "may": sorted(filter(job.may, job.actions)),
        "candidates": job.candidates,
        "instructions": job.instructions,
        "log": entry.progress.log,
        "review": asdict(review) if review else None,
    }


def cancel(tx: Transaction, job_id: int) -> None:
    tx.lock(items.LOCK)
    if not (entry := jobs.get(tx, job_id)) or entry.state not in LIVE:
        raise ConfigError(f"job {job_id} is {entry.state} already" if entry else f"there is no job {job_id}")
    jobs.cancel(tx, entry, "the operator cancelled it")


async def explain_item(arm: MaintainArm, number: int) -> Explanation | None:
    """None for an item that no job has been about."""
    subject, store = f"#{number}", arm.parts.store
    for entry in await store.run(jobs.live, subject):
        if entry.job.intent is Intent.AUTOMERGE:
            decision, *_ = await loop.decide(arm.intake, await arm.branches(), entry.job, only_looks=True)
            if held := await arm.standstill(spends=isinstance(decision, AskReview | Repair)):
                return Explanation(
                    subject, STATES[type(decision)], f"{decision.reason}; {held.reason}", "the end of that"
                )
            release = decision.release if isinstance(decision, Wait) else ""
            return Explanation(subject, STATES[type(decision)], decision.reason, release)
    for row in await store.run(jobs.listing, 1, subject=subject):
        return Explanation(
            subject, row["state"], f"job {row['id']} ({row['intent']}): {row['reason'] or 'it is in line'}"
        )
    return None
