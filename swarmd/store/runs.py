"""Provider runs and what they are charged. The charge is reserved before the run starts."""

import os
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, TypedDict, cast

import sqlalchemy as sa

from swarmd.config import BudgetSettings
from swarmd.runtime.clock import DAY
from swarmd.store.budget import Charge, OverBudget, Spent, over_budget
from swarmd.store.database import Transaction
from swarmd.store.notes import Notes
from swarmd.store.tables import runs

CHARGE = (runs.c.charged_usd, runs.c.charged_tokens, runs.c.charged_runs)
KEEP_FREE_RUNS = 30 * DAY

spend_forgiven = Notes("forgiven", float)  # by subject: runs before this time no longer count against it


class RunRow(TypedDict):
    id: str
    task: str
    subject: str
    provider: str
    owner: str
    started_at: float
    ended_at: float | None
    outcome: str | None
    detail: str | None
    model: str | None
    effort: str | None
    usd: float | None
    tokens: int | None
    charged_usd: float
    charged_tokens: int
    charged_runs: int


@dataclass(frozen=True)
class NewRun:
    id: str
    task: str
    subject: str
    provider: str
    capped_by_subject: bool = True


def new_run_id(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y%m%dt%H%M%S%fz-") + os.urandom(4).hex()


def reserve(tx: Transaction, run: NewRun, wanted: Charge, caps: BudgetSettings) -> OverBudget | None:
    if wanted != Charge():
        tx.lock("budget")
        on_subject = spent_on(tx, run.subject) if run.capped_by_subject else None
        if refusal := over_cap(tx, wanted, caps, on_subject):
            return refusal
    names = {"id": run.id, "task": run.task, "subject": run.subject, "provider": run.provider}
    tx.execute(sa.insert(runs).values(**names, owner=tx.owner, started_at=tx.now, **_columns(wanted)))
    return None


def settle(tx: Transaction, run_id: str, charged: Charge | None, **facts: Any) -> None:
    """Records the end of a run. With no `charged`, the reservation stands."""
    values = facts | (_columns(charged) if charged else {})
    tx.execute(sa.update(runs).where(runs.c.id == run_id).values(ended_at=tx.now, **values))


def judge(tx: Transaction, run_id: str, outcome: str, detail: str = "") -> None:
    """Records what became of the run's output."""
    tx.execute(sa.update(runs).where(runs.c.id == run_id).values(outcome=outcome, detail=detail[:2000]))


def settle_killed(tx: Transaction) -> None:
    unfinished = sa.update(runs).where(runs.c.owner == tx.owner, runs.c.ended_at.is_(None))
    tx.execute(unfinished.values(ended_at=tx.now, outcome="killed"))


def over_cap(tx: Transaction, wanted: Charge, caps: BudgetSettings, on_subject: Charge | None) -> OverBudget | None:
    """The day's runs are read one by one only when a cap is reached, to tell when it lifts."""
    if wanted == Charge() or not over_budget(wanted, caps, [Spent(tx.now, spent_today(tx))], on_subject):
        return None
    rows = tx.execute(sa.select(runs.c.started_at, *CHARGE).where(_paid_today(tx)).order_by(runs.c.started_at))
    return over_budget(wanted, caps, [Spent(at, Charge(*charge)) for at, *charge in rows], on_subject)


def spent_today(tx: Transaction) -> Charge:
    sums = sa.select(*(sa.func.coalesce(sa.func.sum(column), 0) for column in CHARGE)).where(_paid_today(tx))
    usd, tokens, count = tx.execute(sums).one()
    return Charge(float(usd), int(tokens), int(count))


def _paid_today(tx: Transaction) -> sa.ColumnElement[bool]:
    return sa.and_(runs.c.started_at > tx.now - DAY, runs.c.charged_runs > 0)


def spent_on(tx: Transaction, subject: str) -> Charge:
    since = spend_forgiven.get(tx, subject) or 0
    rows = tx.execute(sa.select(*CHARGE).where(runs.c.subject == subject, runs.c.started_at >= since))
    return sum((Charge(*row) for row in rows), Charge())


def recent(tx: Transaction, limit: int, subject: str | None = None, run_id: str | None = None) -> list[RunRow]:
    query = sa.select(runs).order_by(runs.c.started_at.desc(), runs.c.id.desc()).limit(limit)
    if subject:
        query = query.where(runs.c.subject == subject)
    if run_id:
        query = query.where(runs.c.id.endswith(run_id, autoescape=True))
    return [cast(RunRow, dict(row)) for row in tx.execute(query).mappings()]


def prune(tx: Transaction) -> None:
    tx.execute(sa.delete(runs).where(runs.c.started_at < tx.now - KEEP_FREE_RUNS, runs.c.charged_runs == 0))


def _columns(charge: Charge) -> dict[str, float]:
    return {"charged_usd": charge.usd, "charged_tokens": charge.tokens, "charged_runs": charge.runs}
