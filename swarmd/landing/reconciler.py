"""Carries out what the landing policy decides about one of our pull requests."""

import contextlib
from dataclasses import dataclass, replace
from typing import assert_never

from swarmd.core.repo_view import RepoView
from swarmd.errors import Denied, Outage
from swarmd.forge.protocol import Behind, CheckState, CommitStatus, NotYet, Pull, Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.git.branches import Branches
from swarmd.goals.changes import Superseded
from swarmd.landing import policy
from swarmd.landing.drafting import ChangeDrafter, DraftOnMain
from swarmd.landing.leased import LeasedEntry, OutboxLeases
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.policy import (
    Adopt,
    AwaitChecks,
    AwaitForge,
    Disarm,
    Drop,
    FinalAction,
    KeepClosed,
    LeaveToForge,
    NoteMerged,
    NoteReopened,
    PullFacts,
    PullState,
    Rebuild,
    Rerun,
    ShowVerdict,
    StartOver,
)
from swarmd.landing.publisher import OutboxPublisher
from swarmd.landing.pull_facts import PullFactsLoader
from swarmd.landing.states import Backoff, InPullRequest, OutboxEntry, Stored
from swarmd.merging.policy import OWN_STATUS, Enqueue, Merge, Need, refused_merge
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import DAY, Clock
from swarmd.runtime.logs import log

RERUN_POLLS = 3  # for the checks to start again
DENIALS = 3  # in a row, before it is taken for the forge's last word
GIVEN_UP = "it is left until `swarmd retry` or a restart, since "
DENIED = """\
swarmd has stopped working on this pull request, since the forge keeps denying its account a right that it needs.

Its operator can see which one with `swarmd doctor`, and go on with `swarmd retry {}`."""
VERIFIED = CommitStatus(OWN_STATUS, CheckState.PASSED, "swarmd wrote this change, and Lean has checked it")


