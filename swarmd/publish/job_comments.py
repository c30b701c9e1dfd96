"""The publisher: reconciles records with their live items, then shows each in one comment and one label."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, fields, replace

import anyio

from swarmd.errors import Outage
from swarmd.forge.protocol import Forge, Gone, Item, Pull, Refused
from swarmd.forge.pulls import OpenPulls
from swarmd.jobs import text
from swarmd.jobs.record import OWN_LABELS, Live, Record
from swarmd.jobs.routing import review_request
from swarmd.publish.door import Door
from swarmd.runtime.backoff import backoff
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.runtime.tasks import in_parallel
from swarmd.store import items, jobs
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease, LeaseKeeper

AT_ONCE = 4


def as_live(item: Item) -> Live:
    shared = {each.name: getattr(item, each.name) for each in fields(Live) if hasattr(item, each.name)}
    if isinstance(item, Pull):
        return Live(**shared, head=item.head_sha, is_attended=bool(item.assignees or item.requested_reviewers))
    return Live(**shared, is_attended=bool(item.assignees))


@dataclass
class Publisher:
    door: Door
    forge: Forge
    pulls: OpenPulls
    leases: LeaseKeeper
    trouble: str = ""  # the latest failure
    respite: float = 0.1  # before the records that are still due; longer while another host is at one
    _locks: list[anyio.Lock] = field(default_factory=lambda: [anyio.Lock() for _ in range(64)])  # by number

    async def read(self, number: int) -> Item:
        """As a `Pull`, if it is one."""
        if self.pulls.numbered(number) or (await self.door.store.run(items.record, number)).is_pull:
            return await self.forge.pull(number)
        item = await self.forge.item(number)
        return await self.forge.pull(number) if item.is_pull else item

    async def is_own(self, login: str) -> bool:
        return login.lower() == (await self.door.credit()).login.lower()

    async def publish(self, numbers: Iterable[int]) -> None:
        """One that fails holds no other, and is tried again later."""
        await in_parallel(self.publish_now, numbers, AT_ONCE)

    async def publish_now(self, number: int) -> bool:
        """False when it could not, or another host is at it."""
        async with self._locks[number % len(self._locks)]:
            return await self._publish(number)

    async def _publish(self, number: int) -> bool:
        store = self.door.store
        if not await store.run(items.is_unpublished, number):
            return True
        async with self.leases.holding(f"comment/{number}") as lease:
            self.respite = 0.1 if lease else min(2 * self.respite, 5)
            if lease is None:
                return False
            try:
                await store.run(items.published, number, await self._sync(number, lease))
            except Gone:
                await store.run(items.published, number, None)
            except Outage as error:
                if self.trouble != (trouble := f"#{number} cannot be updated: {error}"):
                    log.warning("comment.postponed", message=trouble, item=number)
                self.trouble, least = trouble, (error.retry_at or 0) - self.door.clock.now()
                await store.run(items.postpone, number, lambda failures: max(least, backoff(failures, 2, 900)))
                return False
        return True

    async def _sync(self, number: int, lease: Lease) -> Record:
        """Gives the record as the forge now shows it."""
        record: Record

        async def note(change: Callable[[Record], Record]) -> None:
            nonlocal record
            record = change(record)
            await store.run(items.amend, number, change)

        store = self.door.store
        before = await store.run(items.record, number)  # first, so that the item is at least as new as any verdict
        item = as_live(await self.read(number))
        record = await store.run(self._reconcile, before, item) if before.proposed else before
        body = text.comment(record, item.head)
        if record.is_shown and record.posted != digest(body) and not item.locked:
            known = record.comment if record.posted else None
            await note(lambda old: replace(old, posted=""))
            comment = await self._show(number, body, known, lease)
            await note(lambda old: replace(old, comment=comment, posted=digest(body)))
        if not record.is_labelled:
            label = record.label
            await self._label(item, label, lease)
            await note(lambda old: replace(old, is_labelled=old.label == label))
            await store.run(jobs.wake, number)
        return record

    def _reconcile(self, tx: Transaction, before: Record, item: Live) -> Record:
        def settled(record: Record) -> Record:
            if record.proposed != before.proposed:  # a newer one has come, and the next pass takes it
                return record
            if record.proposed and record.proposed.version == item.version:
                return replace(record, review=record.proposed, proposed=None, note=record.note if record.loop else "")
            if item.open and record.proposed and not record.loop:
                terms = record.proposed.instructions
                jobs.enqueue(tx, review_request(self.forge.repo, item.number, terms, may_comment=record.is_shown))
            note = "It changed while it was being reviewed, so that verdict is void." if item.open else ""
            return replace(record, proposed=None, note=note)

        jobs.wake(tx, item.number)
        record = items.amend(tx, item.number, settled)
        return replace(record, proposed=None)

    async def _show(self, number: int, body: str, known: int | None, lease: Lease) -> int | None:
        if known is None:  # an earlier write may have arrived
            for comment in await self.forge.comments(number):
                if comment.body.startswith(text.MARKER) and await self.is_own(comment.author):
                    if comment.body.replace("\r\n", "\n").strip() == body:
                        return comment.id
                    known = comment.id
        try:
            written = await self.door.comment(number, body, known, lease)
        except Refused as refusal:
            if isinstance(refusal, Gone) and known:  # someone deleted it
                return await self._show(number, body, None, lease)
            log.warning("comment.refused", message=f"The forge refused the comment on #{number}: {refusal}")
            return known
        return written.id if written else None

    async def _label(self, item: Live, label: str, lease: Lease) -> None:
        try:
            if label and label not in item.labels and item.open:
                await self.door.add_label(item.number, label, lease)
            for other in sorted(item.labels.intersection(OWN_LABELS) - {label}):
                await self.door.remove_label(item.number, other, lease)
        except Refused as refusal:
            log.warning("label.refused", message=f"The forge refused a label on #{item.number}: {refusal}")
