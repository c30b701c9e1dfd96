"""What a pull request needs once it has passed: its turn, and a test against the main that it will land on.

Two pull requests can be green apart and broken together, so passing on an older main is not enough. The last word on a
merge is the merge policy's.
"""

from swarmd.config import MaintainSettings
from swarmd.maintenance.decisions import (
    AskPerson,
    Base,
    Decision,
    Halt,
    InForgeQueue,
    InLine,
    LoopFacts,
    Repair,
    UpdateBranch,
    Validate,
)
from swarmd.maintenance.item import ReviewResult
from swarmd.merging.policy import MergeFacts, Need, find_obstacle, judge_merge
from swarmd.runtime.blocked import Blocked


def judge(review: ReviewResult, facts: LoopFacts, rules: MaintainSettings) -> Decision | Need:
    merge_facts = _merge_facts(review, facts, rules)
    if obstacle := find_obstacle(merge_facts):
        return obstacle
    if facts.parent is None:
        return Need.PARENT
    if facts.parent:
        return wait_for_parent(facts.parent)
    if facts.standing and facts.standing.needs_queue:
        return _in_forge_queue(facts, facts.standing.is_in_queue) or judge_merge(merge_facts)
    if facts.base is None:
        return Need.BASE
    test = _missing_test(review, facts.base, facts, rules)
    if isinstance(test, AskPerson | Repair):
        return test
    if facts.place != 0:
        return InLine("it waits for its turn to merge")
    decision = test or judge_merge(merge_facts)
    return InLine(decision.reason) if isinstance(decision, Blocked) else decision


def wait_for_parent(number: int) -> Blocked:
    return Blocked(f"it is stacked on pull request {number}", "that one being merged or closed")


def _in_forge_queue(facts: LoopFacts, is_in_queue: bool) -> InForgeQueue | Halt | None:
    if is_in_queue:
        return InForgeQueue()
    if facts.record.enqueued == facts.pull.head:
        return Halt("it was taken out of the forge's merge queue, as happens when checks fail there")
    return None


def _missing_test(
    review: ReviewResult, base: Base, facts: LoopFacts, rules: MaintainSettings
) -> UpdateBranch | Validate | Repair | AskPerson | None:
    """What must yet be done to test it on this main. Its own checks are preferred, since they may test more."""
    pull = facts.pull
    if base.is_in_head:
        is_tested = not rules.validation_is_check or review.head == pull.head
        return None if is_tested else _by_validation(base, facts)
    may_validate = bool(rules.validation) and not base.is_required_in_head
    may_update = facts.job.may("fix") and not facts.is_unwritable
    has_own_checks = bool(facts.checks and facts.checks.passed)
    if may_update and (has_own_checks or not may_validate):
        return UpdateBranch(f"it is next to merge, and must be tested on the newest {pull.base}")
    if may_validate:
        return _by_validation(base, facts)
    return AskPerson(
        f"it must be tested on the newest {pull.base}, and swarmd may not update its branch",
        f"Please merge `{facts.default_branch}` into it, with no other change. It then keeps its review, and goes on.",
        is_for_author=True,
    )


def _by_validation(base: Base, facts: LoopFacts) -> Validate | Repair | None:
    pull, trial = facts.pull, facts.trial
    if trial is None or (trial.head, trial.tip) != (pull.head, base.tip):
        return Validate(f"it is next to merge, and must be tested on the newest {pull.base}")
    if trial.failure:
        return Repair(f"the validation commands fail once it is merged with {pull.base}", pull.head, True, edits=True)
    return None


def _merge_facts(review: ReviewResult, facts: LoopFacts, rules: MaintainSettings) -> MergeFacts:
    return MergeFacts(
        head=facts.pull.head,
        agreed_heads=review.heads,
        base=facts.pull.base,
        default_branch=facts.default_branch,
        labels=facts.pull.labels,
        protected_labels=rules.protected_labels,
        checks=facts.checks,
        needs_a_passing_check=not rules.validation_is_check,
        standing=facts.standing,
        readiness=facts.readiness,
    )
