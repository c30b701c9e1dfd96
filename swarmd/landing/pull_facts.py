"""Reads the facts that the landing policy decides on."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from swarmd.config import LiveSettings
from swarmd.config.settings import PROTECTED_LABELS
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Forge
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
    forge: Forge
    _required: frozenset[str] = frozenset()
    _required_at: float = -math.inf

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
        )

    async def learn(self, need: Need, facts: PullFacts, state: PullState, files: Iterable[str]) -> PullFacts:
        """The facts with the needed one read. `files` are those that the change writes."""
        match need:
            case Need.PULL:
                return replace(facts, fresh=await self.forge.pull(state.number))
            case Need.CONFLICTS:
                return replace(facts, conflicts=await self._has_main_touched(files, state.branch.base, facts.main))
            case Need.CHECKS:
                reported = await self.forge.checks(facts.pull.head_sha)
                required = frozenset() if facts.is_from_fork else await self._required_checks()
                return replace(facts, reported=reported, required=required)
        raise ValueError(f"the landing policy has no use for {need}")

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
            self._required = await self.forge.required_checks(self.view.default_branch)
            self._required_at = self.clock.monotonic()
        return self._required
