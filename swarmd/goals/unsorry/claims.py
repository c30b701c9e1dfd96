"""Claims on goals: files on the `claims` branch, taken by a push that only one rival can win."""

import contextlib
import math
from collections.abc import Container, Mapping
from dataclasses import dataclass, field

import anyio

from swarmd.config import LiveSettings
from swarmd.errors import WorkError
from swarmd.gateway.writes import WriteGateway
from swarmd.git.mirror import CLAIMS, Mirror
from swarmd.git.repository import Draft
from swarmd.goals.source import Claim, NeededGoals
from swarmd.goals.unsorry import new_records, records
from swarmd.goals.unsorry.reader import read_records
from swarmd.runtime.clock import Clock
from swarmd.store import fleet
from swarmd.store.database import Store

PUSHES = 4
README = b"Each file here says which agent is working on a goal, and until when.\n"


@dataclass(kw_only=True)
class BranchClaims:
    settings: LiveSettings
    mirror: Mirror
    gateway: WriteGateway
    store: Store
    clock: Clock
    agent: str
    _fleet: Mapping[str, bool] = field(default_factory=dict)  # its other hosts, and whether each is alive
    _has_claimed: bool = False
    _tip: str | None = None  # of the branch, when `_claims` was read
    _claims: Mapping[str, Claim] = field(default_factory=dict)
    _writing: anyio.Lock = field(default_factory=anyio.Lock)

    async def refresh_fleet(self) -> None:
        if self.store.is_shared:
            hosts = await self.store.run(fleet.hosts)
            self._fleet = {name: host.is_alive for name, host in hosts.items() if name != self.agent}

    async def of_others(self) -> dict[str, Claim]:
        claims = sorted((await self._by_path()).values(), key=lambda claim: claim.expires)
        return {claim.goal: claim for claim in claims if claim.agent != self.agent and claim.agent not in self._fleet}

    async def take(self, goal_id: str, needed: NeededGoals) -> float | None:
        if not self._are_in_use:
            await self.mirror.fetch()
            return math.inf
        seconds = self.settings.current.prove.claim_seconds
        self._has_claimed = True
        async with self._writing:
            for _ in range(PUSHES):
                if await self._is_contested(goal_id):
                    return None
                now, tip = self.clock.now(), self.mirror.refs.get(CLAIMS)
                claiming = await self._draft_claim(goal_id, now, seconds, is_first=tip is None)
                has_won = await self._push(tip, [*await self._draft_releases(needed), claiming])
                await self.mirror.fetch()
                if has_won:
                    return None if await self._is_contested(goal_id) else int(now) + seconds
        return None

    async def needless(self, needed: NeededGoals) -> dict[str, Claim]:
        """By path, the claims of this agent and of its fleet's dead hosts that could go."""
        claims = await self._by_path() if self._are_in_use else {}
        if any(self._fleet.get(claim.agent) is False for claim in claims.values()):
            await self.refresh_fleet()  # it may be back
        agents = {self.agent, *(host for host, is_alive in self._fleet.items() if not is_alive)}
        own = {path: claim for path, claim in claims.items() if claim.agent in agents}
        staying = await needed() if own else ()
        return {path: claim for path, claim in own.items() if claim.goal not in staying}

    async def release(self, needed: NeededGoals) -> bool:
        async with self._writing:
            for _ in range(PUSHES):
                tip = self.mirror.refs.get(CLAIMS)
                releases = await self._draft_releases(needed)
                if not releases or await self._push(tip, releases):
                    return True
                await self.mirror.fetch()
        return False

    async def release_all(self) -> None:
        async def no_goals() -> Container[str]:
            return ()

        if self._has_claimed:
            await self.mirror.fetch()  # a push that was cut short may have arrived
            await self.release(no_goals)

    @property
    def _are_in_use(self) -> bool:
        settings = self.settings.current
        return settings.repo.claims and not settings.fork.upstream

    async def _by_path(self) -> Mapping[str, Claim]:
        """The claims on the branch as last fetched or pushed. One that cannot be read binds nobody."""
        tip = self.mirror.refs.get(CLAIMS)
        if tip == self._tip:
            return self._claims
        claims = {}
        files = await read_records(self.mirror, f"{tip}:claims") if tip else {}
        for name, data in files.items():
            with contextlib.suppress(WorkError):
                claims[f"claims/{name}"] = records.parse_claim(data)
        self._tip, self._claims = tip, claims
        return claims

    async def _draft_claim(self, goal_id: str, now: float, seconds: int, is_first: bool) -> Draft:
        """Adds our claim, in place of any that another host of the fleet has left on the goal."""
        files: dict[str, bytes | None] = {}
        for path, claim in (await self._by_path()).items():
            if claim.goal == goal_id and claim.agent in self._fleet:
                files[path] = None
        files[f"claims/{goal_id}.{self.agent}.aisp"] = new_records.claim(goal_id, self.agent, now, seconds)
        if is_first:
            files["claims/README.md"] = README
        return Draft(f"claim: {goal_id} {self.agent}", files)

    async def _draft_releases(self, needed: NeededGoals) -> list[Draft]:
        needless = await self.needless(needed)
        return [Draft(f"release: {claim.goal} {claim.agent}", {path: None}) for path, claim in needless.items()]

    async def _push(self, tip: str | None, drafts: list[Draft]) -> bool:
        head = tip
        for draft in drafts:
            head = await self.gateway.commit(head, draft)
        return await self.gateway.push(CLAIMS, head, tip, "; ".join(draft.message for draft in drafts))

    async def _is_contested(self, goal_id: str) -> bool:
        rival = (await self.of_others()).get(goal_id)
        return rival is not None and self.clock.now() <= rival.expires
