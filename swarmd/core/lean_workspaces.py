"""A provider's workspace for Lean work: a small copy of the project on the shared packages, and memory for it."""

import contextlib
from collections.abc import AsyncIterator, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import anyio

from swarmd.git.mirror import Mirror
from swarmd.goals.snapshot import Goal
from swarmd.lean.memory import MemoryBudget
from swarmd.lean.project import Project
from swarmd.providers.base import Provider, Workspace
from swarmd.providers.runner import Runner
from swarmd.runtime.files import write_tree


@dataclass(frozen=True)
class LeanWorkspaces:
    mirror: Mirror
    runner: Runner
    memory: MemoryBudget

    @contextlib.asynccontextmanager
    async def open(
        self, project: Project, provider: Provider[Any], output: str, files: Iterable[str], goal: Goal | None = None
    ) -> AsyncIterator[Workspace]:
        """`output` and `files` are paths in the repository. The workspace's root is the project's folder."""
        tree, environment, root = project.tree, project.env, project.layout.root
        wanted = await self.mirror.read_files(tree, {path for path in (*project.pins, *files) if path in tree.blobs})
        async with self.runner.workspace(output.removeprefix(root), environment.readable) as space:
            inside = {path.removeprefix(root): data for path, data in wanted.items()}
            await anyio.to_thread.run_sync(_lay_out, space.root, inside, project)
            env = dict(environment.toolchain.env)
            if goal:
                env |= {"SWARMD_GOAL_ID": goal.id, "SWARMD_GOAL_FILE": str(space.root / goal.lean)}
            # A provider that only goes through the verifier is given its memory there.
            async with self.memory.admit(environment.memory_mb) if provider.runs_own_lean else contextlib.nullcontext():
                yield replace(space, env=env)


def _lay_out(folder: Path, files: Mapping[str, bytes], project: Project) -> None:
    """Writes the files, and links the packages that the project's environment has built."""
    write_tree(folder, files)
    environment = project.env
    if environment.folder and environment.packages and environment.packages.exists():
        resolved = environment.folder / "tree" / project.layout.root
        link = folder / environment.packages.relative_to(resolved)
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(environment.packages)
        write_tree(folder, {"lake-manifest.json": (resolved / "lake-manifest.json").read_bytes()})
