"""The operator's own commands, in the sandbox: the set-up that makes the tools, and the validation that uses them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import anyio

from swarmd.config import LiveSettings
from swarmd.errors import Outage, WorkError
from swarmd.git.branches import Branches
from swarmd.git.checkout import Checkout
from swarmd.git.mirror import Mirror
from swarmd.maintenance.context import JobContext
from swarmd.providers.registry import Providers
from swarmd.runtime import cache
from swarmd.runtime.digest import key_of
from swarmd.runtime.files import scratch_folder, write_tree
from swarmd.runtime.process import MB, Command, Limits, run
from swarmd.runtime.programs import SYSTEM_PATH
from swarmd.runtime.sandbox import Access
from swarmd.runtime.secrets import redact

LOG_TAIL = 8000
MAX_LOCK_FILE = 32 * MB
DEPS = "deps"  # inside a cache entry, so that the set-up cannot reach the marker which the daemon writes there
TOOL_FOLDERS = ("bin", ".venv/bin", "node_modules/.bin")


class SetupFailed(WorkError):
    """It is often a package registry's fault, which takes longer to pass than an agent's."""


@dataclass(frozen=True)
class Revision:
    """What is checked out."""

    commit: str
    base: str
    start: str = ""  # the commit before the agent's edits, if there are any


@dataclass(frozen=True)
class Tools:
    readable: Sequence[Path]
    env: Mapping[str, str]
    failure: str = ""  # how the set-up failed on the agent's own lock files; these tools are from before them


@dataclass(frozen=True, kw_only=True)
class Validator:
    settings: LiveSettings
    providers: Providers
    mirror: Mirror
    branches: Branches
    cache_root: Path

    async def validate(self, context: JobContext, revision: Revision) -> str:
        """Runs the validation commands on a fresh checkout. Returns how they fail, which is empty when they pass."""
        rules = self.settings.maintain
        if not rules.validation:
            return ""
        tools = await self.tools(context, revision)
        if tools.failure:
            return tools.failure
        async with scratch_folder(self.settings.current.scratch) as folder:
            checkout = Checkout(folder)
            await checkout.create(self.mirror, revision.commit, revision.base)
            for script in rules.validation:
                context.show_stage("validating", rules.command_seconds)
                access = Access(tools.readable, [checkout.root])
                if failure := await self._shell(script, checkout.root, tools.env, access):
                    return failure
        return ""

    async def tools(self, context: JobContext, revision: Revision) -> Tools:
        """The tools for a revision. Raises `SetupFailed`, unless the agent's own edits are to blame for that."""
        try:
            return await self._tools_at(context, revision.commit)
        except SetupFailed as error:
            rules = self.settings.maintain
            edited = await self.branches.modes(revision.start or revision.commit, revision.commit)
            may_pass = context.entry.attempts == 0 and rules.attempts > 1  # so one wait comes before the blame
            if may_pass or edited.keys().isdisjoint(rules.lock_files):
                raise
            return replace(await self._tools_at(context, revision.start), failure=str(error))

    async def _tools_at(self, context: JobContext, commit: str) -> Tools:
        """Runs the set-up, or finds it in the cache. It sees only the lock files, so they decide its result."""
        rules = self.settings.maintain
        if not rules.setup:
            return Tools(rules.readable, self._variables(None))
        script = rules.setup
        locks = await self.branches.read_files(commit, rules.lock_files, MAX_LOCK_FILE)

        async def build(entry: Path) -> None:
            deps = entry / DEPS
            deps.mkdir()
            await anyio.to_thread.run_sync(write_tree, deps, locks)
            access = Access(rules.readable, [deps], network=True)
            if failure := await self._shell(script, deps, self._variables(deps), access):
                raise SetupFailed(f"the set-up command failed: {failure[-1000:]}")

        key = await anyio.to_thread.run_sync(key_of, DEPS, self.mirror.url, script, rules.readable, locks)
        context.show_stage("setting up", 2 * rules.command_seconds)
        deps = await cache.ensure(self.cache_root / "environments" / key, build) / DEPS
        return Tools([*rules.readable, deps], self._variables(deps))

    def _variables(self, deps: Path | None) -> dict[str, str]:
        folders = [deps, *self.settings.maintain.readable] if deps else self.settings.maintain.readable
        path = [str(folder / inner) for folder in folders for inner in TOOL_FOLDERS]
        variables = {"PATH": ":".join([*path, SYSTEM_PATH])}
        if deps:
            variables["SWARMD_DEPS"] = str(deps)
        return variables

    async def _shell(self, script: str, folder: Path, env: Mapping[str, str], access: Access) -> str:
        """Runs a script. Returns how it failed, which is empty when it did not."""
        command = self.providers.sandbox.wrap(Command(["sh", "-c", f"exec 2>&1\n{script}"], env, folder), access)
        result = await run(command, Limits(self.settings.maintain.command_seconds, output=LOG_TAIL))
        if result.stderr.startswith(b"bwrap: "):
            raise Outage(f"the sandbox cannot start: {result.complaint}")
        if result.ok:
            return ""
        ending = replace(result, stdout=b"").complaint
        return redact(f"$ {script}\n{result.stdout.decode(errors='replace')}\n({ending})")
