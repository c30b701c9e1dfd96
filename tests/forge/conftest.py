import pytest

from swarmd.forge.connect import open_forge
from tests.support.clock import FakeClock


@pytest.fixture
async def clock(github):
    clock = FakeClock(skips=10)
    github.now = clock.now
    return clock


@pytest.fixture
def repo(github, clock):
    return github.create_repo({"README.md": "hello\n"})


@pytest.fixture
async def forge(repo, clock):
    async with open_forge(repo.settings(), clock) as forge:
        yield forge
