"""Whether a paid run may start. A run is charged its reservation until it reports what it used."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from swarmd.config import BudgetSettings
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import DAY


class Metering(StrEnum):
    FREE = "free"
    USD = "usd"  # reports its cost, or has configured prices
    TOKENS = "tokens"  # reports tokens only
    RUNS = "runs"  # a flat-rate subscription, or a program that reports nothing


@dataclass(frozen=True)
class Usage:
    usd: float = 0
    tokens: int = 0


@dataclass(frozen=True)
class Charge:
    usd: float = 0
    tokens: int = 0
    runs: int = 0

    def __add__(self, other: Charge) -> Charge:
        return Charge(self.usd + other.usd, self.tokens + other.tokens, self.runs + other.runs)


@dataclass(frozen=True)
class Spent:
    at: float
    charge: Charge


@dataclass(frozen=True)
class OverBudget(Blocked):
    remedy: str = "time, or a higher cap"
    per_goal: bool = False  # it is the cap of one goal or job, rather than the day's


def allowance(caps: BudgetSettings) -> Usage:
    """A run's own cap, which no wider cap may undercut or nothing could ever start."""
    return Usage(
        min(caps.run_usd, caps.goal_usd, caps.day_usd),
        min(caps.run_tokens, caps.goal_tokens, caps.day_tokens),
    )


def charge(metering: Metering, usage: Usage) -> Charge:
    if metering is Metering.FREE:
        return Charge()
    return Charge(
        usd=usage.usd if metering is Metering.USD else 0,
        tokens=usage.tokens if metering is Metering.TOKENS else 0,
        runs=1,
    )


def over_budget(
    wanted: Charge, caps: BudgetSettings, today: Sequence[Spent], on_goal: Charge | None
) -> OverBudget | None:
    """Says which cap the wanted charge would break, if any. `today` is the last 24 hours' charges, oldest first."""
    if on_goal and (key := _exceeded(on_goal, wanted, caps, "goal")):
        return OverBudget(f"the goal's cap is spent (budget.{key} = {getattr(caps, key):g})", per_goal=True)
    total = sum((spent.charge for spent in today), Charge())
    if not (key := _exceeded(total, wanted, caps, "day")):
        return None
    reason = f"the daily cap is reached (budget.{key} = {getattr(caps, key):g})"
    for spent in today:
        total += Charge(-spent.charge.usd, -spent.charge.tokens, -spent.charge.runs)
        if not _exceeded(total, wanted, caps, "day"):
            return OverBudget(reason, until=spent.at + DAY)
    return OverBudget(reason)


def _exceeded(used: Charge, wanted: Charge, caps: BudgetSettings, scope: str) -> str | None:
    for unit in ("usd", "tokens", "runs"):
        amount = getattr(wanted, unit)
        if amount and getattr(used, unit) + amount > getattr(caps, f"{scope}_{unit}") + 1e-9:
            return f"{scope}_{unit}"
    return None
