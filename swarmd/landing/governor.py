"""The governor: measures the load on the repository for the throttle. What it cannot read raises `Outage`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from swarmd.config import LiveSettings
from swarmd.core.repo_view import RepoView
from swarmd.forge.protocol import Forge
from swarmd.gateway.identity import Identity
from swarmd.goals.changes import Proof
from swarmd.goals.unsorry import titles
from swarmd.goals.unsorry.paths import has_house_rules
from swarmd.landing.states import ClosedByPerson, OutboxEntry
from swarmd.landing.throttle import Load, throttle
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import Clock

WORKFLOW = "gate-a.yml"
CI_POLLS = 3  # for so long a count of CI runs is good
REMEDY = "pull requests merging, or CI catching up"


@dataclass(kw_only=True)
class Governor:
    settings: LiveSettings
    clock: Clock
    view: RepoView
    forge: Forge
    identity: Identity
    _ci_runs: int = 0
    _ci_runs_at: float = -math.inf

    async def before_claim(self, entries: Sequence[OutboxEntry]) -> Blocked | None:
        """Why no further goal may be claimed now, if so."""
        fork = self.settings.current.fork
        proofs = [each for each in entries if each.kind == Proof.kind and not isinstance(each.state, ClosedByPerson)]
        if fork.upstream and len(proofs) >= fork.max_waiting:
            return Blocked(f"{len(proofs)} pull request(s) await a maintainer (fork.max_waiting)", REMEDY)
        return await self._judge(own_in_flight=len(proofs))

    async def before_opening(self) -> Blocked | None:
        """Why no further pull request may be opened for a proof now, if so."""
        if not has_house_rules(self.view.snapshot):
            return await self._judge()
        login = (await self.identity.credit()).login
        authors = [pull.author for pull in self.view.pulls if pull.head_ref.startswith("queued/")]
        return await self._judge(own_open=authors.count(login), other_authors=len(set(authors) - {login}))

    async def _judge(self, own_in_flight: int = 0, own_open: int = 0, other_authors: int = 0) -> Blocked | None:
        settings = self.settings.current
        open_proofs = ci_runs = 0
        if not settings.lands_directly:
            open_proofs = sum(bool(titles.goals_of(pull, titles.PROOF)) for pull in self.view.pulls)
            ci_runs = await self._count_ci_runs()
        reason = throttle(settings.dispatch, Load(open_proofs, ci_runs, own_in_flight, own_open, other_authors))
        return Blocked(f"the governor is closed: {reason}", REMEDY) if reason else None

    async def _count_ci_runs(self) -> int:
        dispatch = self.settings.current.dispatch
        is_capped = dispatch.governor and dispatch.max_ci_runs >= 0 and has_house_rules(self.view.snapshot)
        is_old = self.clock.monotonic() - self._ci_runs_at >= CI_POLLS * self.settings.poll_seconds
        if is_capped and is_old:
            self._ci_runs = await self.forge.active_runs(WORKFLOW)
            self._ci_runs_at = self.clock.monotonic()
        return self._ci_runs
