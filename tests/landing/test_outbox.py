import json
from dataclasses import asdict

import pytest

from swarmd.landing.outbox import StoredProgress
from swarmd.landing.states import Backoff, Branch, ClosedByPerson, InPullRequest, Pushed, Stored

BRANCH = Branch("feature/x", ("a", "b"), "base")
RELEASED_KEYS = "branch heads base pushed pull opened_at armed closed is_retried reruns deferrals deferred_at"
RELEASED_KEYS += " failures not_before problem"


@pytest.mark.parametrize(
    "state",
    [
        Stored(),
        Stored(BRANCH),
        Pushed(BRANCH),
        InPullRequest(BRANCH, 7, opened_at=1, is_armed=True, reruns=2, deferrals=3, deferred_at=4),
        InPullRequest(BRANCH, 7, opened_at=1, pushed_at=2, enqueued=3, unarmable="a"),
        ClosedByPerson(BRANCH, 7, opened_at=1, is_retried=True),
    ],
)
def test_every_state_is_stored_under_the_released_keys_and_comes_back_whole(state):
    backoff = Backoff(not_before=5, problem="red", failures=6)
    stored = json.loads(json.dumps(asdict(StoredProgress.of(state, backoff))))
    assert set(stored) >= set(RELEASED_KEYS.split())
    assert StoredProgress(**stored).state == state
    assert StoredProgress(**stored).backoff == backoff
