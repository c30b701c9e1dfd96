"""Small typed records by key: what is known of a goal, a pause, a refused candidate."""

from dataclasses import dataclass
from typing import Generic, TypeVar

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.pool.selection import GoalState
from swarmd.store.database import Transaction
from swarmd.store.spool import Proposal
from swarmd.store.tables import notes

T = TypeVar("T")


class Notes(Generic[T]):
    def __init__(self, kind: str, shape: type[T]) -> None:
        self.kind = kind
        self.shape = TypeAdapter(shape)

    def all(self, tx: Transaction) -> dict[str, T]:
        return self._where(tx)

    def some(self, tx: Transaction, keys: list[str]) -> dict[str, T]:
        return self._where(tx, notes.c.key.in_(keys))

    def get(self, tx: Transaction, key: str) -> T | None:
        return self.some(tx, [key]).get(key)

    def _where(self, tx: Transaction, *conditions: sa.ColumnElement[bool]) -> dict[str, T]:
        rows = tx.execute(sa.select(notes.c.key, notes.c.value).where(notes.c.kind == self.kind, *conditions))
        return {key: self.shape.validate_python(value) for key, value in rows}

    def put(self, tx: Transaction, key: str, note: T) -> None:
        value = self.shape.dump_python(note, mode="json")
        row = tx.insert(notes).values(kind=self.kind, key=key, value=value)
        tx.execute(row.on_conflict_do_update(index_elements=["kind", "key"], set_={"value": row.excluded.value}))

    def drop(self, tx: Transaction, *keys: str) -> None:
        tx.execute(sa.delete(notes).where(notes.c.kind == self.kind, notes.c.key.in_(keys)))


@dataclass(frozen=True)
class Pause:
    reason: str
    until: float | None = None  # None: until the operator resumes it
    failures: int = 0  # outages in a row, which lengthen the next pause

    def holds(self, now: float) -> bool:
        return self.until is None or now < self.until


goal_states = Notes("goal", GoalState)
recompositions = Notes("recomposition", str)  # by parent: its proof from its sub-goals
orphans = Notes("orphan", Proposal)  # by goal: a verified proof whose goal left main, and may come back
offered_candidates = Notes("offered", str)  # by backlog file: its fingerprint when it was judged
operator_pauses = Notes("paused", Pause)  # by arm or provider
provider_outages = Notes("outage", Pause)
spend_forgiven = Notes("forgiven", float)  # by subject: runs before this time no longer count against it
