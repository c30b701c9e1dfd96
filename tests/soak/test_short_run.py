import contextlib

import pytest

from tests.soak.checks import breaches
from tests.soak.faults import FAULTS
from tests.soak.world import World


@pytest.mark.long
def test_a_fleet_that_meets_every_fault_once_loses_nothing(tmp_path, gitea, postgres):
    with contextlib.closing(World(tmp_path, 1, gitea, postgres, len(FAULTS), maintains=False)) as world:
        world.torment()
        world.settle(120)
        assert breaches(world) == {}, world.last_states
        assert set(world.injected) == set(FAULTS), world.last_states
