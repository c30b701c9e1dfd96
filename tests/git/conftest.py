import pytest

from swarmd.git.mirror import Mirror
from swarmd.git.swarm import SwarmReader
from tests.support.swarm import LocalRepo, easy, goal_files


@pytest.fixture
def origin(tmp_path):
    return LocalRepo(tmp_path / "origin.git", goal_files("a") | goal_files("b", easy(1)))


@pytest.fixture
async def reader(tmp_path, origin):
    reader = SwarmReader(Mirror(tmp_path / "mirror.git", origin.url))
    await reader.fetch()
    yield reader
    await reader.mirror.close()
