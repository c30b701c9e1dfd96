"""The outbox's rows: finished work that main does not have yet."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.goals.changes import Change, Decomposition, Demotion, NewGoals, Proof, Reopening
from swarmd.landing.states import (
    Backoff,
    Branch,
    ClosedByPerson,
    InPullRequest,
    LandingState,
    OutboxEntry,
    Pushed,
    Stored,
)
from swarmd.store.database import Transaction
from swarmd.store.tables import outbox

CHANGES: dict[str, TypeAdapter[Any]] = {
    shape.kind: TypeAdapter(shape) for shape in (Proof, Decomposition, Demotion, Reopening, NewGoals)
}


def add(tx: Transaction, change: Change) -> int:
    """Stores a change, and returns its entry's id. A second of one kind for one subject adds nothing."""
    row = {"kind": change.kind, "subject": change.subject, "change": as_json(change), "progress": {}}
    tx.execute(tx.insert(outbox).values(**row, created_at=tx.now).on_conflict_do_nothing())
    tx.announce()
    same = sa.select(outbox.c.id).where(outbox.c.kind == change.kind, outbox.c.subject == change.subject)
    return int(tx.execute(same).scalar_one())


def entries(tx: Transaction) -> list[OutboxEntry]:
    """Every entry, oldest first."""
    return _entries_where(tx, sa.true())


def entry(tx: Transaction, entry_id: int) -> OutboxEntry | None:
    return next(iter(_entries_where(tx, outbox.c.id == entry_id)), None)


def change_of(tx: Transaction, entry: OutboxEntry) -> Change:
    stored = tx.execute(sa.select(outbox.c.change).where(outbox.c.id == entry.id)).scalar_one()
    change: Change = CHANGES[entry.kind].validate_python(stored)
    return change


def replace_change(tx: Transaction, entry_id: int, change: Change) -> None:
    tx.execute(sa.update(outbox).where(outbox.c.id == entry_id).values(change=as_json(change)))


def save(tx: Transaction, entry: OutboxEntry) -> None:
    """Stores the entry's state and backoff."""
    progress = asdict(StoredProgress.of(entry.state, entry.backoff))
    tx.execute(sa.update(outbox).where(outbox.c.id == entry.id).values(progress=progress))


def remove(tx: Transaction, entry_id: int) -> None:
    tx.execute(sa.delete(outbox).where(outbox.c.id == entry_id))
    tx.announce()


def as_json(change: Change) -> Any:
    return CHANGES[change.kind].dump_python(change, mode="json")


def _entries_where(tx: Transaction, condition: sa.ColumnElement[bool]) -> list[OutboxEntry]:
    columns = outbox.c["id", "kind", "subject", "progress", "created_at"]
    found = []
    for row in tx.execute(sa.select(*columns).where(condition).order_by(outbox.c.id)):
        progress = StoredProgress(**row.progress)
        found.append(OutboxEntry(row.id, row.kind, row.subject, progress.state, progress.backoff, row.created_at))
    return found


@dataclass(frozen=True)
class StoredProgress:
    """A state and its backoff, in the flat form that every release keeps in the column `progress`."""

    branch: str | None = None
    heads: Sequence[str] = ()
    base: str = ""
    pushed: bool = False
    pull: int | None = None
    opened_at: float = 0
    armed: bool = False
    closed: bool = False
    is_retried: bool = False
    reruns: int = 0
    deferrals: int = 0
    deferred_at: float = 0
    pushed_at: float = 0
    enqueued: int = 0
    unarmable: str = ""
    failures: int = 0
    not_before: float = 0
    problem: str = ""

    @classmethod
    def of(cls, state: LandingState, backoff: Backoff) -> StoredProgress:
        flat = cls(failures=backoff.failures, not_before=backoff.not_before, problem=backoff.problem)
        if state.branch:
            flat = replace(flat, branch=state.branch.name, heads=state.branch.heads, base=state.branch.base)
        if isinstance(state, Stored | Pushed):
            return replace(flat, pushed=isinstance(state, Pushed))
        flat = replace(flat, pushed=True, pull=state.number, opened_at=state.opened_at)
        if isinstance(state, ClosedByPerson):
            return replace(flat, closed=True, is_retried=state.is_retried)
        return replace(
            flat,
            armed=state.is_armed,
            reruns=state.reruns,
            deferrals=state.deferrals,
            deferred_at=state.deferred_at,
            pushed_at=state.pushed_at,
            enqueued=state.enqueued,
            unarmable=state.unarmable,
        )

    @property
    def state(self) -> LandingState:
        if self.branch is None:
            return Stored()
        branch = Branch(self.branch, tuple(self.heads), self.base)
        if self.pull is None:
            return Pushed(branch) if self.pushed else Stored(branch)
        if self.closed:
            return ClosedByPerson(branch, self.pull, self.opened_at, self.is_retried)
        return InPullRequest(
            branch,
            self.pull,
            self.opened_at,
            self.armed,
            self.reruns,
            self.deferrals,
            self.deferred_at,
            self.pushed_at,
            self.enqueued,
            self.unarmable,
        )

    @property
    def backoff(self) -> Backoff:
        return Backoff(self.not_before, self.problem, self.failures)
