"""The one sourcer's lease. It is a ref on the origin, so that it binds every host.

Ours lasts until the cycle's result is visible to other hosts, and no longer.
"""

import contextlib
from dataclasses import dataclass, replace

import anyio
from pydantic import TypeAdapter

from swarmd.errors import Outage, WorkError
from swarmd.gateway.writes import WriteGateway
from swarmd.git.mirror import SOURCING_LEASE, Mirror
from swarmd.git.repository import Draft
from swarmd.goals.changes import NewGoals
from swarmd.landing import outbox
from swarmd.runtime.clock import Clock
from swarmd.sourcing.gate import SourcingLease
from swarmd.store.database import Store

LEASE = TypeAdapter(SourcingLease)
LEASE_MARGIN = 900
PARTING_SECONDS = 1.5


@dataclass(kw_only=True)
class SourcingLeaseKeeper:
    clock: Clock
    store: Store
    mirror: Mirror
    gateway: WriteGateway
    agent: str
    _to_leave: SourcingLease | None = None  # the count and the backoff to leave behind, until the origin has them

    async def read(self) -> SourcingLease:
        """The lease as last fetched or pushed."""
        tip = self.mirror.refs.get(SOURCING_LEASE)
        if tip is None:
            return SourcingLease()
        try:
            return replace(LEASE.validate_json(await self.mirror.read(f"{tip}:lease.json") or b""), commit=tip)
        except ValueError, WorkError:
            return SourcingLease(f"an unreadable lease (delete {SOURCING_LEASE} on the origin)", 2.0**34)

    async def take(self, found: SourcingLease, taken: SourcingLease) -> bool:
        """Replaces the lease that was found. Returns False when another host was quicker."""
        self.leave_behind(found)  # the push may take the lease and lose its answer
        return await self._swap(taken)

    def leave_behind(self, lease: SourcingLease) -> None:
        """Says which count and backoff the origin is to have once the lease is given back."""
        self._to_leave = lease

    async def settle(self) -> None:
        """Gives our lease back, or renews it while new goals of ours are not yet in sight of other hosts."""
        to_leave, held = self._to_leave, await self.read()
        if held.owner != self.agent:
            return
        lease, now = replace(to_leave or held, commit=held.commit), self.clock.now()
        entries = await self.store.run(outbox.entries)
        if not any(entry.kind == NewGoals.kind and not entry.pull_number for entry in entries):
            lease = lease.released()
        elif to_leave or held.expires < now + LEASE_MARGIN / 2:
            lease = lease.held_by(self.agent, now + LEASE_MARGIN)
        else:
            return
        if await self._swap(lease):
            self._to_leave = None

    async def try_to_settle(self) -> None:
        """Settles the lease as a cycle ends, also when it is cancelled. What fails is left to the arm's next step."""
        with contextlib.suppress(Outage):
            try:
                await self.settle()
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(PARTING_SECONDS, shield=True), contextlib.suppress(Outage):
                    await self.settle()
                raise

    async def _swap(self, lease: SourcingLease) -> bool:
        """Pushes the lease, if the origin still has the one that it was derived from."""
        message = f"sourcing: held by {lease.owner}" if lease.owner else "sourcing: free"
        sha = await self.gateway.commit(
            None, Draft(message, {"lease.json": LEASE.dump_json(lease, exclude={"commit"})})
        )
        if await self.gateway.push(SOURCING_LEASE, sha, lease.commit, message):
            return True
        await self.mirror.fetch()
        return False
