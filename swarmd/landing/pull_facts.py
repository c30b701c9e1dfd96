"""Reads the facts that the landing policy decides on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from swarmd.config import LiveSettings
from swarmd.config.settings import PROTECTED_LABELS
from swarmd.core.pull_updates import SETTLE_SECONDS, PullUpdates
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Forge, Pull, Readiness, ReviewState
from swarmd.git.branches import Branches
from swarmd.git.mirror import Mirror
from swarmd.goals.changes import Demotion, NewGoals
from swarmd.landing.policy import PullFacts, PullState
from swarmd.landing.states import OutboxEntry
from swarmd.merging.policy import Need
from swarmd.runtime.clock import Clock

REQUIRED_CHECKS_SECONDS = 600


@dataclass(kw_only=True)
class PullFactsLoader:
    settings: LiveSettings
    clock: Clock
    view: RepoView
    mirror: Mirror
    branches: Branches
    forge: Forge
    _required: frozenset[str] = frozenset()
    _required_at: float = -math.inf
    _updates: PullUpdates = field(default_factory=PullUpdates)
    _objected_to: set[int] = field(default_factory=set)

    def at_hand(self, entry: OutboxEntry) -> PullFacts:
        """The facts that cost no request."""
        settings = self.settings.current
        return PullFacts(
            now=self.clock.now(),
            poll_seconds=settings.repo.poll_seconds,
            main=self.view.snapshot.commit,
            default_branch=self.view.default_branch,
            protected_labels=settings.maintain.protected_labels if settings.maintain else PROTECTED_LABELS,
            is_from_fork=bool(settings.fork.upstream),
            is_cheap=entry.kind in (NewGoals.kind, Demotion.kind),
            listed=self.view.state.pull(entry.pull_number),
            # It only keeps auto-merge from being armed. Before a merge of our own, the standing is read.
            is_objected_to=None if self.forge.pins_auto_merge else False,
        )

    async def learn(self, need: Need, facts: PullFacts, state: PullState, files: Iterable[str] = ()) -> PullFacts:
        """The facts with the needed one read. `files` are those that the change writes."""
        match need:
            case Need.PULL:
                return await self._with_fresh_pull(facts, state.number)
            case Need.UPDATE:
                return replace(facts, is_clean_update=await self._is_clean_update(state, facts.pull.head_sha))
            case Need.OBJECTIONS:
                return replace(facts, is_objected_to=await self._is_objected_to(facts.pull, state))
            case Need.STANDING:
                return replace(facts, standing=await self.forge.standing(facts.pull))
            case Need.CONFLICTS:
                return replace(facts, conflicts=await self._has_main_touched(files, state.branch.base, facts.main))
            case Need.CHECKS:
                reported = await self.forge.checks(facts.pull.head_sha)
                required = frozenset() if facts.is_from_fork else await self._required_checks()
                return replace(facts, reported=reported, required=required)
        raise ValueError(f"the landing policy has no use for {need}")

    async def _with_fresh_pull(self, facts: PullFacts, number: int) -> PullFacts:
        pull = await self.forge.pull(number)
        if pull.open and pull.readiness is Readiness.UNKNOWN:  # the first look only sets GitHub to work on it
            pull = await self.forge.pull(number)
        if facts.listed and facts.listed.head_sha != pull.head_sha:
            facts = replace(facts, reported=None, standing=None, is_clean_update=None)
        return replace(facts, fresh=pull)

    async def _is_clean_update(self, state: PullState, head: str) -> bool:
        await self.branches.fetch_head(state.number, head)
        await self.branches.fetch_main()
        return await self.branches.is_clean_update(state.branch.head, head)

    async def _is_objected_to(self, pull: Pull, state: PullState) -> bool:
        """Whether a writer's last verdict requests changes. The reviews are read only when there may be a new one."""
        now = self.clock.monotonic()
        is_brand_new = self.clock.now() - state.opened_at < SETTLE_SECONDS
        if self._updates.is_due(pull, now) and not is_brand_new:
            if await self._has_objection(pull.number):
                self._objected_to.add(pull.number)
            else:
                self._objected_to.discard(pull.number)
            self._updates.note_read(pull, now)
        return pull.number in self._objected_to

    async def _has_objection(self, number: int) -> bool:
        reviews = await self.forge.reviews(number)
        verdicts = {review.author: review.state for review in reviews if review.state is not ReviewState.COMMENTED}
        objectors = [author for author, state in verdicts.items() if state is ReviewState.CHANGES_REQUESTED]
        return any([await self.forge.can_write(author) for author in objectors])

    async def _has_main_touched(self, files: Iterable[str], base: str, main: str) -> bool:
        if base == main:
            return False
        if not await self.mirror.contains(main, base):  # its history was rewritten
            return True
        return bool(await self.mirror.changes(base, main, *(f":(literal){path}" for path in files)))

    async def _required_checks(self) -> frozenset[str]:
        """The checks that main requires.

        An administrator's token can merge without them, so the forge may not refuse.
        """
        if self.clock.monotonic() - self._required_at > REQUIRED_CHECKS_SECONDS:
            self._required = (await self.forge.branch_rules(self.view.default_branch)).checks
            self._required_at = self.clock.monotonic()
        return self._required
