"""Claims on goals, taken by a push that only one rival can win."""

from collections.abc import Awaitable, Callable, Container, Mapping
from dataclasses import dataclass, field

import anyio

from swarmd.git.mirror import CLAIMS
from swarmd.git.repository import Draft
from swarmd.git.swarm import SwarmReader
from swarmd.pool import layouts
from swarmd.pool.records import Claim
from swarmd.publish.door import Door
from swarmd.store import fleet

PUSHES = 4
README = b"Each file here says which agent is working on a goal, and until when.\n"


async def no_goals() -> Container[str]:
    return ()


@dataclass
class Claims:
    door: Door
    reader: SwarmReader
    needed: Callable[[], Awaitable[Container[str]]] = no_goals  # the goals whose claims must stay
    # The other hosts of a fleet, and whether each is alive. Among them the database's leases decide.
    members: Mapping[str, bool] = field(default_factory=dict)
    has_claimed: bool = False
    _writing: anyio.Lock = field(default_factory=anyio.Lock)

    @property
    def in_use(self) -> bool:
        settings = self.door.settings
        return settings.repo.claims and not settings.fork.upstream

    async def call_the_roll(self) -> None:
        if self.door.store.is_shared:
            hosts = await self.door.store.run(fleet.hosts)
            self.members = {name: host.is_alive for name, host in hosts.items() if name != self.door.agent}

    async def of_others(self) -> dict[str, Claim]:
        """By goal, the one that lasts longest."""
        claims = sorted((await self.reader.claims()).values(), key=lambda claim: claim.expires)
        return {claim.goal: claim for claim in claims if claim.agent not in (self.door.agent, *self.members)}

    async def take(self, goal: str) -> float | None:
        """Takes or refreshes the claim and gives its expiry, or None when a rival has it. Fetches main too."""
        if not self.in_use:
            await self.reader.fetch()
            return float("inf")
        agent, ttl = self.door.agent, self.door.settings.prove.claim_seconds
        self.has_claimed = True
        async with self._writing:
            for _ in range(PUSHES):
                if await self._is_contested(goal):
                    return None
                now, tip = self.door.clock.now(), self.reader.mirror.refs.get(CLAIMS)
                claims = await self.reader.claims()
                files: dict[str, bytes | None] = {
                    path: None for path, claim in claims.items() if claim.goal == goal and claim.agent in self.members
                }
                files[f"claims/{goal}.{agent}.aisp"] = layouts.claim(goal, agent, now, ttl)
                draft = Draft(f"claim: {goal} {agent}", files if tip else files | {"claims/README.md": README})
                won = await self._push(tip, [*await self._releases(), draft])
                await self.reader.mirror.fetch()
                if won:
                    return None if await self._is_contested(goal) else int(now) + ttl
        return None

    async def release(self) -> bool:
        """Releases each of this agent's claims that is no longer needed. False: rivals kept the branch too busy."""
        async with self._writing:
            for _ in range(PUSHES):
                tip, releases = self.reader.mirror.refs.get(CLAIMS), await self._releases()
                if not releases or await self._push(tip, releases):
                    return True
                await self.reader.mirror.fetch()
        return False

    async def needless(self) -> dict[str, Claim]:
        """The claims of this agent, and of its fleet's dead hosts, that could go."""
        claims = await self.reader.claims() if self.in_use else {}
        if any(self.members.get(claim.agent) is False for claim in claims.values()):
            await self.call_the_roll()  # it may be back
        agents = {self.door.agent, *(member for member, is_alive in self.members.items() if not is_alive)}
        own = {path: claim for path, claim in claims.items() if claim.agent in agents}
        needed = await self.needed() if own else ()
        return {path: claim for path, claim in own.items() if claim.goal not in needed}

    async def _releases(self) -> list[Draft]:
        needless = await self.needless()
        return [Draft(f"release: {claim.goal} {claim.agent}", {path: None}) for path, claim in needless.items()]

    async def _push(self, tip: str | None, drafts: list[Draft]) -> bool:
        head = tip
        for draft in drafts:
            head = await self.door.commit(head, draft)
        return await self.door.push(CLAIMS, head, tip, "; ".join(draft.message for draft in drafts))

    async def _is_contested(self, goal: str) -> bool:
        rival = (await self.of_others()).get(goal)
        return rival is not None and self.door.clock.now() <= rival.expires
