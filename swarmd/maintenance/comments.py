"""Shows an item's record on the forge, in one comment and one label. It decides nothing."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from swarmd.forge.protocol import Forge, Gone, Refused
from swarmd.gateway.identity import Identity
from swarmd.gateway.writes import WriteGateway
from swarmd.maintenance import item_records, job_queue, text
from swarmd.maintenance.item import OWN_LABELS, ItemRecord, LiveItem
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.store.database import Store
from swarmd.store.leases import Lease


@dataclass(frozen=True, kw_only=True)
class CommentWriter:
    store: Store
    forge: Forge
    gateway: WriteGateway
    identity: Identity

    async def show(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        """Writes what is out of date. Returns the record with what has been written noted in it."""
        body = text.comment(record, item.head)
        if record.is_shown and record.posted != digest(body) and not item.locked:
            known = record.comment if record.posted else None
            record = await self._note(record, item, lambda old: replace(old, posted=""))
            comment = await self._write_comment(item.number, body, known, lease)
            record = await self._note(record, item, lambda old: replace(old, comment=comment, posted=digest(body)))
        if not record.is_labelled:
            label = record.label
            await self._write_label(item, label, lease)
            record = await self._note(record, item, lambda old: replace(old, is_labelled=old.label == label))
            await self.store.run(job_queue.wake, item.number)
        return record

    async def _note(self, record: ItemRecord, item: LiveItem, change: Callable[[ItemRecord], ItemRecord]) -> ItemRecord:
        """Makes the same change to the stored record, which may be newer, and to the one that is being shown."""
        await self.store.run(item_records.amend, item.number, change)
        return change(record)

    async def _write_comment(self, number: int, body: str, known: int | None, lease: Lease) -> int | None:
        """Edits the comment with the id `known`, or finds or writes one. Returns its id."""
        if known is None:  # an earlier write may have arrived
            for comment in await self.forge.comments(number):
                if comment.body.startswith(text.MARKER) and await self.identity.is_own(comment.author):
                    if comment.body.replace("\r\n", "\n").strip() == body:
                        return comment.id
                    known = comment.id
        try:
            return await self.gateway.comment(number, body, known, lease)
        except Refused as refusal:
            if isinstance(refusal, Gone) and known:  # someone deleted it
                return await self._write_comment(number, body, None, lease)
            log.warning("comment.refused", message=f"The forge refused the comment on #{number}: {refusal}")
            return known

    async def _write_label(self, item: LiveItem, label: str, lease: Lease) -> None:
        try:
            if label and label not in item.labels and item.open:
                await self.gateway.add_label(item.number, label, lease)
            for other in sorted(item.labels.intersection(OWN_LABELS) - {label}):
                await self.gateway.remove_label(item.number, other, lease)
        except Refused as refusal:
            log.warning("label.refused", message=f"The forge refused a label on #{item.number}: {refusal}")
