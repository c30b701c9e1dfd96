"""The daemon's Lean: hands out projects, preparing each environment once and remembering failures."""

import contextlib
import posixpath
from collections import defaultdict
from collections.abc import AsyncIterator
from pathlib import Path

import anyio

from swarmd.config import LeanSettings
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.git.swarm import SwarmReader
from swarmd.lean import lake
from swarmd.lean.building import built_programs
from swarmd.lean.checker import Checker
from swarmd.lean.compiler import Compiler
from swarmd.lean.environment import Environment, Preparation
from swarmd.lean.lake import Library
from swarmd.lean.layout import Layout
from swarmd.lean.memory import MemoryBudget, default_budget_mb
from swarmd.lean.modules import Modules
from swarmd.lean.project import Project
from swarmd.lean.reader import Reader
from swarmd.lean.toolchain import find_toolchain
from swarmd.pool.snapshot import PINS, Snapshot
from swarmd.runtime.backoff import backoff
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import scratch_folder
from swarmd.runtime.logs import log
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.text import decode


class Unprepared(Outage):
    """A project's environment could not be prepared."""


class Lean:
    def __init__(self, settings: LeanSettings, cache_root: Path, scratch: Path, sandbox: Sandbox, clock: Clock):
        try:
            cache_root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"cache_dir: cannot use {cache_root}: {error.strerror}") from error
        self.settings = settings
        self.cache_root = cache_root.resolve()
        self.sandbox = sandbox
        self.clock = clock
        self.memory = MemoryBudget(settings.host_memory_mb or default_budget_mb())
        self.compiler = Compiler(self.cache_root, scratch, sandbox, self.memory, settings.seconds)
        self.preparing: set[str] = set()
        self._locks: defaultdict[str, anyio.Lock] = defaultdict(anyio.Lock)
        self._pins: dict[str, list[str]] = {}
        self._ready: dict[str, tuple[str, Environment]] = {}
        self._failed: dict[str, tuple[str, int, Unprepared]] = {}

    async def project(self, reader: SwarmReader, snapshot: Snapshot, root: str = "") -> Project:
        """Raises `Unprepared`, at once while an earlier failure on the same pins is being waited out."""
        async with self._locks[root]:
            env = self._prepared(snapshot, root) or await self._prepare(reader, snapshot, root)
        pins = tuple(self._pins[root])
        modules = Modules(env, Layout.of(root, self.settings), snapshot, self.compiler, reader.text, set(pins))
        return Project(modules, Checker(self.compiler), Reader(self.compiler), pins)

    async def bare_project(self) -> Project:
        """The installed toolchain alone, with no repository."""

        async def no_files(_snapshot: Snapshot, path: str) -> str:
            raise WorkError(f"there is no {path}")

        toolchain = await find_toolchain(None, self.cache_root, self.sandbox)
        env = Environment.bare(toolchain, self.settings.memory_mb)
        modules = Modules(env, Layout.of("", self.settings), Snapshot(), self.compiler, no_files, set())
        return Project(modules, Checker(self.compiler), Reader(self.compiler))

    def failures(self, snapshot: Snapshot) -> dict[str, Unprepared]:
        """By project folder: those that it is too early to try again."""
        return {
            root: error
            for root, (pinned, _, error) in self._failed.items()
            if pinned == snapshot.fingerprint(self._pins[root]) and self.clock.now() < (error.retry_at or 0)
        }

    def forget_failures(self) -> None:
        self._failed.clear()

    def _prepared(self, snapshot: Snapshot, root: str) -> Environment | None:
        pinned, env = self._ready.get(root, (None, None))
        is_current = env and pinned == snapshot.fingerprint(self._pins[root])
        return env if is_current and env and env.is_intact() else None

    async def _prepare(self, reader: SwarmReader, snapshot: Snapshot, root: str) -> Environment:
        if error := self.failures(snapshot).get(root):
            raise error
        self.preparing.add(root)
        try:
            env = await self._environment(reader, snapshot, root)
            await built_programs(env.toolchain, self.cache_root, self.sandbox)
        except (Outage, WorkError, ValueError, LookupError) as cause:
            failures = self._failed[root][1] + 1 if root in self._failed else 1
            name = root.rstrip("/") or "the project"
            error = Unprepared(f"cannot prepare {name}: {cause}", self.clock.now() + backoff(failures, 60, 3600))
            self._failed[root] = snapshot.fingerprint(self._pins[root]), failures, error
            log.warning("environment.failed", message=f"Waiting: {error}")
            raise error from cause
        finally:
            self.preparing.discard(root)
        self._failed.pop(root, None)
        self._ready[root] = snapshot.fingerprint(self._pins[root]), env
        return env

    async def libraries(self, reader: SwarmReader, snapshot: Snapshot) -> list[Library]:
        """The root project's, without preparing its packages."""
        if "lakefile.lean" not in snapshot.blobs:
            return lake.libraries(lake.parse_lakefile(await reader.text(snapshot, "lakefile.toml")), "")
        async with scratch_folder(self.compiler.scratch) as folder:
            return await (await self._preparation(reader, snapshot, "")).libraries(folder)

    async def _environment(self, reader: SwarmReader, snapshot: Snapshot, root: str) -> Environment:
        preparation = await self._preparation(reader, snapshot, root)
        if snapshot.has_project(root):
            return await preparation.environment(self.cache_root)
        return Environment.bare(preparation.toolchain, self.settings.memory_mb)

    async def _preparation(self, reader: SwarmReader, snapshot: Snapshot, root: str) -> Preparation:
        async def read_pins() -> dict[str, bytes]:
            return await reader.files(snapshot, (path for path in self._pins[root] if path in snapshot.blobs))

        self._pins[root] = [root + name for name in PINS]
        manifest = (await read_pins()).get(f"{root}lake-manifest.json")
        for package in lake.packages(manifest, root):
            if package.folder and package.folder.startswith(("/", "..")):
                raise WorkError(f"the package {package.name} lies outside the repository")
            if package.folder:
                self._pins[root] += [posixpath.normpath(f"{package.folder}/{name}") for name in PINS]
        pins = await read_pins()
        pin = decode(pins.get(f"{root}lean-toolchain", b""), "lean-toolchain").strip()
        toolchain = await find_toolchain(pin or None, self.cache_root, self.sandbox)
        return Preparation(toolchain, root, pins, self.settings, self.sandbox, self.memory)


@contextlib.asynccontextmanager
async def open_lean(
    settings: LeanSettings, cache_root: Path, scratch: Path, sandbox: Sandbox, clock: Clock
) -> AsyncIterator[Lean]:
    lean = Lean(settings, cache_root, scratch, sandbox, clock)
    try:
        yield lean
    finally:
        await lean.memory.evict_idle()
