"""Copies one store into another, as when a host joins a fleet."""

import sqlalchemy as sa

from swarmd.store import tables
from swarmd.store.database import Transaction

BATCH = 1000
# Rows are numbered afresh, so these say which the target has from an earlier move.
IDENTITY = {"jobs": ("subject", "intent", "created_at"), "ledger": ("owner", "action", "target", "intended_at")}


def copy_into(target: Transaction, source: sa.Engine) -> dict[str, int]:
    """Gives the rows read from each table. Where both stores have a row the target's stays, so it can be repeated."""
    counts = {}
    with source.connect() as connection:
        for table in tables.metadata.sorted_tables:
            if table in (tables.leases, tables.locks):  # they end with the process that held them
                continue
            is_numbered = "id" in table.c and isinstance(table.c.id.type, sa.Integer)
            columns = [
                column for column in table.c if column.name != "fence" and not (is_numbered and column.name == "id")
            ]
            rows = connection.execute(sa.select(*columns).order_by(*table.primary_key)).mappings()
            counts[table.name] = 0
            identity = IDENTITY.get(table.name, ())
            known = set(map(tuple, target.execute(sa.select(*table.c[identity])))) if identity else set()
            for batch in rows.partitions(BATCH):
                if new := [dict(row) for row in batch if tuple(row[name] for name in identity) not in known]:
                    target.connection.execute(target.insert(table).on_conflict_do_nothing(), new)
                counts[table.name] += len(batch)
    return counts
