"""How often the host has killed Lean over one subject. Once is an outage; again and again, the text is the cause."""

from swarmd.store.database import Transaction
from swarmd.store.notes import Notes

MOST = 3
CANDIDATE = "candidate/"  # before its id; a goal goes by its id alone

counts = Notes("kills", int)


def count_kill(tx: Transaction, subject: str) -> bool:
    """Counts a kill, and says whether the subject is now to blame."""
    count = (counts.get(tx, subject) or 0) + 1
    counts.put(tx, subject, count)
    return count >= MOST


def forget_candidates(tx: Transaction) -> None:
    counts.drop(tx, *(subject for subject in counts.keys(tx) if subject.startswith(CANDIDATE)))
