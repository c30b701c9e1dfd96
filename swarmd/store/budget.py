"""Whether a paid run may start. A run is charged its reservation until it reports what it used."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from swarmd.config import BudgetSettings
from swarmd.runtime.blocked import Blocked
from swarmd.runtime.clock import DAY

LEAST_SHARE_OF_A_RUN = 0.1  # with less than this left of a goal's cap, a run would only be cut short


class Metering(StrEnum):
    """The caps that a run is reserved against. Every run that is not free also counts as a run."""

    FREE = "free"
    USD = "usd"  # its replies have a price
    TOKENS = "tokens"  # they have none
    USD_AND_TOKENS = "usd and tokens"  # it may ask for models of either kind
    RUNS = "runs"  # a flat-rate subscription, or a program that reports nothing


@dataclass(frozen=True)
class Usage:
    usd: float = 0
    tokens: int = 0
    unpriced_tokens: int = field(default=0, compare=False)  # those of them that `usd` does not pay for

    def __add__(self, other: Usage) -> Usage:
        return Usage(self.usd + other.usd, self.tokens + other.tokens, self.unpriced_tokens + other.unpriced_tokens)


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


def allowance(caps: BudgetSettings, on_goal: Charge | None = None) -> Usage:
    """A run's own cap. No wider cap may undercut it, or nothing could start, and it ends where its goal's does."""
    spent = on_goal or Charge()
    usd = _lowered(min(caps.run_usd, caps.goal_usd, caps.day_usd), caps.goal_usd - spent.usd)
    tokens = _lowered(min(caps.run_tokens, caps.goal_tokens, caps.day_tokens), caps.goal_tokens - spent.tokens)
    return Usage(usd, int(tokens))


def _lowered(cap: float, left: float) -> float:
    return left if LEAST_SHARE_OF_A_RUN * cap <= left < cap else cap


def reservation(metering: Metering, most: Usage) -> Charge:
    """What a run that can use this much is charged until it has ended."""
    if metering is Metering.FREE:
        return Charge()
    return Charge(
        usd=most.usd if metering in (Metering.USD, Metering.USD_AND_TOKENS) else 0,
        tokens=most.tokens if metering in (Metering.TOKENS, Metering.USD_AND_TOKENS) else 0,
        runs=1,
    )


def charge(metering: Metering, used: Usage) -> Charge:
    """What a run that has used this much is charged."""
    return Charge() if metering is Metering.FREE else Charge(used.usd, used.unpriced_tokens, runs=1)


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
