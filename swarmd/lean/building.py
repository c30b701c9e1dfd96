"""Builds the checker and the reader, the two Lean programs in `programs/`, once for each toolchain."""

import shutil
from pathlib import Path

import anyio

from swarmd.errors import Outage
from swarmd.lean.toolchain import Toolchain
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import remove_tree, write_tree
from swarmd.runtime.logs import long_step
from swarmd.runtime.process import Command, Limits, run
from swarmd.runtime.sandbox import Access, Sandbox

FOLDER = Path(__file__).with_name("programs")
# Read now, since an upgrade replaces the files under a running daemon.
SOURCES = {
    str(path.relative_to(FOLDER)): path.read_bytes()
    for pattern in ("lakefile.toml", "*.lean", "Swarmd/*.lean")
    for path in sorted(FOLDER.glob(pattern))
}
SOURCES_KEY = key_of(SOURCES)
BUILD_SECONDS = 1800


async def built_programs(toolchain: Toolchain, cache_root: Path, sandbox: Sandbox) -> Path:
    """The folder that holds `checker` and `reader` for this toolchain."""

    async def build(entry: Path) -> None:
        project = entry / "project"
        write_tree(project, SOURCES)
        command = Command([toolchain.program("lake"), "build"], toolchain.env, project)
        doing = f"Building the checker and the reader for Lean {toolchain.version}, once"
        async with long_step("checker.building", doing):
            result = await run(sandbox.wrap(command, Access([toolchain.prefix], [project])), Limits(BUILD_SECONDS))
        if not result.ok:
            raise Outage(f"the checker and the reader do not build on Lean {toolchain.version}: {result.complaint}")
        for program in ("checker", "reader"):
            shutil.move(project / ".lake/build/bin" / program, entry)
        await anyio.to_thread.run_sync(remove_tree, project)

    return await cache.ensure(cache_root / "checkers" / key_of(toolchain, SOURCES_KEY), build)
