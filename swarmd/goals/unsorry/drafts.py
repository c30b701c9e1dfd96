"""The files that each kind of change writes in unsorry's format, and the guards on them."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from swarmd.errors import Guarded, WorkError
from swarmd.git.mirror import Mirror
from swarmd.git.repository import Draft
from swarmd.goals.changes import (
    Change,
    Decomposition,
    Demotion,
    NewGoals,
    Occupied,
    Proof,
    Reopening,
    Superseded,
    Vanished,
    demoted_affinity,
)
from swarmd.goals.snapshot import Goal, Snapshot, Status
from swarmd.goals.unsorry import hygiene, new_records, records
from swarmd.goals.unsorry.paths import has_files_of, has_house_rules, record_path, statement_path
from swarmd.goals.unsorry.statement import own_hash, statement_hash

GOAL_RECORD = r"goals/[a-z0-9-]+\.aisp"
GOAL_FILES = r"goals/[a-z0-9-]+\.(aisp|lean)"
RUN_RECORD = r"proof-runs/[a-z0-9.-]+\.aisp"

# All that each kind of change may write. A proof may also write its own module.
WRITABLE = {
    Proof.kind: rf"{GOAL_RECORD}|{RUN_RECORD}|(targets/[^/]+/_verify/)?library/index/[0-9a-f]{{64}}\.aisp",
    Decomposition.kind: rf"{GOAL_FILES}|{RUN_RECORD}|decompositions/[a-z0-9.-]+\.aisp",
    Demotion.kind: f"{GOAL_RECORD}|{RUN_RECORD}",
    Reopening.kind: GOAL_RECORD,
    NewGoals.kind: rf"{GOAL_FILES}|backlog/[a-z0-9-]+\.md",
}


def sub_id(parent: str, number: int) -> str:
    return f"{parent}-s{number}"


def guard_paths(change: Change, paths: Iterable[str], snapshot: Snapshot) -> None:
    """Raises `Guarded` unless the change writes only paths of its kind, and overwrites only its goal's record."""
    for path in paths:
        is_own_module = isinstance(change, Proof) and path == change.layout.module_path(change.subject)
        if not (is_own_module or re.fullmatch(WRITABLE[change.kind], path)):
            raise Guarded(f"a {change.kind} change may not write {path}")
        exists = path in snapshot.blobs or path in snapshot.index or path in snapshot.invalid
        if exists and path != record_path(change.subject):
            raise Occupied(f"{path} exists, and is never overwritten")


async def guard_hygiene(mirror: Mirror, snapshot: Snapshot, files: Mapping[str, bytes | None]) -> None:
    """Raises `Guarded` for records that the swarm's own checks would refuse."""
    if has_house_rules(snapshot):
        existing = await mirror.existing(snapshot, hygiene.referenced_files(files))
        if breaches := list(hygiene.violations(files, snapshot, existing)):
            raise Guarded(f"house rule: {'; '.join(breaches)}")


