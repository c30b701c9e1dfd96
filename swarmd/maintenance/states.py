"""The states of a maintenance job, and which step it takes next.

A job advances in *steps*. A host takes the job's lease, runs one step, and stores the `Transition` that the step
returns, in one transaction with all that follows from it. Between steps nobody holds the job. So waiting costs no
worker, any host can take the next step, and a crash repeats one step at most.

The state says what the next step needs. `QUEUED` needs a worker, since an agent may run. `ACTING` needs only code.
`WAITING` needs something to change on the forge, and is looked at again on news or after a while. *Which* step that is
follows from the job's intent and its `JobProgress`; see `next_action`.

What an agent has made is stored as progress before any of it is pushed. That is why a repair is two steps: one that
makes it, with a worker, and one that delivers it, without.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from swarmd.errors import WorkError
from swarmd.forge.protocol import Pull
from swarmd.maintenance.item import ItemRecord
from swarmd.maintenance.job import Intent, Job
from swarmd.maintenance.progress import LAG_SECONDS, JobProgress
from swarmd.maintenance.routing import JobFileTrigger
from swarmd.runtime.backoff import backoff
from swarmd.runtime.state_machine import Edge, StateMachine

MOST_INTERRUPTIONS = 10
MOST_DENIALS = 4  # in a row, before it is taken for the forge's last word
DENIED = "the forge keeps denying swarmd's account a right that this needs"


class JobState(StrEnum):
    QUEUED = "queued"
    ACTING = "acting"
    WAITING = "waiting"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"


LIVE = (JobState.QUEUED, JobState.ACTING, JobState.WAITING)

JOB = StateMachine[JobState](
    [
        Edge(None, JobState.QUEUED, "a review, or a job on issues"),
        Edge(None, JobState.ACTING, "a maintainer asks for automerge or autofix"),
        Edge(JobState.QUEUED, JobState.ACTING, "the agent's result is stored, or is no longer wanted"),
        Edge(JobState.QUEUED, JobState.WAITING, "a person holds the repair up"),
        Edge(JobState.ACTING, JobState.QUEUED, "it needs a repair, or validating"),
        Edge(JobState.ACTING, JobState.WAITING, "it awaits a review, checks, its turn or a person"),
        Edge(JobState.WAITING, JobState.QUEUED, "it needs a repair, or validating"),
        Edge(JobState.WAITING, JobState.ACTING, "it must look again soon, as after our push"),
        *(Edge(state, JobState.DONE, "finished") for state in LIVE),
        *(Edge(state, JobState.FAILED, "given up") for state in LIVE),
        *(Edge(state, JobState.CANCELLED, "called off") for state in LIVE),
    ],
    name_of=str,
)


class JobStep(Enum):
    REVIEW = auto()  # an agent reviews one version of one item
    PLAN = auto()  # an agent reads issues, and proposes edits and actions
    CARRY_OUT = auto()  # code takes those actions, and opens a pull request for the edits
    JUDGE = auto()  # code asks the policy what an opted-in pull request needs, and merges it if it is ready
    REPAIR = auto()  # code rebases the pull request, and an agent edits it
    DELIVER = auto()  # code pushes that repair
    TRY_MERGE = auto()  # the validation commands run on its merge with main
    GIVE_UP = auto()  # the job seems to kill its host


@dataclass(frozen=True)
class JobEntry:
    """A job as the queue has it."""

    id: int
    job: Job
    state: JobState
    reason: str = ""
    progress: JobProgress = field(default_factory=JobProgress)
    attempts: int = 0  # failed ones, at its present step
    outages: int = 0  # in a row
    interruptions: int = 0  # holders in a row that died without letting go


@dataclass(frozen=True)
class CallForPerson:
    """A new comment that mentions whoever asked for the work. The same call is not made twice in a row."""

    what: str
    remedy: str
    others: tuple[str, ...] = ()  # more people to mention
    about: str = ""  # tells it from an earlier call in the same words


@dataclass(frozen=True)
class Transition:
    """How a step ends."""

    state: JobState
    reason: str
    wait: float = 0  # seconds before the next step
    is_shown: bool = False  # the item's comment shows the reason
    public: str = ""  # the reason as the forge may show it, where `reason` quotes an error
    details: str = ""  # Markdown for the call that follows a failure
    remedy: str = "Once that is dealt with"  # in that call, the command that goes on follows these words
    call: CallForPerson | None = None
    keeps_place: bool = False  # in the line to merge
    amend: Callable[[ItemRecord], ItemRecord] | None = None  # a change to the item's record
    review: Job | None = None  # a review to ask for
    sequel: JobFileTrigger | None = None  # a job for the pull request that this one has opened
    yields_to_news: bool = False  # a command that came while this was being decided calls for another look


@dataclass(frozen=True)
class StepEnd:
    """A transition, with the counts of failures that the job has after it."""

    transition: Transition
    attempts: int
    outages: int = 0


class GiveUp(WorkError):
    """Another attempt would change nothing. Its text is fit to be shown on the forge."""


class AgentAsks(GiveUp):
    """The agent has asked for a maintainer."""

    def __init__(self, summary: str) -> None:
        super().__init__(f"the agent asks for a maintainer: {summary[:1000]}")
        self.summary = summary


def first_state(job: Job) -> JobState:
    return JobState.ACTING if job.intent is Intent.AUTOMERGE else JobState.QUEUED


def next_action(entry: JobEntry) -> JobStep:
    """The step that a live job takes next."""
    progress, has_worker = entry.progress, entry.state is JobState.QUEUED
    if entry.interruptions >= MOST_INTERRUPTIONS:
        return JobStep.GIVE_UP
    if entry.job.intent is Intent.REVIEW:
        return JobStep.REVIEW
    if entry.job.intent is not Intent.AUTOMERGE:
        return JobStep.CARRY_OUT if progress.change and not has_worker else JobStep.PLAN
    if progress.repair and has_worker:
        return JobStep.REPAIR
    if progress.needs_trial and has_worker:
        return JobStep.TRY_MERGE
    if progress.repair and progress.change:
        return JobStep.DELIVER
    return JobStep.JUDGE


def after_success(entry: JobEntry, transition: Transition) -> StepEnd:
    """Earlier failures are forgotten once an agent's step is through."""
    is_through = entry.state is JobState.QUEUED and transition.state is not JobState.WAITING
    return StepEnd(transition, attempts=0 if is_through else entry.attempts)


