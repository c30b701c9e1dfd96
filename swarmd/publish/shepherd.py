"""Opens pull requests for pushed changes, and looks after our own until they merge. No model is involved."""

import contextlib
from collections.abc import Iterable
from dataclasses import dataclass

from swarmd.errors import WorkError
from swarmd.forge.protocol import Behind, Check, CheckState, Forge, NotYet, Pull, Refused, unreported
from swarmd.forge.pulls import OpenPulls
from swarmd.jobs.guards import holding_label
from swarmd.pool import titles
from swarmd.publish.changes import Demotion, NewGoals, Superseded
from swarmd.publish.courier import Courier, Parcel
from swarmd.runtime.logs import log
from swarmd.store.outbox import Progress

RERUNS = 2
STUCK_HOURS = 3
REQUIRED_CHECKS_SECONDS = 600
DEFERRAL_SECONDS = 60  # Gitea needs a few after each change to main, however often it is asked
QUOTA_LABEL = "over-author-quota"
QUOTA_WAIT = 3600
QUIET_POLLS = 3  # for CI to announce itself, before a pull request without checks is merged
ARMED_POLLS = 30  # the forge merges an armed pull request itself, so it needs only an occasional look
BODY = "Opened by swarmd, which rebuilds this branch when it conflicts and closes it when main has moved past it."


