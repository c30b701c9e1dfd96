"""The job queue. One lock serialises every change to it and to the items' records, across hosts."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.jobs.file import Intent, Job
from swarmd.jobs.progress import LIVE, JobState, Progress
from swarmd.jobs.record import Record
from swarmd.jobs.routing import Trigger, item_of, route
from swarmd.jobs.text import inline
from swarmd.policy import lanes
from swarmd.runtime.clock import DAY
from swarmd.store import items, leases, tables
from swarmd.store.database import Transaction
from swarmd.store.items import LOCK
from swarmd.store.leases import Lease, LeaseLost
from swarmd.store.notes import spend_forgiven
from swarmd.store.tables import jobs

KEEP_JOBS = 30 * DAY
JOB, PROGRESS = TypeAdapter(Job), TypeAdapter(Progress)


@dataclass(frozen=True)
class Entry:
    id: int
    job: Job
    state: JobState
    reason: str
    progress: Progress
    attempts: int
    outages: int
    interruptions: int
    not_before: float


@dataclass(frozen=True)
class Overview:
    running: Counter[str]  # by lane, like `queued`
    queued: Counter[str]
    states: Counter[str]  # of the jobs that nobody holds
    due: dict[str, float]  # by state, in seconds from now, since the store has its own clock
    outage: str | None


def _entry(row: Any) -> Entry:
    job, progress = JOB.validate_python(row.spec), PROGRESS.validate_python(row.progress)
    counts = row.attempts, row.outages, row.interruptions
    return Entry(row.id, job, JobState(row.state), row.reason, progress, *counts, row.not_before)


def _is_held(tx: Transaction) -> sa.ColumnElement[bool]:
    return sa.exists().where(tables.leases.c.fence == jobs.c.fence, tables.leases.c.expires_at > tx.now)


def admit(tx: Transaction, trigger: Trigger, repo: str, prefix: str) -> int | None:
    """Routes it, and gives the id of the job that will serve it."""
    tx.lock(LOCK)
    number = item_of(trigger)
    routed = route(trigger, items.record(tx, number) if number else Record(), repo, prefix)
    if number:
        if routed.stops:
            for entry in live(tx, f"#{number}"):
                _end(tx, entry.id, JobState.CANCELLED, "a maintainer stopped it")
        items.amend(tx, number, lambda _: routed.record)
        wake(tx, number)
    if routed.renews_budget:
        spend_forgiven.put(tx, routed.job.subject if routed.job else f"#{number}", tx.now)
    return enqueue(tx, routed.job, is_background=not routed.is_asked_for) if routed.job else None


def enqueue(tx: Transaction, job: Job, is_background: bool = False) -> int:
    """A live job of the same intent, mode and subject takes the newer terms in its place."""
    tx.lock(LOCK)
    tx.announce()
    rank = tx.now + is_background * lanes.BACKGROUND_DELAY
    same = sa.select(jobs, _is_held(tx).label("is_held")).where(jobs.c.subject == job.subject, jobs.c.state.in_(LIVE))
    for row in tx.execute(same.where(jobs.c.intent == job.intent)).all():
        old = _entry(row).job
        if old.mode != job.mode and "plan" in (old.mode, job.mode):
            continue
        if is_background and job.intent is Intent.REVIEW:
            return int(row.id)  # should that verdict be out of date, the publisher asks again
        if row.is_held and job.intent is Intent.REVIEW:  # that one has read the item already
            continue
        if job.intent is not Intent.AUTOMERGE and (row.is_held or row.progress.get("change")) and old != job:
            continue  # its work was done on the older terms
        terms = JOB.dump_python(replace(job, co_authors=job.co_authors or old.co_authors), mode="json")
        fresh = {"spec": terms, "rank": min(rank, row.rank), "attempts": 0, "not_before": 0}
        tx.execute(sa.update(jobs).where(jobs.c.id == row.id).values(fresh))
        return int(row.id)
    state = JobState.ACTING if job.intent is Intent.AUTOMERGE else JobState.QUEUED
    names = {"subject": job.subject, "intent": job.intent, "lane": lanes.lane_of(job.intent), "state": state}
    zeros = dict.fromkeys(("not_before", "attempts", "outages", "interruptions"), 0)
    times = {"rank": rank, "created_at": tx.now, "updated_at": tx.now}
    new = sa.insert(jobs).values(
        **names, **zeros, **times, spec=JOB.dump_python(job, mode="json"), progress={}, reason="", is_woken=False
    )
    return int(tx.execute(new.returning(jobs.c.id)).scalar_one())


def wake(tx: Transaction, *numbers: int) -> None:
    """Their waiting jobs look again at once, as does one that is only now deciding to wait."""
    tx.lock(LOCK)
    about = jobs.c.subject.in_([f"#{number}" for number in numbers])
    tx.execute(sa.update(jobs).where(about, jobs.c.state.in_(LIVE)).values(is_woken=True))


def claim(
    tx: Transaction, caps: Mapping[str, int] | None, busy: Collection[str], only: Collection[str] | None = None
) -> tuple[Entry, Lease] | None:
    """The next job for a worker, or without `caps` the next that needs none. `busy` subjects are passed over."""
    tx.lock(LOCK)
    taken = [*leases.holders(tx, "job/"), *busy]
    first = sa.select(jobs).where(jobs.c.subject.not_in(taken)).limit(1)
    if only is not None:
        first = first.where(jobs.c.subject.in_(only))
    is_due = jobs.c.not_before <= tx.now
    if caps is None:
        is_woken = sa.and_(jobs.c.state == JobState.WAITING, jobs.c.is_woken, jobs.c.outages == 0)
        first = first.where(jobs.c.state.in_([JobState.ACTING, JobState.WAITING]), is_due | is_woken)
        row = tx.execute(first.order_by(jobs.c.updated_at)).first()
    else:
        first = first.where(jobs.c.state == JobState.QUEUED, is_due).order_by(jobs.c.rank)
        heads = {lane: head for lane in caps if (head := tx.execute(first.where(jobs.c.lane == lane)).first())}
        lane = lanes.next_lane({lane: head.rank for lane, head in heads.items()}, _running(tx), caps)
        row = heads[lane] if lane else None
    if row is None or not (lease := leases.acquire(tx, f"job/{row.subject}")):
        return None
    interruptions = row.interruptions + 1 if row.fence is not None else 0  # its last holder never let go
    taking = {"fence": lease.fence, "is_woken": False, "interruptions": interruptions}
    tx.execute(sa.update(jobs).where(jobs.c.id == row.id).values(taking))
    return replace(_entry(row), interruptions=interruptions), lease


def save(tx: Transaction, /, lease: Lease, progress: Progress, **values: object) -> None:
    """Only the holder of the job's lease can."""
    tx.lock(LOCK)
    values |= {"progress": PROGRESS.dump_python(progress, mode="json"), "updated_at": tx.now}
    leases.require(tx, lease)
    if not tx.execute(sa.update(jobs).where(jobs.c.fence == lease.fence).values(values)).rowcount:
        raise LeaseLost(f"{lease.name} was cancelled")


