import pytest

from swarmd.config import BudgetSettings
from swarmd.runtime.clock import DAY
from swarmd.store.budget import Charge, Metering, Spent, Usage, allowance, charge, over_budget, reservation

CAPS = BudgetSettings(run_usd=4, goal_usd=8, day_usd=10, run_tokens=10, day_tokens=25, day_runs=5)


@pytest.mark.parametrize(
    ("metering", "runs", "key"),
    [(Metering.USD, 2, "day_usd"), (Metering.TOKENS, 2, "day_tokens"), (Metering.RUNS, 5, "day_runs")],
)
def test_each_kind_of_provider_meets_its_own_cap_which_lifts_when_the_oldest_run_ages_out(metering, runs, key):
    wanted = reservation(metering, allowance(CAPS))
    today = [Spent(100 + n, wanted) for n in range(runs)]
    assert over_budget(wanted, CAPS, today[:-1], None) is None
    over = over_budget(wanted, CAPS, today, None)
    assert key in over.reason
    assert over.until == 100 + DAY
    assert over_budget(charge(Metering.FREE, Usage(9, 9)), CAPS, today, Charge(99, 99, 99)) is None


def test_a_goals_cap_does_not_lift_with_time():
    over = over_budget(Charge(usd=4, runs=1), CAPS, [], Charge(usd=4.5))
    assert over.per_goal is True
    assert over.until is None


def test_a_small_daily_cap_shrinks_the_run_rather_than_forbid_it():
    assert allowance(BudgetSettings(day_usd=2)).usd == 2
