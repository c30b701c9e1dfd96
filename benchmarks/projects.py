import contextlib

from swarmd import config
from swarmd.config import LeanSettings
from swarmd.daemon import open_daemon
from swarmd.lean.service import open_lean
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.sandbox import Sandbox
from tests.support.lean import CACHE
from tests.support.mathlib import use_mathlib
from tests.support.swarm import Swarm


@contextlib.asynccontextmanager
async def bare_project():
    """The installed toolchain, with no repository."""
    sandbox = await Sandbox.open()
    async with scratch_folder() as scratch, open_lean(LeanSettings(), CACHE, scratch, sandbox) as lean:
        yield await lean.bare_project()


@contextlib.asynccontextmanager
async def mathlib_project(files={}):
    """A project on the Mathlib that `MATHLIB_PROJECT` has built, with these files on main."""
    async with scratch_folder() as folder:
        with contextlib.closing(Swarm(folder)) as swarm:
            use_mathlib(swarm)
            swarm.push({"NOTES.md": "A benchmark.\n"}, files)
            async with open_daemon(config.load(swarm.file), Clock()) as daemon:
                yield await daemon.projects.open(await daemon.view.fetch_main())
