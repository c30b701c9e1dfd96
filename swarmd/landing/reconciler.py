"""Carries out what the landing policy decides about one of our pull requests."""

import contextlib
from dataclasses import dataclass, replace
from typing import assert_never

from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Behind, CheckState, NotYet, Pull, Refused
from swarmd.gateway.writes import WriteGateway
from swarmd.goals.changes import Superseded
from swarmd.landing import policy
from swarmd.landing.drafting import ChangeDrafter
from swarmd.landing.leased import LeasedEntry, OutboxLeases
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.policy import (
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
    StartOver,
)
from swarmd.landing.publisher import OutboxPublisher
from swarmd.landing.pull_facts import PullFactsLoader
from swarmd.landing.states import Backoff, InPullRequest, OutboxEntry, Stored
from swarmd.merging.policy import Merge, Need, refused_merge
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log

RERUN_POLLS = 3  # for the checks to start again


@dataclass(frozen=True, kw_only=True)
class PullReconciler:
    clock: Clock
    view: RepoView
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

    async def reconcile(self, entry_id: int) -> bool:
        """Takes the next step for the entry's pull request. Returns whether that merged it."""
        async with self.entries.holding(entry_id) as leased:
            if leased and isinstance(leased.state, PullState):
                return await self._reconcile(leased)
        return False

    async def _reconcile(self, leased: LeasedEntry) -> bool:
        listed = self.view.state.pull(leased.entry.pull_number)
        try:
            on_main = await self.drafter.draft(leased)
        except Superseded as superseded:
            await self.pulls.close_superseded(leased, listed, str(superseded))
            await self.publisher.retire(leased, str(superseded))
            return False
        facts = replace(self.facts.at_hand(leased.entry), main=on_main.snapshot.commit)
        while True:
            state = leased.state
            assert isinstance(state, PullState)
            action = policy.next_action(state, facts)
            match action:
                case Need():
                    facts = await self.facts.learn(action, facts, state, on_main.draft.files)
                case NoteReopened():
                    await leased.move(InPullRequest(state.branch, state.number, state.opened_at))
                case Disarm(reason):
                    await self._disarm(leased, facts.pull, reason)
                case Merge(sha):
                    return await self._merge(leased, facts, sha)
                case _:
                    await self._carry_out(action, leased, facts)
                    return False

    async def _carry_out(self, action: FinalAction, leased: LeasedEntry, facts: PullFacts) -> None:
        match action:
            case LeaveToForge():
                pass
            case AwaitChecks():
                await self._arm(leased, facts.pull)
                await self._wait(leased, facts)
            case AwaitForge():
                await self._wait(leased, facts)
            case Blocked(reason):
                await self._wait(leased, facts, reason)
            case Rebuild():
                await self._rebuild(leased, facts.pull)
            case Rerun():
                await self._rerun(leased, facts)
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
            await self._arm(leased, pull)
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
        state, action = policy.after_deferral(state, str(refusal), self.clock.now())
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
        failed = [check for check in facts.reported or () if check.state is CheckState.FAILED]
        if not all(check.id for check in failed):
            return False
        try:
            for check in failed:
                await self.gateway.rerun(facts.pull.number, check, leased.lease)
        except Refused:
            return False
        return True

    async def _arm(self, leased: LeasedEntry, pull: Pull) -> None:
        if await self.pulls.arm(pull, pull.head_sha, leased.lease):
            await leased.move(replace(_open_state(leased), is_armed=True))

    async def _disarm(self, leased: LeasedEntry, pull: Pull, reason: str) -> None:
        if pull.auto_merge:
            await self.gateway.disarm_auto_merge(pull, reason, leased.lease)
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