@dataclass(frozen=True)
class CommitDrafter:
    """Drafts changes on one commit of main."""

    mirror: Mirror
    snapshot: Snapshot
    agent: str
    made_at: float

    async def draft(self, change: Change) -> Draft:
        match change:
            case Proof():
                draft = await self._proof(change)
            case Decomposition():
                draft = await self._decomposition(change)
            case Demotion():
                draft = await self._demotion(change)
            case Reopening():
                draft = await self._reopening(change)
            case NewGoals():
                draft = await self._new_goals(change)
        guard_paths(change, draft.files, self.snapshot)
        await guard_hygiene(self.mirror, self.snapshot, draft.files)
        return draft

    async def _proof(self, proof: Proof) -> Draft:
        goal = self._unproved_goal(proof.subject, Status.OPEN, Status.BLOCKED)  # a proof settles a split goal too
        sha, by = self._hash_of(proof), proof.by
        files = {
            proof.layout.module_path(goal.id): proof.source.encode(),
            proof.layout.index_path(sha): new_records.index_entry(goal.id, goal.lean, sha, proof.name, by),
            new_records.run_path(goal.id, by): new_records.run(goal.id, "proved", by, sha=sha),
            **await self._edited(goal, status="proved", sha=sha, aff=goal.aff + 1),
        }
        return Draft(f"prove({goal.id}): {proof.name} by {by.agent}", files)

    def _hash_of(self, proof: Proof) -> str:
        """The statement hash or, where another goal has it and no protocol prescribes it, one of this goal's own."""
        path = proof.layout.index_path(proof.sha)
        is_taken = path in self.snapshot.index or path in self.snapshot.invalid
        if is_taken and not has_house_rules(self.snapshot):
            return own_hash(proof.subject, proof.sha)
        return proof.sha

    async def _decomposition(self, change: Decomposition) -> Draft:
        goal, by = self._unproved_goal(change.subject, Status.OPEN), change.by
        subs = {sub_id(goal.id, number): source for number, source in enumerate(change.subs, 1)}
        if goal.id in self.snapshot.subs or any(id in self.snapshot.goals for id in subs):
            raise Superseded(f"{goal.id} has already been split")
        record = f"decompositions/{goal.id}.{by.agent}.aisp"
        hashes = [(id, statement_hash(source)) for id, source in subs.items()]
        files = {
            record: new_records.decomposition(goal.id, by.agent, by.ended, hashes),
            new_records.run_path(goal.id, by): new_records.run(goal.id, "decomposed", by, error=change.error),
            **await self._edited(goal, status="blocked"),
        }
        for id, source in subs.items():
            files[statement_path(id)] = source.encode()
            files[record_path(id)] = new_records.goal(id, by.ended, src=record, difficulty=1, depth=goal.depth + 1)
        return Draft(f"decompose({goal.id}): {len(subs)} sub-lemmas by {by.agent}", files)

    async def _demotion(self, change: Demotion) -> Draft:
        goal, by = self._unproved_goal(change.subject, Status.OPEN), change.by
        run = {new_records.run_path(goal.id, by): new_records.run(goal.id, "failed", by, error=change.error)}
        if await self.mirror.existing(self.snapshot, set(run)):
            raise Superseded("main has recorded that run")
        affinity = demoted_affinity(self.snapshot, goal)
        if affinity == goal.aff:
            return Draft(f"chore: record failed proof run for {goal.id} by {by.agent}", run)
        is_floored = self.snapshot.subs_proved(goal.id)
        what = "failed recompose, demote floored at τ_v" if is_floored else "-10 after a failed prove attempt"
        return Draft(f"affinity({goal.id}): {what} by {by.agent}", run | await self._edited(goal, aff=affinity))

    async def _reopening(self, change: Reopening) -> Draft:
        goal = self._unproved_goal(change.subject, Status.BLOCKED)
        if not self.snapshot.subs_proved(goal.id):
            raise Superseded(f"the sub-goals of {goal.id} are not all proved")
        title = f"unblock({goal.id}): sub-lemmas proved, re-opening (ADR-009)"
        return Draft(title, await self._edited(goal, status="open"))

    async def _new_goals(self, change: NewGoals) -> Draft:
        new = [goal for goal in change.goals if not has_files_of(self.snapshot, goal.id)]
        if not new:
            raise Superseded("main has all of these goals")
        described = await self.mirror.existing(self.snapshot, {f"backlog/{goal.id}.md" for goal in new})
        affinity = new_records.SOURCED_AFFINITY if change.is_sourced else None
        files = {}
        for goal in new:
            src = f"backlog/{goal.id}.md"
            record = new_records.goal(goal.id, self.made_at, src=src, difficulty=goal.difficulty, aff=affinity)
            files[statement_path(goal.id)] = goal.lean.encode()
            files[record_path(goal.id)] = record
            if src not in described:
                files[src] = new_records.backlog_entry(goal.id, goal.description, goal.notes)
        theme = " on " + " ".join(re.findall(r"[\w-]+", change.theme))[:60] if change.theme else ""
        scope = "sourcing" if change.is_sourced else "goals"
        return Draft(f"chore({scope}): add {len(new)} goal(s){theme} by {self.agent}", files)

    def _unproved_goal(self, goal_id: str, *statuses: Status) -> Goal:
        """The goal. Raises `Superseded` unless main has it, with no proof and in one of these statuses."""
        path = record_path(goal_id)
        if path in self.snapshot.invalid:
            raise WorkError(f"{path} is unreadable: {self.snapshot.invalid[path]}")
        goal = self.snapshot.goals.get(goal_id)
        if goal is None:
            raise Vanished(f"{goal_id} is gone from main")
        if goal.status not in statuses or goal_id in self.snapshot.proofs:
            raise Superseded(f"{goal_id} is {goal.status} on main")
        return goal

    async def _edited(self, goal: Goal, **values: str | int) -> dict[str, bytes]:
        """The goal's record, by its path, with these values changed."""
        path = record_path(goal.id)
        files = await self.mirror.read_files(self.snapshot, [path])
        return {path: records.with_fields(files[path], **values)}
