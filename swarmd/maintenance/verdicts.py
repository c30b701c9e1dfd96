"""Decides whether a finished review counts.

A review takes minutes, and its item may change meanwhile. So a job only *proposes* its verdict. That takes effect here,
once the item has been read again and is still the version that was reviewed.
"""

from dataclasses import replace

from swarmd.maintenance import item_records, job_queue
from swarmd.maintenance.item import ItemRecord, LiveItem, ReviewResult
from swarmd.maintenance.routing import review_request
from swarmd.store.database import Transaction


def settle_verdict(tx: Transaction, proposed: ReviewResult, item: LiveItem, repo: str) -> ItemRecord:
    """Accepts or voids a verdict that was proposed before `item` was read. Returns the record as it is to be shown."""
    job_queue.wake(tx, item.number)
    record = item_records.get(tx, item.number)
    if record.proposed != proposed:  # a newer one has come. The record stays due, so the next pass settles that
        return replace(record, proposed=None)
    is_void = not proposed.covers(item)
    if is_void and item.open and not record.loop:  # a loop asks for its own reviews
        job_queue.enqueue(tx, review_request(repo, item.number, proposed.instructions, may_comment=record.is_shown))
    settled = _voided(record, item) if is_void else _accepted(record)
    return item_records.amend(tx, item.number, lambda _: settled)


def _accepted(record: ItemRecord) -> ItemRecord:
    return replace(record, review=record.proposed, proposed=None, note=record.note if record.loop else "")


def _voided(record: ItemRecord, item: LiveItem) -> ItemRecord:
    note = "It changed while it was being reviewed, so that verdict is void." if item.open else ""
    return replace(record, proposed=None, note=note)
