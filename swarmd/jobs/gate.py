"""The merge gate: the next step for an opted-in pull request."""

from dataclasses import dataclass

from swarmd.config import MaintainSettings
from swarmd.jobs.commands import Verb
from swarmd.jobs.file import Job
from swarmd.jobs.guards import holding_label
from swarmd.jobs.record import AUTOMERGE, Live, Record, Verdict

REPAIRS_PER_HEAD = 2
VALIDATION = "the validation commands"


@dataclass(frozen=True)
class Facts:
    job: Job
    pull: Live
    record: Record
    default_branch: str
    is_under_review: bool = False
    passed: tuple[str, ...] = ()  # the checks of the live head
    pending: tuple[str, ...] = ()  # with the required ones that have not started
    failed: tuple[str, ...] = ()
    conflicts: bool = False  # as git says, since a forge's word on it lags
    unapproved: str = ""  # why the forge's review rules are not met


@dataclass(frozen=True)
class Merge:
    sha: str
    reason: str = "every condition of the gate holds"


@dataclass(frozen=True)
class Wait:
    reason: str
    release: str


@dataclass(frozen=True)
class AskReview:
    reason: str


@dataclass(frozen=True)
class Repair:
    reason: str
    head: str
    rebases: bool
    edits: bool  # False: a clean rebase is enough


@dataclass(frozen=True)
class Finish:
    reason: str
    opts_out: bool = False


@dataclass(frozen=True)
class Halt:
    """A maintainer must look."""

    reason: str


Decision = Merge | Wait | AskReview | Repair | Finish | Halt


def against_going_on(facts: Facts, rules: MaintainSettings) -> Wait | Finish | Halt | None:
    """What forbids any work on the pull request, a push included."""
    pull, record = facts.pull, facts.record
    if not pull.head:
        return Halt("it is not a pull request")
    if not pull.open:
        return Finish("it is merged" if pull.merged else "it was closed")
    if record.is_halted or not record.loop:
        return Finish("it is not opted in")
    if not record.is_labelled:
        return Wait("its label is not set yet", "the forge taking the label")
    if record.label and record.label not in pull.labels:
        return Finish(f"someone removed the label {record.label}", opts_out=True)
    if held := holding_label(pull.labels, rules):
        return Wait(held, "removing that label")
    if pull.base != facts.default_branch:
        return Halt(f"it is not based on {facts.default_branch}")
    if facts.job.expected_head and record.vouched != pull.head:
        return Finish("its head is not the one that the job expects")
    if pull.draft or pull.locked:
        return Wait("it is a draft" if pull.draft else "it is locked", "a change to that")
    if pull.auto_merge:
        return Wait("the forge's own auto-merge is armed, and would merge a repair unreviewed", "disarming it")
    return None


def judge(facts: Facts, rules: MaintainSettings) -> Decision:
    pull, record, review = facts.pull, facts.record, facts.record.review
    if objection := against_going_on(facts, rules):
        return objection
    if facts.is_under_review or record.proposed:
        return Wait("it is being reviewed", "the verdict")
    is_current = review is not None and review.version == pull.version
    failed = (*facts.failed, *([VALIDATION] if review and is_current and review.validation else []))
    has_findings = review is not None and is_current and review.verdict is Verdict.NEEDS_CHANGES
    needs_base = facts.conflicts or pull.behind
    if record.request:
        is_rebase = record.request.verb is Verb.REBASE
        reason = f"a maintainer asked for `{record.request.verb}`"
        return _repair(Repair(reason, pull.head, needs_base or is_rebase, has_findings or not is_rebase), facts, rules)
    if review is None or not is_current or (rules.validation_is_check and review.validation is None):
        return AskReview("it has changed since its review" if review else "it has no review")
    if review.verdict is Verdict.NEEDS_HUMAN:
        return Halt("the review asks for a maintainer")
    faults = {
        "the review asks for changes": has_findings,
        f"these checks fail: {', '.join(failed)[:300]}": bool(failed),
        f"it {'conflicts with' if facts.conflicts else 'is behind'} {pull.base}": needs_base,
    }
    if reason := "; ".join(fault for fault, holds in faults.items() if holds):
        return _repair(Repair(reason, pull.head, needs_base, has_findings or bool(failed)), facts, rules)
    if facts.pending:
        return Wait(f"these checks have not finished: {', '.join(facts.pending)[:300]}", "their passing")
    if not facts.passed and not rules.validation_is_check:
        return Wait("no check has reported", "a passing check, or `maintain.validation_is_check = true`")
    if record.loop != AUTOMERGE or not facts.job.may("merge"):
        return Finish("its review and its checks pass")
    if review.protected and record.vouched != pull.head:
        return Halt(f"it changes {review.protected[0]}, and no maintainer has opted this head in")
    if missing := sorted(set(facts.job.required_labels) - pull.labels):
        return Wait(f"it lacks the label {missing[0]}", "adding that label")
    if not rules.merge:
        return Wait("it is ready, but merging is switched off", "`maintain.merge = true`, or merging it by hand")
    if facts.unapproved:
        return Wait(facts.unapproved, "an approval")
    return Merge(review.head)


def _repair(repair: Repair, facts: Facts, rules: MaintainSettings) -> Repair | Halt:
    made = facts.record.repaired
    if not facts.job.may("fix"):
        return Halt(f"{repair.reason}, and the job may not fix it")
    if len(made) >= rules.repairs or made.count(repair.head) >= REPAIRS_PER_HEAD:
        return Halt(f"{repair.reason}, after {len(made)} repair(s)")
    return repair
