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

from swarmd.forge.protocol import Check, CheckState, Readiness, ReviewDecision, Standing, unreported
from swarmd.runtime.blocked import Blocked, Cause

HUMAN_REVIEW = "swarmd:human-review"
MANUAL_ONLY = "swarmd:manual-only"
OWN_STATUS = "swarmd/review"  # the commit status that shows our verdict


class Need(Enum):
    """A fact that must be read before there is a decision."""

    PULL = auto()  # the pull request as the forge shows it now
    CONFLICTS = auto()
    CHECKS = auto()
    AUTO_MERGE = auto()  # whether the forge's own is armed
    STANDING = auto()  # with its reviewers
    OBJECTIONS = auto()  # whether someone who can write has requested changes
    UPDATE = auto()  # whether someone else's push only brought main in
    PARENT = auto()  # the pull request that it is stacked on
    BASE = auto()  # where it stands against main as fetched now


@dataclass(frozen=True)
class Checks:
    """The names of one commit's checks."""

    passed: tuple[str, ...] = ()
    pending: tuple[str, ...] = ()  # with the required ones that have not started
    failed: tuple[str, ...] = ()
    inconclusive: tuple[str, ...] = ()
    skipped: tuple[str, ...] = ()
    failed_once: tuple[int, ...] = ()  # the workflow runs that have failed, and have not been run again

    @classmethod
    def of(cls, reported: Sequence[Check], required: Iterable[str]) -> Checks:
        """Sorts the checks. Our own status only repeats what swarmd knows, so it is none of them."""
        checks = [check for check in reported if check.name != OWN_STATUS]

        def named(state: CheckState) -> tuple[str, ...]:
            return tuple(check.name for check in checks if check.state is state)

        failures = [check for check in checks if check.state is CheckState.FAILED]
        return cls(
            passed=named(CheckState.PASSED),
            pending=(*named(CheckState.PENDING), *unreported(set(required) - {OWN_STATUS}, checks)),
            failed=named(CheckState.FAILED),
            inconclusive=named(CheckState.INCONCLUSIVE),
            skipped=named(CheckState.SKIPPED),
            failed_once=tuple(sorted({check.run for check in failures if check.run and check.attempt == 1})),
        )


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
    standing: Standing | None
    readiness: Readiness


@dataclass(frozen=True)
class Merge:
    sha: str
    reason: str = "every condition of the gate holds"


@dataclass(frozen=True)
class Enqueue:
    """Hand it to the forge's own merge queue, which tests it on the newest main."""

    sha: str
    reason: str = "every condition of the gate holds, and the repository merges through its own queue"


def judge_merge(facts: MergeFacts) -> Merge | Enqueue | Blocked | Need:
    if obstacle := find_obstacle(facts):
        return obstacle
    if facts.standing and facts.standing.needs_queue:
        return Enqueue(facts.head)
    if facts.readiness is not Readiness.READY:
        return Blocked("the forge has yet to say that it can be merged", "the forge", cause=Cause.BRIEF)
    return Merge(facts.head)


def find_obstacle(facts: MergeFacts) -> Blocked | Need | None:
    """What would keep it from merging even on the newest main, and once the forge has caught up."""
    if objection := find_objection(facts):
        return objection
    if facts.checks is None:
        return Need.CHECKS
    if blocked := against_checks(facts.checks, facts.needs_a_passing_check):
        return blocked
    if facts.standing is None:
        return Need.STANDING
    if facts.standing.reviews is not ReviewDecision.SATISFIED:
        return Blocked(f"the forge says: {facts.standing.reviews}", "an approval")
    if facts.readiness is Readiness.BLOCKED and not facts.standing.needs_queue:
        reason = f"a rule of {facts.base} is not met, such as resolved conversations or signed commits"
        return Blocked(reason, "meeting that rule")
    return None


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
    if checks.inconclusive:
        names = ", ".join(checks.inconclusive)[:300]
        return Blocked(f"these checks were cancelled, could not start or only warn: {names}", "their passing")
    if needs_a_pass and not checks.passed:
        reason = "every check was skipped" if checks.skipped else "no check has reported"
        return Blocked(reason, "a passing check, or `maintain.validation_is_check = true`")
    return None


def refused_merge(refusal: str) -> Blocked:
    """The wait after the forge has refused a merge that the policy allows."""
    return Blocked(f"the forge will not merge it: {refusal}", "whatever the forge asks for")
