"""Real Lean in the real sandbox, with one cache for all tests so that the checker is built once."""

from pathlib import Path

import pytest

from swarmd.config import LeanSettings
from swarmd.lean.service import open_lean
from swarmd.runtime.clock import Clock
from swarmd.runtime.sandbox import Sandbox

ROOT = Path(__file__).parents[2]
CACHE = ROOT / ".tools" / "test-cache"


@pytest.fixture
async def lean(tmp_path):
    async with open_lean(LeanSettings(), CACHE, tmp_path / "scratch", await Sandbox.open(), Clock()) as service:
        yield service


@pytest.fixture
async def bare(lean):
    return await lean.bare_project()


@pytest.fixture
def scratchpad(bare):
    return bare