def is_woken(tx: Transaction, lease: Lease) -> bool:
    tx.lock(LOCK)
    return bool(tx.execute(sa.select(jobs.c.is_woken).where(jobs.c.fence == lease.fence)).scalar())


def let_go(tx: Transaction, lease: Lease) -> None:
    tx.lock(LOCK)
    tx.execute(sa.update(jobs).where(jobs.c.fence == lease.fence).values(fence=None))


def standing(tx: Transaction, fences: list[int]) -> set[int]:
    held = sa.select(tables.leases.c.fence).where(tables.leases.c.fence.in_(fences))
    return set(tx.execute(held).scalars())


def cancel(tx: Transaction, entry: Entry, reason: str) -> None:
    tx.lock(LOCK)
    _end(tx, entry.id, JobState.CANCELLED, reason)
    wind_up(tx, entry.job, JobState.CANCELLED, reason)


def wind_up(tx: Transaction, job: Job, state: JobState, reason: str) -> None:
    """Notes on its item that a job has ended. A loop cannot go on without its review, so it ends too."""
    if not job.item or job.mode == "plan" or (job.intent is Intent.REVIEW and state is JobState.DONE):
        return
    loop = job if job.intent is Intent.AUTOMERGE else None
    for other in live(tx, job.subject):
        if (job.intent, other.job.intent) == (Intent.REVIEW, Intent.AUTOMERGE):
            loop = other.job
            _end(tx, other.id, state, f"its review ended: {reason}")

    def ended(old: Record) -> Record:
        new = old.out_of_loop(halted=state is JobState.FAILED, may_label=loop.may("label")) if loop else old
        return replace(new, note=f"{state.capitalize()}: {inline(reason)}.") if job.may("comment") else new

    items.amend(tx, job.item, ended)


