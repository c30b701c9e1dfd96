"""The last week of the pool and of spend."""

from collections import defaultdict

import sqlalchemy as sa

from swarmd.runtime.clock import DAY
from swarmd.store.budget import Charge
from swarmd.store.database import Transaction
from swarmd.store.notes import Notes
from swarmd.store.runs import CHARGE
from swarmd.store.tables import runs

WEEK = 7 * DAY
POOL_SLOT = 300
SPEND_SLOT = DAY // 4

samples = Notes("pool", dict[str, int])  # by the start of a slot in which the counts changed


def note_pool(tx: Transaction, counts: dict[str, int]) -> None:
    samples.put(tx, str(int(tx.now // POOL_SLOT * POOL_SLOT)), counts)
    expired = [str(at) for at, _ in pool(tx) if at < tx.now - WEEK]
    samples.drop(tx, *expired[:-1])  # the last of them says how the week began


def pool(tx: Transaction) -> list[tuple[int, dict[str, int]]]:
    return sorted((int(at), counts) for at, counts in samples.all(tx).items())


def spend(tx: Transaction) -> dict[int, Charge]:
    """By the start of each slot, empty ones too."""
    end = int(tx.now // SPEND_SLOT + 1) * SPEND_SLOT
    paid = sa.select(runs.c.started_at, *CHARGE).where(runs.c.started_at >= end - WEEK, runs.c.charged_runs > 0)
    totals: defaultdict[int, Charge] = defaultdict(Charge)
    for at, *charge in tx.execute(paid):
        totals[int(at // SPEND_SLOT * SPEND_SLOT)] += Charge(*charge)
    return {at: totals[at] for at in range(end - WEEK, end, SPEND_SLOT)}
