"""Judges a proposed split of a goal file. A split is permanent, so every doubt refuses it."""

from dataclasses import dataclass

import anyio

from swarmd.errors import WorkError
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.goals.source import CheckedSplit
from swarmd.goals.unsorry import house_rules, meaning
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.drafts import sub_id
from swarmd.goals.unsorry.duplicates import GoalFingerprint, Taken
from swarmd.lean import goal_files, splice
from swarmd.lean.answers import parse_answer, sound_module
from swarmd.lean.header import with_imports
from swarmd.lean.project import GoalFile, Project, Statement, refuse_any
from swarmd.tactics.probes import refuted_by


@dataclass(frozen=True)
class SplitCheck:
    project: Project
    snapshot: Snapshot
    catalogue: Catalogue
    taken: Taken  # each sub-goal that passes is added to it

    async def run(self, goal: Goal, parent: Statement, proposal: str) -> CheckedSplit:
        """Raises `WorkError` unless each lemma makes a fit goal, and together they prove the parent."""
        answer = (await parse_answer(self.project, parent, proposal)).file
        refuse_any(answer.outline.errors)
        refuse_any(splice.objections(answer))
        files, rest = await anyio.to_thread.run_sync(goal_files.split_files, parent, answer)
        subs = {sub_id(goal.id, number): file for number, file in enumerate(files, 1)}
        relatives = {*self.snapshot.lineage(goal.id), *subs}
        likenesses = {parent.theorem.likeness}
        for id, file in subs.items():
            try:
                sub = await self._read(id, file.source, parent)
                await self._require_fit(id, sub, relatives, likenesses)
            except WorkError as error:
                raise WorkError(f"the lemma {file.name} is refused: {error}") from None
            likenesses.add(sub.theorem.likeness)
        assumed = {self.project.layout.module(id): file.source for id, file in subs.items()}
        try:
            recomposition = await sound_module(self.project, parent, with_imports(rest, assumed), assumed)
        except WorkError as error:
            raise WorkError(f"the goal does not follow from the lemmas: {error}") from None
        return CheckedSplit(tuple(file.source for file in files), recomposition)

    async def _read(self, goal_id: str, source: str, parent: Statement) -> Statement:
        """Runs a sub-goal's file, once it is known to add nothing to its parent's that a provider may not write."""
        await self.project.screen(GoalFile(parent.source, self.project.layout.module(goal_id)), source)
        sub = await self.project.statement(goal_id, source)
        refuse_any(await meaning.doubts(self.project, self.snapshot, sub))
        return sub

    async def _require_fit(self, goal_id: str, sub: Statement, relatives: set[str], likenesses: set[str]) -> None:
        fingerprint = await anyio.to_thread.run_sync(GoalFingerprint.of, sub.source)
        twins = await self.catalogue.twins(self.project, self.taken, sub, fingerprint)
        if sub.theorem.likeness in likenesses or relatives.intersection(twins):
            raise WorkError("it restates the goal, one of its parents or another part")
        self.taken.check_id(goal_id)
        self.taken.check_protocol(goal_id, fingerprint)
        await house_rules.check_goal(self.project, sub, goal_id)
        if refutation := await refuted_by(self.project, sub):
            raise WorkError(f"it is false, as {refutation} shows")
        self.taken.add(goal_id, sub.source, fingerprint)