def _end(tx: Transaction, job_id: int, state: JobState, reason: str) -> None:
    """Takes the lease from under whoever is running it, so that the door refuses their next write."""
    tx.announce()
    this = jobs.c.id == job_id
    tx.execute(sa.delete(tables.leases).where(tables.leases.c.fence.in_(sa.select(jobs.c.fence).where(this))))
    tx.execute(sa.update(jobs).where(this).values(state=state, reason=reason, fence=None, updated_at=tx.now))


def get(tx: Transaction, job_id: int) -> Entry | None:
    row = tx.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()
    return _entry(row) if row else None


def live(tx: Transaction, subject: str) -> list[Entry]:
    return [*map(_entry, tx.execute(sa.select(jobs).where(jobs.c.subject == subject, jobs.c.state.in_(LIVE))))]


def listing(tx: Transaction, /, limit: int, **wanted: object) -> list[dict[str, Any]]:
    """Live jobs first, then the latest to end."""
    state = sa.case((_is_held(tx) & (jobs.c.state == JobState.QUEUED), "running"), else_=jobs.c.state).label("state")
    columns = jobs.c["id", "subject", "intent", "lane", "reason", "attempts", "not_before", "created_at"]
    query = sa.select(*columns, state).where(*(jobs.c[name] == value for name, value in wanted.items()))
    rows = tx.execute(
        query.order_by(jobs.c.state.not_in(LIVE), jobs.c.updated_at.desc(), jobs.c.id.desc()).limit(limit)
    )
    return [dict(row) for row in rows.mappings()]


def _running(tx: Transaction) -> Counter[str]:
    held = sa.select(jobs.c.lane, jobs.c.state).join(tables.leases, tables.leases.c.fence == jobs.c.fence)
    return Counter(
        lane for lane, state in tx.execute(held.where(tables.leases.c.expires_at > tx.now)) if state == "queued"
    )


def overview(tx: Transaction) -> Overview:
    unheld = (jobs.c.state.in_(LIVE), jobs.c.fence.is_(None) | ~_is_held(tx))
    trouble = sa.func.max(sa.case((jobs.c.outages > 0, jobs.c.subject + ": " + jobs.c.reason)))
    summary = sa.select(jobs.c.state, jobs.c.lane, sa.func.count(), sa.func.min(jobs.c.not_before), trouble)
    found = Overview(_running(tx), Counter(), Counter(), {}, None)
    for state, lane, count, due, outage in tx.execute(summary.where(*unheld).group_by(jobs.c.state, jobs.c.lane)):
        found.states[state] += count
        found.queued[lane] += count if state == JobState.QUEUED else 0
        found.due[state] = min(due - tx.now, found.due.get(state, math.inf))
        found = replace(found, outage=found.outage or outage)
    return found


def prune(tx: Transaction) -> None:
    tx.execute(sa.delete(jobs).where(jobs.c.state.not_in(LIVE), jobs.c.updated_at < tx.now - KEEP_JOBS))
