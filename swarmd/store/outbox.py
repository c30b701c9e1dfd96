"""Finished work that main does not have yet. An entry leaves only when main has it, or no longer wants it."""

from dataclasses import asdict, dataclass
from typing import Any

import sqlalchemy as sa

from swarmd.store.database import Transaction
from swarmd.store.tables import outbox


@dataclass(frozen=True)
class Progress:
    branch: str | None = None  # chosen, and saved, before it is first pushed
    heads: tuple[str, ...] = ()  # every commit that we meant that branch to have; the last is current
    base: str = ""  # the commit of main under that last head
    pushed: bool = False
    pull: int | None = None
    opened_at: float = 0
    armed: bool = False
    closed: bool = False  # by someone else, without merging
    is_retried: bool = False  # the operator wants a new pull request in place of the closed one
    reruns: int = 0
    deferrals: int = 0  # merges that the forge put off
    deferred_at: float = 0  # when it first did
    failures: int = 0
    not_before: float = 0
    problem: str = ""


@dataclass(frozen=True)
class Entry:
    id: int
    kind: str
    subject: str
    progress: Progress
    created_at: float

    @property
    def whereabouts(self) -> str:
        progress = self.progress
        if progress.pull:
            place = f"in pull request #{progress.pull}"
        else:
            place = f"queued on {progress.branch}" if progress.pushed else "stored and not yet published"
        return f"its {self.kind} change is {place}" + (f": {progress.problem}" if progress.problem else "")


def add(tx: Transaction, kind: str, subject: str, change: Any) -> int:
    """A second change of one kind for one subject adds nothing, so storing twice is safe."""
    row = {"kind": kind, "subject": subject, "change": change, "progress": {}, "created_at": tx.now}
    tx.execute(tx.insert(outbox).values(row).on_conflict_do_nothing())
    tx.announce()
    same = sa.select(outbox.c.id).where(outbox.c.kind == kind, outbox.c.subject == subject)
    return int(tx.execute(same).scalar_one())


def entries(tx: Transaction, entry_id: int | None = None) -> list[Entry]:
    query = sa.select(outbox.c.id, outbox.c.kind, outbox.c.subject, outbox.c.progress, outbox.c.created_at)
    rows = tx.execute(query.where(outbox.c.id == entry_id) if entry_id else query.order_by(outbox.c.id))
    return [
        Entry(id, kind, subject, Progress(**progress | {"heads": tuple(progress.get("heads", ()))}), created_at)
        for id, kind, subject, progress, created_at in rows
    ]


def change(tx: Transaction, entry_id: int) -> Any:
    return tx.execute(sa.select(outbox.c.change).where(outbox.c.id == entry_id)).scalar_one()


def rewrite(tx: Transaction, entry_id: int, change: Any) -> None:
    tx.execute(sa.update(outbox).where(outbox.c.id == entry_id).values(change=change))


def advance(tx: Transaction, entry_id: int, progress: Progress) -> None:
    tx.execute(sa.update(outbox).where(outbox.c.id == entry_id).values(progress=asdict(progress)))


def remove(tx: Transaction, entry_id: int) -> None:
    tx.execute(sa.delete(outbox).where(outbox.c.id == entry_id))
    tx.announce()
