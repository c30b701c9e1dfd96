"""The job queue's rows. One lock serialises every change to them and to the items' records, across hosts."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict, cast

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.maintenance import lanes
from swarmd.maintenance.item_records import LOCK
from swarmd.maintenance.job import Intent, Job, item_subject
from swarmd.maintenance.progress import JobProgress, Since
from swarmd.maintenance.states import LIVE, JobEntry, JobState, StepEnd, first_state
from swarmd.runtime.clock import DAY
from swarmd.store import leases, tables
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease, LeaseLost
from swarmd.store.tables import jobs

KEEP_JOBS = 30 * DAY
TERMS, PROGRESS = TypeAdapter(Job), TypeAdapter(JobProgress)


class JobRow(TypedDict):
    id: int
    subject: str
    intent: str
    lane: str
    state: str  # a `JobState`, or "running"
    reason: str
    attempts: int
    not_before: float
    created_at: float


@dataclass(frozen=True)
class QueueOverview:
    running: Counter[str]  # by lane
    queued: Counter[str]  # by lane
    states: Counter[str]  # of the live jobs that nobody holds
    due_in: dict[str, float]  # by state, in seconds, since the store has its own clock
    outage: str | None  # one that a job is waiting out


def enqueue(tx: Transaction, job: Job, is_background: bool = False) -> int:
    """Adds a job and returns its id. Where a live job can serve the request instead, that one takes the newer terms."""
    tx.lock(LOCK)
    tx.announce()
    rank = tx.now + (lanes.BACKGROUND_DELAY if is_background else 0)
    alike = (jobs.c.subject == job.subject, jobs.c.intent == job.intent, jobs.c.state.in_(LIVE))
    for row in tx.execute(sa.select(jobs, _is_held(tx).label("is_held")).where(*alike)).all():
        old = _entry(row)
        if old.job.only_plans != job.only_plans:
            continue
        if is_background and job.intent is Intent.REVIEW:
            return old.id  # should its verdict turn out to be out of date, another is asked for then
        if _can_take_new_terms(old, job, row.is_held):
            terms = _as_json(
                replace(job, replaces=job.replaces or old.job.replaces, co_authors=job.co_authors or old.job.co_authors)
            )
            _update(tx, old.id, spec=terms, rank=min(rank, row.rank), attempts=0, not_before=0)
            return old.id
    new = sa.insert(jobs).values(
        subject=job.subject,
        intent=job.intent,
        lane=lanes.lane_of(job.intent),
        state=first_state(job),
        reason="",
        spec=_as_json(job),
        progress=PROGRESS.dump_python(_inheritance(tx, job), mode="json"),
        rank=rank,
        not_before=0,
        is_woken=False,
        attempts=0,
        outages=0,
        interruptions=0,
        created_at=tx.now,
        updated_at=tx.now,
    )
    return int(tx.execute(new.returning(jobs.c.id)).scalar_one())


def _inheritance(tx: Transaction, job: Job) -> JobProgress:
    """The progress with which a job starts: none, unless the same job has just failed with a change left over."""
    if job.intent is Intent.REVIEW:
        return JobProgress()
    alike = sa.select(jobs).where(jobs.c.subject == job.subject, jobs.c.intent == job.intent)
    row = tx.execute(alike.order_by(jobs.c.id.desc()).limit(1)).first()
    last = _entry(row) if row else None
    if not (last and last.state is JobState.FAILED and last.job == job and last.progress.change):
        return JobProgress()
    return replace(last.progress, denials=0, waiting=Since(last.progress.waiting.what, tx.now))


def _can_take_new_terms(old: JobEntry, new: Job, is_held: bool) -> bool:
    if new.intent is Intent.AUTOMERGE:  # it reads its terms afresh at each step
        return True
    if new.intent is Intent.REVIEW:
        return not is_held  # else it has read the item already
    has_begun = is_held or old.progress.change is not None
    return not has_begun or old.job == new


def wake(tx: Transaction, *numbers: int) -> None:
    """Has the waiting jobs of these items look again at once, and also one that is only now deciding to wait."""
    tx.lock(LOCK)
    about = jobs.c.subject.in_([item_subject(number) for number in numbers])
    tx.execute(sa.update(jobs).where(about, jobs.c.state.in_(LIVE)).values(is_woken=True))


def take_for_code(tx: Transaction, busy: Collection[str]) -> tuple[JobEntry, Lease] | None:
    """Takes the next job whose step needs no worker. Jobs on the `busy` subjects are passed over."""
    tx.lock(LOCK)
    is_woken = sa.and_(jobs.c.state == JobState.WAITING, jobs.c.is_woken, jobs.c.outages == 0)
    is_due = (jobs.c.not_before <= tx.now) | is_woken
    query = _first_free(tx, busy).where(jobs.c.state.in_([JobState.ACTING, JobState.WAITING]), is_due)
    row = tx.execute(query.order_by(jobs.c.updated_at)).first()
    return _take(tx, row) if row else None


def take_for_worker(
    tx: Transaction, caps: Mapping[str, int], busy: Collection[str], only: Collection[str] | None = None
) -> tuple[JobEntry, Lease] | None:
    """Takes the next queued job, from a lane with room under `caps`, and on one of the subjects in `only` if given."""
    tx.lock(LOCK)
    query = _first_free(tx, busy).where(jobs.c.state == JobState.QUEUED, jobs.c.not_before <= tx.now)
    if only is not None:
        query = query.where(jobs.c.subject.in_(only))
    firsts = {lane: tx.execute(query.where(jobs.c.lane == lane).order_by(jobs.c.rank)).first() for lane in caps}
    ranks = {lane: row.rank for lane, row in firsts.items() if row}
    lane = lanes.next_lane(ranks, _running(tx), caps)
    return _take(tx, firsts[lane]) if lane else None


def _first_free(tx: Transaction, busy: Collection[str]) -> sa.Select[Any]:
    taken = [*leases.holders(tx, "job/"), *busy]
    return sa.select(jobs).where(jobs.c.subject.not_in(taken)).limit(1)


def _take(tx: Transaction, row: Any) -> tuple[JobEntry, Lease] | None:
    lease = leases.acquire(tx, f"job/{row.subject}")
    if lease is None:
        return None
    was_interrupted = row.fence is not None  # its last holder never let go
    interruptions = row.interruptions + 1 if was_interrupted else 0
    _update(tx, row.id, fence=lease.fence, is_woken=False, interruptions=interruptions)
    return replace(_entry(row), interruptions=interruptions), lease


def save_progress(tx: Transaction, lease: Lease, progress: JobProgress) -> None:
    """Stores how far the job under this lease has come. Raises `LeaseLost` where it has been cancelled."""
    _update_held(tx, lease, progress=PROGRESS.dump_python(progress, mode="json"))


def end_step(tx: Transaction, lease: Lease, progress: JobProgress, end: StepEnd) -> None:
    """Stores the job's new state, and lets go of it. Raises `LeaseLost` where it has been cancelled."""
    _update_held(
        tx,
        lease,
        progress=PROGRESS.dump_python(progress, mode="json"),
        state=end.transition.state,
        reason=end.transition.reason,
        not_before=tx.now + end.transition.wait,
        attempts=end.attempts,
        outages=end.outages,
        fence=None,
    )