def after_outage(entry: JobEntry, reason: str, wait: float | None) -> StepEnd:
    """The step is taken again, at no cost in attempts. Without `wait`, the wait grows with each outage."""
    outages = entry.outages + 1
    transition = Transition(entry.state, reason, backoff(outages, 1, 300) if wait is None else wait, keeps_place=True)
    return StepEnd(transition, entry.attempts, outages)


def after_failure(entry: JobEntry, failure: Transition, most_attempts: int, retries_slowly: bool = False) -> StepEnd:
    """The step is taken again after a wait, unless that was its last attempt. Then the job ends with `failure`."""
    attempts = entry.attempts + 1
    if attempts >= most_attempts:
        return StepEnd(failure, attempts)
    wait = backoff(attempts, 600, 3600) if retries_slowly else backoff(attempts, 30, 300)
    return StepEnd(Transition(entry.state, failure.reason, wait), attempts)


def wait_for_push_to_show(progress: JobProgress, pull: Pull, now: float) -> Transition | None:
    """A short wait, while the forge may still be showing the head that a push has replaced."""
    age = now - progress.replaced.at
    if pull.open and pull.head_sha == progress.replaced.what and age < LAG_SECONDS:
        return Transition(JobState.ACTING, "the forge has yet to show the push", max(age, 0.25), keeps_place=True)
    return None
