"""An origin on disk with two goals, a mirror of it, and a view on that mirror."""

import pytest

from swarmd.core.repo_view import RepoView
from swarmd.forge.plain import PlainGit
from swarmd.git.mirror import Mirror
from swarmd.goals.unsorry.reader import RecordReader
from tests.support.swarm import LocalRepo, easy, goal_files


def view_of(mirror, reader=None, forge=None):
    return RepoView(mirror, forge or PlainGit(), reader or RecordReader(mirror), on_change=lambda: None)


@pytest.fixture
def origin(tmp_path):
    return LocalRepo(tmp_path / "origin.git", goal_files("a") | goal_files("b", easy(1)))


@pytest.fixture
async def mirror(tmp_path, origin):
    mirror = Mirror(tmp_path / "mirror.git", origin.url)
    await mirror.fetch()
    yield mirror
    await mirror.close()


@pytest.fixture
async def view(mirror):
    view = view_of(mirror)
    await view.current()
    return view
