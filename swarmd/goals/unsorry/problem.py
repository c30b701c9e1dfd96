"""One goal file as a `Problem`: what may stand in its way, what a provider is told, and what proves it."""

from dataclasses import dataclass

from swarmd.errors import WorkError
from swarmd.git.mirror import Mirror
from swarmd.goals.changes import RULES, Proof, Provenance
from swarmd.goals.snapshot import Goal, Snapshot
from swarmd.goals.source import Briefing, CheckedSplit
from swarmd.goals.unsorry import house_rules, new_records, records
from swarmd.goals.unsorry.catalogue import Catalogue
from swarmd.goals.unsorry.drafts import guard_hygiene
from swarmd.goals.unsorry.paths import has_house_rules, record_path
from swarmd.goals.unsorry.reader import read_records
from swarmd.goals.unsorry.splits import SplitCheck
from swarmd.goals.unsorry.statement import statement_hash
from swarmd.lean import goal_files
from swarmd.lean.definitions import imported_definitions
from swarmd.lean.project import Lemma, Project, Statement
from swarmd.runtime.tasks import off_loop_if_large

MAX_DEPTH = 3  # of splits


@dataclass
class GoalFileProblem:
    goal: Goal
    statement: Statement
    snapshot: Snapshot
    project: Project
    mirror: Mirror
    catalogue: Catalogue
    _lemmas: list[Lemma] | None = None

    @property
    def output(self) -> str:
        return self.project.layout.module_path(self.goal.id)

    @property
    def can_split(self) -> bool:
        is_split_already = self.goal.id in self.snapshot.subs
        return self.goal.depth < MAX_DEPTH and not is_split_already and goal_files.is_splittable(self.statement)

    async def require_publishable(self) -> None:
        """Raises `WorkError` where no proof of the goal could be published, however sound."""
        self._require_free(self.output)
        if has_house_rules(self.snapshot):
            sha = await off_loop_if_large(statement_hash, self.statement.source)
            self._require_free(self.project.layout.index_path(sha))
            await self._require_clean_record()
        await house_rules.check_goal(self.project, self.statement, self.goal.id)

    async def lemmas(self) -> list[Lemma]:
        if self._lemmas is None:  # choosing them compiles their modules, so it waits until a provider asks
            self._lemmas = await self.catalogue.lemmas(self.project, self.snapshot, self.statement, self.goal)
        return self._lemmas

    async def briefing(self) -> Briefing:
        lemmas = await self.lemmas()
        sources = [self.statement.source, *(f"import {lemma.module}" for lemma in lemmas)]
        imports = await self.project.modules.imports_of(sources, watch=False)
        definitions = await imported_definitions(self.project, self.statement)
        files, compiled = [self.goal.lean, *imports.paths.values()], await self.project.modules.compile_all(imports)
        return Briefing(lemmas, definitions, files, compiled, has_house_rules(self.snapshot))

    async def lessons(self) -> list[str]:
        runs = await read_records(self.mirror, f"{self.snapshot.commit}:proof-runs", f"{self.goal.id}.")
        return records.lessons(list(runs.values()))

    async def verify(self, answer: str) -> str:
        return await house_rules.publishable_module(self.project, self.statement, answer)

    async def proof(self, verified: str, by: Provenance) -> Proof:
        name = new_records.record_name(house_rules.indexed_name(self.project, self.statement))
        sha = await off_loop_if_large(statement_hash, self.statement.source)
        inputs = (self.statement.path, *self.project.consulted)
        fingerprint = self.snapshot.fingerprint(inputs)
        return Proof(self.goal.id, verified, name, sha, self.project.layout, by, inputs, fingerprint, RULES)

    async def check_split(self, answer: str, main: Snapshot) -> CheckedSplit:
        taken = await self.catalogue.taken(main)
        return await SplitCheck(self.project, self.snapshot, self.catalogue, taken).run(
            self.goal, self.statement, answer
        )

    def _require_free(self, path: str) -> None:
        """Refuses the goal if main has a file where its proof would make one."""
        self.project.consulted.add(path)
        if other := self.snapshot.index.get(path):
            raise WorkError(f"its statement hash collides with that of {other}")
        if path in self.snapshot.blobs or path in self.snapshot.invalid:
            raise WorkError(f"{path} exists already")

    async def _require_clean_record(self) -> None:
        """A refusal rests on the record. A pass must not, since a demotion edits it, and would wipe what is known."""
        path = record_path(self.goal.id)
        self.project.consulted.add(path)
        await guard_hygiene(self.mirror, self.snapshot, await self.mirror.read_files(self.snapshot, [path]))
        self.project.consulted.discard(path)
