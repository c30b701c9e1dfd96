from dataclasses import replace

import pytest

from swarmd.goals.changes import demoted_affinity
from swarmd.goals.snapshot import Goal, Snapshot, Split, Status
from swarmd.goals.source import Claim
from swarmd.proving import selection
from swarmd.proving.retry_policy import GoalState, Prover, state_fingerprint
from swarmd.proving.selection import Scope, SelectionFacts, Why
from swarmd.proving.shards import cksum
from swarmd.runtime.blocked import Blocked

TACTICS, MODEL = Prover("tactics", "t", deterministic=True), Prover("model", "m", deterministic=False)
PAUSED = replace(MODEL, unavailable=Blocked("model is paused", "time", until=500))


def goal(id, **fields):
    return Goal(id, "prove", Status.OPEN, f"goals/{id}.lean")._replace(**fields)


def snapshot(*goals, proved=(), splits=()):
    index = {f"library/index/{id}.aisp": id for id in proved}
    return Snapshot("c", {}, {each.id: each for each in goals}, index, dict(enumerate(splits)))


def state(**fields):
    return {"states": {"g": GoalState(fingerprint=state_fingerprint(snapshot(), goal("g"), ()), **fields)}}


def test_viable_goals_go_by_affinity_then_missing_dependencies_and_parked_ones_come_last():
    pool = snapshot(
        goal("parked-b", aff=-6),
        goal("parked-a", aff=-6, deps=("x",)),
        goal("floor", aff=-5),
        goal("needs", deps=("x", "done")),
        goal("ready", deps=("done",)),
        goal("liked", aff=1, deps=("x", "y")),
        proved=["done"],
    )
    facts = SelectionFacts(pool, 0, [TACTICS])
    assert [each.id for each in selection.ranked(pool.open, facts)] == [
        "liked",
        "ready",
        "needs",
        "floor",
        "parked-a",
        "parked-b",
    ]
    assert selection.ranked(pool.open, replace(facts, scope=Scope("parked-b")))[0].id == "parked-b"


@pytest.mark.parametrize(
    ("differences", "why"),
    [
        ({}, None),
        ({"claims": {"g": Claim("g", "rival", expires=100)}}, Why.CLAIMED),
        ({"claims": {"g": Claim("g", "rival", expires=99)}}, None),
        ({"in_flight": {"g": "pull request #1"}}, Why.IN_FLIGHT),
        ({"scope": Scope("other", is_exclusive=True)}, Why.OUT_OF_SCOPE),
        (state(skipped="it does not compile"), Why.SKIPPED),
        ({"states": {"g": GoalState(fingerprint="of an older file", skipped="it did not compile")}}, None),
        (state(tried=("t",)), None),
        (state(tried=("t",)) | {"provers": [TACTICS]}, Why.GIVEN_UP),
        (state(tried=("t",)) | {"provers": [TACTICS], "unjudged": {"g"}}, None),
        (state(tried=("t",), rounds=3), Why.GIVEN_UP),
        (state(tried=("an older portfolio",), rounds=3), None),
        (state(not_before=101), Why.BACKOFF),
        ({"provers": [TACTICS, PAUSED]}, None),
        (state(tried=("t",)) | {"provers": [TACTICS, PAUSED]}, Why.PROVIDERS),
        (state(demoted=10) | {"recovery": False}, Why.PARKED),
    ],
)
def test_what_holds_a_goal(differences, why):
    held = selection.why_not_free(
        goal("g"), replace(SelectionFacts(snapshot(goal("g")), 100, [TACTICS, MODEL]), **differences)
    )
    assert (held and held.why) == why


def test_a_failed_recomposition_never_parks_its_parent():
    split = [Split("g", ("g-s1",))]
    assert demoted_affinity(snapshot(splits=split), goal("g")) == -10
    assert demoted_affinity(snapshot(splits=split, proved=["g-s1"]), goal("g")) == -5


def test_shards_use_posix_cksum():
    assert cksum("abc") == 1219131554