def is_woken(tx: Transaction, lease: Lease) -> bool:
    tx.lock(LOCK)
    return bool(tx.execute(sa.select(jobs.c.is_woken).where(jobs.c.fence == lease.fence)).scalar())


def let_go(tx: Transaction, lease: Lease) -> None:
    """Says that the job's holder has stopped of its own accord, which is no interruption."""
    tx.lock(LOCK)
    tx.execute(sa.update(jobs).where(jobs.c.fence == lease.fence).values(fence=None))


def end(tx: Transaction, job_id: int, state: JobState, reason: str) -> None:
    """Ends a job from outside. Whoever is running it loses the lease, so the gateway refuses their next write."""
    tx.lock(LOCK)
    tx.announce()
    its_fence = sa.select(jobs.c.fence).where(jobs.c.id == job_id)
    tx.execute(sa.delete(tables.leases).where(tables.leases.c.fence.in_(its_fence)))
    _update(tx, job_id, state=state, reason=reason, fence=None, updated_at=tx.now)


def get(tx: Transaction, job_id: int) -> JobEntry | None:
    row = tx.execute(sa.select(jobs).where(jobs.c.id == job_id)).first()
    return _entry(row) if row else None


def live(tx: Transaction, subject: str) -> list[JobEntry]:
    rows = tx.execute(sa.select(jobs).where(jobs.c.subject == subject, jobs.c.state.in_(LIVE)))
    return [_entry(row) for row in rows]


