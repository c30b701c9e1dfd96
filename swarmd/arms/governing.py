"""Gathers the facts for the governor. What it cannot read raises `Outage`, which closes it."""

from swarmd.arms.parts import Parts
from swarmd.policy.governor import Load, governor
from swarmd.pool import titles
from swarmd.publish.changes import Proof
from swarmd.store.outbox import Entry

WORKFLOW = "gate-a.yml"


class Governor:
    def __init__(self, parts: Parts) -> None:
        self.parts = parts
        self._ci_runs = (float("-inf"), 0)

    async def before_claim(self, entries: list[Entry]) -> str | None:
        settings = self.parts.settings
        proofs = [entry for entry in entries if entry.kind == Proof.kind and not entry.progress.closed]
        if settings.fork.upstream and len(proofs) >= settings.fork.max_waiting:
            return f"{len(proofs)} pull request(s) await a maintainer (fork.max_waiting)"
        return await self._ask(own_in_flight=len(proofs))

    async def before_dispatch(self) -> str | None:
        login = (await self.parts.door.credit()).login
        own = sum(pull.author == login and pull.head_ref.startswith("queued/") for pull in self.parts.pulls)
        return await self._ask(own_open=own if self.parts.reader.snapshot.has_house_rules else 0)

    async def _ask(self, own_in_flight: int = 0, own_open: int = 0) -> str | None:
        parts, settings = self.parts, self.parts.settings
        open_proofs = sum(bool(titles.goals_of(pull, titles.PROOF)) for pull in parts.pulls)
        read_at, ci_runs = self._ci_runs
        is_counted = settings.dispatch.governor and settings.dispatch.max_ci_runs >= 0 and not settings.lands_directly
        is_old = parts.clock.monotonic() - read_at >= 3 * settings.repo.poll_seconds
        if is_counted and is_old and parts.reader.snapshot.has_house_rules:
            ci_runs = await parts.forge.active_runs(WORKFLOW)
            self._ci_runs = parts.clock.monotonic(), ci_runs
        if settings.lands_directly:
            open_proofs = 0
        closed = governor(settings.dispatch, Load(open_proofs, ci_runs, own_in_flight, own_open))
        return closed and f"the governor is closed: {closed}"
