"""The Lake projects of one repository. Each one's environment is prepared once, and a failure is remembered."""

import posixpath
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import anyio

from swarmd.errors import Outage, WorkError
from swarmd.git.file_tree import FileTree
from swarmd.git.repository import Repository
from swarmd.lean import lake
from swarmd.lean.building import built_programs
from swarmd.lean.checker import Checker
from swarmd.lean.environment import Environment, Preparation
from swarmd.lean.lake import Library
from swarmd.lean.layout import Layout
from swarmd.lean.modules import Modules
from swarmd.lean.project import Project
from swarmd.lean.reader import Reader
from swarmd.lean.service import Lean
from swarmd.lean.toolchain import find_toolchain
from swarmd.runtime.backoff import backoff
from swarmd.runtime.blocked import Blocked, Cause
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.logs import log
from swarmd.runtime.text import decode


class Unprepared(Outage):
    """A project's environment could not be prepared."""


@dataclass(frozen=True)
class FailedPreparation:
    pinned: str  # the fingerprint of the files that it was prepared from
    count: int  # of failures in a row
    error: Unprepared


class Projects:
    """A project is known by its folder, as a path prefix that is empty for the root."""

    def __init__(
        self, lean: Lean, repository: Repository, clock: Clock, on_prepared: Callable[[], None] = lambda: None
    ) -> None:
        self.preparing: set[str] = set()
        self._lean = lean
        self._repository = repository
        self._clock = clock
        self._on_prepared = on_prepared
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._pins: dict[str, list[str]] = {}
        self._ready: dict[str, tuple[str, Environment]] = {}
        self._failed: dict[str, FailedPreparation] = {}

    async def open(self, tree: FileTree, root: str = "") -> Project:
        """The project at that commit. Raises `Unprepared`, at once while an earlier failure is being waited out."""
        async with self._locks[root]:
            env = self._prepared(tree, root) or await self._prepare(tree, root)
        compiler, pins = self._lean.compiler, tuple(self._pins[root])
        layout = Layout.of(root, self._lean.settings)
        modules = Modules(env, layout, tree, compiler, self._repository.read_text, set(pins))
        return Project(modules, Checker(compiler), Reader(compiler), pins)

    def failures(self, tree: FileTree) -> dict[str, Blocked]:
        """Why each project cannot be prepared, for those that it is too early to try again."""
        errors = {root: self._standing_failure(tree, root) for root in self._failed}
        return {
            root: Blocked(str(error), "a fix on main or on this host", error.retry_at, Cause.OUTAGE)
            for root, error in errors.items()
            if error
        }

    def forget_failures(self) -> None:
        self._failed.clear()

    async def libraries(self, tree: FileTree) -> list[Library]:
        """The libraries of the root project, without preparing its packages."""
        if "lakefile.lean" not in tree.blobs:
            lakefile = await self._repository.read_text(tree, "lakefile.toml")
            return lake.libraries(lake.parse_lakefile(lakefile), "")
        async with scratch_folder(self._lean.compiler.scratch) as folder:
            preparation = await self._preparation(tree, "")
            return await preparation.libraries(folder)

    def _standing_failure(self, tree: FileTree, root: str) -> Unprepared | None:
        failed = self._failed.get(root)
        if not failed or failed.pinned != tree.fingerprint(self._pins[root]):
            return None
        return failed.error if self._clock.now() < (failed.error.retry_at or 0) else None

    def _prepared(self, tree: FileTree, root: str) -> Environment | None:
        if root not in self._ready:
            return None
        pinned, env = self._ready[root]
        return env if pinned == tree.fingerprint(self._pins[root]) and env.is_intact() else None

    async def _prepare(self, tree: FileTree, root: str) -> Environment:
        if error := self._standing_failure(tree, root):
            raise error
        self.preparing.add(root)
        try:
            env = await self._environment(tree, root)
            await built_programs(env.toolchain, self._lean.cache_root, self._lean.sandbox)
        except (Outage, WorkError, ValueError, LookupError) as cause:
            raise self._note_failure(tree, root, cause) from cause
        finally:
            self.preparing.discard(root)
        self._failed.pop(root, None)
        self._ready[root] = tree.fingerprint(self._pins[root]), env
        self._on_prepared()
        return env

    def _note_failure(self, tree: FileTree, root: str, cause: Exception) -> Unprepared:
        count = self._failed[root].count + 1 if root in self._failed else 1
        name = root.rstrip("/") or "the project"
        error = Unprepared(f"cannot prepare {name}: {cause}", self._clock.now() + backoff(count, 60, 3600))
        self._failed[root] = FailedPreparation(tree.fingerprint(self._pins[root]), count, error)
        log.warning("environment.failed", message=f"Waiting: {error}")
        return error

    async def _environment(self, tree: FileTree, root: str) -> Environment:
        preparation = await self._preparation(tree, root)
        if lake.has_project(tree.blobs, root):
            return await preparation.environment()
        return Environment.bare(preparation.toolchain, self._lean.settings.memory_mb)

    async def _preparation(self, tree: FileTree, root: str) -> Preparation:
        async def read_pins() -> dict[str, bytes]:
            return await self._repository.read_files(tree, (path for path in self._pins[root] if path in tree.blobs))

        lean = self._lean
        self._pins[root] = [root + name for name in lake.PINS]
        manifest = (await read_pins()).get(f"{root}lake-manifest.json")
        for package in lake.packages(manifest, root):
            if package.folder and package.folder.startswith(("/", "..")):
                raise WorkError(f"the package {package.name} lies outside the repository")
            if package.folder:
                self._pins[root] += [posixpath.normpath(f"{package.folder}/{name}") for name in lake.PINS]
        pins = await read_pins()
        pin = decode(pins.get(f"{root}lean-toolchain", b""), "lean-toolchain").strip()
        toolchain = await find_toolchain(pin or None, lean.cache_root, lean.sandbox)
        return Preparation(toolchain, root, pins, lean.settings, lean.sandbox, lean.memory, lean.cache_root)
