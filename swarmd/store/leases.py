"""Leases with an owner, an expiry and a fence. A later holder of a name always has a higher fence."""

import contextlib
from collections.abc import AsyncIterator, Collection, Iterator
from dataclasses import dataclass

import anyio
import sqlalchemy as sa

from swarmd.errors import Outage
from swarmd.runtime.clock import DAY
from swarmd.store.database import Store, Transaction
from swarmd.store.tables import leases


class LeaseLost(Outage):
    """Another host may have taken the work over, so this one must not write."""


@dataclass(frozen=True)
class Lease:
    name: str
    fence: int


def acquire(tx: Transaction, name: str) -> Lease | None:
    tx.execute(sa.delete(leases).where(leases.c.name == name, leases.c.expires_at <= tx.now))
    row = tx.insert(leases).values(name=name, owner=tx.owner, expires_at=tx.now + tx.lease_seconds)
    fence = tx.execute(row.on_conflict_do_nothing().returning(leases.c.fence)).scalar()
    return None if fence is None else Lease(name, fence)


def require(tx: Transaction, lease: Lease) -> None:
    """Raises `LeaseLost` unless the lease is live. Renews it, so that the write which follows has a whole term."""
    live = sa.update(leases).where(leases.c.fence == lease.fence, leases.c.expires_at > tx.now)
    if not tx.execute(live.values(expires_at=tx.now + tx.lease_seconds)).rowcount:
        raise LeaseLost(f"the lease on {lease.name} ran out")


def release(tx: Transaction, lease: Lease) -> None:
    tx.execute(sa.delete(leases).where(leases.c.fence == lease.fence))


@contextlib.contextmanager
def briefly(tx: Transaction, name: str) -> Iterator[bool]:
    """Holds a lease for a part of one transaction. Yields False when someone else holds it."""
    lease = acquire(tx, name)
    yield lease is not None
    if lease:
        release(tx, lease)


def release_own(tx: Transaction) -> None:
    tx.execute(sa.delete(leases).where(leases.c.owner == tx.owner))


def renew(tx: Transaction, fences: list[int]) -> None:
    """Gives these leases a new term, also where one ran out but nobody took it."""
    tx.execute(sa.update(leases).where(leases.c.fence.in_(fences)).values(expires_at=tx.now + tx.lease_seconds))
    tx.execute(sa.delete(leases).where(leases.c.expires_at <= tx.now - DAY))  # until then its owner may be back


def still_standing(tx: Transaction, held: Collection[Lease]) -> set[Lease]:
    """Those of these leases that nobody has taken away."""
    query = sa.select(leases.c.fence).where(leases.c.fence.in_([lease.fence for lease in held]))
    fences = set(tx.execute(query).scalars())
    return {lease for lease in held if lease.fence in fences}


def holders(tx: Transaction, prefix: str) -> dict[str, str]:
    """The owner of each live lease with this prefix, by the rest of its name."""
    live = sa.select(leases.c.name, leases.c.owner).where(leases.c.expires_at > tx.now)
    return {name.removeprefix(prefix): owner for name, owner in tx.execute(live) if name.startswith(prefix)}


class LeaseKeeper:
    """The leases that this process holds. The daemon calls `renew` often enough to keep them."""

    def __init__(self, store: Store) -> None:
        self.store = store
        self.held: set[Lease] = set()

    @contextlib.asynccontextmanager
    async def holding(self, name: str) -> AsyncIterator[Lease | None]:
        """Holds the lease for as long as the block lasts. Yields None when someone else holds it."""
        async with self.keeping(await self.store.run(acquire, name)) as lease:
            yield lease

    @contextlib.asynccontextmanager
    async def keeping(self, lease: Lease | None) -> AsyncIterator[Lease | None]:
        if lease is None:
            yield None
            return
        self.held.add(lease)
        try:
            yield lease
        finally:
            self.held.discard(lease)
            with anyio.CancelScope(shield=True), contextlib.suppress(Outage):  # else it runs out by itself
                await self.store.run(release, lease)

    async def renew(self) -> None:
        await self.store.run(renew, [lease.fence for lease in self.held])
