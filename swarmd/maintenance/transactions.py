"""What changes a job and its item's record together. Each of these is all or nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.maintenance import item_records, job_queue, routing, seen_events
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.job import Intent, Job, item_subject
from swarmd.maintenance.progress import JobProgress
from swarmd.maintenance.routing import Trigger
from swarmd.maintenance.seen_events import EventKey
from swarmd.maintenance.states import JOB, LIVE, JobEntry, JobState, StepEnd, Transition
from swarmd.maintenance.text import inline
from swarmd.runtime.secrets import redact
from swarmd.store.database import Transaction
from swarmd.store.runs import spend_forgiven

MAX_REASON = 2000


@dataclass(frozen=True)
class JobTransactions:
    settings: LiveSettings

    def admit(self, tx: Transaction, triggers: Iterable[Trigger], event: EventKey | None = None) -> list[int]:
        """Routes the triggers, and returns the ids of the jobs that will serve them.

        With `event`, only the first call for that event on any host does anything.
        """
        tx.lock(item_records.LOCK)
        if event and not seen_events.note_seen(tx, event):
            return []
        admitted = [self._admit_one(tx, trigger) for trigger in triggers]
        return [job_id for job_id in admitted if job_id]

    def conclude(self, tx: Transaction, context: JobContext, end: StepEnd) -> Transition:
        """Stores the end of a step with all that follows from it. Returns the transition that was made."""
        job, transition = context.job, end.transition
        if transition.yields_to_news and job_queue.is_woken(tx, context.lease):
            transition = Transition(JobState.ACTING, context.entry.reason)
        JOB.require(context.entry.state, transition.state)
        reason = redact(transition.reason)[:MAX_REASON].replace("\0", "")
        transition = replace(transition, reason=reason)
        progress = context.progress if transition.state in LIVE else JobProgress(log=context.progress.log)
        job_queue.end_step(tx, context.lease, progress, replace(end, transition=transition))
        if job.item and transition.amend:
            item_records.amend(tx, job.item, transition.amend)
        if job.item and transition.is_news and job.may("comment"):
            item_records.amend(tx, job.item, lambda record: replace(record, note=f"{inline(reason)}."))
        if transition.state not in LIVE:
            _note_end_on_item(tx, job, transition.state, reason)
        if transition.review:
            job_queue.enqueue(tx, transition.review)
        if transition.sequel:
            self.admit(tx, [transition.sequel])
        return transition

    def _admit_one(self, tx: Transaction, trigger: Trigger) -> int | None:
        number = routing.item_of(trigger)
        record = item_records.get(tx, number) if number else ItemRecord()
        route = routing.route(trigger, record, self.settings.current.own_repo, self.settings.maintain.prefix)
        if number:
            for entry in job_queue.live(tx, item_subject(number)) if route.stops else ():
                job_queue.end(tx, entry.id, JobState.CANCELLED, "a maintainer stopped it")
            item_records.amend(tx, number, lambda _: route.record)
            job_queue.wake(tx, number)
        if route.renews_budget:
            spend_forgiven.put(tx, route.job.subject if route.job else item_subject(number or 0), tx.now)
        if route.job is None:
            return None
        return job_queue.enqueue(tx, route.job, is_background=not route.is_asked_for)


def cancel_job(tx: Transaction, entry: JobEntry, reason: str) -> None:
    job_queue.end(tx, entry.id, JobState.CANCELLED, reason)
    _note_end_on_item(tx, entry.job, JobState.CANCELLED, reason)


def _note_end_on_item(tx: Transaction, job: Job, state: JobState, reason: str) -> None:
    """Notes on its item that a job has ended. A loop cannot go on without its review, so it ends with a failed one."""
    is_review = job.intent is Intent.REVIEW
    if not job.item or job.only_plans or (is_review and state is JobState.DONE):
        return
    ended_loop = job if job.intent is Intent.AUTOMERGE else None
    for other in job_queue.live(tx, job.subject) if is_review else ():
        if other.job.intent is Intent.AUTOMERGE:
            ended_loop = other.job
            job_queue.end(tx, other.id, state, f"its review ended: {reason}")

    def ended(record: ItemRecord) -> ItemRecord:
        if ended_loop:
            record = record.out_of_loop(halted=state is JobState.FAILED, may_label=ended_loop.may("label"))
        if job.may("comment"):
            record = replace(record, note=f"{state.capitalize()}: {inline(reason)}.")
        return record

    item_records.amend(tx, job.item, ended)
