"""The comments, heads and schedule slots that intake has dealt with, so that no host deals with one again."""

from typing import NamedTuple

import sqlalchemy as sa

from swarmd.runtime.clock import DAY
from swarmd.store.database import Transaction
from swarmd.store.notes import Notes
from swarmd.store.tables import seen_events

FIRST_LOOK_BACK = 3 * 3600
KEEP = 7 * DAY


class EventKey(NamedTuple):
    name: str
    at: float


class Cursor(NamedTuple):
    read_until: float  # comments have been read up to this time
    floor: float  # and events before this one count as seen


cursors = Notes("comments", Cursor)


def cursor(tx: Transaction, reached: float = 0) -> Cursor:
    """The cursor, moved on to `reached` if that is later."""
    stored = cursors.get(tx, "cursor")
    old = stored or Cursor(tx.now - FIRST_LOOK_BACK, tx.now - FIRST_LOOK_BACK)
    new = Cursor(max(old.read_until, reached), max(old.floor, reached - KEEP))
    if new != stored:
        cursors.put(tx, "cursor", new)
    return new


def is_seen(tx: Transaction, event: EventKey) -> bool:
    if event.at < cursor(tx).floor:
        return True
    return tx.execute(sa.select(seen_events.c.key).where(seen_events.c.key == event.name)).first() is not None


def note_seen(tx: Transaction, event: EventKey) -> bool:
    """Records the event. Returns True the first time."""
    row = tx.insert(seen_events).values(key=event.name, at=event.at).on_conflict_do_nothing()
    return tx.execute(row.returning(seen_events.c.key)).first() is not None


def prune(tx: Transaction) -> None:
    if stored := cursors.get(tx, "cursor"):
        tx.execute(sa.delete(seen_events).where(seen_events.c.at < stored.floor))
