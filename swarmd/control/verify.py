"""`swarmd verify`: the daemon's verifier on two files, with the installed toolchain."""

from pathlib import Path

from swarmd.config import LeanSettings, load
from swarmd.control.reports import VerifyReport
from swarmd.errors import WorkError
from swarmd.lean.project import GoalFile, Project
from swarmd.lean.service import open_lean
from swarmd.runtime.files import default_cache, scratch_folder
from swarmd.runtime.sandbox import Sandbox
from swarmd.runtime.tasks import task_group
from swarmd.runtime.text import decode

ID = "goal"


async def verify(config: Path | None, goal: tuple[str, bytes], proof: tuple[str, bytes]) -> VerifyReport:
    """Judges the proof. A configuration, when one is named, gives the limits, the cache and the sandbox setting."""
    settings = load(config) if config else None
    sandbox = await Sandbox.open(settings.sandbox if settings else True)
    limits, cache = (settings.lean, settings.cache) if settings else (LeanSettings(), default_cache())
    async with (
        scratch_folder() as scratch,
        open_lean(limits, cache, scratch, sandbox) as lean,
    ):
        reason = await _objection(await lean.bare_project(), goal, proof)
    return {"sound": not reason, "reason": reason, "exit": int(bool(reason))}


async def _objection(project: Project, goal: tuple[str, bytes], proof: tuple[str, bytes]) -> str:
    """What is wrong, if anything. The two files are judged side by side, and a fault of the goal's comes first."""
    proof_fault = ""

    async def judge_proof(goal_file: GoalFile) -> None:
        nonlocal proof_fault
        try:
            await project.verify(goal_file, decode(proof[1], "the proof"), allows_public_helpers=True)
        except WorkError as error:
            proof_fault = f"{proof[0]}: {error}"

    try:
        goal_file = GoalFile(decode(goal[1], "the goal"), project.layout.module(ID))
        async with task_group() as group:
            group.start_soon(judge_proof, goal_file)
            await project.confirm(goal_file)
    except WorkError as error:
        return f"{goal[0]}: {error}"
    return proof_fault
