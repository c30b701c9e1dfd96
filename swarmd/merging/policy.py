"""The merge policy: whether one commit of one pull request may be merged now.

Only `judge_merge` ever says yes. Landing asks it about our own pull requests and maintenance about other people's, each
after its own rules on what to do when the answer is no.

Many facts cost a request to the forge. One that has not been read is None, and a policy that comes to it answers with
`Need`. The caller then reads that fact and asks again. So nothing is read in vain, and no unknown fact passes for a
good one.
"""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from swarmd.forge.protocol import Check, CheckState, unreported
from swarmd.runtime.blocked import Blocked

HUMAN_REVIEW = "swarmd:human-review"
MANUAL_ONLY = "swarmd:manual-only"


class Need(Enum):
    """A fact that must be read before there is a decision."""

    PULL = auto()  # the pull request as the forge shows it now
    CONFLICTS = auto()
    CHECKS = auto()
    AUTO_MERGE = auto()  # whether the forge's own is armed
    APPROVAL = auto()


@dataclass(frozen=True)
class Checks:
    """The names of one commit's checks."""

    passed: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()  # with the required ones that have not started
    failed: tuple[str, ...] = ()

    @classmethod
    def of(cls, reported: Sequence[Check], required: Iterable[str]) -> Checks:
        def named(state: CheckState) -> tuple[str, ...]:
            return tuple(check.name for check in reported if check.state is state)

        pending = (*named(CheckState.PENDING), *unreported(required, reported))
        return cls(named(CheckState.PASSED), pending, named(CheckState.FAILED))


@dataclass(frozen=True, kw_only=True)
class MergeFacts:
    head: str
    agreed_heads: Collection[str]  # those that swarmd has verified or reviewed
    base: str
    default_branch: str
    labels: Collection[str]
    protected_labels: Collection[str]
    checks: Checks | None
    needs_a_passing_check: bool  # else no check at all counts as green
    unapproved: str | None  # why the forge's review rules are not met; empty if they are


@dataclass(frozen=True)
class Merge:
    sha: str
    reason: str = "every condition of the gate holds"


def judge_merge(facts: MergeFacts) -> Merge | Blocked | Need:
    if objection := find_objection(facts):
        return objection
    if facts.checks is None:
        return Need.CHECKS
    if blocked := against_checks(facts.checks, facts.needs_a_passing_check):
        return blocked
    if facts.unapproved is None:
        return Need.APPROVAL
    if facts.unapproved:
        return Blocked(facts.unapproved, "an approval")
    return Merge(facts.head)


def find_objection(facts: MergeFacts) -> Blocked | None:
    """What a person has done to the pull request that must keep it from merging, whatever its checks say."""
    if facts.head not in facts.agreed_heads:
        return Blocked("someone else has pushed to its branch", "a maintainer")
    if facts.base != facts.default_branch:
        return Blocked(f"someone has changed its base to {facts.base}", "a maintainer")
    return against_labels(facts.labels, facts.protected_labels)


def against_labels(labels: Iterable[str], protected: Iterable[str]) -> Blocked | None:
    holding = {label.lower() for label in (*protected, HUMAN_REVIEW, MANUAL_ONLY)}
    for label in sorted(labels):
        if label.lower() in holding:
            return Blocked(f"it has the label {label}", "removing that label")
    return None


def against_checks(checks: Checks, needs_a_pass: bool) -> Blocked | None:
    if checks.failed:
        return Blocked(f"its checks fail: {', '.join(checks.failed)[:200]}", "their passing")
    if checks.pending:
        return Blocked(f"these checks have not finished: {', '.join(checks.pending)[:300]}", "their passing")
    if needs_a_pass and not checks.passed:
        return Blocked("no check has reported", "a passing check, or `maintain.validation_is_check = true`")
    return None


def refused_merge(refusal: str) -> Blocked:
    """The wait after the forge has refused a merge that the policy allows."""
    return Blocked(f"the forge will not merge it: {refusal}", "whatever the forge asks for")
