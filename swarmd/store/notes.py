"""Small typed records by key: what is known of a goal, a pause, a refused candidate."""

import sqlalchemy as sa
from pydantic import TypeAdapter

from swarmd.store.database import Transaction
from swarmd.store.tables import notes

KEYS_PER_STATEMENT = 5000


class Notes[T]:
    def __init__(self, kind: str, shape: type[T]) -> None:
        self.kind = kind
        self.shape = TypeAdapter(shape)

    def all(self, tx: Transaction) -> dict[str, T]:
        return self._where(tx)

    def keys(self, tx: Transaction) -> set[str]:
        return set(tx.execute(sa.select(notes.c.key).where(notes.c.kind == self.kind)).scalars())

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
        for start in range(0, len(keys), KEYS_PER_STATEMENT):
            batch = keys[start : start + KEYS_PER_STATEMENT]
            tx.execute(sa.delete(notes).where(notes.c.kind == self.kind, notes.c.key.in_(batch)))
