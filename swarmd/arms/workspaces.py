"""A provider's workspace for Lean work: a small copy of the project on the shared packages, and memory for it."""

import contextlib
from collections.abc import AsyncIterator, Iterable
from dataclasses import replace

import anyio

from swarmd.arms.parts import Parts
from swarmd.lean.project import Project
from swarmd.pool.records import Goal
from swarmd.providers.base import Workspace
from swarmd.runtime.files import write_tree


@contextlib.asynccontextmanager
async def lean_workspace(
    parts: Parts, project: Project, provider: str, output: str, files: Iterable[str] = (), goal: Goal | None = None
) -> AsyncIterator[Workspace]:
    """`output` and `files` are paths in the repository. The workspace's root is the project's folder."""
    snapshot, environment, root = project.snapshot, project.env, project.layout.root
    wanted = await parts.reader.files(snapshot, {path for path in (*project.pins, *files) if path in snapshot.blobs})
    async with parts.runner.workspace(output.removeprefix(root), environment.readable) as space:
        inside = {path.removeprefix(root): data for path, data in wanted.items()}
        await anyio.to_thread.run_sync(write_tree, space.root, inside)
        if environment.folder and environment.packages and environment.packages.exists():
            resolved = environment.folder / "tree" / root
            link = space.root / environment.packages.relative_to(resolved)
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(environment.packages)
            write_tree(space.root, {"lake-manifest.json": (resolved / "lake-manifest.json").read_bytes()})
        about = {"SWARMD_GOAL_ID": goal.id, "SWARMD_GOAL_FILE": str(space.root / goal.lean)} if goal else {}
        # A provider that goes through the verifier is admitted there.
        needs_memory = parts.runner.providers[provider].runs_own_lean
        async with parts.lean.memory.admit(environment.memory_mb) if needs_memory else contextlib.nullcontext():
            yield replace(space, env=environment.toolchain.env | about)
