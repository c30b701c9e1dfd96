"""Brings each changed record and its live item into step: reads the item, settles a new verdict, shows the result."""

from dataclasses import dataclass, field

import anyio

from swarmd.errors import Denied, Outage
from swarmd.forge.protocol import Gone
from swarmd.maintenance import item_records
from swarmd.maintenance.comments import CommentWriter
from swarmd.maintenance.item_reader import ItemReader
from swarmd.maintenance.states import DENIED, MOST_DENIALS
from swarmd.maintenance.transactions import JobTransactions
from swarmd.maintenance.verdicts import settle_verdict
from swarmd.runtime.clock import Clock
from swarmd.runtime.logs import log
from swarmd.runtime.tasks import in_parallel
from swarmd.store.database import Store
from swarmd.store.leases import Lease, LeaseKeeper

AT_ONCE = 4
LOCKS = 64
SHORTEST_PAUSE, LONGEST_PAUSE = 0.1, 5


@dataclass(kw_only=True)
class ItemSync:
    repo: str
    clock: Clock
    store: Store
    leases: LeaseKeeper
    items: ItemReader
    writer: CommentWriter
    transactions: JobTransactions
    trouble: str = ""  # the latest failure
    pause: float = SHORTEST_PAUSE  # before due records are tried again; longer while another host is at one
    _locks: list[anyio.Lock] = field(default_factory=lambda: [anyio.Lock() for _ in range(LOCKS)])  # by number

    async def sync_due(self, most: int) -> None:
        """Syncs the records that are first in line. One that fails holds no other up, and is tried again later."""
        waiting = await self.store.run(item_records.unpublished, most)
        await in_parallel(self.sync, [each.number for each in waiting if each.due_in <= 0], AT_ONCE)

    async def sync(self, number: int) -> bool:
        """Syncs one record, if it has changed. Returns False when that failed, or another host is at it."""
        async with self._locks[number % LOCKS]:
            if not await self.store.run(item_records.is_unpublished, number):
                return True
            async with self.leases.holding(f"comment/{number}") as lease:
                self.pause = SHORTEST_PAUSE if lease else min(2 * self.pause, LONGEST_PAUSE)
                return lease is not None and await self._sync_under(lease, number)

    async def _sync_under(self, lease: Lease, number: int) -> bool:
        try:
            record = await self.items.record(number)  # first, so that the item is at least as new as any verdict
            item = await self.items.read(number)
            if record.proposed:
                record = await self.store.run(settle_verdict, record.proposed, item, self.repo)
            shown = await self.writer.show(record, item, lease)
            await self.store.run(item_records.note_published, number, shown)
        except Gone:
            await self.store.run(item_records.note_published, number, None)
        except Outage as error:
            await self._postpone(number, error)
            return False
        return True

    async def _postpone(self, number: int, error: Outage) -> None:
        trouble = f"#{number} cannot be updated: {error}"
        if trouble != self.trouble:
            log.warning("comment.postponed", message=trouble, item=number)
        self.trouble = trouble
        failures = await self.store.run(item_records.postpone, number, (error.retry_at or 0) - self.clock.now())
        if isinstance(error, Denied) and failures >= MOST_DENIALS:
            log.error("comment.denied", message=f"Giving up on #{number}: {error}", item=number)
            await self.store.run(self.transactions.give_up_item, number, str(error), DENIED)
