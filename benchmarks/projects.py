import contextlib

from swarmd.config import LeanSettings
from swarmd.lean.service import open_lean
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.sandbox import Sandbox
from tests.support.lean import CACHE


@contextlib.asynccontextmanager
async def bare_project():
    """The installed toolchain, with no repository."""
    sandbox = await Sandbox.open()
    async with scratch_folder() as scratch, open_lean(LeanSettings(), CACHE, scratch, sandbox) as lean:
        yield await lean.bare_project()
