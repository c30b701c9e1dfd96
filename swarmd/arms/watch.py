"""Keeps the view of the origin and the forge fresh, and tells the other arms when it changes."""

import anyio

from swarmd.arms.parts import Parts
from swarmd.errors import Outage
from swarmd.runtime.supervisor import Arm, Rest, State
from swarmd.store import fleet, leases, runs
from swarmd.store.database import Transaction

FETCH_SECONDS = 3 * 3600


class Watcher(Arm):
    name = "watch"

    def __init__(self, parts: Parts) -> None:
        super().__init__(parts.clock, parts.announce)
        self.parts = parts
        self._has_recovered = False
        self._recovering = anyio.Lock()

    async def look(self) -> None:
        parts = self.parts
        before = (parts.blindness, parts.pulls.listed, parts.reader.snapshot.commit)
        try:
            async with self._recovering:
                if not self._has_recovered:
                    await parts.store.run(_recover)
                    self._has_recovered = True
            await parts.door.credit()
            await parts.look_again()
            parts.blindness = None
        except Outage as error:
            parts.blindness = error
            raise
        finally:
            if before != (parts.blindness, parts.pulls.listed, parts.reader.snapshot.commit):
                parts.nudge()

    async def step(self) -> Rest:
        parts, poll = self.parts, self.parts.settings.repo.poll_seconds
        self.outage_seconds = (min(poll, 5), min(6 * poll, 300))
        if parts.reader.snapshot.commit:
            self.promise(FETCH_SECONDS)
        else:
            self.busy(f"fetching {parts.reader.mirror.url}", FETCH_SECONDS)
        await self.look()
        snapshot = parts.reader.snapshot
        reason = f"{parts.reader.mirror.branch} is at {snapshot.commit[:10]}"
        return Rest(State.IDLE, reason, self.clock.now() + poll)


def _recover(tx: Transaction) -> None:
    """Whatever the store has under this agent's name is left from its last life."""
    leases.release_own(tx)
    runs.settle_killed(tx)
    fleet.join(tx)  # before any claim, which fleet members must know for one of theirs
