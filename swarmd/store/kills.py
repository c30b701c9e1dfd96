"""How often the host has killed Lean over one subject. Once is an outage; again and again, the text is the cause."""

from swarmd.store.database import Transaction
from swarmd.store.notes import Notes

MOST = 3

counts = Notes("kills", int)


def is_one_too_many(tx: Transaction, subject: str) -> bool:
    """Counts a kill, and starts again at the limit."""
    if (count := (counts.get(tx, subject) or 0) + 1) < MOST:
        counts.put(tx, subject, count)
        return False
    counts.drop(tx, subject)
    return True
