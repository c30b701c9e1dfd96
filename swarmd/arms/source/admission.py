"""Code, not the provider, decides which candidates become goals."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import anyio

from swarmd.arms.parts import Parts
from swarmd.errors import ConfigError, Outage, WorkError
from swarmd.lean import goal_files, house_rules, meaning
from swarmd.lean.answers import sound_module
from swarmd.lean.project import GoalFile, Project, Statement, refuse_any
from swarmd.lean.server import LeanKilled
from swarmd.pool import candidates
from swarmd.pool.candidates import Candidate, Refusal
from swarmd.pool.marks import Marks, Taken
from swarmd.pool.snapshot import Snapshot
from swarmd.providers.tactics.probes import trivial_by
from swarmd.publish import changes
from swarmd.publish.changes import NewGoal, NewGoals
from swarmd.runtime.logs import log
from swarmd.runtime.secrets import holds_secret
from swarmd.runtime.tasks import in_parallel
from swarmd.store import kills, outbox
from swarmd.store.database import Transaction

LIBRARY_LEMMAS = 12


@dataclass(frozen=True)
class Admitted:
    goal: NewGoal
    statement: Statement
    marks: Marks

    @property
    def id(self) -> str:
        return self.goal.id


@dataclass
class Admission:
    """`source` names the provider. Without one the goals are a maintainer's, and are taken as written."""

    parts: Parts
    project: Project
    source: str | None = None
    is_maintainers: bool = False  # the provider offers their files, so a `sorry` may stand for the proof
    admitted: list[Admitted] = field(default_factory=list)
    refused: list[Refusal] = field(default_factory=list)
    doubts: dict[str, list[str]] = field(default_factory=dict)  # what to tell a maintainer of an admitted goal

    async def consider(self, offered: Sequence[Candidate | Refusal], most: int | None = None) -> None:
        """Admits or refuses each candidate by itself, until `most` are admitted."""
        taken = await self._taken(self.project.snapshot)
        order = {each.id: number for number, each in enumerate(offered)}

        async def one(candidate: Candidate | Refusal) -> None:
            if most is not None and len(self.admitted) >= most:
                return
            outcome = candidate if isinstance(candidate, Refusal) else await self._judged(candidate, taken)
            if isinstance(outcome, Refusal):
                self.refused.append(outcome)
            else:
                self.admitted.append(outcome)

        try:
            await in_parallel(one, offered, self.parts.settings.prove.workers)
        finally:  # also when the cycle's time is up
            self.admitted.sort(key=lambda each: order[each.id])

    async def unique_on(self, snapshot: Snapshot, most: int | None = None) -> list[NewGoal]:
        """Those that repeat neither each other nor anything that main has gained meanwhile."""
        taken = await self._taken(snapshot)
        unique: dict[str, NewGoal] = {}  # by likeness
        for each in self.admitted:
            try:
                taken.check_id(each.id)
                if twin := unique.get(each.statement.theorem.likeness):
                    raise WorkError(f"{each.id} is a duplicate of {twin.id}")
                await self._require_new(each.id, each.statement, each.marks, taken)
            except WorkError as error:
                self.refused.append(Refusal(each.id, str(error)))
                continue
            taken.joining.add_names(each.id, each.marks)
            unique[each.statement.theorem.likeness] = each.goal
        return list(unique.values())[:most]

    async def _taken(self, snapshot: Snapshot) -> Taken:
        def add_unpublished(tx: Transaction) -> None:
            stored = (changes.load(tx, entry) for entry in outbox.entries(tx) if entry.kind == NewGoals.kind)
            for goal in (goal for change in stored if isinstance(change, NewGoals) for goal in change.goals):
                taken.add(goal.id, goal.lean, Marks.of(goal.lean))

        taken = await self.parts.catalogue.taken(snapshot)
        await self.parts.store.run(add_unpublished)
        return taken

    async def _judged(self, candidate: Candidate, taken: Taken) -> Admitted | Refusal:
        """Whatever goes wrong with one candidate refuses that one, unless the host is to blame."""
        try:
            return await self._examined(candidate, taken)
        except WorkError as error:
            return Refusal(candidate.id[:120], str(error))
        except LeanKilled as error:
            if not await self.parts.store.run(kills.is_one_too_many, kills.CANDIDATE + candidate.id):
                raise
            return Refusal(candidate.id, f"{error}, {kills.MOST} times")
        except (ConfigError, Outage, OSError):
            raise
        except Exception as error:
            log.error("candidate.crashed", message=f"Could not examine {candidate.id}: {error!r}", exc_info=error)
            return Refusal(candidate.id, f"swarmd failed on it: {error!r}")

    async def _examined(self, candidate: Candidate, taken: Taken) -> Admitted:
        project = self.project
        candidates.check_id(candidate.id)
        taken.check_id(candidate.id)
        if (path := project.layout.module_path(candidate.id)) in project.snapshot.blobs:
            raise WorkError(f"its module {path} exists already")
        file = await self._goal_file(candidate)
        if holds_secret(file.source):
            raise WorkError("it holds a secret")
        statement = await project.read_goal(candidate.id, file.source)
        if len(statement.reading.theorems) > 1:
            raise WorkError("it has more than one theorem that ends in `sorry`; give each a file of its own")
        marks = await anyio.to_thread.run_sync(Marks.of, file.source)
        await self._require_new(candidate.id, statement, marks, taken)
        name = house_rules.indexed_name(project, statement)
        doubts = await meaning.doubts(project, statement)
        notes = {"Source": "added by a maintainer", "Reference": candidate.reference}
        if self.source:
            refuse_any(doubts)
            notes |= await self._require_worth_proving(candidate, statement, file.is_proved)
        self.doubts[candidate.id] = doubts
        goal = NewGoal(candidate.id, file.source, candidate.description or name, candidate.difficulty, notes)
        return Admitted(goal, statement, marks)

    async def _goal_file(self, candidate: Candidate) -> goal_files.SourcedFile:
        """The file that would be published. Nothing of a provider's is run until it has passed the rules."""
        if not self.source:
            return goal_files.SourcedFile(candidate.lean.strip() + "\n", is_proved=False)
        module = self.project.layout.module(candidate.id)
        async with self.project.session(module, candidate.lean) as session:
            offered, _ = await session.outline(candidate.lean, allows_types=self.is_maintainers)
        file = await anyio.to_thread.run_sync(goal_files.sourced_file, offered, candidate.id)
        await self.project.screen(GoalFile("", module), file.source, allows_types=self.is_maintainers)
        return file

    async def _require_new(self, goal_id: str, statement: Statement, marks: Marks, taken: Taken) -> None:
        if twins := await self.parts.catalogue.twins(self.project, taken, statement, marks):
            raise WorkError(f"{goal_id} is a duplicate of {twins[0]}")
        taken.check_protocol(goal_id, marks)

    async def _require_worth_proving(
        self, candidate: Candidate, statement: Statement, is_proved: bool
    ) -> dict[str, str]:
        """Refuses a provider's goal unless it can be proved and takes some work. Gives the notes that say so."""
        project = self.project
        if any(hole.declaration != statement.theorem.name for hole in statement.reading.holes):
            raise WorkError("one of its definitions has a `sorry`")
        await project.confirm(statement)
        await house_rules.check_goal(project, statement, candidate.id)
        if is_proved or not self.is_maintainers:
            try:
                await sound_module(project, statement, candidate.lean)
            except WorkError as error:
                raise WorkError(f"its proof is refused: {error}") from None
        lemmas = await self.parts.catalogue.lemmas(project, statement, most=LIBRARY_LEMMAS)
        if closer := await trivial_by(project, statement, lemmas):
            raise WorkError(f"it is trivial: {closer} closes it")
        return {
            "Source": f"proposed by the provider {self.source}",
            "Absence": "no goal has this statement, and no single lemma that was tried closes it",
            "Triviality": "no tactic of the battery closes it",
            "Difficulty": str(candidate.difficulty),
        }
