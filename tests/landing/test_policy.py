from dataclasses import replace

import pytest

from swarmd.forge.protocol import Check, CheckState, Pull, Readiness, ReviewDecision, Standing
from swarmd.landing.policy import (
    DEFERRAL_SECONDS,
    QUOTA_LABEL,
    RERUNS,
    Adopt,
    AwaitChecks,
    AwaitForge,
    Disarm,
    Drop,
    KeepClosed,
    LeaveToForge,
    NoteMerged,
    NoteReopened,
    PullFacts,
    Rebuild,
    Rerun,
    ShowVerdict,
    StartOver,
    after_deferral,
    needs_a_look_now,
    next_action,
    next_look,
)
from swarmd.landing.states import Backoff, Branch, ClosedByPerson, InPullRequest, retried
from swarmd.merging.policy import OWN_STATUS, Enqueue, Merge, Need
from swarmd.runtime.blocked import Blocked

BRANCH = Branch("feature/goal-g", ("old head", "head"), base="main at first")
OPEN = InPullRequest(BRANCH, 1, opened_at=0)
ARMED = replace(OPEN, is_armed=True)
CLOSED = ClosedByPerson(BRANCH, 1, opened_at=0)
PULL = Pull(
    number=1,
    title="prove(g): g",
    body="",
    author="bot",
    open=True,
    labels=frozenset(),
    updated_at=0,
    merged=False,
    draft=False,
    base="main",
    head_ref=BRANCH.name,
    head_sha="head",
    head_repo="a/b",
    readiness=Readiness.READY,
)
GREEN = PullFacts(
    now=100,
    poll_seconds=10,
    main="main at first",
    default_branch="main",
    protected_labels=["security"],
    is_from_fork=False,
    is_cheap=False,
    listed=PULL,
    conflicts=False,
    reported=[Check("gate", CheckState.PASSED)],
    is_objected_to=False,
    is_clean_update=False,
    standing=Standing(ReviewDecision.SATISFIED),
)
RED = [Check("gate", CheckState.FAILED)]
HELD = replace(PULL, labels=frozenset({"security"}))


def closed(**differences):
    return {"listed": None, "fresh": replace(PULL, open=False, **differences)}


@pytest.mark.parametrize(
    ("state", "differences", "action"),
    [
        (OPEN, {}, Merge),
        (OPEN, {"reported": []}, Merge),
        (OPEN, {"reported": [], "now": 20, "standing": None}, AwaitChecks),
        (OPEN, {"required": ["slow"], "standing": None}, AwaitChecks),
        (OPEN, {"required": ["slow"], "standing": None, "is_objected_to": True}, Blocked),
        (replace(OPEN, pushed_at=99), {"reported": [], "standing": None}, AwaitChecks),
        (replace(OPEN, reruns=1), {"reported": [], "standing": None}, AwaitChecks),
        (OPEN, {"required": [OWN_STATUS]}, ShowVerdict),
        (OPEN, {"reported": [Check("gate", CheckState.SKIPPED)], "standing": None}, Blocked),
        (OPEN, {"standing": Standing(ReviewDecision.APPROVAL_REQUIRED)}, Blocked),
        (OPEN, {"standing": Standing(ReviewDecision.SATISFIED, needs_queue=True)}, Enqueue),
        (OPEN, {"fresh": replace(PULL, readiness=Readiness.BLOCKED)}, Blocked),
        (OPEN, {"fresh": replace(PULL, readiness=Readiness.BEHIND)}, AwaitForge),
        (OPEN, {"listed": replace(PULL, head_sha="an update"), "is_clean_update": True}, Adopt),
        (ARMED, {"is_objected_to": True}, Disarm),
        (OPEN, {"is_from_fork": True}, AwaitChecks),
        (OPEN, {"reported": RED}, Rerun),
        (OPEN, {"reported": RED, "is_from_fork": True}, Blocked),
        (replace(OPEN, reruns=RERUNS), {"reported": RED}, Blocked),
        (OPEN, {"listed": HELD}, Blocked),
        (OPEN, {"listed": replace(PULL, head_sha="a stranger's")}, Blocked),
        (OPEN, {"main": "later"}, Merge),
        (OPEN, {"main": "later", "conflicts": True}, Rebuild),
        (OPEN, {"main": "later", "listed": replace(PULL, readiness=Readiness.BEHIND)}, Rebuild),
        (OPEN, {"main": "later", "conflicts": True, "listed": HELD}, Blocked),
        (ARMED, {}, LeaveToForge),
        (ARMED, {"listed": HELD}, Disarm),
        (ARMED, {"main": "later", "conflicts": True}, Rebuild),
        (ARMED, {"now": 1000, "fresh": PULL}, Merge),
        (OPEN, closed(merged=True), NoteMerged),
        (OPEN, closed(), KeepClosed),
        (OPEN, closed() | {"is_cheap": True}, Drop),
        (OPEN, closed(labels=frozenset({QUOTA_LABEL})), StartOver),
        (CLOSED, closed(), KeepClosed),
        (retried(CLOSED), closed(), StartOver),
        (CLOSED, {}, NoteReopened),
    ],
)
def test_the_next_action(state, differences, action):
    assert type(next_action(state, replace(GREEN, **differences))) is action


@pytest.mark.parametrize(
    ("state", "differences", "need"),
    [
        (OPEN, {"listed": None}, Need.PULL),
        (OPEN, {"now": 1000}, Need.PULL),
        (replace(OPEN, deferrals=2), {}, Need.PULL),
        (OPEN, {"reported": None}, Need.CHECKS),
        (OPEN, {"main": "later", "conflicts": None}, Need.CONFLICTS),
        (ARMED, {"conflicts": None}, Need.CONFLICTS),
        (ARMED, {"is_objected_to": None}, Need.OBJECTIONS),
        (OPEN, {"standing": None}, Need.STANDING),
        (OPEN, {"listed": replace(PULL, readiness=Readiness.UNKNOWN)}, Need.PULL),
    ],
)
def test_a_fact_that_is_unknown_or_too_old_is_asked_for(state, differences, need):
    assert next_action(state, replace(GREEN, **differences)) is need


@pytest.mark.parametrize(
    ("state", "listed", "is_urgent"),
    [
        (OPEN, PULL, False),
        (OPEN, None, True),
        (OPEN, HELD, False),
        (CLOSED, None, False),
        (CLOSED, PULL, True),
    ],
)
def test_news_that_cannot_wait(state, listed, is_urgent):
    assert needs_a_look_now(state, replace(GREEN, listed=listed)) is is_urgent


def test_a_merge_that_is_put_off_is_awaited_and_in_the_end_reported():
    state, first = after_deferral(OPEN, now=5)
    _, later = after_deferral(state, now=5 + DEFERRAL_SECONDS)
    assert first == AwaitForge()
    assert isinstance(later, Blocked)


def test_an_old_pull_request_is_looked_at_less_often_and_in_the_end_needs_attention():
    assert next_look(OPEN, "", now=50, poll_seconds=10) == Backoff(60)
    assert next_look(OPEN, "", now=20_000, poll_seconds=10) == Backoff(20_600, "it has been open for over 3 hours")
