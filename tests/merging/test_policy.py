from dataclasses import replace

import pytest

from swarmd.forge.protocol import Check, CheckState, Readiness, ReviewDecision, Standing
from swarmd.merging.policy import OWN_STATUS, Checks, Enqueue, Merge, MergeFacts, Need, judge_merge
from swarmd.runtime.blocked import Blocked

READY = MergeFacts(
    head="a",
    agreed_heads=["a"],
    base="main",
    default_branch="main",
    labels=["bug"],
    protected_labels=["security"],
    checks=Checks(passed=("ci",)),
    needs_a_passing_check=True,
    standing=Standing(ReviewDecision.SATISFIED),
    readiness=Readiness.READY,
)


@pytest.mark.parametrize("differences", [{}, {"checks": Checks(), "needs_a_passing_check": False}])
def test_the_agreed_head_is_merged_when_nothing_stands_against_it(differences):
    assert judge_merge(replace(READY, **differences)) == Merge("a")


@pytest.mark.parametrize(
    ("differences", "reason"),
    [
        ({"head": "b"}, "someone else has pushed to its branch"),
        ({"base": "release"}, "someone has changed its base to release"),
        ({"labels": ["Security"]}, "it has the label Security"),
        ({"labels": ["swarmd:manual-only"]}, "it has the label swarmd:manual-only"),
        ({"labels": ["security"], "checks": None}, "it has the label security"),
        ({"checks": Checks(("lint",), failed=("ci",))}, "its checks fail: ci"),
        ({"checks": Checks(("lint",), pending=("ci",))}, "these checks have not finished: ci"),
        ({"checks": Checks()}, "no check has reported"),
        ({"checks": Checks(skipped=("ci",))}, "every check was skipped"),
        ({"checks": Checks.of([Check(OWN_STATUS, CheckState.PASSED)], ())}, "no check has reported"),
        ({"checks": Checks(("lint",), inconclusive=("ci",))}, "these checks were cancelled"),
        ({"standing": Standing(ReviewDecision.CHANGES_REQUESTED)}, "the forge says: changes requested"),
        ({"readiness": Readiness.BLOCKED}, "a rule of main is not met"),
        ({"readiness": Readiness.BEHIND}, "the forge has yet to say"),
        ({"readiness": Readiness.UNKNOWN}, "the forge has yet to say"),
    ],
)
def test_one_fact_is_enough_to_block_it(differences, reason):
    decision = judge_merge(replace(READY, **differences))
    assert isinstance(decision, Blocked)
    assert decision.reason.startswith(reason)


@pytest.mark.parametrize(("unknown", "need"), [("checks", Need.CHECKS), ("standing", Need.STANDING)])
def test_an_unknown_fact_is_asked_for(unknown, need):
    assert judge_merge(replace(READY, **{unknown: None})) is need


def test_the_forges_own_queue_is_used_where_it_is_required():
    assert judge_merge(replace(READY, standing=replace(READY.standing, needs_queue=True))) == Enqueue("a")


def test_a_required_check_that_has_not_started_is_pending():
    assert Checks.of([Check("lint", CheckState.PASSED)], required=["lint", "gate"]) == Checks(("lint",), ("gate",))
