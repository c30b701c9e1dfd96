"""Real Lean in the real sandbox, with one cache for all tests so that its programs are built once."""

from dataclasses import replace
from pathlib import Path

import pytest

from swarmd.config import LeanSettings
from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.lean.service import open_lean
from swarmd.runtime.sandbox import Sandbox

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".tools" / "test-cache"


@pytest.fixture
async def lean(tmp_path):
    async with open_lean(LeanSettings(), CACHE, tmp_path / "scratch", await Sandbox.open()) as service:
        yield service


@pytest.fixture
async def bare(lean):
    return await lean.bare_project()


@pytest.fixture
def project_with(bare):
    """Makes a project whose main has these files, with no repository behind it."""

    def make(files, goals=()):
        async def read(_snapshot, path):
            return files[path]

        records = {id: Goal(id, "prove", Status.PROVED, f"goals/{id}.lean") for id in goals}
        snapshot = Snapshot(blobs=files, goals=records)
        return replace(bare, modules=replace(bare.modules, tree=snapshot, read=read))

    return make


async def outline(project, source):
    """The file as Lean parses it, without running it."""
    async with project.session("Case", source) as session:
        return (await session.outline(source))[0]
