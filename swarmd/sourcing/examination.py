"""The tests that one candidate must pass to become a goal."""

from collections.abc import Sequence
from dataclasses import dataclass

import anyio

from swarmd.errors import WorkError
from swarmd.goals.changes import NewGoal
from swarmd.goals.unsorry import candidates, house_rules, meaning
from swarmd.goals.unsorry.candidates import Candidate
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.duplicates import GoalFingerprint, Taken
from swarmd.lean import goal_files
from swarmd.lean.answers import sound_module
from swarmd.lean.project import GoalFile, Project, Statement, refuse_any
from swarmd.runtime.secrets import holds_secret
from swarmd.tactics.probes import trivial_by

LIBRARY_LEMMAS = 12


@dataclass(frozen=True)
class Origin:
    """Where candidates come from."""

    provider: str | None = None  # None: a maintainer has added them, and they are taken as written
    is_backlog: bool = False  # the provider offers maintainers' files, so a `sorry` may stand for the proof


@dataclass(frozen=True)
class Admitted:
    goal: NewGoal
    statement: Statement
    fingerprint: GoalFingerprint
    doubts: Sequence[str]  # what to tell the maintainer who added it

    @property
    def id(self) -> str:
        return self.goal.id


@dataclass(frozen=True)
class Examiner:
    """Examines candidates from one origin on one commit. Each method raises `WorkError` to refuse."""

    origin: Origin
    project: Project
    catalogue: Catalogue
    taken: Taken

    async def examine(self, candidate: Candidate) -> Admitted:
        self._require_free_id(candidate.id)
        file = await self._goal_file(candidate)
        if holds_secret(file.source):
            raise WorkError("it holds a secret")
        statement = await self.project.read_goal(candidate.id, file.source)
        if len(statement.reading.theorems) > 1:
            raise WorkError("it has more than one theorem that ends in `sorry`; give each a file of its own")
        fingerprint = await anyio.to_thread.run_sync(GoalFingerprint.of, file.source)
        await self.require_new(candidate.id, statement, fingerprint)
        name = house_rules.indexed_name(self.project, statement)
        doubts = await meaning.doubts(self.project, self.taken.snapshot, statement)
        notes = {"Source": "added by a maintainer", "Reference": candidate.reference}
        if self.origin.provider:
            refuse_any(doubts)
            notes |= await self._require_worth_proving(candidate, statement, file.is_proved)
        goal = NewGoal(candidate.id, file.source, candidate.description or name, candidate.difficulty, notes)
        return Admitted(goal, statement, fingerprint, doubts)

    async def require_new(self, goal_id: str, statement: Statement, fingerprint: GoalFingerprint) -> None:
        if twins := await self.catalogue.twins(self.project, self.taken, statement, fingerprint):
            raise WorkError(f"{goal_id} is a duplicate of {twins[0]}")
        self.taken.check_protocol(goal_id, fingerprint)

    def _require_free_id(self, goal_id: str) -> None:
        candidates.check_id(goal_id)
        self.taken.check_id(goal_id)
        path = self.project.layout.module_path(goal_id)
        if path in self.project.tree.blobs:
            raise WorkError(f"its module {path} exists already")

    async def _goal_file(self, candidate: Candidate) -> goal_files.SourcedFile:
        """The file that would be published. Nothing of a provider's is run until it has passed the rules."""
        if not self.origin.provider:
            return goal_files.SourcedFile(candidate.lean.strip() + "\n", is_proved=False)
        module, allows_types = self.project.layout.module(candidate.id), self.origin.is_backlog
        async with self.project.session(module, candidate.lean) as session:
            offered, _ = await session.outline(candidate.lean, allows_types=allows_types)
        file = await anyio.to_thread.run_sync(goal_files.sourced_file, offered, candidate.id)
        await self.project.screen(GoalFile("", module), file.source, allows_types=allows_types)
        return file

    async def _require_worth_proving(
        self, candidate: Candidate, statement: Statement, is_proved: bool
    ) -> dict[str, str]:
        """Refuses a provider's goal unless it can be proved and takes some work. Returns the notes that say so."""
        project = self.project
        if any(hole.declaration != statement.theorem.name for hole in statement.reading.holes):
            raise WorkError("one of its definitions has a `sorry`")
        await project.confirm(statement)
        await house_rules.check_goal(project, statement, candidate.id)
        if is_proved or not self.origin.is_backlog:
            try:
                await sound_module(project, statement, candidate.lean)
            except WorkError as error:
                raise WorkError(f"its proof is refused: {error}") from None
        lemmas = await self.catalogue.lemmas(project, self.taken.snapshot, statement, most=LIBRARY_LEMMAS)
        if closer := await trivial_by(project, statement, lemmas):
            raise WorkError(f"it is trivial: {closer} closes it")
        return {
            "Source": f"proposed by the provider {self.origin.provider}",
            "Absence": "no goal has this statement, and no single lemma that was tried closes it",
            "Triviality": "no tactic of the battery closes it",
            "Difficulty": str(candidate.difficulty),
        }
