"""Every write to the origin or the forge: noted before it is made, and again with how it ended."""

import sqlalchemy as sa

from swarmd.runtime.clock import DAY
from swarmd.store.database import Transaction
from swarmd.store.leases import Lease, require
from swarmd.store.tables import ledger

KEEP = 90 * DAY


def intend(tx: Transaction, action: str, target: str, detail: str, lease: Lease | None) -> int:
    if lease:
        require(tx, lease)
    row = sa.insert(ledger).values(action=action, target=target, detail=detail, owner=tx.owner, intended_at=tx.now)
    return int(tx.execute(row.returning(ledger.c.id)).scalar_one())


def conclude(tx: Transaction, entry: int, outcome: str) -> None:
    tx.execute(sa.update(ledger).where(ledger.c.id == entry).values(outcome=outcome))


def prune(tx: Transaction) -> None:
    tx.execute(sa.delete(ledger).where(ledger.c.intended_at < tx.now - KEEP))