@dataclass(frozen=True, kw_only=True)
class PullReconciler:
    clock: Clock
    view: RepoView
    branches: Branches
    gateway: WriteGateway
    entries: OutboxLeases
    drafter: ChangeDrafter
    publisher: OutboxPublisher
    pulls: OwnPulls
    facts: PullFactsLoader

    def needs_a_look_now(self, entry: OutboxEntry) -> bool:
        if not isinstance(entry.state, PullState) or entry.backoff.failures:
            return False
        return policy.needs_a_look_now(entry.state, self.facts.at_hand(entry))

    async def disarm_if_held(self, entry: OutboxEntry) -> None:
        """Keeps the forge from merging a pull request that a person has held, whatever else is wrong with it."""
        if not (isinstance(entry.state, InPullRequest) and entry.state.is_armed):
            return
        hold, facts = await self._find_hold(entry.state, self.facts.at_hand(entry))
        if isinstance(hold, Disarm):
            async with self.entries.holding(entry.id) as leased:
                if leased and leased.state == entry.state:
                    await self._disarm(leased, facts.pull, hold.reason)
                    await leased.wait(replace(leased.entry.backoff, not_before=0))

    async def reconcile(self, entry_id: int) -> bool:
        """Takes the next step for the entry's pull request. Returns whether that merged it."""
        async with self.entries.holding(entry_id) as leased:
            if leased and isinstance(leased.state, PullState):
                try:
                    return await self._reconcile(leased, leased.state)
                except Denied as denial:
                    await self._after_denial(leased, denial)
        return False

    async def _find_hold(self, state: PullState, facts: PullFacts) -> tuple[Disarm | Adopt | Blocked | None, PullFacts]:
        while isinstance(hold := policy.find_hold(state, facts), Need):
            facts = await self.facts.learn(hold, facts, state)
        return hold, facts

    async def _reconcile(self, leased: LeasedEntry, state: PullState) -> bool:
        hold, facts = await self._find_hold(state, self.facts.at_hand(leased.entry))
        try:
            on_main = await self._draft(leased, facts, is_held=isinstance(hold, Disarm | Blocked))
        except Superseded as superseded:
            await self.pulls.close_superseded(leased, facts.listed, str(superseded))
            await self.publisher.retire(leased, str(superseded))
            return False
        if isinstance(hold, Disarm):
            await self._disarm(leased, facts.pull, hold.reason)
        if isinstance(hold, Disarm | Blocked):
            await self._wait(leased, facts, hold.reason)
            return False
        return await self._follow_policy(leased, replace(facts, main=on_main.snapshot.commit), on_main)

    async def _draft(self, leased: LeasedEntry, facts: PullFacts, is_held: bool) -> DraftOnMain:
        """Fits the change to main. While a proof cannot be verified again, the forge must not merge it either."""
        if is_held:
            return await self.drafter.draft_unverified(leased)
        try:
            return await self.drafter.draft(leased)
        except Outage:
            if isinstance(leased.state, InPullRequest) and leased.state.is_armed and facts.listed:
                await self._disarm(leased, facts.listed, "it cannot be verified on the new main")
            raise

    async def _follow_policy(self, leased: LeasedEntry, facts: PullFacts, on_main: DraftOnMain) -> bool:
        while True:
            state = leased.state
            assert isinstance(state, PullState)
            action = policy.next_action(state, facts)
            match action:
                case Need():
                    facts = await self.facts.learn(action, facts, state, on_main.draft.files)
                case NoteReopened():
                    await leased.move(InPullRequest(state.branch, state.number, state.opened_at))
                case Adopt():
                    head = facts.pull.head_sha
                    branch = state.branch.moved_to(head, base=await self.branches.fork_point(head))
                    await leased.move(replace(_open_state(leased), branch=branch, pushed_at=facts.now))
                    facts = replace(facts, main=self.branches.tip, conflicts=None)
                case Disarm(reason):
                    await self._disarm(leased, facts.pull, reason)
                case Merge(sha):
                    return await self._merge(leased, facts, sha)
                case _:
                    await self._carry_out(action, leased, facts)
                    return False

    async def _after_denial(self, leased: LeasedEntry, denial: Denied) -> None:
        """Says on the pull request that a denial has lasted, and then tries only once a day. The change is kept."""
        failures, number = leased.entry.backoff.failures + 1, leased.entry.pull_number
        if failures < DENIALS or number is None:
            raise denial
        was_reported = leased.entry.backoff.problem.startswith(GIVEN_UP)
        await leased.wait(Backoff(self.clock.now() + DAY, f"{GIVEN_UP}{denial}", failures))
        if not was_reported:
            log.error("pull.denied", message=f"#{number} needs attention: {denial}", pull=number)
            with contextlib.suppress(Denied, Refused):
                await self.gateway.comment(number, DENIED.format(leased.entry.subject), None, leased.lease)

    async def _carry_out(self, action: FinalAction, leased: LeasedEntry, facts: PullFacts) -> None:
        match action:
            case LeaveToForge():
                pass
            case AwaitChecks():
                await self.pulls.arm_ours(leased, facts.pull)
                await self._wait(leased, facts)
            case AwaitForge():
                await self._wait(leased, facts)
            case Blocked(reason):
                await self._wait(leased, facts, reason)
            case Rebuild():
                await self._rebuild(leased, facts.pull)
            case Rerun():
                await self._rerun(leased, facts)
            case ShowVerdict():
                await self.gateway.set_status(facts.pull.head_sha, VERIFIED, leased.lease)
                await self._wait(leased, facts)
            case Enqueue(sha):
                state = _open_state(leased)
                await leased.move(replace(state, is_armed=True, enqueued=state.enqueued + 1))
                await self.gateway.enqueue(facts.pull, sha, leased.lease)
                await self._wait(leased, facts)
            case NoteMerged():
                await self.view.fetch_main()  # before the entry goes, so that its goal is never seen as free
                await self.view.note_closed(facts.pull)
                await self.publisher.retire(leased, f"#{facts.pull.number} is merged")
            case Drop(reason):
                await self.publisher.retire(leased, reason)
            case StartOver(reason, backoff):
                await self.publisher.delete_branch(leased, reason)
                await leased.move(Stored(), backoff)
            case KeepClosed(closed, until):
                problem = f"someone closed it; `swarmd retry {leased.entry.subject}` opens a new one"
                await leased.move(closed, Backoff(until, problem))
            case _:
                assert_never(action)

    async def _merge(self, leased: LeasedEntry, facts: PullFacts, sha: str) -> bool:
        pull = facts.pull
        try:
            await self.gateway.merge(pull, sha, leased.lease)
        except (NotYet, Behind) as refusal:  # Gitea works both out in the background, and can be left wrong
            await self._after_deferral(leased, facts, refusal)
            return False
        except Refused as refusal:
            await self.pulls.arm_ours(leased, pull)
            await self._wait(leased, facts, refused_merge(str(refusal)).reason)
            return False
        log.info("pull.merged", message=f"Merged #{pull.number}: {pull.title}", pull=pull.number)
        await self.view.note_closed(pull)
        return True

    async def _after_deferral(self, leased: LeasedEntry, facts: PullFacts, refusal: Refused) -> None:
        state = _open_state(leased)
        if isinstance(refusal, Behind) and (await self.view.fetch_main()).commit != state.branch.base:
            await self._rebuild(leased, facts.pull)
            return
        state, action = policy.after_deferral(state, self.clock.now())
        await leased.move(state)
        await self._carry_out(action, leased, facts)

    async def _rebuild(self, leased: LeasedEntry, pull: Pull) -> None:
        log.info("pull.rebuilding", message=f"Rebuilding #{pull.number} on new main.", pull=pull.number)
        with contextlib.suppress(Superseded):  # by a main that was just fetched; the next pass closes it
            await self.publisher.push_branch(leased)

    async def _rerun(self, leased: LeasedEntry, facts: PullFacts) -> None:
        state, number = _open_state(leased), facts.pull.number
        await leased.move(replace(state, reruns=state.reruns + 1))
        log.info("pull.rerunning", message=f"Running the failed checks of #{number} again.", pull=number)
        # Far behind main, a re-run would fail the same way; and a new commit re-runs what has no such button.
        if state.branch.base != facts.main or not await self._press_rerun(leased, facts):
            await self.publisher.push_branch(leased)
        not_before = self.clock.now() + RERUN_POLLS * facts.poll_seconds
        await leased.wait(replace(leased.entry.backoff, not_before=not_before))

    async def _press_rerun(self, leased: LeasedEntry, facts: PullFacts) -> bool:
        """Asks the forge to run each failed check again. Returns False where it cannot."""
        runs = {check.run for check in facts.reported or () if check.has_gone_wrong and check.name != OWN_STATUS}
        if None in runs:
            return False
        try:
            for run in filter(None, runs):
                await self.gateway.rerun(facts.pull.number, run, leased.lease)
        except Refused:
            return False
        return True

    async def _disarm(self, leased: LeasedEntry, pull: Pull, reason: str) -> None:
        await self.pulls.disarm(pull, reason, leased.lease)
        await leased.move(replace(_open_state(leased), is_armed=False))

    async def _wait(self, leased: LeasedEntry, facts: PullFacts, problem: str = "") -> None:
        backoff = policy.next_look(_open_state(leased), problem, self.clock.now(), facts.poll_seconds)
        number = facts.pull.number
        if backoff.problem and backoff.problem != leased.entry.backoff.problem:
            log.warning("pull.stuck", message=f"#{number} needs attention: {backoff.problem}.", pull=number)
        await leased.wait(backoff)


def _open_state(leased: LeasedEntry) -> InPullRequest:
    """The entry's state, for the actions that the policy gives only while the pull request is open."""
    assert isinstance(leased.state, InPullRequest)
    return leased.state
