"""A checkout for an agent. Once it has been handed over, git reads it only inside the sandbox."""

import os
import re
import shutil
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.git.repository import Repository
from swarmd.runtime.process import MB, Command, Limits, run
from swarmd.runtime.sandbox import Access, Sandbox

MAX_PATCH = 8 * MB
UNCONFIGURED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}  # so no attribute finds a filter to run
UNFIT_PATH = re.compile(rb"invalid path|File name too long")
CAPTURE = 'git add --all && git diff-index --cached --binary --no-renames HEAD -- . ":(exclude)$1"'


@dataclass(frozen=True)
class Checkout:
    folder: Path

    @property
    def root(self) -> Path:
        return self.folder / "workspace"

    @property
    def _pristine(self) -> Path:
        """The git folder as it was before the agent came, and out of its reach."""
        return self.folder / "pristine.git"

    async def create(self, mirror: Repository, commit: str, base: str) -> None:
        """Two commits with no history and no remote: `HEAD`, and the tag `base`."""
        self.root.mkdir(parents=True)
        for arguments in (
            ("init", "--quiet", "--template=", "--initial-branch=work"),
            ("fetch", "--quiet", "--depth=1", "--no-write-fetch-head", mirror.path, commit, f"{base}:refs/tags/base"),
            ("reset", "--quiet", "--hard", commit),
        ):
            config = {"protocol.version": "2", "core.logAllRefUpdates": "false"}
            command = mirror.command(
                *arguments, config=config, variables=UNCONFIGURED | {"GIT_DIR": str(self.root / ".git")}
            )
            result = await run(replace(command, cwd=self.root), Limits(1800))
            if not result.ok:
                error = WorkError if UNFIT_PATH.search(result.stderr) else Outage
                raise error(f"cannot check out {commit[:10]}: {result.complaint}")
        await anyio.to_thread.run_sync(shutil.copytree, self.root / ".git", self._pristine)

    async def edits(self, sandbox: Sandbox, leaving_out: str) -> bytes:
        """What was changed in the files, as a patch."""
        env = UNCONFIGURED | {"GIT_DIR": str(self._pristine), "GIT_WORK_TREE": str(self.root)}
        (self._pristine / "index.lock").unlink(missing_ok=True)  # left by a crash
        command = Command(["sh", "-c", CAPTURE, "sh", leaving_out], env, self.root)
        access = Access(readable=[self.root], writable=[self._pristine])
        result = await run(sandbox.wrap(command, access), Limits(600, output=MAX_PATCH + 1))
        if not result.ok:
            raise WorkError(f"the agent's edits cannot be read: {replace(result, stdout=b'').complaint}")
        if len(result.stdout) > MAX_PATCH:
            raise WorkError(f"the agent's edits are larger than the limit of {MAX_PATCH // MB} MB")
        return result.stdout
