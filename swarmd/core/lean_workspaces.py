"""A provider's workspace for Lean work: the project's source and what is compiled of it, Lean's help, and memory."""

import contextlib
import shutil
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import anyio

from swarmd.git.mirror import Mirror
from swarmd.lean.compiler import Compiled, compiled_files
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.project import Project, Statement
from swarmd.providers.base import Provider, Workspace
from swarmd.providers.lean_tool import RunLeanTool
from swarmd.providers.runner import Runner
from swarmd.runtime.files import write_tree
from swarmd.runtime.text import MAX_SOURCE

BUILD_FOLDER = ".lake/build/lib/lean"


@dataclass(frozen=True)
class LeanWork:
    """What a run is to do in a project. Paths are those in the repository."""

    output: str
    files: Iterable[str] = ()  # that it needs beyond the project's libraries
    compiled: Sequence[Compiled] = ()
    goal: Statement | None = None
    check: Callable[[str], Awaitable[object]] | None = None  # raises `WorkError` to refuse an answer
    env: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class LeanWorkspaces:
    mirror: Mirror
    runner: Runner
    memory: MemoryBudget

    @contextlib.asynccontextmanager
    async def open(self, project: Project, provider: Provider[Any], work: LeanWork) -> AsyncIterator[Workspace]:
        """The workspace's root is the project's folder."""
        tree, environment, root = project.tree, project.env, project.layout.root
        files = await self.mirror.read_files(
            tree, {path for path in (*project.pins, *work.files) if path in tree.blobs}
        )
        tool = None
        if not provider.is_built_in:
            paths = await anyio.to_thread.run_sync(project.modules.library_paths)
            texts = await self.mirror.read_many([tree.blobs[path] for path in paths.values()], MAX_SOURCE)
            sources = {module: text for module, text in zip(paths, texts, strict=True) if isinstance(text, bytes)}
            tool = RunLeanTool(project, work.goal, work.check, sources)
            files |= {paths[module]: text for module, text in sources.items() if provider.runs_own_lean}
        async with self.runner.workspace(work.output.removeprefix(root), environment.readable) as space:
            inside = {path.removeprefix(root): data for path, data in files.items()}
            await anyio.to_thread.run_sync(_lay_out, space.root, inside, project, work.compiled)
            env = environment.toolchain.env | dict(work.env)
            if work.goal:
                env["SWARMD_GOAL_FILE"] = str(space.root / work.goal.path)
            admission = self.memory.admit_provider(environment.memory_mb)
            async with admission if provider.runs_own_lean else contextlib.nullcontext() as gauge:
                yield replace(space, env=env, memory_gauge=gauge, lean=tool)


def _lay_out(folder: Path, files: Mapping[str, bytes], project: Project, compiled: Sequence[Compiled]) -> None:
    """Writes the files, copies what is compiled of them, and links the packages that the environment has built."""
    write_tree(folder, files)
    for name, part in compiled_files(compiled):
        (folder / BUILD_FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(part, folder / BUILD_FOLDER / name)
    environment = project.env
    if environment.folder and environment.packages and environment.packages.exists():
        resolved = environment.folder / "tree" / project.layout.root
        link = folder / environment.packages.relative_to(resolved)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(environment.packages)
        write_tree(folder, {"lake-manifest.json": (resolved / "lake-manifest.json").read_bytes()})


def help_facts(project: Project, provider: Provider[Any], seconds: float, can_check: bool) -> dict[str, object]:
    """What a prompt says of the help that its run has."""
    return {
        "minutes": max(1, int(seconds // 60)),
        "has_shell": provider.runs_own_lean,
        "can_check": can_check,
        "source_folders": project.env.source_folders,
    }
