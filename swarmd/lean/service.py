"""The host's Lean: one compiler and one budget of memory, for every project."""

import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from swarmd.config import LeanSettings
from swarmd.errors import ConfigError, WorkError
from swarmd.git.file_tree import FileTree
from swarmd.lean.checker import Checker
from swarmd.lean.compiler import Compiler
from swarmd.lean.environment import Environment
from swarmd.lean.layout import Layout
from swarmd.lean.memory import MemoryBudget, default_budget_mb
from swarmd.lean.modules import Modules
from swarmd.lean.project import Project
from swarmd.lean.reader import Reader
from swarmd.lean.toolchain import find_toolchain
from swarmd.runtime.sandbox import Sandbox


class Lean:
    def __init__(self, settings: LeanSettings, cache_root: Path, scratch: Path, sandbox: Sandbox):
        try:
            cache_root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise ConfigError(f"cache_dir: cannot use {cache_root}: {error.strerror}") from error
        self.settings = settings
        self.cache_root = cache_root.resolve()
        self.sandbox = sandbox
        self.memory = MemoryBudget(settings.host_memory_mb or default_budget_mb())
        self.compiler = Compiler(self.cache_root, scratch, sandbox, self.memory, settings.seconds)

    async def bare_project(self) -> Project:
        """The installed toolchain alone, with no repository."""

        async def no_files(_tree: FileTree, path: str) -> str:
            raise WorkError(f"there is no {path}")

        toolchain = await find_toolchain(None, self.cache_root, self.sandbox)
        env = Environment.bare(toolchain, self.settings.memory_mb)
        modules = Modules(env, Layout.of("", self.settings), FileTree(), self.compiler, no_files, set())
        return Project(modules, Checker(self.compiler), Reader(self.compiler))


@contextlib.asynccontextmanager
async def open_lean(settings: LeanSettings, cache_root: Path, scratch: Path, sandbox: Sandbox) -> AsyncIterator[Lean]:
    lean = Lean(settings, cache_root, scratch, sandbox)
    try:
        yield lean
    finally:
        await lean.memory.evict_idle()
