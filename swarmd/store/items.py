"""The record of each issue and pull request, and whether the forge shows it yet."""

from collections.abc import Callable

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.jobs.record import Record
from swarmd.store.database import Transaction
from swarmd.store.tables import items

LOCK = "jobs"  # shared with the queue, since a record and its jobs change together
RECORD = TypeAdapter(Record)


def record(tx: Transaction, number: int) -> Record:
    found = tx.execute(sa.select(items.c.record).where(items.c.number == number)).scalar()
    return Record() if found is None else RECORD.validate_python(found)


def amend(tx: Transaction, number: int, change: Callable[[Record], Record]) -> Record:
    """A record that changes is due to be published."""
    tx.lock(LOCK)
    old = record(tx, number)
    if (new := change(old)) != old:
        values = {"record": RECORD.dump_python(new, mode="json"), "publish_at": tx.now}
        row = tx.insert(items).values(number=number, failures=0, **values)
        tx.execute(row.on_conflict_do_update(index_elements=["number"], set_=values))
    return new


def unpublished(tx: Transaction, most: int) -> list[tuple[int, float, int]]:
    """The number, seconds until it is due, and failures of the records that are first in line."""
    query = sa.select(items.c.number, items.c.publish_at - tx.now, items.c.failures).where(
        items.c.publish_at.is_not(None)
    )
    return [tuple(row) for row in tx.execute(query.order_by(items.c.publish_at).limit(most))]


def is_unpublished(tx: Transaction, number: int) -> bool:
    return tx.execute(sa.select(items.c.publish_at).where(items.c.number == number)).scalar() is not None


def published(tx: Transaction, number: int, shown: Record | None) -> None:
    """`shown` is None where the item can show nothing."""
    tx.lock(LOCK)
    if shown in (None, record(tx, number)):
        tx.execute(sa.update(items).where(items.c.number == number).values(publish_at=None, failures=0))


def postpone(tx: Transaction, number: int, wait: Callable[[int], float]) -> None:
    failures = 1 + (tx.execute(sa.select(items.c.failures).where(items.c.number == number)).scalar() or 0)
    later = {"publish_at": tx.now + wait(failures), "failures": failures}
    tx.execute(sa.update(items).where(items.c.number == number).values(later))
