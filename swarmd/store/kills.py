"""How often the host has killed Lean over one subject. Once is an outage; again and again, the text is the cause."""

from swarmd.store.database import Transaction
from swarmd.store.notes import Notes

MOST = 3
CANDIDATE = "candidate/"  # before its id; a goal goes by its id alone

counts = Notes("kills", int)


def is_one_too_many(tx: Transaction, subject: str) -> bool:
    """Counts a kill."""
    counts.put(tx, subject, count := (counts.get(tx, subject) or 0) + 1)
    return count >= MOST


def forget_candidates(tx: Transaction) -> None:
    counts.drop(tx, *(subject for subject in counts.all(tx) if subject.startswith(CANDIDATE)))
