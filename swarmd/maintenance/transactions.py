"""What changes a job and its item's record together. Each of these is all or nothing."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.maintenance import item_records, job_queue, merge_line, routing, seen_events, wording
from swarmd.maintenance.context import JobContext
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.job import Intent, Job, item_subject
from swarmd.maintenance.progress import JobProgress
from swarmd.maintenance.routing import JobFileTrigger, Trigger
from swarmd.maintenance.seen_events import EventKey
from swarmd.maintenance.states import JOB, LIVE, CallForPerson, JobEntry, JobState, StepEnd, Transition
from swarmd.maintenance.text import inline
from swarmd.runtime.digest import digest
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
        job_queue.end_step(tx, context.lease, _kept(context.progress, transition), replace(end, transition=transition))
        if job.item and job.intent is Intent.AUTOMERGE and not (transition.keeps_place or job.only_plans):
            merge_line.leave(tx, job.item)
        if job.item and transition.amend:
            item_records.amend(tx, job.item, transition.amend)
        if job.item and transition.is_shown and job.may("comment"):
            note = f"{inline(transition.public or reason)}."
            item_records.amend(tx, job.item, lambda record: replace(record, note=note))
        if job.item and transition.call and job.may("comment"):
            _call(tx, job.item, transition.call)
        if transition.state not in LIVE:
            self._note_end_on_item(tx, job, transition)
        if transition.review:
            job_queue.enqueue(tx, transition.review)
        if transition.sequel:
            self._admit_sequel(tx, job, transition.sequel)
        return transition

    def cancel(self, tx: Transaction, entry: JobEntry, reason: str) -> None:
        job_queue.end(tx, entry.id, JobState.CANCELLED, reason)
        self._note_end_on_item(tx, entry.job, Transition(JobState.CANCELLED, reason))

    def give_up_item(self, tx: Transaction, number: int, reason: str, public: str) -> None:
        """Ends the jobs of an item that cannot be written to. One more try is made to say so there."""
        entries = job_queue.live(tx, item_subject(number))
        item_records.note_published(tx, number, None)
        for entry in entries:
            job_queue.end(tx, entry.id, JobState.FAILED, reason)
            self._note_end_on_item(tx, entry.job, Transition(JobState.FAILED, reason, public=public))

    def _admit_sequel(self, tx: Transaction, job: Job, sequel: JobFileTrigger) -> None:
        """Files the job for a pull request that `job` has opened. It is on behalf of the same maintainer."""
        self.admit(tx, [sequel])
        if job.item and sequel.job.item:
            asker = item_records.get(tx, job.item).asker
            item_records.amend(tx, sequel.job.item, lambda record: replace(record, asker=record.asker or asker))

    def _admit_one(self, tx: Transaction, trigger: Trigger) -> int | None:
        number = routing.item_of(trigger)
        record = item_records.get(tx, number) if number else ItemRecord()
        route = routing.route(trigger, record, self.settings.current.own_repo, self.settings.maintain.prefix)
        if number:
            for entry in job_queue.live(tx, item_subject(number)) if route.stops else ():
                job_queue.end(tx, entry.id, JobState.CANCELLED, "a maintainer stopped it")
            if route.stops:
                merge_line.leave(tx, number)
            item_records.amend(tx, number, lambda _: route.record)
            job_queue.wake(tx, number)
        if route.renews_budget:
            spend_forgiven.put(tx, route.job.subject if route.job else item_subject(number or 0), tx.now)
        if route.job is None:
            return None
        return job_queue.enqueue(tx, route.job, is_background=not route.is_asked_for)

    def _note_end_on_item(self, tx: Transaction, job: Job, end: Transition) -> None:
        """Notes on its item that a job has ended. A loop cannot go on without its review, so it ends with that."""
        is_review, has_failed = job.intent is Intent.REVIEW, end.state is JobState.FAILED
        if not job.item or job.only_plans or (is_review and end.state is JobState.DONE):
            return
        ended_loop = job if job.intent is Intent.AUTOMERGE else None
        for other in job_queue.live(tx, job.subject) if is_review else ():
            if other.job.intent is Intent.AUTOMERGE:
                ended_loop = other.job
                job_queue.end(tx, other.id, end.state, f"its review ended: {end.reason}")
        if ended_loop:
            merge_line.leave(tx, job.item)
            may_label = ended_loop.may("label")
            item_records.amend(tx, job.item, lambda record: record.out_of_loop(halted=has_failed, may_label=may_label))
        if not job.may("comment"):
            return
        reason = end.public or end.reason
        item_records.amend(
            tx, job.item, lambda record: replace(record, note=f"{end.state.capitalize()}: {inline(reason)}.")
        )
        if has_failed:
            command = f"{self.settings.maintain.prefix} {routing.verb_for(ended_loop or job)}"
            remedy = f"{end.remedy}, comment `{command}`. Lines below that command are instructions for the agent."
            _call(tx, job.item, CallForPerson(f"swarmd has stopped, since {reason}", remedy), end.details)


def _kept(progress: JobProgress, transition: Transition) -> JobProgress:
    """What is stored of the progress. A change that the forge denied was paid for, so the next job may take it over."""
    is_denied = transition.state is JobState.FAILED and progress.denials > 0
    return progress if transition.state in LIVE or is_denied else JobProgress(log=progress.log)


def _call(tx: Transaction, number: int, call: CallForPerson, details: str = "") -> None:
    def calling(record: ItemRecord) -> ItemRecord:
        if record.last_call == digest(call):
            return record
        text = wording.call([*call.others, record.asker], call.what, call.remedy, details)
        marker = wording.marker("call", digest(call, tx.now))
        return replace(record, call=f"{marker}\n\n{text}", last_call=digest(call), is_shown=True)

    item_records.amend(tx, number, calling)
