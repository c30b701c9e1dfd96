"""The least that a piece of work could cost. Each floor is a label and an action to time."""

import sys
import tempfile
from functools import partial

from benchmarks.timing import quietly
from swarmd.runtime.programs import find_program
from tests.support.swarm import EASY, theorem

PYTHON = "`python -c pass`", partial(quietly, sys.executable, "-c", "pass")
STORE_LIBRARIES = (
    "importing the libraries",
    partial(quietly, sys.executable, "-c", "import anyio, pydantic_settings, sqlalchemy, structlog"),
)


def idle_fetch(swarm):
    mirror, main = swarm.state / "mirror.git", "+main:refs/origin/heads/main"
    return "a no-op `git fetch`", partial(quietly, "git", "-C", mirror, "fetch", swarm.repo.url, main)


def cold_lean(swarm):
    (swarm.folder / "Cold.lean").write_text(theorem("cold", EASY, "omega"))
    return "a cold `lean -o`", partial(quietly, find_program("lean"), "-o", "Cold.olean", "Cold.lean", cwd=swarm.folder)


def cloning(swarm):
    def clone():
        quietly("git", "clone", "--bare", "--no-local", swarm.repo.url, tempfile.mkdtemp(dir=swarm.folder))

    return "`git clone --bare`", clone
