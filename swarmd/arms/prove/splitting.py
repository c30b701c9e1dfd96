"""Asks for a split of a goal, and judges it. A split is permanent, so every doubt refuses it."""

import anyio

from swarmd.arms.catalogue import Catalogue
from swarmd.arms.parts import PREPARING_SECONDS
from swarmd.arms.prove.asking import ask
from swarmd.arms.prove.attempt import Attempt
from swarmd.errors import WorkError
from swarmd.lean import goal_files, house_rules, meaning, splice
from swarmd.lean.answers import parse_answer, sound_module
from swarmd.lean.project import GoalFile, Project, Statement, refuse_any
from swarmd.pool.header import with_imports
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
    if not (parts.settings.prove.decompose and is_splittable and goal_files.is_splittable(attempt.statement)):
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
            return await checked_split(project, attempt.statement, goal, parts.catalogue, taken, proposal.output)
        except WorkError as error:
            log.info("split.refused", message=f"Refused a split of {goal.id}: {error}"[:400], run=proposal.run_id)
            await attempt.refuse(Task.DECOMPOSE, proposal, str(error))
    return None


async def checked_split(
    project: Project, parent: Statement, goal: Goal, catalogue: Catalogue, taken: Taken, proposal: str
) -> tuple[list[str], str]:
    """The sub-goals' files, and the module that will prove the parent once they are proved."""
    answer = (await parse_answer(project, parent, proposal)).file
    refuse_any(answer.outline.errors)
    refuse_any(splice.objections(answer))
    files, rest = await anyio.to_thread.run_sync(goal_files.split_files, parent, answer)
    subs = {sub_id(goal.id, number): file for number, file in enumerate(files, 1)}
    relatives = {*project.snapshot.lineage(goal.id), *subs}
    likenesses = {parent.theorem.likeness}
    for id, file in subs.items():
        try:
            sub = await _read_sub_goal(project, parent, id, file.source)
            marks = await anyio.to_thread.run_sync(Marks.of, sub.source)
            twins = await catalogue.twins(project, taken, sub, marks)
            if sub.theorem.likeness in likenesses or relatives.intersection(twins):
                raise WorkError("it restates the goal, one of its parents or another part")
            taken.check_id(id)
            taken.check_protocol(id, marks)
            await house_rules.check_goal(project, sub, id)
            if refutation := await refuted_by(project, sub):
                raise WorkError(f"it is false, as {refutation} shows")
        except WorkError as error:
            raise WorkError(f"the lemma {file.name} is refused: {error}") from None
        likenesses.add(sub.theorem.likeness)
        taken.add(id, sub.source, marks)
    assumed = {project.layout.module(id): file.source for id, file in subs.items()}
    try:
        recomposition = await sound_module(project, parent, with_imports(rest, assumed), assumed)
    except WorkError as error:
        raise WorkError(f"the goal does not follow from the lemmas: {error}") from None
    return [file.source for file in files], recomposition


async def _read_sub_goal(project: Project, parent: Statement, goal_id: str, source: str) -> Statement:
    """Runs a sub-goal's file, once it is known to add nothing to its parent's that a provider may not write."""
    await project.screen(GoalFile(parent.source, project.layout.module(goal_id)), source)
    sub = await project.statement(goal_id, source)
    refuse_any(await meaning.doubts(project, sub))
    return sub