def listing(
    tx: Transaction, limit: int, *, job_id: int | None = None, subject: str | None = None, state: JobState | None = None
) -> list[JobRow]:
    """The jobs that match: the live ones first, then the latest to end."""
    is_running = _is_held(tx) & (jobs.c.state == JobState.QUEUED)
    shown_state = sa.case((is_running, "running"), else_=jobs.c.state).label("state")
    columns = jobs.c["id", "subject", "intent", "lane", "reason", "attempts", "not_before", "created_at"]
    query = sa.select(*columns, shown_state)
    for column, wanted in ((jobs.c.id, job_id), (jobs.c.subject, subject), (jobs.c.state, state)):
        if wanted is not None:
            query = query.where(column == wanted)
    query = query.order_by(jobs.c.state.not_in(LIVE), jobs.c.updated_at.desc(), jobs.c.id.desc()).limit(limit)
    return [cast(JobRow, dict(row)) for row in tx.execute(query).mappings()]


def overview(tx: Transaction) -> QueueOverview:
    unheld = (jobs.c.state.in_(LIVE), jobs.c.fence.is_(None) | ~_is_held(tx))
    trouble = sa.func.max(sa.case((jobs.c.outages > 0, jobs.c.subject + ": " + jobs.c.reason)))
    summary = sa.select(jobs.c.state, jobs.c.lane, sa.func.count(), sa.func.min(jobs.c.not_before), trouble)
    found = QueueOverview(_running(tx), Counter(), Counter(), {}, None)
    for state, lane, count, due, outage in tx.execute(summary.where(*unheld).group_by(jobs.c.state, jobs.c.lane)):
        found.states[state] += count
        if state == JobState.QUEUED:
            found.queued[lane] += count
        found.due_in[state] = min(due - tx.now, found.due_in.get(state, math.inf))
        found = replace(found, outage=found.outage or outage)
    return found


def prune(tx: Transaction) -> None:
    tx.execute(sa.delete(jobs).where(jobs.c.state.not_in(LIVE), jobs.c.updated_at < tx.now - KEEP_JOBS))


def _entry(row: Any) -> JobEntry:
    job, progress = TERMS.validate_python(row.spec), PROGRESS.validate_python(row.progress)
    return JobEntry(
        row.id, job, JobState(row.state), row.reason, progress, row.attempts, row.outages, row.interruptions
    )


def _as_json(job: Job) -> object:
    return TERMS.dump_python(job, mode="json")


def _is_held(tx: Transaction) -> sa.ColumnElement[bool]:
    return sa.exists().where(tables.leases.c.fence == jobs.c.fence, tables.leases.c.expires_at > tx.now)


def _running(tx: Transaction) -> Counter[str]:
    """How many jobs hold a worker, by lane."""
    held = sa.select(jobs.c.lane, jobs.c.state).join(tables.leases, tables.leases.c.fence == jobs.c.fence)
    rows = tx.execute(held.where(tables.leases.c.expires_at > tx.now))
    return Counter(lane for lane, state in rows if state == JobState.QUEUED)


def _update(tx: Transaction, job_id: int, **columns: object) -> None:
    tx.execute(sa.update(jobs).where(jobs.c.id == job_id).values(columns))


def _update_held(tx: Transaction, lease: Lease, **columns: object) -> None:
    tx.lock(LOCK)
    leases.require(tx, lease)
    updated = tx.execute(sa.update(jobs).where(jobs.c.fence == lease.fence).values(updated_at=tx.now, **columns))
    if not updated.rowcount:
        raise LeaseLost(f"{lease.name} was cancelled")
