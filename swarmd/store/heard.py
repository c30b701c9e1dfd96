"""What intake has dealt with already, so that no host deals with it again."""

import sqlalchemy as sa

from swarmd.runtime.clock import DAY
from swarmd.store.database import Transaction
from swarmd.store.notes import Notes
from swarmd.store.tables import heard

FIRST_LOOK_BACK = 3 * 3600
KEEP_HEARD = 7 * DAY

# The time up to which comments have been read, and the one before which they are no longer listened to.
cursors = Notes("comments", tuple[float, float])


def cursor(tx: Transaction, reached: float = 0) -> tuple[float, float]:
    old = cursors.get(tx, "cursor")
    read, floor = old or (tx.now - FIRST_LOOK_BACK,) * 2
    if (new := (max(read, reached), max(floor, reached - KEEP_HEARD))) != old:
        cursors.put(tx, "cursor", new)
    return new


def is_heard(tx: Transaction, key: str, at: float) -> bool:
    return at < cursor(tx)[1] or bool(tx.execute(sa.select(heard.c.key).where(heard.c.key == key)).first())


def hear(tx: Transaction, key: str, at: float) -> bool:
    """True the first time."""
    row = tx.insert(heard).values(key=key, at=at).on_conflict_do_nothing()
    return tx.execute(row.returning(heard.c.key)).first() is not None


def prune(tx: Transaction) -> None:
    if reached := cursors.get(tx, "cursor"):
        tx.execute(sa.delete(heard).where(heard.c.at < reached[1]))
