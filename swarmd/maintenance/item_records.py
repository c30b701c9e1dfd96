"""The store's record of each issue and pull request, and whether the forge shows it yet."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.maintenance.item import ItemRecord
from swarmd.runtime.backoff import backoff
from swarmd.store.database import Transaction
from swarmd.store.tables import items

LOCK = "jobs"  # shared with the queue, since a record and its jobs change together
RECORD = TypeAdapter(ItemRecord)


class Unpublished(NamedTuple):
    number: int
    due_in: float  # seconds
    failures: int


def get(tx: Transaction, number: int) -> ItemRecord:
    found = tx.execute(sa.select(items.c.record).where(items.c.number == number)).scalar()
    return ItemRecord() if found is None else RECORD.validate_python(found)


def amend(tx: Transaction, number: int, change: Callable[[ItemRecord], ItemRecord]) -> ItemRecord:
    """Changes a record, and returns the new one. A record that has changed is due to be published."""
    tx.lock(LOCK)
    old = get(tx, number)
    new = change(old)
    if new != old:
        values = {"record": RECORD.dump_python(new, mode="json"), "publish_at": tx.now}
        row = tx.insert(items).values(number=number, failures=0, **values)
        tx.execute(row.on_conflict_do_update(index_elements=["number"], set_=values))
    return new


def some(tx: Transaction, numbers: Collection[int]) -> dict[int, ItemRecord]:
    rows = tx.execute(sa.select(items.c.number, items.c.record).where(items.c.number.in_(numbers)))
    return {number: RECORD.validate_python(record) for number, record in rows}


def make_due(tx: Transaction, number: int) -> None:
    """Has a record published again, though it has not changed."""
    tx.lock(LOCK)
    tx.execute(sa.update(items).where(items.c.number == number, items.c.publish_at.is_(None)).values(publish_at=tx.now))


def unpublished(tx: Transaction, most: int) -> list[Unpublished]:
    """The records that the forge does not show yet, the first in line first."""
    columns = sa.select(items.c.number, items.c.publish_at - tx.now, items.c.failures)
    rows = tx.execute(columns.where(items.c.publish_at.is_not(None)).order_by(items.c.publish_at).limit(most))
    return [Unpublished(*row) for row in rows]


def is_unpublished(tx: Transaction, number: int) -> bool:
    return tx.execute(sa.select(items.c.publish_at).where(items.c.number == number)).scalar() is not None


def note_published(tx: Transaction, number: int, shown: ItemRecord | None) -> None:
    """Takes the record out of the line, unless it has changed since. `shown` is None where the item is gone."""
    tx.lock(LOCK)
    if shown is None or shown == get(tx, number):
        tx.execute(sa.update(items).where(items.c.number == number).values(publish_at=None, failures=0))


def postpone(tx: Transaction, number: int, at_least: float) -> int:
    """Counts a failure to publish the record, and has it wait ever longer. Returns the count."""
    failures = 1 + (tx.execute(sa.select(items.c.failures).where(items.c.number == number)).scalar() or 0)
    publish_at = tx.now + max(at_least, backoff(failures, 2, 900))
    tx.execute(sa.update(items).where(items.c.number == number).values(publish_at=publish_at, failures=failures))
    return failures
