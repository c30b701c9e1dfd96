"""Asks for a split of a goal, and judges it. A split is permanent, so every doubt refuses it."""

from swarmd.arms.parts import PREPARING_SECONDS
from swarmd.arms.prove.asking import ask
from swarmd.arms.prove.attempt import Attempt
from swarmd.errors import WorkError
from swarmd.lean import house_rules
from swarmd.lean.project import Project, Statement
from swarmd.pool.candidates import split_files
from swarmd.pool.lean_text import has_definitions, refuse_added_code, with_imports
from swarmd.pool.marks import Marks, Taken
from swarmd.pool.records import Goal
from swarmd.providers.base import Task
from swarmd.providers.runner import OverCap
from swarmd.providers.tactics.probes import refuted_by
from swarmd.publish.changes import sub_id
from swarmd.runtime.logs import log

MAX_DEPTH = 3
SPLIT_ATTEMPTS = 2
TOP_RUNG = 100


async def split(attempt: Attempt, provider: str) -> tuple[list[str], str] | None:
    parts, goal, project = attempt.parts, attempt.goal, attempt.project
    is_splittable = goal.depth < MAX_DEPTH and goal.id not in project.snapshot.subs
    if not (parts.settings.prove.decompose and is_splittable) or has_definitions(attempt.statement.source):
        return None
    for _ in range(SPLIT_ATTEMPTS):
        try:
            kept = parts.runner.spool.get(Task.DECOMPOSE, goal.id)
            proposal = kept or (await ask(attempt, provider, Task.DECOMPOSE, TOP_RUNG)).proposal
        except OverCap:
            return None
        if not proposal.output:
            return None
        attempt.work.enter("checking a split", PREPARING_SECONDS)
        try:
            taken = await parts.catalogue.taken(parts.reader.snapshot)
            return await checked_split(project, attempt.statement, goal, taken, proposal.output)
        except WorkError as error:
            log.info("split.refused", message=f"Refused a split of {goal.id}: {error}"[:400], run=proposal.run_id)
            await attempt.refuse(Task.DECOMPOSE, proposal, str(error))
    return None


async def checked_split(
    project: Project, parent: Statement, goal: Goal, taken: Taken, proposal: str
) -> tuple[list[str], str]:
    """The sub-goals' files, and the module that will prove the parent once they are proved."""
    refuse_added_code(parent.source, proposal)
    files, rest = split_files(parent.source, proposal)
    subs = {sub_id(goal.id, number): source for number, source in enumerate(files, 1)}
    relatives = {*project.snapshot.lineage(goal.id), *subs}
    own = Marks.of(parent.source).likeness
    for id, source in subs.items():
        marks = Marks.of(source)
        try:
            if marks.likeness == own or taken.twin_of(marks) in relatives:
                raise WorkError("it restates the goal, one of its parents or another part")
            taken.take(id, marks, repeats_are_fine=True)
            statement = await project.statement(id, source)
            await house_rules.check_goal(project, statement, id)
            if refutation := await refuted_by(project, source):
                raise WorkError(f"it is false, as {refutation} shows")
        except WorkError as error:
            raise WorkError(f"the lemma {marks.name} is refused: {error}") from None
    assumed = {project.layout.module(id): source for id, source in subs.items()}
    recomposition = with_imports(rest, list(assumed))
    try:
        await project.verify(parent, recomposition, assumed)
    except WorkError as error:
        raise WorkError(f"the goal does not follow from the lemmas: {error}") from None
    return files, recomposition
