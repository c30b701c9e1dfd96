from dataclasses import replace

import pytest

from swarmd.goals.changes import DEMOTION
from swarmd.proving.retry_policy import (
    GoalState,
    Prover,
    after_failed_run,
    after_free_round,
    after_paid_round,
    after_turn,
    yet_to_try,
)

TACTICS = Prover("tactics", "t", deterministic=True)
MODEL = Prover("model", "m", deterministic=False, model="small")
BOTH = [TACTICS, MODEL]


def after_paid_rounds(count, state=None):
    state = state or GoalState()
    for _ in range(count):
        state = after_paid_round(after_failed_run(state, MODEL), BOTH, now=0, demotes_here=False)
    return state


@pytest.mark.parametrize(
    ("state", "provers", "due"),
    [
        (GoalState(), BOTH, BOTH),
        (after_turn(GoalState(), TACTICS), BOTH, [MODEL]),
        (after_free_round(GoalState(), [TACTICS]), [TACTICS], []),
        (after_paid_rounds(2), BOTH, [MODEL]),
        (after_paid_rounds(3), BOTH, []),
        (after_paid_rounds(3), [replace(MODEL, signature="with a corrected price")], []),
        (after_paid_rounds(3), [larger := replace(MODEL, model="large")], [larger]),
        (after_paid_rounds(3), [newer := replace(TACTICS, signature="a newer portfolio")], [newer]),
    ],
)
def test_who_is_yet_to_try(state, provers, due):
    assert yet_to_try(provers, state, max_rounds=3) == due


def test_each_failed_round_starts_the_count_of_runs_afresh_and_waits_longer():
    first, third = after_paid_rounds(1), after_paid_rounds(3)
    assert third.attempts == {}
    assert third.not_before > 2 * first.not_before > 0


def test_only_a_demotion_that_main_will_not_hear_of_is_kept_here():
    assert after_paid_round(GoalState(), BOTH, 0, demotes_here=True).demoted == DEMOTION
    assert after_paid_round(GoalState(), BOTH, 0, demotes_here=False).demoted == 0
