"""What an opted-in pull request needs next. It goes round, from review to repair to review, until it passes.

What follows then is in `turn_policy.py`.
"""

from swarmd.config import MaintainSettings
from swarmd.maintenance import turn_policy
from swarmd.maintenance.commands import CommentCommand, Verb
from swarmd.maintenance.decisions import (
    AskPerson,
    AskReview,
    Decision,
    Finish,
    Halt,
    InLine,
    LoopFacts,
    Repair,
    RerunJobs,
)
from swarmd.maintenance.item import AUTOMERGE, ReviewResult, Verdict
from swarmd.merging.policy import Checks, Need, against_checks, against_labels
from swarmd.runtime.blocked import Blocked

REPAIRS_PER_HEAD = 2
VALIDATION = "the validation commands"
LOOK_AGAIN = "Look at what it holds now. If you agree"


def judge(facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    decision = _decide(facts, rules)
    return _if_allowed(decision, facts, rules) if isinstance(decision, Repair) else decision


def against_going_on(facts: LoopFacts, rules: MaintainSettings) -> Blocked | AskPerson | Finish | Halt | None:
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
    if facts.job.expected_head and record.vouched != pull.head:
        return Finish("its head is not the one that the job expects")
    if facts.has_outside_pusher and not record.vouched and record.loop == AUTOMERGE:
        return Halt("no maintainer has opted this head in", LOOK_AGAIN)
    if facts.has_outside_pusher and record.vouched:
        return Halt(
            "it has new commits since it was opted in, on a branch that a non-maintainer can push to", LOOK_AGAIN
        )
    if blocked := against_labels(pull.labels, rules.protected_labels):
        return blocked
    if pull.base != facts.default_branch:
        return _against_other_base(facts)
    if pull.draft or pull.locked:
        return Blocked("it is a draft" if pull.draft else "it is locked", "a change to that")
    if pull.auto_merge or facts.is_armed:
        return Blocked("the forge's own auto-merge is armed, and would merge a repair unreviewed", "disarming it")
    return None


def _against_other_base(facts: LoopFacts) -> Blocked | AskPerson | Halt:
    if facts.parent:
        return turn_policy.wait_for_parent(facts.parent)
    if facts.was_stacked:
        reason = "the pull request that it was stacked on is no longer open"
        return AskPerson(reason, f"Change its base to `{facts.default_branch}`, and swarmd will go on.")
    return Halt(f"it is not based on {facts.default_branch}")


def _decide(facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    record, review = facts.record, facts.current_review
    if objection := against_going_on(facts, rules):
        return objection
    if facts.is_under_review or record.proposed:
        return Blocked("it is being reviewed", "the verdict")
    if record.request:
        return _requested_repair(record.request, facts)
    if review is None or (rules.validation_is_check and review.validation is None):
        return AskReview("it has changed since its review" if record.review else "it has no review")
    if review.verdict is Verdict.NEEDS_HUMAN and not review.answered_by:
        return Halt("the review asks for a maintainer", "Read the review. If the change is right as it stands")
    if facts.checks is None:
        return Need.CHECKS
    if facts.conflicts is None:
        return Need.CONFLICTS
    if remedy := _remedy_for_faults(review, facts.checks, facts):
        return remedy
    if blocked := against_checks(facts.checks, not rules.validation_is_check):
        keeps_turn = facts.place == 0 and not facts.checks.inconclusive
        return InLine(blocked.reason) if keeps_turn else blocked
    return _once_it_passes(review, facts, rules)


def _requested_repair(request: CommentCommand, facts: LoopFacts) -> Repair | Need:
    if facts.conflicts is None:
        return Need.CONFLICTS
    review, is_rebase = facts.current_review, request.verb is Verb.REBASE
    return Repair(
        f"a maintainer asked for `{request.verb}`",
        facts.pull.head,
        rebases=is_rebase or facts.conflicts,
        edits=not is_rebase or (review is not None and review.verdict is Verdict.NEEDS_CHANGES),
    )


def _remedy_for_faults(review: ReviewResult, checks: Checks, facts: LoopFacts) -> Repair | RerunJobs | None:
    pull = facts.pull
    fails_validation = bool(review.validation) and review.head == pull.head
    needs_edits = review.verdict is Verdict.NEEDS_CHANGES
    is_for_checks_only = not (needs_edits or fails_validation or facts.conflicts)
    runs = tuple(run for run in checks.failed_once if run not in facts.spent_reruns)
    if is_for_checks_only and runs and facts.job.may("fix"):
        return RerunJobs(f"these checks may have failed by chance: {', '.join(checks.failed)[:300]}", runs)
    failed = (*checks.failed, VALIDATION) if fails_validation else checks.failed
    faults = []
    if needs_edits:
        faults.append("the review asks for changes")
    if failed:
        faults.append(f"these checks fail: {', '.join(failed)[:300]}")
    if facts.conflicts:
        faults.append(f"it conflicts with {pull.base}")
    if not faults:
        return None
    edits = needs_edits or bool(failed)
    return Repair("; ".join(faults), pull.head, bool(facts.conflicts), edits, is_for_checks_only)


def _if_allowed(repair: Repair, facts: LoopFacts, rules: MaintainSettings) -> Repair | AskPerson | Halt | Need:
    made = facts.record.repaired
    if not facts.job.may("fix"):
        return Halt(f"{repair.reason}, and the job may not fix it")
    if len(made) >= rules.repairs or made.count(repair.head) >= REPAIRS_PER_HEAD:
        reason = f"{repair.reason}, and swarmd's repairs have not helped"
        if repair.is_for_checks_only:
            return AskPerson(reason, "Mend them or run them again. swarmd goes on once they pass.")
        return Halt(reason, "Mend it by hand, or to allow more repairs")
    if facts.is_armed is None:
        return Need.AUTO_MERGE
    return repair


def _once_it_passes(review: ReviewResult, facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    pull, record = facts.pull, facts.record
    if record.loop != AUTOMERGE or not facts.job.may("merge"):
        return Finish("its review and its checks pass")
    if review.protected and record.vouched != pull.head:
        return Halt(f"it changes {review.protected[0]}, and no maintainer has opted this head in", LOOK_AGAIN)
    if missing := sorted(set(facts.job.required_labels) - pull.labels):
        return Blocked(f"it lacks the label {missing[0]}", "adding that label")
    if not rules.merge:
        return Blocked("it is ready, but merging is switched off", "`maintain.merge = true`, or merging it by hand")
    return turn_policy.judge(review, facts, rules)
