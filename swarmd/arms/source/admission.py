"""Code, not the provider, decides which candidates become goals."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from swarmd.arms.parts import Parts
from swarmd.errors import WorkError
from swarmd.lean import house_rules
from swarmd.lean.compiler import LeanKilled
from swarmd.lean.project import Project
from swarmd.pool import candidates
from swarmd.pool.candidates import Candidate, Refusal
from swarmd.pool.lean_text import Lemma, open_theorems
from swarmd.pool.marks import Marks, Taken
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import declared_name
from swarmd.providers.tactics.probes import trivial_by
from swarmd.publish import changes
from swarmd.publish.changes import NewGoal, NewGoals
from swarmd.runtime.secrets import holds_secret
from swarmd.runtime.tasks import in_parallel
from swarmd.store import kills, outbox
from swarmd.store.database import Transaction

LIBRARY_LEMMAS = 12


@dataclass
class Admission:
    """`source` names the provider. Without one the goals are a maintainer's, and are taken as written."""

    parts: Parts
    project: Project
    source: str | None = None
    takes_their_word: bool = False  # a `sorry` may stand for the proof
    admitted: list[NewGoal] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)

    async def consider(self, offered: Sequence[Candidate | Refusal], most: int | None = None) -> None:
        taken = await self._taken(self.project.snapshot)
        order = {each.id: number for number, each in enumerate(offered)}

        async def one(candidate: Candidate | Refusal) -> None:
            if most is not None and len(self.admitted) >= most:
                return None
            if isinstance(candidate, Refusal):
                return self.refused.append(candidate)
            try:
                candidates.check_id(candidate.id)
                lean = candidates.goal_file(candidate) if self.source else candidate.lean.strip() + "\n"
                taken.check(candidate.id, Marks.of(lean))
                self.admitted.append(await self._examined(candidate, lean))
                self.admitted.sort(key=lambda goal: order[goal.id])
            except WorkError as error:
                self.refused.append(Refusal(candidate.id[:120], str(error)))
            except LeanKilled as error:
                if not await self.parts.store.run(kills.is_one_too_many, kills.CANDIDATE + candidate.id):
                    raise
                self.refused.append(Refusal(candidate.id, f"{error}, {kills.MOST} times"))
            return None

        await in_parallel(one, offered, self.parts.settings.prove.workers)

    async def unique_on(self, snapshot: Snapshot, most: int | None = None) -> list[NewGoal]:
        """Those that repeat neither each other nor anything that main has gained meanwhile."""
        taken, unique = await self._taken(snapshot), []
        for goal in self.admitted:
            try:
                taken.take(goal.id, Marks.of(goal.lean))
                unique.append(goal)
            except WorkError as error:
                self.refused.append(Refusal(goal.id, str(error)))
        return unique[:most]

    async def _taken(self, snapshot: Snapshot) -> Taken:
        def unpublished(tx: Transaction) -> list[NewGoal]:
            stored = (changes.load(tx, entry) for entry in outbox.entries(tx) if entry.kind == NewGoals.kind)
            return [goal for change in stored if isinstance(change, NewGoals) for goal in change.goals]

        taken = await self.parts.catalogue.taken(snapshot)
        for goal in await self.parts.store.run(unpublished):
            taken.joining.add(goal.id, Marks.of(goal.lean))
        return taken

    async def _examined(self, candidate: Candidate, lean: str) -> NewGoal:
        project, name = self.project, declared_name(lean)
        if holds_secret(lean):
            raise WorkError("it holds a secret")
        if len(open_theorems(lean)) > 1:
            raise WorkError("it has more than one theorem that ends in `sorry`; give each a file of its own")
        if project.layout.module_path(candidate.id) in project.snapshot.blobs:
            raise WorkError(f"its module {project.layout.module_path(candidate.id)} exists already")
        statement = await project.statement(candidate.id, lean)
        notes = {"Source": "added by a maintainer", "Reference": candidate.reference}
        if self.source:
            await house_rules.check_goal(project, statement, candidate.id)
            if not (self.takes_their_word and candidates.is_unproved(candidate.lean)):
                try:
                    await project.verify(statement, candidate.lean)
                except WorkError as error:
                    raise WorkError(f"its proof is refused: {error}") from None
            if closer := await trivial_by(project, lean, await self._library(lean)):
                raise WorkError(f"it is trivial: {closer} closes it")
            notes |= {
                "Source": f"proposed by the provider {self.source}",
                "Absence": "no goal has this statement, and no single lemma that was tried closes it",
                "Triviality": "no tactic of the battery closes it",
                "Difficulty": str(candidate.difficulty),
            }
        return NewGoal(candidate.id, lean, candidate.description or name, candidate.difficulty, notes)

    async def _library(self, lean: str) -> list[Lemma]:
        usable = []
        for lemma in await self.parts.catalogue.lemmas(self.project, lean, most=LIBRARY_LEMMAS):
            with contextlib.suppress(WorkError):  # a broken module must not shut every candidate out
                await self.project.build([lemma.module])
                usable.append(lemma)
        return usable
