import json

import pytest

from swarmd.config import DispatchSettings
from swarmd.landing.throttle import Load, fair_order, throttle


@pytest.mark.parametrize(
    ("settings", "load", "is_closed"),
    [
        ({}, Load(39, 7, 24, 19), False),
        ({}, Load(40, 0), True),
        ({}, Load(0, 8), True),
        ({}, Load(0, 0, own_in_flight=25), True),
        ({}, Load(0, 0, own_open=39), False),
        ({}, Load(0, 0, own_open=40), True),
        ({}, Load(0, 0, own_open=12, other_authors=2), False),
        ({}, Load(0, 0, own_open=13, other_authors=2), True),
        ({}, Load(0, 0, other_authors=99), False),
        ({"max_open_proofs": -1}, Load(400, 0), False),
        ({"governor": False}, Load(400, 80), False),
        ({"freeze": True}, Load(0, 0), True),
    ],
)
def test_the_governor_closes_at_each_cap(settings, load, is_closed):
    assert bool(throttle(DispatchSettings(**settings), load)) == is_closed


def test_hard_proofs_go_first_and_solvers_take_turns():
    a1, a2, a3, b1, c1 = (f"queued/prove/{name}-000000" for name in ("g1/a", "g2/a", "g3/a", "g4/b", "g5/c"))
    queued = [{"branch": a1, "model": "template-ring"}, {"branch": a2, "model": "opus"}, {"branch": a3}, {"branch": b1}]
    board = json.dumps({"solvers": [{"github": "one", "queued": queued}]}).encode()
    assert fair_order([a1, a2, a3, b1, c1], board) == [c1, a2, a3, b1, a1]
    assert fair_order([a1, a2, a3, b1, c1], b"not json") == [a1, b1, c1, a2, a3]
