from dataclasses import replace

import pytest

from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.runtime.clock import DAY
from swarmd.sourcing.gate import CycleRequest, GateFacts, SourcingLease, against_cycle, against_publishing

DONE = Goal("done", "prove", Status.PROVED, "goals/done.lean")
EMPTY_POOL = Snapshot("main", goals={"done": DONE})
ONE_OPEN = Snapshot("main", goals={"g": DONE._replace(id="g", status=Status.OPEN)})
OPEN_GATE = GateFacts(EMPTY_POOL, now=1000, agent="us", cycles_per_day=2)
THEIRS = SourcingLease("them", expires=1001, commit="theirs")
FORCED = CycleRequest(if_pool_empty=False)


@pytest.mark.parametrize(
    "differences",
    [
        {},
        {"lease": replace(THEIRS, expires=1000)},
        {"lease": replace(THEIRS, owner="us")},
        {"lease": SourcingLease(cycles=(1000 - DAY, 900))},
        {"lease": SourcingLease(cycles=(800, 900), not_before=2000), "is_paid_for": True},
        {"snapshot": ONE_OPEN, "unworkable": {"g"}, "ignore_unworkable": True},
    ],
)
def test_the_gate_is_open(differences):
    assert against_cycle(replace(OPEN_GATE, **differences), CycleRequest()) is None


@pytest.mark.parametrize(
    ("differences", "reason", "holds_a_forced_cycle"),
    [
        ({"snapshot": ONE_OPEN}, "1 open goal(s) still to solve", False),
        ({"snapshot": ONE_OPEN, "unworkable": {"g"}}, "this daemon cannot prove g", False),
        ({"snapshot": replace(EMPTY_POOL, invalid={"goals/x.aisp": "torn"})}, "may hide open goals", False),
        ({"snapshot": Snapshot("main")}, "not a swarm repository", True),
        ({"is_prover_dry": False}, "the prover has not run dry", False),
        ({"in_flight": "pull request #1 is open"}, "in flight: pull request #1", False),
        ({"lease": THEIRS}, "in flight on them", True),
        ({"lease": SourcingLease(cycles=(800, 900))}, "the daily cap of 2", False),
        ({"lease": SourcingLease(fruitless=1, not_before=1001)}, "backing off", False),
    ],
)
def test_one_fact_is_enough_to_shut_it(differences, reason, holds_a_forced_cycle):
    facts = replace(OPEN_GATE, **differences)
    assert reason in against_cycle(facts, CycleRequest()).reason
    assert (against_cycle(facts, FORCED) is not None) is holds_a_forced_cycle


def test_a_result_waits_when_the_lease_was_taken_over_or_the_pool_has_filled():
    found, ours = SourcingLease(commit="found"), replace(OPEN_GATE, lease=SourcingLease("us", 2000, commit="ours"))
    assert against_publishing(ours, CycleRequest(), found) is None
    assert against_publishing(replace(ours, snapshot=ONE_OPEN), FORCED, found) is None
    assert "open goal" in against_publishing(replace(ours, snapshot=ONE_OPEN), CycleRequest(), found).reason
    for taken in (THEIRS, THEIRS.released()):
        assert "took the sourcing lease over" in against_publishing(replace(ours, lease=taken), FORCED, found).reason
