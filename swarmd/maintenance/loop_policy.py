"""What an opted-in pull request needs next. It goes round, from review to repair to review, until it passes.

The last word on a merge is the merge policy's.
"""

from dataclasses import dataclass

from swarmd.config import MaintainSettings
from swarmd.maintenance.commands import CommentCommand, Verb
from swarmd.maintenance.item import AUTOMERGE, ItemRecord, LiveItem, ReviewResult, Verdict
from swarmd.maintenance.job import Job
from swarmd.merging.policy import Checks, Merge, MergeFacts, Need, against_checks, against_labels, judge_merge
from swarmd.runtime.blocked import Blocked

REPAIRS_PER_HEAD = 2
VALIDATION = "the validation commands"


@dataclass(frozen=True)
class LoopFacts:
    job: Job
    pull: LiveItem
    record: ItemRecord
    default_branch: str
    is_under_review: bool = False
    # These are None until they are needed.
    checks: Checks | None = None  # of the live head
    conflicts: bool | None = None  # as git says, since a forge's word on it lags
    is_armed: bool | None = None  # the forge's own auto-merge; Gitea takes a request of its own to tell
    unapproved: str | None = None  # why the forge's review rules are not met; empty if they are

    @property
    def current_review(self) -> ReviewResult | None:
        review = self.record.review
        return review if review and review.version == self.pull.version else None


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


Decision = Merge | Blocked | AskReview | Repair | Finish | Halt


def judge(facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    record, review = facts.record, facts.current_review
    if objection := against_going_on(facts, rules):
        return objection
    if facts.is_under_review or record.proposed:
        return Blocked("it is being reviewed", "the verdict")
    if record.request:
        return _requested_repair(record.request, facts, rules)
    if review is None or (rules.validation_is_check and review.validation is None):
        return AskReview("it has changed since its review" if record.review else "it has no review")
    if review.verdict is Verdict.NEEDS_HUMAN:
        return Halt("the review asks for a maintainer")
    if facts.checks is None:
        return Need.CHECKS
    if facts.conflicts is None:
        return Need.CONFLICTS
    if repair := _repair_of_faults(review, facts.checks, facts):
        return _if_allowed(repair, facts, rules)
    return against_checks(facts.checks, not rules.validation_is_check) or _once_it_passes(review, facts, rules)


def against_going_on(facts: LoopFacts, rules: MaintainSettings) -> Blocked | Finish | Halt | None:
    """What forbids any work on the pull request, a push included."""
    pull, record = facts.pull, facts.record
    if not pull.is_pull:
        return Halt("it is not a pull request")
    if not pull.open:
        return Finish("it is merged" if pull.merged else "it was closed")
    if record.is_halted or not record.loop:
        return Finish("it is not opted in")
    if not record.is_labelled:
        return Blocked("its label is not set yet", "the forge taking the label")
    if record.label and record.label not in pull.labels:
        return Finish(f"someone removed the label {record.label}", opts_out=True)
    if blocked := against_labels(pull.labels, rules.protected_labels):
        return blocked
    if pull.base != facts.default_branch:
        return Halt(f"it is not based on {facts.default_branch}")
    if facts.job.expected_head and record.vouched != pull.head:
        return Finish("its head is not the one that the job expects")
    if pull.draft or pull.locked:
        return Blocked("it is a draft" if pull.draft else "it is locked", "a change to that")
    if pull.auto_merge or facts.is_armed:
        return Blocked("the forge's own auto-merge is armed, and would merge a repair unreviewed", "disarming it")
    return None


def _requested_repair(request: CommentCommand, facts: LoopFacts, rules: MaintainSettings) -> Repair | Halt | Need:
    if facts.conflicts is None:
        return Need.CONFLICTS
    review, is_rebase = facts.current_review, request.verb is Verb.REBASE
    repair = Repair(
        f"a maintainer asked for `{request.verb}`",
        facts.pull.head,
        rebases=is_rebase or facts.conflicts or facts.pull.behind,
        edits=not is_rebase or (review is not None and review.verdict is Verdict.NEEDS_CHANGES),
    )
    return _if_allowed(repair, facts, rules)


def _repair_of_faults(review: ReviewResult, checks: Checks, facts: LoopFacts) -> Repair | None:
    pull = facts.pull
    failed = (*checks.failed, VALIDATION) if review.validation else checks.failed
    to_edit = []
    if review.verdict is Verdict.NEEDS_CHANGES:
        to_edit.append("the review asks for changes")
    if failed:
        to_edit.append(f"these checks fail: {', '.join(failed)[:300]}")
    to_rebase = []
    if facts.conflicts:
        to_rebase.append(f"it conflicts with {pull.base}")
    elif pull.behind:
        to_rebase.append(f"it is behind {pull.base}")
    if not (to_edit or to_rebase):
        return None
    return Repair("; ".join(to_edit + to_rebase), pull.head, rebases=bool(to_rebase), edits=bool(to_edit))


def _if_allowed(repair: Repair, facts: LoopFacts, rules: MaintainSettings) -> Repair | Halt | Need:
    made = facts.record.repaired
    if not facts.job.may("fix"):
        return Halt(f"{repair.reason}, and the job may not fix it")
    if len(made) >= rules.repairs or made.count(repair.head) >= REPAIRS_PER_HEAD:
        return Halt(f"{repair.reason}, after {len(made)} repair(s)")
    if facts.is_armed is None:
        return Need.AUTO_MERGE
    return repair


def _once_it_passes(review: ReviewResult, facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    pull, record = facts.pull, facts.record
    if record.loop != AUTOMERGE or not facts.job.may("merge"):
        return Finish("its review and its checks pass")
    if review.protected and record.vouched != pull.head:
        return Halt(f"it changes {review.protected[0]}, and no maintainer has opted this head in")
    if missing := sorted(set(facts.job.required_labels) - pull.labels):
        return Blocked(f"it lacks the label {missing[0]}", "adding that label")
    if not rules.merge:
        return Blocked("it is ready, but merging is switched off", "`maintain.merge = true`, or merging it by hand")
    merge_facts = MergeFacts(
        head=pull.head,
        agreed_heads=[review.head],
        base=pull.base,
        default_branch=facts.default_branch,
        labels=pull.labels,
        protected_labels=rules.protected_labels,
        checks=facts.checks,
        needs_a_passing_check=not rules.validation_is_check,
        unapproved=facts.unapproved,
    )
    return judge_merge(merge_facts)
