"""Running the product as someone other than root."""

import os
import shutil
import stat
import subprocess

from swarmd.lean.building import built_programs
from swarmd.runtime.programs import require_program
from tests.support.lean import ROOT

NOBODY = 65534


def as_user(home, needed):
    """The start of a command line. Closed folders above what is needed give way to open, empty ones."""
    bwrap = require_program("bwrap", "run `make setup`").resolve()
    needed = [path for path in (*needed, bwrap.parents[1]) if len(path.parts) > 2]
    above = {folder for path in (home, *needed) for folder in path.parents}
    covered = {ROOT, *(folder for folder in above if not folder.stat().st_mode & stat.S_IXOTH)}
    command = [bwrap, "--dev-bind", "/", "/", "--die-with-parent"]
    command += [word for folder in sorted(covered) for word in ("--tmpfs", folder)]
    command += [word for folder in sorted(above) for word in ("--dir", folder)]
    command += [word for path in needed for word in ("--ro-bind", path, path)]
    command += [
        "--bind",
        home,
        home,
        "--chdir",
        home,
        "--setenv",
        "PATH",
        f"{needed[0]}/bin:{bwrap.parent}:/usr/bin:/bin",
    ]
    if os.geteuid() == 0:
        subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", home], check=True)
        command += ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]
    return command


async def lend_checker(lean, cache):
    """Saves building it again in another cache. Gives the toolchain."""
    toolchain = (await lean.bare_project()).env.toolchain
    checker = await built_programs(toolchain, lean.cache_root, lean.sandbox)
    shutil.copytree(checker, cache / "checkers" / checker.name)
    return toolchain