@dataclass
class Shepherd:
    courier: Courier
    forge: Forge
    pulls: OpenPulls
    has_merged: bool = False  # since main was last fetched for that reason
    _required: tuple[float, frozenset[str]] = (float("-inf"), frozenset())  # and when they were read

    def __post_init__(self) -> None:
        self.door, self.reader = self.courier.door, self.courier.reader

    def pull_from(self, branch: str | None) -> Pull | None:
        return next((p for p in self.pulls if p.head_ref == branch and self._is_own_repo(p)), None)

    async def open(self, branch: str, title: str, sha: str, parcel: Parcel | None = None) -> Pull | None:
        door = self.door
        pull = await door.create_pull(title, BODY, branch, parcel.lease if parcel else None)
        if pull:
            self.pulls.add(pull)
            log.info("pull.opened", message=f"Opened #{pull.number}: {title}", pull=pull.number)
            if parcel:
                now = door.clock.now()
                await parcel.note(pull=pull.number, opened_at=now, not_before=now + self._poll, failures=0, problem="")
            await self._arm(pull, sha, parcel)
        return pull

    async def open_own(self, parcel: Parcel) -> bool:
        """On main and pull requests that the caller has just read. False: there was nothing to open."""
        branch, now = parcel.progress.branch or "", self.door.clock.now()
        try:
            _, draft = await self.courier.draft(parcel)
        except Superseded as reason:
            await self._close(parcel, self.pull_from(branch), str(reason))
            return False
        pull = self.pull_from(branch)
        if pull is None and (parcel.progress.failures or now - parcel.entry.created_at > 60):
            # An earlier attempt, or another dispatcher, may have opened one that is closed by now.
            pull = next(iter(await self.forge.pulls_from(self._own_repo, branch, self._base)), None)
            if pull is None and not await self._is_intact(parcel):
                await self.courier.push_branch(parcel)
        if pull:
            await parcel.note(pull=pull.number, opened_at=now, failures=0, problem="")
            return False
        if isinstance(parcel.change, NewGoals):
            rival = parcel.change.is_sourced and titles.sourcing_in_flight(self.pulls)
        else:
            rival = titles.goals_in_flight(self.pulls).get(parcel.change.subject)
        if rival:
            raise WorkError(f"pull request #{rival} is ahead of it")
        await self.open(branch, draft.message, parcel.progress.heads[-1], parcel)
        return True

    async def tend(self, parcel: Parcel) -> None:
        progress, door = parcel.progress, self.door
        listed = self.pulls.numbered(progress.pull)
        try:
            snapshot, draft = await self.courier.draft(parcel)
        except Superseded as reason:
            return await self._close(parcel, listed, str(reason))
        age, poll = door.clock.now() - progress.opened_at, door.settings.repo.poll_seconds
        is_young = age < ARMED_POLLS * poll
        is_left_to_forge = listed and is_young and progress.armed and not self.objection(progress, listed)
        if is_left_to_forge and not await self._conflicts(parcel, draft.files):
            return None
        assert progress.pull
        # Gitea can drop its check of whether a pull request merges cleanly, and reading that one may restart it.
        pull = listed if listed and is_young and progress.deferrals < 2 else await self.forge.pull(progress.pull)
        if not pull.open:
            return await self._after_closing(parcel, pull)
        if problem := self.objection(progress, pull):
            if progress.armed and pull.auto_merge:
                await door.disarm_auto_merge(pull, problem, parcel.lease)
            await parcel.note(armed=False)
            return await self._wait(parcel, pull, problem)
        if progress.base != snapshot.commit and (pull.behind or await self._conflicts(parcel, draft.files)):
            return await self._rebuild(parcel, pull)
        return await self._advance(parcel, pull, age)

    def objection(self, progress: Progress, pull: Pull) -> str | None:
        """What a person has done to our pull request that must keep it from merging."""
        if pull.head_sha not in progress.heads:
            return "someone else has pushed to its branch"
        if pull.base != self._base:
            return f"someone has changed its base to {pull.base}"
        return holding_label(pull.labels, self.door.settings.maintain)

    async def _required_checks(self) -> frozenset[str]:
        """An administrator's token can merge without them, so the forge's own refusal is not enough."""
        now = self.door.clock.monotonic()
        if now - self._required[0] > REQUIRED_CHECKS_SECONDS:
            self._required = now, await self.forge.required_checks(self._base)
        return self._required[1]

    async def _advance(self, parcel: Parcel, pull: Pull, age: float) -> None:
        checks, is_fork = await self.forge.checks(pull.head_sha), self.door.settings.fork.upstream
        if failed := [check for check in checks if check.state is CheckState.FAILED]:
            if parcel.progress.reruns < RERUNS and not is_fork:
                return await self._rerun(parcel, pull, failed)
            return await self._wait(parcel, pull, f"its checks fail: {', '.join(check.name for check in failed)[:200]}")
        is_green = all(check.state is CheckState.PASSED for check in checks)
        is_quiet = not checks and age < QUIET_POLLS * self._poll
        if is_fork or not is_green or is_quiet or unreported(await self._required_checks(), checks):
            await self._arm(pull, pull.head_sha, parcel)
            return await self._wait(parcel, pull)
        return await self._merge(parcel, pull)

    async def _merge(self, parcel: Parcel, pull: Pull) -> None:
        progress = parcel.progress
        try:
            await self.door.merge(pull, pull.head_sha, parcel.lease)
        except (NotYet, Behind) as refusal:  # Gitea works both out in the background, and can be left wrong
            if isinstance(refusal, Behind) and (await self.reader.fetch()).commit != progress.base:
                return await self._rebuild(parcel, pull)
            since = progress.deferred_at if progress.deferrals else self.door.clock.now()
            await parcel.note(deferrals=progress.deferrals + 1, deferred_at=since)
            if self.door.clock.now() - since < DEFERRAL_SECONDS:
                return await self._wait(parcel, pull)
            if progress.reruns >= RERUNS:
                return await self._wait(parcel, pull, f"the forge will not merge it: {refusal}")
            await parcel.note(deferrals=0, reruns=progress.reruns + 1)
            return await self.courier.push_branch(parcel)  # which makes the forge judge it afresh
        except Refused as refusal:
            await self._arm(pull, pull.head_sha, parcel)
            return await self._wait(parcel, pull, f"the forge will not merge it: {refusal}")
        log.info("pull.merged", message=f"Merged #{pull.number}: {pull.title}", pull=pull.number)
        self.pulls.remove(pull)
        self.has_merged = True
        return None

    async def _rebuild(self, parcel: Parcel, pull: Pull) -> None:
        log.info("pull.rebuilding", message=f"Rebuilding #{pull.number} on new main.", pull=pull.number)
        with contextlib.suppress(Superseded):  # by the main that was just fetched; the next pass closes it
            await self.courier.push_branch(parcel)

    async def _wait(self, parcel: Parcel, pull: Pull, problem: str = "") -> None:
        """The older it is, the less often it is looked at."""
        age = (now := self.door.clock.now()) - parcel.progress.opened_at
        if not problem and age > STUCK_HOURS * 3600:
            problem = f"it has been open for over {STUCK_HOURS} hours"
        if problem and problem != parcel.progress.problem:
            log.warning("pull.stuck", message=f"#{pull.number} needs attention: {problem}.", pull=pull.number)
        wait = min(max(self._poll, age / 10), 60 * self._poll)
        await parcel.note(closed=False, is_retried=False, problem=problem, failures=0, not_before=now + wait)

    async def _rerun(self, parcel: Parcel, pull: Pull, failed: list[Check]) -> None:
        await parcel.note(reruns=parcel.progress.reruns + 1)
        log.info("pull.rerunning", message=f"Running the failed checks of #{pull.number} again.", pull=pull.number)
        # Far behind main, a re-run would fail the same way; and a new commit re-runs what has no such button.
        if parcel.progress.base == self.reader.snapshot.commit and all(check.id for check in failed):
            with contextlib.suppress(Refused):
                for check in failed:
                    await self.door.rerun(pull.number, check, parcel.lease)
                return await parcel.note(not_before=self.door.clock.now() + 3 * self._poll)
        await self.courier.push_branch(parcel)
        return await parcel.note(not_before=self.door.clock.now() + 3 * self._poll)

    async def _arm(self, pull: Pull, sha: str, parcel: Parcel | None) -> None:
        if not self.forge.pins_auto_merge or self.door.settings.fork.upstream:
            return
        try:
            if not pull.auto_merge:
                await self.door.arm_auto_merge(pull, sha, parcel.lease if parcel else None)
        except Refused:
            return
        if parcel:
            await parcel.note(armed=True)

    async def _after_closing(self, parcel: Parcel, pull: Pull) -> None:
        now = self.door.clock.now()
        if pull.merged:
            await self._merged(parcel, pull)
        elif QUOTA_LABEL in pull.labels:
            await self.courier.delete_branch(parcel, "closed over quota")
            await parcel.start_over(not_before=(pull.closed_at or now) + QUOTA_WAIT, problem="it was over the quota")
        elif parcel.progress.is_retried:
            await self.courier.delete_branch(parcel, "the operator asked for a new pull request")
            await parcel.start_over()
        elif isinstance(parcel.change, NewGoals | Demotion):
            await self.courier.retire(parcel, f"#{pull.number} was closed")
        else:  # kept, so that the goal is neither paid for nor proposed again
            problem = f"someone closed it; `swarmd retry {parcel.change.subject}` opens a new one"
            await parcel.note(closed=True, problem=problem, not_before=now + 60 * self._poll)

    async def _merged(self, parcel: Parcel, pull: Pull) -> None:
        await self.reader.fetch()  # before the entry goes, so that its goal is never seen as free
        self.pulls.remove(pull)
        await self.courier.retire(parcel, f"#{pull.number} is merged")

    async def _close(self, parcel: Parcel, listed: Pull | None, reason: str) -> None:
        # The list may be older than main, in which case the pull request is the very one that merged.
        if listed and await self.courier.has_landed(parcel):
            self.pulls.remove(listed)
        elif listed and (await self.forge.pull(listed.number)).open:
            await self.door.close(listed.number, reason, parcel.lease)
        await self.courier.retire(parcel, reason)

    async def _conflicts(self, parcel: Parcel, files: Iterable[str]) -> bool:
        """Whether main has touched any of the change's files since the branch was made."""
        mirror, base = self.reader.mirror, parcel.progress.base
        if base == (tip := self.reader.snapshot.commit):
            return False
        return not await mirror.contains(tip, base) or bool(
            await mirror.changes(base, tip, *(f":(literal){path}" for path in files))
        )

    async def _is_intact(self, parcel: Parcel) -> bool:
        """The swarm's own jobs delete branches."""
        tip = await self.reader.mirror.remote_tip(f"refs/heads/{parcel.progress.branch}", pushed_to=True)
        return tip is not None

    def _is_own_repo(self, pull: Pull) -> bool:
        return pull.head_repo.lower() == self._own_repo.lower()

    @property
    def _own_repo(self) -> str:
        forge = self.door.settings.forge
        return forge.repo if forge else ""

    @property
    def _base(self) -> str:
        return self.reader.mirror.branch

    @property
    def _poll(self) -> float:
        return self.door.settings.repo.poll_seconds
