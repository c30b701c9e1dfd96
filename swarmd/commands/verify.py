"""`swarmd verify`: the daemon's verifier on two files, with the installed toolchain."""

from pathlib import Path

from swarmd.config import LeanSettings, load
from swarmd.errors import WorkError
from swarmd.lean.project import Project
from swarmd.lean.service import open_lean
from swarmd.pool.lean_text import decode
from swarmd.runtime.clock import Clock
from swarmd.runtime.files import default_cache, scratch_folder
from swarmd.runtime.reports import Report
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.tasks import task_group

ID = "goal"


async def verify(config: Path | None, goal: tuple[str, bytes], proof: tuple[str, bytes]) -> Report:
    """A configuration, when one is named, gives the limits, the cache folder and the sandbox setting."""
    settings = load(config) if config else None
    sandbox = await Sandbox.open(settings.sandbox if settings else True)
    limits, cache = (settings.lean, settings.cache) if settings else (LeanSettings(), default_cache())
    async with (
        scratch_folder() as scratch,
        open_lean(limits, cache, scratch, sandbox, Clock()) as lean,
    ):
        reason = await _objection(await lean.bare_project(), goal, proof)
    return {"sound": not reason, "reason": reason, "exit": int(bool(reason))}


async def _objection(project: Project, goal: tuple[str, bytes], proof: tuple[str, bytes]) -> str:
    """The two compile side by side. A fault of the goal's comes first."""

    async def compile_proof() -> None:
        try:
            await project.compile(project.layout.module(ID), decode(proof[1], "the proof"))
        except WorkError as error:
            faults.append(error)

    faults: list[WorkError] = []
    blamed = goal[0]
    try:
        async with task_group() as group:
            group.start_soon(compile_proof)
            statement = await project.statement(ID, decode(goal[1], "the goal"))
        blamed = proof[0]
        if faults:
            raise faults[0]
        await project.verify(statement, decode(proof[1], "the proof"))
    except WorkError as error:
        return f"{blamed}: {error}"
    return ""
