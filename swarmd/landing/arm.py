"""The dispatch arm: takes each stored change one step nearer to main."""

from dataclasses import dataclass
from functools import partial

from swarmd.core.repo_arm import RepoArm
from swarmd.core.repo_view import RepoView
from swarmd.core.workers import PREPARING_SECONDS
from swarmd.errors import Outage
from swarmd.goals.changes import Proof
from swarmd.landing import outbox
from swarmd.landing.governor import Governor
from swarmd.landing.opener import PullOpener
from swarmd.landing.others_queue import OthersQueue
from swarmd.landing.own_pulls import OwnPulls
from swarmd.landing.policy import QUIET_POLLS
from swarmd.landing.publisher import OutboxPublisher
from swarmd.landing.reconciler import PullReconciler
from swarmd.landing.states import InPullRequest, LandingState, OutboxEntry, Pushed, Stored
from swarmd.landing.throttle import fair_order
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.supervisor import ArmState, StepResult
from swarmd.runtime.tasks import off_loop_if_large
from swarmd.store.database import Store


@dataclass(kw_only=True, eq=False)
class DispatchArm(RepoArm):
    name = "dispatch"

    store: Store
    view: RepoView
    publisher: OutboxPublisher
    opener: PullOpener
    reconciler: PullReconciler
    pulls: OwnPulls
    others: OthersQueue
    governor: Governor
    _has_begun: bool = False

    async def step(self) -> StepResult:
        if blocked := await self.blocked_reason(spends=False):
            return StepResult.of(blocked)
        before = await self.store.run(outbox.entries)
        await self._disarm_held(before)
        await self._push(before)
        throttled = None
        if not self.settings.current.lands_directly:
            throttled = await self._open_pulls(await self._read_again(before))
            await self._reconcile(before)
        self._has_begun = True
        after = await self._read_again(before)
        if _places(before) != _places(after):
            self.notifier.wake_arms()
        return self._result(after, throttled)

    async def _read_again(self, entries: list[OutboxEntry]) -> list[OutboxEntry]:
        """The outbox now. An empty one is not read again, since whatever adds to it wakes this arm."""
        return await self.store.run(outbox.entries) if entries else []

    async def _disarm_held(self, entries: list[OutboxEntry]) -> None:
        """This comes first, since the rest of a step can take minutes of Lean while the forge goes on merging."""
        for entry in entries:
            try:
                await self.reconciler.disarm_if_held(entry)
            except Outage as error:
                self.note_outage(error)

    async def _push(self, entries: list[OutboxEntry]) -> None:
        at_work = {work.subject for work in self.workers.running}  # a worker publishes its own result
        for entry in entries:
            if isinstance(entry.state, Stored) and entry.subject not in at_work and self._is_due(entry):
                self.promise(PREPARING_SECONDS)
                await self.publisher.publish(entry.id)

    async def _open_pulls(self, entries: list[OutboxEntry]) -> Blocked | None:
        """Opens pull requests for our pushed changes and for others' queued proofs.

        Returns what stopped it, if anything.
        """
        pushed = [entry for entry in entries if isinstance(entry.state, Pushed) and self._is_due(entry)]
        others = self.others.waiting({entry.branch_name for entry in entries})
        for entry in pushed:
            if entry.kind != Proof.kind:  # only proofs are throttled
                self.promise(PREPARING_SECONDS)
                await self.opener.open(entry.id)
        own = {entry.branch_name: entry.id for entry in pushed if entry.branch_name and entry.kind == Proof.kind}
        board = await self.others.board() if others else b""
        opened = 0
        for branch in await off_loop_if_large(partial(fair_order, [*own, *others]), board):
            if opened >= self.settings.current.dispatch.limit:
                return Blocked(f"the limit of {opened} pull request(s) a pass is reached (dispatch.limit)")
            is_open_already = branch in own and self.pulls.listed_from(branch)
            if not is_open_already and (blocked := await self.governor.before_opening()):
                return blocked
            self.promise(PREPARING_SECONDS)
            opened += await (self.opener.open(own[branch]) if branch in own else self.others.open(branch))
        return None

    async def _reconcile(self, entries: list[OutboxEntry]) -> None:
        has_merged = False
        for entry in [entry for entry in entries if entry.pull_number and self._is_due(entry)]:
            self.promise(PREPARING_SECONDS)
            has_merged |= await self.reconciler.reconcile(entry.id)
        if has_merged:
            await self.view.fetch_main()  # once for them all; the next step then finds them on main

    def _is_due(self, entry: OutboxEntry) -> bool:
        if entry.backoff.failures and not self._has_begun:  # an operator restarts after a fix
            return True
        return self.clock.now() >= entry.backoff.not_before or self.reconciler.needs_a_look_now(entry)

    def _result(self, entries: list[OutboxEntry], throttled: Blocked | None) -> StepResult:
        now = self.clock.now()
        next_poll = now + self.settings.poll_seconds
        if not entries and not throttled:
            return StepResult(ArmState.IDLE, "nothing to publish", next_poll if self.store.is_shared else None)
        waits = (entry.backoff.not_before for entry in entries)
        return StepResult(
            ArmState.WAITING,
            self._describe(entries, throttled),
            min((until if until > now else next_poll for until in waits), default=next_poll),
            outage=any(entry.backoff.failures and not entry.pull_number for entry in entries),
            unfinished=any(self._will_move_soon(entry, is_throttled=bool(throttled)) for entry in entries),
        )

    def _describe(self, entries: list[OutboxEntry], throttled: Blocked | None) -> str:
        in_pulls = sum(entry.pull_number is not None for entry in entries)
        clauses = [throttled.reason] if throttled else []
        if len(entries) > in_pulls:
            clauses.append(f"{len(entries) - in_pulls} change(s) not yet published")
        if in_pulls:
            awaited = "a maintainer" if self.settings.current.fork.upstream else "checks"
            clauses.append(f"{in_pulls} pull request(s) awaiting {awaited}")
        troubled = [entry for entry in entries if entry.backoff.problem]
        clauses += [f"{entry.subject}: {entry.whereabouts}" for entry in troubled[:3]]
        return "; ".join(clauses)

    def _will_move_soon(self, entry: OutboxEntry, is_throttled: bool) -> bool:
        """Whether swarmd itself is about to take the entry further, which a one-shot command waits for."""
        match entry.state:
            case Stored():
                return not entry.backoff.problem
            case Pushed():
                return not (entry.backoff.problem or is_throttled)
            case InPullRequest(is_armed=False, opened_at=opened_at) if not self.settings.current.fork.upstream:
                # One that has no checks is merged once CI has had time to announce itself.
                return self.clock.now() < opened_at + (QUIET_POLLS + 2) * self.settings.poll_seconds
        return False


def _places(entries: list[OutboxEntry]) -> list[tuple[int, type[LandingState], int | None]]:
    return [(entry.id, type(entry.state), entry.pull_number) for entry in entries]
