"""Shows an item's record on the forge: its comment, label, review, status, reactions and calls. It decides nothing."""

import contextlib
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace

from swarmd.errors import Denied
from swarmd.forge.protocol import Comment, Forge, Gone, Refused, Review
from swarmd.gateway.identity import Identity
from swarmd.gateway.writes import WriteGateway
from swarmd.maintenance import item_records, job_queue, wording
from swarmd.maintenance.item import OWN_LABELS, ItemRecord, LiveItem
from swarmd.runtime.digest import digest
from swarmd.runtime.logs import log
from swarmd.store.database import Store
from swarmd.store.leases import Lease

type Amendment = Callable[[ItemRecord], ItemRecord]


@dataclass(frozen=True, kw_only=True)
class CommentWriter:
    store: Store
    forge: Forge
    gateway: WriteGateway
    identity: Identity

    async def show(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        """Writes what is out of date. Returns the record with what has been written noted in it."""
        if record.must_dequeue:  # first, since the forge is merging meanwhile
            await self.gateway.dequeue(await self.forge.pull(item.number), "it is no longer to be merged", lease)
            record = await self._note(record, item, lambda old: replace(old, must_dequeue=False))
        if record.is_halted:  # the label is what holds one of our own pull requests, so no other write may delay it
            with contextlib.suppress(Denied):
                record = await self._show_label(record, item, lease)
        if record.is_shown and not item.locked:
            for show_part in (self._show_comment, self._show_reactions, self._show_findings, self._show_call):
                record = await show_part(record, item, lease)
        if record.is_shown:
            record = await self._show_status(record, item, lease)
        return await self._show_label(record, item, lease)

    async def _show_label(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        if record.is_labelled:
            return record
        label = record.label
        await self._write_label(item, label, lease)
        record = await self._note(record, item, lambda old: replace(old, is_labelled=old.label == label))
        await self.store.run(job_queue.wake, item.number)
        return record

    async def _show_comment(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        body = wording.comment(record, item)
        if record.posted != digest(body):
            known = record.comment if record.posted else None
            record = await self._note(record, item, lambda old: replace(old, posted=""))
            comment = await self._write_comment(item.number, body, known, lease)
            record = await self._note(record, item, lambda old: replace(old, comment=comment, posted=digest(body)))
        return await self._note(record, item, lambda old: replace(old, shown_version=item.version))

    async def _show_reactions(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        done = record.unanswered
        for place, comment_id in done:
            await _if_allowed(self.gateway.react(item.number, place, comment_id, lease), "a reaction", item)

        def answered(old: ItemRecord) -> ItemRecord:
            return replace(old, unanswered=tuple(each for each in old.unanswered if each not in done))

        return await self._note(record, item, answered)

    async def _show_findings(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        review = record.review
        if not (review and review.notes) or record.posted_findings == (key := digest(review.head, review.notes)):
            return record
        marker = wording.marker("review", key)
        if not await self._has_written(marker, await self.forge.reviews(item.number)):
            body = f"{marker}\n\n{wording.review_body(review)}"
            await _if_allowed(
                self.gateway.review(item.number, review.head, body, review.notes, lease), "a review", item
            )
        return await self._note(record, item, lambda old: replace(old, posted_findings=key))

    async def _show_call(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        """A call is a new comment, since an edit notifies nobody."""
        call = record.call
        if not call:
            return record
        marker = call.partition("\n")[0]
        if not await self._has_written(marker, await self.forge.comments(item.number)):
            await _if_allowed(self.gateway.comment(item.number, call, None, lease), "a comment", item)
        return await self._note(record, item, lambda old: replace(old, call="") if old.call == call else old)

    async def _show_status(self, record: ItemRecord, item: LiveItem, lease: Lease) -> ItemRecord:
        status = wording.status(record.review, item) if record.review and item.open else None
        if status is None or record.posted_status == (key := digest(item.head, status)):
            return record
        await _if_allowed(self.gateway.set_status(item.head, status, lease), "a status", item)
        return await self._note(record, item, lambda old: replace(old, posted_status=key))

    async def _has_written(self, marker: str, texts: Sequence[Comment | Review]) -> bool:
        """Whether one of these is ours and starts with the marker, as after a write whose answer was lost."""
        return any([await self.identity.is_own(each.author) for each in texts if each.body.startswith(marker)])

    async def _note(self, record: ItemRecord, item: LiveItem, change: Amendment) -> ItemRecord:
        """Makes the same change to the stored record, which may be newer, and to the one that is being shown."""
        changed = change(record)
        if changed != record:
            await self.store.run(item_records.amend, item.number, change)
        return changed

    async def _write_comment(self, number: int, body: str, known: int | None, lease: Lease) -> int | None:
        """Edits the comment with the id `known`, or finds or writes one. Returns its id."""
        if known is None:  # an earlier write may have arrived
            for comment in await self.forge.comments(number):
                if comment.body.startswith(wording.MARKER) and await self.identity.is_own(comment.author):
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


async def _if_allowed(write: Awaitable[object], what: str, item: LiveItem) -> None:
    """Makes a write that the work can do without."""
    try:
        await write
    except (Refused, Denied) as refusal:
        log.warning("write.refused", message=f"The forge refused {what} on #{item.number}: {refusal}")
