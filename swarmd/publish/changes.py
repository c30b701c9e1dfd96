"""The changes that swarmd makes to main. Each is stored as facts, and drafted afresh on whatever main is then."""

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import anyio
from pydantic import TypeAdapter

from swarmd.errors import WorkError
from swarmd.git.repository import Draft
from swarmd.git.swarm import SwarmReader
from swarmd.lean import house_rules
from swarmd.lean.layout import Layout
from swarmd.lean.project import Project, Statement
from swarmd.pool import hygiene, layouts, records, selection
from swarmd.pool.layouts import Provenance
from swarmd.pool.records import Goal, Status
from swarmd.pool.snapshot import Snapshot
from swarmd.pool.statement import own_hash, statement_hash
from swarmd.publish.door import Guarded
from swarmd.store import outbox
from swarmd.store.database import Transaction
from swarmd.store.spool import Proposal

GOAL_RECORD = r"goals/[a-z0-9-]+\.aisp"
GOAL_FILES = r"goals/[a-z0-9-]+\.(aisp|lean)"
RULES = 2  # raise this when the verifier begins to refuse more, so that unpublished proofs are judged again
RUN = r"proof-runs/[a-z0-9.-]+\.aisp"


class Superseded(Exception):
    """Main already has this change, or no longer wants it."""


class Vanished(Superseded):
    """Its goal is no longer on main."""


class Occupied(Guarded):
    """Main has a file where the change would make one."""


@dataclass(frozen=True)
class Main:
    reader: SwarmReader
    snapshot: Snapshot
    agent: str
    now: float

    def goal(self, goal_id: str, status: Status) -> Goal:
        if (path := f"goals/{goal_id}.aisp") in self.snapshot.invalid:
            raise WorkError(f"{path} is unreadable: {self.snapshot.invalid[path]}")
        if not (goal := self.snapshot.goals.get(goal_id)):
            raise Vanished(f"{goal_id} is gone from main")
        if goal.status is not status or goal_id in self.snapshot.proofs:
            raise Superseded(f"{goal_id} is {goal.status} on main")
        return goal

    async def edited(self, goal: Goal, **fields: str | int) -> dict[str, bytes]:
        path = f"goals/{goal.id}.aisp"
        return {path: records.with_fields((await self.reader.files(self.snapshot, [path]))[path], **fields)}

    async def existing(self, paths: set[str]) -> set[str]:
        unknown = sorted(paths - self.snapshot.blobs.keys())
        found = await self.reader.mirror.read_many([f"{self.snapshot.commit}:{path}" for path in unknown], limit=0)
        return paths - {path for path, data in zip(unknown, found, strict=True) if data is None}

    async def check_hygiene(self, files: Mapping[str, bytes | None]) -> None:
        if self.snapshot.has_house_rules:
            existing = await self.existing(hygiene.referenced_files(files))
            if breaches := list(hygiene.violations(files, self.snapshot, existing)):
                raise Guarded(f"house rule: {'; '.join(breaches)}")


@dataclass(frozen=True)
class Change(ABC):
    subject: str  # the goal, where there is one
    kind: ClassVar[str]
    paths: ClassVar[str]  # all that it may write

    @abstractmethod
    async def _draft(self, main: Main) -> Draft: ...

    def may_write(self, path: str) -> bool:
        return re.fullmatch(self.paths, path) is not None

    async def draft(self, main: Main) -> Draft:
        """Raises `Superseded`, or `WorkError` when a guard holds the change back."""
        draft = await self._draft(main)
        for path in draft.files:
            if not self.may_write(path):
                raise Guarded(f"a {self.kind} change may not write {path}")
            exists = any(path in table for table in (main.snapshot.blobs, main.snapshot.index, main.snapshot.invalid))
            if exists and path != f"goals/{self.subject}.aisp":
                raise Occupied(f"{path} exists, and is never overwritten")
        await main.check_hygiene(draft.files)
        return draft

    def stored(self) -> Any:
        return SHAPES[self.kind].dump_python(self, mode="json")

    def store(self, tx: Transaction) -> int:
        return outbox.add(tx, self.kind, self.subject, self.stored())


@dataclass(frozen=True)
class Proof(Change):
    source: str
    name: str
    sha: str
    layout: Layout
    by: Provenance
    inputs: tuple[str, ...]  # the files that its verdict rests on
    fingerprint: str
    rules: int = 1  # the version of the verifier's rules that it has passed
    kind = "prove"
    paths = rf"{GOAL_RECORD}|{RUN}|(targets/[^/]+/_verify/)?library/index/[0-9a-f]{{64}}\.aisp"

    @classmethod
    async def verified(cls, goal_id: str, source: str, by: Provenance, project: Project, goal: Statement) -> "Proof":
        """The change for a source that `project` has just accepted."""
        name = layouts.record_name(house_rules.indexed_name(project, goal))
        sha = await anyio.to_thread.run_sync(statement_hash, goal.source)
        inputs = (goal.path, *project.consulted)
        return cls(goal_id, source, name, sha, project.layout, by, inputs, project.snapshot.fingerprint(inputs), RULES)

    def needs_verifying_on(self, snapshot: Snapshot) -> bool:
        return self.rules < RULES or snapshot.fingerprint(self.inputs) != self.fingerprint

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.by.run_id, self.by.provider, self.source, self.by.seconds, self.by.model, self.by.effort)

    def may_write(self, path: str) -> bool:
        return super().may_write(path) or path == self.layout.module_path(self.subject)

    async def _draft(self, main: Main) -> Draft:
        found = main.snapshot.goals.get(self.subject)
        is_split = found is not None and found.status is Status.BLOCKED  # a proof still settles it
        goal = main.goal(self.subject, Status.BLOCKED if is_split else Status.OPEN)
        sha = self._hash_on(main.snapshot)
        files = {
            self.layout.module_path(goal.id): self.source.encode(),
            self.layout.index_path(sha): layouts.index_entry(goal.id, goal.lean, sha, self.name, self.by),
            layouts.run_path(goal.id, self.by): layouts.run(goal.id, "proved", self.by, sha=sha),
            **await main.edited(goal, status="proved", sha=sha, aff=goal.aff + 1),
        }
        return Draft(f"prove({goal.id}): {self.name} by {self.by.agent}", files)

    def _hash_on(self, snapshot: Snapshot) -> str:
        """The statement hash or, where another goal has it and no protocol prescribes it, one of this goal's own."""
        path = self.layout.index_path(self.sha)
        is_taken = path in snapshot.index or path in snapshot.invalid
        return own_hash(self.subject, self.sha) if is_taken and not snapshot.has_house_rules else self.sha


