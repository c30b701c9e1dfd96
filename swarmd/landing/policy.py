"""What to do next about one of our own pull requests. No model is involved."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from swarmd.forge.protocol import Check, Pull
from swarmd.landing.states import Backoff, ClosedByPerson, InPullRequest
from swarmd.merging.policy import Checks, Merge, MergeFacts, Need, find_objection, judge_merge, refused_merge
from swarmd.runtime.blocked import Blocked

RERUNS = 2
STUCK_HOURS = 3
DEFERRAL_SECONDS = 60  # Gitea needs a few after each change to main, however often it is asked
QUOTA_LABEL = "over-author-quota"
QUOTA_WAIT = 3600
QUIET_POLLS = 3  # for CI to announce itself, before a pull request without checks is merged
YOUNG_POLLS = 30  # for so long the list of open pull requests is trusted, and an armed one is left to the forge
CLOSED_POLLS = 60  # between looks at one that a person has closed

PullState = InPullRequest | ClosedByPerson


@dataclass(frozen=True, kw_only=True)
class PullFacts:
    now: float
    poll_seconds: float
    main: str  # its commit
    default_branch: str
    protected_labels: Collection[str]
    is_from_fork: bool  # then only a maintainer can merge it
    is_cheap: bool  # the change is not worth keeping once a person has closed its pull request
    listed: Pull | None  # as the list of open pull requests has it
    # These are None until they are needed.
    fresh: Pull | None = None
    conflicts: bool | None = None  # main has touched one of its files since its branch was made
    reported: Sequence[Check] | None = None  # the checks of its head
    required: Collection[str] = ()  # read with them

    @property
    def pull(self) -> Pull:
        """The pull request as it was last read. There is one whenever the policy has decided on an action."""
        known = self.fresh or self.listed
        assert known
        return known

    @property
    def checks(self) -> Checks | None:
        return None if self.reported is None else Checks.of(self.reported, self.required)


@dataclass(frozen=True)
class LeaveToForge:
    """Auto-merge is armed, and nothing stands against it."""


@dataclass(frozen=True)
class AwaitChecks:
    """Arm auto-merge where the forge can, and look again later."""


@dataclass(frozen=True)
class AwaitForge:
    """The forge has put the merge off, so ask again later."""


@dataclass(frozen=True)
class Disarm:
    reason: str


@dataclass(frozen=True)
class Rebuild:
    """Draft the change afresh on main, and push that to its branch."""


@dataclass(frozen=True)
class Rerun:
    """Have its failed checks run again."""


@dataclass(frozen=True)
class NoteMerged:
    """It has been merged, so its entry can go."""


@dataclass(frozen=True)
class Drop:
    reason: str


@dataclass(frozen=True)
class StartOver:
    """Delete its branch, and go back to `Stored`."""

    reason: str
    backoff: Backoff


@dataclass(frozen=True)
class KeepClosed:
    state: ClosedByPerson
    until: float


@dataclass(frozen=True)
class NoteReopened:
    """Go back to `InPullRequest`."""


AfterClosing = NoteMerged | Drop | StartOver | KeepClosed
# These end a look at the pull request. `Blocked` is for a problem that a person should see.
FinalAction = LeaveToForge | AwaitChecks | AwaitForge | Rebuild | Rerun | Blocked | AfterClosing
PullAction = FinalAction | Merge | Disarm | NoteReopened


def next_action(state: PullState, facts: PullFacts) -> PullAction | Need:
    is_young = facts.now - state.opened_at < YOUNG_POLLS * facts.poll_seconds
    if is_young and _is_safely_armed(state, facts):
        if facts.conflicts is None:
            return Need.CONFLICTS
        if not facts.conflicts:
            return LeaveToForge()
    # Gitea can drop its check of whether a pull request merges cleanly, and reading that one may restart it.
    is_put_off = isinstance(state, InPullRequest) and state.deferrals >= 2
    pull = facts.fresh or (facts.listed if is_young and not is_put_off else None)
    if pull is None:
        return Need.PULL
    if not pull.open:
        return _after_closing(state, pull, facts)
    if isinstance(state, ClosedByPerson):
        return NoteReopened()
    return _while_open(state, pull, facts)


def _while_open(state: InPullRequest, pull: Pull, facts: PullFacts) -> PullAction | Need:
    merge_facts = _merge_facts(state, pull, facts)
    if objection := find_objection(merge_facts):
        return Disarm(objection.reason) if state.is_armed else objection
    if state.branch.base != facts.main:
        if pull.behind or facts.conflicts:
            return Rebuild()
        if facts.conflicts is None:
            return Need.CONFLICTS
    decision = judge_merge(merge_facts)
    if isinstance(decision, Need):
        return decision
    if facts.checks and facts.checks.failed:
        return Rerun() if state.reruns < RERUNS and not facts.is_from_fork else decision
    if isinstance(decision, Blocked) or facts.is_from_fork:
        return AwaitChecks()
    return decision


def _after_closing(state: PullState, pull: Pull, facts: PullFacts) -> AfterClosing:
    if pull.merged:
        return NoteMerged()
    if QUOTA_LABEL in pull.labels:
        until = (pull.closed_at or facts.now) + QUOTA_WAIT
        return StartOver("closed over quota", Backoff(until, "it was over the quota"))
    if isinstance(state, ClosedByPerson) and state.is_retried:
        return StartOver("the operator asked for a new pull request", Backoff())
    if facts.is_cheap:
        return Drop(f"#{pull.number} was closed")
    return KeepClosed(
        ClosedByPerson(state.branch, state.number, state.opened_at), facts.now + CLOSED_POLLS * facts.poll_seconds
    )


def after_deferral(state: InPullRequest, refusal: str, now: float) -> tuple[InPullRequest, FinalAction]:
    """The new state and the next action, when the forge has answered a merge with "not yet"."""
    since = state.deferred_at if state.deferrals else now
    deferred = replace(state, deferrals=state.deferrals + 1, deferred_at=since)
    if now - since < DEFERRAL_SECONDS:
        return deferred, AwaitForge()
    if state.reruns >= RERUNS:
        return deferred, refused_merge(refusal)
    return replace(deferred, deferrals=0, reruns=state.reruns + 1), Rebuild()  # which makes the forge judge it afresh


def next_look(state: PullState, problem: str, now: float, poll_seconds: float) -> Backoff:
    """When to look again at a pull request that waits. The older it is, the less often."""
    age = now - state.opened_at
    if not problem and age > STUCK_HOURS * 3600:
        problem = f"it has been open for over {STUCK_HOURS} hours"
    return Backoff(now + min(max(poll_seconds, age / 10), 60 * poll_seconds), problem)


def needs_a_look_now(state: PullState, facts: PullFacts) -> bool:
    """Whether the list shows news that cannot wait for the next look: a closing, a reopening, or a reason to disarm."""
    if isinstance(state, ClosedByPerson):
        return facts.listed is not None
    return facts.listed is None or (state.is_armed and not _is_safely_armed(state, facts))


def _is_safely_armed(state: PullState, facts: PullFacts) -> bool:
    if not (isinstance(state, InPullRequest) and state.is_armed and facts.listed):
        return False
    return find_objection(_merge_facts(state, facts.listed, facts)) is None


def _merge_facts(state: InPullRequest, pull: Pull, facts: PullFacts) -> MergeFacts:
    return MergeFacts(
        head=pull.head_sha,
        agreed_heads=state.branch.heads,
        base=pull.base,
        default_branch=facts.default_branch,
        labels=pull.labels,
        protected_labels=facts.protected_labels,
        checks=facts.checks,
        needs_a_passing_check=facts.now - state.opened_at < QUIET_POLLS * facts.poll_seconds,
        unapproved="",  # the forge enforces its own review rules
    )
