"""What to do next about one of our own pull requests. No model is involved."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from swarmd.forge.protocol import Check, Pull, Readiness, Standing
from swarmd.landing.states import Backoff, ClosedByPerson, InPullRequest
from swarmd.merging.policy import OWN_STATUS, Checks, Enqueue, Merge, MergeFacts, Need, find_objection, judge_merge
from swarmd.runtime.blocked import Blocked, Cause

RERUNS = 2
STUCK_HOURS = 3
DEFERRAL_SECONDS = 180  # Gitea needs a few after each change to main, however often it is asked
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
    is_objected_to: bool | None = None  # someone who can write has requested changes
    standing: Standing | None = None
    is_clean_update: bool | None = None  # of a head that is not ours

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
class Adopt:
    """Someone has only brought main into its branch, so that head is as good as ours."""


@dataclass(frozen=True)
class ShowVerdict:
    """Set the commit status that main requires of swarmd. Lean has given the verdict."""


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
FinalAction = LeaveToForge | AwaitChecks | AwaitForge | Rebuild | Rerun | ShowVerdict | Enqueue | Blocked | AfterClosing
PullAction = FinalAction | Merge | Disarm | Adopt | NoteReopened


def find_hold(state: PullState, facts: PullFacts) -> Disarm | Adopt | Blocked | Need | None:
    """What a person has done that must keep it from merging. This is looked at before all else, and needs no Lean."""
    pull = facts.fresh or facts.listed
    if not (isinstance(state, InPullRequest) and pull and pull.open):
        return None
    if pull.head_sha not in state.branch.heads:
        if facts.is_clean_update is None:
            return Need.UPDATE
        if facts.is_clean_update:
            return Adopt()
    objection = find_objection(_merge_facts(state, pull, facts))
    if not state.is_armed:
        return objection
    if objection:
        return Disarm(objection.reason)
    if facts.is_objected_to is None:
        return Need.OBJECTIONS
    return Disarm("changes are requested") if facts.is_objected_to else None


def next_action(state: PullState, facts: PullFacts) -> PullAction | Need:
    if hold := find_hold(state, facts):
        return hold
    is_young = facts.now - state.opened_at < YOUNG_POLLS * facts.poll_seconds
    if is_young and isinstance(state, InPullRequest) and state.is_armed and facts.listed:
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
    if state.branch.base != facts.main:
        if pull.readiness is Readiness.BEHIND or facts.conflicts:
            return Rebuild()
        if facts.conflicts is None:
            return Need.CONFLICTS
    checks = facts.checks
    if checks is None:
        return Need.CHECKS
    if OWN_STATUS in facts.required and all(check.name != OWN_STATUS for check in facts.reported or ()):
        return ShowVerdict()
    has_gone_wrong = bool(checks.failed or checks.inconclusive)
    if facts.is_from_fork and not has_gone_wrong:
        return AwaitChecks()
    if has_gone_wrong and state.reruns < RERUNS and not facts.is_from_fork:
        return Rerun()
    decision = judge_merge(_merge_facts(state, pull, facts))
    if isinstance(decision, Blocked) and not has_gone_wrong:
        return _while_blocked(decision, checks, facts)
    if isinstance(decision, Enqueue) and facts.standing and facts.standing.is_in_queue:
        return AwaitForge()
    if isinstance(decision, Enqueue) and state.enqueued > RERUNS:
        return Blocked("the forge's merge queue keeps dropping it", "`swarmd retry`")
    return decision


def _while_blocked(blocked: Blocked, checks: Checks, facts: PullFacts) -> PullAction | Need:
    if blocked.cause is Cause.BRIEF:
        return AwaitForge() if facts.fresh else Need.PULL
    if facts.standing or (checks.skipped and not checks.pending):  # its checks are through, so it waits for a person
        return blocked
    if facts.is_objected_to is None:
        return Need.OBJECTIONS
    return Blocked("changes are requested", "an approval") if facts.is_objected_to else AwaitChecks()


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


def after_deferral(state: InPullRequest, now: float) -> tuple[InPullRequest, AwaitForge | Blocked]:
    """The new state and the next action, when the forge has answered a merge with "not yet"."""
    since = state.deferred_at if state.deferrals else now
    deferred = replace(state, deferrals=state.deferrals + 1, deferred_at=since)
    if now - since < DEFERRAL_SECONDS:
        return deferred, AwaitForge()
    return deferred, Blocked("the forge keeps putting its merge off; docs/forges.md has the usual cause")


def next_look(state: PullState, problem: str, now: float, poll_seconds: float) -> Backoff:
    """When to look again at a pull request that waits. The older it is, the less often."""
    age = now - state.opened_at
    if not problem and age > STUCK_HOURS * 3600:
        problem = f"it has been open for over {STUCK_HOURS} hours"
    return Backoff(now + min(max(poll_seconds, age / 10), 60 * poll_seconds), problem)


def needs_a_look_now(state: PullState, facts: PullFacts) -> bool:
    """Whether the list shows news that cannot wait for the next look: a closing or a reopening."""
    return isinstance(state, ClosedByPerson) == (facts.listed is not None)


def _merge_facts(state: InPullRequest, pull: Pull, facts: PullFacts) -> MergeFacts:
    has_had_time = facts.now - max(state.opened_at, state.pushed_at) >= QUIET_POLLS * facts.poll_seconds
    has_no_ci = has_had_time and facts.checks == Checks() and not state.reruns
    return MergeFacts(
        head=pull.head_sha,
        agreed_heads=state.branch.heads,
        base=pull.base,
        default_branch=facts.default_branch,
        labels=pull.labels,
        protected_labels=facts.protected_labels,
        checks=facts.checks,
        needs_a_passing_check=not has_no_ci,
        standing=facts.standing,
        readiness=pull.readiness,
    )