@dataclass(frozen=True)
class Decomposition(Change):
    subs: tuple[str, ...]  # their goal files
    by: Provenance
    error: str
    kind = "decompose"
    paths = rf"{GOAL_FILES}|{RUN}|decompositions/[a-z0-9.-]+\.aisp"

    async def _draft(self, main: Main) -> Draft:
        goal = main.goal(self.subject, Status.OPEN)
        subs = {sub_id(goal.id, number): source for number, source in enumerate(self.subs, 1)}
        if goal.id in main.snapshot.subs or not subs.keys().isdisjoint(main.snapshot.goals):
            raise Superseded(f"{goal.id} has already been split")
        record = f"decompositions/{goal.id}.{self.by.agent}.aisp"
        hashes = [(id, statement_hash(source)) for id, source in subs.items()]
        files = {
            record: layouts.decomposition(goal.id, self.by.agent, self.by.ended, hashes),
            layouts.run_path(goal.id, self.by): layouts.run(goal.id, "decomposed", self.by, error=self.error),
            **await main.edited(goal, status="blocked"),
        }
        for id, source in subs.items():
            files[f"goals/{id}.lean"] = source.encode()
            files[f"goals/{id}.aisp"] = layouts.goal(id, self.by.ended, src=record, difficulty=1, depth=goal.depth + 1)
        return Draft(f"decompose({goal.id}): {len(subs)} sub-lemmas by {self.by.agent}", files)


@dataclass(frozen=True)
class Demotion(Change):
    by: Provenance
    error: str
    kind = "demote"
    paths = f"{GOAL_RECORD}|{RUN}"

    async def _draft(self, main: Main) -> Draft:
        goal, agent = main.goal(self.subject, Status.OPEN), self.by.agent
        run = {layouts.run_path(goal.id, self.by): layouts.run(goal.id, "failed", self.by, error=self.error)}
        if await main.existing(set(run)):
            raise Superseded("main has recorded that run")
        if (affinity := selection.demoted(main.snapshot, goal)) == goal.aff:
            return Draft(f"chore: record failed proof run for {goal.id} by {agent}", run)
        is_floored = main.snapshot.subs_proved(goal.id)
        what = "failed recompose, demote floored at τ_v" if is_floored else "-10 after a failed prove attempt"
        return Draft(f"affinity({goal.id}): {what} by {agent}", run | await main.edited(goal, aff=affinity))


@dataclass(frozen=True)
class Reopening(Change):
    kind = "unblock"
    paths = GOAL_RECORD

    async def _draft(self, main: Main) -> Draft:
        goal = main.goal(self.subject, Status.BLOCKED)
        if not main.snapshot.subs_proved(goal.id):
            raise Superseded(f"the sub-goals of {goal.id} are not all proved")
        title = f"unblock({goal.id}): sub-lemmas proved, re-opening (ADR-009)"
        return Draft(title, await main.edited(goal, status="open"))


@dataclass(frozen=True)
class NewGoal:
    id: str
    lean: str
    description: str
    difficulty: int
    notes: dict[str, str]


@dataclass(frozen=True)
class NewGoals(Change):
    goals: tuple[NewGoal, ...]
    is_sourced: bool
    theme: str = ""
    kind = "source"
    paths = rf"{GOAL_FILES}|backlog/[a-z0-9-]+\.md"

    async def _draft(self, main: Main) -> Draft:
        new = [goal for goal in self.goals if not main.snapshot.has_files_of(goal.id)]
        if not new:
            raise Superseded("main has all of these goals")
        described = await main.existing({f"backlog/{goal.id}.md" for goal in new})
        affinity = layouts.SOURCED_AFFINITY if self.is_sourced else None
        files = {}
        for goal in new:
            src = f"backlog/{goal.id}.md"
            files[f"goals/{goal.id}.lean"] = goal.lean.encode()
            files[f"goals/{goal.id}.aisp"] = layouts.goal(
                goal.id, main.now, src=src, difficulty=goal.difficulty, aff=affinity
            )
            if src not in described:
                files[src] = layouts.backlog_entry(goal.id, goal.description, goal.notes)
        theme = " on " + " ".join(re.findall(r"[\w-]+", self.theme))[:60] if self.theme else ""
        scope = "sourcing" if self.is_sourced else "goals"
        return Draft(f"chore({scope}): add {len(new)} goal(s){theme} by {main.agent}", files)


def sub_id(parent: str, number: int) -> str:
    return f"{parent}-s{number}"


SHAPES: dict[str, TypeAdapter[Any]] = {
    shape.kind: TypeAdapter(shape) for shape in (Proof, Decomposition, Demotion, Reopening, NewGoals)
}


def load(tx: Transaction, entry: outbox.Entry) -> Change:
    change: Change = SHAPES[entry.kind].validate_python(outbox.change(tx, entry.id))
    return change
